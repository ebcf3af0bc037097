"""The products of a decoder layer, as converted modules, beside Transformers' own in bf16.

A layer is timed as its two parts, each captured in a graph and over cold weights: attention's four projections, and
the MLP, or the router with its experts. What conversion leaves alone (norms, rope, attention itself) is left out.
"""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from harness import Contender, Result, copies_for, time_contenders
from torch import Tensor, nn
from transformers import LlamaConfig, Qwen3MoeConfig
from transformers.models.llama.modeling_llama import LlamaMLP
from transformers.models.qwen3_moe.modeling_qwen3_moe import Qwen3MoeSparseMoeBlock

import kerndial.torch as kt
from kerndial.torch import _codes, _convert, _weight

TOKENS = (1, 2048)
GROUP = 128
MOST_ERROR = 0.06  # four roundings to int8, one of them of a long-tailed product, come to about 4%


class Projections(nn.Module):  # type: ignore[misc]
    def __init__(self, hidden: int, queries: int, keys: int) -> None:
        super().__init__()
        self.q, self.k, self.v = (nn.Linear(hidden, width, bias=False) for width in (queries, keys, keys))
        self.o = nn.Linear(queries, hidden, bias=False)

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        q, k, v = self.q(x), self.k(x), self.v(x)
        return self.o(q), k, v


def mixture() -> nn.Module:
    return Qwen3MoeSparseMoeBlock(
        Qwen3MoeConfig(
            hidden_size=2048, moe_intermediate_size=768, num_experts=128, num_experts_per_tok=8, norm_topk_prob=True
        )
    )


MODELS: dict[str, tuple[int, dict[str, Callable[[], nn.Module]]]] = {
    "Llama 3 8B": (
        4096,
        {
            "projections": lambda: Projections(4096, 4096, 1024),
            "MLP": lambda: LlamaMLP(LlamaConfig(hidden_size=4096, intermediate_size=14336)),
        },
    ),
    "Qwen3-30B-A3B": (2048, {"projections": lambda: Projections(2048, 4096, 512), "experts": mixture}),
}


def random_part(make: Callable[[], nn.Module]) -> nn.Module:
    with torch.device("meta"):
        part = make()
    part.bfloat16().to_empty(device="cuda").requires_grad_(False)
    for weight in part.parameters():
        weight.normal_(std=weight.shape[-1] ** -0.5)
    return part


def four_bits(matrix: Tensor) -> _codes.Codes:
    """Rounded to nearest, and packed as a checkpoint's are."""
    groups = matrix.float().flatten(0, -2).unflatten(1, (-1, GROUP))
    scale = groups.abs().amax(-1) / 7.5
    values = ((groups / scale[..., None]).round().clamp(-8, 7) + 8).flatten(1)
    group = torch.arange(matrix.shape[-1], device=matrix.device) // GROUP
    codes = _codes.from_groups(values, scale, torch.full_like(scale, 8), group, reorders=False)
    return codes.map(lambda part: part.unflatten(0, matrix.shape[:-1]))


def to_w4a16(part: nn.Module) -> None:
    for module in part.modules():
        if isinstance(module, nn.Linear) or hasattr(module, "has_gate"):
            weights = {
                name: _weight.QuantizedWeight.from_codes(four_bits(each), each.shape[-1], True, each.dtype)
                for name, each in module.named_parameters(recurse=False)
            }
            _convert.install(module, weights)


SCHEMES: dict[str, Callable[[nn.Module], object]] = {
    "W8A8": functools.partial(kt.convert_to_w8a8, per="row", progress=False),
    "W4A16": to_w4a16,
}


def check(converted: nn.Module, floating: nn.Module, x: Tensor) -> float:
    """Against bf16 with the dequantized weights."""
    dequantized = {name: weight.clone() for name, weight in converted.named_parameters()}
    results = converted(x), torch.func.functional_call(floating, dequantized, x)
    got, expected = (torch.cat(each, -1).float() if isinstance(each, tuple) else each.float() for each in results)
    error = float((got - expected).norm() / expected.norm())
    if not error < MOST_ERROR:
        raise AssertionError(f"{converted} is {error:.1%} off for {list(x.shape)}")
    return error


def choose_experts(part: nn.Module, implementation: str | None) -> None:
    if implementation:
        part.experts.config._experts_implementation = implementation


def contender(run: Any, parts: list[nn.Module], x: Tensor, implementation: str | None = None) -> Contender:
    def call(number: int) -> object:
        choose_experts(parts[number % len(parts)], implementation)
        return run(parts[number % len(parts)], x)

    return call


def forward(part: nn.Module, x: Tensor) -> Any:
    return part(x)


def with_copies(part: nn.Module, count: int) -> list[nn.Module]:
    return [part, *(copy.deepcopy(part) for _ in range(count - 1))]


def time_part(make: Callable[[], nn.Module], hidden: int) -> Iterator[tuple[str, int, Result]]:
    """Each side is the better of eager and compiled, where there is elementwise work for the compiler to fuse."""
    floating = random_part(make)
    has_experts = hasattr(floating, "experts")
    weight_bytes = sum(weight.nbytes for weight in floating.parameters())
    copies = copies_for(weight_bytes // (16 if has_experts else 1) // 4)  # of 4-bit weights, for one token
    parts = {"bf16": with_copies(floating, copies)}
    for scheme, convert in SCHEMES.items():
        convert(converted := copy.deepcopy(floating))
        parts[scheme] = with_copies(converted, copies)
    torch.compiler.reset()
    eager = {"eager": forward}
    both = eager | {"compiled": torch.compile(forward, dynamic=False)}
    our_runs = both if isinstance(floating, LlamaMLP) else eager
    peer_runs = eager if isinstance(floating, Projections) else both

    for tokens in TOKENS:
        x = torch.randn(1, tokens, hidden, device="cuda", dtype=torch.bfloat16)
        ways = [None] if not has_experts else ["grouped_mm", "batched_mm"] if tokens == 1 else ["grouped_mm"]
        choose_experts(floating, ways[0])
        errors = {scheme: check(parts[scheme][0], floating, x) for scheme in SCHEMES}
        peers = {
            f"{name} {way or 'bf16'}": contender(run, parts["bf16"], x, way)
            for way in ways
            for name, run in peer_runs.items()
        }
        ours = {
            f"{name} {scheme}": contender(run, parts[scheme], x) for scheme in SCHEMES for name, run in our_runs.items()
        }
        times = time_contenders(ours | peers, copies, rounds=7)
        for scheme, error in errors.items():
            best, name = min((times[f"{name} {scheme}"], name) for name in our_runs)
            yield (
                scheme,
                tokens,
                Result("", "", f"{name}, {error:.1%} off", 0, best, {peer: times[peer] for peer in peers}),
            )


@torch.no_grad()  # type: ignore[untyped-decorator]
def results() -> Iterator[Result]:
    for model, (hidden, parts) in MODELS.items():
        layers: dict[tuple[str, int], list[Result]] = {}
        for name, make in parts.items():
            for scheme, tokens, result in time_part(make, hidden):
                result.line, result.shape = f"{scheme}, parts", f"{model} {name} {scheme} m={tokens}"
                layers.setdefault((scheme, tokens), []).append(result)
                yield result
        for (scheme, tokens), each in layers.items():
            ours, best = sum(part.ours_us for part in each), sum(part.peers_us[part.best_peer] for part in each)
            yield Result(f"{scheme}, layers", f"{model} layer {scheme} m={tokens}", "", 0, ours, {"bf16": best})
