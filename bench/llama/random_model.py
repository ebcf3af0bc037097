"""Writes a GGUF file of Llama 3 8B's shape with random Q8_0 weights, for timing. It needs the gguf package."""

import argparse
import math

import gguf  # type: ignore[import-not-found]
import numpy as np

WIDTH, HIDDEN, HEADS, KV_HEADS, VOCABULARY = 4096, 14336, 32, 8, 128256
BLOCK = np.dtype([("scale", "<f2"), ("codes", "i1", 32)])


def tensor_shapes(layers: int) -> dict[str, tuple[int, ...]]:
    kv_width = WIDTH // HEADS * KV_HEADS
    layer = {
        "attn_norm": (WIDTH,),
        "attn_q": (WIDTH, WIDTH),
        "attn_k": (kv_width, WIDTH),
        "attn_v": (kv_width, WIDTH),
        "attn_output": (WIDTH, WIDTH),
        "ffn_norm": (WIDTH,),
        "ffn_gate": (HIDDEN, WIDTH),
        "ffn_up": (HIDDEN, WIDTH),
        "ffn_down": (WIDTH, HIDDEN),
    }
    shapes = {"token_embd": (VOCABULARY, WIDTH), "output_norm": (WIDTH,), "output": (VOCABULARY, WIDTH)}
    return {**shapes, **{f"blk.{i}.{name}": shape for i in range(layers) for name, shape in layer.items()}}


def describe(writer: gguf.GGUFWriter, layers: int) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_block_count(layers)
    writer.add_context_length(8192)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(HIDDEN)
    writer.add_head_count(HEADS)
    writer.add_head_count_kv(KV_HEADS)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_rope_freq_base(500000)
    writer.add_vocab_size(VOCABULARY)
    writer.add_tokenizer_model("none")


def random_blocks(count: int) -> np.ndarray:
    """The scale keeps a product about as large as its input. Drawing all 8 GB would take far longer."""
    drawn = np.empty(1000003, BLOCK)
    drawn["codes"] = np.random.default_rng(0).integers(-127, 128, drawn["codes"].shape, np.int8)
    drawn["scale"] = 1 / (73 * math.sqrt(WIDTH))
    return np.resize(drawn.view(np.uint8), count * BLOCK.itemsize)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output")
    parser.add_argument("--layers", type=int, default=32)
    options = parser.parse_args()

    shapes = tensor_shapes(options.layers)
    pool = random_blocks(VOCABULARY * WIDTH // 32 + len(shapes))
    writer = gguf.GGUFWriter(options.output, "llama")
    describe(writer, options.layers)
    for index, (name, shape) in enumerate(shapes.items()):
        if len(shape) == 1:
            writer.add_tensor(f"{name}.weight", np.ones(shape, np.float32))
            continue
        blocks = pool[index * BLOCK.itemsize :][: math.prod(shape) // 32 * BLOCK.itemsize]
        writer.add_tensor(f"{name}.weight", blocks.reshape(shape[0], -1), raw_dtype=gguf.GGMLQuantizationType.Q8_0)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main()
