"""The sheet that the page fills in. A change is on disk before its method returns.

The file is never appended to, but replaced as a whole. So neither a kill nor a full disk can leave
half a line, and `fit` may read it at any moment.
"""

import contextlib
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
        """All the lines or that of one ticket, by their line numbers. Each has all of `FIELDS`."""
        return self._lines if ticket is None else self._lines[self._lines[TICKET] == ticket]

    def add(self, line: Mapping[str, str]) -> None:
        """Stores an answer that has all of `FIELDS`, on its question's empty line if it has one."""
        lines = self._lines.copy()
        number = self._empty_lines.get(_question(line["id"], line["class"]))
        if number is not None and not lines.at[number, "answer"]:
            lines.loc[number, list(line)] = list(line.values())
        else:
            number = lines.index[-1] + 1 if len(lines) else 2
            new = pd.DataFrame(dict.fromkeys(lines, "") | dict(line), [number], dtype=_TEXT)
            lines = pd.concat([lines, new])
        self._write(lines)

    def remove(self, ticket: str) -> None:
        """Takes an answer back. Its line stays, empty, if the page did not make it."""
        lines = self._lines.copy()
        number = self.lines(ticket).index[0]
        if number in self._empty_lines.values() or any(lines.loc[number].drop(list(FIELDS))):
            lines.loc[number, ["answer", sheets.ANNOTATOR, TICKET]] = ""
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
        self._table = table = sheets.open_sheet(self.path)
        found = _find_columns(table, id_column)
        absent = [name for name in FIELDS if found[name] is None]
        self._is_foreign, self._heading = bool(absent), [*table.columns, *absent]

        lines = pd.concat(list(table.chunks()) or [pd.DataFrame()]).reindex(columns=self._heading)
        lines = lines.rename(columns={column: name for name, column in found.items()})
        lines = lines.astype(_TEXT).fillna("")
        lines["answer"] = lines["answer"].str.strip()
        set_style(lines, table.style)
        empty = lines.loc[lines["answer"] == "", ["id", "class"]].itertuples()
        self._empty_lines = {_question(row_id, name): number for number, row_id, name in empty}
        self._lines = lines

    def _write(self, lines: pd.DataFrame) -> None:
        try:
            if not self._file.exists() or _version(self._file) != self._version:
                raise InputError(
                    f"Another program has changed {self.path}. Stop the command and start it again."
                )
            if self._is_foreign:
                self._keep_original()
            mode = self._file.stat().st_mode
            write_table(self._file, self._heading, [lines], like=self._table)
        except OSError as error:
            raise InputError(f"Cannot write {self.path}: {error.strerror}.") from error
        set_style(lines, self._table.style)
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


def _question(row_id: str, name: str) -> tuple[str, str]:
    return fold(row_id), fold(name)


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
