"""kernels/arch/targets.def, the shipped configs and the build's choice of targets agree."""

import itertools
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from typing import Any

from target_list import AMD, ROOT, TARGETS, Target

try:
    import yaml
except ImportError:
    print("skipped: PyYAML is missing")
    sys.exit(77)


def rules(target: Target) -> dict[str, Any]:
    return dict(yaml.safe_load((ROOT / "configs" / f"{target.name}.yaml").read_text())["ops"])


class Configs(unittest.TestCase):
    def test_each_target_has_a_config_and_each_config_a_target(self) -> None:
        self.assertCountEqual([t.name for t in TARGETS], [path.stem for path in ROOT.glob("configs/*.yaml")])

    def test_amd_cards_differ_only_in_the_gemms(self) -> None:
        gemms = dict.fromkeys(["gemm_i8", "gemm_quant", "gemm_experts", "gemm_glu", "gemm_float", "attention"])
        for target in AMD[1:]:
            with self.subTest(target.name):
                self.assertEqual(rules(target) | gemms, rules(AMD[0]) | gemms)

    def test_mfma_cards_of_a_like_size_share_those_too(self) -> None:
        by_size = sorted((t for t in AMD if "MFMA" in t.matrix_cores), key=lambda target: target.compute_units)
        pairs = [
            (small, large)
            for small, large in itertools.combinations(by_size, 2)
            if small.matrix_cores == large.matrix_cores and large.compute_units <= 1.5 * small.compute_units
        ]
        self.assertTrue(pairs)
        for small, large in pairs:
            with self.subTest(f"{small.name} and {large.name}"):
                self.assertEqual(rules(small)["gemm_i8"], rules(large)["gemm_i8"])

    def test_wmma_cards_share_every_rule(self) -> None:
        first, *others = (target for target in AMD if target.matrix_cores == {"WMMA"})
        for target in others:
            with self.subTest(target.name):
                self.assertEqual(rules(target), rules(first))

    def test_cards_without_matrix_cores_follow_gfx906(self) -> None:
        """But for a rule that counts gfx906's compute units, and for `fill`, which on RDNA is per pair of them."""
        gfx906, *others = (target for target in AMD if not target.matrix_cores)
        for target in others:
            expected = rules(gfx906)
            expected["gemm_i8"] = [
                rule for rule in expected["gemm_i8"] if rule["use"] != "dl_128x128" or len(rule) == 1
            ]
            for rule in expected["attention"]:
                if target.lanes == 32 and "params" in rule:
                    rule["params"]["fill"] *= 2
            with self.subTest(target.name):
                self.assertEqual(rules(target), expected)


def native_targets(amd_versions: list[int], nvidia_versions: str) -> str:
    """What KD_GPU_TARGETS=native builds on a machine with these cards."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for node, version in enumerate([0, *amd_versions]):  # the first is the CPU
            (folder / str(node)).mkdir()
            (folder / str(node) / "properties").write_text(f"simd_count 240\ngfx_target_version {version}\n")
        (folder / "nvidia-smi").write_text(f"#!/bin/sh\nprintf '{nvidia_versions}'\n")
        (folder / "nvidia-smi").chmod(0o755)
        settings = {"PROJECT_SOURCE_DIR": ROOT, "KD_GPU_TARGETS": "native", "KD_KFD_NODES": folder}
        result = subprocess.run(
            ["cmake", *(f"-D{key}={value}" for key, value in settings.items()), "-P", ROOT / "cmake/Targets.cmake"],
            env={"PATH": f"{folder}:{os.environ['PATH']}"},
            capture_output=True,
            text=True,
            check=True,
        )
    return result.stderr.removeprefix("Building GPU kernels for ").strip()


class Native(unittest.TestCase):
    def test_it_takes_each_supported_card_once(self) -> None:
        chosen = native_targets([90010, 80003, 110000, 90010, 90402], r"8.9\n7.5\n9.0\n")
        self.assertEqual(chosen, "gfx90a;gfx1100;gfx942;sm_80;sm_90")

    def test_it_knows_every_amd_target(self) -> None:
        versions = [int(t.name[3:-2]) * 10000 + int(t.name[-2]) * 100 + int(t.name[-1], 16) for t in AMD]
        self.assertCountEqual(native_targets(versions, "").split(";"), [target.name for target in AMD])

    def test_later_nvidia_cards_get_sm_80(self) -> None:
        for version in ["8.6", "10.0", "10.3", "12.0", "14.2"]:
            self.assertEqual(native_targets([], version), "sm_80")

    def test_it_takes_gfx906_where_there_is_none(self) -> None:
        self.assertEqual(native_targets([], "No devices were found"), "gfx906")


if __name__ == "__main__":
    unittest.main()
