"""Nearest neighbours without an n × n matrix: exact for few rows, through landmarks for many."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

_EXACT_ROWS = 12_000
_ROWS_PER_LANDMARK, _MOST_LANDMARKS = 200, 2048
_PROBES, _CANDIDATES = 20, 4096
_QUERIES = 128
# Widths are padded to a multiple of this, so that small tables share a compiled program.
_WIDTH_STEP = 32
_JITTER_WIDTH, _JITTER = 4, 0.01


def padded_size(rows: int) -> int:
    """At least `rows`, from few enough sizes that compiled programs are reused."""
    step = max(1024, 2 ** (rows.bit_length() - 5))
    return -(-rows // step) * step


def nearest_neighbours(points: np.ndarray, count: int) -> np.ndarray:
    """[n, count] other rows by Euclidean distance, the nearest first; count < n.

    Among many rows, each is compared only with those that lie near its own landmark.
    """
    points = _with_ties_broken(points)
    rows = np.arange(len(points))
    if len(points) <= _EXACT_ROWS:
        found = _search(points, points, count + 1, padded_size(len(points)))
    else:
        found = np.empty((len(points), count + 1), np.int32)
        landmarks = _landmarks(points)
        cells = _search(points, landmarks, min(_PROBES, len(landmarks)), len(landmarks))
        members = _grouped(cells[:, 0], len(landmarks))
        # Column by column, so that the rows to which a landmark is nearer come first.
        for own, near in zip(members, _grouped(cells.T.ravel(), len(landmarks)), strict=True):
            near = near % len(points) if len(near) > count else rows
            # Any cell, however full, is searched in parts that hold their own rows.
            for start in range(0, len(own), _CANDIDATES):
                queries = own[start : start + _CANDIDATES]
                candidates = np.roll(near, -start)[:_CANDIDATES]
                best = _search(points[queries], points[candidates], count + 1, _CANDIDATES)
                found[queries] = candidates[best]
    others_first = np.argsort(found == rows[:, None], axis=1, kind="stable")
    return np.take_along_axis(found, others_first[:, :count], 1)


def _with_ties_broken(points: np.ndarray) -> np.ndarray:
    """Adds a few small random coordinates, or all copies of a row would pick the same few."""
    rows, width = points.shape
    padded = np.zeros((rows, -(-(width + _JITTER_WIDTH) // _WIDTH_STEP) * _WIDTH_STEP), np.float32)
    padded[:, :width] = points - points.mean(0)
    radius = _JITTER * float(np.linalg.norm(padded)) / np.sqrt(rows) or 1.0
    jitter = np.random.default_rng(0).normal(size=(rows, _JITTER_WIDTH))
    padded[:, -_JITTER_WIDTH:] = radius * jitter / np.linalg.norm(jitter, axis=1, keepdims=True)
    return padded


def _landmarks(points: np.ndarray) -> np.ndarray:
    """A few rounds of k-means on a sample."""
    count = min(len(points) // _ROWS_PER_LANDMARK, _MOST_LANDMARKS)
    sample = points[np.random.default_rng(0).choice(len(points), 40 * count, replace=False)]
    landmarks = sample[:count]
    for _ in range(5):
        cells = _search(sample, landmarks, 1, count)[:, 0]
        sums = landmarks.copy()
        np.add.at(sums, cells, sample)
        landmarks = sums / (1 + np.bincount(cells, minlength=count)[:, None]).astype(np.float32)
    return landmarks


def _grouped(cells: np.ndarray, count: int) -> list[np.ndarray]:
    ends = np.cumsum(np.bincount(cells, minlength=count))
    return np.split(np.argsort(cells, kind="stable"), ends[:-1])


def _search(queries: np.ndarray, points: np.ndarray, count: int, size: int) -> np.ndarray:
    """[queries, count] indices of the nearest points, which are padded to `size`."""
    padding = size - len(points)
    halved_squares = np.einsum("nd,nd->n", points, points) / 2
    placed = jax.device_put(
        (
            np.pad(points, ((0, padding), (0, 0))),
            np.pad(halved_squares, (0, padding), constant_values=np.inf),
        )
    )
    starts = range(0, len(queries), _QUERIES)
    blocks = (queries.take(np.arange(at, at + _QUERIES), axis=0, mode="clip") for at in starts)
    return np.concatenate([np.asarray(_nearest(b, *placed, count)) for b in blocks])[: len(queries)]


@functools.partial(jax.jit, static_argnums=3)
def _nearest(queries: jax.Array, points: jax.Array, offsets: jax.Array, count: int) -> jax.Array:
    closeness = jnp.matmul(queries, points.T, precision="highest") - offsets[None]
    return jax.lax.top_k(closeness, count)[1]
