"""Two significance tests on held-out predictions: are the labels biased, and was anything learned?

Both take [n] predictions and an [n, K] mask of labels, and count rows.
"""

import numpy as np
from scipy.special import betainc, gammaincc, xlogy

from cll_jax.maths.metrics import effective_rows


def count_table(predictions: np.ndarray, values: np.ndarray) -> np.ndarray:
    """[K, K]: the sum of the [n, K] `values` over the rows predicted as each class."""
    table = np.zeros((values.shape[1],) * 2)
    np.add.at(table, predictions, values)
    return table


def bias_test(
    predictions: np.ndarray, mask: np.ndarray, t_hat: np.ndarray
) -> tuple[float, int | None, int]:
    """The p-value of labels drawn from T̂, and the predicted class and label that depart most.

    Whatever the classes of a group of rows, label j is at most max_y T̂[y, j] of its labels, which
    is 1/(K − 1) for uniform labels. The groups are all rows (class None) and each predicted class.
    For a good model the off-diagonal is then flat; a model's own errors only lower a cell, so they
    raise no alarm.
    """
    size = len(t_hat)
    cap = np.maximum(t_hat.max(0), 1 / size)
    most = np.minimum(mask.sum(1, keepdims=True) * cap, 1)
    tables = (count_table(predictions, values) for values in (mask, most, np.ones_like(mask)))
    seen, allowed, rows = (np.vstack([table, table.sum(0)]) for table in tables)
    over = seen > allowed
    tails, share = np.ones_like(seen), allowed[over] / rows[over]
    tails[over] = betainc(seen[over], rows[over] - seen[over] + 1, share)  # P(binomial ≥ seen)
    deviance = np.zeros_like(seen)
    deviance[over] = 2 * (xlogy(seen[over], seen[over] / allowed[over]) - (seen - allowed)[over])
    # A slight excess in many cells: without bias each adds a mean of 1/2 and a variance of 5/4.
    diffuse = gammaincc(size * size / 5, deviance[:-1].sum() / 2.5)
    group, label = map(int, np.unravel_index(deviance.argmax(), seen.shape))
    p_value = min(1.0, 2 * tails.size * tails.min(), 2 * diffuse)
    return float(p_value), None if group == size else group, label


def chance_test(
    predictions: np.ndarray, mask: np.ndarray, weights: np.ndarray, true_labels: bool = False
) -> float:
    """The p-value of predictions that have nothing to do with the rows' labels.

    A model that has learned meets complementary labels less often than shuffled predictions would,
    and true labels more often. Always guessing the commonest class does neither.
    """
    if not len(mask):
        return 1.0
    frequencies = weights @ mask / (weights @ mask.sum(1))
    shuffled = np.minimum(mask.sum(1) * frequencies[predictions], 1)
    met = mask[np.arange(len(mask)), predictions]
    seen, chance = (np.average(values, weights=weights) for values in (met, shuffled))
    if not true_labels:
        seen, chance = 1 - seen, 1 - chance
    rows = effective_rows(weights)
    return float(betainc(rows * seen, rows * (1 - seen) + 1, chance)) if seen > chance else 1.0
