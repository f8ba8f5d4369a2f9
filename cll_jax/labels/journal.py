"""The labelling page's record: a SQLite file beside its sheet, to which events are only added.

The sheet is a view of it. What people edit there is taken in, and what an older copy lacks is put
back. An event has a question's ticket, a kind, and a line of the sheet as JSON.
"""

import collections
import contextlib
import json
import os
import sqlite3
from collections.abc import Iterator, Mapping
from pathlib import Path

import pandas as pd

from cll_jax._base.errors import InputError
from cll_jax._base.files import check_format
from cll_jax.tables.cells import set_style, style_of
from cll_jax.tables.names import exact, fold

FORMAT = 1
DEALT, RELEASED, ANSWERED, WITHDRAWN = "dealt", "released", "answered", "withdrawn"
_TICKET = "page_ticket"
# The ticket of an answer that was typed in the sheet starts so, and that of the page's with "t".
TYPED = "s"

Line = dict[str, str]


class Journal:
    """The events so far. Only one thread may use it at a time.

    Attributes:
        answers: The line of each answer that stands, by its ticket, the oldest first.
        withdrawn: The line of each answer that was taken back.
        dealt: Each question that was ever given to a page, with that page's `seat`.
        held: The tickets of those that a page may still show, in their order.
    """

    def __init__(self, sheet: str | os.PathLike[str], read_only: bool = False) -> None:
        self.path = self.path_for(sheet)
        self.answers: dict[str, Line] = {}
        self.withdrawn: dict[str, Line] = {}
        self.dealt: dict[str, Line] = {}
        self.held: dict[str, None] = {}
        with self._wording_errors():
            # Even a reader may have to roll back what a killed writer left half done.
            self._database = database = sqlite3.connect(self.path, 60, check_same_thread=False)
            (version,) = database.execute("PRAGMA user_version").fetchone()
            check_format({"format": version}, FORMAT, self.path)
            if not (version or read_only):
                database.executescript(
                    f"BEGIN; CREATE TABLE events (ticket, kind, line); "
                    f"PRAGMA user_version = {FORMAT}; COMMIT;"
                )
            events = database.execute("SELECT * FROM events ORDER BY rowid") if version else []
            for ticket, kind, line in events:
                self._apply(ticket, kind, json.loads(line))

    @staticmethod
    def path_for(sheet: str | os.PathLike[str]) -> Path:
        """The journal of answers.csv is answers.csv.journal."""
        file = Path(os.path.realpath(os.path.expanduser(sheet)))
        return file.with_name(f"{file.name}.journal")

    def close(self) -> None:
        self._database.close()

    def add(self, kind: str, lines: Mapping[str, Line]) -> None:
        """Adds an event for each ticket. All are on disk when this returns, or none is."""
        events = [(ticket, kind, json.dumps(line)) for ticket, line in lines.items()]
        with self._wording_errors(), self._database as database:
            database.executemany("INSERT INTO events VALUES (?, ?, ?)", events)
        for ticket, line in lines.items():
            self._apply(ticket, kind, line)

    def restored(self, sheet: pd.DataFrame) -> pd.DataFrame:
        """The lines of `page_lines`, with the answers that they lack and without withdrawn ones."""
        lines: dict[int, Line] = sheet.to_dict("index")
        present = {line[_TICKET] for line in lines.values()}
        # An older copy has a question as it was before the page gave it a ticket.
        unticketed = collections.defaultdict(list)
        for line in lines.values():
            if not line[_TICKET]:
                unticketed[question_of(line)].append(line)

        def untaken(stored: Line) -> Iterator[Line]:
            return (line for line in unticketed[question_of(stored)] if not line[_TICKET])

        absent = {
            t: line for t, line in (self.answers | self.withdrawn).items() if t not in present
        }
        for ticket, stored in list(absent.items()):
            same = next((each for each in untaken(stored) if _agree(each, stored)), None)
            if (
                ticket.startswith(TYPED) and ticket in self.answers
            ):  # It may have been edited since.
                same = same or next((each for each in untaken(stored) if each["answer"]), None)
            if same:
                same[_TICKET] = ticket
                del absent[ticket]
        end = max(lines, default=1)
        for ticket, stored in absent.items():
            if ticket in self.withdrawn:
                continue
            # A line that someone has answered in another way stays beside the stored one.
            if waiting := next((each for each in untaken(stored) if not each["answer"]), None):
                waiting |= {name: cell for name, cell in stored.items() if cell}
            else:
                lines[end := end + 1] = stored
        for line in lines.values():
            if (gone := self.withdrawn.get(line[_TICKET])) and _agree(line, gone):
                line |= {"answer": "", "annotator": "", _TICKET: ""}
        names = dict.fromkeys([*sheet, *(name for line in absent.values() for name in line)])
        table = pd.DataFrame(list(lines.values()), list(lines), list(names), sheet["answer"].dtype)
        table = table.fillna("")
        set_style(table, style_of(sheet))
        return table

    def _apply(self, ticket: str, kind: str, line: Line) -> None:
        self.held.pop(ticket, None)
        if kind == DEALT:
            self.dealt[ticket], self.held[ticket] = line, None
        elif kind == ANSWERED:
            self.answers[ticket] = line
            self.withdrawn.pop(ticket, None)
        elif kind == WITHDRAWN:
            self.withdrawn[ticket] = self.answers.pop(ticket)

    @contextlib.contextmanager
    def _wording_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            raise InputError(f"Cannot use {self.path}: {error}.") from error
        except (sqlite3.Error, json.JSONDecodeError) as error:
            raise InputError(
                f"{self.path} is damaged ({error}). Move it away to go on from the sheet alone."
            ) from error


def question_of(line: Mapping[str, str]) -> tuple[str, str]:
    """What a line asks. A spreadsheet may have changed its id, but not its fingerprint."""
    row = line["fingerprint"] + line["question_key"] if line["question_key"] else exact(line["id"])
    return row, fold(line["class"])


def _agree(first: Line, second: Line) -> bool:
    return all(fold(first[name]) == fold(second[name]) for name in ("answer", "annotator"))
