"""`kerndial serve` with the pinned llama-server, on simulated cards."""

import contextlib
import os
import re
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest
from programs import BIN, BUILD, PATIENCE, ROOT, SOURCE, TINY, Server, environment, free_port, run, started, wait_until
from test_tune import write_gguf

KERNDIAL = BUILD / "kerndial"
MODEL = TINY / "llama-dense.gguf"
MATRIX = [("blk.0.ffn_up.weight", "q4_0", 256, 64)]
HUGE = [("blk.0.ffn_up.weight", "f32", 2**17, 2**17 + 2**13), ("token_embd.weight", "f32", 2**10, 2**10)]


@pytest.fixture
def env(tmp_path):
    """Nothing leads llama.cpp to the backend but the command."""
    variables = environment("sim:gfx906", KERNDIAL_LLAMA_SERVER=BIN / "llama-server", XDG_CACHE_HOME=tmp_path / "cache")
    del variables["GGML_BACKEND_PATH"]
    return variables


def with_runtime(env, cards):
    """The simulator stands in for an installed HIP runtime."""
    found = {name: value for name, value in env.items() if name != "KERNDIAL_DEVICES"}
    runtime = {"KERNDIAL_HIP_LIBRARY": str(BUILD / "libkerndial-sim.so"), "KERNDIAL_SIM_DEVICES": cards}
    return found | runtime | {"CUDA_VISIBLE_DEVICES": ""}


@contextlib.contextmanager
def serving(folder, env, model, *flags, port=None, kerndial=KERNDIAL):
    if not port:
        port = free_port()
        flags += ("--port", port)
    log = folder / "server.log"
    with started(kerndial, ["serve", model, "-c", 256, *flags], env, log) as process:
        running = Server(process, port, log)
        wait_until(running.is_ready, process, log)
        yield running


def arguments_of(running):
    return " ".join(Path(f"/proc/{running.process.pid}/cmdline").read_text().split("\0")[1:-1])


def refusal(env, *arguments, status=1, kerndial=KERNDIAL):
    port = [] if "--port" in arguments or "LLAMA_ARG_PORT" in env else ["--port", free_port()]
    result = run(kerndial, "serve", *arguments, *port, env=env)
    assert result.returncode == status, result.stdout
    return result.stdout


def test_serves_on_every_card_on_loopback_and_becomes_the_server(tmp_path, env, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("my model.gguf").symlink_to(MODEL)
    with serving(tmp_path, with_runtime(env, "gfx906,gfx906"), "my model.gguf") as running:
        assert arguments_of(running).startswith("-dev KD0,KD1 -m my model.gguf --host 127.0.0.1 -ngl all -c 256")
        running.process.send_signal(signal.SIGUSR1)
        assert running.process.wait(PATIENCE) == -signal.SIGUSR1
    log = running.log.read_text()
    assert "using KD1, hip:1" in log
    assert "every layer goes on KD0,KD1" in log
    assert "configs/gfx906.yaml" in log
    assert "the whole model runs on KD0 (hip:0), KD1 (hip:1)" in log


def test_the_users_flags_and_variables_override_the_defaults(tmp_path, env):
    port = free_port()
    env = with_runtime(env, "gfx906,gfx906") | {"LLAMA_ARG_PORT": str(port), "LLAMA_ARG_HOST": "127.0.0.1"}
    with serving(tmp_path, env, MODEL, "--device", "kd1", "--n_gpu_layers", 1, port=port) as running:
        assert arguments_of(running) == f"-m {MODEL} -c 256 --device kd1 --n_gpu_layers 1"
    log = running.log.read_text()
    assert "using KD1" in log
    assert "using KD0" not in log
    assert "part of the model stays on the CPU" in log


@pytest.mark.parametrize(("cards", "used"), [("gfx1151,gfx906", "KD1"), ("gfx1151", "KD0")])
def test_an_integrated_gpu_serves_only_without_a_card(env, cards, used):
    if not (BUILD / "kernels/gfx1151").is_dir():
        pytest.skip("KD_GPU_TARGETS leaves out gfx1151")
    assert f"every layer goes on {used}, with" in refusal(with_runtime(env, cards), MODEL, "--no-such-flag")


@pytest.mark.parametrize(
    ("flags", "variables", "warning"),
    [
        (["-dev", "none"], {}, "NOTHING of the model runs on them"),
        ([], {"LLAMA_ARG_DEVICE": "none"}, "NOTHING of the model runs on them"),
        (["-ngl", "0"], {}, "the whole model stays on the CPU"),
    ],
)
def test_leaving_the_cards_out_is_never_silent(env, flags, variables, warning):
    output = refusal(env | variables, MODEL, *flags, "--no-such-flag")
    assert warning in output
    assert "invalid argument: --no-such-flag" in output  # llama-server's own words and exit status


CARD = "mkdir -p /sys/bus/pci/devices/0 && cd $_ && echo 0x1002 >vendor && echo 0x038000 >class"
NODES = "mkdir /dev/dri && touch /dev/kfd /dev/dri/renderD128"
ROOTLESS = "setpriv --bounding-set=-dac_override --inh-caps=-dac_override"


def on_machine(setup, env, *arguments):
    """Runs the command with a /dev and a /sys that hold only what `setup` makes, and a HIP that counts STUB_ARCH."""
    hide = "mount -t tmpfs none /dev && mount -t tmpfs none /sys"
    namespace = ["/usr/bin/unshare", "--map-root-user", "--mount", "bash", "-c"]
    if run(*namespace, hide, env=env).returncode:
        pytest.skip("there are no mount namespaces")
    stub = {"KERNDIAL_HIP_LIBRARY": str(BUILD / "tests/libkerndial-stub-hip.so"), "CUDA_VISIBLE_DEVICES": ""}
    env = stub | {name: value for name, value in env.items() if name != "KERNDIAL_DEVICES"}
    return run(*namespace, f'{hide} && {setup} && exec {ROOTLESS} "$@"', "-", KERNDIAL, *arguments, env=env)


@pytest.mark.parametrize(
    ("setup", "variables", "remedy"),
    [
        (CARD, {"KERNDIAL_HIP_LIBRARY": "/absent.so"}, "install the HIP runtime"),
        (CARD, {}, "sudo modprobe amdgpu; in Docker, add --device /dev/kfd"),
        ("touch /dev/kfd", {}, "sudo modprobe amdgpu; in Docker, add --device /dev/dri"),
        (f"{NODES} && chmod 0 /dev/kfd", {}, "sudo usermod -aG render $USER"),
        (NODES, {"HIP_VISIBLE_DEVICES": "9"}, "unset that variable"),
        (NODES, {"STUB_ARCH": "gfx803"}, "add a target for the card"),
    ],
    ids=["runtime", "driver", "render node", "group", "hidden", "unsupported"],
)
def test_an_unusable_card_stops_it_and_gets_a_remedy(env, setup, variables, remedy):
    assert remedy in on_machine(setup, env | variables, "devices").stdout
    result = on_machine(setup, env | variables, "serve", MODEL, "--port", free_port(), "--no-such-flag")
    assert result.returncode == 1
    assert remedy in result.stdout
    assert result.stdout.endswith("to serve on the CPU all the same, set KERNDIAL_DEVICES=cpu\n")


def test_devices_names_an_unusable_card_beside_a_usable_one(env):
    output = on_machine(NODES, env | {"STUB_ARCH": "gfx906,gfx803"}, "devices").stdout
    assert "an unused HIP device: hip:1" in output


def test_devices_names_the_target_to_build(env):
    if (BUILD / "kernels/gfx908").is_dir():
        pytest.skip("this build has kernels for gfx908")
    assert "-DKD_GPU_TARGETS=gfx908," in on_machine(NODES, env | {"STUB_ARCH": "gfx908"}, "devices").stdout


@pytest.mark.parametrize("variables", [{}, {"KERNDIAL_HIP_LIBRARY": ""}])
def test_without_a_card_it_says_that_it_uses_the_cpu(env, variables):
    output = on_machine("true", env | variables, "serve", MODEL, "--port", free_port(), "--no-such-flag").stdout
    assert "THE MODEL RUNS ON THE CPU" in output
    assert "invalid argument: --no-such-flag" in output


def cut(path, length):
    os.truncate(write_gguf(path, MATRIX), length)


@pytest.mark.parametrize(
    ("name", "make", "message"),
    [
        ("m.gguf", lambda _: None, "m.gguf: No such file"),
        ("m.gguf", Path.mkdir, "is not a GGUF file"),
        ("m.gguf", os.mkfifo, "is not a GGUF file"),
        ("m.gguf", Path.touch, "is not a GGUF file"),
        ("m.gguf", lambda path: path.write_text("<!DOCTYPE html>"), "is not a GGUF file"),
        ("m.gguf", lambda path: cut(path, 40), "is cut short, damaged"),
        ("m.gguf", lambda path: cut(path, 5000), "is cut short: it ends at byte 5000"),
        ("m.gguf", lambda path: write_gguf(path, []), "holds no weights"),
        ("m-00001-of-00002.gguf", lambda path: write_gguf(path, MATRIX, parts=2), "part 2 of 2 is missing"),
        ("m-00002-of-00002.gguf", lambda path: write_gguf(path, MATRIX, parts=2), "part 1 of 2 is missing"),
    ],
)
def test_a_bad_model_is_refused(tmp_path, env, name, make, message):
    make(tmp_path / name)
    assert message in refusal(env, tmp_path / name)


def test_any_part_of_a_split_model_starts_the_first(tmp_path, env):
    parts = [write_gguf(tmp_path / f"m-0000{part}-of-00002.gguf", MATRIX, parts=2) for part in (1, 2)]
    assert f"loading model '{parts[0]}'" in refusal(env, parts[1])


@pytest.mark.parametrize("flags", [[], ["-ngl", 99], ["-dev", "KD0"], ["--fit", "off"]])
def test_a_model_too_large_for_the_cards_is_refused(tmp_path, env, flags):
    assert "is too large: its weights take 69636 MiB" in refusal(env, write_gguf(tmp_path / "m.gguf", HUGE), *flags)


@pytest.mark.parametrize(
    ("flags", "variables"),
    [
        (["-ngl", "auto"], {}),
        (["-ngl", 1], {}),
        (["--fit", "on"], {}),
        (["--cpu-moe"], {}),
        ([], {"LLAMA_ARG_N_CPU_MOE": "4"}),
        ([], {"KERNDIAL_DEVICES": "sim:gfx906,sim:gfx906"}),
    ],
)
def test_a_large_model_may_be_spread_or_left_partly_on_the_cpu(tmp_path, env, flags, variables):
    output = refusal(env | variables, write_gguf(tmp_path / "m.gguf", HUGE), *flags, "--no-such-flag")
    assert "invalid argument: --no-such-flag" in output


def test_a_port_in_use_is_refused(env):
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as other:
        port = other.getsockname()[1]
        assert f"port {port} is in use on 127.0.0.1" in refusal(env, MODEL, "--port", port)
        assert "is in use on localhost" in refusal(env | {"LLAMA_ARG_PORT": str(port)}, MODEL, "--host", "localhost")
        assert "in use" not in refusal(env, MODEL, "--port", port, "--reuse-port", "--no-such-flag")


@pytest.mark.parametrize(
    ("flags", "variables", "status", "message"),
    [
        (["--port", "65536"], {}, 2, "not '65536'"),
        ([], {"LLAMA_ARG_HOST": ""}, 2, "names no address"),
        (["-m", "other.gguf"], {}, 1, "give the model once"),
        (["--rpc", "127.0.0.1:1"], {}, 1, "-dev RPC0,KD0"),
        ([], {"KERNDIAL_DEVICES": "abacus"}, 2, "unknown device 'abacus'"),
        ([], {"KERNDIAL_LLAMA_SERVER": "", "PATH": "/absent"}, 1, "Install llama.cpp"),
        ([], {"KERNDIAL_LLAMA_SERVER": "/bin/true"}, 1, "does not use a shared libggml"),
    ],
)
def test_a_bad_setting_is_refused(env, flags, variables, status, message):
    assert message in refusal(env | variables, MODEL, *flags, status=status)


def test_an_installed_tree_gives_the_command_that_builds_its_backend(tmp_path, env):
    prefix = tmp_path / "my prefix"
    subprocess.run(["cmake", "--install", BUILD, "--prefix", prefix], check=True, capture_output=True)
    next(prefix.rglob("libggml-kerndial.so")).unlink()
    kerndial, env = prefix / "bin/kerndial", with_runtime(env, "gfx906")
    command = refusal(env, MODEL, kerndial=kerndial).split("This command builds one:")[1]
    subprocess.run(command.strip(), shell=True, env=env, check=True)
    with serving(tmp_path, env, MODEL, kerndial=kerndial) as running:
        pass
    assert "the whole model runs on KD0 (hip:0)" in running.log.read_text()


@pytest.mark.parametrize(
    ("version", "commit", "messages"),
    [
        ("0.27.0", "unknown", ["ggml_0.27.0.orig.tar.gz", "does not have its checksum"]),
        ("1.2.0", "unknown", ["ggml/archive/refs/tags/v1.2.0.tar.gz", "is not the source of ggml"]),
        ("1.2.0", "abcdef0", ["llama.cpp/archive/abcdef0.tar.gz", "is not the source of ggml"]),
    ],
)
def test_a_wrong_download_builds_nothing(tmp_path, env, version, commit, messages):
    curl = tmp_path / "curl"
    curl.write_text(f"#!/bin/sh\ntar -czf source.tar.gz -C '{ROOT}' abi\n")
    curl.chmod(0o755)
    result = run(BUILD / "kerndial-build-backend", version, commit, env=env | {"PATH": f"{tmp_path}:{env['PATH']}"})
    assert result.returncode == 1
    assert all(message in result.stdout for message in messages), result.stdout
    assert not list(tmp_path.glob("cache/kerndial/backends/*/*"))


def test_the_source_of_another_version_builds_nothing(env):
    result = run(BUILD / "kerndial-build-backend", "0.27.0", "unknown", SOURCE, env=env)
    assert result.returncode == 1
    assert "and not 0.27.0" in result.stdout


def test_the_builder_knows_the_pinned_llama_cpp():
    pin = re.search(r"archive=\w+-(\S+)\nreadonly sha256=(\w+)", (ROOT / "tests/llama/fetch").read_text())
    assert " ".join(pin.groups()) in (BUILD / "kerndial-build-backend").read_text()


@pytest.mark.full
@pytest.mark.parametrize(("version", "commit"), [("0.12.0", "3c585b3"), ("0.27.0", "unknown"), ("1.1.1", "unknown")])
def test_the_backend_builds_for_each_packaged_ggml(tmp_path, env, version, commit):
    result = run(BUILD / "kerndial-build-backend", version, commit, env=env)
    assert result.returncode == 0, result.stdout
    assert list(tmp_path.glob(f"cache/kerndial/backends/*/ggml-{version}-{commit}/libggml-kerndial.so"))


@pytest.mark.parametrize(
    ("model", "message"), [("absent.gguf", "cannot read absent.gguf"), ("a b", "a b is not a GGUF")]
)
def test_dev_refuses_a_bad_model_before_it_builds(tmp_path, env, monkeypatch, model, message):
    monkeypatch.chdir(tmp_path)
    shutil.copy(ROOT / "LICENSE", "a b")
    assert message in refusal(env, model, kerndial=ROOT / "dev")
    assert not (tmp_path / "cache").exists()
