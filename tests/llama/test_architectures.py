"""llama.cpp's tiny random models give the logits of stock llama.cpp on a simulated card, whose memory the host cannot
touch. logits.c says what each run does."""

import re

import pytest
from placement import FALLBACK, LOGGED, PARTLY, left_to_the_cpu, said_of_placement
from programs import ROOT, TINY, assert_close, environment, graph_splits, logits, rpc_server
from test_ops import claimed_cases

ARCHITECTURES = sorted(path.stem for path in TINY.glob("*.gguf"))
# Between them: plain, sliding-window, latent and sparse attention, sinks, experts, and three kinds of recurrent state.
SAMPLE = ["llama-dense", "gemma3-dense", "deepseek32-moe", "gpt-oss-moe", "qwen35-dense", "jamba-dense", "lfm2-dense"]
CACHE_TYPES = ["f32", "bf16", "f8_e4m3", "q8_0", "q4_0", "q4_1", "iq4_nl", "q5_0", "q5_1"]
FAMILIES = {
    "Mixtral": ["llama-moe"],
    "Qwen3 MoE": ["qwen3moe-moe"],
    "Qwen3.5": ["qwen35-dense", "qwen35moe-moe"],
    "Qwen3-Next": ["qwen3next-moe"],
    "gpt-oss": ["gpt-oss-moe"],
    "DeepSeek": ["deepseek-moe", "deepseek2-moe", "deepseek32-moe", "deepseek4-moe"],
    "GLM": ["glm4-dense", "glm4moe-moe", "glm-dsa-moe"],
    "Gemma 2 to 4": ["gemma2-dense", "gemma3-dense", "gemma4-dense"],
    "LFM2": ["lfm2-dense", "lfm2moe-moe"],
    "Granite hybrid": ["granitehybrid-dense"],
    "Mamba": ["mamba-dense", "mamba2-dense"],
}
MANUAL = " ".join((ROOT / "docs/llama.md").read_text().split())

# Squared error over squared logits. The first is llama.cpp's own bound for these models. Where values are quantized as
# the model runs, a last bit's difference can move a code by one step, and the bound is test-backend-ops' for that.
FLOAT_BOUND, QUANTIZED_BOUND = 1e-4, 5e-4
# These models' weights are so small that a wrong attention could pass the first. The worst of them has 2e-7.
DEFAULT_BOUND = 2e-6


def compare(model, *options, bound=FLOAT_BOUND, devices="sim:gfx906", **variables):
    """Gives the log of the run with the backend."""
    ours, log = logits(model, environment(devices, **variables), *options)
    assert "KD0 is sim:gfx906" in log
    assert_close(ours, logits(model, environment(), *options)[0], bound)
    return log


def test_none_is_missing():
    assert len(ARCHITECTURES) == 150
    assert f"All {len(ARCHITECTURES)} of llama.cpp's tiny test architectures run whole" in MANUAL
    for family, names in FAMILIES.items():
        assert family in MANUAL
        assert set(names) <= set(ARCHITECTURES)


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_default_flags(name):
    log = compare(TINY / f"{name}.gguf", bound=DEFAULT_BOUND, **LOGGED)
    assert left_to_the_cpu(log) == set()
    assert said_of_placement(log) == ["the whole model runs on KD0 (sim:gfx906)"]


def test_a_refused_op_is_noticed():
    log = compare(TINY / "llama-dense.gguf", "-f", "on", "-k", "q5_0", bound=QUANTIZED_BOUND, **LOGGED)
    assert left_to_the_cpu(log) == {"FLASH_ATTN", "SET_ROWS", "CPY"}
    assert said_of_placement(log) == [  # the second comes with the shift of the context
        f"{PARTLY}, as no kernel takes these ops: {op}" for op in ("FLASH_ATTN_EXT", "CPY")
    ]


def test_layers_on_the_host_are_named_once():
    (line,) = said_of_placement(compare(TINY / "llama-dense.gguf", "-l", 2))
    assert re.fullmatch(rf"{PARTLY}, as tensors such as \S+ lie in host memory: .*\bMUL_MAT\b.*", line)


def test_the_manual_lists_the_ops_that_are_left():
    stock, ours = claimed_cases(None, "support", backend="CPU"), claimed_cases("sim:gfx906", "support")
    left = {op for op, _ in stock} - {op for op, _ in ours}
    listed = MANUAL.partition("These ops are always left to it:")[2].partition(".")[0]
    assert re.findall(r"[A-Z]\w+", listed) == sorted(left)


@pytest.mark.parametrize("name", ["bloom-dense", "gpt-oss-moe"])
def test_alibi_and_sinks_without_flash_attention(name):
    assert left_to_the_cpu(compare(TINY / f"{name}.gguf", "-f", "off", **LOGGED)) == set()


def test_llama_3_1_has_two_splits():
    log = compare(TINY / "llama-dense.gguf")
    assert "loading tensor rope_freqs.weight" in log
    assert graph_splits(log) == 2


@pytest.mark.parametrize("options", ["-f on", "-f off", "-s 2", "-s 2 -u", "-l 2"])
@pytest.mark.parametrize("name", SAMPLE)
def test_other_flags(name, options):
    compare(TINY / f"{name}.gguf", *options.split())


@pytest.mark.parametrize("name", SAMPLE)
def test_two_cards(name):
    log = compare(TINY / f"{name}.gguf", devices="sim:gfx906,sim:gfx906")
    assert "KD1 is sim:gfx906" in log
    assert said_of_placement(log) == ["the whole model runs on KD0 (sim:gfx906), KD1 (sim:gfx906)"]


@pytest.mark.parametrize("options", ["-k {0}", "-k {0} -v {0} -s 2"])
@pytest.mark.parametrize("kind", CACHE_TYPES)
def test_cache_types(kind, options):
    log = compare(TINY / "llama-dense.gguf", *options.format(kind).split(), bound=QUANTIZED_BOUND)
    assert log.count(f"a SET_ROWS from f32 to {kind}, so {FALLBACK}") == (kind not in ("f32", "bf16", "q8_0", "q4_0"))


@pytest.mark.parametrize(
    ("name", "options"), [*((name, "") for name in SAMPLE), ("llama-dense", "-k q8_0 -v q8_0 -s 2")]
)
def test_rpc(tmp_path, name, options):
    model, log = TINY / f"{name}.gguf", tmp_path / "rpc.log"
    with rpc_server(log, environment("sim:gfx906")) as address:
        ours, _ = logits(model, environment(), "-r", address, *options.split())
    assert_close(ours, logits(model, environment(), *options.split())[0], QUANTIZED_BOUND if options else FLOAT_BOUND)
    assert FALLBACK not in log.read_text()
