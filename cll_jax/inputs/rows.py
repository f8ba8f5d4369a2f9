"""A network's inputs, made dense only a batch at a time."""

import dataclasses
from collections.abc import Callable

import numpy as np
import numpy.typing as npt


@dataclasses.dataclass(frozen=True)
class Rows:
    """Inputs that are indexed like an array, and become dense only for the rows asked for.

    Attributes:
        shape: the number of rows, followed by the shape of one example.
        take: maps [m] row numbers to their float32 inputs.
        blocks: the kind, "columns" or "embedding", and the width of each consecutive part of a
            row. Without any, a row is all columns. An embedding is centred, and the mean of its
            variances is 1.
    """

    shape: tuple[int, ...]
    take: Callable[[np.ndarray], np.ndarray]
    blocks: tuple[tuple[str, int], ...] = ()

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: npt.ArrayLike) -> np.ndarray:
        return self.take(np.ravel(rows)).reshape(*np.shape(rows), *self.shape[1:])

    def select(self, rows: np.ndarray) -> "Rows":
        """Keeps only these rows, without making any of them dense."""
        return Rows((len(rows), *self.shape[1:]), lambda batch: self[rows[batch]], self.blocks)
