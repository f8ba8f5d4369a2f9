"""How sure a model may be, where noisy labels alone cannot say."""

import math

import numpy as np
from scipy.special import softmax


def stability(scores: np.ndarray) -> float:
    """The share of predictions that fresh labels would repeat, from [n, folds + 1, K] scores.

    Leaving one of F folds out moves a score 1/√(F − 1) as far as a fresh set of labels would.
    """
    whole = scores[:, -1:]
    redrawn = whole + math.sqrt(scores.shape[1] - 2) * (scores[:, :-1] - whole)
    return float(np.mean(redrawn.argmax(2) == whole.argmax(2)))


def factor_for(confidence: float, logits: np.ndarray, factors: np.ndarray) -> float:
    """The factor on [n, K] logits that gives the predicted classes this mean probability.

    It is interpolated between the rising `factors`, and stays within them.
    """
    reached = [softmax(factor * logits, axis=1).max(1).mean() for factor in factors]
    return float(np.interp(confidence, reached, factors))
