"""How sure a model may be, where noisy labels alone cannot say."""

import math

import numpy as np
from scipy.special import softmax

_TEMPERATURES_TRIED = 16


def stability(scores: np.ndarray, least_real_share: float = 1.0) -> float:
    """The share of predictions that other labels would repeat, from [n, folds + 1, K] scores.

    Leaving one of F folds out moves a score 1/√(F − 1) as far as a fresh set of labels would.
    The scores hold such a move already, so only the rest of their variance is real. By default that
    is ignored; with a `least_real_share` of 0, the result is the agreement with endless labels.
    """
    scores = scores - scores.mean(2, keepdims=True)
    whole, folds = scores[:, -1:], scores.shape[1] - 1
    variance = np.square(whole).mean() + 1e-12
    # A fold's scores may be on another scale, so each is divided by its slope on the whole's.
    slopes = np.maximum((scores[:, :-1] * whole).mean((0, 2)) / variance, 0.1)
    chance = math.sqrt(folds - 1) * (scores[:, :-1] / slopes[:, None] - whole)
    real_share = max(least_real_share, 1 - np.square(chance).mean() / variance)
    redrawn = math.sqrt(real_share) * whole + chance
    return float(np.mean(redrawn.argmax(2) == whole.argmax(2)))


def inverse_temperature_for(
    confidence: float, logits: np.ndarray, lowest: float, highest: float
) -> float:
    """The factor on [n, K] logits that gives the predicted classes this mean probability.

    It is interpolated on a geometric grid from `lowest` to `highest`, and stays within them.
    """
    factors = np.geomspace(lowest, highest, _TEMPERATURES_TRIED)
    reached = [softmax(factor * logits, axis=1).max(1).mean() for factor in factors]
    return float(np.interp(confidence, reached, factors))
