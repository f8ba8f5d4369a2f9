"""Dealing questions to several people at once, and passing their answers to sheet and model."""

import collections
import dataclasses
import logging
import threading
import time
from collections.abc import Mapping

import pandas as pd

from cll_jax._base.errors import InputError
from cll_jax.inputs.column_kinds import Names
from cll_jax.labels import sheets
from cll_jax.labels.class_changes import CLASS_LIST, checked_new_class, class_list
from cll_jax.labels.fingerprints import FINGERPRINT
from cll_jax.labels.journal import DEALT, RELEASED
from cll_jax.labels.mentions import QuestionKey
from cll_jax.labels.vocabulary import OTHER, Vocabulary, other_index
from cll_jax.questions.page.sheet import AnswerSheet, new_ticket
from cll_jax.questions.questioner import Questioner
from cll_jax.questions.record import read_lines
from cll_jax.questions.rounds import INFORMATIVE, RANDOM
from cll_jax.tables.names import as_text, fold

# One question is on the screen, and the next one's picture is loading.
_HAND_SIZE = 2
# A browser lets a tab in the background speak only once a minute.
_ABSENT_SECONDS = 150
_log = logging.getLogger(__name__)


class UnfitAnswerError(InputError):
    """An answer is not about this table and these classes, so sending it again will not help."""


@dataclasses.dataclass(frozen=True)
class DealtQuestion:
    """Is the row at position `row` of the class `name`? Equal questions may differ in the rest.

    Attributes:
        line: Its line of the sheet, without an answer.
        is_from_sheet: Whether it stood unanswered in the sheet, and did not come from the model.
        ticket: Is new each time that a question is dealt, and can be used for one answer.
    """

    row: int
    name: str
    line: Mapping[str, str] = dataclasses.field(compare=False)
    is_from_sheet: bool = dataclasses.field(default=False, compare=False)
    ticket: str = dataclasses.field(default_factory=new_ticket, compare=False)

    @property
    def chosen(self) -> str:
        return fold(self.line[sheets.CHOSEN]) or RANDOM


@dataclasses.dataclass
class _Seat:
    """One open page. After a restart, it has no annotator until it is heard from."""

    annotator: str | None = None
    hand: list[DealtQuestion] = dataclasses.field(default_factory=list)
    last_seen: float = 0.0


class Dealer:
    """Keeps the questions that each open page holds, so that no two hold the same.

    Every method may be called from any thread, and may be repeated without harm.

    Args:
        questioner: Chooses the questions. It is told what the sheet already holds.
        sheet: Where the answers go. Its unanswered questions are dealt first.
        choose: How the questioner chooses.
        focus: The classes that it spends its questions on.

    Attributes:
        may_refit: Is set after each top-up. A page asks for one as soon as it has moved on, so a
            refit that waits for this does not slow the reply to an answer.
    """

    def __init__(
        self, questioner: Questioner, sheet: AnswerSheet, choose: str, focus: Names = None
    ) -> None:
        self.may_refit = threading.Event()
        self._questioner, self._sheet, self._choose = questioner, sheet, choose
        self._focus = focus
        # The list of classes that the sheet was last given, and the turn from which it holds.
        self._listed = "", 0
        self._lock = threading.Lock()
        self._seats: dict[str, _Seat] = collections.defaultdict(_Seat)
        self._from_sheet: collections.deque[DealtQuestion] = collections.deque()
        self._take_in()
        self._restore_hands()

    def hand(self, seat: str, annotator: str, top_up: bool = True) -> list[DealtQuestion]:
        """The seat's questions, in order. Without `top_up`, more come only if it has none."""
        with self._lock:
            self._follow_sheet()
            hand = self._attend(seat, annotator).hand
            while len(hand) < (_HAND_SIZE if top_up else 1) and (question := self._next(not hand)):
                if not self._is_held(question):
                    self._deal(question, seat, len(hand))
            if top_up:
                self.may_refit.set()
            return list(hand)

    def others(self, seat: str) -> list[str]:
        """The names of the people at the other seats."""
        with self._lock:
            names = {each.annotator for key, each in self._seats.items() if key != seat}
            return sorted(name for name in names if name is not None)

    def group(self) -> list[DealtQuestion]:
        """Some rows that were answered `other`, and look like a class that has no name yet."""
        questioner = self._questioner
        fit, pool = questioner._fit, questioner._pool
        if fit is None or fit.classes is not pool.labels.classes:
            return []
        return [
            self._question_about(
                row,
                other_index(fit.classes),
                {
                    "id": pool.index.ids[row],
                    "class": OTHER,
                    sheets.CHOSEN: INFORMATIVE,
                    FINGERPRINT: None if pool.fingerprints is None else pool.fingerprints[row],
                },
            )
            for row in fit.unnamed_group.tolist()
        ]

    def answer(
        self,
        ticket: str,
        line: dict[str, str],
        named: str | None = None,
        may_add: bool = False,
        seen: int | None = None,
    ) -> None:
        """Stores an answer, even to a question that was dealt before a restart.

        Args:
            ticket: The question's ticket. If it has been used, nothing happens.
            line: The answer's `id`, `class`, `answer`, `annotator` and `chosen`.
            named: The class that the person named in place of an answer.
            may_add: Whether that may be a new class.
            seen: How many classes the page showed, apart from `other`. By default it showed all.
        """
        with self._lock:
            self._follow_sheet()
            journal = self._sheet.journal
            if ticket in journal.answers or ticket in journal.withdrawn:
                return
            said = {name: line[name] for name in ("answer", sheets.ANNOTATOR)}
            classes = [name for name in self._questioner.classes.tolist() if fold(name) != OTHER]
            # The journal knows the question as it was dealt, even if the table has changed since.
            question = self._question(journal.dealt.get(ticket, line))
            if named is not None:
                said["answer"] = sheets.naming(name := self._class_name(named, may_add))
                classes += [] if self._vocabulary.including([OTHER]).has(name) else [name]
            turn = QuestionKey.read(question.line[sheets.KEY]).turn
            if OTHER in (fold(named), fold(question.name)) and not may_add:
                said[CLASS_LIST] = class_list(classes[:seen])
            elif may_add or class_list(classes) != self._listed[0] or turn < self._listed[1]:
                said[CLASS_LIST] = class_list(classes)
                self._listed = said[CLASS_LIST], turn
            self._sheet.add({**question.line, **said, sheets.TICKET: ticket})
            # The line is read alone, so it is given the list that it would take from the others.
            told = {CLASS_LIST: said.get(CLASS_LIST, class_list(classes))}
            self._questioner.tell(self._sheet.lines(ticket).assign(**told))
            self._withdraw(question)

    def undo(self, ticket: str, seat: str) -> None:
        """Takes an answer back, and puts its question first in the seat's hand."""
        with self._lock:
            self._follow_sheet()
            if ticket not in self._sheet.journal.answers:
                return
            question = self._question(self._sheet.journal.answers[ticket])
            self._sheet.remove(ticket)
            self._questioner._change(lambda record: record.retold([ticket], []))
            self._listed = "", 0
            self._withdraw(question)
            self._drop_questions_of_lost_classes()
            if self._vocabulary.has(question.name):
                self._deal(question, seat, 0)
            self._seats[seat].last_seen = time.monotonic()

    def leave(self, seat: str) -> None:
        """Lets others have the seat's questions."""
        with self._lock:
            self._vacate(seat)

    def close(self) -> None:
        """Gives back every seat's questions. The journal keeps them, for pages that stay open."""
        with self._lock:
            self._follow_sheet()
            for seat in list(self._seats):
                self._give_back(self._seats.pop(seat).hand)

    def _take_in(self) -> None:
        """Follows whatever another program has done to the sheet."""
        if (frame := self._sheet.changes()) is None:
            return
        lines, classes = read_lines(frame, self._questioner._pool)
        if len(frame) and not lines:
            raise InputError(f"No line of {self._sheet.path} is about a row of the table.")
        told = {*self._sheet.journal.answers, *frame[sheets.TICKET]} - {""}
        self._sheet.accept(frame)
        self._questioner._change(lambda record: record.retold(told, lines), classes)
        self._listed = "", 0
        self._drop_questions_of_lost_classes()
        cells = frame.to_dict("records")
        waiting = (
            self._question_about(*line.question, cells[line.position], is_from_sheet=True)
            for line in lines
            if not line.is_filled and 0 <= line.question[1] < len(self._questioner.classes)
        )
        self._from_sheet = collections.deque(dict.fromkeys(waiting))

    @property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary(self._questioner.classes)

    def _drop_questions_of_lost_classes(self) -> None:
        """A class goes again once the only answer that named it is taken back."""
        vocabulary = self._vocabulary
        for waiting in (self._from_sheet, *(seat.hand for seat in self._seats.values())):
            for question in [each for each in waiting if not vocabulary.has(each.name)]:
                waiting.remove(question)
                self._sheet.journal.add(RELEASED, {question.ticket: {}})

    def _follow_sheet(self) -> None:
        try:
            self._take_in()
        except InputError as error:
            _log.warning("%s Until that is mended, answers are kept in its journal alone.", error)

    def _restore_hands(self) -> None:
        journal = self._sheet.journal
        for ticket in list(journal.held):
            line = journal.dealt[ticket]
            try:
                question = dataclasses.replace(self._question(line), ticket=ticket)
            except UnfitAnswerError:  # The table or the classes are others now.
                journal.add(RELEASED, {ticket: {}})
                continue
            question = dataclasses.replace(question, is_from_sheet=question in self._from_sheet)
            self._withdraw(question)
            self._hold(question, line["seat"], int(line["place"]))
            self._seats[line["seat"]].last_seen = time.monotonic()

    def _deal(self, question: DealtQuestion, seat: str, place: int) -> None:
        line = {**question.line, "seat": seat, "place": str(place)}
        self._sheet.journal.add(DEALT, {question.ticket: line})
        self._hold(question, seat, place)

    def _hold(self, question: DealtQuestion, seat: str, place: int) -> None:
        self._seats[seat].hand.insert(place, question)
        asked = question.row, self._vocabulary.index(question.name)
        key = QuestionKey.read(question.line[sheets.KEY])
        self._questioner._change(lambda record: record.given({asked: key}))

    def _is_held(self, question: DealtQuestion) -> bool:
        return any(question in seat.hand for seat in self._seats.values())

    def _attend(self, seat: str, annotator: str) -> _Seat:
        now, present = time.monotonic(), self._seats[seat]
        present.annotator, present.last_seen = annotator, now
        for key, other in list(self._seats.items()):
            if now - other.last_seen > _ABSENT_SECONDS:
                self._vacate(key)
        return present

    def _vacate(self, seat: str) -> None:
        hand = self._seats.pop(seat, _Seat()).hand
        self._sheet.journal.add(RELEASED, {each.ticket: {} for each in hand})
        self._give_back(hand)

    def _give_back(self, hand: list[DealtQuestion]) -> None:
        self._from_sheet.extendleft(each for each in reversed(hand) if each.is_from_sheet)
        if hand:
            self._questioner.release(pd.DataFrame([each.line for each in hand]))

    def _next(self, is_needed: bool) -> DealtQuestion | None:
        if self._from_sheet:
            # Whoever held it before may still answer under the old ticket.
            return dataclasses.replace(self._from_sheet.popleft(), ticket=new_ticket())
        asked = self._questioner.ask(1, self._choose, focus=self._focus, refit=False)
        if len(asked):
            label = self._vocabulary.index(asked["class"].iloc[0])
            return self._question_about(int(asked.index[0]), label, asked.iloc[0])
        # The last questions may be with pages that were closed while the command was stopped.
        silent = [key for key, seat in self._seats.items() if seat.annotator is None]
        if is_needed and silent:
            self._vacate(silent[0])
            return self._next(is_needed)
        return None

    def _withdraw(self, question: DealtQuestion) -> None:
        """Removes the question wherever it waits, also under another ticket."""
        for waiting in (self._from_sheet, *(seat.hand for seat in self._seats.values())):
            for other in [other for other in waiting if other == question]:
                waiting.remove(other)
                if other.ticket != question.ticket and other.ticket in self._sheet.journal.held:
                    self._sheet.journal.add(RELEASED, {other.ticket: {}})

    def _question(self, cells: Mapping[str, str]) -> DealtQuestion:
        """The question of a line that may have been made for the table as it once was."""
        line = {name: cells.get(name, "") for name in sheets.FIELDS} | {"answer": ""}
        try:
            found, _ = read_lines(pd.DataFrame([line]), self._questioner._pool)
        except InputError as error:
            raise UnfitAnswerError(str(error)) from None
        if not found or not 0 <= found[0].question[1] < len(self._questioner.classes):
            raise UnfitAnswerError(f"No row of the table has the id {line['id']!r} and its cells.")
        return self._question_about(*found[0].question, line)

    def _question_about(
        self, row: int, label: int, cells: Mapping[str, object], is_from_sheet: bool = False
    ) -> DealtQuestion:
        line = {name: as_text(cells.get(name)) for name in sheets.FIELDS}
        line |= dict.fromkeys(("answer", sheets.ANNOTATOR, sheets.TICKET, CLASS_LIST), "")
        return DealtQuestion(row, as_text(self._questioner.classes[label]), line, is_from_sheet)

    def _class_name(self, spelled: str, may_add: bool) -> str:
        vocabulary = self._vocabulary.including([OTHER])
        if vocabulary.has(spelled):
            return as_text(vocabulary.classes[vocabulary.index(spelled)])
        try:
            if may_add:
                readable = self._questioner._pool.class_map.readable(vocabulary)
                return as_text(checked_new_class(spelled, readable))
        except InputError as error:
            raise UnfitAnswerError(str(error)) from None
        raise UnfitAnswerError(f"{as_text(spelled)!r} is not one of the classes.")
