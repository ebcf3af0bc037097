"""The custom ops: values, gradients, fake implementations, torch.compile, streams and graph capture."""

import functools

import pytest
import torch
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn import functional
from torch.testing import assert_close

import kerndial
import kerndial.torch as kt
from kerndial.torch._weight import codes_of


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


def test_a_boolean_mask_means_what_it_does_to_pytorchs_attention(device):
    x, mask = torch.randn(5, 5, device=device, requires_grad=True), torch.ones(5, 5, device=device).tril().bool()
    identity = torch.eye(5, device=device)
    expected = functional.scaled_dot_product_attention(x, identity, identity, mask, scale=1)
    assert_close(kerndial.softmax(x, mask=mask), expected)
    assert_close(*(torch.autograd.grad(y.square().sum(), x) for y in (kt.softmax(x, mask=mask), expected)))


def example_calls(x):
    """A call of each op, as (name, operands, keywords), whose result depends on x [4, 32] if it takes floats."""
    codes, rows = torch.ones(4, 32, dtype=torch.int8, device=x.device), torch.arange(4, device=x.device)
    other, blocks = torch.ones_like(x), torch.full((4, 18), 0x38, dtype=torch.uint8, device=x.device)
    planes = blocks[:, 2:].clone(), None, blocks[:, :2].clone()
    return [
        ("softmax", [x], {"axes": [0], "alpha": 2.0}),
        ("softmax_backward", [other, x], {"algo": "log"}),
        ("gelu", [other], {"gate": x[0], "alpha": 2.0}),
        ("gelu_backward", [x, other], {"form": "tanh"}),
        ("reduce", [x], {"op": "max", "axes": [0], "indices": True, "dtype": torch.float16}),
        ("quantize", [x], {"per": "32", "zero": True}),
        ("gemm_i8", [codes.view(2, 2, 32), codes], {"bias": x[:, 0], "act": "silu", "dtype": torch.bfloat16}),
        ("norm", [other], {"weight": x[0]}),
        ("elementwise", [other, x], {"op": "mul"}),
        ("rope", [x, rows], {"dims": 8}),
        ("gather", [x, rows[:3]], {}),
        ("causal_conv", [x[None], other.T], {"silu": True, "new_state": True}),
        ("recurrence", [*[other[None, :, None]] * 2, x[None, :, None], -other[0]], {"new_state": True}),
        ("gemm_float", [other, x], {}),
        ("gemm_quant", [codes, other[:, :1], *planes], {"format": "q4_0", "bias": x[:, 0]}),
        ("gather_quant", [*planes, rows[:3]], {"format": "q4_0", "dtype": torch.float16}),
        ("sort", [x], {"top": 3, "descending": True}),
        ("route", [x], {"top": 2, "normalize": True}),
        ("gemm_experts", [x[:, None], None, other.view(2, 2, 32), None, None, rows[:, None].int() % 2], {}),
        ("gemm_glu", [codes, x[:, :1], planes[0].view(2, 2, 16), None, planes[2].view(2, 2, 2)], {"format": "q4_0"}),
        ("repack", [blocks], {"format": "q4_0"}),
        ("attention", [x[None], other[None], x[None]], {"causal": "top_left"}),
    ]


WITHOUT_FLOAT_INPUTS = {"gather_quant", "repack", "sort"}  # or, in the last, without a floating result
OPS = [name for name, *_ in example_calls(torch.ones(4, 32)) if name not in WITHOUT_FLOAT_INPUTS]


def call_example(package, op, x):
    """Returns the first floating result."""
    operands, keywords = {name: rest for name, *rest in example_calls(x)}[op]
    results = getattr(package, op)(*operands, **keywords)
    return results if isinstance(results, torch.Tensor) else results[1 if op in ("quantize", "route") else 0]


def test_every_op_has_an_example():
    assert {*OPS, *WITHOUT_FLOAT_INPUTS} == set(kerndial._abi.ARGS) - {"scatter", "rope_append"}


def test_schemas_and_fake_implementations_match_the_ops(device):
    x = torch.randn(32, 4, device=device).T
    for name, operands, keywords in example_calls(x):
        op = getattr(torch.ops.kerndial, name).default
        rest = [keywords.get(argument.name) for argument in op._schema.arguments[len(operands) :]]
        torch.library.opcheck(op, (*operands, *rest), test_utils=("test_schema", "test_faketensor"))
    weight = kt.W8A8Linear.from_weight(x).weight
    arguments = x[None].clone().requires_grad_(), None, torch.float16, *codes_of(weight)
    torch.library.opcheck(torch.ops.kerndial.quantized_linear.default, arguments)


@pytest.mark.parametrize("op", OPS)
@pytest.mark.parametrize("how", ["array function", "custom op", "compiled"])
def test_a_gradient_without_a_formula_is_refused_in_the_backward_pass(device, op, how):
    x = torch.randn(4, 32, device=device, requires_grad=True)
    function = functools.partial(call_example, kerndial if how == "array function" else kt, op)
    y = (torch.compile(function, fullgraph=True, backend="aot_eager") if how == "compiled" else function)(x)
    assert_close(y, call_example(kerndial, op, x.detach()), rtol=0, atol=0)
    with pytest.raises(kerndial.Error, match=f"{op} has no gradient"):
        (y.sum() + x.sum()).backward()


@pytest.mark.parametrize("op", OPS)
@pytest.mark.parametrize("package", [kerndial, kt])
def test_a_forward_mode_gradient_is_refused(op, package):
    with forward_ad.dual_level(), pytest.raises(kerndial.Error, match="no forward-mode gradient"):
        call_example(package, op, forward_ad.make_dual(torch.ones(4, 32), torch.ones(4, 32)))


@pytest.mark.parametrize("compiled", [False, True])
def test_gelus_gradient_is_right_or_refused(device, compiled):
    def gradient(gelu):
        x, loss = torch.ones(1, device=device, requires_grad=True), lambda x: (gelu(x) + x).sum()
        (torch.compile(loss, backend="aot_eager") if compiled else loss)(x).backward()
        return x.grad.item()

    assert gradient(kt.gelu) == pytest.approx(2.0833, abs=1e-4)
    with pytest.raises(kerndial.Error, match=r"kerndial\.gelu has no gradient"):
        gradient(kerndial.gelu)


def test_a_second_gradient_is_refused():
    x = torch.randn(4, requires_grad=True)
    (first,) = torch.autograd.grad(kt.gelu(x).sum(), x, create_graph=True)
    with pytest.raises(kerndial.Error, match="gelu_backward has no gradient"):
        (first + x).sum().backward()


def test_an_overwritten_tensor_loses_its_history():
    x, cache = torch.randn(2, 4, requires_grad=True), torch.zeros(3, 4)
    kerndial.scatter(x[:1], torch.tensor([0]), cache[1:])
    for written in (cache, kerndial.gelu(torch.ones(2, 4), out=x * 2)):
        with pytest.raises(kerndial.Error, match="has no gradient"):
            written.sum().backward()


def test_a_norm_with_a_parameter_compiles(device):
    x, weight = torch.tensor([1.0, 2, 3, 4], device=device), torch.nn.Parameter(torch.ones(4, device=device))
    y = torch.compile(kt.norm, fullgraph=True)(x, weight=weight)
    assert y[0].item() == pytest.approx(0.3651, abs=1e-4)
    with pytest.raises(kerndial.Error, match="norm has no gradient"):
        y.sum().backward()


def test_one_compiled_graph_serves_every_batch_size(device):
    compiled = torch.compile(block, fullgraph=True, dynamic=True)
    for rows in (3, 40):
        arguments = operands(rows, device)
        with torch._dynamo.config.patch(error_on_recompile=True):
            assert_close(compiled(*arguments), block(*arguments), rtol=0, atol=0)


def test_compiled_graphs_replay(gpu, seeded):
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


@pytest.mark.parametrize("as_handle", [False, True])
def test_temporaries_last_until_a_given_stream_has_run(gpu, as_handle):
    stream, size = torch.cuda.Stream(), 1 << 20
    x, mask = torch.zeros(size, device=gpu), torch.arange(size, device=gpu) < 4
    kerndial.softmax(x, mask=mask, stream=stream)
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(500_000_000)
    y = kerndial.softmax(x, mask=mask, stream=stream.cuda_stream if as_handle else stream)
    del x, mask
    reusers = [torch.full((length,), torch.nan, device=gpu) for length in (size, size // 4) * 4]
    torch.cuda.synchronize()
    assert y[:5].tolist() == [0.25] * 4 + [0]
    assert all(each.isnan().all() for each in reusers)


def test_a_scatter_out_of_range_raises_by_the_next_synchronize(gpu):
    x = torch.ones(2, 4, device=gpu)
    context = kerndial.Context(f"{'hip' if torch.version.hip else 'cuda'}:{x.device.index}")
    kerndial.scatter(x[:1], torch.tensor([2], device=gpu), x.clone(), context=context)
    with pytest.raises(kerndial.Error, match=r"scatter.*range"):
        context.synchronize()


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
    with pytest.raises(kerndial.Error, match="cannot be traced"):
        make_fx(lambda x: kerndial.gelu(x))(x)
    with pytest.raises(kerndial.Error, match="one device"):
        kt.gelu(x, gate=x.to("meta"))
    with pytest.raises(TypeError, match="'axis'"):
        kt.softmax(x, axis=0)
