"""What a learner gives back."""

import dataclasses

import numpy as np

from cll_jax.auto.noise import LabelNoise
from cll_jax.training.predictor import Predictor


@dataclasses.dataclass(frozen=True)
class Learned:
    """A predictor, and what is needed to judge it.

    Attributes:
        log_p: [m, K] for the labelled rows, each from a model that did not train on it.
        description: what the predictor is, in words for a report.
        candidates: how many models could have been chosen by looking at these same labels.
        noise: how the labels were found to err, if the learner fits that.
    """

    predictor: Predictor
    log_p: np.ndarray
    description: str
    candidates: int = 1
    noise: LabelNoise | None = None
