"""kerndial as PyTorch custom ops, which work under torch.compile and graph capture, and models made of them."""

import importlib.metadata
import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from torch import nn

from ._attention import scaled_dot_product_attention
from ._convert import Conversion, convert
from ._experts import QuantizedExperts
from ._linear import QuantizedLinear, W8A8Linear
from ._ops import FUNCTIONS

if TYPE_CHECKING:
    from .._ops import *  # noqa: F403

globals().update(FUNCTIONS)
__all__ = ["Conversion", "QuantizedExperts", "QuantizedLinear", "W8A8Linear"]
__all__ += ["convert_to_w8a8", "from_pretrained", "scaled_dot_product_attention"]
__all__ += list(FUNCTIONS)

_HAS_TRANSFORMERS = any(
    int(each.version.partition(".")[0]) >= 5 for each in importlib.metadata.distributions(name="transformers")
)
if _HAS_TRANSFORMERS:  # at once, since they teach Transformers to load a converted model, and our attention
    from . import _attention_interface, _transformers  # noqa: F401


def convert_to_w8a8(
    model: nn.Module, *, per: str | int = 32, skip: str | Iterable[str] = (), progress: bool = True
) -> Conversion:
    """Moves each nn.Linear, GPT-2 Conv1D and Transformers' experts to kerndial, in place and one at a time.

    Floating weights become int8 with a scale `per` "row", "tensor" or 32. Those of compressed-tensors keep their codes.
    Modules that match a pattern of `skip`, such as "*.lm_head", stay as they are, as do those whose results conversion
    could change. The result lists them.
    """
    pers = {name: str(per) for name, _ in model.named_modules(remove_duplicate=False)}
    patterns = [skip] if isinstance(skip, str) else skip
    if not _HAS_TRANSFORMERS:
        return convert(model, pers, patterns, progress)
    try:
        return convert(model, pers, patterns, progress, _transformers.experts_of_checkpoint(model))
    finally:
        if any(isinstance(module, QuantizedLinear | QuantizedExperts) for module in model.modules()):
            _transformers.adopt(model)


def from_pretrained(name_or_path: str | os.PathLike[str], model_class: Any = None, **options: Any) -> Any:
    """Loads a compressed-tensors, GPTQ, AWQ or MXFP4 checkpoint onto kerndial, with its own codes and scales.

    `options` go to the from_pretrained of `model_class`, which is AutoModelForCausalLM by default.
    """
    if not _HAS_TRANSFORMERS:
        raise ImportError("kerndial.torch.from_pretrained needs Transformers 5")
    return _transformers.from_pretrained(name_or_path, model_class, options)
