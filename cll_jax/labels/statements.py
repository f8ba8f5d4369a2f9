"""Labels as a list of statements, each of which says that a row is, or is not, of one class."""

import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cll_jax.maths.sampling import NO_LABEL

# It names a row in a message, as in "line 7 of data.csv".
Place = Callable[[int], str]


def row_number(row: int) -> str:
    """Names a row of data that came from no file."""
    return f"row {row}"


class Statements(NamedTuple):
    """[m] arrays with one entry for each thing that was said. A repeated statement is a vote.

    Attributes:
        row: the row that it is about.
        label: the index of the class that it names.
        yes: True for "it is this class", and False for "it is not".
    """

    row: np.ndarray
    label: np.ndarray
    yes: np.ndarray


@dataclasses.dataclass(frozen=True, eq=False)
class Labels:
    """All that was said about n rows.

    Attributes:
        classes: [K] names.
        statements: what was said.
        weights: [n], how much each row counts.
        place: names a row in a message.
    """

    classes: np.ndarray
    statements: Statements
    weights: np.ndarray
    place: Place = row_number

    @classmethod
    def from_counts(
        cls,
        classes: np.ndarray,
        counts: np.ndarray,
        known: np.ndarray | None = None,
        weights: np.ndarray | None = None,
        place: Place = row_number,
    ) -> "Labels":
        """From [n, K] counts of "not" labels and [n] true classes, which are −1 where unknown."""
        rows, labels = np.nonzero(counts)
        repeats = counts[rows, labels].astype(int)
        known = np.full(len(counts), NO_LABEL) if known is None else known
        known_rows = np.flatnonzero(known != NO_LABEL)
        statements = Statements(
            np.concatenate([np.repeat(rows, repeats), known_rows]),
            np.concatenate([np.repeat(labels, repeats), known[known_rows]]),
            np.repeat([False, True], [repeats.sum(), len(known_rows)]),
        )
        return cls(classes, statements, np.ones(len(counts)) if weights is None else weights, place)

    def __len__(self) -> int:
        return len(self.weights)

    def select(self, rows: np.ndarray) -> "Labels":
        """The labels of these different rows, which are numbered anew from 0."""
        position = np.full(len(self), -1)
        position[rows] = np.arange(len(rows))
        moved = self.statements._replace(row=position[self.statements.row])
        kept = Statements(*(column[moved.row >= 0] for column in moved))
        return Labels(self.classes, kept, self.weights[rows])

    @functools.cached_property
    def counts(self) -> np.ndarray:
        """[n, K], how often each class was ruled out."""
        said, counts = self.statements, np.zeros((len(self), len(self.classes)), np.float32)
        np.add.at(counts, (said.row[~said.yes], said.label[~said.yes]), 1)
        return counts

    @functools.cached_property
    def known(self) -> np.ndarray:
        """[n] true classes, with −1 where none was named."""
        said, known = self.statements, np.full(len(self), NO_LABEL)
        known[said.row[said.yes]] = said.label[said.yes]
        return known

    @property
    def known_mask(self) -> np.ndarray:
        """[n, K], true at each row's known class."""
        return self.known[:, None] == np.arange(len(self.classes))

    @property
    def labelled_rows(self) -> np.ndarray:
        """The rows that have a label of either kind and some weight."""
        return np.flatnonzero((self.counts.any(1) | (self.known >= 0)) & (self.weights > 0))

    @property
    def contradictory_rows(self) -> np.ndarray:
        """The rows that rule out every class, or their own true one."""
        mask = self.counts > 0
        return np.flatnonzero((mask.all(1) | (mask & self.known_mask).any(1)) & (self.weights > 0))
