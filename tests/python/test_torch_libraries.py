"""Tiny random models of Transformers, alone and under accelerate and PEFT."""

import copy
import json

import pytest
import torch
from closeness import assert_near, assert_same
from tiny_models import FAMILIES, TOKENS, logits, tiny

from kerndial import Error
from kerndial.torch import W8A8Linear, convert_to_w8a8

accelerate, peft, transformers = map(pytest.importorskip, ("accelerate", "peft", "transformers"))
AutoModelForCausalLM = transformers.AutoModelForCausalLM
pytestmark = pytest.mark.usefixtures("seeded")


def converted_layers(model):
    return {name: module.per for name, module in model.named_modules() if isinstance(module, W8A8Linear)}


@pytest.mark.parametrize("family", FAMILIES)
def test_a_model_converted_before_any_forward_gives_its_logits(family):
    model = tiny(family)
    twin = copy.deepcopy(model)
    conversion = convert_to_w8a8(model)
    assert len(conversion.converted) >= 8
    assert_near(logits(model), logits(twin))
    for name, module in model.named_modules():
        if name not in conversion.converted and isinstance(module, torch.nn.Linear):
            assert name in conversion.skipped


def test_only_the_tied_head_of_gpt2_is_listed():
    assert convert_to_w8a8(tiny("gpt2")).skipped == {"lm_head": "its weight is tied to transformer.wte"}


def test_gpt2s_state_dict_holds_its_codes_by_output():
    model = torch.nn.Sequential(transformers.Conv1D(2, 32))
    convert_to_w8a8(model)
    codes = torch.tensor([[1] * 32, [-3] * 32], dtype=torch.int8)
    model.load_state_dict({"0.weight": codes, "0.weight_scale": torch.ones(2, 1), "0.bias": torch.zeros(2)})
    assert model(torch.ones(32)).tolist() == pytest.approx([32, -96])
    assert_same(model[0].weight.clone(), codes.T.float())


def test_t5s_last_product_stays_in_f32():
    block = transformers.models.t5.modeling_t5.T5DenseActDense(transformers.T5Config(d_model=32, d_ff=32)).eval()
    block.wi.half().weight.data.fill_(1)
    block.wo.weight.data.fill_(100)
    assert convert_to_w8a8(block).converted == ["wi", "wo"]
    assert block(torch.ones(32, dtype=torch.float16)).tolist() == pytest.approx([102400] * 32)


@pytest.mark.parametrize(
    ("family", "dtype", "options"),
    [
        ("llama", torch.float32, {}),
        ("llama", torch.bfloat16, {"per": "row", "skip": "*.down_proj"}),
        ("gpt2", torch.float16, {"per": "tensor"}),
        ("mixtral", torch.float32, {}),
        ("qwen3_moe", torch.float16, {}),
        ("gpt_oss", torch.bfloat16, {"per": "row"}),
        ("falcon_mamba", torch.float32, {}),
    ],
)
def test_a_saved_model_comes_back_converted_with_the_same_logits(family, dtype, options, tmp_path):
    model = tiny(family, dtype=dtype)
    convert_to_w8a8(model, **options)
    loaded = model
    for generation in ("first", "second"):
        loaded.save_pretrained(tmp_path / generation)
        loaded = AutoModelForCausalLM.from_pretrained(tmp_path / generation)
        assert converted_layers(loaded) == converted_layers(model)
        assert_same(logits(loaded), logits(model))
    headless = transformers.AutoModel.from_pretrained(tmp_path / "first")
    assert converted_layers(headless) == converted_layers(model.base_model)
    assert_near(logits(loaded.float()), logits(model).float())


@pytest.mark.parametrize("family", ["llama", "gpt2"])
def test_the_changelogs_steps_upgrade_a_checkpoint_of_version_1_0(family, tmp_path):
    model, fresh = tiny(family), tiny(family)
    convert_to_w8a8(model, per="row")
    state = {name: each.flatten(1) if each.dtype == torch.int8 else each for name, each in model.state_dict().items()}
    if model.config.tie_word_embeddings:
        del state["lm_head.weight"]
    convert_to_w8a8(fresh)
    fresh.load_state_dict(state, strict=False)
    fresh.save_pretrained(tmp_path)
    assert_same(logits(AutoModelForCausalLM.from_pretrained(tmp_path)), logits(model))


def test_a_saved_model_is_right_for_a_reader_without_kerndial(tmp_path):
    model = tiny()
    convert_to_w8a8(model)
    model.save_pretrained(tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())
    config["quantization_config"]["quant_method"] = "not installed"
    (tmp_path / "config.json").write_text(json.dumps(config))
    loaded = AutoModelForCausalLM.from_pretrained(tmp_path)
    assert not converted_layers(loaded)
    assert_near(logits(loaded), logits(model))


def test_codes_saved_from_a_part_of_a_model_are_not_taken_for_weights(tmp_path):
    model = tiny()
    convert_to_w8a8(model.model.layers)
    model.save_pretrained(tmp_path)
    with pytest.raises(RuntimeError, match="mismatch"):
        AutoModelForCausalLM.from_pretrained(tmp_path)


@pytest.mark.parametrize("family", ["llama", "gpt2"])
def test_the_vocabulary_can_be_resized(family):
    model = tiny(family)
    expected = logits(model)
    convert_to_w8a8(model)
    model.resize_token_embeddings(100)
    assert logits(model).shape[-1] == 100
    assert_near(logits(model)[..., :96], expected)


def test_a_model_generates_and_compiles():
    model = tiny()
    convert_to_w8a8(model)
    assert (model.dtype, model.device.type) == (torch.float32, "cpu")
    assert model.generate(TOKENS, max_new_tokens=1)[0, -1] == logits(model)[0, -1].argmax()
    assert_same(logits(torch.compile(model, backend="aot_eager")), logits(model))


@pytest.mark.parametrize("convert_first", [False, True])
@pytest.mark.parametrize(
    ("family", "place"), [("llama", "resident"), ("llama", "host"), ("gpt_oss", "host"), ("gpt2", "disk")]
)
def test_a_model_under_accelerates_hooks_is_converted(family, place, convert_first, tmp_path):
    def dispatch():
        if place == "host":
            accelerate.cpu_offload(model, "cpu")
        elif place == "disk":
            accelerate.disk_offload(model, tmp_path, "cpu")
        else:
            accelerate.dispatch_model(model, {"": "cpu"}, force_hooks=True)

    model = tiny(family)
    twin = copy.deepcopy(model)
    convert_to_w8a8(twin, skip="lm_head")
    for step in [dispatch, lambda: convert_to_w8a8(model, skip="lm_head")][:: -1 if convert_first else 1]:
        step()
    assert converted_layers(model) == converted_layers(twin)
    for _ in range(2):
        assert_same(logits(model), logits(twin))
    assert {model.get_submodule(name).weight.is_meta for name in converted_layers(model)} == {place != "resident"}


def test_a_model_offloaded_by_transformers_is_converted_and_saved(tmp_path):
    twin, device_map = tiny(), {"model": "disk", "lm_head": "cpu"}
    twin.save_pretrained(tmp_path / "float")
    model = AutoModelForCausalLM.from_pretrained(tmp_path / "float", device_map=device_map, offload_folder=tmp_path)
    assert convert_to_w8a8(model) == convert_to_w8a8(twin)
    with pytest.warns(UserWarning, match="offloaded"):
        model.save_pretrained(tmp_path / "converted")
    assert_same(logits(AutoModelForCausalLM.from_pretrained(tmp_path / "converted")), logits(twin))


@pytest.mark.parametrize("convert_first", [False, True])
@pytest.mark.parametrize(("family", "target"), [("llama", "q_proj"), ("mixtral", "o_proj"), ("gpt2", "attn.c_proj")])
def test_lora_trains_in_float_over_a_converted_base_and_merges(family, target, convert_first):
    def with_lora(model):
        torch.manual_seed(1)
        config = peft.LoraConfig(target_modules=[target], init_lora_weights=False, fan_in_fan_out=family == "gpt2")
        return peft.get_peft_model(model, config).eval()

    model = tiny(family)
    twin = with_lora(copy.deepcopy(model))
    if convert_first:
        convert_to_w8a8(model)
    model = with_lora(model)
    skipped = convert_to_w8a8(model).skipped
    assert sum("lora_" in name for name in skipped) == 4
    assert sum(name.endswith("base_layer") for name in converted_layers(model)) == 2

    def gradient(model):
        trained = [each for each in model.parameters() if each.requires_grad]
        return torch.cat([each.flatten() for each in torch.autograd.grad(model(TOKENS, labels=TOKENS).loss, trained)])

    assert_near(logits(model), logits(twin))
    assert_near(gradient(model), gradient(twin))
    assert_near(logits(model.merge_and_unload()), logits(twin))


@pytest.mark.parametrize("family", ["llama", "gpt_oss", "gemma2", "gpt2"])
def test_kerndials_attention_can_be_chosen(device, family):
    """With grouped heads, sinks, a sliding window, a softcap, padding, and a cache of either kind."""
    sizes = {"num_key_value_heads": 1, "sliding_window": 4, "attn_logit_softcapping": 0.05}
    twin = tiny(family, sizes, attn_implementation="eager").to(device)
    model = tiny(family, sizes, attn_implementation="kerndial").to(device)
    model.load_state_dict(twin.state_dict())
    torch.testing.assert_close(logits(model), logits(twin), rtol=0, atol=1e-4)
    tokens, mask = TOKENS.repeat(2, 1).to(device), torch.tensor([[1] * 6, [0, 0, 1, 1, 1, 1]], device=device)
    options = {"max_new_tokens": 2, "output_logits": True, "return_dict_in_generate": True, "disable_compile": True}
    for rows, cache in ((2, "dynamic"), (1, "static")):
        given = {"attention_mask": mask[:rows], "cache_implementation": cache, "pad_token_id": 0, **options}
        got, expected = (each.generate(tokens[:rows], **given).logits for each in (model, twin))
        torch.testing.assert_close(got, expected, rtol=0, atol=1e-4)


def test_kerndials_attention_compiles_whole(device):
    model = tiny(sizes={"num_hidden_layers": 1}, attn_implementation="kerndial").to(device)
    assert_same(logits(torch.compile(model, backend="eager", fullgraph=True)), logits(model))


def test_kerndials_attention_refuses_what_it_lacks():
    model = tiny(sizes={"attention_dropout": 0.1}, attn_implementation="kerndial")
    with pytest.raises(Error, match="output_attentions"):
        model(TOKENS, output_attentions=True)
    with pytest.raises(Error, match="no dropout"):
        model.train()(TOKENS)
