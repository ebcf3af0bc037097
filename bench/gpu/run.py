#!/usr/bin/env python3
"""Times kerndial beside its peers on an NVIDIA GPU, and checks every result. Needs PyTorch and Triton."""

import argparse
import importlib
import itertools
import os
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SUITES = ("gemm", "rows", "attention", "scaling", "layers")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)}; all by default")
    parser.add_argument("--json", type=Path, help="also write the results here")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(SUITES):
        parser.error(f"unknown suite {min(unknown)}")

    os.environ.setdefault("KERNDIAL_LIBRARY", str(ROOT / "build/libkerndial.so"))
    sys.path.insert(0, str(ROOT / "hosts/python"))
    suites = [importlib.import_module(name).results() for name in arguments.suites or SUITES]
    importlib.import_module("harness").report(itertools.chain(*suites), arguments.json)


if __name__ == "__main__":
    main()
