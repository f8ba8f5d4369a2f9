"""The named methods of learning from complementary labels, all behind one contract.

`contract` says what a method is, and `registry` finds one by name. Each other module holds a family
of methods, or the augmentations that POCR needs.
"""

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
