"""Puts GPT-2's first block through `kerndial run`, and holds each op to its bound. Needs only numpy."""

import argparse
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

ATTENTION_SCALE = 0.125
LOWEST_COSINE = 0.99


@dataclass
class Checker:
    command: Path
    device: str
    folder: Path
    kernel: str = ""
    passed: bool = True

    def run(self, op: str, outputs: list[str], /, **arguments: Array | str | float) -> list[Array]:
        words = [f"{name}={self.folder / name}.npy" for name in outputs]
        for name, value in arguments.items():
            if isinstance(value, np.ndarray):
                np.save(self.folder / name, value)
                words.append(f"{name}={self.folder / name}.npy")
            else:
                words.append(f"{name}={value}")
        line = [str(self.command), "run", "--device", self.device, op, *words]
        printed = subprocess.run(line, check=True, stdout=subprocess.PIPE, text=True).stdout
        self.kernel = printed.splitlines()[0].removeprefix("kernel: ")
        return [np.load(self.folder / f"{name}.npy") for name in outputs]

    def report(self, step: str, finding: str, good: bool) -> None:
        print(f"{'ok  ' if good else 'FAIL'} {step:32} {finding}")
        self.passed &= good

    def within(self, step: str, got: Array, truth: Array, bound: Array) -> None:
        worst = float(np.max(np.abs(got - truth) / bound))
        self.report(step, f"{self.kernel:20} worst error {worst:.3f} of its bound", worst <= 1)

    def softmax(self, scores: Array, mask: Array) -> None:
        (got,) = self.run("softmax", ["y"], x=scores, mask=mask, scale=ATTENTION_SCALE)
        z = scores.astype(np.float64) * ATTENTION_SCALE + mask
        truth = np.exp(z - z.max(-1, keepdims=True))
        truth /= truth.sum(-1, keepdims=True)
        self.within("attention softmax", got, truth, np.where(truth < 1e-30, 1e-30, 2e-5 * truth))

    def mean(self, x: Array) -> None:
        (got,) = self.run("reduce", ["y"], x=x, op="mean")
        wide = x.astype(np.float64)
        self.within("layer-norm mean", got[:, 0], wide.mean(-1), 2e-6 * np.abs(wide).mean(-1))

    def gelu(self, x: Array) -> Array:
        (got,) = self.run("gelu", ["y"], x=x, form="tanh")
        wide = x.astype(np.float64)
        truth = wide * np.exp(-np.logaddexp(0, -np.sqrt(8 / np.pi) * (wide + 0.044715 * wide**3)))
        size = np.abs(truth)
        self.within("gelu", got, truth, np.select([size > 1e-3, size >= 1e-30], [5e-6 * size, 1e-4 * size], 1e-30))
        return got

    def quantize(self, step: str, x: Array, per: str) -> tuple[Array, Array]:
        """Returns codes and scales, with the elements that share a scale on a last axis of their own."""
        codes, scale = self.run("quantize", ["q", "scale"], x=x, per=per)
        groups = x.reshape(len(x), -1, 32 if per == "32" else x.shape[1])
        codes, scale = codes.reshape(groups.shape), scale.reshape(groups.shape[:2])
        wanted = np.abs(groups).max(-1) / np.float32(127)
        exact = np.array_equal(scale, wanted) and np.array_equal(codes, np.rint(groups * (1 / wanted)[..., None]))
        self.report(step, f"{self.kernel:20} {'exact' if exact else 'wrong'} codes and scales", exact)
        return codes, scale

    def linear(self, name: str, x: Array, weight: Array, bias: Array, per: str) -> Array:
        a, a_scale = self.quantize(f"quantize {name} input", x, per)
        b, b_scale = self.quantize(f"quantize {name} weights", weight, per)
        (got,) = self.run(
            "gemm_i8",
            ["c"],
            a=a.reshape(x.shape),
            b=b.reshape(weight.shape),
            a_scale=a_scale,
            b_scale=b_scale,
            bias=bias,
        )
        sums = a.transpose(1, 0, 2).astype(np.float64) @ b.transpose(1, 2, 0).astype(np.float64)
        terms = sums * a_scale.T[:, :, None] * b_scale.T[:, None, :]
        self.within(f"{name} GEMM", got, terms.sum(0) + bias, 1e-5 * (np.abs(terms).sum(0) + np.abs(bias)))
        return got

    def mlp(self, block: dict[str, Array], per: str) -> None:
        print(f"int8 MLP, scales per {per}:")
        up = self.linear("up", block["mlp_input"], block["up_weight"], block["up_bias"], per)
        got = self.linear("down", self.gelu(up), block["down_weight"], block["down_bias"], per)
        truth = block["mlp_output"]
        # Token by token, since the first one's huge activations would hide the others.
        cosines = (got * truth).sum(-1) / np.linalg.norm(got, axis=-1) / np.linalg.norm(truth, axis=-1)
        finding = f"lowest {cosines.min():.5f}, mean {cosines.mean():.5f}, over {len(cosines)} tokens"
        self.report("cosine to the fp32 model", finding, bool(cosines.min() >= LOWEST_COSINE))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("block", type=Path, help="the .npz file from gpt2_prepare.py")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--kerndial", type=Path, default=Path(__file__).resolve().parents[2] / "build/kerndial")
    args = parser.parse_args()
    block = dict(np.load(args.block))
    with tempfile.TemporaryDirectory() as folder:
        checker = Checker(args.kerndial, args.device, Path(folder))
        checker.softmax(block["scores"], block["mask"])
        checker.mean(block["norm_input"])
        for per in ("row", "32"):
            checker.mlp(block, per)
    return 0 if checker.passed else 1


if __name__ == "__main__":
    sys.exit(main())
