"""What a learner is asked for, and what it gives back."""

import dataclasses
from collections.abc import Callable

import flax.linen as nn
import numpy as np

from cll_jax.methods import Assumptions, registry
from cll_jax.training.predictor import Predictor


@dataclasses.dataclass(frozen=True)
class Choices:
    """The user's settings. The learner chooses those that are None.

    Attributes:
        match_shares: whether the user gave the class shares of `assumptions`, which are else equal.
        transition_known: whether the user gave its T̂, which is else uniform and may be wrong.
    """

    assumptions: Assumptions
    seed: int
    method: str | registry.LossFunction = registry.AUTO
    loss: str | registry.LossFunction | None = None
    model: str | nn.Module | Callable | None = None
    epochs: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    weight_decay: float | None = None
    folds: int = 5
    match_shares: bool = False
    transition_known: bool = False


@dataclasses.dataclass(frozen=True)
class Learned:
    """A predictor, and what is needed to judge it.

    Attributes:
        log_p: [m, K] for the labelled rows, each from a model that did not train on it.
        description: what the predictor is, in words for a report.
        candidates: how many models could have been chosen by looking at these same labels.
    """

    predictor: Predictor
    log_p: np.ndarray
    description: str
    candidates: int = 1
