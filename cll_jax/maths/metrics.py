"""Scores that need no true labels."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from cll_jax.maths.corrections import label_mean


def hit_rate(
    predictions: ArrayLike, labels: ArrayLike, num_classes: int, weights: ArrayLike | None = None
) -> jax.Array:
    """The share of complementary labels that equal their row's prediction; lower is better.

    `predictions` is [n] classes, and `labels` [n] indices or an [n, K] mask.
    """
    predicted = jax.nn.one_hot(jnp.asarray(predictions), num_classes)
    return label_mean(predicted, labels, weights=weights)


def share_interval(
    events: np.ndarray, weights: np.ndarray, risk: float
) -> tuple[float, float, float]:
    """The weighted share of [n] rows with an event, and the two ends of its interval.

    It is Clopper and Pearson's, on Kish's effective number of rows, and misses with probability
    `risk` at most.
    """
    from scipy.special import betaincinv

    rows, share = effective_rows(weights), float(np.average(events, weights=weights))
    hits, misses = rows * share, rows * (1 - share)
    low = betaincinv(hits, misses + 1, risk / 2) if hits > 0 else 0
    high = betaincinv(hits + 1, misses, 1 - risk / 2) if misses > 0 else 1
    return share, float(low), float(high)


def hit_interval(
    predictions: np.ndarray, mask: np.ndarray, weights: np.ndarray, risk: float
) -> tuple[float, float, float]:
    """The `hit_rate` h of an [n, K] mask, and the ends of its interval; every row has a label.

    A row's labels are not independent, since at most one of them is its prediction. So the
    interval is that of the share of rows that are hit, over the mean number of labels in a row.
    """
    size = float(np.average(mask.sum(1), weights=weights))
    share, low, high = share_interval(mask[np.arange(len(mask)), predictions], weights, risk)
    return share / size, low / size, high / size


def corrected_accuracy(
    predictions: np.ndarray, mask: np.ndarray, weights: np.ndarray, t_inv: np.ndarray, risk: float
) -> tuple[float, float, float]:
    """The mean of T⁻¹[label, prediction], unbiased for accuracy, and the ends of its interval.

    The interval is Agresti and Coull's for values between T⁻¹'s extremes: z²/2 rows are added at
    each, which stand in for rare large values that the sample may have missed.
    """
    from scipy.special import ndtri

    values = (mask * t_inv.T[predictions]).sum(1) / mask.sum(1)
    weights = weights * mask.sum(1)
    rows, z = effective_rows(weights), -ndtri(risk / 2)
    padded = np.append(values, [t_inv.min(), t_inv.max()])
    counts = np.append(rows * weights / weights.sum(), [z * z / 2] * 2)
    centre = np.average(padded, weights=counts)
    error = z * np.sqrt(np.average((padded - centre) ** 2, weights=counts) / counts.sum())
    return float(np.average(values, weights=weights)), float(centre - error), float(centre + error)


def effective_rows(weights: np.ndarray) -> float:
    """(Σw)²/Σw²: how many rows of equal weight would say as much."""
    weights = weights / weights.max()
    return float(weights.sum() ** 2 / (weights**2).sum())
