"""The answers that have been given, in their order, and the questions that are still out."""

import dataclasses
import os
from collections.abc import Collection, Mapping, Sequence
from typing import Self

import numpy as np
import pandas as pd

from cll_jax._base.errors import InputError
from cll_jax.labels import sheets
from cll_jax.labels.class_changes import class_lists
from cll_jax.labels.ids import NO_ROW
from cll_jax.labels.mentions import (
    AuditLine,
    QuestionKey,
    numbered,
    object_array,
    with_audits,
    with_other_if_given,
    with_other_reopened,
)
from cll_jax.labels.reader import SheetSource
from cll_jax.labels.statements import Labels, Statements
from cll_jax.labels.vocabulary import Vocabulary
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
        classes: How many classes there were when it was read.
        needs: How many of them it needs: up to the last that it names or lists.
    """

    question: Question
    reply: sheets.Reply
    is_filled: bool
    said: list[tuple[int, bool, str, int]]
    audit: AuditLine | None
    position: int
    ticket: str
    classes: int
    needs: int


def read_lines(sheet: SheetSource, pool: Pool) -> tuple[list[AnswerLine], np.ndarray]:
    """The lines of a sheet that are about some row, and the classes with any that it adds.

    It is read as `read_labels` would read it.
    """
    if isinstance(sheet, str | os.PathLike):
        sheet = sheets.load_sheet(sheet, pool.id_column)
    if not isinstance(sheet, pd.DataFrame):
        raise InputError(f"A sheet must be a DataFrame or a file, got {type(sheet).__name__}.")
    name, class_map, lists = style_of(sheet).source or _UNNAMED, pool.class_map, class_lists(sheet)
    vocabulary = class_map.grown(Vocabulary(pool.labels.classes), [lists])
    readable = class_map.readable(vocabulary)
    read = sheets.read_sheet(sheet, name, pool.index, readable, text_only=False)
    read.check_answers(readable.has)
    mentions = class_map.applied(read.said, class_map.in_use([read.said], ()))
    asked = object_array(map(class_map, read.asked))
    vocabulary = with_other_if_given(vocabulary, [read.said.name, mentions.name, asked])
    sources: dict[str, str] = {}
    said = numbered(mentions, vocabulary, sources)
    read.count_lost(pool.index, style_of(pool.table).source or "the table")

    statements: list[list[tuple[int, bool, str, int]]] = [[] for _ in read.rows]
    names = list(sources.values())
    for line, label, yes, source, origin in zip(*(each.tolist() for each in said), strict=True):
        statements[line].append((label, yes, names[source], origin))
    needs = np.zeros(len(sheet), int)
    np.maximum.at(needs, mentions.row, [vocabulary.index(name) + 1 for name in mentions.name])
    if lists is not None:
        last = {
            each: max(vocabulary.index(class_map(n)) for n in ("", *each)) for each in set(lists)
        }
        needs = np.maximum(needs, [last[each] + 1 for each in lists])
    tickets, lines = sheet.get(sheets.TICKET, pd.Series([""] * len(sheet))).tolist(), []
    for at in np.flatnonzero(read.rows != NO_ROW).tolist():
        row = int(pool.answered_row[read.rows[at]])
        audit = read.audits[at]._replace(row=row, name=asked[at]) if at in read.audits else None
        question, reply = (row, vocabulary.index(asked[at])), read.replies()[at]
        is_filled, ticket = bool(read.is_filled[at]), as_text(tickets[at])
        counts = len(vocabulary.classes), max(needs[at], question[1] + 1)
        lines.append(
            AnswerLine(question, reply, is_filled, statements[at], audit, at, ticket, *counts)
        )
    return lines, vocabulary.classes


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

    def within(self, classes: int) -> Self:
        """The record once the classes after so many, which no answer names, are gone."""
        pending = {asked: key for asked, key in self.pending.items() if asked[1] < classes}
        lines = (dataclasses.replace(s, classes=min(s.classes, classes)) for s in self.lines)
        return dataclasses.replace(self, lines=tuple(lines), pending=pending)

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
        sizes = np.array([line.classes for line in self.lines for _ in line.said])
        later = with_other_reopened(
            Statements(rows, labels, yes, numbers[codes], origins.astype(np.int8)),
            first.classes,
            lambda at: np.arange(len(first.classes)) < sizes[at, None],
        )
        statements = Statements(*map(np.concatenate, zip(first.statements, later, strict=True)))
        told = dataclasses.replace(first, statements=statements, sources=tuple(sources.values()))
        return with_audits(told, self.audits)
