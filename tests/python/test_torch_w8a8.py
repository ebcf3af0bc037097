"""W8A8 layers, and the call that puts them into a model."""

import copy
import pickle

import pytest
import torch
from closeness import assert_near, assert_same
from torch import nn
from torch.nn.utils import parametrizations, prune

from kerndial import Error
from kerndial.torch import W8A8Linear, convert_to_w8a8

pytestmark = pytest.mark.usefixtures("seeded")


def mlp(device="cpu"):
    return nn.Sequential(nn.Linear(64, 48, device=device), nn.ReLU(), nn.Linear(48, 10, bias=False, device=device))


@pytest.mark.parametrize("per", ["row", "tensor", 32])
@pytest.mark.parametrize("shape", [(64,), (2, 5, 64), (0, 64), (3, 65), (3, 7)])
def test_outputs_and_input_gradients_stay_near(device, per, shape):
    linear, x = nn.Linear(shape[-1], 48, device=device), torch.randn(shape, device=device, requires_grad=True)
    layer = W8A8Linear.from_weight(linear.weight, linear.bias, per=per)
    assert_near(layer(x), linear(x))
    assert_near(*(torch.autograd.grad(each(x).square().sum(), x)[0] for each in (layer, linear)))


def test_a_short_last_block_has_its_own_scale(device):
    model, x = nn.Sequential(nn.Linear(65, 1, bias=False)).to(device), torch.ones(65, device=device)
    model[0].weight.data.fill_(0.01)[0, 64], x[64] = 0, 1000
    convert_to_w8a8(model)
    assert model(x).item() == pytest.approx(0.64)


def test_a_converted_model_compiles_whole(device):
    model, x = mlp(device), torch.randn(7, 64, device=device)
    expected = model(x)
    assert convert_to_w8a8(model).converted == ["0", "2"]
    assert (model[0].per, model[2].per) == ("32", "32")
    assert_near(model(x), expected)
    assert_same(torch.compile(model, fullgraph=True)(x), model(x))


def test_weights_may_lie_anywhere_in_a_mapped_file():
    weight = torch.frombuffer(bytearray(1 + 8 * 32 * 4), dtype=torch.float32, offset=1).view(8, 32)
    weight.copy_(torch.randn(8, 32))
    assert_near(W8A8Linear.from_weight(weight).weight, weight)


def test_pytorchs_encoder_calls_its_converted_layers():
    model = nn.TransformerEncoder(nn.TransformerEncoderLayer(32, 2, 64, batch_first=True), 1).eval()
    x, padding = torch.randn(2, 5, 32), torch.zeros(2, 5, dtype=torch.bool)
    expected = model(x, src_key_padding_mask=padding)
    assert list(convert_to_w8a8(model).skipped) == ["layers.0.self_attn", "layers.0.self_attn.out_proj"]
    with torch.no_grad():
        assert_near(model(x, src_key_padding_mask=padding), expected)


def test_each_module_left_in_float_has_its_reason():
    class Doubled(nn.Linear):
        def forward(self, x):
            return 2 * super().forward(x)

    names = ("head", "router", "twice", "patched", "pruned", "normed", "infinite", "wide")
    model = nn.ModuleDict({name: nn.Linear(32, 32) for name in names})
    model.update({"again": model.twice, "embedding": nn.Embedding(32, 32), "doubled": Doubled(32, 32)})
    model.update({"long": nn.Linear(131072, 1), "cell": nn.RNNCell(4, 4), "lazy": nn.LazyLinear(4)})
    model.head.weight, model.patched.forward = model.embedding.weight, torch.relu
    prune.identity(model.pruned, "weight")
    parametrizations.weight_norm(model.normed)
    model.infinite.weight.data[0, 0] = -torch.inf
    model.wide.double()
    conversion = convert_to_w8a8(model, skip=["rout*"])
    assert conversion.converted == ["twice", "again"] and model.twice is model.again
    reasons = {
        "head": "its weight is tied to embedding",
        "router": "it matches 'rout*'",
        "patched": "its forward has been replaced",
        "pruned": "its weight is computed by a hook",
        "normed": "it is a ParametrizedLinear",
        "normed.parametrizations.weight": "holds original1",
        "infinite": "its weight is not finite",
        "wide": "float64",
        "doubled": "it is a Doubled",
        "long": "131071",
        "cell": "holds weight_ih, weight_hh",
        "lazy": "it is a LazyLinear",
    }
    assert list(conversion.skipped) == list(reasons)
    assert all(reason in conversion.skipped[name] for name, reason in reasons.items())
    assert convert_to_w8a8(model).converted == ["router"]


def test_a_layer_keeps_its_hooks_and_its_class():
    model, x = mlp(), torch.randn(3, 64)
    model[0].register_forward_pre_hook(lambda layer, inputs: inputs[0].flip(0))
    model[2].register_forward_hook(lambda layer, inputs, y: y + layer.weight.abs().sum(1))
    first, expected = model[0], model(x)
    assert convert_to_w8a8(model).converted == ["0", "2"]
    assert model[0] is first and isinstance(first, W8A8Linear) and isinstance(first, nn.Linear)
    assert_near(model(x), expected)


def test_a_failure_converts_nothing():
    model = mlp()
    with pytest.raises(Error, match="unknown per 'column'"):
        convert_to_w8a8(model, per="column")
    with pytest.raises(ValueError, match="'lm_head'"):
        convert_to_w8a8(model, skip="lm_head")
    with pytest.raises(TypeError, match="itself a linear layer"):
        convert_to_w8a8(model[0])
    assert type(model[0]) is nn.Linear and model[0].bias.requires_grad


def test_parameters_are_frozen_until_asked_for_their_gradients():
    model, x = mlp(), torch.randn(3, 64)
    twin = copy.deepcopy(model)
    convert_to_w8a8(model)
    assert [(each.dtype, each.requires_grad) for each in model.parameters()] == [(torch.float32, False)] * 3
    for name in ("0.bias", "0.weight"):
        model.get_parameter(name).requires_grad_()
        assert_near(*(torch.autograd.grad(m[0](x).square().sum(), m.get_parameter(name))[0] for m in (model, twin)))


@pytest.mark.parametrize("per", ["row", "tensor", 32])
def test_a_saved_model_loads_into_an_empty_one(per, tmp_path):
    model, empty, assigned, x = mlp(), mlp("meta"), mlp("meta"), torch.randn(3, 64)
    convert_to_w8a8(model, per=per)
    convert_to_w8a8(empty)
    convert_to_w8a8(assigned, per=per)
    with pytest.raises(Error, match="one device"):
        empty(x)
    torch.save(model.state_dict(), tmp_path / "state")
    empty.to_empty(device="cpu").load_state_dict(torch.load(tmp_path / "state", weights_only=True))
    assigned.load_state_dict(model.state_dict(), assign=True)
    for twin in (empty, assigned, copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert_same(twin.state_dict(), model.state_dict())
        assert_same(twin(x), model(x))


@pytest.mark.parametrize(
    ("width", "scale", "expected"),
    [
        (64, [[0.5, 2], [1, 4]], [80 + 1, -480 + 2]),
        (64, [[0.5], [1]], [32 + 1, -192 + 2]),
        (64, 0.25, [16 + 1, -48 + 2]),
        (65, [[0.5], [1]], [32.5 + 1, -195 + 2]),  # per=32 gave such a width one scale per row
    ],
)
def test_a_state_dict_of_version_1_0_loads_whole(width, scale, expected):
    codes = torch.tensor([[1] * width, [-3] * width], dtype=torch.int8)
    model = nn.Sequential(nn.Linear(width, 2))
    convert_to_w8a8(model)
    model.load_state_dict({"0.weight": codes, "0.weight_scale": torch.tensor(scale), "0.bias": torch.tensor([1.0, 2])})
    assert model(torch.ones(width)).tolist() == pytest.approx(expected)
    assert_same(model.state_dict()["0.weight"].flatten(1), codes)


def test_codes_load_only_as_codes_and_floats_are_quantized():
    model, other, x = mlp(), mlp(), torch.randn(3, 64)
    convert_to_w8a8(model)
    state = copy.deepcopy(model.state_dict())
    with pytest.raises(RuntimeError, match=r"size mismatch for 0\.weight"):
        other.load_state_dict(state, strict=False)
    for damaged in (
        {name: value.half() for name, value in state.items()},
        {"0.weight": state["0.weight"]},
        {"0.weight": state["0.weight"].flatten(1)},
        {"0.weight": state["0.weight"], "0.weight_scale": state["0.weight_scale"][:, :1]},
        {"0.weight": state["2.weight"], "0.weight_scale": state["2.weight_scale"]},
    ):
        with pytest.raises(RuntimeError, match="not the codes and scales"):
            model.load_state_dict(damaged, strict=False)
    assert_same(model.state_dict(), state)
    model.load_state_dict(other.state_dict())
    assert_near(model(x), other(x))


def test_autocast_sets_the_outputs_type_as_for_nn_linear(device):
    linear, x = nn.Linear(64, 48, device=device), torch.randn(3, 64, device=device, requires_grad=True)
    layer = W8A8Linear.from_weight(linear.weight, linear.bias)
    with torch.autocast(device):
        expected, eager, compiled = linear(input=x), layer(input=x), torch.compile(layer, backend="aot_eager")(x)
    assert eager.dtype == compiled.dtype == expected.dtype != x.dtype
    assert_near(eager, expected)
    assert_near(*(torch.autograd.grad(y.sum(), x)[0] for y in (eager, expected)))


def test_a_model_converted_in_inference_mode_works_outside_it():
    x = torch.randn(3, 64, requires_grad=True)
    with torch.inference_mode():
        model = mlp()
        convert_to_w8a8(model)
        expected = model(x)
    model.load_state_dict(model.state_dict())
    assert_same(model(x), expected)


def test_a_wrong_shape_is_named():
    with pytest.raises(Error, match=r"shape \[2, 63\], but the layer has in_features=64"):
        W8A8Linear(64, 8)(torch.ones(2, 63))
    with pytest.raises(ValueError, match="weight has shape"):
        W8A8Linear.from_weight(torch.ones(64))
    with pytest.raises(ValueError, match="bias has shape"):
        W8A8Linear.from_weight(torch.ones(8, 64), torch.ones(64))


def test_a_change_of_type_or_device_keeps_the_scales(device):
    layer = W8A8Linear.from_weight(torch.randn(8, 32) * 1e-6, torch.zeros(8))
    scale = layer.state_dict()["weight_scale"].clone()
    layer.to(device, torch.float16)
    assert_same(layer.state_dict()["weight_scale"], scale.to(device))
    assert layer(torch.ones(32, device=device, dtype=torch.float16)).dtype == layer.weight.dtype == torch.float16
