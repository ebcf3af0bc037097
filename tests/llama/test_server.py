"""Real models in llama-server."""

import concurrent.futures
import re
import threading

import pytest
import yaml
from programs import MODELS, ROOT, SOURCE, environment, graph_splits, read_trace, rpc_server, run, server, wait_until

pytestmark = pytest.mark.full

# Each has one continuation that both models are sure of.
CONTINUATIONS = {
    "one, two, three, four,": " five, six",
    "Monday, Tuesday, Wednesday,": " Thursday, Friday",
    "10, 20, 30, 40,": " 50, 60",
    "A, B, C, D, E,": " F, G",
}
COUNTING = "one, two, three,"
EVERY_MODEL = {"gemm_quant", "attention", "norm", "elementwise", "gather", "scatter"}


@pytest.mark.parametrize("model", ["smollm2-Q8_0", "gpt2-Q8_0", "smollm2-Q4_0", "smollm2-Q4_K_M"])
def test_serves_whole_model(tmp_path, model):
    trace = tmp_path / "trace"
    with server(
        tmp_path, model, environment("cpu", KERNDIAL_TRACE=trace), "-dev", "KD0", "-np", 4, "-lv", 4
    ) as running:
        for prompt, continuation in CONTINUATIONS.items():
            assert running.complete(prompt, 8).startswith(continuation)
        with concurrent.futures.ThreadPoolExecutor(4) as pool:
            together = list(pool.map(lambda prompt: running.complete(prompt, 32), CONTINUATIONS))
    assert all(map(str.startswith, together, CONTINUATIONS.values())), together
    assert graph_splits(running.log.read_text()) == 2
    assert re.search(r"KD0 is cpu .*architecture cpu, config \S+/cpu.yaml", running.log.read_text())

    calls = read_trace(trace)
    assert {line["call"] for line in calls} >= EVERY_MODEL | ({"rope"} if "smollm2" in model else set())
    products = [line for line in calls if line["call"] == "gemm_quant"]
    assert model.split("-")[1][:4].lower() in {line["format"] for line in products}
    assert any(line["m"] == "4" or line["batch"] == "4" for line in products), "no step decoded four requests"


def perplexity(model, env, *arguments):
    text = SOURCE / "CONTRIBUTING.md"
    result = run(
        "llama-perplexity", "-m", MODELS / f"{model}.gguf", "-f", text, "-c", 256, "--chunks", 8, *arguments, env=env
    )
    assert result.returncode == 0, result.stdout
    return float(re.search(r"Final estimate: PPL = ([\d.]+)", result.stdout)[1])


@pytest.mark.parametrize("model", ["smollm2-Q8_0", "gpt2-Q8_0", "smollm2-Q4_0", "smollm2-Q4_K_M"])
def test_perplexity_is_that_of_stock(tmp_path, model):
    trace = tmp_path / "trace"
    stock = perplexity(model, environment())
    ours = perplexity(model, environment("cpu", KERNDIAL_TRACE=trace), "-dev", "KD0")
    print(f"{model}: perplexity {ours}, stock {stock}")
    assert {line["call"] for line in read_trace(trace)} >= EVERY_MODEL - {"gather"}
    assert ours == pytest.approx(stock, rel=0.005)


def test_serves_a_mix_of_formats(tmp_path):
    """This file's output layer is Q6_K."""
    with server(tmp_path, "gpt2-Q4_0", environment("cpu"), "-dev", "KD0", "-lv", 4) as running:
        assert running.complete(COUNTING, 3) == " four, five"
    assert graph_splits(running.log.read_text()) == 2


@pytest.mark.parametrize(
    ("model", "devices", "names"),
    [
        ("smollm2-Q8_0", "sim:gfx906", "KD0"),
        ("smollm2-Q4_0", "sim:gfx906", "KD0"),
        ("smollm2-Q8_0", "sim:gfx906,sim:gfx90a", "KD0,KD1"),
    ],
)
def test_generates_on_simulated_cards(tmp_path, model, devices, names):
    trace = tmp_path / "trace"
    env = environment(devices, KERNDIAL_TRACE=trace)
    with server(tmp_path, model, env, "-dev", names, "-lv", 4) as running:
        assert running.complete(COUNTING, 5) == " four, five, six"
    assert graph_splits(running.log.read_text()) == 1 + len(names.split(","))
    assert set(re.findall(r"# device=(\S+)", trace.read_text())) == set(devices.split(","))
    assert "dl_gemv" in {line["kernel"] for line in read_trace(trace)}


def test_default_flags_and_log_level(tmp_path):
    with server(tmp_path, "smollm2-Q8_0", environment("sim:gfx906"), "-dev", "KD0") as running:
        assert running.complete(COUNTING, 5) == " four, five, six"
    assert re.search(r"KD0 is sim:gfx906 .*architecture gfx906, config \S+/gfx906.yaml", running.log.read_text())
    assert running.log.read_text().count("the whole model runs on KD0 (sim:gfx906)") == 1


@pytest.mark.parametrize("cache", ["f16", "q8_0"])
def test_restores_and_shifts_its_cache(tmp_path, cache):
    context = 256
    flags = ["-ctk", cache, "-ctv", cache, "-c", context, "-np", 1, "--context-shift", "--slot-save-path", tmp_path]
    with server(tmp_path, "smollm2-Q8_0", environment("cpu"), "-dev", "KD0", "-lv", 4, *flags) as running:
        numbers = "".join(f"{number}, " for number in range(10, 70))
        request = {"prompt": numbers + "70,", "temperature": 0, "n_predict": 4}
        assert running.post("completion", request)["content"] == " 71,"
        for action in ("save", "erase", "restore"):
            running.post(f"slots/0?action={action}", {"filename": "slot"})
        reply = running.post("completion", request | {"n_predict": 40})
    assert reply["timings"]["cache_n"] >= len(numbers)
    assert reply["tokens_evaluated"] + reply["tokens_predicted"] > context
    assert reply["content"] == "".join(f" {number}," for number in range(71, 81))
    assert graph_splits(running.log.read_text()) == 2
    assert "ggml's CPU code" not in running.log.read_text()


def test_generates_through_rpc(tmp_path):
    trace = tmp_path / "trace"
    with (
        rpc_server(tmp_path / "rpc.log", environment("sim:gfx906", KERNDIAL_TRACE=trace)) as address,
        server(tmp_path, "smollm2-Q8_0", environment(), "--rpc", address, "-dev", "RPC0") as running,
    ):
        assert running.complete(COUNTING, 5) == " four, five, six"
        wait_until(lambda: "gemm_quant" in {line["call"] for line in read_trace(trace)}, running.process, running.log)


def test_edited_config_takes_over_while_serving(tmp_path):
    config, trace = tmp_path / "cpu.yaml", tmp_path / "trace"
    rules = yaml.safe_load((ROOT / "configs/cpu.yaml").read_text())
    config.write_text(yaml.safe_dump(rules))

    def decode_calls(generic):
        """Calls are traced when they are run or captured, but not when a graph replays them."""
        lines = [line for line in read_trace(trace) if line["call"] == "gemm_quant" and line["m"] == "1"]
        return sum(
            int(line["count"]) for line in lines if line["k"] == "1536" and (line["kernel"] == "generic") == generic
        )

    answers, done = [], threading.Event()

    def keep_asking():
        while not done.is_set():
            answers.append(running.complete(COUNTING, 5))

    env = environment("cpu", KERNDIAL_CONFIG=config, KERNDIAL_WATCH=1, KERNDIAL_TRACE=trace)
    with (
        server(tmp_path, "smollm2-Q8_0", env, "-dev", "KD0", "-np", 1) as running,
        concurrent.futures.ThreadPoolExecutor(1) as pool,
    ):
        asking = pool.submit(keep_asking)

        def after(more_answers, condition=lambda: True):
            goal = len(answers) + more_answers
            wait_until(lambda: asking.done() or (len(answers) >= goal and condition()), running.process, running.log)

        try:
            after(5, lambda: decode_calls(generic=False))
            config.write_text("ops: [")
            after(2, lambda: f"{config}:" in running.log.read_text())
            assert decode_calls(generic=True) == 0
            rules["ops"]["gemm_quant"].insert(0, {"when": {"m": 1, "k": 1536}, "use": "generic"})
            config.write_text(yaml.safe_dump(rules))
            after(1, lambda: decode_calls(generic=True))
            after(3)
        finally:
            done.set()
        asking.result()

    assert set(answers) == {" four, five, six"}
    # A token takes 30 of these products: run once and captured once, and after the edit captured again.
    assert decode_calls(generic=False) // 30 == 2
    assert decode_calls(generic=True) // 30 == 1
