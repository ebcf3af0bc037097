import ctypes
import os
import random
import shutil
import subprocess

import pytest
from programs import BACKEND, BIN, BUILD, MODELS, ROOT, SOURCE, environment, free_port, run

HEADERS = ["CMakeLists.txt", "src/ggml-backend-impl.h", "src/ggml-impl.h"]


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


def test_bad_config_stops_the_server(tmp_path):
    config = tmp_path / "cpu.yaml"
    config.write_text("schema: 1\narch: cpu\nops:\n  norm:\n    - use: fastest\n")
    arguments = ["-m", MODELS / "gpt2-Q8_0.gguf", "--host", "127.0.0.1", "--port", free_port(), "--offline"]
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


class InitParams(ctypes.Structure):
    _fields_ = (("bytes", ctypes.c_size_t), ("memory", ctypes.c_void_p), ("no_alloc", ctypes.c_bool))


@pytest.fixture(scope="module")
def ggml():
    """Calls a ggml function whose arguments are all words."""
    os.environ.update(environment("sim:gfx906"))
    library = ctypes.CDLL(str(BIN / "libggml.so"), ctypes.RTLD_GLOBAL)

    def call(name, *arguments):
        function = getattr(library, f"ggml_{name}")
        function.restype = ctypes.c_void_p
        return function(*(ctypes.c_void_p(value) if isinstance(value, int) else value for value in arguments))

    assert call("backend_load", bytes(BACKEND))
    return call


@pytest.mark.parametrize(("type_number", "block_bytes"), [(8, 34), (2, 18)], ids=["Q8_0", "Q4_0"])
def test_planes_take_any_range_of_bytes(ggml, type_number, block_bytes):
    rows, row_bytes = 700, 100 * block_bytes  # more blocks than one transfer stages
    size = rows * row_bytes
    context = ggml("init", InitParams(1 << 16, None, True))
    tensor = ggml("new_tensor_2d", context, type_number, 3200, rows)
    view = ggml("view_2d", context, tensor, 3200, 5, row_bytes, 3 * row_bytes)
    kind = ggml("backend_dev_buffer_type", ggml("backend_dev_by_name", b"KD0"))
    buffer = ggml("backend_alloc_ctx_tensors_from_buft", context, kind)
    assert size <= ggml("backend_buffer_get_size", buffer) < size + 256

    def read(of, offset, length):
        data = ctypes.create_string_buffer(length)
        ggml("backend_tensor_get", of, data, offset, length)
        return data.raw

    draw = random.Random(0)
    expected = bytearray(draw.randbytes(size))
    ggml("backend_tensor_set", tensor, bytes(expected), 0, size)
    for length in [1, 2, block_bytes, block_bytes + 1, 1000, size - 5] * 3:
        offset, data = draw.randrange(size - length + 1), draw.randbytes(length)
        ggml("backend_tensor_set", tensor, data, offset, length)
        expected[offset : offset + length] = data
        offset = draw.randrange(size - length + 1)
        assert read(tensor, offset, length) == expected[offset : offset + length]
    ggml("backend_tensor_memset", view, 7, 3, 100)
    expected[3 * row_bytes + 3 : 3 * row_bytes + 103] = b"\7" * 100
    assert read(view, 0, 5 * row_bytes) == expected[3 * row_bytes : 8 * row_bytes]
    assert read(tensor, 0, size) == expected
    ggml("backend_buffer_free", buffer)
    ggml("free", context)
