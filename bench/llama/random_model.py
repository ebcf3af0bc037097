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
    head: int = 0  # its size, unless that is width / heads
    experts: int = 0  # each has `hidden` rows
    used: int = 0  # of them, by a token
    delta_key_heads: int = 16  # of Qwen3.5's gated delta nets
    delta_heads: int = 48

    @property
    def head_size(self) -> int:
        return self.head or self.width // self.heads


SHAPES = {
    "llama3-8b": Shape("llama", 32, 4096, 14336, 32, 8, 128256),
    "llama3.2-3b": Shape("llama", 28, 3072, 8192, 24, 8, 128256, tied=True),
    "llama3.2-1b": Shape("llama", 16, 2048, 8192, 32, 8, 128256, tied=True),
    "mistral-7b": Shape("llama", 32, 4096, 14336, 32, 8, 32768),
    "qwen2.5-7b": Shape("qwen2", 28, 3584, 18944, 28, 4, 152064),
    "qwen3-8b": Shape("qwen3", 36, 4096, 12288, 32, 8, 151936),
    "qwen3-30b-a3b": Shape("qwen3moe", 48, 2048, 768, 32, 4, 151936, head=128, experts=128, used=8),
    "qwen3.5-27b": Shape("qwen35", 64, 5120, 17408, 24, 4, 248320, head=256),
    "gpt-oss-20b": Shape("gpt-oss", 24, 2880, 2880, 64, 8, 201088, head=64, experts=32, used=4),
    "smollm2-135m": Shape("llama", 30, 576, 1536, 9, 3, 49152, tied=True),
    "tiny": Shape("llama", 2, 256, 512, 4, 2, 160),
    "tiny-experts": Shape("qwen3moe", 2, 256, 256, 4, 2, 160, experts=8, used=2),
}
MIXES = ["Q4_K_M", "MXFP4_MOE"]
K_FALLBACKS = {"Q4_K": "Q5_0", "Q6_K": "Q8_0"}  # llama-quantize's, for rows that are not whole blocks of 256

# Qwen3.5's gated delta nets, which are three of every four layers.
ATTENTION_INTERVAL, DELTA_HEAD, CONVOLUTION = 4, 128, 4

# Attention with random weights makes the tokens alike, and they would all take the same experts. An embedding this
# large keeps them apart through all the layers.
ROUTED_EMBEDDING_DEVIATION = 10.0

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
    magnitudes = gguf.dequantize(np.arange(127, dtype=np.uint8), gguf.GGMLQuantizationType.F8_E4M3)
    if kind == "NVFP4":  # its codes deviate by 2.9, and its scales are E4M3
        blocks[:, :4] = np.argmin(abs(magnitudes - deviation / 2.9))
        return blocks
    if kind == "F8_E4M3":
        return (np.searchsorted(magnitudes, abs(weights)) | (weights < 0) << 7).astype(np.uint8)
    return np.asarray(gguf.quantize(weights, number)).view(np.uint8)


Shapes = dict[str, tuple[int, ...]]


def attention_shapes(model: Shape) -> Shapes:
    queries, keys = model.heads * model.head_size, model.kv_heads * model.head_size
    outputs = {"q": queries * (2 if model.architecture == "qwen35" else 1), "k": keys, "v": keys}  # that has a gate
    shapes: Shapes = {f"attn_{name}.weight": (rows, model.width) for name, rows in outputs.items()}
    shapes["attn_output.weight"] = (model.width, queries)
    if model.architecture in ("qwen2", "gpt-oss"):
        shapes |= {f"attn_{name}.bias": (rows,) for name, rows in outputs.items()}
    if model.architecture == "gpt-oss":
        shapes |= {"attn_output.bias": (model.width,), "attn_sinks.weight": (model.heads,)}
    if model.architecture.startswith("qwen3"):
        shapes |= {f"attn_{name}_norm.weight": (model.head_size,) for name in "qk"}
    return shapes


def delta_net_shapes(model: Shape) -> Shapes:
    values = model.delta_heads * DELTA_HEAD
    channels = values + 2 * model.delta_key_heads * DELTA_HEAD
    return {
        "attn_qkv.weight": (channels, model.width),
        "attn_gate.weight": (values, model.width),
        "ssm_conv1d.weight": (channels, CONVOLUTION),
        "ssm_alpha.weight": (model.delta_heads, model.width),
        "ssm_beta.weight": (model.delta_heads, model.width),
        "ssm_dt.bias": (model.delta_heads,),
        "ssm_a": (model.delta_heads,),
        "ssm_norm.weight": (DELTA_HEAD,),
        "ssm_out.weight": (model.width, values),
    }


def feed_forward_shapes(model: Shape) -> Shapes:
    inward, outward = (model.hidden, model.width), (model.width, model.hidden)
    matrices = {"gate": inward, "up": inward, "down": outward}
    if not model.experts:
        return {f"ffn_{name}.weight": shape for name, shape in matrices.items()}
    shapes: Shapes = {"ffn_gate_inp.weight": (model.experts, model.width)}
    shapes |= {f"ffn_{name}_exps.weight": (model.experts, *shape) for name, shape in matrices.items()}
    if model.architecture == "gpt-oss":
        shapes |= {name.replace("weight", "bias"): shape[:-1] for name, shape in shapes.items()}
    return shapes


def layer_shapes(model: Shape, index: int) -> Shapes:
    is_recurrent = model.architecture == "qwen35" and (index + 1) % ATTENTION_INTERVAL
    second_norm = "post_attention_norm" if model.architecture in ("qwen35", "gpt-oss") else "ffn_norm"
    return {
        "attn_norm.weight": (model.width,),
        **(delta_net_shapes(model) if is_recurrent else attention_shapes(model)),
        f"{second_norm}.weight": (model.width,),
        **feed_forward_shapes(model),
    }


def tensor_shapes(model: Shape) -> Shapes:
    shapes: Shapes = {"token_embd.weight": (model.vocabulary, model.width), "output_norm.weight": (model.width,)}
    if not model.tied:
        shapes["output.weight"] = shapes["token_embd.weight"]
    for index in range(model.layers):
        shapes |= {f"blk.{index}.{name}": shape for name, shape in layer_shapes(model, index).items()}
    return shapes


def constant_of(name: str) -> float | None:
    """The value that fills a tensor which is not random."""
    constants = {"bias": 0.1, "norm.weight": 1, "sinks.weight": 1, "conv1d.weight": 1 / CONVOLUTION, "ssm_a": -0.1}
    return next((value for suffix, value in constants.items() if name.endswith(suffix)), None)


def q4_k_m_type(model: Shape, name: str) -> str:
    """As llama-quantize chooses for these shapes."""
    if name == ("token_embd.weight" if model.tied else "output.weight"):
        return "Q6_K"
    if name.endswith(("attn_v.weight", "attn_qkv.weight", "ffn_down.weight", "ffn_down_exps.weight")):
        layer, eighth = int(name.split(".")[1]), model.layers // 8
        if layer < eighth or layer >= 7 * model.layers // 8 or (layer - eighth) % 3 == 2:
            return "Q6_K"
    return "Q4_K"


def type_of(model: Shape, name: str, mix: str) -> str:
    if "ffn_gate_inp" in name:
        return "F32"
    if mix == "MXFP4_MOE":
        return "MXFP4" if "_exps" in name else "Q8_0"
    if mix != "Q4_K_M":
        return mix
    kind = q4_k_m_type(model, name)
    row_length = model.hidden if "ffn_down" in name else model.width
    return K_FALLBACKS[kind] if row_length % 256 else kind


def deviation_of(model: Shape, name: str) -> float:
    if model.experts and name == "token_embd.weight":
        return ROUTED_EMBEDDING_DEVIATION
    return 1 / math.sqrt(model.width)  # which keeps a product about as large as its input


def describe_delta_nets(writer: gguf.GGUFWriter, model: Shape) -> None:
    writer.add_rope_dimension_count(64)
    writer.add_rope_dimension_sections([11, 11, 10, 0])
    writer.add_full_attention_interval(ATTENTION_INTERVAL)
    writer.add_ssm_conv_kernel(CONVOLUTION)
    writer.add_ssm_inner_size(model.delta_heads * DELTA_HEAD)
    writer.add_ssm_state_size(DELTA_HEAD)
    writer.add_ssm_time_step_rank(model.delta_heads)
    writer.add_ssm_group_count(model.delta_key_heads)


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
    if model.head:
        writer.add_key_length(model.head)
        writer.add_value_length(model.head)
    if model.experts:
        writer.add_expert_count(model.experts)
        writer.add_expert_used_count(model.used)
        writer.add_expert_feed_forward_length(model.hidden)
    if model.architecture == "gpt-oss":
        writer.add_sliding_window(128)
    if model.architecture == "qwen35":
        describe_delta_nets(writer, model)


def write(path: str, model: Shape, mix: str, *, with_tokens: bool = False) -> None:
    """A server needs tokens, to print its answer."""
    shapes = tensor_shapes(model)
    draws = {name: (type_of(model, name, mix), deviation_of(model, name)) for name in shapes if not constant_of(name)}
    pools = {}
    for draw in set(draws.values()):
        most_weights = max(math.prod(shapes[name]) for name in draws if draws[name] == draw) + 256 * len(shapes)
        pools[draw] = np.tile(random_blocks(*draw).ravel(), math.ceil(most_weights / DRAWN))
    writer = gguf.GGUFWriter(path, model.architecture)
    describe(writer, model)
    writer.add_tokenizer_model("test" if with_tokens else "none")
    if with_tokens:
        writer.add_token_list([f"<{token}>" for token in range(model.vocabulary)])
    for index, (name, shape) in enumerate(shapes.items()):
        if name not in draws:
            writer.add_tensor(name, np.full(shape, constant_of(name), np.float32))
            continue
        number = gguf.GGMLQuantizationType[draws[name][0]]
        length, size = gguf.GGML_QUANT_SIZES[number]
        if shape[-1] % length:
            raise SystemExit(f"{name} has rows of {shape[-1]}, but {number.name} needs whole blocks of {length}")
        blocks = pools[draws[name]][index * 256 // length * size :][: math.prod(shape) // length * size]
        writer.add_tensor(name, blocks.reshape(*shape[:-1], -1), raw_dtype=number)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output")
    parser.add_argument("--shape", choices=SHAPES, default="llama3-8b")
    parser.add_argument(
        "--type", choices=[*MIXES, *TYPES], type=str.upper, default="Q8_0", help="of every matrix, or one of the mixes"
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
