"""What the build made for its targets. Usage: test_built.py BUILD "TARGET..." [TEST...]"""

import os
import re
import subprocess
import sys
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from target_list import AMD

BUILD, BUILT = Path(sys.argv[1]), sys.argv[2].split()
PTXAS = os.environ.get("PTXAS", "ptxas")
MOST_SPILLED_BYTES = 64
MACHINE_BYTE = 48  # the first of e_flags


def modules(target: str, suffix: str) -> list[Path]:
    """The plugin's. A used build folder may also hold those of files that are gone."""
    embedded = (BUILD / "plugin/embedded.c").read_text()
    return [path for path in sorted(BUILD.glob(f"kernels/{target}/*{suffix}")) if f'"{path}.gz"' in embedded]


class Plugin(unittest.TestCase):
    def test_it_is_under_100_mb(self) -> None:
        self.assertLess((BUILD / "libkerndial.so").stat().st_size, 100e6)

    def test_a_sibling_differs_only_in_its_name(self) -> None:
        for sibling in AMD:
            if sibling.processor == sibling.name or not {sibling.name, sibling.processor} <= set(BUILT):
                continue
            originals = modules(sibling.processor, ".co")
            self.assertTrue(originals)
            self.assertEqual([p.name for p in modules(sibling.name, ".co")], [p.name for p in originals])
            for original in originals:
                expected = bytearray(original.read_bytes().replace(sibling.processor.encode(), sibling.name.encode()))
                expected[MACHINE_BYTE] = sibling.machine
                path = BUILD / "kernels" / sibling.name / original.name
                self.assertTrue(path.read_bytes() == expected, path)


def objections(ptx: Path, arch: str) -> list[str]:
    """Those of ptxas. The kernels are fitted to sm_80's registers, so on another card some spill a few words."""
    command = [PTXAS, f"-arch={arch}", "--warn-on-local-memory-usage", ptx, "-o", os.devnull]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        return [f"{ptx.name}: {result.stderr}"]
    spills = re.findall(r"function '(\w+)', size of stack frame: (\d+) bytes", result.stderr)
    return [f"{kernel} spills {size} bytes" for kernel, size in spills if int(size) > MOST_SPILLED_BYTES]


class LaterNvidiaCards(unittest.TestCase):
    def test_the_ptx_of_sm_80_assembles_for_them(self) -> None:
        files = modules("sm_80", ".ptx")
        self.assertTrue(files)
        known = subprocess.check_output([PTXAS, "--help"], text=True)
        for arch in ["sm_86", "sm_89", "sm_100", "sm_103", "sm_120"]:
            with self.subTest(arch), ThreadPoolExecutor(os.cpu_count()) as pool:
                if f"'{arch}'" not in known:
                    self.skipTest(f"this ptxas does not know {arch}")
                self.assertEqual(
                    [line for lines in pool.map(objections, files, [arch] * len(files)) for line in lines], []
                )


if __name__ == "__main__":
    unittest.main(argv=[sys.argv[0], *sys.argv[3:]])
