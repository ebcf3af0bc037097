"""Makes the tests' GGUF files with llama.cpp's own converter and quantizer.

Usage: make_models.py LLAMA_SOURCE LLAMA_BIN FOLDER
"""

import subprocess
import sys
import tempfile
from pathlib import Path

MODELS = {"smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct", "gpt2": "openai-community/gpt2"}
TYPES = ("Q8_0", "Q4_0", "Q4_K_M")


def save_checkpoint(repository: str, folder: Path) -> None:
    """Saving again drops the attention masks in GPT-2's checkpoint, which the converter refuses."""
    from transformers import AutoModelForCausalLM, AutoTokenizer

    AutoModelForCausalLM.from_pretrained(repository).save_pretrained(folder)
    AutoTokenizer.from_pretrained(repository).save_pretrained(folder)


def make(name: str, source: Path, tools: Path, folder: Path) -> None:
    with tempfile.TemporaryDirectory(dir=folder) as temporary:
        work = Path(temporary)
        save_checkpoint(MODELS[name], work / name)
        converter = source / "convert_hf_to_gguf.py"
        half = work / "f16.gguf"
        subprocess.run([sys.executable, converter, work / name, "--outtype", "f16", "--outfile", half], check=True)
        for kind in TYPES:
            subprocess.run([tools / "llama-quantize", half, work / kind, kind], check=True)
            (work / kind).rename(folder / f"{name}-{kind}.gguf")


def main() -> None:
    source, tools, folder = map(Path, sys.argv[1:])
    folder.mkdir(parents=True, exist_ok=True)
    for name in MODELS:
        if not all((folder / f"{name}-{kind}.gguf").exists() for kind in TYPES):
            make(name, source, tools, folder)


if __name__ == "__main__":
    main()
