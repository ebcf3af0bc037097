import pytest


@pytest.fixture
def gpu():
    if not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("PyTorch has no GPU")
    return "cuda"


@pytest.fixture(params=["cpu", "gpu"])
def device(request):
    pytest.importorskip("torch").manual_seed(0)
    return "cpu" if request.param == "cpu" else request.getfixturevalue("gpu")
