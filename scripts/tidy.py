"""Runs clang-tidy over every tracked C file: host code as the build compiles it, kernels for one GPU that has them."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

BUILD = Path("build")
GCC_ONLY = "-mstringop-strategy=libcall"


def commands() -> dict[Path, list[str]]:
    """clang-tidy's arguments for each source that the build knows."""
    found: dict[Path, list[str]] = {}
    for line in (BUILD / "gpu_commands.txt").read_text().splitlines():
        source, *flags = line.split(";")
        found.setdefault(Path(source).resolve(), [source, "--", *flags])
    # A file that is compiled several times over is checked once.
    host = {Path(entry["file"]).resolve(): entry for entry in json.loads((BUILD / "compile_commands.json").read_text())}
    (BUILD / "tidy").mkdir(exist_ok=True)
    (BUILD / "tidy/compile_commands.json").write_text(json.dumps(list(host.values())).replace(GCC_ONLY, ""))
    return found | {source: ["-p", str(BUILD / "tidy"), str(source)] for source in host}


def check(command: list[str]) -> bool:
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        print(result.stdout + result.stderr, flush=True)
    return result.returncode == 0


def main(tidy: str, *patterns: str) -> int:
    listed = subprocess.check_output(["git", "ls-files", *(patterns or ["*.c"])], text=True).splitlines()
    sources, known = [Path(name).resolve() for name in listed if name.endswith(".c")], commands()
    if unbuilt := [os.path.relpath(source) for source in sources if source not in known]:
        print("not part of this build, so not checked:", *unbuilt)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        passed = list(pool.map(check, ([tidy, "--quiet", *known[source]] for source in sources if source in known)))
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
