"""The sheet that the page fills in. A change is on disk before its method returns.

The file is never appended to, but replaced as a whole. So neither a kill nor a full disk can leave
half a line, and `fit` may read it at any moment.
"""

import contextlib
import dataclasses
import logging
import os
import shutil
from collections.abc import Hashable, Mapping
from pathlib import Path

import filelock
import pandas as pd

from cll_jax._base.errors import InputError
from cll_jax._base.files import write_text
from cll_jax.labels import sheets
from cll_jax.tables import Table, write_table
from cll_jax.tables.cells import set_style
from cll_jax.tables.names import fold, unused_name

# Names the question that a line answers, so that an answer which is sent twice is stored once.
TICKET = "page_ticket"
FIELDS = (*sheets.COLUMNS, sheets.ANNOTATOR, sheets.CHOSEN, TICKET)

_SUFFIXES = (".csv", ".tsv")
_TEXT = pd.StringDtype("python")
_log = logging.getLogger(__name__)


def check_sheet_name(path: str | os.PathLike[str]) -> None:
    """Refuses a format that is slow to rewrite, or that holds more than a table."""
    if Path(path).suffix.lower() not in _SUFFIXES:
        raise InputError(
            f"The page saves its answers in a .csv or .tsv file, and {path} is neither. To go on "
            f"from that sheet, name both: --answers={path},answers.csv."
        )


class AnswerSheet:
    """A sheet of answers, which nobody else may open in this way until it is closed.

    A sheet that exists keeps its lines, its other columns and its delimiter.

    Args:
        path: A CSV or TSV file, which need not exist.
        id_column: The data's id column. The sheet may use that name in place of `id`.
    """

    def __init__(self, path: str | os.PathLike[str], id_column: Hashable | None = None) -> None:
        check_sheet_name(path)
        self.path = Path(path).expanduser()
        self._file = self.path.resolve()
        self._lock = _locked(self._file)
        try:
            self._read(id_column)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """Lets another command open the sheet."""
        self._lock.release()

    def lines(self, ticket: str | None = None) -> pd.DataFrame:
        """All the lines or that of one ticket, with the columns `FIELDS`, by their line numbers."""
        lines = self._lines[list(self._column.values())].set_axis(FIELDS, axis=1)
        set_style(lines, self._style)
        return lines if ticket is None else lines[lines[TICKET] == ticket]

    def add(self, line: Mapping[str, str]) -> None:
        """Stores an answer that has all of `FIELDS`, on its question's empty line if it has one."""
        known = self.lines()
        empty = known[known["answer"] == ""]
        of_row = empty[empty["id"].map(fold) == fold(line["id"])]
        fillable = of_row.index[of_row["class"].map(fold) == fold(line["class"])]
        if len(fillable):
            lines = self._lines.copy()
            lines.loc[fillable[0], [self._column[name] for name in line]] = list(line.values())
        else:
            cells = {self._column[name]: text for name, text in line.items()}
            number = known.index[-1] + 1 if len(known) else 2
            new = pd.DataFrame(dict.fromkeys(self._lines, "") | cells, [number], dtype=_TEXT)
            lines = pd.concat([self._lines, new])
        self._write(lines)

    def remove(self, ticket: str) -> None:
        """Takes an answer back. Its line stays, empty, if it held more than the page wrote."""
        lines = self._lines.copy()
        (number,) = self.lines(ticket).index
        others = lines.columns.difference(list(self._column.values()))
        if number in self._were_empty or (lines.loc[number, others] != "").any():
            emptied = ("answer", sheets.ANNOTATOR, TICKET)
            lines.loc[number, [self._column[name] for name in emptied]] = ""
        else:
            lines = lines.drop(number)
        self._write(lines)

    def _read(self, id_column: Hashable | None) -> None:
        for leftover in self._file.parent.glob(".partial-*"):
            if leftover.name.split("-", 2)[-1] == self._file.name:
                leftover.unlink()
        if not self._file.exists() or not self._file.stat().st_size:
            delimiter = "\t" if self._file.suffix.lower() == ".tsv" else ","
            write_text(self._file, delimiter.join(FIELDS) + "\n")
        self._version = _version(self._file)
        self._table = sheets.open_sheet(self.path)
        self._style = dataclasses.replace(self._table.style, source=str(self.path))
        found = _find_columns(self._table, id_column)
        self._is_foreign = None in found.values()
        self._column = {name: column or name for name, column in found.items()}
        columns = list(dict.fromkeys([*self._table.columns, *self._column.values()]))
        lines = pd.concat(list(self._table.chunks()) or [pd.DataFrame()])
        self._lines = lines.reindex(columns=columns).astype(_TEXT).fillna("")
        answers = self._lines[self._column["answer"]].str.strip()
        self._lines[self._column["answer"]] = answers
        self._were_empty = set(answers.index[answers == ""])

    def _write(self, lines: pd.DataFrame) -> None:
        try:
            if not self._file.exists() or _version(self._file) != self._version:
                raise InputError(
                    f"Another program has changed {self.path}. Stop the command and start it again."
                )
            if self._is_foreign:
                self._keep_original()
            mode = self._file.stat().st_mode
            write_table(self._file, list(lines.columns), [lines], like=self._table)
        except OSError as error:
            raise InputError(f"Cannot write {self.path}: {error.strerror}.") from error
        self._lines, self._version = lines, _version(self._file)
        # Some file systems have no modes, and Windows cannot flush a folder.
        with contextlib.suppress(OSError):
            self._file.chmod(mode)
        with contextlib.suppress(OSError):
            _flush_folder(self._file.parent)

    def _keep_original(self) -> None:
        """Copies a sheet that was made elsewhere, since a title above its table would be lost."""
        name = unused_name(f"{self._file.name}.original", os.listdir(self._file.parent))
        shutil.copy2(self._file, self._file.with_name(name))
        _log.info("%s gains the page's columns. It is kept as it was in %s.", self.path, name)
        self._is_foreign = False


def _locked(file: Path) -> filelock.BaseFileLock:
    """Keeps a second command off the sheet. The lock dies with the process."""
    lock = filelock.FileLock(file.with_name(f".{file.name}.lock"), thread_local=False)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(
            f"Another page is already saving its answers in {file}. Several people can share that "
            "page's address; or give this one another sheet."
        ) from None
    except OSError as error:
        raise InputError(f"Cannot write {file}: {error.strerror}.") from error
    return lock


def _find_columns(table: Table, id_column: Hashable | None) -> dict[str, Hashable | None]:
    """The sheet's own name for each of `FIELDS`, or None where it lacks that column."""
    header = table.header
    found: dict[str, Hashable | None] = {name: header.find(name) for name in FIELDS}
    id_name = id_column if id_column is not None and found["id"] is None else "id"
    found["id"], found["answer"] = header.require([id_name, "answer"])
    found["class"] = sheets.class_column(header)
    return found


def _version(file: Path) -> tuple[int, int]:
    status = file.stat()
    return status.st_mtime_ns, status.st_size


def _flush_folder(folder: Path) -> None:
    """Makes a renaming in the folder survive a power cut."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
