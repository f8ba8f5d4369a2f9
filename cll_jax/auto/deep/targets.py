"""What the deep student is taught: beliefs about each row's class, which follow its own output."""

import dataclasses

import numpy as np
from scipy.special import logsumexp, softmax

from cll_jax.auto.networks import Supervision
from cll_jax.auto.numerics import class_scales

# The targets take the beliefs to this power, since a network's output on a view is unsure.
_SHARPNESS = 1.35
# A row's belief moves this share of the way to the output, each time that the row is trained on.
_STEP = 0.6
_BALANCING_ITERATIONS = 10
_SMALLEST_CHANCE = 1e-12


@dataclasses.dataclass
class Targets:
    """targets ∝ beliefs^1.35 · P(what was said | class) · scales, where the scales keep the shares.

    Attributes:
        beliefs: [n, K] probabilities, at first the ordinary student's.
        log_evidence: [n, K] log P(what was said | class), which is 0 for a row without labels.
        weights: [n].
        shares: [K], the classes' shares. Left free, a class would swallow those that it resembles.
    """

    beliefs: np.ndarray
    log_evidence: np.ndarray
    weights: np.ndarray
    shares: np.ndarray

    def supervision(self) -> Supervision:
        """What the network learns from until the beliefs next move."""
        log_beliefs = np.log(self.beliefs + _SMALLEST_CHANCE)
        posterior = softmax(_SHARPNESS * log_beliefs + self.log_evidence, axis=1)
        posterior *= class_scales(
            posterior[:, None] + _SMALLEST_CHANCE,
            self.weights / self.weights.sum(),
            self.shares[None],
            np.ones((1, len(self.shares))),
            iterations=_BALANCING_ITERATIONS,
        )
        return Supervision(self.log_evidence, posterior / posterior.sum(1, keepdims=True))

    def follow(self, rows: np.ndarray, logits: np.ndarray) -> None:
        """Moves these rows' beliefs toward the network's [m, K] output on a view of each."""
        self.beliefs[rows] += _STEP * (softmax(logits, axis=1) - self.beliefs[rows])


def likely_shares(
    beliefs: np.ndarray, log_evidence: np.ndarray, weights: np.ndarray, assumed: np.ndarray
) -> np.ndarray:
    """[K] class shares, between the beliefs' and the assumed ones.

    An unsure model's shares are mostly its errors. So they count as far as it is sure, or as far as
    the labels prefer them by more than fitting K − 1 numbers explains (James and Stein's factor).
    """
    found = np.average(beliefs, 0, weights)
    by_found, by_assumed = (logsumexp(log_evidence, 1, b=each[None]) for each in (found, assumed))
    chance_gain = (len(assumed) - 1) / 2
    shown = 1 - chance_gain / max(float(weights @ (by_found - by_assumed)), chance_gain)
    trust = max(shown, float(np.average(beliefs.max(1), 0, weights)) ** 2)
    return trust * found + (1 - trust) * assumed
