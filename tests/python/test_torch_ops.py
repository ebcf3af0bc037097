"""The custom ops: values, gradients, fake implementations, torch.compile, streams and graph capture."""

import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close

import kerndial
import kerndial.torch as kt


def block(x, weight, weight_scale):
    """Every forward op, between some of PyTorch's own."""
    codes, scale, zero = kt.quantize(kt.norm(x + 1), zero=True)
    hidden = kt.gemm_i8(codes, weight, a_scale=scale, b_scale=weight_scale, a_zero=zero, act="relu", dtype=x.dtype)
    hidden = kt.elementwise(kt.gelu(hidden), hidden, op="swiglu")
    values, indices = kt.reduce(kt.softmax(hidden, scale=0.5), op="max", indices=True)
    return hidden * 2, values, indices


def operands(rows, device):
    return torch.randn(rows, 256, device=device), *kt.quantize(torch.randn(128, 256, device=device) / 16)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_values_agree_with_pytorch(device, dtype):
    x = torch.randn(70, 9, device=device, dtype=dtype).T
    assert_close(kt.softmax(x, axes=0), x.softmax(0))
    assert_close(kt.gelu(x, form="tanh"), functional.gelu(x, approximate="tanh"))
    assert_close(kt.reduce(x, op="logsumexp", dtype=torch.float32), x.float().logsumexp(-1, keepdim=True))
    assert_close(kt.norm(x, kind="layer"), functional.layer_norm(x, [70]))


def test_gradients_agree_with_pytorch(device):
    x, mask, gate = (torch.randn(shape, device=device, requires_grad=True) for shape in ((4, 9), (9,), (4, 1)))
    ours = kt.gelu(kt.softmax(x, mask=mask, scale=0.5, algo="log"), gate=gate)
    theirs = functional.gelu((0.5 * x + mask).log_softmax(-1)) * gate
    assert_close(*(torch.autograd.grad(y.sum(), (x, mask, gate)) for y in (ours, theirs)))


def test_schemas_and_fake_implementations_match_the_ops(device):
    x, weight, scale = operands(5, device)
    x, ops = x.T.contiguous().T, torch.ops.kerndial
    for op, *arguments in [
        (ops.softmax, x.clone().requires_grad_(), None, [0], 1.0, "accurate", "nan"),
        (ops.softmax_backward, x, x, [-1], "log"),
        (ops.gelu, x.clone().requires_grad_(), x[0], "erf"),
        (ops.gelu_backward, x, x, "tanh"),
        (ops.reduce, x, "max", [0], "skip", True, torch.float16),
        (ops.quantize, x, "32", True),
        (ops.quantize, x, "tensor", False),
        (ops.gemm_i8, weight.view(2, 64, 256), weight, torch.bfloat16, "silu", None, scale, *[None] * 4),
        (ops.norm, x, None, None, "rms", 1e-5),
        (ops.elementwise, x, x, "mul"),
        (ops.linear_w8a8, x[None].clone().requires_grad_(), weight, torch.float16, scale, None, "row"),
    ]:
        assert set(torch.library.opcheck(op.default, tuple(arguments)).values()) == {"SUCCESS"}


def test_one_compiled_graph_serves_every_batch_size(device):
    torch.compiler.reset()
    compiled = torch.compile(block, fullgraph=True, dynamic=True)
    for rows in (3, 40):
        arguments = operands(rows, device)
        with torch._dynamo.config.patch(error_on_recompile=True):
            assert_close(compiled(*arguments), block(*arguments), rtol=0, atol=0)


def test_compiled_graphs_replay(gpu):
    torch.compiler.reset()
    compiled = torch.compile(block, fullgraph=True, mode="reduce-overhead")
    for _ in range(4):
        arguments = operands(16, gpu)
        assert_close(compiled(*arguments), block(*arguments), rtol=0, atol=0)


def test_the_call_that_opens_the_context_can_be_captured(gpu):
    x, *weights = operands(16, gpu)
    torch.cuda.synchronize()
    kerndial.default_context(f"{'hip' if torch.version.hip else 'cuda'}:{x.device.index}").close()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        captured = block(x, *weights)
    for _ in range(2):
        x.normal_()
        graph.replay()
        assert_close(captured, block(x, *weights), rtol=0, atol=0)


def test_ops_run_on_the_current_stream(gpu):
    x = torch.zeros(1024, device=gpu)
    kt.reduce(x).item()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)
        assert kt.reduce(x.fill_(1)).item() == 1024
        torch.cuda._sleep(100_000_000)
        assert kerndial.reduce(x.fill_(2), stream=None).item() == 2048
        torch.cuda._sleep(100_000_000)
        assert kerndial.reduce(x.fill_(3), stream=torch.cuda.current_stream()).item() == 3072


def test_autograd_notices_an_overwritten_operand(device):
    weight, x = torch.randn(8, device=device, requires_grad=True), torch.randn(8, device=device)
    loss = (weight * x).sum()
    kerndial.gelu(x, out=x)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_foreign_tensor_is_borrowed_on_its_device(device):
    class Foreign:
        def __init__(self, tensor):
            self.__dlpack__, self.__dlpack_device__ = tensor.__dlpack__, tensor.__dlpack_device__

    x = torch.randn(4, 9, device=device, dtype=torch.bfloat16)[:, 1:]
    y = torch.empty_like(x)
    kerndial.softmax(Foreign(x), Foreign(y))
    assert_close(y, x.softmax(-1))


def test_what_would_go_wrong_silently_is_refused():
    x = torch.randn(2, 3)
    with pytest.raises(kerndial.Error, match="requires a gradient"):
        kerndial.softmax(x, torch.empty(2, 3, requires_grad=True))
    with pytest.raises(kerndial.Error, match="negated view"):
        kerndial.softmax(x, torch.empty(2, 3, dtype=torch.complex64).conj().imag)
    with pytest.raises(kerndial.Error, match="sparse"):
        kerndial.softmax(x.to_sparse())
    with pytest.raises(kerndial.Error, match="float64"):
        kt.softmax(x.double())
