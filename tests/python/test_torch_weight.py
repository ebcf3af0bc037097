"""A converted layer's weight behaves as the floating matrix that it stands for, by every route."""

import contextlib
import copy
import pickle

import pytest
import torch
from closeness import assert_near, assert_same
from torch import nn
from torch.nn import functional
from torch.nn.utils import parametrizations, prune

import kerndial
import kerndial.torch as kt


@pytest.fixture
def layers(device):
    """A converted layer and its floating twin."""
    model = nn.Sequential(nn.Linear(40, 40, bias=False, device=device)).requires_grad_(False)
    twin = copy.deepcopy(model)
    kt.convert_to_w8a8(model)
    return model[0], twin[0]


def hundredths():
    return kt.W8A8Linear.from_weight(torch.full((1, 32), 0.01))


def test_a_module_may_compute_with_the_weight_itself():
    assert functional.linear(torch.ones(32), hundredths().weight.float()).item() == pytest.approx(0.32)


def test_a_copy_into_the_weight_reaches_the_layer():
    layer = hundredths()
    layer.weight.data.copy_(torch.full((1, 32), 0.02))
    assert layer(torch.ones(32)).item() == pytest.approx(0.64)


READS = {
    "float": lambda w: w.float(),
    "half": lambda w: w.half(),
    "to": lambda w: w.to("cpu", torch.float64),
    "type_as": lambda w: w.type_as(torch.ones(1, dtype=torch.bfloat16)),
    "data": lambda w: w.data,
    "views": lambda w: w.detach().T[3:, ::2].unsqueeze(0).expand(2, -1, -1),
    "reshape": lambda w: w.T.reshape(-1),
    "chunk": lambda w: torch.cat(w.chunk(2)[::-1], 1),
    "index": lambda w: w[[3, 1]],
    "item": lambda w: torch.tensor(w.abs().max().item()),
    "product": lambda w: torch.einsum("ij,kj->ik", w, w) + w @ w,
    "embedding": lambda w: functional.embedding(torch.tensor([2], device=w.device), w),
    "copy": lambda w: torch.empty_like(w).copy_(w),
    "numpy": lambda w: torch.tensor(w.detach().cpu().numpy()),
    "list": lambda w: torch.tensor(w.tolist()),
    "parameter": lambda w: nn.Parameter(w),
    "deepcopy": lambda w: copy.deepcopy(w.T),
    "pickle": lambda w: pickle.loads(pickle.dumps(w[1:])),
    "array function": lambda w: kerndial.gelu(w),
    "custom op": lambda w: kt.gelu(w.T),
}


@pytest.mark.parametrize("mode", [contextlib.nullcontext, torch.inference_mode])
@pytest.mark.parametrize("read", READS.values(), ids=READS)
def test_a_read_gives_the_weights(layers, read, mode):
    with mode():
        assert_near(*(read(layer.weight) for layer in layers))


def test_a_compiled_read_gives_the_weights(layers):
    def read(layer):
        return layer(layer.weight.T[:3].float() * 2) @ layer.weight

    assert_near(torch.compile(read, fullgraph=True, backend="aot_eager")(layers[0]), read(layers[1]))


def assign(layer, values):
    layer.weight.data = values


WRITES = {
    "scale": lambda layer: layer.weight.div_(8),
    "fill": lambda layer: nn.init.constant_(layer.weight, 0.02),
    "eye": lambda layer: nn.init.eye_(layer.weight),
    "detached": lambda layer: layer.weight.data[:, 3:].detach().zero_(),
    "row": lambda layer: layer.weight.__setitem__(3, 1),
    "column": lambda layer: layer.weight.T[39].fill_(0.5),
    "rows": lambda layer: layer.weight.__setitem__([1, 2], 1),
    "itself": lambda layer: layer.weight[:20].copy_(layer.weight[20:]),
    "out": lambda layer: torch.mul(layer.weight, -2, out=layer.weight),
    "foreach": lambda layer: torch._foreach_mul_([layer.weight], 3),
    "data": lambda layer: assign(layer, layer.weight.data.flip(0)),
    "data in place": lambda layer: assign(layer, layer.weight.data.add_(0.1)),
    "data transposed": lambda layer: assign(layer, layer.weight.data.T),
    "fewer rows": lambda layer: assign(layer, layer.weight.data[5:]),
    "vector": lambda layer: nn.utils.vector_to_parameters(layer.weight.flatten().flip(0), [layer.weight]),
    "parameter": lambda layer: setattr(layer, "weight", nn.Parameter(layer.weight * 2)),
    "pruning": lambda layer: prune.custom_from_mask(layer, "weight", torch.ones_like(layer.weight).tril()),
    "parametrization": lambda layer: parametrizations.weight_norm(layer),
    "casts": lambda layer: layer.half().type(torch.float64).float(),
}


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_a_write_reaches_the_layer(layers, write):
    x = torch.randn(3, 40, device=layers[0].weight.device)
    for layer in layers:
        write(layer)
    assert_near(*(layer(x) for layer in layers))


@pytest.mark.parametrize("write", ["scale", "column"])
def test_a_compiled_write_reaches_the_layer(layers, write):
    torch.compile(WRITES[write], backend="aot_eager")(layers[0])
    WRITES[write](layers[1])
    assert_near(*(layer.weight.clone() for layer in layers))


def test_a_backward_pass_notices_a_write():
    layer = hundredths()
    y = layer(torch.ones(32, requires_grad=True))
    layer.weight.mul_(2)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


@pytest.mark.skipif(not kt._weight._forbid_access, reason="this PyTorch cannot guard a storage")
def test_a_plain_tensor_cannot_share_its_memory():
    plain = nn.Linear(32, 1)
    plain.weight.data = hundredths().weight.data
    with pytest.raises(RuntimeError, match="clone it first"):
        plain(torch.ones(32))


def test_a_layer_cast_to_float64_computes_with_the_dequantized_weight():
    assert hundredths().double()(torch.ones(32, dtype=torch.float64)).item() == pytest.approx(0.32)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("per", ["row", "tensor", 32])
def test_a_write_does_not_wear_the_other_weights(device, per, dtype):
    layer = kt.W8A8Linear.from_weight(torch.randn(200, 70, device=device, dtype=dtype), per=per)
    before = copy.deepcopy(layer.state_dict())
    layer.weight[0].mul_(1)
    assert_same(layer.state_dict(), before)


@pytest.mark.parametrize(
    "misuse",
    [
        lambda w: w.view(torch.int8),
        lambda w: w.t_(),
        lambda w: w.resize_(4, 8),
        lambda w: w.numpy().fill(0),
        lambda w: torch.from_dlpack(w),
        lambda w: kerndial.gelu(w.clone(), out=w),
        lambda w: torch.ones(3, 3, out=w),
    ],
)
def test_what_the_codes_cannot_follow_is_refused(misuse):
    layer = hundredths()
    with pytest.raises((kerndial.Error, ValueError, BufferError)):
        misuse(layer.weight)
    assert layer(torch.ones(32)).item() == pytest.approx(0.32)
