"""Sinkhorn's scaling, which makes rows' probabilities add up to given class shares."""

import numpy as np


def class_scales(
    probabilities: np.ndarray,
    weights: np.ndarray,
    shares: np.ndarray,
    start: np.ndarray,
    *,
    hold: float = 1.0,
    iterations: int,
) -> np.ndarray:
    """Factors s such that the rows' probabilities ∝ p·s have the weighted mean `shares`.

    Args:
        probabilities: [n, F, K] positive values, for F problems at once.
        weights: [n], with a sum of 1.
        shares: [F, K].
        start: [F, K], the factors to iterate from.
        hold: with an exponent below 1, the classes move only part of the way to their shares.
        iterations: how often rows and classes are normalised in turn.
    """
    by_fold = np.ascontiguousarray(probabilities.transpose(1, 2, 0), np.float32)
    weights, shares, scales = (np.asarray(each, np.float32) for each in (weights, shares, start))
    for _ in range(iterations):
        row_totals = (scales[:, None] @ by_fold)[:, 0]
        class_totals = (by_fold @ (weights / row_totals)[..., None])[..., 0]
        scales = (shares / class_totals) ** np.float32(hold)
    return scales
