"""Boosted trees as plain arrays, which predict without the library that grew them.

A tree has at most eight leaves, numbered from the left, so a set of them is one byte. Every split
that sends a row to the right strikes out the leaves on its left, and the row ends in the first leaf
that remains (Lucchese and others, 2015). That needs no walk from node to node.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import jax
import numpy as np

LEAVES = 8
# The first leaf of each set. An empty set can only come from a damaged file.
_FIRST_LEAF = np.array([max((bits & -bits).bit_length() - 1, 0) for bits in range(256)], np.uint8)
# So many pairs of a row and a tree are scored at once, which keeps them in the processor's cache.
_PAIRS = 2**16


class Forest(NamedTuple):
    """One tree for each class in each round. A split that a tree lacks has no left leaves.

    Attributes:
        columns: [7, K, rounds], the feature that each split looks at.
        thresholds: [7, K, rounds]. A greater value goes to the right.
        left_leaves: [7, K, rounds], the set of leaves to the left of each split.
        values: [K, rounds, 8], what each leaf adds to its class's logit.
    """

    columns: np.ndarray
    thresholds: np.ndarray
    left_leaves: np.ndarray
    values: np.ndarray

    @classmethod
    def template(cls, classes: int, rounds: int) -> Self:
        """The arrays' shapes and types."""
        splits = LEAVES - 1, classes, rounds
        shapes = splits, splits, splits, (classes, rounds, LEAVES)
        types = np.int32, np.float32, np.uint8, np.float32
        return cls._make(map(jax.ShapeDtypeStruct, shapes, types))

    @classmethod
    def mean(cls, forests: Sequence["Forest"]) -> Self:
        """One forest with all their trees, whose logits are the mean of theirs."""
        *splits, values = zip(*forests, strict=True)
        joined = (np.concatenate(arrays, 2) for arrays in splits)
        return cls._make([*joined, np.concatenate(values, 1) / np.float32(len(forests))])

    def logits(self, x: np.ndarray) -> np.ndarray:
        """[n, K], for [n, d] features."""
        classes, rounds, _ = self.values.shape
        first_values = LEAVES * np.arange(classes * rounds).reshape(classes, rounds, 1)
        logits, size = np.empty((len(x), classes), np.float32), max(256, _PAIRS // rounds)
        for start in range(0, len(x), size):
            by_column = np.ascontiguousarray(x[start : start + size].T)
            for index in range(classes):
                struck = np.zeros((rounds, by_column.shape[1]), np.uint8)
                for columns, thresholds, left in zip(*(a[:, index] for a in self[:3]), strict=True):
                    goes_right = by_column[columns] > thresholds[:, None]
                    struck |= goes_right.view(np.uint8) * left[:, None]
                leaves = first_values[index] + _FIRST_LEAF.take(~struck)
                logits[start : start + size, index] = self.values.take(leaves).sum(0)
        return logits

    def scaled(self, factor: float) -> Self:
        return self._replace(values=self.values * np.float32(factor))
