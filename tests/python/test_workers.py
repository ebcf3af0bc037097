"""Workers of multiprocessing leave their calls in KERNDIAL_TRACE, though none of them runs the C library's exit."""

import os
import re
import subprocess
import sys

import pytest

PROGRAM = """
import concurrent.futures, multiprocessing, signal, sys, time
import numpy, kerndial

method, how, first_call = sys.argv[1:]
if first_call == "on import":
    kerndial.gelu(numpy.zeros(1, "f"))

def work(cols, done=None):
    for _ in range(5):
        kerndial.softmax(numpy.zeros(cols, "f"))
    if done:
        done.set()
        time.sleep(600)

if __name__ == "__main__":
    workers, sizes = multiprocessing.get_context(method), [11, 12, 13]
    if how == "pool":
        with workers.Pool(3) as pool:
            pool.map(work, sizes)
    elif how == "executor":
        with concurrent.futures.ProcessPoolExecutor(3, workers) as executor:
            list(executor.map(work, sizes))
    else:
        for cols in sizes:
            done = workers.Event() if how == "terminated" else None
            worker = workers.Process(target=work, args=(cols, done))
            worker.start()
            if done:
                done.wait()
                worker.terminate()
            worker.join()
            assert worker.exitcode == (-signal.SIGTERM if done else 0)
"""


@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
@pytest.mark.parametrize(
    ("how", "first_call"),
    [
        ("joined", "in the worker"),
        ("joined", "on import"),
        ("terminated", "in the worker"),
        ("pool", "in the worker"),
        ("pool", "on import"),
        ("executor", "in the worker"),
    ],
)
def test_short_workers_leave_their_calls(method, how, first_call, tmp_path):
    program, trace = tmp_path / "program.py", tmp_path / "trace"
    program.write_text(PROGRAM)
    environment = os.environ | {"KERNDIAL_TRACE": str(trace)}
    subprocess.run([sys.executable, program, method, how, first_call], env=environment, check=True, timeout=300)
    counts = re.findall(r"^softmax .*cols=(\d+) .*count=(\d+)", trace.read_text(), re.MULTILINE)
    assert sorted(counts) == [("11", "5"), ("12", "5"), ("13", "5")]
