"""A random walk between similar rows, and what it does to values on the rows."""

import math
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.polynomial import chebyshev
from scipy import sparse

from cll_jax.auto.tuning import Tuning

# The walk's [n, n] matrix P, so that P @ values is each row's mean over its neighbours.
Graph: TypeAlias = sparse.csr_array

# This many terms of a Chebyshev series, times the root of a walk's length, give it closely.
_TERMS_PER_ROOT = 3.2

# Up to this many rows, comparing all pairs costs no more than going through landmarks.
_EXACT_ROWS = 12_000
_ROWS_PER_LANDMARK, _MOST_LANDMARKS = 200, 2048
# Landmarks are placed by this many rounds of k-means, on this many sampled rows for each.
_K_MEANS_ROUNDS, _SAMPLE_PER_LANDMARK = 5, 40
# A row can be the neighbour of any row in the cells of its `_PROBES` nearest landmarks.
_PROBES = 20
# One product compares this many queries with at most this many rows.
_QUERIES, _COMPARED_ROWS = 128, 4096
# Ties are broken in this many added coordinates, at this share of the points' typical length.
_JITTER_WIDTH, _JITTER = 4, 0.01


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


def nearest_neighbours(points: np.ndarray, count: int) -> np.ndarray:
    """[n, count] other rows by Euclidean distance, the nearest first. `count` is less than n."""
    points = _with_ties_broken(points)
    # One more is sought, since each row also finds itself.
    if len(points) <= _EXACT_ROWS:
        nearest = _search(points, points, count + 1)
    else:
        nearest = _search_by_landmarks(points, count + 1)
    others_first = np.argsort(nearest == np.arange(len(points))[:, None], axis=1, kind="stable")
    return np.take_along_axis(nearest, others_first[:, :count], 1)


def _search_by_landmarks(points: np.ndarray, count: int) -> np.ndarray:
    """[n, count] near rows. Each is compared only with those that lie near its own landmark."""
    rows, landmarks = len(points), _landmarks(points)
    cells = _search(points, landmarks, min(_PROBES, len(landmarks)))
    members_by_cell = _grouped(cells[:, 0], len(landmarks))
    # Going column by column puts first the rows to which a landmark is nearer.
    nearby_by_cell = _grouped(cells.T.ravel(), len(landmarks))
    nearest = np.empty((rows, count), np.int32)
    for members, entries in zip(members_by_cell, nearby_by_cell, strict=True):
        nearby = entries % rows if len(entries) >= count else np.arange(rows)
        # A cell that is too full is searched in parts, each of which is compared with itself.
        for start in range(0, len(members), _COMPARED_ROWS):
            queries = members[start : start + _COMPARED_ROWS]
            compared = np.roll(nearby, -start)[:_COMPARED_ROWS]
            best = _search(points[queries], points[compared], count)
            nearest[queries] = compared[best]
    return nearest


def _with_ties_broken(points: np.ndarray) -> np.ndarray:
    """Adds a few small random coordinates, or all copies of a row would pick the same few."""
    centred = points - points.mean(0)
    radius = _JITTER * float(np.linalg.norm(centred)) / np.sqrt(len(points)) or 1.0
    jitter = np.random.default_rng(0).normal(size=(len(points), _JITTER_WIDTH))
    jitter *= radius / np.linalg.norm(jitter, axis=1, keepdims=True)
    return np.hstack([centred, jitter], dtype=np.float32)


def _landmarks(points: np.ndarray) -> np.ndarray:
    """The centres that a few rounds of k-means find in a sample."""
    count = min(len(points) // _ROWS_PER_LANDMARK, _MOST_LANDMARKS)
    generator = np.random.default_rng(0)
    sample = points[generator.choice(len(points), _SAMPLE_PER_LANDMARK * count, replace=False)]
    landmarks = sample[:count]
    for _ in range(_K_MEANS_ROUNDS):
        cells = _search(sample, landmarks, 1)[:, 0]
        sums = landmarks.copy()
        np.add.at(sums, cells, sample)
        landmarks = sums / (1 + np.bincount(cells, minlength=count)[:, None]).astype(np.float32)
    return landmarks


def _grouped(cells: np.ndarray, count: int) -> list[np.ndarray]:
    """For each of `count` cells, the indices at which it occurs."""
    ends = np.cumsum(np.bincount(cells, minlength=count))
    return np.split(np.argsort(cells, kind="stable"), ends[:-1])


def _search(queries: np.ndarray, points: np.ndarray, count: int) -> np.ndarray:
    """[queries, count] indices of the nearest points, the nearest first."""
    # ‖q − p‖² is smallest where ‖p‖²/2 − q·p is, which is one product if q gains a 1.
    extended = np.vstack([-points.T, np.einsum("nd,nd->n", points, points) / 2])
    queries = np.column_stack([queries, np.ones(len(queries), np.float32)])
    nearest = np.empty((len(queries), count), np.int32)
    for start in range(0, len(queries), _QUERIES):
        distances = queries[start : start + _QUERIES] @ extended
        best = np.argpartition(distances, count - 1, axis=1)[:, :count]
        order = np.take_along_axis(distances, best, 1).argsort(1, kind="stable")
        nearest[start : start + _QUERIES] = np.take_along_axis(best, order, 1)
    return nearest
