"""Labels averaged over random walks: among similar rows, the true class is named least.

Columns that say nothing of the class make strangers look alike, so a second graph weighs each by
its relevance: the share of the variance in the earlier blend's probabilities that it explains.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from cll_jax._base.notices import OnProgress
from cll_jax.auto.blend import Blend
from cll_jax.auto.features.graph import Graph, build_graph, side_by_side, walk
from cll_jax.auto.numerics import sample_rows
from cll_jax.auto.problem import Problem, Proposal, standardised

_SAMPLE_ROWS = 10_000


def propose_pooled(
    problem: Problem, earlier: Blend | None, on_progress: OnProgress
) -> Iterator[Proposal]:
    """Pˡ·signal for each graph's walk P and each length l. The graphs share the prior weight."""
    if problem.label_share:
        for graph in problem.graphs:
            weight = problem.label_share / len(problem.graphs)
            yield from pool(problem, graph, weight, "the labels of similar rows")


def pool(problem: Problem, graph: Graph, weight: float, description: str) -> Iterator[Proposal]:
    """A proposal for each length of walk, at `weight` times the tuning's weight for it."""
    values, walked, tuning = problem.signal, 0, problem.tuning
    longest = len(values) / tuning.rows_per_walk_step
    # The shortest walk is taken however few the rows are.
    walks = [pair for pair in tuning.walk_weights if pair[0] <= longest] or tuning.walk_weights[:1]
    for length, share in walks:
        values, walked = walk(graph, values, length - walked), length
        yield Proposal(description, standardised(values), weight * share, graph=graph)


def propose_relevant(
    problem: Problem, earlier: Blend | None, on_progress: OnProgress
) -> Iterator[Proposal]:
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
