"""Where a pretrained encoder runs beside JAX, and in which precision."""

import importlib.util
import os
from typing import TYPE_CHECKING

import numpy as np

from cll_jax._base.errors import InputError

if TYPE_CHECKING:
    import torch

PREALLOCATE = "XLA_PYTHON_CLIENT_PREALLOCATE"

FLOAT32, BFLOAT16 = PRECISIONS = ("float32", "bfloat16")
PRECISION_VARIABLE = "CLL_JAX_ENCODER_PRECISION"
# PyTorch's names for the instructions that multiply in bfloat16: two of x86, and one of ARM.
_INSTRUCTIONS = ("avx512_bf16", "amx_bf16", "bf16")
# An error of this share of the items' spread leaves a cosine of 0.99 between centred vectors.
_MAX_RELATIVE_ERROR = 0.14


def leave_room_for_encoders() -> None:
    """Has JAX take a GPU's memory as it needs it, and not three quarters at its first operation.

    It acts only where PyTorch is installed, the user has not chosen, and JAX has not yet started.
    """
    if importlib.util.find_spec("torch") is not None:
        os.environ.setdefault(PREALLOCATE, "false")


def best_device() -> "torch.device":
    """PyTorch's accelerator, or else the CPU. Of several GPUs it is the first that JAX uses."""
    import jax
    import torch

    device = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    # With several processes on a machine, this lists the GPUs of the present one.
    own = jax.config.values["jax_cuda_visible_devices"]
    if device.type == "cuda" and own != "all":
        return torch.device("cuda", int(own.partition(",")[0]))
    return device


def release_memory() -> None:
    """Hands back the memory that PyTorch keeps for its next batch, so that JAX can train in it."""
    import torch

    if best_device().type == "cuda":
        torch.cuda.empty_cache()


def has_bfloat16() -> bool:
    """Whether the device has instructions for it. Any other emulates it, which is slow."""
    import torch

    kind = best_device().type
    if kind == "cpu":
        return any(map(torch.cpu.get_capabilities().get, _INSTRUCTIONS))
    return kind == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)


def requested_precision() -> str | None:
    """The precision that the user has set in the environment, if any."""
    requested = os.environ.get(PRECISION_VARIABLE) or None
    if requested not in (None, *PRECISIONS):
        raise InputError(
            f"{PRECISION_VARIABLE} must be {FLOAT32} or {BFLOAT16}, got {requested!r}."
        )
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
