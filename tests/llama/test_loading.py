import re
import shutil
import subprocess
import sys

import pytest
from programs import BACKEND, BIN, BUILD, ROOT, SOURCE, TINY, environment, free_port, run, server

HEADERS = ["CMakeLists.txt", "src/ggml-backend-impl.h", "src/ggml-common.h", "src/ggml-impl.h"]


def list_devices(env):
    """llama-server logs on a thread, and may exit before that has written."""
    result = run("llama-bench", "--list-devices", env=env)
    assert result.returncode == 0, result.stdout
    return result.stdout


def test_each_device_is_a_ggml_device():
    listed = list_devices(environment("sim:gfx906,cpu"))
    assert "KD0: sim:gfx906" in listed
    assert "KD1: cpu" in listed


def test_an_empty_variable_names_no_plugin():
    assert "KD0: cpu" in list_devices(environment("cpu", KERNDIAL_LIBRARY=""))


def test_names_an_unknown_device():
    listed = list_devices(environment("abacus"))
    assert "abacus" in listed
    assert "KD0" not in listed


def default_log(folder, env):
    with server(folder, TINY / "llama-dense", env, "-dev", "KD0") as running:
        pass
    return running.log.read_text()


def test_the_default_log_names_the_device_once(tmp_path):
    log = default_log(tmp_path, environment("sim:gfx906"))
    assert len(re.findall(r"KD0 is sim:gfx906 .*architecture gfx906, config \S+/gfx906.yaml", log)) == 1


def test_the_default_log_reports_a_config_for_another_card(tmp_path):
    config = ROOT / "configs/cpu.yaml"
    assert default_log(tmp_path, environment("sim:gfx906", KERNDIAL_CONFIG=config)).count(str(config)) == 1


def test_the_default_log_says_once_why_it_uses_the_cpu(tmp_path):
    """The simulator stands in for a HIP runtime that sees no card."""
    runtime = {"KERNDIAL_HIP_LIBRARY": BUILD / "libkerndial-sim.so", "KERNDIAL_SIM_DEVICES": "none"}
    log = default_log(tmp_path, environment(GGML_BACKEND_PATH=BACKEND, CUDA_VISIBLE_DEVICES="", **runtime))
    reason, device, placement = re.findall(r"kerndial: .*", log)
    assert "CPU" in reason
    assert "libkerndial-sim.so" in reason
    assert "KD0 is cpu" in device
    assert placement == "kerndial: the whole model runs on KD0 (cpu)"


def test_bad_config_stops_the_server(tmp_path):
    config = tmp_path / "cpu.yaml"
    config.write_text("schema: 1\narch: cpu\nops:\n  norm:\n    - use: fastest\n")
    arguments = ["-m", TINY / "llama-dense.gguf", "--host", "127.0.0.1", "--port", free_port(), "--offline"]
    result = run("llama-server", *arguments, "-dev", "KD0", env=environment("cpu", KERNDIAL_CONFIG=config))
    assert result.returncode == 1
    assert f"{config}:5:" in result.stdout


@pytest.mark.parametrize(
    ("file", "before", "after", "message"),
    [
        ("CMakeLists.txt", "set(GGML_VERSION_PATCH ", "set(GGML_VERSION_PATCH 9", "another version"),
        (
            "src/ggml-backend-impl.h",
            "struct ggml_backend_buffer_i {",
            "struct ggml_backend_buffer_i { void *slot;",
            "another layout of structs",
        ),
        ("include/ggml.h", "GGML_OP_MUL_MAT,", "GGML_OP_NEW, GGML_OP_MUL_MAT,", "another numbering of ops"),
    ],
    ids=["version", "slot", "op"],
)
def test_refuses_another_ggml(tmp_path, file, before, after, message):
    ggml = tmp_path / "llama.cpp/ggml"
    shutil.copytree(SOURCE / "ggml/include", ggml / "include")
    (ggml / "src").mkdir()
    for header in HEADERS:
        shutil.copy(SOURCE / "ggml" / header, ggml / header)
    original = (ggml / file).read_text()
    assert before in original
    (ggml / file).write_text(original.replace(before, after))

    build = tmp_path / "build"
    options = ["-DKD_GPU_TARGETS=", "-DKD_TESTS=OFF", "-DCMAKE_BUILD_TYPE=None", f"-DKD_LLAMA_SOURCE={ggml.parent}"]
    subprocess.run(["cmake", "-S", ROOT, "-B", build, "-G", "Ninja", *options], check=True)
    subprocess.run(["cmake", "--build", build, "--target", "ggml-kerndial"], check=True)
    env = environment("cpu", GGML_BACKEND_PATH=build / BACKEND.name, KERNDIAL_LIBRARY=BUILD / "libkerndial.so")
    listed = list_devices(env)
    assert message in listed
    assert "KD0" not in listed


def test_loads_into_a_ggml_that_was_opened_with_rtld_local():
    host = f"""
import ctypes
ggml = ctypes.CDLL({str(BIN / "libggml.so")!r}, ctypes.RTLD_LOCAL)
ggml.ggml_backend_load_all()
ggml.ggml_backend_init_by_name.restype = ctypes.c_void_p
assert ggml.ggml_backend_init_by_name(b"KD0", None)
"""
    result = run(sys.executable, "-c", host, env=environment("sim:gfx906"))
    assert result.returncode == 0, result.stdout
