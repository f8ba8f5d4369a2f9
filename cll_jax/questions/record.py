"""The answers that have been given, in their order, and the questions that are still out."""

import dataclasses
import os
from collections.abc import Collection, Mapping, Sequence
from typing import Self

import numpy as np
import pandas as pd

from cll_jax._base.errors import InputError
from cll_jax.labels import sheets
from cll_jax.labels.ids import NO_ROW
from cll_jax.labels.mentions import AuditLine, QuestionKey, class_indices, with_audits
from cll_jax.labels.reader import SheetSource
from cll_jax.labels.statements import Labels, Statements
from cll_jax.labels.vocabulary import Vocabulary
from cll_jax.maths.counts import NO_LABEL
from cll_jax.questions.pool import Pool
from cll_jax.tables.cells import style_of
from cll_jax.tables.names import as_text, fold

# A row's position and a class's index.
Question = tuple[int, int]
# This is the source of answers that name no annotator and come from no file.
_UNNAMED = "answers"


@dataclasses.dataclass(frozen=True)
class AnswerLine:
    """One line of a sheet.

    Attributes:
        question: What was asked. The class is −1 if the line only names one.
        reply: Its annotator and its key, and what else makes it a copy of another line.
        is_filled: Whether there is any answer. One that says nothing is a skip.
        said: The class, the yes or no, the source and the origin of each of its statements.
        audit: Its entry among the audits, if it is one that was answered or passed over.
        position: Its place in the sheet.
        ticket: The page's ticket, or "".
    """

    question: Question
    reply: sheets.Reply
    is_filled: bool
    said: list[tuple[int, bool, str, int]]
    audit: AuditLine | None
    position: int
    ticket: str


def read_lines(sheet: SheetSource, pool: Pool) -> list[AnswerLine]:
    """The lines of a sheet that are about some row. It is read as `read_labels` would read it."""
    if isinstance(sheet, str | os.PathLike):
        sheet = sheets.load_sheet(sheet, pool.id_column)
    if not isinstance(sheet, pd.DataFrame):
        raise InputError(f"A sheet must be a DataFrame or a file, got {type(sheet).__name__}.")
    vocabulary, name = Vocabulary(pool.labels.classes), style_of(sheet).source or _UNNAMED
    read = sheets.read_sheet(sheet, name, pool.index, vocabulary, text_only=False)
    read.check_answers(vocabulary.has)
    said = read.said
    labels = class_indices(said.name, vocabulary, said.place)
    read.count_lost(pool.index, style_of(pool.table).source or "the table")

    statements: list[list[tuple[int, bool, str, int]]] = [[] for _ in read.rows]
    fields = np.broadcast_arrays(labels, said.yes, said.source, said.origin)
    for line, statement in zip(said.row, zip(*fields, strict=True), strict=True):
        if statement[0] != NO_LABEL:
            statements[line].append(statement)
    tickets, lines = sheet.get(sheets.TICKET, pd.Series([""] * len(sheet))).tolist(), []
    for at in np.flatnonzero(read.rows != NO_ROW).tolist():
        row = int(pool.answered_row[read.rows[at]])
        audit = read.audits[at]._replace(row=row) if at in read.audits else None
        question, reply = (row, vocabulary.index(read.asked[at])), read.replies()[at]
        is_filled, ticket = bool(read.is_filled[at]), as_text(tickets[at])
        lines.append(AnswerLine(question, reply, is_filled, statements[at], audit, at, ticket))
    return lines


@dataclasses.dataclass(frozen=True)
class AnswerLog:
    """The state of a labelling job. It never changes, so a thread can keep one while it fits.

    Attributes:
        lines: The lines that have an answer or a skip, the oldest first.
        pending: The questions that have been given out, and have not come back, with their keys.
        passed_over: The audits that were left empty between answered questions.
        turns: No question has had this turn, or a later one.
    """

    lines: tuple[AnswerLine, ...] = ()
    pending: Mapping[Question, QuestionKey] = dataclasses.field(default_factory=dict)
    passed_over: tuple[AuditLine, ...] = ()
    turns: int = 0

    def told(self, lines: Sequence[AnswerLine]) -> Self:
        """The record with these lines, less those that it has already."""
        filled = [self._with_key(line) for line in lines if line.is_filled]
        is_copy = sheets.copied(
            [each.reply for each in filled], [each.reply for each in self.lines]
        )
        empty = (line.audit for line in lines if line.audit and not line.is_filled)
        return dataclasses.replace(
            self.released(lines),
            lines=(*self.lines, *(filled[at] for at in np.flatnonzero(~is_copy))),
            passed_over=tuple(dict.fromkeys([*self.passed_over, *empty])),
            turns=max([self.turns, *(line.reply.key.turn + 1 for line in lines)]),
        )

    def retold(self, tickets: Collection[str], lines: Sequence[AnswerLine]) -> Self:
        """The record with these lines in place of those that have these tickets."""
        kept = tuple(line for line in self.lines if line.ticket not in tickets)
        told = dataclasses.replace(self, lines=kept).told(lines)
        # A question that still waits in the sheet may be in someone's hand.
        return told.given(self.pending).released([line for line in lines if line.is_filled])

    def released(self, lines: Sequence[AnswerLine]) -> Self:
        back = {line.question for line in lines}
        pending = {question: key for question, key in self.pending.items() if question not in back}
        return dataclasses.replace(self, pending=pending)

    def given(self, questions: Mapping[Question, QuestionKey]) -> Self:
        turns = max([self.turns, *(key.turn + 1 for key in questions.values())])
        return dataclasses.replace(self, pending={**self.pending, **questions}, turns=turns)

    def _with_key(self, line: AnswerLine) -> AnswerLine:
        """A pending question has its key, even if its sheet has come back without that column."""
        if line.reply.key.turn >= 0 or (key := self.pending.get(line.question)) is None:
            return line
        audit = line.audit and line.audit._replace(key=key)
        return dataclasses.replace(line, reply=line.reply._replace(key=key), audit=audit)

    def without(self, line: AnswerLine) -> Self | None:
        """The record without the latest answer to this line, or None if there is no such answer."""
        for index in reversed(range(len(self.lines))):
            other = self.lines[index]
            if other.question == line.question and line.reply.annotator in (
                "",
                other.reply.annotator,
            ):
                rest = self.lines[:index] + self.lines[index + 1 :]
                return dataclasses.replace(self.given({line.question: other.reply.key}), lines=rest)
        return None

    @property
    def answers(self) -> int:
        return sum(bool(line.said) for line in self.lines)

    @property
    def skipped_rows(self) -> list[int]:
        return [line.question[0] for line in self.lines if not line.said]

    @property
    def audits(self) -> list[AuditLine]:
        return [*self.passed_over, *(line.audit for line in self.lines if line.audit)]

    def labels(self, first: Labels) -> Labels:
        """The labels that came before any question, followed by the answers in their order."""
        said = [(line.question[0], *each) for line in self.lines for each in line.said]
        if not said:
            return with_audits(first, self.audits)
        rows, labels, yes, names, origins = map(np.array, zip(*said, strict=True))
        codes, names = pd.factorize(names)
        sources = {fold(name): str(name) for name in first.sources}
        for name in names:
            sources.setdefault(fold(name), str(name))
        numbers = np.array([list(sources).index(fold(name)) for name in names], np.int32)
        later = Statements(rows, labels, yes, numbers[codes], origins.astype(np.int8))
        statements = Statements(*map(np.concatenate, zip(first.statements, later, strict=True)))
        told = dataclasses.replace(first, statements=statements, sources=tuple(sources.values()))
        return with_audits(told, self.audits)
