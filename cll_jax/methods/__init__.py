"""The named methods of learning from complementary labels, all behind one contract.

`contract` says what a method is, and `registry` finds one by name. Each other module holds a family
of methods, or the augmentations.
"""

from cll_jax.methods.contract import (
    Assumptions,
    Batch,
    Context,
    Loss,
    Method,
    MethodState,
    TrainingSet,
)
from cll_jax.methods.registry import get_loss, get_method, register_loss, register_method

__all__ = [
    "Assumptions",
    "Batch",
    "Context",
    "Loss",
    "Method",
    "MethodState",
    "TrainingSet",
    "get_loss",
    "get_method",
    "register_loss",
    "register_method",
]
