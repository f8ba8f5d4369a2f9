"""A random walk between similar rows, and what it does to values on the rows."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpy.polynomial import chebyshev
from scipy import sparse

from cll_jax.auto.features.neighbours import nearest_neighbours, padded_size

_NEIGHBOURS, _MOST_EDGES = 15, 24


class Graph(NamedTuple):
    """The walk's matrix P, by rows. Rows beyond the real ones are padding, with no edges."""

    neighbours: Any  # [N, edges]
    steps: Any  # [N, edges], the chance of moving to each


def build_graph(points: np.ndarray) -> Graph:
    """Joins each of the [n, d] points to its nearest, with weight 1/rank from either end."""
    rows = len(points)
    found = nearest_neighbours(points, min(_NEIGHBOURS, max(1, rows // 8)))
    weights = np.broadcast_to(1 / np.arange(1, found.shape[1] + 1), found.shape)
    starts = np.arange(rows + 1) * found.shape[1]
    directed = sparse.csr_array((weights.ravel(), found.ravel(), starts), shape=(rows, rows))
    edges = (directed + directed.T).tocsr()
    # An edge stays only if both its ends have room: P is then reversible, with real eigenvalues.
    strong = edges.copy()
    strong.data = (_places(edges) < _MOST_EDGES).astype(float)
    edges = edges.multiply(strong).multiply(strong.T).tocsr()
    edges.eliminate_zeros()

    shape = (padded_size(rows), _MOST_EDGES)
    neighbours = np.broadcast_to(np.arange(shape[0], dtype=np.int32)[:, None], shape).copy()
    steps = np.zeros(shape, np.float32)
    slots = edges.tocoo().row, _places(edges)
    neighbours[slots], steps[slots] = edges.indices, edges.data
    steps[~steps.any(1), 0] = 1
    return Graph(jnp.asarray(neighbours), jnp.asarray(steps / steps.sum(1, keepdims=True)))


def step(graph: Graph, values: jax.Array) -> jax.Array:
    """P @ values, for [N, m] values: each row's mean over its neighbours."""
    # Written out edge by edge, it compiles to one pass; a sum over an axis is five times slower.
    terms = [
        chances[:, None] * values.at[rows].get(mode="promise_in_bounds")
        for rows, chances in zip(graph.neighbours.T, graph.steps.T, strict=True)
    ]
    return sum(terms[1:], terms[0])


def spread(graph: Graph, values: jax.Array, width: int) -> jax.Array:
    """P^width @ values, from a Chebyshev series that takes about 3√width steps."""
    series = chebyshev.chebpow([0, 1], width, maxpower=None)
    terms = min(width, math.ceil(3.2 * math.sqrt(width))) + 1
    return _series(graph, values, np.resize(series, 64).astype(np.float32), terms)


@jax.jit
def _series(graph: Graph, values: jax.Array, coefficients: jax.Array, terms: int) -> jax.Array:
    def add_term(index: int, state: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        total, before, term = state
        following = jnp.where(index == 1, 1, 2) * step(graph, term) - before
        return total + coefficients[index] * following, term, following

    first = (coefficients[0] * values, jnp.zeros_like(values), values)
    return jax.lax.fori_loop(1, terms, add_term, first)[0]


def _places(matrix: sparse.csr_array) -> np.ndarray:
    """Each stored entry's rank within its row, the largest first."""
    rows = matrix.tocoo().row
    places = np.empty(matrix.nnz, np.int64)
    places[np.lexsort((-matrix.data, rows))] = np.arange(matrix.nnz) - matrix.indptr[rows]
    return places
