"""llama.cpp's tiny random models give the logits of stock llama.cpp on a simulated card, whose memory the host cannot
touch. logits.c says what each run does."""

import pytest
from programs import TINY, assert_close, environment, graph_splits, logits, read_trace, rpc_server

ARCHITECTURES = sorted(path.stem for path in TINY.glob("*.gguf"))
# Between them: plain, sliding-window, latent and sparse attention, sinks, experts, and three kinds of recurrent state.
SAMPLE = ["llama-dense", "gemma3-dense", "deepseek32-moe", "gpt-oss-moe", "qwen35-dense", "jamba-dense", "lfm2-dense"]
CACHE_TYPES = ["f32", "bf16", "f8_e4m3", "q8_0", "q4_0", "q4_1", "iq4_nl", "q5_0", "q5_1"]
FALLBACK = "ggml's CPU code does it on copies"

# Squared error over squared logits. The first is llama.cpp's own bound for these models. Where values are quantized as
# the model runs, a last bit's difference can move a code by one step, and the bound is test-backend-ops' for that.
FLOAT_BOUND, QUANTIZED_BOUND = 1e-4, 5e-4


def compare(model, *options, bound=FLOAT_BOUND, devices="sim:gfx906", **variables):
    """Gives the log of the run with the backend."""
    ours, log = logits(model, environment(devices, **variables), *options)
    assert "KD0 is sim:gfx906" in log
    assert_close(ours, logits(model, environment(), *options)[0], bound)
    return log


def test_none_is_missing():
    assert len(ARCHITECTURES) == 150


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_default_flags(tmp_path, name):
    log = compare(TINY / f"{name}.gguf", KERNDIAL_TRACE=tmp_path / "trace")
    assert "gemm_float" in {line["call"] for line in read_trace(tmp_path / "trace")}
    assert FALLBACK not in log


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
    assert "KD1 is sim:gfx906" in compare(TINY / f"{name}.gguf", devices="sim:gfx906,sim:gfx906")


def test_tensor_split():
    model = TINY / "llama-dense.gguf"
    ours, log = logits(model, environment("sim:gfx906,sim:gfx906"), "-t")
    assert_close(ours, logits(model, environment())[0], FLOAT_BOUND)
    assert log.count("a FLASH_ATTN_EXT from") == 2


@pytest.mark.parametrize("options", ["-k {0}", "-k {0} -v {0} -s 2"])
@pytest.mark.parametrize("kind", CACHE_TYPES)
def test_cache_types(kind, options):
    log = compare(TINY / "llama-dense.gguf", *options.format(kind).split(), bound=QUANTIZED_BOUND)
    assert log.count(f"a SET_ROWS from f32 to {kind}, so {FALLBACK}") == (kind not in ("f32", "bf16"))


@pytest.mark.parametrize(
    ("name", "options"), [*((name, "") for name in SAMPLE), ("llama-dense", "-k q8_0 -v q8_0 -s 2")]
)
def test_rpc(tmp_path, name, options):
    model, log = TINY / f"{name}.gguf", tmp_path / "rpc.log"
    with rpc_server(log, environment("sim:gfx906")) as address:
        ours, _ = logits(model, environment(), "-r", address, *options.split())
    assert_close(ours, logits(model, environment(), *options.split())[0], QUANTIZED_BOUND if options else FLOAT_BOUND)
    assert log.read_text().count("a FLASH_ATTN_EXT from") == 1
