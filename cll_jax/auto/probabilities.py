"""The softmax and Bayes' rule in float32, for the loops in which `auto` spends its time.

NumPy reduces slowly along a short last axis, so those loops keep the classes on an earlier one.
"""

import numpy as np

# Smaller probabilities would become denormal numbers, on which processors are very slow.
_LOWEST_LOGIT = np.float32(-30)


def relative_chances(logs: np.ndarray, axis: int) -> np.ndarray:
    """exp(logs), scaled so that the largest along the axis is 1, and never 0."""
    chances = logs - logs.max(axis, keepdims=True)
    return np.exp(np.maximum(chances, _LOWEST_LOGIT, out=chances), out=chances)


def softmax(logits: np.ndarray, axis: int) -> np.ndarray:
    p = relative_chances(logits, axis)
    p /= p.sum(axis, keepdims=True)
    return p


def given_labels(p: np.ndarray, chances: np.ndarray, axis: int) -> tuple[np.ndarray, np.ndarray]:
    """The posterior ∝ p·chances, and the labels' likelihood Σ p·chances, without that axis.

    The gradient of the likelihood's logarithm in the logits of p is the posterior less p.
    """
    joint = p * chances
    likelihood = joint.sum(axis, keepdims=True)
    joint /= likelihood
    return joint, likelihood.squeeze(axis)
