"""From a column of file names to pictures, with every bad file named at once."""

import concurrent.futures
import hashlib
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from cll_jax._base.errors import InputError
from cll_jax._base.notices import counted
from cll_jax._base.progress import Progress
from cll_jax.inputs.encoders.cache import Cache
from cll_jax.inputs.encoders.pictures import PictureFile, open_picture, quiet_pillow
from cll_jax.tables.cells import Style
from cll_jax.tables.names import as_text

_MOST_LISTED = 200
_AT_ONCE = 256


def find_pictures(
    columns: Sequence[pd.Series], style: Style, on_progress: Progress
) -> list[list[PictureFile | None]]:
    """Each column's checked files, with None for an empty cell.

    Names are relative to the table's folder, if it came from a file.
    """
    folder = Path(style.source).parent if style.source else Path()
    names = [[as_text(cell).strip() for cell in cells.tolist()] for cells in columns]
    places = {}
    for cells, own in zip(columns, names, strict=True):
        for index, name in zip(cells.index, own, strict=True):
            if name and name not in places:
                places[name] = index
    found: dict[str, PictureFile | str] = {}
    todo, cache = list(places), Cache("readable")
    with quiet_pillow(), concurrent.futures.ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
        for start in range(0, len(todo), _AT_ONCE):
            on_progress(start / len(todo), f"checking {counted(len(todo), 'picture')}")
            part = todo[start : start + _AT_ONCE]
            found |= zip(part, _check(part, folder, cache, pool), strict=True)
    problems = [
        f"\n  {name[:200]!r} ({style.place(places[name]).partition(' of ')[0]}) {reason}"
        for name, reason in found.items()
        if isinstance(reason, str)
    ]
    if problems:
        more = len(problems) - _MOST_LISTED
        raise InputError(
            f"Cannot use {len(problems):,} of the {counted(len(found), 'picture')}, whose names "
            f"are relative to {folder.absolute()}:{''.join(problems[:_MOST_LISTED])}"
            + (f"\n  and {more:,} more" if more > 0 else "")
        )
    files = {name: file for name, file in found.items() if isinstance(file, PictureFile)}
    return [[files.get(name) for name in own] for own in names]


def _check(
    names: list[str], folder: Path, cache: Cache, pool: concurrent.futures.Executor
) -> list[PictureFile | str]:
    """A file or the trouble with it. Only decoding finds a cut-off file, so that is remembered."""
    paths = [_path(name, folder) for name in names]
    keys = list(pool.map(_key, names, paths))
    readable = {key: path for key, path in zip(keys, paths, strict=True) if isinstance(key, bytes)}
    sides: dict[bytes, int | str] = {k: int(v[0]) for k, v in cache.find(list(readable)).items()}
    new = [key for key in readable if key not in sides]
    sides |= zip(new, pool.map(_shorter_side, map(readable.__getitem__, new)), strict=True)
    sound = [key for key in new if isinstance(sides[key], int)]
    cache.add(sound, np.array([[sides[key]] for key in sound]))

    def outcome(key: bytes | str, path: Path) -> PictureFile | str:
        if isinstance(key, str):
            return key
        side = sides[key]
        return side if isinstance(side, str) else PictureFile(path, key, side)

    return list(map(outcome, keys, paths))


def _path(name: str, folder: Path) -> Path:
    path = folder / os.path.expanduser(name)
    # A table that was made on Windows.
    return path if os.path.exists(path) else folder / name.replace("\\", "/")


def _key(name: str, path: Path) -> bytes | str:
    if not os.path.exists(path):
        return "is a web address; download it first" if "://" in name else "is missing"
    if not os.path.isfile(path):
        return "is not a file"
    try:
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").digest()
    except OSError as error:
        return f"cannot be read ({error.strerror})"


def _shorter_side(path: Path) -> int | str:
    try:
        return open_picture(path, 1)[1]
    except InputError as error:
        return str(error)
