"""The labels that are kept from the deep student, and the calibration that rests on them."""

import dataclasses
import math

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, logsumexp, softmax

from cll_jax.auto.confidence import inverse_temperature_for
from cll_jax.auto.label_models.joint import LabelFit
from cll_jax.labels.statements import Labels
from cll_jax.training.crossfit import held_out_weights

# This many rows' labels are held out, as far as that is between these shares of them.
_WANTED_ROWS, _SHARES = 2500, (0.05, 0.2)
# A loss of this many standard errors comes by luck once in twenty times.
_CLEAR_LOSS = 1.645
_FACTORS = np.geomspace(0.1, 1.5, 48)
# The prior deviation of the logarithm of the inverse temperature.
_PRIOR_SCALE = 0.15
_MOST_SOFTENED = 0.5


def held_out_rows(labels: Labels, seed: int) -> np.ndarray:
    """Some of the labelled rows, in order. A group is never split, and one always stays behind."""
    labelled = labels.labelled_rows
    groups = labelled if labels.groups is None else labels.groups[labelled]
    distinct = np.random.default_rng(seed).permutation(np.unique(groups))
    count = math.ceil(np.clip(_WANTED_ROWS / len(distinct), *_SHARES) * len(distinct))
    return labelled[np.isin(groups, distinct[: min(count, len(distinct) - 1)])]


def without_labels_of(rows: np.ndarray, labels: Labels) -> Labels:
    """The same rows, of which these have become unlabelled."""
    said = labels.statements
    return dataclasses.replace(labels, statements=said.where(~np.isin(said.row, rows)))


@dataclasses.dataclass(frozen=True)
class Judge:
    """The m held-out rows' labels, and how labels were found to err without them."""

    labels: Labels
    label_fit: LabelFit

    def losses(self, log_p: np.ndarray) -> np.ndarray:
        """[m] −log P(labels | x), from [m, K] log-probabilities."""
        evidence = self.label_fit.log_evidence(self.labels)
        return -held_out_weights(self.labels) * logsumexp(log_p + evidence, axis=1)

    def is_clearly_worse(self, log_p: np.ndarray, rival: np.ndarray) -> bool:
        """Whether the labels are less likely under `log_p` than under the rival, beyond luck."""
        excess = self.losses(log_p) - self.losses(rival)
        return bool(excess.mean() > _CLEAR_LOSS * excess.std() / math.sqrt(len(excess)))

    def inverse_temperature(self, log_p: np.ndarray, expected: float) -> float:
        """The factor under which the labels are likeliest, with a prior around `expected`.

        As for the ordinary student, it is then lowered for errors that the labels cannot show.
        """

        def cost(log_factor: float) -> float:
            penalty = ((log_factor - math.log(expected)) / _PRIOR_SCALE) ** 2 / 2
            return self.losses(log_softmax(math.exp(log_factor) * log_p, axis=1)).sum() + penalty

        factor = math.exp(minimize_scalar(cost, bounds=(-3, 2), options={"xatol": 0.01}).x)
        if hidden := sum(model.hidden_errors(self.labels) for model in self.label_fit.models):
            doubt = 1 - softmax(factor * log_p, axis=1).max(1).mean()
            confidence = 1 - (1 + hidden) * doubt
            factor *= inverse_temperature_for(confidence, factor * log_p, _MOST_SOFTENED, 1)
        return factor


def expected_inverse_temperature(log_p: np.ndarray, ordinary: np.ndarray) -> float:
    """The factor on [n, K] `log_p` that agrees with the ordinary student's probabilities.

    That student is calibrated, so its mean confidence is how often it is right. A model that knows
    more, and is calibrated too, must give its predictions the same mean probability. This needs no
    labels, and noisy ones say almost nothing about a temperature.
    """
    predicted = np.arange(len(ordinary)), ordinary.argmax(1)
    granted = [softmax(factor * log_p, axis=1)[predicted].mean() for factor in _FACTORS]
    return float(np.interp(ordinary.max(1).mean(), np.maximum.accumulate(granted), _FACTORS))
