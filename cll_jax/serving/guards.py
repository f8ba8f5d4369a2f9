"""Where a network is not believed: far from all that it was taught, or without its one column."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from cll_jax._base.arrays import Arrays
from cll_jax._base.errors import InputError
from cll_jax.inputs.arrays import Inputs
from cll_jax.inputs.column_kinds import header_of
from cll_jax.inputs.columns import Column
from cll_jax.inputs.rows import Rows

# So many rows without a decisive column, if they are most of the rows, are no mere gaps.
_MANY_GAPS = 10
# Centres are means of at least a few rows, so that a model file holds no row.
_ROWS_PER_CENTRE, _FEWEST_MEMBERS, _MOST_CENTRES = 8, 3, 128
_FEWEST_ROWS, _SAMPLE_ROWS, _MOST_VALUES, _K_MEANS_ROUNDS = 40, 4000, 4096, 5
_BATCH_ROWS = 4096
# The farthest row keeps this share of the network's probabilities, and so their order.
_LEAST_TRUST = 0.1
_FOLDER = "reach/"


class Reach(NamedTuple):
    """Balls around the training rows. Trust in the network fades outside them.

    Attributes:
        centres: [m, d], in the space of the network's inputs.
        radii: [m].
        margin: How far beyond a ball trust is lowest.
    """

    centres: np.ndarray
    radii: np.ndarray
    margin: np.ndarray

    @classmethod
    def fit(cls, inputs: Rows, is_tight: bool = False) -> "Reach | None":
        """Gives None for too few rows, or too wide ones, to say what is far.

        Among an encoder's vectors, any two unrelated rows are about equally far apart. Balls that
        held the oddest training rows would then hold everything, so tight ones leave those out.
        """
        if len(inputs) < _FEWEST_ROWS or math.prod(inputs.shape[1:]) > _MOST_VALUES:
            return None
        rows = np.random.default_rng(0).permutation(len(inputs))[:_SAMPLE_ROWS]
        # The second half shows how far a new row of the same kind lies from the centres.
        points, fresh = np.array_split(inputs[rows].reshape(len(rows), -1), 2)
        centres = points[: min(len(points) // _ROWS_PER_CENTRE, _MOST_CENTRES)]
        for _ in range(_K_MEANS_ROUNDS):
            members = _distances(points, centres).argmin(1) == np.arange(len(centres))[:, None]
            members = members[members.sum(1) >= _FEWEST_MEMBERS].astype(np.float32)
            centres = members @ points / members.sum(1, keepdims=True)
        usual, edge, far = np.quantile(_distances(fresh, centres).min(1), [0.5, 0.97, 0.99])
        if is_tight:
            margin = max((edge - usual) / 3, edge / 30, 1e-3)
            return cls(centres, np.full(len(centres), edge + 1e-3), np.array(margin))
        radii = np.full(len(centres), far)
        for distances in _in_batches(inputs, centres):
            np.maximum.at(radii, distances.argmin(1), distances.min(1))
        # Rounding must not put a training row outside.
        return cls(centres, radii + 1e-5, np.array(max(far - usual, far / 10, 1e-3)))

    def trust(self, inputs: Rows) -> np.ndarray:
        """[n], which is 1 inside a ball."""
        beyond = [
            (distances - self.radii).min(1) for distances in _in_batches(inputs, self.centres)
        ]
        return np.clip(1 - np.concatenate(beyond, dtype=float) / self.margin, _LEAST_TRUST, 1)

    def arrays(self) -> Arrays:
        """What a file holds."""
        return {_FOLDER + name: array for name, array in self._asdict().items()}

    @classmethod
    def stored(cls, arrays: Arrays, example_shape: tuple[int, ...]) -> "Reach | None":
        """The inverse of `arrays`, or None if they hold no reach."""
        if _FOLDER + "radii" not in arrays:
            return None
        reach = cls._make(arrays[_FOLDER + name] for name in cls._fields)
        if reach.centres.shape != (*reach.radii.shape, math.prod(example_shape)):
            raise ValueError("its centres do not fit its inputs")
        return reach


class Guards(NamedTuple):
    """What may overrule a model's network.

    Attributes:
        decisive_columns: The columns that alone nearly decide its predictions.
        prediction_counts: How often it predicted each class in training.
        other: The index of the class `other`, or −1.
        reach: Model files that do not have one trust the network everywhere.
    """

    decisive_columns: Sequence[str]
    prediction_counts: Sequence[int]
    other: int
    reach: Reach | None

    def applied(
        self, log_p: np.ndarray, x: Inputs, inputs: Rows, columns: Sequence[Column]
    ) -> np.ndarray:
        """The [n, K] log-probabilities to go by, in place of the network's.

        What a far row loses goes to `other`, or else evenly to all classes. A row that lacks a
        decisive column gets the classes' shares.
        """
        if self.reach is not None and len(log_p):
            trust, size = self.reach.trust(inputs)[:, None], log_p.shape[1]
            rest = 1 / size if self.other < 0 else np.arange(size) == self.other
            far = trust[:, 0] < 1
            with np.errstate(divide="ignore"):
                log_p[far] = np.log(trust[far] * np.exp(log_p[far]) + (1 - trust[far]) * rest)
        for column in columns:
            if column.name in self.decisive_columns and isinstance(x, pd.DataFrame):
                is_empty = column.new_gaps(x[header_of(x).require([column.name])[0]])
                if is_empty.sum() >= max(_MANY_GAPS, len(x) / 2):
                    raise InputError(
                        f"Column {column.name!r} is empty in {is_empty.sum():,} of {len(x):,} "
                        "rows, but the model goes by it alone. If it is filled in only once the "
                        "class is known, fit again without it (ignore=, or --ignore)."
                    )
                counts = np.add(self.prediction_counts, 1)
                log_p[is_empty] = np.log(counts / counts.sum())
        return log_p


def _in_batches(inputs: Rows, centres: np.ndarray) -> Iterator[np.ndarray]:
    for start in range(0, len(inputs), _BATCH_ROWS):
        rows = np.arange(start, min(start + _BATCH_ROWS, len(inputs)))
        yield _distances(inputs[rows].reshape(len(rows), -1), centres)


def _distances(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """[n, m]. Double precision keeps a row's distances the same in any batch."""
    points, centres = points.astype(float), centres.astype(float)
    squares = points @ (-2 * centres.T)
    squares += np.einsum("nd,nd->n", points, points)[:, None]
    squares += np.einsum("md,md->m", centres, centres)
    return np.sqrt(np.maximum(squares, 0, out=squares), out=squares)
