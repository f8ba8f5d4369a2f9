"""What a learner gives back."""

import dataclasses

import numpy as np

from cll_jax.auto.label_models.joint import LabelFit
from cll_jax.auto.noise import LabelNoise
from cll_jax.labels.statements import Labels
from cll_jax.training.predictor import Predictor


@dataclasses.dataclass(frozen=True)
class Learned:
    """A predictor, and what is needed to judge it.

    Attributes:
        log_p: [m, K] for the labelled rows, each from a model that did not train on it.
        description: what the predictor is, in words for a report.
        candidates: how many models could have been chosen by looking at these same labels.
        noise: how the labels were found to err, if the learner fits that.
        label_fit: the label models that `noise` describes, for a student that learns on.
        held_out: the rows of `log_p`, if they are only some of the labelled ones.
    """

    predictor: Predictor
    log_p: np.ndarray
    description: str
    candidates: int = 1
    noise: LabelNoise | None = None
    label_fit: LabelFit | None = None
    held_out: np.ndarray | None = None

    def judged_rows(self, labels: Labels) -> np.ndarray:
        """The rows of `log_p`, among those of the labels that it was learned from."""
        return labels.labelled_rows if self.held_out is None else self.held_out
