"""The rows of kernels/arch/targets.def."""

import re
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]


class Target(NamedTuple):
    name: str
    driver: str
    lanes: int
    compute_units: int
    matrix_cores: set[str]
    processor: str  # this and the next are AMD's alone
    machine: int


def parse(row: str) -> Target:
    name, driver, lanes, units, features, _, *amd = (column.strip() for column in row.split(","))
    processor, machine = (amd[0], int(amd[1], 16)) if amd else ("", 0)
    matrix_cores = set(re.findall(r"KD_ON_(WMMA|MFMA|CDNA\d)", features))
    return Target(name, driver, int(lanes), int(units), matrix_cores, processor, machine)


ROWS = re.findall(r"^KD_TARGET\((.*?)\)", (ROOT / "kernels/arch/targets.def").read_text(), re.MULTILINE)
TARGETS = [parse(row) for row in ROWS]
AMD = [target for target in TARGETS if target.driver == "HIP"]
