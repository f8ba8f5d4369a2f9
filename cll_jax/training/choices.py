"""What the learner is asked for, and what it gives back."""

import dataclasses
from typing import Any

import numpy as np

from cll_jax.methods import Assumptions, registry
from cll_jax.training.predictor import Predictor


@dataclasses.dataclass(frozen=True)
class Choices:
    """The user's settings. What is None is chosen here."""

    assumptions: Assumptions
    seed: int
    method: Any = registry.AUTO
    loss: Any = None
    model: Any = None
    epochs: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    weight_decay: float | None = None
    folds: int = 5
    match_shares: bool = False
    transition_known: bool = False


@dataclasses.dataclass(frozen=True)
class Learned:
    """A predictor, and how to judge it.

    Attributes:
        log_p: [m, K] for the labelled rows, each from a model that did not train on it.
        candidates: how many could have been chosen by looking at these same labels.
    """

    predictor: Predictor
    log_p: np.ndarray
    description: str
    candidates: int = 1
