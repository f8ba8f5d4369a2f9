"""The answers that have been given, in their order, and the questions that are still out."""

import dataclasses
import os
from typing import Self

import numpy as np
import pandas as pd

from cll_jax._base.errors import InputError
from cll_jax._base.notices import listed
from cll_jax.labels import sheets
from cll_jax.labels.answers import NOTHING, each_cell, meanings_of
from cll_jax.labels.ids import id_keys
from cll_jax.labels.mentions import class_indices
from cll_jax.labels.reader import SheetSource
from cll_jax.labels.statements import Labels, Statements, table_place
from cll_jax.labels.vocabulary import Vocabulary
from cll_jax.maths.counts import NO_LABEL
from cll_jax.questions.pool import Pool
from cll_jax.tables.cells import style_of
from cll_jax.tables.names import Header, as_text, fold, tidy

# A row's position and a class's index.
Question = tuple[int, int]
# This is the source of answers that name no annotator and come from no file.
_UNNAMED = "answers"


@dataclasses.dataclass(frozen=True)
class Line:
    """One line of a sheet.

    Attributes:
        question: What was asked. The class is −1 if the line only names one.
        annotator: Who answered, or "" if the sheet does not say.
        is_filled: Whether there is any answer. One that says nothing is a skip.
        said: The class, the yes or no, the source and the origin of each of its statements.
    """

    question: Question
    annotator: str
    is_filled: bool
    said: list[tuple[int, bool, str, int]]


def read_lines(sheet: SheetSource, pool: Pool) -> list[Line]:
    """The lines of a sheet that are about some row. It is read as `read_labels` would read it."""
    if isinstance(sheet, str | os.PathLike):
        sheet = sheets.open_sheet(sheet).read()
    if not isinstance(sheet, pd.DataFrame):
        raise InputError(f"A sheet must be a DataFrame or a file, got {type(sheet).__name__}.")
    name = style_of(sheet).source or _UNNAMED
    header, vocabulary = Header(sheet.columns, name), Vocabulary(pool.labels.classes)
    own_name = pool.id_column is not None and header.find("id") is None
    id_name, answer = header.require([pool.id_column if own_name else "id", "answer"])
    is_filled = each_cell(sheet[answer], tidy, object) != ""
    rows = _rows(sheet[id_name], is_filled, pool, name)

    def cells(column: object) -> pd.Series:
        return pd.Series([""] * len(sheet)) if column is None else sheet[column]

    found = each_cell(cells(sheets.class_column(header)), vocabulary.find, object)
    annotators = each_cell(cells(header.find(sheets.ANNOTATOR)), fold, object)
    lines = [
        Line((int(row), NO_LABEL if label is None else label), annotator, filled, [])
        for row, label, annotator, filled in zip(rows, found, annotators, is_filled, strict=True)
    ]
    if (meanings_of(sheet[answer]) != NOTHING).any():
        # With its position for an id, each line can be matched with its statements.
        numbered = sheet.copy()
        numbered[id_name] = np.arange(len(sheet))
        read = sheets.read_sheet(numbered, name, id_name, vocabulary, text_only=False)
        read.check_replies(lambda cell: vocabulary.find(cell) is not None)
        said = read.said
        labels = class_indices(said.name, vocabulary, said.place)
        fields = np.broadcast_arrays(labels, said.yes, said.source, said.origin)
        for line, statement in zip(read.ids[said.row], zip(*fields, strict=True), strict=True):
            if statement[0] != NO_LABEL:
                lines[line].said.append(statement)
    return [line for line in lines if line.question[0] >= 0]


def _rows(ids: pd.Series, is_filled: np.ndarray, pool: Pool, name: str) -> np.ndarray:
    """The row of each id, or −1 for a line that has neither a known id nor an answer."""
    keys = id_keys(ids.to_numpy(object))
    if not isinstance(pool.x, pd.DataFrame):  # An array's rows may be named by their positions.
        keys = keys.map(lambda key: f"row-{int(key) + 1}" if key.isdecimal() else key)
    positions = pool.rows_by_key.index.get_indexer(keys)
    if (unknown := (positions < 0) & is_filled).any():
        line = int(unknown.argmax())
        place = table_place(dataclasses.replace(style_of(ids), source=name), ids.index)(line)
        raise InputError(
            f"The id {as_text(ids.iloc[line])!r} in {place} is that of no row. The ids are "
            f"{listed(pool.ids[:3])} and so on. Give the id column that the sheet was made with "
            "(id_column=, or --id_column)."
        )
    return np.where(positions < 0, -1, pool.rows_by_key.to_numpy()[positions])


@dataclasses.dataclass(frozen=True)
class Record:
    """The state of a labelling job. It never changes, so a thread can keep one while it fits.

    Attributes:
        lines: The lines that have an answer or a skip, the oldest first.
        pending: The questions that have been given out, and have not come back.
    """

    lines: tuple[Line, ...] = ()
    pending: frozenset[Question] = frozenset()

    def told(self, lines: list[Line]) -> Self:
        filled = tuple(line for line in lines if line.is_filled)
        return dataclasses.replace(self.released(lines), lines=self.lines + filled)

    def released(self, lines: list[Line]) -> Self:
        return dataclasses.replace(self, pending=self.pending - {line.question for line in lines})

    def given(self, questions: list[Question]) -> Self:
        return dataclasses.replace(self, pending=self.pending.union(questions))

    def without(self, line: Line) -> Self | None:
        """The record without the latest answer to this line, or None if there is no such answer."""
        for index in reversed(range(len(self.lines))):
            other = self.lines[index]
            if other.question == line.question and line.annotator in ("", other.annotator):
                rest = self.lines[:index] + self.lines[index + 1 :]
                return dataclasses.replace(self.given([line.question]), lines=rest)
        return None

    @property
    def answers(self) -> int:
        return sum(bool(line.said) for line in self.lines)

    @property
    def blocked_rows(self) -> list[int]:
        """The rows that somebody skipped, or has a question about."""
        skipped = [line.question for line in self.lines if not line.said]
        return [row for row, _ in (*skipped, *self.pending)]

    def labels(self, first: Labels) -> Labels:
        """The labels that came before any question, followed by the answers in their order."""
        said = [(line.question[0], *each) for line in self.lines for each in line.said]
        if not said:
            return first
        rows, labels, yes, names, origins = map(np.array, zip(*said, strict=True))
        codes, names = pd.factorize(names)
        sources = {fold(name): str(name) for name in first.sources}
        for name in names:
            sources.setdefault(fold(name), str(name))
        numbers = np.array([list(sources).index(fold(name)) for name in names], np.int32)
        later = Statements(rows, labels, yes, numbers[codes], origins.astype(np.int8))
        statements = Statements(*map(np.concatenate, zip(first.statements, later, strict=True)))
        return dataclasses.replace(first, statements=statements, sources=tuple(sources.values()))
