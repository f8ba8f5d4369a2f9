"""A random walk between similar rows, and what it does to values on the rows."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpy.polynomial import chebyshev
from scipy import sparse

from cll_jax.auto.features.neighbours import nearest_neighbours
from cll_jax.auto.tuning import Tuning
from cll_jax.training.padding import padded_size

# This many terms of a Chebyshev series, times the root of a walk's length, give it closely.
_TERMS_PER_ROOT = 3.2
# A series is padded to at least this many coefficients, so that one program serves all lengths.
_PADDED_TERMS = 64


class Graph(NamedTuple):
    """The walk's matrix P, by rows. Rows beyond the real ones are padding, and stay in place.

    Attributes:
        neighbours: [N, edges], the rows that each row can move to.
        chances: [N, edges], the probability of each move.
    """

    neighbours: jax.Array
    chances: jax.Array


def build_graph(points: np.ndarray, tuning: Tuning) -> Graph:
    """Joins each of the [n, d] points to its nearest, with weight 1/rank from either end."""
    rows = len(points)
    count = min(tuning.neighbours, max(1, rows // tuning.rows_per_neighbour))
    nearest = nearest_neighbours(points, count)
    weights = np.tile(1 / np.arange(1, count + 1), rows)
    starts = np.arange(rows + 1) * count
    directed = sparse.csr_array((weights, nearest.ravel(), starts), shape=(rows, rows))
    edges = (directed + directed.T).tocsr()
    # An edge stays only if both its ends have room: P is then reversible, with real eigenvalues.
    strong = edges.copy()
    strong.data = (_ranks(edges) < tuning.most_edges).astype(float)
    edges = edges.multiply(strong).multiply(strong.T).tocsr()
    edges.eliminate_zeros()

    shape = (padded_size(rows), tuning.most_edges)
    neighbours = np.broadcast_to(np.arange(shape[0], dtype=np.int32)[:, None], shape).copy()
    chances = np.zeros(shape, np.float32)
    slots = edges.tocoo().row, _ranks(edges)
    neighbours[slots], chances[slots] = edges.indices, edges.data
    chances[~chances.any(1), 0] = 1
    return Graph(jnp.asarray(neighbours), jnp.asarray(chances / chances.sum(1, keepdims=True)))


def step(graph: Graph, values: jax.Array) -> jax.Array:
    """P @ values, for [N, m] values: each row's mean over its neighbours."""
    # Written out edge by edge, it compiles to one pass; a sum over an axis is five times slower.
    terms = [
        chances[:, None] * values.at[rows].get(mode="promise_in_bounds")
        for rows, chances in zip(graph.neighbours.T, graph.chances.T, strict=True)
    ]
    return sum(terms[1:], terms[0])


def walk(graph: Graph, values: jax.Array, length: int) -> jax.Array:
    """P^length @ values, from a Chebyshev series that takes only about 3√length steps."""
    series = chebyshev.chebpow([0, 1], length, maxpower=None)
    terms = min(length, math.ceil(_TERMS_PER_ROOT * math.sqrt(length))) + 1
    coefficients = np.resize(series, max(terms, _PADDED_TERMS)).astype(np.float32)
    return _chebyshev_sum(graph, values, coefficients, terms)


@jax.jit
def _chebyshev_sum(
    graph: Graph, values: jax.Array, coefficients: jax.Array, terms: int
) -> jax.Array:
    """Σ_k c_k·T_k(P) @ values, by the recurrence T_k = 2P·T_(k−1) − T_(k−2)."""

    def add_term(index: int, state: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        total, before, term = state
        following = jnp.where(index == 1, 1, 2) * step(graph, term) - before
        return total + coefficients[index] * following, term, following

    first = (coefficients[0] * values, jnp.zeros_like(values), values)
    return jax.lax.fori_loop(1, terms, add_term, first)[0]


def _ranks(matrix: sparse.csr_array) -> np.ndarray:
    """Each stored entry's rank within its row, the largest first."""
    rows = matrix.tocoo().row
    ranks = np.empty(matrix.nnz, np.int64)
    ranks[np.lexsort((-matrix.data, rows))] = np.arange(matrix.nnz) - matrix.indptr[rows]
    return ranks
