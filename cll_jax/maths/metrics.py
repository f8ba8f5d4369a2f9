"""Scores that need no true labels, and their confidence intervals.

`risk` is always the chance that an interval misses: 0.05 gives a 95% interval.
"""

import jax
import jax.numpy as jnp
import numpy as np

from cll_jax.maths.arguments import ArrayLike
from cll_jax.maths.corrections import label_mean
from cll_jax.maths.counts import LabelsLike


def hit_rate(
    predictions: ArrayLike, labels: LabelsLike, num_classes: int, weights: ArrayLike | None = None
) -> jax.Array:
    """Returns the share of complementary labels that equal their row's prediction; lower is better.

    `predictions` is `[n]` classes, and `labels` has any form that `label_mean` takes.
    """
    predicted = jax.nn.one_hot(jnp.asarray(predictions), num_classes)
    return label_mean(predicted, labels, weights=weights)


def brier_score(
    chances: ArrayLike, labels: LabelsLike, weights: ArrayLike | None = None
) -> jax.Array:
    """Returns the mean of ‖q − e_label‖², where `[n, K]` `chances` has each label's probability q.

    The true chances minimise it, as they do the likelihood's loss. But it stays within 0 and 2, so
    neither fitted noise nor one confident mistake can rule it.
    """
    chances = jnp.asarray(chances)
    errors = jnp.sum(chances**2, -1, keepdims=True) - 2 * chances + 1
    return label_mean(errors, labels, weights=weights)


def share_interval(
    events: np.ndarray, weights: np.ndarray, risk: float
) -> tuple[float, float, float]:
    """Returns the weighted share of the rows that have an event, and the two ends of its interval.

    The interval is Clopper and Pearson's, on Kish's effective number of rows.
    """
    from scipy.special import betaincinv

    rows, share = effective_rows(weights), float(np.average(events, weights=weights))
    hits, misses = rows * share, rows * (1 - share)
    low = betaincinv(hits, misses + 1, risk / 2) if hits > 0 else 0
    high = betaincinv(hits + 1, misses, 1 - risk / 2) if misses > 0 else 1
    return share, float(low), float(high)


def corrected_accuracy(
    predictions: np.ndarray, mask: np.ndarray, weights: np.ndarray, t_inv: np.ndarray, risk: float
) -> tuple[float, float, float]:
    """Returns an unbiased estimate of accuracy, and the two ends of its interval.

    The estimate is the mean of T⁻¹[label, prediction]. The interval is Agresti and Coull's, for
    values between the least and the greatest entry of T⁻¹. It adds z²/2 rows at each of these,
    which stand in for rare large values that the sample may have missed.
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
    """Returns Kish's (Σw)²/Σw²: how many rows of equal weight would say as much."""
    weights = weights / weights.max()
    return float(weights.sum() ** 2 / (weights**2).sum())
