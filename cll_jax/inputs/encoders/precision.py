"""The precision in which a pretrained model multiplies."""

import os
from typing import TYPE_CHECKING

import numpy as np

from cll_jax._base.errors import InputError
from cll_jax.inputs.encoders.devices import best_device

if TYPE_CHECKING:
    import torch

FLOAT32, BFLOAT16 = PRECISIONS = ("float32", "bfloat16")
VARIABLE = "CLL_JAX_ENCODER_PRECISION"
# PyTorch's names for the instructions that multiply in bfloat16: two of x86, and one of ARM.
_INSTRUCTIONS = ("avx512_bf16", "amx_bf16", "bf16")
# An error of this share of the items' spread leaves a cosine of 0.99 between centred vectors.
_MAX_RELATIVE_ERROR = 0.14


def has_bfloat16() -> bool:
    """Whether the device has instructions for it. Any other emulates it, which is slow."""
    import torch

    kind = best_device().type
    if kind == "cpu":
        return any(map(torch.cpu.get_capabilities().get, _INSTRUCTIONS))
    return kind == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)


def requested_precision() -> str | None:
    """The precision that the user has set in the environment, if any."""
    requested = os.environ.get(VARIABLE) or None
    if requested not in (None, *PRECISIONS):
        raise InputError(f"{VARIABLE} must be {FLOAT32} or {BFLOAT16}, got {requested!r}.")
    return requested


def computing_in(precision: str) -> "torch.autocast":
    """The context in which to run a model.

    Only products and convolutions change. The weights stay in float32, and so does a transformer's
    residual stream, in which rounding errors would pile up from layer to layer.
    """
    import torch

    return torch.autocast(best_device().type, torch.bfloat16, enabled=precision == BFLOAT16)


def is_faithful(rounded: np.ndarray, exact: np.ndarray) -> bool:
    """Whether [n, width] vectors are off by little, beside what tells the items apart.

    A plain cosine would not do: some models give all items nearly the same direction.
    """
    error, spread = np.linalg.norm(rounded - exact), np.linalg.norm(exact - exact.mean(0))
    return bool(error < _MAX_RELATIVE_ERROR * spread)
