"""The kinds of run. Only this package knows how they differ.

A method of the registry trains a network by epochs, in a stack with others like it. Method auto is
a whole learner, which chooses its own training and runs alone. With effort "high" it goes on to
train a deep network.
"""

from cll_jax.methods.registry import AUTO
from cll_jax.sweeps.kinds.auto_runs import AutoRuns, DeepRuns
from cll_jax.sweeps.kinds.contract import RunKind
from cll_jax.sweeps.kinds.epoch_runs import EpochRuns
from cll_jax.sweeps.settings import is_named
from cll_jax.training.protocols import HIGH_EFFORT

__all__ = ["AutoRuns", "DeepRuns", "EpochRuns", "RunKind", "kind_of"]


def kind_of(method: object, effort: str | None = None) -> type[RunKind]:
    """The kind of run that carries out a method."""
    if not is_named(method, AUTO):
        return EpochRuns
    return DeepRuns if effort == HIGH_EFFORT else AutoRuns
