"""W8A8 layers, and the call that puts them into a model."""

import copy
import pickle

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from kerndial import Error
from kerndial.torch import W8A8Linear, convert_to_w8a8


def mlp(device="cpu"):
    return nn.Sequential(nn.Linear(64, 48, device=device), nn.ReLU(), nn.Linear(48, 10, bias=False, device=device))


def assert_near(got, expected):
    """Two int8 roundings cost about 1%."""
    assert got.shape == expected.shape
    assert (got - expected).norm() <= 0.03 * expected.norm()


@pytest.mark.parametrize("per", ["row", "tensor", 32])
@pytest.mark.parametrize("shape", [(64,), (2, 5, 64), (0, 64)])
def test_outputs_and_input_gradients_stay_near(device, per, shape):
    linear, x = nn.Linear(64, 48, device=device), torch.randn(shape, device=device, requires_grad=True)
    layer = W8A8Linear.from_weight(linear.weight, linear.bias, per=per)
    assert_near(layer(x), linear(x))
    assert_near(*(torch.autograd.grad(each(x).square().sum(), x)[0] for each in (layer, linear)))


def test_a_converted_model_compiles_whole(device):
    model, x = mlp(device), torch.randn(7, 64, device=device)
    expected = model(x)
    assert convert_to_w8a8(model).converted == ["0", "2"]
    assert (model[0].per, model[2].per) == ("32", "row")
    assert_near(model(x), expected)
    assert_close(torch.compile(model, fullgraph=True)(x), model(x), rtol=0, atol=0)


def test_gpt2s_conv1d_is_transposed(device):
    model = nn.Sequential(pytest.importorskip("transformers.pytorch_utils").Conv1D(64, 64)).to(device)
    x = torch.randn(3, 64, device=device)
    expected = model(x)
    assert convert_to_w8a8(model).converted == ["0"]
    assert_near(model(x), expected)


def test_weights_may_lie_anywhere_in_a_mapped_file():
    weight = torch.frombuffer(bytearray(1 + 8 * 32 * 4), dtype=torch.float32, offset=1).view(8, 32)
    weight.copy_(torch.randn(8, 32))
    assert_near(W8A8Linear.from_weight(weight).dequantized_weight(), weight)


def test_pytorchs_encoder_calls_its_converted_layers():
    model = nn.TransformerEncoder(nn.TransformerEncoderLayer(32, 2, 64, batch_first=True), 1).eval()
    x, padding = torch.randn(2, 5, 32), torch.zeros(2, 5, dtype=torch.bool)
    expected = model(x, src_key_padding_mask=padding)
    assert list(convert_to_w8a8(model).skipped) == ["layers.0.self_attn.out_proj"]
    with torch.no_grad():
        assert_near(model(x, src_key_padding_mask=padding), expected)


def test_each_layer_left_alone_has_its_reason():
    model = nn.ModuleDict({name: nn.Linear(32, 32) for name in ("head", "hooked", "router", "twice", "watched")})
    model.update({"again": model.twice, "embedding": nn.Embedding(32, 32)})
    model.head.weight = model.embedding.weight
    model.hooked.register_forward_hook(print)
    model.watched.register_full_backward_hook(print)
    conversion = convert_to_w8a8(model, skip=["rout*"])
    assert conversion.converted == ["twice", "again"] and model.twice is model.again
    assert conversion.skipped == {
        "head": "its weight is tied to embedding",
        "hooked": "its hooks would be lost",
        "router": "it matches 'rout*'",
        "watched": "its hooks would be lost",
    }
    assert convert_to_w8a8(model).converted == ["router"]


def test_a_failure_converts_nothing():
    model = mlp()
    model[2].double()
    with pytest.raises(Error, match="2: x has dtype float64"):
        convert_to_w8a8(model)
    with pytest.raises(Error, match="unknown per 'column'"):
        convert_to_w8a8(model, per="column")
    with pytest.raises(ValueError, match="'lm_head'"):
        convert_to_w8a8(model, skip="lm_head")
    with pytest.raises(TypeError, match="itself a linear layer"):
        convert_to_w8a8(model[0])
    assert type(model[0]) is nn.Linear


def test_a_saved_model_loads_into_an_empty_one():
    model, empty, x = mlp(), mlp("meta"), torch.randn(3, 64)
    floating = copy.deepcopy(model.state_dict())
    convert_to_w8a8(model)
    convert_to_w8a8(empty)
    empty.to_empty(device="cpu").load_state_dict(model.state_dict())
    with pytest.raises(RuntimeError, match="not int8"):
        empty.load_state_dict(floating, strict=False)
    for twin in (empty, copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert_close(twin(x), model(x), rtol=0, atol=0)


def test_autocast_sets_the_outputs_type_as_for_nn_linear(device):
    linear, x = nn.Linear(64, 48, device=device), torch.randn(3, 64, device=device, requires_grad=True)
    layer = W8A8Linear.from_weight(linear.weight, linear.bias)
    with torch.autocast(device):
        expected, eager, compiled = linear(input=x), layer(input=x), torch.compile(layer, fullgraph=True)(x)
    assert eager.dtype == compiled.dtype == expected.dtype != x.dtype
    assert_near(eager.float(), expected.float())
    assert_near(*(torch.autograd.grad(y.sum(), x)[0] for y in (eager, expected)))


def test_a_model_converted_in_inference_mode_works_outside_it():
    x = torch.randn(3, 64, requires_grad=True)
    with torch.inference_mode():
        model = mlp()
        convert_to_w8a8(model)
        expected = model(x)
    model.load_state_dict(model.state_dict())
    assert_close(model(x), expected, rtol=0, atol=0)


def test_a_wrong_shape_is_named():
    with pytest.raises(Error, match=r"shape \[2, 63\], but the layer has in_features=64"):
        W8A8Linear(64, 8)(torch.ones(2, 63))
    with pytest.raises(ValueError, match="weight has shape"):
        W8A8Linear.from_weight(torch.ones(64))
    with pytest.raises(ValueError, match="bias has shape"):
        W8A8Linear.from_weight(torch.ones(8, 64), torch.ones(64))


def test_a_change_of_type_or_device_keeps_the_scales(device):
    layer = W8A8Linear.from_weight(torch.randn(8, 32) * 1e-6, torch.zeros(8))
    scale = layer.weight_scale.clone()
    layer.to(device, torch.float16)
    assert_close(layer.weight_scale, scale.to(device), rtol=0, atol=0)
    assert layer(torch.ones(32, device=device, dtype=torch.float16)).dtype == layer.bias.dtype == torch.float16
