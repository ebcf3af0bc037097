"""Runs clang-tidy over every tracked C file: host code as the build compiles it, kernels for one GPU that has them."""

import argparse
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

GCC_ONLY = "-mstringop-strategy=libcall"

# Nine tenths of the time go to functions that use up the analyzer's budget of 225,000 steps. What runs on the user's
# CPU keeps that. GPU kernels get less, as each variant of a body has a budget of its own. So do tests and benchmarks.
BRIEF = ["-Xclang", "-analyzer-config", "-Xclang", "max-nodes=10000"]
BRIEF_FOLDERS = ("tests/", "bench/")


def commands(build: Path) -> dict[Path, list[str]]:
    """clang-tidy's arguments for each source that the build knows."""
    found: dict[Path, list[str]] = {}
    for line in (build / "gpu_commands.txt").read_text().splitlines():
        source, *flags = line.split(";")
        found.setdefault(Path(source).resolve(), [source, "--", *flags, *BRIEF])
    # A file that is compiled several times over is checked once.
    host = {Path(entry["file"]).resolve(): entry for entry in json.loads((build / "compile_commands.json").read_text())}
    (build / "tidy").mkdir(exist_ok=True)
    (build / "tidy/compile_commands.json").write_text(json.dumps(list(host.values())).replace(GCC_ONLY, ""))
    for path in host:
        flags = BRIEF if os.path.relpath(path).startswith(BRIEF_FOLDERS) else []
        found[path] = ["-p", str(build / "tidy"), *(f"--extra-arg={flag}" for flag in flags), str(path)]
    return found


def check(command: list[str]) -> bool:
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        print(result.stdout + result.stderr, flush=True)
    return result.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"), help="a configured build folder")
    parser.add_argument("tidy", help="the clang-tidy to run")
    parser.add_argument("paths", nargs="*", default=["*.c"], help="only these files or folders")
    args = parser.parse_args()

    listed = subprocess.check_output(["git", "ls-files", *args.paths], text=True).splitlines()
    sources, known = [Path(name).resolve() for name in listed if name.endswith(".c")], commands(args.build)
    if unbuilt := [os.path.relpath(source) for source in sources if source not in known]:
        print(f"not part of {args.build}, so they cannot be checked:", *unbuilt)
    runs = [[args.tidy, "--quiet", *known[source]] for source in sources if source in known]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        passed = list(pool.map(check, runs))
    return int(bool(unbuilt) or not all(passed))


if __name__ == "__main__":
    sys.exit(main())
