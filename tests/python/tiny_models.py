"""Tiny random models of Transformers."""

import pytest
import torch

transformers = pytest.importorskip("transformers")

TOKENS = torch.tensor([[5, 9, 2, 40, 17, 3]])
SIZES = {"vocab_size": 96, "hidden_size": 64, "num_hidden_layers": 2, "bos_token_id": 1, "eos_token_id": 2}
ATTENTION = {"num_attention_heads": 2, "num_key_value_heads": 2, "head_dim": 32, "intermediate_size": 72}
EXPERTS = {**ATTENTION, "num_local_experts": 2, "num_experts_per_tok": 2}
FAMILIES = {
    "llama": ATTENTION,
    "gpt2": {"num_attention_heads": 2},
    "gemma2": ATTENTION,
    "mamba": {},
    "falcon_mamba": {},
    "rwkv": {"rescale_every": 1},
    "mixtral": EXPERTS,
    "qwen3_moe": {**EXPERTS, "moe_intermediate_size": 32},
    "gpt_oss": EXPERTS,
}


def tiny(family="llama", sizes=None, **options):
    config = transformers.AutoConfig.for_model(family, **SIZES | FAMILIES[family] | (sizes or {}))
    model = transformers.AutoModelForCausalLM.from_config(config, **options)
    for module in model.modules():
        if isinstance(module, torch.nn.Linear):
            module.weight.data.normal_(std=0.02)  # RWKV starts some at zero, which would hide a fault
        elif hasattr(module, "down_proj_bias"):
            module.gate_up_proj_bias.data.normal_(std=0.05)
            module.down_proj_bias.data.normal_(std=0.005)
    return model.eval()


def logits(model):
    with torch.no_grad():
        return model(TOKENS.to(model.device if model.device.type != "meta" else "cpu")).logits.cpu()
