"""A network's inputs, made dense only a batch at a time."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np


@dataclasses.dataclass(frozen=True)
class Rows:
    """Inputs that become dense float32 only a batch at a time; `take` maps [m] rows to them.

    `blocks` gives the kind, "columns" or "embedding", and the width of consecutive parts of a
    row. Without any, it is all columns. An embedding is centred, with a mean variance of 1.
    """

    shape: tuple[int, ...]
    take: Callable[[np.ndarray], np.ndarray]
    blocks: tuple[tuple[str, int], ...] = ()

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Any) -> np.ndarray:
        return self.take(np.ravel(rows)).reshape(*np.shape(rows), *self.shape[1:])

    def select(self, rows: np.ndarray) -> "Rows":
        """Only these rows, without making any of them dense."""
        return Rows((len(rows), *self.shape[1:]), lambda batch: self[rows[batch]], self.blocks)
