"""A random walk between similar rows, and what it does to values on the rows."""

import math
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.polynomial import chebyshev
from scipy import sparse

from cll_jax.auto.features.neighbours import nearest_neighbours
from cll_jax.auto.tuning import Tuning

# The walk's [n, n] matrix P, so that P @ values is each row's mean over its neighbours.
Graph: TypeAlias = sparse.csr_array

# This many terms of a Chebyshev series, times the root of a walk's length, give it closely.
_TERMS_PER_ROOT = 3.2


def neighbour_edges(
    points: np.ndarray, neighbours: int, rows_per_neighbour: int, dtype: type = np.float64
) -> sparse.csr_array:
    """Joins each of the [n, d] points to its nearest, with weight 1/rank from either end."""
    rows = len(points)
    count = min(neighbours, max(1, rows // rows_per_neighbour))
    weights = np.tile(1 / np.arange(1, count + 1, dtype=dtype), rows)
    entries = weights, nearest_neighbours(points, count).ravel(), np.arange(rows + 1) * count
    directed = sparse.csr_array(entries, shape=(rows, rows))
    return directed + directed.T


def build_graph(points: np.ndarray, tuning: Tuning) -> Graph:
    """The walk along the edges between the [n, d] points and their nearest."""
    edges = neighbour_edges(points, tuning.neighbours, tuning.rows_per_neighbour)
    # An edge stays only if both its ends have room: P is then reversible, with real eigenvalues.
    strong = edges.copy()
    strong.data = (_ranks(edges) < tuning.most_edges).astype(float)
    edges = edges.multiply(strong).multiply(strong.T).tocsr()
    edges.eliminate_zeros()
    # A row that has lost all its edges stays in place.
    edges += sparse.diags_array((edges.sum(1) == 0).astype(float))
    return Graph(sparse.diags_array(1 / edges.sum(1)) @ edges, dtype=np.float32)


def side_by_side(graphs: Sequence[Graph]) -> Graph:
    """One graph for [n, F, ...] values, in which each of the F parts walks on its own."""
    order = np.arange(len(graphs) * graphs[0].shape[0]).reshape(len(graphs), -1).T.ravel()
    return Graph(sparse.block_diag(graphs, "csr"))[order][:, order]


def walk(graph: Graph, values: np.ndarray, length: int) -> np.ndarray:
    """P^length @ values, for [n, ...] values.

    It sums a Chebyshev series, by T_k = 2P·T_(k−1) − T_(k−2), and so takes only 3√length steps.
    """
    series = chebyshev.chebpow([0, 1], length, maxpower=None).astype(np.float32)
    before = values.reshape(graph.shape[0], -1)
    term, doubled = graph @ before, 2 * graph
    total = series[0] * before + series[1] * term
    for coefficient in series[2 : math.ceil(_TERMS_PER_ROOT * math.sqrt(length)) + 1]:
        following = doubled @ term
        following -= before
        before, term = term, following
        if coefficient:
            total += coefficient * term
    return total.reshape(values.shape)


def steps(graph: Graph, values: np.ndarray, count: int) -> np.ndarray:
    """P^count @ values, step by step, so that probabilities stay probabilities."""
    flat = values.reshape(graph.shape[0], -1)
    for _ in range(count):
        flat = graph @ flat
    return flat.reshape(values.shape)


def _ranks(matrix: sparse.csr_array) -> np.ndarray:
    """Each stored entry's rank within its row, the largest first."""
    rows = matrix.tocoo().row
    ranks = np.empty(matrix.nnz, np.int64)
    ranks[np.lexsort((-matrix.data, rows))] = np.arange(matrix.nnz) - matrix.indptr[rows]
    return ranks
