"""Two significance tests on held-out predictions: are the labels biased, and was anything learned?

Both take `[n]` predicted classes and an `[n, K]` mask of labels, and run on the host.
"""

import numpy as np
from scipy.special import betainc, gammaincc, xlogy

from cll_jax.maths.metrics import effective_rows


def count_table(predictions: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Sums the `[n, K]` values over the rows that are predicted as each class, `[K, K]`."""
    num_classes = values.shape[1]
    table = np.zeros((num_classes, num_classes))
    np.add.at(table, predictions, values)
    return table


def bias_test(
    predictions: np.ndarray, mask: np.ndarray, t_hat: np.ndarray
) -> tuple[float, int | None, int]:
    """Tests whether some label is more common than T̂ allows.

    Whatever the classes of a group of rows, label j is at most max_y T̂[y, j] of its labels, which
    is 1/(K − 1) for uniform labels. The groups are the rows of each predicted class, and all rows.
    A model's own errors only lower a count, so they raise no alarm.

    Returns:
        The p-value of labels drawn from T̂; then the predicted class and the label whose count
        departs most. That class is None for the group of all rows.
    """
    num_classes = len(t_hat)

    def by_group(values: np.ndarray) -> np.ndarray:
        table = count_table(predictions, values)
        return np.vstack([table, table.sum(0)])

    largest_share = np.maximum(t_hat.max(0), 1 / num_classes)
    largest_chance = np.minimum(mask.sum(1, keepdims=True) * largest_share, 1)
    observed, allowed, rows = by_group(mask), by_group(largest_chance), by_group(np.ones_like(mask))
    over = observed > allowed

    # A large excess in one cell shows in its binomial tail, with Bonferroni's correction.
    tails = np.ones_like(observed)
    tails[over] = _binomial_tail(observed[over], rows[over], allowed[over] / rows[over])
    p_one_cell = tails.size * tails.min()

    # A slight excess in many cells shows in the sum of their Poisson deviances. Without bias each
    # cell adds a mean of 1/2 and a variance of 5/4, and a gamma distribution is matched to those.
    deviance = np.zeros_like(observed)
    excess = observed[over] - allowed[over]
    deviance[over] = 2 * (xlogy(observed[over], observed[over] / allowed[over]) - excess)
    p_many_cells = gammaincc(num_classes**2 / 5, deviance[:-1].sum() / 2.5)

    group, label = map(int, np.unravel_index(deviance.argmax(), deviance.shape))
    p_value = min(1.0, 2 * p_one_cell, 2 * p_many_cells)
    return float(p_value), None if group == num_classes else group, label


def chance_test(
    predictions: np.ndarray, mask: np.ndarray, weights: np.ndarray, true_labels: bool = False
) -> float:
    """Returns the p-value of predictions that have nothing to do with the rows' labels.

    A model that has learned meets complementary labels less often than shuffled predictions would,
    and true labels more often. Always guessing the commonest class does neither.
    """
    if not len(mask):
        return 1.0
    label_shares = weights @ mask / (weights @ mask.sum(1))
    hits = mask[np.arange(len(mask)), predictions]
    shuffled_hits = np.minimum(mask.sum(1) * label_shares[predictions], 1)
    success = np.average(hits, weights=weights)
    chance = np.average(shuffled_hits, weights=weights)
    if not true_labels:
        success, chance = 1 - success, 1 - chance
    if not success > chance:
        return 1.0
    rows = effective_rows(weights)
    return float(_binomial_tail(rows * success, rows, chance))


def _binomial_tail(
    successes: np.ndarray | float, trials: np.ndarray | float, probability: np.ndarray | float
) -> np.ndarray:
    """Returns the chance of at least so many successes. The counts need not be whole."""
    return betainc(successes, trials - successes + 1, probability)
