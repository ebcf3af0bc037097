"""Writes quantized checkpoints of tiny models. Each writer returns the float32 weights that its layers stand for."""

import json
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file
from tiny_models import tiny
from torch import nn

compressors = pytest.importorskip("compressed_tensors.compressors")
quantization = pytest.importorskip("compressed_tensors.quantization")

WIDE = {
    "hidden_size": 128,
    "intermediate_size": 256,
    "moe_intermediate_size": 128,
    "num_hidden_layers": 1,
    "head_dim": 64,
}


def save_floats(folder, family, dtype=torch.float32, sizes=None):
    """Returns its tensors, and the names of the layers that are commonly quantized."""
    tiny(family, WIDE | (sizes or {}), dtype=dtype).save_pretrained(folder)
    state = {name: each.clone() for name, each in load_file(folder / "model.safetensors").items()}
    matrices = [name.removesuffix(".weight") for name, each in state.items() if each.dim() == 2]
    return state, [name for name in matrices if name.endswith(("proj", "w1", "w2", "w3"))]


def store(folder, state, **config):
    save_file({name: each.contiguous() for name, each in state.items()}, folder / "model.safetensors")
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | config))


def store_reference(folder, state, weights):
    shutil.copytree(folder, folder / "reference")
    store(folder / "reference", state | {f"{name}.weight": each for name, each in weights.items()})


def _tree_of_layers(state, layers):
    """As llm-compressor has a model: with a linear layer for each expert."""
    root = nn.Module()
    for name in layers:
        parent, *path, last = root, *name.split(".")
        for step in path:
            if not hasattr(parent, step):
                parent.add_module(step, nn.Module())
            parent = getattr(parent, step)
        weight = state[f"{name}.weight"]
        parent.add_module(last, nn.Linear(*weight.shape[::-1], bias=False, dtype=weight.dtype))
        getattr(parent, last).weight.data.copy_(weight)
    return root


def _observe(layer, prefix, values, arguments):
    lows, highs = values.float().aminmax(dim=-1)
    scale, zero = quantization.utils.calculate_qparams(lows, highs, arguments)
    for name, value in ((f"{prefix}_scale", scale), (f"{prefix}_zero_point", zero)):
        getattr(layer, name).data.copy_(value.view_as(getattr(layer, name)))


def compressed_tensors(folder, family, weights, inputs=None, dtype=torch.float32, format=None, **others):
    state, layers = save_floats(folder, family, dtype)
    scheme = {"targets": ["Linear"], "weights": weights, "input_activations": inputs, **others}
    config = quantization.QuantizationConfig(config_groups={"all": scheme})
    tree, exact = _tree_of_layers(state, layers), {}
    quantization.apply_quantization_config(tree, config, show_progress=False)
    for name in layers:
        layer, arguments = tree.get_submodule(name), config.config_groups["all"].weights
        _observe(layer, "weight", layer.weight.view(layer.weight_scale.numel(), -1), arguments)
        if inputs and not inputs.get("dynamic"):
            reach = 0.4 if name.endswith(("down_proj", "w2")) else 1 if name.endswith("o_proj") else 4
            _observe(layer, "input", torch.tensor([[-reach, 1.2 * reach]]), layer.quantization_scheme.input_activations)
        codes = quantization.quantize(layer.weight, layer.weight_scale, layer.weight_zero_point, arguments)
        exact[name] = quantization.dequantize(
            codes.float(), layer.weight_scale.float(), layer.weight_zero_point, arguments
        )
    store_reference(folder, state, exact)

    compressor = compressors.ModelCompressor.from_pretrained_model(tree, format)
    compressor.quantization_config.ignore = ["lm_head"]
    compressor.compress_model(tree)
    store(folder, {name: each for name, each in state.items() if name[:-7] not in layers} | tree.state_dict())
    compressor.update_config(folder)
    return exact


def words(nibbles, order=range(8)):
    """Eight values of the last axis to an int32, the first of `order` lowest."""
    eights = nibbles.long().unflatten(-1, (-1, 8))
    return sum(eights[..., source] << 4 * place for place, source in enumerate(order)).int()


def four_bits(folder, family, method, group_size, dtype=torch.float16, **config):
    """GPTQ as GPTQModel packs it, or AWQ as AutoAWQ does: random codes, with every zero point."""
    state, layers = save_floats(folder, family, dtype)
    packed, exact, orders = {name: each for name, each in state.items() if name[:-7] not in layers}, {}, {}
    for name in layers:
        rows, width = state[f"{name}.weight"].shape
        group = torch.arange(width) // (width if group_size == -1 else group_size)
        if config.get("desc_act"):  # a gate and its up have one input, and so one order
            group = orders.setdefault(
                (name.rpartition(".")[0], width, name.endswith(("down_proj", "w2"))), group[torch.randperm(width)]
            )
        values, zeros = torch.randint(16, (width, rows)), torch.randint(16, (int(group.max()) + 1, rows))
        scales = (0.002 + 0.002 * torch.rand(zeros.shape)).to(dtype)
        exact[name] = ((values - zeros[group]) * scales[group].float()).T
        if method == "awq":
            order = [0, 2, 4, 6, 1, 3, 5, 7]
            tensors = {"qweight": words(values, order), "qzeros": words(zeros, order)}
        else:
            stored = zeros if config.get("checkpoint_format") == "gptq_v2" else (zeros - 1) % 16
            tensors = {"qweight": words(values.T).T, "qzeros": words(stored), "g_idx": group.int()}
        packed |= {f"{name}.{end}": each for end, each in (tensors | {"scales": scales}).items()}
    store_reference(folder, state, exact)
    store(folder, packed, quantization_config={"quant_method": method, "bits": 4, "group_size": group_size, **config})
    return exact
