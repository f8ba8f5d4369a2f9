"""Significance tests: are the labels biased, was anything learned, and are the classes unequal?

The first two take `[n]` held-out predictions and an `[n, K]` mask of labels. All run on the host.
"""

import numpy as np
from scipy.special import betainc, gammaincc, xlogy

from cll_jax.maths.metrics import effective_rows

# Equal classes are taken for unequal ones at most this often, and only beyond this deviation as a
# share of the mean. The shares must then explain all but this part of the counts' departure.
_SHARES_LEVEL, _LEAST_INEQUALITY, _MOST_MISFIT = 0.001, 0.3, 0.1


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


def unequal_shares(counts: np.ndarray, t_hat: np.ndarray) -> np.ndarray | None:
    """The class shares π under which `[K]` label counts are likeliest, if they are clearly unequal.

    The labels' shares are πT̂. The result is None if equal classes fit the counts nearly as well, or
    if no shares fit them: then the labels are biased, or noisy in a way that favours some.
    """
    from scipy import optimize, stats
    from scipy.special import softmax

    size, total = len(t_hat), counts.sum()
    equal, seen = np.full(size, 1 / size), counts > 0

    def deviance(shares: np.ndarray) -> float:
        expected = np.maximum(total * shares @ t_hat, 1e-12)
        return 2 * counts[seen] @ np.log(counts[seen] / expected[seen])

    if not total or stats.chi2.sf(deviance(equal), size - 1) > _SHARES_LEVEL:
        return None

    def cost(logits: np.ndarray) -> tuple[float, np.ndarray]:
        # Half a row of each class keeps every share above 0.
        shares = softmax(logits)
        posterior = shares * (t_hat @ (counts / np.maximum(shares @ t_hat, 1e-12))) + 0.5
        return deviance(shares) / 2 - np.log(shares).sum() / 2, shares * posterior.sum() - posterior

    shares = softmax(optimize.minimize(cost, np.zeros(size), jac=True, method="L-BFGS-B").x)
    nearest = optimize.nnls(np.vstack([t_hat.T, np.ones(size)]), np.append(counts / total, 1))[0]
    misfit = deviance(nearest / nearest.sum())
    fits = misfit < min(_MOST_MISFIT * deviance(equal), stats.chi2.isf(_SHARES_LEVEL, size / 2))
    return shares if fits and size * shares.std() > _LEAST_INEQUALITY else None
