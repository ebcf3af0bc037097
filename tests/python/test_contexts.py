"""Contexts: configs, traces, threads, forks and their end."""

import copy
import re
import subprocess
import sys
import textwrap
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import kerndial

ROWS = np.zeros((64, 1024), np.float32)
DECODE = "gemm_i8 m=1 n=4096 k=4096"


def run_script(body, *arguments):
    prelude = "import os, sys, threading, numpy, kerndial\nx = numpy.zeros((64, 1024), 'f')\n"
    command = [sys.executable, "-c", prelude + textwrap.dedent(body), *arguments]
    result = subprocess.run(command, stderr=subprocess.PIPE, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    return result.stderr


def test_the_cpu_is_always_listed_and_a_missing_device_says_why():
    assert kerndial.devices()[-1].id == "cpu"
    with pytest.raises(kerndial.Error, match="hip:999") as caught:
        kerndial.Context("hip:999")
    assert caught.value.status == 4


def test_a_reload_changes_the_choice_and_a_bad_one_nothing(tmp_path):
    context, config = kerndial.Context(arch="gfx906"), tmp_path / "rules.yaml"
    generation = context.generation
    assert context.explain(DECODE).kernel == "dl_gemv"
    config.write_text("{schema: 1, arch: gfx906, ops: {gemm_i8: [{use: generic}]}}")
    context.reload(config)
    config.write_text("{schema: 1, arch: gfx906, ops: {gemm_i8: [{use: fastest}]}}")
    with pytest.raises(kerndial.Error, match=r"rules\.yaml:1:.*fastest"):
        context.reload()
    assert (context.explain(DECODE).kernel, context.generation) == ("generic", generation + 1)


def test_a_rule_that_the_config_inherits_names_its_file(tmp_path):
    (config := tmp_path / "rules.yaml").write_text("{schema: 1, arch: gfx906, ops: {gemm_i8: [{use: generic}]}}")
    context = kerndial.Context(arch="gfx906", config=config)
    assert context.explain(DECODE).inherited_from == ""
    assert context.explain("softmax rows=64 cols=1024").inherited_from == "embedded:gfx906.yaml"


def test_a_config_for_another_card_is_a_warning(tmp_path, monkeypatch):
    (config := tmp_path / "rules.yaml").write_text("{schema: 1, arch: gfx906, ops: {gemm_i8: [{use: generic}]}}")
    monkeypatch.setenv("KERNDIAL_CONFIG", str(config))
    with pytest.warns(RuntimeWarning, match=r"rules\.yaml.*cpu") as caught:
        kerndial.Context("cpu")
    assert [warning.filename for warning in caught] == [__file__]
    with warnings.catch_warnings(), pytest.raises(RuntimeWarning):
        warnings.simplefilter("error")
        kerndial.Context("cpu")


def test_falling_back_to_the_cpu_is_one_warning_and_asking_for_it_none(monkeypatch):
    monkeypatch.setenv("KERNDIAL_HIP_LIBRARY", "/absent.so")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    run_script("""
        import warnings
        with warnings.catch_warnings(record=True) as caught:
            kerndial.softmax(x)
            kerndial.Context("cpu")
            assert not caught
            assert kerndial.Context().device.id == "cpu"
        (message,) = [str(warning.message) for warning in caught]
        assert "using the CPU" in message and "/absent.so" in message and "\\n" not in message
    """)


def test_what_c_would_cut_short_is_refused():
    with pytest.raises(kerndial.Error, match="NUL"):
        kerndial.Context("cpu\0:1")
    with pytest.raises(kerndial.Error, match="threads"):
        kerndial.Context("cpu", threads=2**32 + 1)


def test_closing_writes_the_trace_and_ends_all_use(tmp_path):
    with kerndial.Context("cpu") as context:
        context.trace_start(tmp_path / "trace")
        kerndial.softmax(ROWS, context=context, kernel="generic", workspace=np.empty(256, np.uint8))
    assert "count=1 kernel=generic" in (tmp_path / "trace").read_text()
    context.close()
    for use in (lambda: kerndial.softmax(ROWS, context=context), lambda: context.generation, context.reload):
        with pytest.raises(kerndial.Error, match="the context is closed"):
            use()


def test_a_named_kernel_gets_its_parameters():
    with pytest.raises(kerndial.Error, match="colour"):
        kerndial.softmax(ROWS, kernel="generic", params="colour=1")


def test_a_closed_default_context_is_replaced():
    kerndial.default_context().close()
    assert kerndial.softmax(ROWS)[0, 0] == 1 / 1024


def test_a_context_has_no_copies():
    with pytest.raises(TypeError, match="cannot be copied"):
        copy.copy(kerndial.default_context())


def test_threads_that_come_and_go_share_their_workspaces():
    context = kerndial.Context("cpu")
    with ThreadPoolExecutor(2) as pool:
        sums = list(pool.map(lambda i: kerndial.reduce(ROWS + i, axes=(0, 1), context=context).item(), range(50)))
    assert sums == [i * ROWS.size for i in range(50)]
    for _ in range(10):
        with ThreadPoolExecutor(1) as pool:
            pool.submit(kerndial.softmax, ROWS, context=context).result()
    assert len(context._workspaces) <= 2


def test_closing_spares_the_calls_in_flight():
    context, started = kerndial.Context("cpu"), threading.Event()

    def keep_calling():
        with pytest.raises(kerndial.Error, match="closed"):
            while (kerndial.softmax(ROWS, context=context) == 1 / 1024).all():
                started.set()

    with ThreadPoolExecutor(3) as pool:
        callers = [pool.submit(keep_calling) for _ in range(3)]
        started.wait()
        context.close()
        for caller in callers:
            caller.result()
    assert not context._finalizer.alive


def test_an_exit_in_the_middle_of_an_op_is_clean_and_leaves_the_trace(tmp_path):
    script = """
        def keep_calling():
            while True:
                kerndial.softmax(x)
                started.set()
        kerndial.default_context().trace_start(sys.argv[1])
        started = threading.Event()
        threading.Thread(target=keep_calling, daemon=True).start()
        started.wait()
    """
    run_script(script, tmp_path / "trace")
    assert "softmax" in (tmp_path / "trace").read_text()


def test_a_trace_that_cannot_be_written_at_exit_is_a_warning_and_no_crash(tmp_path, monkeypatch):
    monkeypatch.setenv("KERNDIAL_TRACE", str(tmp_path / "trace"))
    script = """
        import ctypes, shutil
        libc = ctypes.CDLL(None)
        libc.__cxa_atexit(libc.sleep, ctypes.c_void_p(2), None)  # the process outlives the interpreter
        kerndial.default_context()
        shutil.rmtree(sys.argv[1])
        kerndial.softmax(x)
    """
    assert re.search(r"RuntimeWarning: kerndial: .*trace", run_script(script, tmp_path))


def test_the_child_of_a_fork_can_run_and_close():
    run_script("""
        context = kerndial.Context("cpu", threads=3)
        kerndial.softmax(x, context=context)
        child = os.fork()
        assert (kerndial.softmax(x, context=context) == 1 / 1024).all()
        context.close()
        sys.exit(child and os.waitpid(child, 0)[1] != 0)
    """)
