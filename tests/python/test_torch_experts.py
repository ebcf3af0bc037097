"""Transformers' experts, converted from floats."""

import copy
import pickle
import weakref

import pytest
import torch
from closeness import assert_near, assert_same
from tiny_models import logits, tiny

import kerndial.torch as kt

pytestmark = pytest.mark.usefixtures("seeded")
MIXTURES = ["mixtral", "qwen3_moe", "gpt_oss"]


def experts_of(model):
    return model.model.layers[0].mlp.experts


def routed(tokens, experts, device="cpu"):
    """Large enough to reach gpt-oss's limit."""
    weights, ids = torch.rand(tokens, experts, device=device).topk(2)
    return 10 * torch.randn(tokens, 64, device=device), ids, weights


@pytest.mark.parametrize("per", [32, "row"])
@pytest.mark.parametrize("family", MIXTURES)
def test_experts_give_their_results_and_gradients(device, family, per):
    sizes = {"num_local_experts": 5, "intermediate_size": 80, "swiglu_limit": 2.0, "num_hidden_layers": 1}
    model = tiny(family, sizes, experts_implementation="eager").to(device)
    twin = experts_of(copy.deepcopy(model))
    kt.convert_to_w8a8(model, per=per)
    experts = experts_of(model)
    assert isinstance(experts, kt.QuantizedExperts)
    for tokens in (1, 300):
        x, ids, weights = routed(tokens, 5, device)
        with torch.no_grad():
            assert_near(experts(x, ids, weights), twin(x, ids, weights))
    inputs = (x / 10).requires_grad_(), weights.requires_grad_()
    gradients = [torch.autograd.grad(each(inputs[0], ids, weights).square().sum(), inputs) for each in (experts, twin)]
    for got, expected in zip(*gradients, strict=True):
        assert_near(got, expected)


@pytest.mark.parametrize("family", MIXTURES)
def test_nearly_all_of_a_mixture_is_converted_and_compiles(device, family, capsys):
    model = tiny(family, {"num_hidden_layers": 1}).to(device)
    expected, sizes = logits(model), {name: each.nbytes for name, each in model.named_parameters()}
    conversion = kt.convert_to_w8a8(model)
    converted = sum(size for name, size in sizes.items() if name.rpartition(".")[0] in conversion.converted)
    assert converted >= 0.95 * (sum(sizes.values()) - sizes["model.embed_tokens.weight"])
    assert conversion.share == converted / sum(sizes.values())
    assert f"{conversion.share:.1%} of the model's bytes" in capsys.readouterr().err
    assert_near(logits(model), expected)
    assert_same(logits(torch.compile(model, backend="aot_eager", fullgraph=True)), logits(model))


def test_a_gate_that_the_grouped_product_lacks_is_the_modules_own():
    model = tiny("mixtral", {"hidden_act": "relu2"})
    twin, inputs = experts_of(copy.deepcopy(model)), routed(4, 2)
    kt.convert_to_w8a8(model)
    with torch.no_grad():
        assert_near(experts_of(model)(*inputs), twin(*inputs))


def test_small_weights_are_not_clipped_by_a_rounded_scale():
    model = tiny("mixtral")
    expected = experts_of(model).down_proj.data.mul_(2e-4).clone()
    kt.convert_to_w8a8(model)
    assert_near(experts_of(model).down_proj.clone(), expected)


def test_each_modules_floats_are_freed_before_the_next_is_converted(monkeypatch):
    model = tiny("mixtral")
    floats = [weakref.ref(each) for name, each in model.named_parameters() if name.endswith("q_proj.weight")]
    alive, install = [], kt._convert.install

    def counting(module, weights):
        alive.append(sum(each() is not None for each in floats))
        install(module, weights)

    monkeypatch.setattr(kt._convert, "install", counting)
    kt.convert_to_w8a8(model)
    assert alive == [2] + [1] * 5 + [0] * 5


@pytest.mark.parametrize("family", ["mixtral", "gpt_oss"])
def test_a_state_dict_loads_with_codes_or_with_the_floating_experts_of_version_1_0(family):
    model, fresh, old = tiny(family), tiny(family), tiny(family)
    floats = {name: each.clone() for name, each in model.state_dict().items() if ".experts." in name}
    for each in (model, fresh, old):
        kt.convert_to_w8a8(each, per="row")
    state = model.state_dict()
    fresh.load_state_dict(state)
    linear = {name: each for name, each in state.items() if ".experts." not in name}
    old.load_state_dict({name: each.flatten(1) if each.dim() == 3 else each for name, each in linear.items()} | floats)
    for twin in (fresh, old, copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert_same(logits(twin), logits(model))
