"""Sharing an accelerator between PyTorch, which runs the encoders, and JAX."""

import importlib.util
import os
from typing import TYPE_CHECKING

import jax

if TYPE_CHECKING:
    import torch

PREALLOCATE = "XLA_PYTHON_CLIENT_PREALLOCATE"


def leave_room_for_encoders() -> None:
    """Has JAX take a GPU's memory as it needs it, and not three quarters at its first operation.

    It acts only where PyTorch is installed, the user has not chosen, and JAX has not yet started.
    """
    if importlib.util.find_spec("torch") is not None:
        os.environ.setdefault(PREALLOCATE, "false")


def best_device() -> "torch.device":
    """PyTorch's accelerator, or else the CPU. Of several GPUs it is the first that JAX uses."""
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
