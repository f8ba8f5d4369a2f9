"""How often those who answer are wrong, and what their answers are then worth."""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import softmax

from cll_jax.auto.noise import LabelNoise
from cll_jax.labels.statements import Labels, Origin, Statements, of_origin
from cll_jax.questions.tuning import Tuning

# These origins are a person's yes or no to a question.
ANSWERS = (Origin.ASKED, Origin.CHOSEN, Origin.AUDIT)
_OTHERS = tuple(origin for origin in Origin if origin not in ANSWERS)
_EM_ROUNDS = 20


class ErrorRates(NamedTuple):
    """Each rate has an entry for each source, and a last one for any source that is not yet known.

    Attributes:
        miss: The chance of "no" to a row's own class.
        false_yes: The chance of "yes" to another class.
    """

    miss: np.ndarray
    false_yes: np.ndarray

    @classmethod
    def assumed(cls, tuning: Tuning) -> Self:
        return cls(np.array([tuning.miss]), np.array([tuning.false_yes]))

    @classmethod
    def fitted(cls, log_p: np.ndarray, labels: Labels, tuning: Tuning) -> Self:
        """Estimates the rates by EM (Dawid and Skene 1979), from [n, K] held-out predictions."""
        said, rates = of_origin(labels, *ANSWERS).statements, cls.assumed(tuning)
        before_answers = log_p + _other_evidence(labels)

        def rate(mistakes: np.ndarray, chances: np.ndarray, prior: float) -> np.ndarray:
            """Each source is drawn towards all sources, and they towards the prior."""
            wrong, total = (
                np.bincount(said.source, values, len(labels.sources) + 1)
                for values in (mistakes * chances, chances)
            )
            strength = tuning.prior_answers
            usual = (wrong.sum() + strength * prior) / (total.sum() + strength)
            return np.minimum((wrong + strength * usual) / (total + strength), 0.49)

        for _ in range(_EM_ROUNDS):
            posterior = softmax(before_answers + rates._of_answers(said, log_p.shape), axis=1)
            right = posterior[said.row, said.label]
            rates = cls(
                rate(~said.yes, right, tuning.miss), rate(said.yes, 1 - right, tuning.false_yes)
            )
        return rates

    def log_evidence(self, labels: Labels) -> np.ndarray:
        """[n, K] log P(all that was said about a row | class), less each row's largest."""
        said = of_origin(labels, *ANSWERS).statements
        evidence = self._of_answers(said, (len(labels), len(labels.classes)))
        evidence += _other_evidence(labels)
        return evidence - evidence.max(1, keepdims=True)

    def _of_answers(self, said: Statements, shape: tuple[int, ...]) -> np.ndarray:
        """An answer moves only the class that it is about."""
        miss, false_yes = (rate.take(said.source, mode="clip") for rate in self)
        ratios = np.where(said.yes, (1 - miss) / false_yes, miss / (1 - false_yes))
        evidence = np.zeros(shape, np.float32)
        np.add.at(evidence, (said.row, said.label), np.log(ratios, dtype=np.float32))
        return evidence


def _other_evidence(labels: Labels) -> np.ndarray | float:
    """Rules, named classes and the like count with the rates that are usual for their kind."""
    others, size = of_origin(labels, *_OTHERS), len(labels.classes)
    if not len(others.statements.row):
        return 0.0
    return LabelNoise.assumed((1 - np.eye(size)) / (size - 1)).log_evidence(others)
