"""What a learner is asked for."""

import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING

import flax.linen as nn

from cll_jax.methods import Assumptions, registry

if TYPE_CHECKING:  # Predicting should not wait for optax to load.
    from cll_jax.training.optimizers import Optimizer, RateSchedule


@dataclasses.dataclass(frozen=True)
class Choices:
    """The user's settings. The learner chooses those that are None.

    Attributes:
        match_shares: whether the user gave the class shares of `assumptions`, which are else equal.
        transition_known: whether the user gave its T̂, which is else uniform and may be wrong.
        effort: "high" asks `auto` for a convolutional student. None is the same as "normal".
        optimizer, schedule, precision, augment: these are for methods other than `auto`.
    """

    assumptions: Assumptions
    seed: int
    method: registry.MethodLike = registry.AUTO
    loss: str | registry.LossFunction | None = None
    model: str | nn.Module | Callable | None = None
    epochs: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    weight_decay: float | None = None
    folds: int = 5
    match_shares: bool = False
    transition_known: bool = False
    effort: str | None = None
    optimizer: "Optimizer | None" = None
    schedule: "RateSchedule | None" = None
    precision: str | None = None
    augment: str | Callable | None = None
