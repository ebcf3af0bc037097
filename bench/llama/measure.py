"""Times a GGUF model in llama-bench on the first kerndial device.

With --bandwidth it gives the share of that at which decode reads the weights. With --stock it times llama.cpp
without the backend too. On NVIDIA it samples device memory with nvidia-smi, so the card must be otherwise idle.
"""

import argparse
import ctypes
import json
import os
import re
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

MIB = 1 << 20


def card_memory() -> float:
    query = ["nvidia-smi", "--id=0", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    return float(subprocess.check_output(query))


def context_memory() -> float:
    """The MiB that the driver takes for any program that uses the card."""
    cuda, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
    if cuda.cuInit(0) or cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0):
        raise SystemExit("cannot open a CUDA context")
    return card_memory()


def bench(command: list[str], env: dict[str, str]) -> tuple[dict[str, float], str, float]:
    """Tokens per second for each test, llama.cpp's log, and the most MiB that the card held."""
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen([*command, "-v", "-o", "json"], env=env, stdout=subprocess.PIPE, stderr=log)
        peak = 0.0
        while process.poll() is None and shutil.which("nvidia-smi"):
            peak = max(peak, card_memory())
            time.sleep(0.1)
        output = process.communicate()[0]
        log.seek(0)
        text = log.read()
    if process.returncode:
        raise SystemExit(f"llama-bench failed:\n{text[-2000:]}")
    rates = {}
    for test in json.loads(output):
        name = f"decode {test['n_gen']}" if test["n_gen"] else f"prefill {test['n_prompt']}"
        rates[f"{name} after {test['n_depth']}"] = test["avg_ts"]
    return rates, text, peak


def buffer_mib(log: str, kind: str) -> float:
    return max(map(float, re.findall(rf"KD0 {kind} buffer size = +([\d.]+)", log)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("backend", type=Path, help="libggml-kerndial.so")
    parser.add_argument("--bandwidth", type=float, help="of the device, in GB/s")
    parser.add_argument("--stock", action="store_true")
    parser.add_argument("command", nargs="+", help="after --, llama-bench and its arguments")
    options = parser.parse_args()

    env = {name: value for name, value in os.environ.items() if name != "GGML_BACKEND_PATH"}
    ours = env | {"GGML_BACKEND_PATH": str(options.backend.resolve())}
    rates, log, peak = bench([*options.command, "-dev", "KD0"], ours)
    stock = bench(options.command, env)[0] if options.stock else {}
    weights, cache, compute = (buffer_mib(log, kind) for kind in ("model", "KV", "compute"))
    for name, rate in rates.items():
        line = f"{name:24} {rate:9.1f} tokens/s"
        if stock:
            line += f", stock {stock[name]:9.1f}"
        if options.bandwidth and name.startswith("decode"):
            reading = rate * weights * MIB / 1e9
            line += f", weights read at {reading:.0f} GB/s, {reading / options.bandwidth:.1%} of the bandwidth"
        print(line)
    if peak:
        total = weights + cache + compute
        print(f"weights {weights:.0f} + KV cache {cache:.0f} + compute buffer {compute:.0f} = {total:.0f} MiB")
        ours_alone = peak - context_memory()
        if ours_alone < total:
            raise SystemExit("the run was too short to sample its peak of memory")
        print(f"the card held {peak:.0f} MiB, {peak / total - 1:.1%} more")
        print(f"without the driver's empty context {ours_alone:.0f} MiB, {ours_alone / total - 1:.1%} more")


if __name__ == "__main__":
    main()
