"""From a column of file names to pictures, with every bad file named at once."""

import concurrent.futures
import functools
import hashlib
import os
import unicodedata
from collections.abc import Hashable, Sequence
from pathlib import Path

import pandas as pd

from cll_jax._base.errors import InputError
from cll_jax._base.notices import counted
from cll_jax._base.progress import Progress
from cll_jax.inputs.encoders.pictures import PictureFile, open_picture, quiet_pillow
from cll_jax.tables.cells import Style
from cll_jax.tables.names import as_text, unguarded

_MAX_FILES_LISTED = 200
_MAX_THREADS = 8
# Files are handed to the threads in batches, so that Ctrl-C waits for one batch at most.
_BATCH_SIZE = 256


def find_pictures(
    columns: Sequence[pd.Series], style: Style, on_progress: Progress
) -> list[list[PictureFile | None]]:
    """Returns each column's files, checked, with None for an empty cell.

    Names are relative to the table's folder if it came from a file, and else to the working folder.
    """
    folder = _folder_of(style)
    names = [[_file_name(cell) for cell in cells.tolist()] for cells in columns]
    first_row: dict[str, Hashable] = {}
    for cells, column_names in zip(columns, names, strict=True):
        for row, name in zip(cells.index, column_names, strict=True):
            if name:
                first_row.setdefault(name, row)
    files, problems = _check_all(list(first_row), folder, on_progress)
    if problems:
        lines = [
            f"{name[:200]!r} ({style.row_name(first_row[name])}) {problem}"
            for name, problem in problems.items()
        ]
        if len(lines) > _MAX_FILES_LISTED:
            lines[_MAX_FILES_LISTED:] = [f"and {len(lines) - _MAX_FILES_LISTED:,} more"]
        heading = (
            f"Cannot use {len(problems):,} of the {counted(len(first_row), 'picture')}, "
            f"whose names are relative to {folder.absolute()}:"
        )
        raise InputError("\n  ".join([heading, *lines]))
    return [[files.get(name) for name in column_names] for column_names in names]


def find_picture(cell: object, style: Style) -> Path | None:
    """Returns the file that one cell names, without opening it, or None if there is none."""
    path = _existing_path(_file_name(cell), _folder_of(style))
    return path if path and os.path.isfile(path) else None


def _folder_of(style: Style) -> Path:
    return Path(style.source).parent if style.source else Path()


def _file_name(cell: object) -> str:
    return unguarded(as_text(cell)).strip()


def _check_all(
    names: list[str], folder: Path, on_progress: Progress
) -> tuple[dict[str, PictureFile], dict[str, str]]:
    """Returns the readable files by name, and what is wrong with each of the others."""
    files, problems = {}, {}
    check = functools.partial(_check, folder=folder)
    threads = min(_MAX_THREADS, os.cpu_count() or 1)
    with quiet_pillow(), concurrent.futures.ThreadPoolExecutor(threads) as pool:
        for start in range(0, len(names), _BATCH_SIZE):
            on_progress(start / len(names), f"checking {counted(len(names), 'picture')}")
            checks = {name: pool.submit(check, name) for name in names[start : start + _BATCH_SIZE]}
            for name, result in checks.items():
                try:
                    files[name] = result.result()
                except InputError as error:
                    problems[name] = str(error)
    return files, problems


def _check(name: str, folder: Path) -> PictureFile:
    """Decodes the file, since nothing less finds one that is cut off.

    An error's message is only the reason, for the caller to put after the file's name.
    """
    path = _existing_path(name, folder)
    if path is None:
        raise InputError("is a web address; download it first" if "://" in name else "is missing")
    if not os.path.isfile(path):
        raise InputError("is not a file")
    try:
        with open(path, "rb") as file:
            key = hashlib.file_digest(file, "sha256").digest()
    except OSError as error:
        raise InputError(f"cannot be read ({error.strerror})") from error
    _, shorter_side = open_picture(path, side=1)
    return PictureFile(path, key, shorter_side)


def _existing_path(name: str, folder: Path) -> Path | None:
    """A table from Windows has backslashes, and macOS writes an accent apart from its letter."""
    with_slashes = name.replace("\\", "/")
    composed = unicodedata.normalize("NFC", with_slashes)
    decomposed = unicodedata.normalize("NFD", with_slashes)
    spellings = (name, with_slashes, composed, decomposed)
    paths = (folder / os.path.expanduser(spelling) for spelling in spellings)
    return next(filter(os.path.exists, paths), None)
