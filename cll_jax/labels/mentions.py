"""From what the sources said, with classes by name, to `Labels`.

Every source of labels gives `Mentions`, and `to_labels` joins any number of them. A new source
therefore needs only a function that makes its mentions, and perhaps a new `Origin`.
"""

import collections
import dataclasses
import functools
import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from cll_jax._base.digests import digest
from cll_jax._base.errors import InputError
from cll_jax._base.limits import check_limit
from cll_jax.labels.statements import OUTRIGHT, Audits, Labels, Origin, Place, Statements
from cll_jax.labels.vocabulary import (
    OTHER,
    SEPARATOR,
    UnknownStructureError,
    Vocabulary,
    check_not_joined,
    gather_classes,
    names_in,
    other_index,
)
from cll_jax.maths.counts import NO_LABEL
from cll_jax.tables.names import as_text, fold, tidy


class Role(NamedTuple):
    """What it means that a column or an array of labels names a class."""

    yes: bool
    origin: Origin


RULED_OUT = Role(False, Origin.GIVEN)
KNOWN = Role(True, Origin.GIVEN)
CERTAIN = Role(True, Origin.CERTAIN)
RULE = Role(False, Origin.RULE)
CANDIDATE = Role(True, Origin.CANDIDATES)

_NO_STATEMENTS = Statements(*(np.empty(0, kind) for kind in (int, int, bool, np.int32, np.int8)))


@dataclasses.dataclass(frozen=True)
class Mentions:
    """m statements whose classes and sources are still names.

    Attributes:
        row: The `[m]` positions of the rows.
        name: The `[m]` names of the classes, as they were spelled.
        yes: Whether the row is of that class; `[m]`, or one value for all.
        source: Who said it; `[m]` names, or one for all.
        origin: How the classes came to be named; `[m]` values of `Origin`, or one for all.
            Mentions of candidates name the classes that are left open.
        place: Names the line on which the i-th mention stands.
        offered: For each mention, the tuple of the classes that there were when it was made. It is
            None if the source does not say.
    """

    row: np.ndarray
    name: np.ndarray
    yes: np.ndarray | bool
    source: np.ndarray | str
    origin: np.ndarray | Origin
    place: Place
    offered: np.ndarray | None = None

    def take(self, positions: np.ndarray) -> "Mentions":
        """The mentions at these positions."""
        arrays = {k: v[positions] for k, v in vars(self).items() if isinstance(v, np.ndarray)}
        return dataclasses.replace(self, place=lambda i: self.place(int(positions[i])), **arrays)


class QuestionKey(NamedTuple):
    """When a question was asked and, for an audit, about which model's prediction.

    A sheet holds it as one word, in which a control cannot be told by eye.
    """

    model: str = ""
    turn: int = -1
    is_control: bool = False

    def __str__(self) -> str:
        return f"q{self.turn}-{self.model}-{digest(*self)[:6]}"

    @classmethod
    def read(cls, cell: object) -> "QuestionKey":
        """The key in a cell, or an empty one if it holds none."""
        text = fold(cell)
        match = re.fullmatch(r"q(\d+)-(\w*)-\w+", text)
        keys = (cls(match[2], int(match[1]), each) for each in (False, True)) if match else ()
        return next((key for key in keys if str(key) == text), cls())


class AuditLine(NamedTuple):
    """An entry of `Audits`, whose class and source are still names."""

    row: int
    name: Hashable
    yes: bool
    is_skipped: bool
    source: str
    key: QuestionKey


def object_array(items: Iterable[object]) -> np.ndarray:
    """A 1-D array of the items themselves, even if they are lists."""
    return np.fromiter(items, object)


def split_cells(
    cells: np.ndarray, vocabulary: Vocabulary | None, place: Place, text_only: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """The cell's position and the name for every class that the `[n]` cells name.

    Each distinct cell is read once. With `text_only`, the number 7 becomes the name "7".
    """
    try:
        codes, values = pd.factorize(cells, use_na_sentinel=False)
    except TypeError:  # Lists and sets cannot be hashed.
        codes, values = np.arange(len(cells)), cells
    names: list[Hashable] = []
    lengths = np.zeros(len(values), int)
    for code, value in enumerate(values):
        try:
            in_cell = names_in(value, vocabulary)
        except UnknownStructureError:
            raise InputError(
                f"The label {str(value)[:60]!r} in {place(int(np.argmax(codes == code)))} is not a "
                f'class or a list of classes. Write a{SEPARATOR}b, ["a", "b"] or '
                '{"choices": ["a", "b"]}.'
            ) from None
        names += map(as_text, in_cell) if text_only else in_cell
        lengths[code] = len(in_cell)

    positions, members = expand(codes, lengths)
    return positions, object_array(names)[members]


def expand(groups: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pairs each position in `groups` with every member of the group that stands there.

    Members are numbered through all the groups, of which group g has `sizes[g]`. So groups [1, 0]
    of sizes [1, 2] give the positions [0, 0, 1] and the members [1, 2, 0].
    """
    positions = np.repeat(np.arange(len(groups)), sizes[groups])
    rank_in_group = np.arange(len(positions)) - np.searchsorted(positions, positions)
    first_members = np.cumsum(sizes) - sizes
    return positions, first_members[groups[positions]] + rank_in_group


def row_mentions(
    rows: np.ndarray, names: np.ndarray, role: Role, source: str, place: Place
) -> Mentions:
    """The mentions of a column or an array of labels, where `place` names a row."""
    return Mentions(rows, names, role.yes, source, role.origin, lambda i: place(int(rows[i])))


def gather_vocabulary(mentions: Sequence[Mentions], asked: Sequence[Hashable] = ()) -> Vocabulary:
    """The classes that the mentions name, sorted, and after them any others that were `asked`."""
    counts = collections.Counter(name for part in mentions for name in part.name.tolist())

    def place_of(name: str) -> str:
        part = next(part for part in mentions if name in part.name)
        return part.place(part.name.tolist().index(name))

    check_not_joined(counts, place_of)
    classes = gather_classes(counts, asked)
    mentioned = set(map(fold, counts))
    others = {fold(name): tidy(name) if isinstance(name, str) else name for name in asked}
    classes += sorted((name for key, name in others.items() if key not in mentioned), key=as_text)
    return Vocabulary(classes)


def class_indices(names: np.ndarray, vocabulary: Vocabulary, place: Place) -> np.ndarray:
    """Each name's index among the classes, or −1 for "no label". Any other name is refused."""
    codes, distinct = pd.factorize(names)
    indices = [vocabulary.find(name) for name in distinct]
    if None in indices:
        code = indices.index(None)
        raise vocabulary.unknown(distinct[code], place(int(np.argmax(codes == code))))
    return np.array(indices, int)[codes]


def to_labels(
    mentions: Sequence[Mentions],
    vocabulary: Vocabulary,
    weights: np.ndarray,
    place: Place,
    audits: Sequence[AuditLine] = (),
) -> Labels:
    """Checks the mentions of one or more sources, and joins them. `place` names a row."""
    asked = [object_array(audit.name for audit in audits)]
    vocabulary = with_other_if_given(vocabulary, [*(m.name for m in mentions), *asked])
    check_limit("rows × classes", len(weights) * len(vocabulary.classes))
    sources: dict[str, str] = {}
    parts = [numbered(part, vocabulary, sources) for part in mentions]
    statements = Statements(*map(np.concatenate, zip(_NO_STATEMENTS, *parts, strict=True)))
    labels = Labels(vocabulary.classes, statements, weights, place, tuple(sources.values()))
    _check_true_classes(labels)
    return with_audits(labels, audits)


def with_other_if_given(vocabulary: Vocabulary, names: Iterable[np.ndarray]) -> Vocabulary:
    """The classes, and after them `other` if any of these arrays of names has it."""
    if vocabulary.has(OTHER) or all(other_index(pd.unique(each)) < 0 for each in names):
        return vocabulary
    return vocabulary.including([OTHER])


def with_audits(labels: Labels, lines: Sequence[AuditLine]) -> Labels:
    """The labels with these further audits, whose answers are among their statements already."""
    if not lines:
        return labels
    vocabulary = Vocabulary(labels.classes)
    sources = {fold(name): index for index, name in enumerate(labels.sources)}
    entries = [
        (row, vocabulary.index(name), yes, is_skipped, sources.get(fold(source), 0), *key)
        for row, name, yes, is_skipped, source, key in lines
    ]
    audits = map(np.concatenate, zip(labels.audits, Audits.of(entries), strict=True))
    return dataclasses.replace(labels, audits=Audits(*audits))


def numbered(mentions: Mentions, vocabulary: Vocabulary, sources: dict[str, str]) -> Statements:
    """Numbers the classes and the sources. `sources` gains the new ones, by their folded names."""
    codes, names = pd.factorize(np.array(mentions.source, object, ndmin=1))
    for name in names:
        sources.setdefault(fold(name), name)
    index_of = {key: index for index, key in enumerate(sources)}
    source = np.array([index_of[fold(name)] for name in names], np.int32)[codes]
    for_each = functools.partial(np.broadcast_to, shape=mentions.row.shape)
    statements = Statements(
        row=mentions.row,
        label=class_indices(mentions.name, vocabulary, mentions.place),
        yes=for_each(mentions.yes),
        source=for_each(source),
        origin=for_each(np.asarray(mentions.origin, np.int8)),
    )
    if mentions.offered is not None:
        offered = mentions.offered

        def were_offered(at: np.ndarray) -> np.ndarray:
            codes, lists = pd.factorize(offered[at])
            every = np.arange(len(vocabulary.classes))
            return np.array([np.isin(every, [*map(vocabulary.index, o)]) for o in lists])[codes]

        statements = with_other_reopened(statements, vocabulary.classes, were_offered)
    statements = statements.where(statements.label != NO_LABEL)
    if mentions.origin is Origin.CANDIDATES:
        return _deny_the_others(statements, len(vocabulary.classes))
    return statements


def with_other_reopened(
    said: Statements, classes: np.ndarray, were_offered: Callable[[np.ndarray], np.ndarray]
) -> Statements:
    """Lets each answer `other` rule out only the classes that there were when it was given.

    `were_offered` gives the `[m, K]` mask of those for the statements at `[m]` positions.
    """
    other = other_index(classes)
    at = np.flatnonzero(said.yes & (said.label == other) & ~np.isin(said.origin, OUTRIGHT))
    if other == NO_LABEL or not len(at):
        return said
    ruled_out = were_offered(at) & (np.arange(len(classes)) != other)
    is_outdated = ruled_out.sum(1) < len(classes) - 1
    positions, labels = np.nonzero(ruled_out & is_outdated[:, None])
    denied = said.where(at[positions])._replace(
        label=labels,
        yes=np.zeros(len(labels), bool),
        origin=np.full(len(labels), Origin.CANDIDATES, np.int8),
    )
    kept = said.where(np.delete(np.arange(len(said.row)), at[is_outdated]))
    return Statements(*map(np.concatenate, zip(kept, denied, strict=True)))


def _deny_the_others(candidates: Statements, num_classes: int) -> Statements:
    """For each row that has candidates, a "no" to every class that is not one of them."""
    _, first, position = np.unique(candidates.row, return_index=True, return_inverse=True)
    is_other = np.ones((len(first), num_classes), bool)
    is_other[position, candidates.label] = False
    positions, others = np.nonzero(is_other)
    return candidates.where(first[positions])._replace(
        label=others, yes=np.zeros(len(others), bool)
    )


def _check_true_classes(labels: Labels) -> None:
    """Refuses a row that is given two true classes. Answers, unlike these, may disagree."""
    said = labels.statements
    given = said.where(said.yes & np.isin(said.origin, OUTRIGHT))
    given_twice = given.row[labels.known[given.row] != given.label]
    if len(given_twice):
        raise InputError(
            f"There is more than one true class in {labels.place(given_twice[0])}. Classes of "
            "which one is right are candidates (candidates_column=, or --candidates_column)."
        )
