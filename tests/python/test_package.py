"""What an installed package holds."""

import importlib.metadata
import os
import subprocess
import sys
from pathlib import Path

import kerndial

PACKAGE = Path(kerndial.__file__).parent


def python(*arguments, **environment):
    return subprocess.run([sys.executable, *arguments], env=os.environ | environment, capture_output=True, text=True)


def test_it_is_typed_licensed_and_of_the_plugins_version():
    assert (PACKAGE / "py.typed").exists()
    assert importlib.metadata.version("kerndial") == kerndial.__version__
    assert {"LICENSE", "NOTICE"} <= {file.name for file in importlib.metadata.files("kerndial")}


def test_the_plugin_and_its_configs_are_inside():
    assert str(PACKAGE.resolve() / "libkerndial.so") in Path("/proc/self/maps").read_text()
    result = python("-m", "kerndial", "explain", "--arch", "gfx906", "gemm_i8", "m=1", "n=4096", "k=4096")
    assert result.stdout.startswith("kernel: dl_gemv")
    assert str(PACKAGE.resolve() / "kerndial-configs/gfx906.yaml") in result.stdout


def test_importing_it_leaves_pytorch_alone():
    assert python("-c", "import sys, kerndial; print('torch' in sys.modules)").stdout == "False\n"


def test_a_missing_plugin_is_named():
    assert "cannot load kerndial: /none.so" in python("-c", "import kerndial", KERNDIAL_LIBRARY="/none.so").stderr
