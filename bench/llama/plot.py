"""Draws the --json files of measure.py: for each model, kerndial's tokens/s over the peer's."""

import argparse
import json
from collections import defaultdict
from pathlib import Path

import matplotlib.pyplot as plt


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", nargs="+", type=Path)
    parser.add_argument("picture", type=Path)
    parser.add_argument("--title", required=True, help="such as the card and the peer")
    arguments = parser.parse_args()
    results = [result for path in arguments.results for result in json.loads(path.read_text()) if result["peer"]]
    tests: dict[str, dict[int, float]] = defaultdict(dict)
    for row, result in enumerate(results):
        for test, rate in result["ours"]["rates"].items():
            tests[test][row] = rate / result["peer"]["rates"][test]

    figure, axes = plt.subplots(figsize=(9, 1.7 + 0.36 * len(results)), layout="constrained")
    axes.axvline(1, color="0.5", linewidth=1)
    for test, ratios in tests.items():
        size = 22 if test.startswith("batch") else 60
        axes.scatter(list(ratios.values()), list(ratios), s=size, label=test, linewidths=0)
    axes.set_yticks(range(len(results)), [Path(result["model"]).stem for result in results])
    axes.invert_yaxis()
    axes.grid(axis="y", color="0.9")
    axes.set(title=arguments.title, xlabel="kerndial's tokens/s over the peer's", axisbelow=True)
    figure.legend(loc="outside lower center", ncols=len(tests), frameon=False, columnspacing=0.8, handletextpad=0.1)
    figure.savefig(arguments.picture, dpi=100)


if __name__ == "__main__":
    main()
