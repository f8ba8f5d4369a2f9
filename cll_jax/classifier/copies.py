"""Rows that are copies or near-copies of each other, and so must share a fold and count once.

Near-copies are found by locality-sensitive hashing (Datar and others, 2004). Each of a row's keys
names its cell in a random grid, and rows that share a key are taken for one. The cells are so small
that this seldom happens to two different rows.
"""

import functools
import math
from typing import NamedTuple, Self

import numpy as np
from scipy.special import gamma, ndtri

from cll_jax._base.digests import hash64, scrambled
from cll_jax.inputs.rows import Rows
from cll_jax.labels.groups import first_equal, joined_groups, with_groups_joined
from cll_jax.labels.statements import Labels

# Inputs are made dense this many values at a time.
_BATCH_VALUES = 2**22
_PAIRS_COMPARED = 4096
# Inputs are coarse if chance alone gives a row so many equals, as a few categories do.
_EQUALS_BY_CHANCE = 0.05
# In coarse inputs, a row that occurs this often is a common value and no copy.
_COMMON = 5
# Model files hold keys, so these three must never change: the width of a sketch, the number of
# grids, and the axes of each.
_SKETCH, GRIDS, _AXES = 64, 12, 24
# The density is judged from the distances of so many rows to so many neighbours, and twice as many.
_SAMPLE_ROWS, _NEIGHBOURS, _MOST_DIMENSIONS = 128, 16, 12
# So many rows may share a key by chance: at least the first, and the second if near-copies abound.
_BY_CHANCE = 0.001, 0.1
# More different rows than this that hang together are a dense region.
_MOST_NEAR_COPIES = 64


class Copies:
    """Finds the copies among n rows.

    Args:
        inputs: The rows.
        width: The side of a grid's cells, if a model has fixed it. With 0, only equal rows count.

    Attributes:
        sketch: `[n, d]`, the rows in at most 64 dimensions, at about their true distances.
    """

    def __init__(self, inputs: Rows, width: float | None = None) -> None:
        self._inputs, size = inputs, math.prod(inputs.shape[1:])
        signs = np.unpackbits(_noise(size, 0).astype(">u8").view(np.uint8)).reshape(size, _SKETCH)
        projection = (signs - np.float32(0.5)) / np.float32(math.sqrt(_SKETCH) / 2)
        self.sketch = np.empty((len(inputs), min(size, _SKETCH)), np.float32)
        self._digests = np.empty(len(inputs), np.uint64)
        for rows in _batches(len(inputs), size):
            x = inputs[rows].reshape(len(rows), size) + np.float32(0)  # This turns −0 into 0.
            self._digests[rows] = np.fromiter((hash64(row.tobytes()) for row in x), np.uint64)
            self.sketch[rows] = x @ projection if size > _SKETCH else x
        self._first_equal = first_equal(self._digests)
        self.width = self._fitted_width() if width is None else width

    @functools.cached_property
    def keys(self) -> np.ndarray:
        """`[n, grids]` keys of 32 bits, or without a grid `[n, 1]`.

        Equal rows are then no sign of a copy, since new rows have the same few values. So a key
        also says how many equal rows came before.
        """
        if not self.width:
            order = np.argsort(self._first_equal, kind="stable")
            ordered, rank = self._first_equal[order], np.empty(len(order), np.uint64)
            rank[order] = np.arange(len(order)) - np.searchsorted(ordered, ordered)
            return scrambled(self._digests + rank).astype(np.uint32)[:, None]
        count, size = GRIDS * _AXES, self.sketch.shape[1]
        axes = ndtri(_noise(size * count, 1) / 2.0**64).reshape(size, count) / self.width
        shifts, factors = _noise(count, 2) / 2.0**64, _noise(_AXES, 3)
        keys = np.empty((len(self.sketch), GRIDS), np.uint32)
        for rows in _batches(len(keys), 8 * count):
            cells = np.floor(self.sketch[rows] @ axes + shifts).astype(np.int64).view(np.uint64)
            keys[rows] = scrambled(cells.reshape(-1, GRIDS, _AXES) @ factors)
        return keys

    @functools.cached_property
    def first(self) -> np.ndarray:
        """For each row, the position of the first of its copies, which may be itself."""
        first = self._first_equal.copy()
        if not self.width:
            is_common = np.bincount(first)[first] >= _COMMON
            if is_common.any() and self._are_coarse:
                first[is_common] = np.flatnonzero(is_common)
            return first
        groups = joined_groups([first_equal(keys) for keys in self.keys.T])
        if groups is None:
            return first
        different = np.bincount(groups, first == np.arange(len(first)))
        return np.where(different[groups] > _MOST_NEAR_COPIES, first, first_equal(groups))

    def grouped(self, labels: Labels, rows: np.ndarray) -> Labels:
        """The labels with the copies in one group each, joined with any groups that they have.

        A copy in another fold would let a model be judged by a row that it has seen. These inputs
        are those of the labels' rows at the positions `rows`.
        """
        original = np.arange(len(labels))
        original[rows] = rows[self.first]
        return with_groups_joined(labels, original)

    @functools.cached_property
    def _are_coarse(self) -> bool:
        """Whether rows would often be equal even if each input were shuffled by itself."""
        inputs = self._inputs
        pairs = np.clip(_BATCH_VALUES // math.prod(inputs.shape[1:]), 1, _PAIRS_COMPARED)
        first, second = inputs[np.random.default_rng(0).integers(len(inputs), size=(2, pairs))]
        return bool(len(inputs) * (first == second).mean(0).prod() >= _EQUALS_BY_CHANCE)

    def _fitted_width(self) -> float:
        """The side of the cells, from how closely the different rows lie.

        Rows at a distance d share a cell with chance exp(−d/s), where s is the side over 0.8·axes.
        In m dimensions, with k neighbours within r, that gives a row k·m!·(s/r)ᵐ companions.
        """
        points = self.sketch[np.unique(self._first_equal)]
        k = min(_NEIGHBOURS, len(points) // 4)
        if k < 2 or self._are_coarse:
            return 0.0
        distances, _ = nearest(points, 2 * k + 1)
        closest, near, far = np.maximum(distances[:, [1, k, 2 * k]], 1e-9).T
        doubling = max(np.median(np.log2(far / near)), 1 / _MOST_DIMENSIONS)
        dimensions, radius = max(1 / doubling, 1), np.quantile(near, 0.1)
        volume = GRIDS * k * gamma(dimensions + 1)
        least, most = (radius * (share / volume) ** (1 / dimensions) for share in _BY_CHANCE)
        # Chance would put the closest row this near to one row in a hundred.
        are_near = closest < near * min((0.01 / k) ** (1 / dimensions), 1 / 3)
        scale = (
            np.clip(2 * np.median(closest[are_near]), least, most)
            if are_near.mean() > 0.1
            else least
        )
        return float(0.8 * _AXES * scale)


class TrainingRows(NamedTuple):
    """The m rows whose labels taught a model, as digests from which no row can be read.

    Attributes:
        width: That of the `Copies` which made the keys.
        keys: Those of the rows.
        predictions: `[m]`, each row's class by a model that did not see its labels, or −1.
        confidence: `[m]`, the probability of that class.
        were_chosen: Whether some rows were picked for being hard, so that the rest are too easy.
        candidates: How many models their labels chose between.
    """

    width: float
    keys: np.ndarray
    predictions: np.ndarray
    confidence: np.ndarray
    were_chosen: bool
    candidates: int

    @classmethod
    def of(
        cls,
        copies: Copies,
        rows: np.ndarray,
        held_out: np.ndarray,
        were_chosen: bool,
        candidates: int,
    ) -> Self:
        """From the rows' positions and `[m, K]` probabilities, which are 0 if unknown."""
        keys = copies.keys[rows]
        # In this order, the digests say nothing about the order of the rows.
        order = np.argsort(keys[:, 0], kind="stable")
        predictions = np.where(held_out.any(1), held_out.argmax(1), -1).astype(np.int16)
        confidence = held_out.max(1, initial=0).astype(np.float32)
        fields = keys[order], predictions[order], confidence[order]
        return cls(copies.width, *fields, were_chosen, candidates)

    def find(self, keys: np.ndarray) -> np.ndarray:
        """For each of `[n]` rows with these keys, the place of a taught copy, or −1."""
        found = np.full(len(keys), -1)
        for own, wanted in zip(self.keys.T, keys.T, strict=True) if len(self.keys) else ():
            order = np.argsort(own, kind="stable")
            places = order.take(np.searchsorted(own[order], wanted), mode="clip")
            found = np.where((found < 0) & (own[places] == wanted), places, found)
        return found


def nearest(points: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """For a sample of `[n, d]` points, the distances and positions of so many, from itself on."""
    sample = np.random.default_rng(0).permutation(len(points))[:_SAMPLE_ROWS]
    queries = points[sample].astype(float)
    squares, places = np.empty((len(sample), 0)), np.empty((len(sample), 0), int)
    for rows in _batches(len(points), len(sample)):
        others = points[rows].astype(float)
        squares = np.hstack([squares, (others**2).sum(1) - 2 * queries @ others.T])
        places = np.hstack([places, np.broadcast_to(rows, (len(sample), len(rows)))])
        best = np.argpartition(squares, min(count, squares.shape[1]) - 1, axis=1)[:, :count]
        squares, places = (np.take_along_axis(each, best, 1) for each in (squares, places))
    places = np.take_along_axis(places, squares.argsort(1), 1)
    return np.linalg.norm(points[places] - queries[:, None], axis=2), places


def _batches(rows: int, width: int) -> list[np.ndarray]:
    size = max(_BATCH_VALUES // width, 1)
    return [np.arange(start, min(start + size, rows)) for start in range(0, rows, size)]


def _noise(count: int, stream: int) -> np.ndarray:
    """Random bits that are the same in every release, which NumPy's generators do not promise."""
    return scrambled(np.arange(count, dtype=np.uint64) + np.uint64(stream << 40))
