"""The two kinds of run. Only this package knows how they differ.

A method of the registry trains a network by epochs, in a stack with others like it. Method auto is
a whole learner, which chooses its own training and runs alone.
"""

from cll_jax.methods.registry import AUTO
from cll_jax.sweeps.kinds.auto_runs import AutoRuns
from cll_jax.sweeps.kinds.contract import RunKind
from cll_jax.sweeps.kinds.epoch_runs import EpochRuns
from cll_jax.sweeps.settings import is_named

__all__ = ["AutoRuns", "EpochRuns", "RunKind", "kind_of"]


def kind_of(method: object) -> type[RunKind]:
    """The kind of run that carries out a method."""
    return AutoRuns if is_named(method, AUTO) else EpochRuns
