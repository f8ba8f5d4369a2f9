"""Every named objective, behind one contract."""

from cll_jax.methods.contract import Assumptions, Context, Loss, Method
from cll_jax.methods.registry import get_loss, get_method, register_loss, register_method

__all__ = [
    "Assumptions",
    "Context",
    "Loss",
    "Method",
    "get_loss",
    "get_method",
    "register_loss",
    "register_method",
]
