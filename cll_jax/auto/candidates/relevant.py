"""Labels pooled again, over a graph in which each column counts as much as it matters.

Columns that say nothing of the class make strangers look alike. A column's relevance is the share
of the variance in the earlier blend's probabilities that it explains alone.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from cll_jax._base.progress import Progress
from cll_jax.auto.blend import Blend
from cll_jax.auto.candidates.pooled import pool
from cll_jax.auto.features.graph import build_graph, side_by_side
from cll_jax.auto.problem import Problem, Proposal
from cll_jax.auto.sampling import sample_rows

_SAMPLE_ROWS = 10_000


def propose(problem: Problem, earlier: Blend | None, on_progress: Progress) -> Iterator[Proposal]:
    """Each fold has a graph of its own, unless leaving its labels out hardly changes the scales."""
    assert earlier is not None
    if len(problem.columns) < 2 or not problem.label_share:
        return
    tuning, x = problem.tuning, problem.features[:, problem.columns]
    rows = sample_rows(len(x), _SAMPLE_ROWS)
    explained = explained_variance(x[rows], earlier.probabilities()[rows], tuning.relevance_bins)
    scales = np.float32(explained + 1e-12) ** tuning.relevance_power
    scales /= np.linalg.norm(scales, axis=1, keepdims=True)
    if np.linalg.norm(scales - scales[-1], axis=1).max() < tuning.shared_scales:
        graph = build_graph(x * scales[-1], tuning)
    else:
        graph = side_by_side([build_graph(x * of_fold, tuning) for of_fold in scales])
    weight = tuning.relevant_weight * problem.label_share
    yield from pool(problem, graph, weight, "the labels of rows alike in the columns that matter")


def explained_variance(x: np.ndarray, values: np.ndarray, bins: int) -> np.ndarray:
    """[F, d], the share of the variance of [n, F, K] values that lies between a column's bins."""
    rows, width = x.shape
    centred = values - values.mean(0)
    edges = np.quantile(x, np.arange(1, bins) / bins, axis=0)[:, None]
    # A value that is itself an edge gets a bin of its own, so a rare flag is not lost in the rest.
    bin_of = (x > edges).sum(0) + (x >= edges).sum(0) + 2 * bins * np.arange(width)
    entries = np.ones(x.size, np.float32), bin_of.ravel(), np.arange(rows + 1) * width
    members = sparse.csc_array(entries, shape=(2 * bins * width, rows))
    sums = (members @ centred.reshape(rows, -1)).reshape(-1, *values.shape[1:])
    between = np.square(sums).sum(2) / np.maximum(members.sum(1), 1)[:, None]
    return (
        between.reshape(width, 2 * bins, -1).sum(1) / (np.square(centred).sum((0, 2)) + 1e-30)
    ).T
