"""From a column of file names to pictures, with every bad file named at once."""

import concurrent.futures
import functools
import hashlib
import os
import unicodedata
from collections.abc import Hashable, Sequence
from pathlib import Path

import joblib
import numpy as np
import pandas as pd

from cll_jax._base.errors import InputError
from cll_jax._base.notices import counted
from cll_jax._base.progress import Progress
from cll_jax.inputs.encoders.pictures import ON_BLACK, PictureFile, open_picture, quiet_pillow
from cll_jax.tables.cells import Style
from cll_jax.tables.names import as_text, is_packed_picture, unguarded

_MAX_FILES_LISTED = 200
_MAX_THREADS = 8
# Files are handed to the threads in batches, so that Ctrl-C waits for one batch at most.
_BATCH_SIZE = 256
# Setting bad files aside and reading the others each check them all, so the results are kept.
_FILES_REMEMBERED = 2**17

# A file's name, or the bytes that a table holds in its place.
Name = str | bytes


def find_pictures(
    columns: Sequence[pd.Series], style: Style, on_progress: Progress
) -> list[list[PictureFile | None]]:
    """Returns each column's files, checked, with None for an empty cell.

    Names are relative to the table's folder if it came from a file, and else to the working folder.
    """
    names, files, listing = _survey(columns, style, on_progress)
    if listing:
        raise InputError(listing)
    return [[files.get(name) for name in column_names] for column_names in names]


def unreadable_pictures(
    columns: Sequence[pd.Series], style: Style, on_progress: Progress
) -> tuple[np.ndarray, str]:
    """Returns a [columns, n] mask of the cells that `find_pictures` would refuse, and its words."""
    names, files, listing = _survey(columns, style, on_progress)
    return np.array([[bool(n) and n not in files for n in each] for each in names], bool), listing


def find_picture(cell: object, style: Style) -> Path | bytes | None:
    """Returns the file that one cell names, without opening it, or None if there is none."""
    if isinstance(name := _file_name(cell), bytes):
        return name
    path = _existing_path(name, _folder_of(style))
    return path if path and os.path.isfile(path) else None


def _survey(
    columns: Sequence[pd.Series], style: Style, on_progress: Progress
) -> tuple[list[list[Name]], dict[Name, PictureFile], str]:
    """Returns each column's names, the readable files by name, and the others in words."""
    folder = _folder_of(style)
    names = [[_file_name(cell) for cell in cells.tolist()] for cells in columns]
    first_row: dict[Name, Hashable] = {}
    for cells, column_names in zip(columns, names, strict=True):
        for row, name in zip(cells.index, column_names, strict=True):
            if name:
                first_row.setdefault(name, row)
    files, problems = _check_all(list(first_row), folder, on_progress)
    if not problems:
        return names, files, ""
    lines = [
        f"{repr(name[:200]) if isinstance(name, str) else 'The picture'} "
        f"({style.row_name(first_row[name])}) {problem}"
        for name, problem in problems.items()
    ]
    if len(lines) > _MAX_FILES_LISTED:
        lines[_MAX_FILES_LISTED:] = [f"and {len(lines) - _MAX_FILES_LISTED:,} more"]
    heading = (
        f"Cannot use {len(problems):,} of the {counted(len(first_row), 'picture')}, "
        f"whose names are relative to {folder.absolute()}:"
    )
    return names, files, "\n  ".join([heading, *lines])


def _folder_of(style: Style) -> Path:
    return Path(style.source).parent if style.source else Path()


def _file_name(cell: object) -> Name:
    return (is_packed_picture(cell) and cell["bytes"]) or unguarded(as_text(cell)).strip()


def _check_all(
    names: list[Name], folder: Path, on_progress: Progress
) -> tuple[dict[Name, PictureFile], dict[Name, str]]:
    """Returns the readable files by name, and what is wrong with each of the others."""
    files, problems = {}, {}
    check = functools.partial(_check, folder=folder)
    threads = min(_MAX_THREADS, joblib.cpu_count())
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


def _check(name: Name, folder: Path) -> PictureFile:
    """Decodes the file, since nothing less finds one that is cut off.

    An error's message is only the reason, for the caller to put after the file's name.
    """
    if isinstance(name, bytes):
        return _decoded(name, hashlib.sha256(name).digest())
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
    return _remembered(path, key)


def _decoded(file: Path | bytes, key: bytes) -> PictureFile:
    image, shorter_side = open_picture(file, side=1)
    # The cache may hold the vector of such a picture on white, under the plain hash.
    return PictureFile(file, key + b"black" * bool(image.info.get(ON_BLACK)), shorter_side)


_remembered = functools.lru_cache(_FILES_REMEMBERED)(_decoded)


def _existing_path(name: str, folder: Path) -> Path | None:
    """A table from Windows has backslashes, and macOS writes an accent apart from its letter."""
    with_slashes = name.replace("\\", "/")
    composed = unicodedata.normalize("NFC", with_slashes)
    decomposed = unicodedata.normalize("NFD", with_slashes)
    spellings = (name, with_slashes, composed, decomposed)
    paths = (folder / os.path.expanduser(spelling) for spelling in spellings)
    return next(filter(os.path.exists, paths), None)
