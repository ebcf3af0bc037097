"""Single ops and small graphs, against ggml's CPU backend."""

import csv

import pytest
from programs import BUILD, environment, run

# test-backend-ops reports success for no cases at all, so they are counted. This is the count for the pinned llama.cpp.
CLAIMED = 3585


def test_graphs_memory_and_scheduling():
    """The C files of this folder."""
    result = run(BUILD / "tests/test-ggml", env=environment("sim:gfx906"))
    assert result.returncode == 0, result.stdout


@pytest.mark.full
@pytest.mark.parametrize("device", ["cpu", "sim:gfx906"])
def test_every_claimed_case_passes(device):
    result = run("test-backend-ops", "-b", "KD0", "--output", "csv", env=environment(device), stderr=None)
    cases = list(csv.DictReader(line for line in result.stdout.splitlines() if line.startswith('"')))
    claimed = [case for case in cases if case["supported"] == "1"]
    assert [case for case in claimed if case["error_message"]] == []
    assert len(claimed) == CLAIMED
    assert result.returncode == 0
