"""Dealing questions to several people at once, and passing their answers to sheet and model."""

import collections
import dataclasses
import secrets
import threading
import time
from collections.abc import Iterator, Mapping

import pandas as pd

from cll_jax._base.errors import InputError
from cll_jax._base.notices import listed
from cll_jax.labels import sheets
from cll_jax.labels.vocabulary import Vocabulary
from cll_jax.questions.page.sheet import TICKET, AnswerSheet
from cll_jax.questions.questioner import Questioner
from cll_jax.questions.record import Line, read_lines
from cll_jax.questions.rounds import CHOICES, RANDOM
from cll_jax.tables.cells import style_of
from cll_jax.tables.names import as_text, fold

# One question is on the screen, and the next one's picture is loading.
_HAND_SIZE = 2
# A browser lets a tab in the background speak only once a minute.
_ABSENT_SECONDS = 150


class UnfitAnswerError(InputError):
    """An answer is not about this table and these classes, so sending it again will not help."""


@dataclasses.dataclass(frozen=True)
class Question:
    """Is the row at position `row` of the class `name`? Equal questions may differ in the rest.

    Attributes:
        chosen: How the question was chosen, as the sheet says it.
        is_from_sheet: Whether it stood unanswered in the sheet, and did not come from the model.
        ticket: Is new each time that a question is dealt, and can be used for one answer.
    """

    row: int
    name: str
    chosen: str = dataclasses.field(compare=False)
    is_from_sheet: bool = dataclasses.field(default=False, compare=False)
    # The letter keeps a spreadsheet from reading a ticket as a number.
    ticket: str = dataclasses.field(
        default_factory=lambda: f"t{secrets.token_hex(6)}", compare=False
    )


@dataclasses.dataclass
class _Seat:
    """One open page."""

    annotator: str = ""
    hand: list[Question] = dataclasses.field(default_factory=list)
    last_seen: float = 0.0


class Dealer:
    """Keeps the questions that each open page holds, so that no two hold the same.

    Every method may be called from any thread, and may be repeated without harm.

    Args:
        questioner: Chooses the questions. It is told what the sheet already holds.
        sheet: Where the answers go. Its unanswered questions are dealt first.
        choose: How the questioner chooses.

    Attributes:
        may_refit: Is set after each top-up. A page asks for one as soon as it has moved on, so a
            refit that waits for this does not slow the reply to an answer.
    """

    def __init__(self, questioner: Questioner, sheet: AnswerSheet, choose: str) -> None:
        self.may_refit = threading.Event()
        self._questioner, self._sheet, self._choose = questioner, sheet, choose
        self._vocabulary = Vocabulary(questioner.classes)
        self._lock = threading.Lock()
        self._seats: dict[str, _Seat] = collections.defaultdict(_Seat)
        self._undone: set[str] = set()

        lines = sheet.lines()
        self._from_sheet = collections.deque(dict.fromkeys(self._unanswered(lines)))
        _tell_once(questioner, lines[lines["answer"] != ""])

    def hand(self, seat: str, annotator: str, top_up: bool = True) -> list[Question]:
        """The seat's questions, in order. Without `top_up`, more come only if it has none."""
        with self._lock:
            hand = self._attend(seat, annotator).hand
            while len(hand) < (_HAND_SIZE if top_up else 1) and (question := self._next()):
                if not any(question in other.hand for other in self._seats.values()):
                    hand.append(question)
            if top_up:
                self.may_refit.set()
            return list(hand)

    def others(self, seat: str) -> list[str]:
        """The names of the people at the other seats."""
        with self._lock:
            return sorted({each.annotator for key, each in self._seats.items() if key != seat})

    def answer(self, ticket: str, line: dict[str, str], named: str | None = None) -> None:
        """Stores an answer, even to a question that was dealt before a restart.

        Args:
            ticket: The question's ticket. If it has been used, nothing happens.
            line: The answer's `id`, `class`, `answer`, `annotator` and `chosen`.
            named: The class that the person named in place of an answer.
        """
        if named is not None:
            line = line | {"answer": sheets.naming(self._class_name(named))}
        question = self._question(line)
        with self._lock:
            if ticket in self._undone or len(self._sheet.lines(ticket)):
                return
            self._sheet.add(line | {TICKET: ticket})
            self._questioner.tell(self._sheet.lines(ticket))
            self._withdraw(question)

    def undo(self, ticket: str, seat: str) -> None:
        """Takes an answer back, and puts its question first in the seat's hand."""
        with self._lock:
            line = self._sheet.lines(ticket).head(1)
            if not len(line):
                return
            question = self._question(line.iloc[0])
            self._sheet.remove(ticket)
            self._undone.add(ticket)
            self._questioner.forget(line)
            self._withdraw(question)
            self._seats[seat].hand.insert(0, question)
            self._seats[seat].last_seen = time.monotonic()

    def leave(self, seat: str) -> None:
        """Lets others have the seat's questions."""
        with self._lock:
            self._vacate(seat)

    def close(self) -> None:
        """Gives back the questions of every seat."""
        with self._lock:
            for seat in list(self._seats):
                self._vacate(seat)

    def _attend(self, seat: str, annotator: str) -> _Seat:
        now, present = time.monotonic(), self._seats[seat]
        present.annotator, present.last_seen = annotator, now
        for key, other in list(self._seats.items()):
            if now - other.last_seen > _ABSENT_SECONDS:
                self._vacate(key)
        return present

    def _vacate(self, seat: str) -> None:
        hand = self._seats.pop(seat, _Seat()).hand
        self._from_sheet.extendleft(each for each in reversed(hand) if each.is_from_sheet)
        ids = self._questioner.ids
        lines = [(ids[each.row], each.name, "") for each in hand if not each.is_from_sheet]
        if lines:
            self._questioner.release(pd.DataFrame(lines, columns=sheets.COLUMNS))

    def _next(self) -> Question | None:
        if self._from_sheet:
            # Whoever held it before may still answer under the old ticket.
            waiting = self._from_sheet.popleft()
            return Question(waiting.row, waiting.name, waiting.chosen, is_from_sheet=True)
        asked = self._questioner.ask(1, choose=self._choose, refit=False)
        return self._question(asked.iloc[0]) if len(asked) else None

    def _withdraw(self, question: Question) -> None:
        """Removes the question wherever it waits, also under another ticket after a restart."""
        for waiting in (self._from_sheet, *(seat.hand for seat in self._seats.values())):
            if question in waiting:
                waiting.remove(question)

    def _unanswered(self, lines: pd.DataFrame) -> Iterator[Question]:
        """The questions that wait in the sheet."""
        waiting = lines[(lines["answer"] == "") & (lines["class"] != "")]
        for number, line in zip(waiting.index, waiting.to_dict("records"), strict=True):
            try:
                yield self._question(line, is_from_sheet=True)
            except UnfitAnswerError as error:
                place = style_of(lines).place(number)
                raise InputError(f"The question in {place} cannot be asked. {error}") from None

    def _question(self, line: Mapping[str, object], is_from_sheet: bool = False) -> Question:
        row = self._questioner._pool.rows_by_key.get(fold(line["id"]))
        if row is None:
            raise UnfitAnswerError(f"No row of the table has the id {as_text(line['id'])!r}.")
        chosen = fold(line[sheets.CHOSEN]) or RANDOM
        if chosen not in CHOICES:
            raise UnfitAnswerError(f"chosen must be one of {listed(CHOICES)}, not {chosen!r}.")
        return Question(int(row), self._class_name(line["class"]), chosen, is_from_sheet)

    def _class_name(self, spelled: object) -> str:
        index = self._vocabulary.find(spelled)
        if index is None or index < 0:
            raise UnfitAnswerError(f"{as_text(spelled)!r} is not one of the classes.")
        return as_text(self._vocabulary.classes[index])


def _tell_once(questioner: Questioner, lines: pd.DataFrame) -> None:
    """Tells those answers that the questioner lacks. It has some if it has served a page before."""
    told = collections.Counter(map(_identity, questioner._record.lines))
    is_new = []
    for line in map(_identity, read_lines(lines, questioner._pool)):
        is_new.append(told[line] <= 0)
        told[line] -= 1
    if any(is_new):
        questioner.tell(lines[is_new])


def _identity(line: Line) -> tuple[object, ...]:
    return line.question, line.annotator, *line.said
