"""Tiny models run whole on every simulated target, with the logits of stock llama.cpp."""

import re

import pytest
import random_model
from placement import LOGGED, left_to_the_cpu, said_of_placement
from programs import ROOT, TINY, assert_close, environment, logits, read_trace
from test_architectures import DEFAULT_BOUND, SAMPLE
from test_cards import board
from test_formats import BOUND

TARGETS = re.findall(r"^KD_TARGET\((gfx\w+)", (ROOT / "kernels/arch/targets.def").read_text(), re.MULTILINE)


def assert_runs_whole(model, target, bound, **variables):
    ours, log = logits(model, environment(f"sim:{target}", **LOGGED, **variables))
    assert left_to_the_cpu(log) == set()
    assert said_of_placement(log) == [f"the whole model runs on KD0 (sim:{target})"]
    assert_close(ours, logits(model, environment())[0], bound)


@pytest.fixture(scope="module")
def quantized(tmp_path_factory):
    path = tmp_path_factory.mktemp("targets") / "model.gguf"
    random_model.write(str(path), random_model.SHAPES["tiny"], "Q4_K_M")
    return path


@pytest.mark.parametrize("target", TARGETS)
def test_a_quantized_model(tmp_path, quantized, target):
    assert_runs_whole(quantized, target, BOUND, KERNDIAL_TRACE=tmp_path / "trace")
    heavy = [call for call in read_trace(tmp_path / "trace") if call["call"] in ("gemm_quant", "gemm_glu", "attention")]
    assert heavy and "generic" not in {call["kernel"] for call in heavy}


# In the quick suite, the architectures take turns.
@pytest.mark.parametrize(
    ("target", "name"),
    [
        pytest.param(target, name, marks=() if i % len(SAMPLE) == j else pytest.mark.full)
        for i, target in enumerate(TARGETS)
        for j, name in enumerate(SAMPLE)
    ],
)
def test_other_architectures(target, name):
    assert_runs_whole(TINY / f"{name}.gguf", target, DEFAULT_BOUND)


@pytest.mark.parametrize(("cards", "where"), [(["gfx1151"], "KD0 (hip:0)"), (["gfx1151", "gfx906"], "KD1 (hip:1)")])
def test_an_integrated_gpu_gives_way_to_a_card(quantized, cards, where):
    _, log = logits(quantized, board(cards))
    assert said_of_placement(log) == [f"the whole model runs on {where}"]
