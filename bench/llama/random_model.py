"""Writes a GGUF file with a real model's shape and random weights, for timing. It needs llama.cpp's gguf package."""

import argparse
import math
from dataclasses import dataclass, replace

import gguf  # type: ignore[import-not-found]
import numpy as np


@dataclass(frozen=True)
class Shape:
    architecture: str
    layers: int
    width: int
    hidden: int
    heads: int
    kv_heads: int
    vocabulary: int
    tied: bool = False  # the output layer is the embedding


SHAPES = {
    "llama3-8b": Shape("llama", 32, 4096, 14336, 32, 8, 128256),
    "llama3.2-3b": Shape("llama", 28, 3072, 8192, 24, 8, 128256, tied=True),
    "llama3.2-1b": Shape("llama", 16, 2048, 8192, 32, 8, 128256, tied=True),
    "mistral-7b": Shape("llama", 32, 4096, 14336, 32, 8, 32768),
    "qwen2.5-7b": Shape("qwen2", 28, 3584, 18944, 28, 4, 152064),
    "qwen3-8b": Shape("qwen3", 36, 4096, 12288, 32, 8, 151936),
    "tiny": Shape("llama", 2, 256, 512, 4, 2, 160),
}
NOT_WEIGHTS = {"I8", "I16", "I32", "I64", "F64", "Q8_1", "Q8_K"}
TYPES = [kind.name for kind in gguf.GGMLQuantizationType if kind.name not in NOT_WEIGHTS]

# gguf cannot quantize to these, so their blocks are random bytes but for the f16 scale, and the f16 minimum if there is
# one, which lie at these offsets.
FACTORS = {"Q2_K": (80, 82), "Q3_K": (108,), "Q4_K": (0, 2), "Q5_K": (0, 2), "Q6_K": (208,), "IQ1_M": ()}
FACTORS |= {name: (0,) for name in TYPES if name.startswith("IQ") and name not in FACTORS}

DRAWN = 256 * 4099  # weights; they then repeat, and a prime keeps the rows apart


def with_factors(blocks: np.ndarray, kind: str, factors: np.ndarray) -> np.ndarray:
    words, bits = blocks.view("<u2"), factors.astype("<f2").view("<u2")
    if kind == "IQ1_M":  # the top nibbles of its last four words
        words[:, -4:] = words[:, -4:] & 0x0FFF | bits >> np.arange(0, 16, 4, dtype="<u2") << 12
    else:
        words[:, [offset // 2 for offset in FACTORS[kind]]] = bits
    return blocks


def random_blocks(kind: str, deviation: float) -> np.ndarray:
    """The bytes of DRAWN weights, whose mean is 0."""
    random, number = np.random.default_rng(0), gguf.GGMLQuantizationType[kind]
    length, size = gguf.GGML_QUANT_SIZES[number]
    blocks = random.integers(0, 256, (DRAWN // length, size), np.uint8)
    weights = deviation * random.standard_normal((DRAWN // 256, 256), np.float32)
    if kind in FACTORS:
        signs = random.choice([-1.0, 1.0], (len(blocks), 1))
        unscaled = gguf.dequantize(with_factors(blocks, kind, signs), number)
        return with_factors(blocks, kind, signs * deviation / unscaled.std())
    if kind == "NVFP4":  # its codes deviate by 2.9, and small scales count steps of 2^-9
        blocks[:, :4] = round(deviation / 2.9 * 2**9)
        return blocks
    if kind == "F8_E4M3":
        magnitudes = gguf.dequantize(np.arange(127, dtype=np.uint8), number)
        return (np.searchsorted(magnitudes, abs(weights)) | (weights < 0) << 7).astype(np.uint8)
    return np.asarray(gguf.quantize(weights, number)).view(np.uint8)


def tensor_shapes(model: Shape) -> dict[str, tuple[int, ...]]:
    head = model.width // model.heads
    outputs = {"q": model.width, "k": head * model.kv_heads, "v": head * model.kv_heads}
    layer: dict[str, tuple[int, ...]] = {
        "attn_norm.weight": (model.width,),
        **{f"attn_{name}.weight": (rows, model.width) for name, rows in outputs.items()},
        "attn_output.weight": (model.width, model.width),
        "ffn_norm.weight": (model.width,),
        "ffn_gate.weight": (model.hidden, model.width),
        "ffn_up.weight": (model.hidden, model.width),
        "ffn_down.weight": (model.width, model.hidden),
    }
    if model.architecture == "qwen2":
        layer |= {f"attn_{name}.bias": (rows,) for name, rows in outputs.items()}
    if model.architecture == "qwen3":
        layer |= {f"attn_{name}_norm.weight": (head,) for name in "qk"}
    shapes = {"token_embd.weight": (model.vocabulary, model.width), "output_norm.weight": (model.width,)}
    if not model.tied:
        shapes["output.weight"] = shapes["token_embd.weight"]
    return shapes | {f"blk.{i}.{name}": shape for i in range(model.layers) for name, shape in layer.items()}


def q4_k_m_type(model: Shape, name: str) -> str:
    """As llama-quantize chooses for these shapes."""
    if name == ("token_embd.weight" if model.tied else "output.weight"):
        return "Q6_K"
    if name.endswith(("attn_v.weight", "ffn_down.weight")):
        layer, eighth = int(name.split(".")[1]), model.layers // 8
        if layer < eighth or layer >= 7 * model.layers // 8 or (layer - eighth) % 3 == 2:
            return "Q6_K"
    return "Q4_K"


def describe(writer: gguf.GGUFWriter, model: Shape) -> None:
    writer.add_block_count(model.layers)
    writer.add_context_length(32768)
    writer.add_embedding_length(model.width)
    writer.add_feed_forward_length(model.hidden)
    writer.add_head_count(model.heads)
    writer.add_head_count_kv(model.kv_heads)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_rope_freq_base(500000)
    writer.add_vocab_size(model.vocabulary)
    writer.add_tokenizer_model("none")


def write(path: str, model: Shape, mix: str) -> None:
    shapes = tensor_shapes(model)
    kinds = {name: q4_k_m_type(model, name) if mix == "Q4_K_M" else mix for name in shapes}
    most_weights = max(map(math.prod, shapes.values())) + 256 * len(shapes)
    # This deviation keeps a product about as large as its input.
    pools = {
        kind: np.tile(random_blocks(kind, model.width**-0.5).ravel(), math.ceil(most_weights / DRAWN))
        for kind in set(kinds.values())
    }
    writer = gguf.GGUFWriter(path, model.architecture)
    describe(writer, model)
    for index, (name, shape) in enumerate(shapes.items()):
        if len(shape) == 1:
            writer.add_tensor(name, np.full(shape, 0.1 if name.endswith("bias") else 1, np.float32))
            continue
        number = gguf.GGMLQuantizationType[kinds[name]]
        length, size = gguf.GGML_QUANT_SIZES[number]
        blocks = pools[kinds[name]][index * 256 // length * size :][: math.prod(shape) // length * size]
        writer.add_tensor(name, blocks.reshape(shape[0], -1), raw_dtype=number)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output")
    parser.add_argument("--shape", choices=SHAPES, default="llama3-8b")
    parser.add_argument(
        "--type", choices=["Q4_K_M", *TYPES], type=str.upper, default="Q8_0", help="of every matrix, or the mix Q4_K_M"
    )
    parser.add_argument("--layers", type=int, help="instead of the model's own count")
    options = parser.parse_args()
    model = SHAPES[options.shape]
    if options.layers is not None:
        if options.layers < 1:
            parser.error("--layers must be at least 1")
        model = replace(model, layers=options.layers)
    write(options.output, model, options.type)


if __name__ == "__main__":
    main()
