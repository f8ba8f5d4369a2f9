"""Labels as a list of statements, each of which says that a row is, or is not, of one class."""

import dataclasses
import enum
import functools
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cll_jax._base.errors import InputError
from cll_jax._base.notices import counted
from cll_jax.maths.counts import NO_LABEL

if TYPE_CHECKING:
    import pandas as pd

    from cll_jax.tables.cells import Style

# A function from a row's position to its name in a message, such as "line 7 of data.csv".
Place = Callable[[int], str]


def row_number(row: int) -> str:
    """Names a row of data that came from no file."""
    return f"row {row}"


def table_place(style: "Style", index: "pd.Index") -> Place:
    """Names a table's rows by its index, which for a file holds their line numbers."""
    return functools.partial(_place_in_table, style, index)


class Origin(enum.IntEnum):
    """How a statement came to be about its class.

    Attributes:
        GIVEN: The source named the class itself, in a column or an array of labels.
        ASKED: A question on a sheet named the class, and the source said yes or no. The class
            and the row were picked at random, unless a test shows otherwise.
        NAMED: The source answered with the name of the right class.
        SUGGESTED: A model suggested the class, and the suggestion was accepted or rejected.
        IGNORED: A model suggested the class, and nobody reacted. `yes` is False, but it is no
            complementary label.
        RULE: A rule ruled the class out. One rule's labels on one row are one vote.
        CANDIDATES: The class is not among the row's candidates.
        AUDIT: A random row was asked about, with the class that a model predicted for it, or as a
            control with another.
        CHOSEN: A question was picked for what its answer would teach, and so measures nothing.
        CERTAIN: The user vouches for the class.
    """

    GIVEN = 0
    ASKED = 1
    NAMED = 2
    SUGGESTED = 3
    IGNORED = 4
    RULE = 5
    CANDIDATES = 6
    AUDIT = 7
    CHOSEN = 8
    CERTAIN = 9


# The labels that stand in a plain column or array, and come from no question, rule or log.
OUTRIGHT = (Origin.GIVEN, Origin.CERTAIN)


class Statements(NamedTuple):
    """Arrays of shape `[m]`, with an entry for each thing that was said. A repeat is a vote.

    Attributes:
        row: The position of the row that the statement is about.
        label: The index in `Labels.classes` of the class that it names.
        yes: True for "it is this class", and False for "it is not".
        source: The index in `Labels.sources` of who said it.
        origin: How the class came to be named, as a value of `Origin`.
    """

    row: np.ndarray
    label: np.ndarray
    yes: np.ndarray
    source: np.ndarray
    origin: np.ndarray

    def where(self, chosen: np.ndarray) -> "Statements":
        """The statements at which the `[m]` mask is true, or those at the given positions."""
        if chosen.dtype == bool and chosen.all():
            return self  # Candidate sets can make gigabytes of statements.
        return Statements(*(column[chosen] for column in self))


class Audits(NamedTuple):
    """Arrays of shape `[m]`, with an entry for each audit that was answered or passed over.

    Attributes:
        row: The position of the row.
        label: The index of the class that was asked about.
        yes: Whether the answer was "yes".
        is_skipped: Whether there was none.
        source: The index of who answered.
        model: The mark of the model that predicted, or "" if the sheet does not say.
        turn: Rises in the order in which the questions were asked.
        is_control: Whether the class was a random one that the model had not predicted.
    """

    row: np.ndarray
    label: np.ndarray
    yes: np.ndarray
    is_skipped: np.ndarray
    source: np.ndarray
    model: np.ndarray
    turn: np.ndarray
    is_control: np.ndarray

    @classmethod
    def of(cls, entries: Sequence[tuple[object, ...]]) -> "Audits":
        """The arrays of these entries, each of which has the fields in their order."""
        kinds = int, int, bool, bool, int, object, int, bool
        return cls(
            *(np.array([each[at] for each in entries], kind) for at, kind in enumerate(kinds))
        )

    def where(self, chosen: np.ndarray) -> "Audits":
        """The audits at which the `[m]` mask is true, or those at the given positions."""
        return Audits(*(column[chosen] for column in self))


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Labels:
    """All that was said about n rows of K classes.

    `read_labels` makes one, and a classifier takes it wherever it takes `not_labels`. The
    statements are the record, and the counts and masks are derived from them.

    Attributes:
        classes: The `[K]` names of the classes.
        statements: What was said, by whom, and how that class came to be named.
        weights: How much each row counts, `[n]`.
        place: Gives a row's name for a message, such as "line 7 of data.csv".
        sources: Who spoke: each is a column, a rule, a log of suggestions, an annotator, or a sheet
            that names no annotator.
        columns: The table's columns that hold labels, weights, groups or ids, and so are no inputs.
        groups: `[n]` numbers that are equal for rows that belong together, such as those of one
            customer. They share a fold and count once. None means that every row stands alone.
        ids: `[n]` numbers that are equal for rows that share an id, or None if none do. The answers
            about an id stand at one of its rows, so that they count once.
        audits: The audits' questions, with the model that each measures. Their answers are among
            the statements too, where they teach.
        set_aside: How many answers were about rows that the table does not have.

    Examples:
        >>> import pandas as pd
        >>> import cll_jax
        >>> table = pd.DataFrame({"size": [1, 2, 3], "not": ["cat", "cat|dog", "eel"]})
        >>> labels = cll_jax.read_labels(table, not_column="not")
        >>> labels
        <Labels: 4 statements about 3 rows, 3 classes>
        >>> labels.counts
        array([[1., 0., 0.],
               [1., 1., 0.],
               [0., 0., 1.]], dtype=float32)
    """

    classes: np.ndarray
    statements: Statements
    weights: np.ndarray
    place: Place = row_number
    sources: tuple[str, ...] = ("labels",)
    columns: tuple[Hashable, ...] = ()
    groups: np.ndarray | None = None
    ids: np.ndarray | None = None
    audits: Audits = dataclasses.field(default_factory=lambda: Audits.of([]))
    set_aside: int = 0

    @classmethod
    def from_counts(
        cls,
        classes: np.ndarray,
        counts: np.ndarray,
        known: np.ndarray | None = None,
        weights: np.ndarray | None = None,
        place: Place = row_number,
    ) -> "Labels":
        """Makes the labels of one source from arrays, which are not checked.

        Args:
            classes: The `[K]` names of the classes.
            counts: How often each class was ruled out for each row, `[n, K]`.
            known: The `[n]` indices of the true classes, with −1 where none is known.
            weights: How much each row counts, `[n]`; by default 1.
            place: Gives a row's name for a message.

        Returns:
            Labels with a statement for each count and each known class.

        Examples:
            >>> import numpy as np
            >>> import cll_jax
            >>> cll_jax.Labels.from_counts(np.array(["cat", "dog"]), np.array([[2, 0], [0, 1]]))
            <Labels: 3 statements about 2 rows, 2 classes>
        """
        rows, labels = np.nonzero(counts)
        repeats = counts[rows, labels].astype(int)
        known = np.full(len(counts), NO_LABEL) if known is None else known
        known_rows = np.flatnonzero(known != NO_LABEL)
        yes = np.repeat([False, True], [repeats.sum(), len(known_rows)])
        statements = Statements(
            row=np.concatenate([np.repeat(rows, repeats), known_rows]),
            label=np.concatenate([np.repeat(labels, repeats), known[known_rows]]),
            yes=yes,
            source=np.zeros(len(yes), np.int32),
            origin=np.full(len(yes), Origin.GIVEN, np.int8),
        )
        return cls(classes, statements, np.ones(len(counts)) if weights is None else weights, place)

    def __len__(self) -> int:
        return len(self.weights)

    def __repr__(self) -> str:
        statements, rows = counted(len(self.statements.row), "statement"), counted(len(self), "row")
        return f"<Labels: {statements} about {rows}, {len(self.classes):,} classes>"

    def inputs(self, table: "pd.DataFrame") -> "pd.DataFrame":
        """Leaves out the columns that hold these labels, their weights or the rows' ids.

        Args:
            table: The table that the labels were read from, or some of its columns.

        Returns:
            The table's other columns.

        Examples:
            >>> import pandas as pd
            >>> import cll_jax
            >>> table = pd.DataFrame({"size": [1, 2], "not": ["cat", "dog"]})
            >>> cll_jax.read_labels(table, not_column="not").inputs(table).columns.tolist()
            ['size']
        """
        return table.drop(columns=list(self.columns), errors="ignore")

    def select(self, rows: np.ndarray) -> "Labels":
        """Keeps the labels of some rows, as for a split into training and test rows.

        Args:
            rows: The positions of different rows, or an `[n]` mask.

        Returns:
            The labels of those rows, which are numbered anew from 0 in the order given.

        Examples:
            >>> import pandas as pd
            >>> import cll_jax
            >>> table = pd.DataFrame({"truth": ["cat", "dog", "eel"]})
            >>> cll_jax.read_labels(table, known_column="truth").select([2, 0]).known
            array([2, 0])
        """
        old_rows = np.arange(len(self))[rows]
        if np.array_equal(old_rows, np.arange(len(self))):
            return self
        new_row = np.full(len(self), -1)
        new_row[old_rows] = np.arange(len(old_rows))
        if np.count_nonzero(new_row >= 0) < len(old_rows):
            raise InputError("Each row can be selected only once.")
        moved = self.statements._replace(row=new_row[self.statements.row])
        audits = self.audits._replace(row=new_row[self.audits.row])
        return dataclasses.replace(
            self,
            statements=moved.where(moved.row >= 0),
            audits=audits.where(audits.row >= 0),
            weights=self.weights[old_rows],
            groups=None if self.groups is None else self.groups[old_rows],
            ids=None if self.ids is None else self.ids[old_rows],
            place=functools.partial(_place_before_selection, self.place, old_rows),
        )

    @functools.cached_property
    def counts(self) -> np.ndarray:
        """How often each class was ruled out for each row, `[n, K]`."""
        said = self.statements
        ruled_out = said.where(~said.yes & (said.origin != Origin.IGNORED))
        counts = np.zeros((len(self), len(self.classes)), np.float32)
        np.add.at(counts, (ruled_out.row, ruled_out.label), 1)
        return counts

    @functools.cached_property
    def known(self) -> np.ndarray:
        """The `[n]` indices of the true classes, with −1 where none is known.

        A class that is given outright overrules the answers to questions. A row whose answers
        say "yes" to different classes has no known class.
        """
        confirmed = self.statements.where(self.statements.yes)
        given = _agreed_class(confirmed.where(np.isin(confirmed.origin, OUTRIGHT)), len(self))
        return np.where(given == NO_LABEL, _agreed_class(confirmed, len(self)), given)

    @property
    def known_mask(self) -> np.ndarray:
        """An `[n, K]` mask that is true at each row's known class."""
        return self.known[:, None] == np.arange(len(self.classes))

    @property
    def has_not_labels(self) -> bool:
        """Whether a column or an array rules out any class. Answers and rules do not count."""
        return not self.statements.yes[self.statements.origin == Origin.GIVEN].all()

    @property
    def labelled_rows(self) -> np.ndarray:
        """The positions of the rows that have a statement, and some weight."""
        has_statement = np.bincount(self.statements.row, minlength=len(self)) > 0
        return np.flatnonzero(has_statement & (self.weights > 0))

    @property
    def contradictory_rows(self) -> np.ndarray:
        """The positions of the rows that rule out every class, or their own true one."""
        mask = self.counts > 0
        return np.flatnonzero((mask.all(1) | (mask & self.known_mask).any(1)) & (self.weights > 0))


def of_origin(labels: Labels, *origins: Origin) -> Labels:
    """The same rows, with only the statements that arose in these ways."""
    kept = np.isin(labels.statements.origin, origins)
    if kept.all():
        return labels
    return dataclasses.replace(labels, statements=labels.statements.where(kept))


def _agreed_class(statements: Statements, rows: int) -> np.ndarray:
    """The class that all of a row's statements name, or −1 if it has none or they differ."""
    agreed = np.full(rows, NO_LABEL)
    agreed[statements.row] = statements.label
    agreed[statements.row[agreed[statements.row] != statements.label]] = NO_LABEL
    return agreed


def _place_in_table(style: "Style", index: "pd.Index", row: int) -> str:
    return style.place(index[row])


def _place_before_selection(place: Place, old_rows: np.ndarray, row: int) -> str:
    return place(int(old_rows[row]))


def held_out_weights(labels: Labels) -> np.ndarray:
    """[n] weights for judging a model, under which a group's labelled rows count once together."""
    weights, rows = labels.weights.astype(float), labels.labelled_rows
    if labels.groups is not None:
        _, group_of, sizes = np.unique(labels.groups[rows], return_inverse=True, return_counts=True)
        weights[rows] /= sizes[group_of]
    return weights
