"""Runs block 0 of GPT-2 on a sentence, in fp32, and saves what gpt2_check.py needs (19 MB)."""

import argparse
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from safetensors import safe_open
from tokenizers import Tokenizer

Floats = NDArray[np.float32]

HEADS = 12
SENTENCE = (
    "It is a truth universally acknowledged, that a single man in possession of a good fortune, "
    "must be in want of a wife."
)


def model_file(model: str, name: str) -> str:
    return str(Path(model, name)) if Path(model).is_dir() else hf_hub_download(model, name)


def load_block(model: str) -> dict[str, Floats]:
    with safe_open(model_file(model, "model.safetensors"), framework="numpy") as file:
        names = [name for name in list(file.keys()) if name.startswith(("h.0.", "wte", "wpe"))]
        return {name.removeprefix("h.0."): file.get_tensor(name) for name in names}


def run_block(weights: dict[str, Floats], tokens: list[int]) -> dict[str, Floats]:
    def norm(x: Floats, name: str) -> Floats:
        normal = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
        return np.asarray(normal * weights[f"{name}.weight"] + weights[f"{name}.bias"], np.float32)

    def linear(x: Floats, name: str) -> Floats:
        return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]

    count = len(tokens)
    hidden = weights["wte.weight"][tokens] + weights["wpe.weight"][:count]
    qkv = linear(norm(hidden, "ln_1"), "attn.c_attn")
    query, key, value = qkv.reshape(count, 3, HEADS, -1).transpose(1, 2, 0, 3)
    scores = query @ key.transpose(0, 2, 1)
    mask = np.triu(np.full((count, count), -np.inf, np.float32), 1)
    logits = scores * query.shape[-1] ** -0.5 + mask
    attention = np.exp(logits - logits.max(-1, keepdims=True))
    attention /= attention.sum(-1, keepdims=True)
    hidden = hidden + linear((attention @ value).transpose(1, 0, 2).reshape(count, -1), "attn.c_proj")

    mlp_input = norm(hidden, "ln_2")
    up = linear(mlp_input, "mlp.c_fc")
    active = up / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (up + 0.044715 * up**3)))
    return {
        "scores": scores,
        "mask": mask,
        "norm_input": hidden,
        "mlp_input": mlp_input,
        "mlp_output": linear(active, "mlp.c_proj"),
        "up_weight": np.ascontiguousarray(weights["mlp.c_fc.weight"].T),
        "up_bias": weights["mlp.c_fc.bias"],
        "down_weight": np.ascontiguousarray(weights["mlp.c_proj.weight"].T),
        "down_bias": weights["mlp.c_proj.bias"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="the .npz file to write")
    parser.add_argument("--model", default="openai-community/gpt2", help="a Hugging Face name, or a folder")
    args = parser.parse_args()
    tokens = Tokenizer.from_file(model_file(args.model, "tokenizer.json")).compile().encode(SENTENCE).ids
    tensors = run_block(load_block(args.model), tokens)
    np.savez(args.output, allow_pickle=False, **tensors)


if __name__ == "__main__":
    main()
