#!/usr/bin/env python3
"""Draws the ratios in --json files of gpu/run.py: a dot for each shape, and a diamond for each line's mean."""

import argparse
import json
from collections import defaultdict
from pathlib import Path
from statistics import geometric_mean

import matplotlib.pyplot as plt


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", nargs="+", type=Path)
    parser.add_argument("picture", type=Path)
    arguments = parser.parse_args()
    runs = [json.loads(path.read_text()) for path in arguments.results]
    lines = defaultdict(list)
    for result in (result for run in runs for result in run["results"]):
        lines[result["line"]].append(min(result["peers_us"].values()) / result["ours_us"])

    figure, axes = plt.subplots(figsize=(9, 1.4 + 0.36 * len(lines)), layout="constrained")
    axes.axvline(1, color="0.7", linewidth=1)
    for row, ratios in enumerate(lines.values()):
        marks = [
            axes.scatter(ratios, [row] * len(ratios), s=22, color="tab:blue", alpha=0.45, linewidths=0),
            axes.scatter(geometric_mean(ratios), row, s=45, marker="D", color="navy"),
        ]
    axes.legend(marks, ["one shape", "geometric mean"], loc="upper right", frameon=False)
    axes.set_xscale("log")
    ticks = [0.8, 1, 1.25, 1.5, 2, 3, 4, 6]
    axes.set_xticks(ticks, [str(tick) for tick in ticks])
    axes.minorticks_off()
    axes.set_yticks(range(len(lines)), list(lines))
    axes.invert_yaxis()
    axes.set(title=runs[0]["device"], xlabel="the best peer's time over kerndial's; to the right, kerndial is faster")
    figure.savefig(arguments.picture, dpi=100)


if __name__ == "__main__":
    main()
