"""The labels that are kept from the deep student, and the calibration that rests on them."""

import dataclasses
import math

import numpy as np
from scipy.special import softmax

from cll_jax.labels.statements import Labels

# This many rows' labels are held out, as far as that is between these shares of them.
_WANTED_ROWS, _SHARES = 2500, (0.05, 0.2)
# A loss of this many standard errors comes by luck once in twenty times.
_CLEAR_LOSS = 1.645
_FACTORS = np.geomspace(0.1, 1.5, 48)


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


def is_clearly_worse(losses: np.ndarray, rival: np.ndarray) -> bool:
    """Whether the held-out rows' losses exceed a rival's beyond luck."""
    excess = losses - rival
    return bool(excess.mean() > _CLEAR_LOSS * excess.std() / math.sqrt(len(excess)))


def expected_inverse_temperature(log_p: np.ndarray, ordinary: np.ndarray) -> float:
    """The factor on [n, K] `log_p` that agrees with the ordinary student's probabilities.

    That student is calibrated, so its mean confidence is how often it is right. A model that knows
    more, and is calibrated too, must give its predictions the same mean probability. This needs no
    labels, and noisy ones say almost nothing about a temperature.
    """
    predicted = np.arange(len(ordinary)), ordinary.argmax(1)
    granted = [softmax(factor * log_p, axis=1)[predicted].mean() for factor in _FACTORS]
    return float(np.interp(ordinary.max(1).mean(), np.maximum.accumulate(granted), _FACTORS))
