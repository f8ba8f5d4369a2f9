"""Drawing labels from true classes: by a matrix, and by noise that one matrix cannot describe.

The chances are worked out in float64.
"""

import math

import jax
import numpy as np
from scipy.stats import rankdata

from cll_jax.inputs.rows import Rows
from cll_jax.maths.arguments import Array
from cll_jax.maths.counts import NO_LABEL
from cll_jax.maths.sampling import draw_label_sets, sample_label_sets

_sample_label_sets = jax.jit(sample_label_sets, static_argnums=3)
_draw_label_sets = jax.jit(draw_label_sets, static_argnums=2)

# With standardised scores times this, a row's likeliest wrong class has most of its chance.
_INVERSE_TEMPERATURE = 3.0
_BATCH = 1024


def draw_labels(key: Array, classes: np.ndarray, transition: np.ndarray, count: int) -> np.ndarray:
    """An [n, K] mask of `count` different labels for each of the [n] classes, and none for −1."""
    known = classes != NO_LABEL
    drawn = _sample_label_sets(key, np.where(known, classes, 0), np.float32(transition), count)
    return np.asarray(drawn) & known[:, None]


def draw_labels_by_row(key: Array, chances: np.ndarray, count: int) -> np.ndarray:
    """Draws as `draw_labels` does, by each row's own [n, K] chances. Zeros give no label."""
    return np.asarray(_draw_label_sets(key, np.float32(chances), count))


def through(chances: np.ndarray, matrices: np.ndarray) -> np.ndarray:
    """Takes `[n, K]` chances through one `[K, K]` matrix, or each row through its own of n."""
    if matrices.ndim == 2:
        return chances @ matrices
    return np.einsum("ni,nij->nj", chances, matrices, dtype=np.float64)


def mean_by_class(chances: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """The `[K, K]` matrix of each class's mean row. A class without any gets uniform labels."""
    size = chances.shape[1]
    sums = np.zeros((size, size))
    np.add.at(sums, classes, chances)
    sums = np.where(sums.any(1, keepdims=True), sums, 1 - np.eye(size))
    return sums / sums.sum(1, keepdims=True)


def confusions(
    generator: np.random.Generator, inputs: Rows, classes: np.ndarray, size: int, rate: float
) -> np.ndarray:
    """The `[n, K]` chances that each row is taken for each class, as a function of its inputs.

    Each class projects its rows on K random directions, as in Xia et al. (2020), "Part-dependent
    Label Noise". A softmax of the other classes' projections shares out the chance of a mistake.
    Xia et al. draw that chance at random. Here it rises evenly with the rank of the class's own
    projection, so it too depends on the input, and its mean in each class is exactly `rate`.
    """
    chances = np.zeros((len(classes), size))
    for true_class in np.unique(classes):
        (rows,) = np.nonzero(classes == true_class)
        scores = _projections(generator, inputs.select(rows), size)
        centred_ranks = (2 * rankdata(scores[:, true_class]) - 1) / len(rows) - 1
        mistaken = rate + min(rate, 1 - rate) * centred_ranks
        scores[:, true_class] = -np.inf
        shares = np.exp(_INVERSE_TEMPERATURE * (scores - scores.max(1, keepdims=True)))
        chances[rows] = shares * (mistaken / shares.sum(1))[:, None]
        chances[rows, true_class] = 1 - mistaken
    return chances


def candidate_sets(
    generator: np.random.Generator, is_true: np.ndarray, rate: float, miss_rate: float
) -> np.ndarray:
    """An `[n, K]` mask that holds each wrong class with chance `rate`, and is never empty.

    The true class, which the mask `is_true` marks, is left out with chance `miss_rate`. A set that
    is then empty gets one random wrong class.
    """
    draws = generator.random(is_true.shape)
    is_candidate = np.where(is_true, draws >= miss_rate, draws < rate)
    (empty,) = np.nonzero(~is_candidate.any(1))
    is_candidate[empty, np.where(is_true, np.inf, draws)[empty].argmin(1)] = True
    return is_candidate


def candidate_sets_of_size(
    generator: np.random.Generator, is_true: np.ndarray, size: int, miss_rate: float
) -> np.ndarray:
    """As `candidate_sets`, but each set has exactly `size` classes."""
    ranks = generator.random(is_true.shape)
    ranks[is_true] = np.where(generator.random(len(ranks)) < miss_rate, np.inf, -np.inf)
    return ranks.argsort(1).argsort(1) < size


def candidates_matrix(size: int, rate: float, miss_rate: float) -> np.ndarray:
    """For each true class, each class's share of the labels that `candidate_sets` leave."""
    is_refilled = miss_rate * (1 - rate) ** (size - 1)
    counts = np.where(np.eye(size), miss_rate, 1 - rate - is_refilled / (size - 1))
    return counts / counts.sum(1, keepdims=True)


def inner_products(inputs: Rows, rows: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Those of `[m]` rows with `[v, d]` vectors, `[m, v]`."""
    batches = np.split(rows, range(_BATCH, len(rows), _BATCH))
    return np.concatenate([inputs[part].reshape(len(part), -1) @ vectors.T for part in batches])


def _projections(generator: np.random.Generator, inputs: Rows, count: int) -> np.ndarray:
    """The rows' standardised projections on random directions, `[rows, count]`."""
    directions = generator.normal(size=(math.prod(inputs.shape[1:]), count))
    scores = inner_products(inputs, np.arange(len(inputs)), directions.T)
    # Equal rows have to tie, though a product's last bits depend on a row's place in its batch.
    scores = scores.astype(np.float32).astype(np.float64)
    spread = scores.std(0)
    return (scores - scores.mean(0)) / np.where(spread > 0, spread, 1)
