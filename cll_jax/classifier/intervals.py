"""Accuracy with its interval, from each kind of label that can measure it.

These functions take `[n]` predicted classes and the `Labels` of the same rows. They do not ask
whether the labels are fit to measure by. `risk` is the chance that the interval misses, and a group
of rows counts once.
"""

import numpy as np

from cll_jax.classifier.figures import RISK, Estimate
from cll_jax.labels.statements import Labels
from cll_jax.maths import metrics
from cll_jax.maths.transition import uniform_matrix


def by_classes(predictions: np.ndarray, labels: Labels, risk: float = RISK) -> Estimate:
    """The share of predictions that agree with their row's "yes" statements."""
    said = labels.statements.where(labels.statements.yes)
    return share_of_rows(said.label == predictions[said.row], said.row, labels, risk)


def by_denials(predictions: np.ndarray, labels: Labels, risk: float, t_hat: np.ndarray) -> Estimate:
    """The accuracy that complementary labels imply, if they follow `t_hat` without mistakes.

    For uniform labels it is 1 − (K − 1)·`hit_rate`, and otherwise the mean of
    T̂⁻¹[label, prediction]. Random mistakes move it towards 1/K.
    """
    if is_uniform(t_hat):
        return _one_minus(hit_rate(predictions, labels, risk), times=len(t_hat) - 1).clipped()
    rows = one_of_each_group(np.flatnonzero(labels.counts.any(1)), labels)
    sample = predictions[rows], labels.counts[rows] > 0, labels.weights[rows]
    return Estimate(*metrics.corrected_accuracy(*sample, np.linalg.inv(t_hat), risk)).clipped()


def wrong_labels(
    predictions: np.ndarray, labels: Labels, risk: float, t_hat: np.ndarray
) -> Estimate:
    """An upper bound on the share of complementary labels that name their row's class."""
    # A wrong prediction hides a wrong label only if T̂ names a row's own class more than another.
    hidden_per_error = max(0, (np.diag(t_hat)[:, None] - t_hat).max())
    errors = _one_minus(by_denials(predictions, labels, risk, t_hat))
    hits = hit_rate(predictions, labels, risk)
    return Estimate(*(np.array(hits) + hidden_per_error * np.array(errors))).clipped()


def hit_rate(predictions: np.ndarray, labels: Labels, risk: float) -> Estimate:
    """The share of complementary labels that equal their row's prediction.

    A row's labels are not independent, since at most one of them is its prediction. So the interval
    is that of the share of rows that are hit, divided by the mean number of labels in a row.
    """
    sizes = np.count_nonzero(labels.counts, axis=1)
    rows = np.flatnonzero(sizes)
    hit_rows = share_of_rows(labels.counts[rows, predictions[rows]] > 0, rows, labels, risk)
    size, weights = _by_group(sizes[rows], rows, labels)
    return Estimate(*(np.array(hit_rows) / np.average(size, weights=weights)).tolist())


def with_random_mistakes(estimate: Estimate, classes: int) -> Estimate:
    """Widens a result of `by_classes` or `by_denials` for any number of random mistakes.

    They move the figure from the accuracy towards 1/K. So there is no upper limit, and the low end
    stands only if it is above 1/K.
    """
    return Estimate(estimate.value, estimate.low if estimate.low > 1 / classes else 0.0, 1.0)


def one_of_each_group(rows: np.ndarray, labels: Labels) -> np.ndarray:
    """Of these rows, a random one of each group, so that those kept are independent."""
    if labels.groups is None:
        return rows
    shuffled = np.random.default_rng(0).permutation(rows)
    return np.sort(shuffled[np.unique(labels.groups[shuffled], return_index=True)[1]])


def is_uniform(t_hat: np.ndarray) -> bool:
    """Whether the matrix is uniform, up to the rounding of one that was typed."""
    return bool(np.allclose(t_hat, uniform_matrix(len(t_hat)), atol=1e-4))


def share_of_rows(values: np.ndarray, rows: np.ndarray, labels: Labels, risk: float) -> Estimate:
    """The mean of `[m]` values from 0 to 1, each of which is about the row at its position."""
    return Estimate(*metrics.share_interval(*_by_group(values, rows, labels), risk))


def _by_group(
    values: np.ndarray, rows: np.ndarray, labels: Labels
) -> tuple[np.ndarray, np.ndarray]:
    """Each group's mean value and mean weight. Without groups, each row is one."""
    _, group = np.unique(rows if labels.groups is None else labels.groups[rows], False, True)
    weights = labels.weights[rows]
    totals = np.bincount(group, weights)
    return np.bincount(group, weights * values) / totals, totals / np.bincount(group)


def _one_minus(share: Estimate, times: float = 1) -> Estimate:
    """1 − times·share, for which the ends of the interval change places."""
    return Estimate(1 - times * share.value, 1 - times * share.high, 1 - times * share.low)
