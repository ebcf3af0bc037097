"""Random products from the linear layers of current open models."""

import random
from dataclasses import dataclass

MOST_TOKENS = 8192
MOST_LOGITS = 256
"""The output layer only sees the tokens that are sampled from."""


@dataclass(frozen=True)
class Model:
    """`query` and `key` are over all heads. In a mixture of experts, `hidden` is that of one expert."""

    width: int
    query: int
    key: int
    hidden: int
    vocabulary: int

    def layers(self) -> list[tuple[int, int]]:
        """N and K of each projection, alone and as servers merge them."""
        outputs = (self.query, self.key, self.query + 2 * self.key, self.hidden, 2 * self.hidden)
        return [(n, self.width) for n in outputs] + [(self.width, self.query), (self.width, self.hidden)]


MODELS = {
    "Llama 3.2 1B": Model(2048, 2048, 512, 8192, 128256),
    "Llama 3.2 3B": Model(3072, 3072, 1024, 8192, 128256),
    "Llama 3.1 8B": Model(4096, 4096, 1024, 14336, 128256),
    "Llama 3.3 70B": Model(8192, 8192, 1024, 28672, 128256),
    "Qwen2.5 7B": Model(3584, 3584, 512, 18944, 152064),
    "Qwen3 0.6B": Model(1024, 2048, 1024, 3072, 151936),
    "Qwen3 4B": Model(2560, 4096, 1024, 9728, 151936),
    "Qwen3 14B": Model(5120, 5120, 1024, 17408, 151936),
    "Qwen3 32B": Model(5120, 8192, 1024, 25600, 151936),
    "Qwen3-30B-A3B": Model(2048, 4096, 512, 768, 151936),
    "Gemma 3 4B": Model(2560, 2048, 1024, 10240, 262208),
    "Gemma 3 12B": Model(3840, 4096, 2048, 15360, 262208),
    "Gemma 3 27B": Model(5376, 4096, 2048, 21504, 262208),
    "Mistral Small 3": Model(5120, 4096, 1024, 32768, 131072),
    "Phi-4": Model(5120, 5120, 1280, 17920, 100352),
    "gpt-oss-20B": Model(2880, 4096, 512, 2880, 201088),
}


def draw_products(seed: int, count: int) -> list[tuple[int, int, int]]:
    """M, N and K, by rising M, which is spread evenly over the logarithms from 1 to MOST_TOKENS."""
    rng, shapes = random.Random(seed), []
    for i in range(count):
        m, model = round(MOST_TOKENS ** ((i + rng.random()) / count)), rng.choice(list(MODELS.values()))
        output = [(model.vocabulary, model.width)] if m <= MOST_LOGITS else []
        shapes.append((m, *rng.choice(model.layers() + output)))
    return shapes
