import pytest


@pytest.fixture
def gpu():
    if not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("PyTorch has no GPU")
    return "cuda"


@pytest.fixture
def seeded():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    torch.compiler.reset()


@pytest.fixture(params=["cpu", "gpu"])
def device(request, seeded):
    return "cpu" if request.param == "cpu" else request.getfixturevalue("gpu")
