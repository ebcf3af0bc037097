"""Times contenders side by side on an NVIDIA GPU: graph replays over inputs that together exceed the L2."""

from __future__ import annotations

import json
import math
import random
import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

import torch

Contender = Callable[[int], object]
"""Makes one call, on the copy of the inputs with the given number."""


def copies_for(bytes_per_call: int) -> int:
    """Enough for a copy to have left the L2 when its turn comes again, as far as 128 copies can do that."""
    cache: int = torch.cuda.get_device_properties().L2_cache_size
    return max(2, min(128, math.ceil(3 * cache / bytes_per_call) + 1))


def _capture(contender: Contender, calls: int, copies: int) -> torch.cuda.CUDAGraph:
    graph = torch.cuda.CUDAGraph()
    graph.capture_begin()  # torch.cuda.graph would also empty the allocator, which takes longer than the timing
    try:
        for call in range(calls):
            contender(call % copies)
    finally:
        graph.capture_end()
    return graph


def _microseconds(work: Callable[[], object]) -> float:
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    torch.cuda._sleep(3_000_000)  # the host submits the work meanwhile, and a throttled clock recovers
    start.record()
    work()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) * 1e3


def time_contenders(
    contenders: Mapping[str, Contender], copies: int, rounds: int = 11, span_us: float = 1000
) -> dict[str, float]:
    """Median microseconds per call. Turns are shuffled, since each contender inherits the last one's heat."""
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        graphs = {}
        for name, contender in contenders.items():
            contender(0)
            once = _microseconds(lambda: contender(1))  # noqa: B023
            calls = copies * max(1, round(span_us / once / copies))
            graphs[name] = (_capture(contender, calls, copies), calls)
        times: dict[str, list[float]] = {name: [] for name in graphs}
        shuffled = random.Random(0).sample
        for _ in range(rounds + 1):
            for name in shuffled(list(graphs), len(graphs)):
                graph, calls = graphs[name]
                times[name].append(_microseconds(graph.replay) / calls)
    graphs.clear()
    torch.cuda.synchronize()
    torch.cuda.empty_cache()  # a capture cannot reclaim the memory of earlier graphs
    return {name: statistics.median(samples[1:]) for name, samples in times.items()}


def measure_bandwidth() -> float:
    """GB/s of a streaming kernel, read plus written. A plain copy would run on the slower copy engine."""
    source = torch.randn(1 << 28, device="cuda")
    target = torch.empty_like(source)
    return 2 * int(source.nbytes) / time_contenders({"copy": lambda _: torch.neg(source, out=target)}, 1)["copy"] / 1e3


@dataclass
class Result:
    """One shape. Results with the same `line` are averaged."""

    line: str
    shape: str
    kernel: str
    bytes_moved: int
    ours_us: float
    peers_us: dict[str, float] = field(default_factory=dict)

    @property
    def best_peer(self) -> str:
        return min(self.peers_us, key=self.peers_us.__getitem__)

    @property
    def ratio(self) -> float:
        return self.peers_us[self.best_peer] / self.ours_us

    def row(self, bandwidth: float) -> str:
        rate = self.bytes_moved / self.ours_us / 1e3
        return (
            f"{self.shape:34} {self.kernel:18} {self.ours_us:8.2f} us {rate:5.0f} GB/s {rate / bandwidth:4.0%}  "
            f"{self.best_peer:14} {self.peers_us[self.best_peer]:8.2f} us  {self.ratio:5.2f}"
        )


def summary(results: Sequence[Result]) -> list[str]:
    rows = []
    for line in dict.fromkeys(result.line for result in results):
        members = [result for result in results if result.line == line]
        mean, worst = statistics.geometric_mean(r.ratio for r in members), min(members, key=lambda r: r.ratio)
        rows.append(f"{line:34} {mean:5.2f}, worst {worst.ratio:4.2f} ({worst.shape})")
    return rows


def report(results: Iterable[Result], path: Path | None = None) -> None:
    """Prints each result as it arrives, then each line's geometric mean; `path` gets them as JSON."""
    bandwidth, device, kept = measure_bandwidth(), torch.cuda.get_device_name(), []
    print(f"{device}, PyTorch {torch.__version__}; a streaming kernel moves {bandwidth:.0f} GB/s")
    for result in results:
        print(result.row(bandwidth), flush=True)
        kept.append(result)
    print("\n".join(["", *summary(kept)]))
    if path:
        path.write_text(
            json.dumps({"device": device, "bandwidth": bandwidth, "results": [asdict(r) for r in kept]}, indent=1)
        )
