"""Checkpoints that are quantized already."""

import json

import checkpoints
import pytest
import torch
from closeness import assert_near, assert_same
from safetensors.torch import load_file
from tiny_models import logits, transformers

import kerndial
import kerndial.torch as kt

pytestmark = pytest.mark.usefixtures("seeded")
AutoModelForCausalLM = transformers.AutoModelForCausalLM

CHANNEL, TENSOR, TOKEN = {"strategy": "channel"}, {"strategy": "tensor"}, {"strategy": "token", "dynamic": True}
ASYMMETRIC = {"symmetric": False}
W4 = {"num_bits": 4, "group_size": 128}
SCHEMES = {
    "channel, token": (CHANNEL, TOKEN),
    "channel, static": (CHANNEL, TENSOR),
    "tensor, dynamic": (TENSOR, TENSOR | {"dynamic": True}),
    "tensor, static asymmetric": (TENSOR, TENSOR | ASYMMETRIC),
    "channel, token asymmetric": (CHANNEL, TOKEN | ASYMMETRIC),
    "w4 per 128": (W4, None),
    "w4 per 32 asymmetric": (W4 | ASYMMETRIC | {"group_size": 32}, None),
    "w4 per channel": ({"num_bits": 4} | CHANNEL, None),
}


def reference_of(folder):
    return AutoModelForCausalLM.from_pretrained(folder / "reference", dtype=torch.float32)


def assert_holds_the_checkpoint(model, folder):
    """Every weight exactly, and all but the head's and the routers' as codes."""
    reference = reference_of(folder)
    for name, weight in model.float().named_parameters():
        assert_same(weight.clone().cpu(), reference.get_parameter(name))
        assert getattr(weight, "frozen", False) == name.endswith(("proj", "proj.weight"))
    assert_near(logits(model), logits(reference))


def assert_survives_saving(model, folder):
    model.save_pretrained(folder / "saved")
    loaded = AutoModelForCausalLM.from_pretrained(folder / "saved").to(model.device)
    assert_same(loaded.state_dict(), model.state_dict())
    assert_same(logits(loaded), logits(model))


@pytest.mark.parametrize("scheme", SCHEMES)
def test_what_transformers_loaded_keeps_its_codes(device, scheme, tmp_path):
    checkpoints.compressed_tensors(tmp_path, "llama", *SCHEMES[scheme])
    model, used = (AutoModelForCausalLM.from_pretrained(tmp_path).to(device) for _ in range(2))
    expected = logits(used)  # which decompresses it
    for each in (model, used):
        assert len(kt.convert_to_w8a8(each, skip="lm_head").converted) == 7
    assert_same(used.state_dict(), model.state_dict())
    assert_same(kt.from_pretrained(tmp_path).to(device).state_dict(), model.state_dict())
    assert_near(logits(model), expected)
    assert_holds_the_checkpoint(model, tmp_path)
    assert_survives_saving(model, tmp_path)


@pytest.mark.parametrize("scheme", ["channel, static", "tensor, static asymmetric"])
def test_a_static_scale_saturates_as_in_compressed_tensors(device, scheme, tmp_path):
    checkpoints.compressed_tensors(tmp_path, "llama", *SCHEMES[scheme])
    ours, theirs = kt.from_pretrained(tmp_path), AutoModelForCausalLM.from_pretrained(tmp_path)
    logits(theirs)
    x, name = 10 * torch.randn(3, 128), "model.layers.0.self_attn.q_proj"
    got = ours.get_submodule(name).to(device)(x.to(device))
    torch.testing.assert_close(got.cpu(), theirs.get_submodule(name)(x), rtol=0, atol=1e-4)


@pytest.mark.parametrize(
    ("family", "scheme", "dtype"),
    [
        ("qwen3_moe", "channel, token", torch.bfloat16),
        ("mixtral", "channel, static", torch.float32),
        ("qwen3_moe", "w4 per 32 asymmetric", torch.float16),
        ("mixtral", "w4 per 128", torch.bfloat16),
    ],
)
def test_experts_keep_their_codes(device, family, scheme, dtype, tmp_path):
    checkpoints.compressed_tensors(tmp_path, family, *SCHEMES[scheme], dtype)
    model = kt.from_pretrained(tmp_path, device_map=device)
    assert model.dtype == dtype
    assert_survives_saving(model, tmp_path)
    assert_same(logits(torch.compile(model, backend="aot_eager", fullgraph=True)), logits(model))
    assert_holds_the_checkpoint(model, tmp_path)


def test_experts_that_transformers_dequantized_get_their_codes_back(tmp_path):
    checkpoints.compressed_tensors(tmp_path, "qwen3_moe", W4)
    model, edited = (AutoModelForCausalLM.from_pretrained(tmp_path) for _ in range(2))
    kt.convert_to_w8a8(model, skip="lm_head")
    assert_holds_the_checkpoint(model, tmp_path)
    edited.model.layers[0].mlp.experts.down_proj.data[1, 0, 0] = 1
    assert "down_proj differs from the checkpoint's" in kt.convert_to_w8a8(edited).skipped["model.layers.0.mlp.experts"]


def test_scales_are_not_rounded_to_the_models_type(tmp_path):
    checkpoints.compressed_tensors(tmp_path, "llama", W4 | ASYMMETRIC)
    weight = kt.from_pretrained(tmp_path, dtype=torch.bfloat16).model.layers[0].mlp.up_proj.float().weight
    assert_same(weight.clone(), reference_of(tmp_path).model.layers[0].mlp.up_proj.weight)


@pytest.mark.parametrize(
    ("weights", "inputs", "others", "named"),
    [
        (CHANNEL, None, {}, "int8 per channel weights, and floating inputs"),
        (CHANNEL | ASYMMETRIC, TOKEN, {}, "asymmetric int8 per channel weights"),
        (W4, TOKEN, {}, "int4 per group weights, and dynamic int8 per token inputs"),
        (W4 | {"group_size": 16}, None, {}, "groups of 16"),
        (CHANNEL, TOKEN, {"output_activations": TOKEN}, "dynamic int8 per token outputs"),
    ],
)
def test_a_scheme_that_kerndial_lacks_is_named_and_left(weights, inputs, others, named, tmp_path):
    checkpoints.compressed_tensors(tmp_path, "llama", weights, inputs, **others)
    model, twin = (AutoModelForCausalLM.from_pretrained(tmp_path) for _ in range(2))
    conversion = kt.convert_to_w8a8(model, skip="lm_head")
    assert not conversion.converted and named in conversion.skipped["model.layers.0.mlp.up_proj"]
    assert_same(logits(model), logits(twin))
    with pytest.raises(kerndial.Error, match=f"_proj: .*{named}"):
        kt.from_pretrained(tmp_path)


def test_a_model_runs_partly_on_compressed_tensors_but_is_not_saved_so(tmp_path):
    checkpoints.compressed_tensors(tmp_path, "llama", CHANNEL)
    model = AutoModelForCausalLM.from_pretrained(tmp_path)
    assert kt.convert_to_w8a8(model).converted == ["lm_head"]
    assert_near(logits(model), logits(reference_of(tmp_path)))
    assert model.lm_head.per == "32"
    with pytest.raises(kerndial.Error, match="still runs on compressed-tensors"):
        model.save_pretrained(tmp_path / "saved")


@pytest.mark.parametrize(
    ("family", "method", "group_size", "config"),
    [
        ("llama", "gptq", 128, {}),
        ("llama", "gptq", 64, {"checkpoint_format": "gptq_v2", "desc_act": True}),
        ("llama", "gptq", -1, {"dtype": torch.bfloat16}),
        ("qwen3_moe", "gptq", 128, {"desc_act": True}),
        ("llama", "awq", 32, {"version": "GEMM"}),
        ("mixtral", "awq", 128, {}),
    ],
)
def test_gptq_and_awq_keep_their_codes(device, family, method, group_size, config, tmp_path):
    checkpoints.four_bits(tmp_path, family, method, group_size, **config)
    model = kt.from_pretrained(tmp_path, device_map=device)
    assert_survives_saving(model, tmp_path)
    assert_holds_the_checkpoint(model, tmp_path)


def test_the_activation_order_of_an_older_compressed_tensors_is_honoured(tmp_path):
    checkpoints.compressed_tensors(tmp_path, "llama", W4)
    name, state = "model.layers.0.mlp.down_proj", load_file(tmp_path / "model.safetensors")
    plain, scale, group = kt.from_pretrained(tmp_path), state[f"{name}.weight_scale"], torch.randperm(256).int() // 128
    config = json.loads((tmp_path / "config.json").read_text())["quantization_config"]
    for scheme in config["config_groups"].values():
        scheme["weights"]["actorder"] = "group"
    checkpoints.store(tmp_path, state | {f"{name}.weight_g_idx": group}, quantization_config=config)
    codes = (plain.get_submodule(name).weight / scale.repeat_interleave(128, 1)).round()
    layer, x = kt.from_pretrained(tmp_path).get_submodule(name), torch.randn(3, 256)
    assert_near(layer(x), x @ (codes * scale[:, group]).T)


def test_gpt_oss_keeps_its_mxfp4_experts(device, tmp_path):
    state, _ = checkpoints.save_floats(tmp_path, "gpt_oss", sizes={"intermediate_size": 96})
    for name in [name for name in state if name.endswith("_proj")]:
        experts, width, rows = state.pop(name).shape
        state[f"{name}_blocks"] = torch.randint(256, (experts, rows, width // 32, 16), dtype=torch.uint8)
        state[f"{name}_scales"] = torch.randint(118, 121, (experts, rows, width // 32), dtype=torch.uint8)
    checkpoints.store(tmp_path, state, quantization_config={"quant_method": "mxfp4"})
    model = kt.from_pretrained(tmp_path, device_map=device)
    options = {"quantization_config": transformers.Mxfp4Config(dequantize=True), "dtype": torch.bfloat16}
    reference = AutoModelForCausalLM.from_pretrained(tmp_path, **options).float()
    name = "model.layers.0.mlp.experts.gate_up_proj"
    assert_same(model.get_parameter(name).clone().cpu(), reference.get_parameter(name))
    assert_near(logits(model), logits(reference))
    assert_survives_saving(model, tmp_path)


def test_a_checkpoints_codes_load_offloaded_or_headless_and_refuse_a_write(tmp_path):
    checkpoints.four_bits(tmp_path, "mixtral", "awq", 128)
    model = kt.from_pretrained(tmp_path)
    offloaded = kt.from_pretrained(
        tmp_path, device_map={"model": "disk", "lm_head": "cpu"}, offload_folder=tmp_path / "disk"
    )
    assert_same(logits(offloaded), logits(model))
    assert_same(kt.from_pretrained(tmp_path, transformers.AutoModel).state_dict(), model.model.state_dict())
    with pytest.raises(kerndial.Error, match="a checkpoint's own codes"):
        model.model.layers[0].self_attn.q_proj.weight.data[0] += 1


UP = "model.layers.0.mlp.experts.1.up_proj"


@pytest.mark.parametrize(
    ("config", "tensors", "message"),
    [
        ({"bits": 8}, {}, "gptq with bits=8"),
        ({"group_size": 0}, {}, "group_size is 0"),
        ({"group_size": 64}, {}, r"its qzeros is torch.int32 \[1, \d+\], but must be"),
        ({"checkpoint_format": "marlin"}, {}, "format 'marlin'"),
        ({"quant_method": "awq", "version": "gemv"}, {}, "version 'gemv'"),
        ({"dynamic": {"+:.*up_proj": {"bits": 8}}}, {}, "dynamic, which gives .* another bits"),
        ({}, {f"{UP}.bias": torch.ones(128)}, "has a bias"),
        ({"quant_method": "hqq"}, {}, "quant_method 'hqq'"),
        ({"quant_method": "mxfp4"}, {}, "none of its layers"),
        ({}, {f"{UP}.g_idx": None}, f"{UP}: it has no g_idx"),
        ({}, {f"{UP}.g_idx": torch.ones(128, dtype=torch.int32)}, "groups beyond the 1"),
        ({}, {f"{UP}.scales": torch.full((1, 128), torch.nan)}, "its scales is not finite"),
        ({}, {f"{UP}.rotation": torch.ones(1)}, "also holds rotation"),
        ({}, {f"{UP}.qweight": None, f"{UP}.scales": None}, "part 1 of expert 1 is missing"),
        ({}, {"model.layers.0.mlp.act.scales": torch.ones(1)}, "scaled activation"),
        ({}, {"model.layers.0.mlp.other.qweight": torch.ones(1)}, "has no parameter"),
    ],
)
def test_a_checkpoint_that_cannot_be_read_names_the_cause(config, tensors, message, tmp_path):
    checkpoints.four_bits(tmp_path, "qwen3_moe", "gptq", 128, desc_act=True)
    state = {
        name: each for name, each in (load_file(tmp_path / "model.safetensors") | tensors).items() if each is not None
    }
    good = {"quant_method": "gptq", "bits": 4, "group_size": 128, "desc_act": True}
    checkpoints.store(tmp_path, state, quantization_config=good | config)
    with pytest.raises(kerndial.Error, match=message):
        kt.from_pretrained(tmp_path)
