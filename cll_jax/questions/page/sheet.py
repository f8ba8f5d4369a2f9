"""The sheet that the page fills in, which is a view of its journal.

An answer is in the journal before its method returns. The sheet is then replaced as a whole, so no
kill can leave half a line, and `fit` may read it at any moment.
"""

import contextlib
import logging
import os
import secrets
import shutil
from collections.abc import Hashable, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from cll_jax._base.errors import InputError
from cll_jax._base.files import take_lock, write_text
from cll_jax.labels.journal import ANSWERED, TYPED, WITHDRAWN, Journal, question_of
from cll_jax.labels.sheets import FIELDS, TICKET, open_sheet, page_lines
from cll_jax.tables import Table, write_table
from cll_jax.tables.names import unused_name

_SUFFIXES = (".csv", ".tsv")
_log = logging.getLogger(__name__)


def new_ticket(letter: str = "t") -> str:
    """The letter keeps a spreadsheet from reading a ticket as a number."""
    return letter + secrets.token_hex(6)


def check_sheet_name(path: str | os.PathLike[str]) -> None:
    """Refuses a format that is slow to rewrite, or that holds more than a table."""
    if Path(path).suffix.lower() not in _SUFFIXES:
        raise InputError(
            f"The page saves its answers in a .csv or .tsv file, and {path} is neither. To go on "
            f"from that sheet, name both: --answers={path},answers.csv."
        )


class AnswerSheet:
    """A sheet of answers, which nobody else may open in this way until it is closed.

    A sheet that exists keeps its lines, its other columns and its delimiter. Call `changes` and
    `accept` before anything else, and whenever another program may have saved it.

    Args:
        path: A CSV or TSV file, which need not exist.
        id_column: The data's id column. The sheet may use that name in place of `id`.
    """

    def __init__(self, path: str | os.PathLike[str], id_column: Hashable | None = None) -> None:
        check_sheet_name(path)
        self.path, self._id_column = Path(path).expanduser(), id_column
        self._file = file = self.path.resolve()
        self._lock = take_lock(
            file.with_name(f".{file.name}.lock"),
            f"Another page is already saving its answers in {file}. Several people can share that "
            "page's address; or give this one another sheet.",
        )
        try:
            self.journal = Journal(file)
        except BaseException:
            self._lock.release()
            raise
        for leftover in file.parent.glob(".partial-*"):
            if leftover.name.split("-", 2)[-1] == file.name:
                leftover.unlink()
        self._table: Table | None = None
        self._lines = pd.DataFrame(columns=FIELDS)
        self._waiting: set[tuple[str, str]] = set()
        # These are the states of the file when it was last read, and when it was last accepted.
        self._read: object = "never"
        self._accepted: object = None
        self._is_behind = self._has_original = False

    def close(self) -> None:
        """Lets another command open the sheet."""
        self.journal.close()
        if not (self.journal.answers or self.journal.withdrawn or self.journal.dealt):
            self.journal.path.unlink(missing_ok=True)
        self._lock.release()

    def lines(self, ticket: str | None = None) -> pd.DataFrame:
        """All the lines or that of one ticket, by their line numbers. Each has all of `FIELDS`."""
        return self._lines if ticket is None else self._lines[self._lines[TICKET] == ticket]

    def changes(self) -> pd.DataFrame | None:
        """The lines as they would now be, if another program has changed or deleted the file."""
        if (version := _version(self._file)) == self._read:
            if self._is_behind:
                self._write()
            return None
        self._read = version
        self._table, on_file = page_lines(self.path, self._id_column)
        lines = self.journal.restored(on_file)
        if back := (lines["answer"] != "").sum() - (on_file["answer"] != "").sum():
            _log.info(
                "%s is brought up to date from %s (%+d answers).",
                self.path,
                self.journal.path.name,
                back,
            )
        # A line that has been copied and changed is an answer of its own.
        lines = lines[(lines[TICKET] == "") | ~lines.duplicated()]
        is_new = (lines["answer"] != "") & ((lines[TICKET] == "") | lines[TICKET].duplicated())
        lines.loc[is_new, TICKET] = [new_ticket(TYPED) for _ in range(is_new.sum())]
        self._is_behind = self._table is None or not np.array_equal(lines, on_file)
        return lines

    def accept(self, lines: pd.DataFrame) -> None:
        """Takes in the result of `changes`, once it has been found sound."""
        stored, records = self.journal.answers, lines.to_dict("records")
        filled = {line[TICKET]: line for line in records if line["answer"]}
        self.journal.add(ANSWERED, {t: line for t, line in filled.items() if stored.get(t) != line})
        self.journal.add(WITHDRAWN, {ticket: {} for ticket in stored.keys() - filled.keys()})
        self._waiting = {question_of(line) for line in records if not line["answer"]}
        lines.loc[lines["answer"] == "", TICKET] = ""
        self._lines, self._accepted = lines, self._read
        if self._is_behind:
            self._write()

    def add(self, line: Mapping[str, str]) -> None:
        """Stores an answer that has all of `FIELDS`, on its question's empty line if it has one."""
        self.journal.add(ANSWERED, {line[TICKET]: dict(line)})
        self._lines = self.journal.restored(self._lines)
        self._write()

    def remove(self, ticket: str) -> None:
        """Takes an answer back. Its line stays, empty, if the page did not make it."""
        ((number, line),) = self.lines(ticket).to_dict("index").items()
        self.journal.add(WITHDRAWN, {ticket: {}})
        self._lines = self.journal.restored(self._lines)
        has_notes = any(cell for name, cell in line.items() if name not in FIELDS)
        if not (has_notes or question_of(line) in self._waiting):
            self._lines = self._lines.drop(number)
        self._write()

    def _write(self) -> None:
        """A failure loses nothing, and the next call of `changes` tries again."""
        was_behind, self._is_behind = self._is_behind, True
        if _version(self._file) != self._accepted:  # What someone has saved is never overwritten.
            return
        try:
            if self._table is None:
                write_text(
                    self._file,
                    ("\t" if self._file.suffix.lower() == ".tsv" else ",").join(FIELDS) + "\n",
                )
                self._table = open_sheet(self.path)
                self._read = self._accepted = _version(self._file)
            own = self._table.columns
            if TICKET not in own and not self._has_original:
                self._keep_original()
            write_table(
                self._file, [*own, *self._lines.columns[len(own) :]], [self._lines], self._table
            )
        except (OSError, InputError) as error:
            if not was_behind:
                _log.warning("%s The answers are safe in %s meanwhile.", error, self.journal.path)
            return
        self._read = self._accepted = _version(self._file)
        self._is_behind = False

    def _keep_original(self) -> None:
        """Copies a sheet that was made elsewhere, since a title above its table would be lost."""
        name = unused_name(f"{self._file.name}.original", os.listdir(self._file.parent))
        shutil.copy2(self._file, self._file.with_name(name))
        _log.info("%s gains the page's columns. It is kept as it was in %s.", self.path, name)
        self._has_original = True


def _version(file: Path) -> tuple[int, int] | None:
    with contextlib.suppress(OSError):
        status = file.stat()
        return status.st_mtime_ns, status.st_size
    return None
