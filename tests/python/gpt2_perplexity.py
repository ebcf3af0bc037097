"""GPT-2's perplexity with its 48 block layers in W8A8, beside fp32. Fails if block scales cost over 3%."""

import argparse
import sys
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, logging

from kerndial.torch import convert_to_w8a8


@torch.inference_mode()
def perplexity(model, tokens):
    windows = [window for window in tokens.split(model.config.n_positions) if len(window) > 1]
    losses = [
        torch.nn.functional.cross_entropy(model(window[None]).logits[0, :-1], window[1:], reduction="none")
        for window in windows
    ]
    return torch.cat(losses).mean().exp().item()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="openai-community/gpt2", help="a Hugging Face name, or a folder")
    parser.add_argument("--text", type=Path, default=Path(__file__).with_name("harbour.txt"))
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    args = parser.parse_args()
    logging.disable_progress_bar()
    tokens = torch.tensor(AutoTokenizer.from_pretrained(args.model).encode(args.text.read_text()), device=args.device)

    def load():
        return AutoModelForCausalLM.from_pretrained(args.model).float().to(args.device)

    baseline = perplexity(load(), tokens)
    print(f"fp32            perplexity {baseline:.2f} on {len(tokens)} tokens")
    for per in ("row", 32):
        model = load()
        conversion = convert_to_w8a8(model, per=per)
        measured, layers = perplexity(model, tokens), len(conversion.converted)
        change = measured / baseline - 1
        print(f"W8A8, per {per:<5} perplexity {measured:.2f} ({change:+.2%}), {layers} layers converted")
    for name, reason in conversion.skipped.items():
        print(f"{name} stays in fp32: {reason}")
    if layers != 4 * model.config.n_layer or not abs(change) <= 0.03:
        sys.exit("FAILED: with a scale per 32, every block layer must be converted and the change within 3%")


if __name__ == "__main__":
    main()
