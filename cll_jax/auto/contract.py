"""What the learner is asked for, and what it gives back."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from cll_jax.auto.predictor import Predictor
from cll_jax.methods import Assumptions, registry

# Is called with the share of the work that is done.
Progress = Callable[[float], None]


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


def between(on_progress: Progress, start: float, stop: float) -> Progress:
    """The progress of one stage of the work."""
    return lambda share: on_progress(start + share * (stop - start))
