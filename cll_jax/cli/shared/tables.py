"""What the commands on users' tables share: opening DATA, and guarding the output."""

import dataclasses
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from cll_jax._base.errors import InputError
from cll_jax._base.files import IF_OPEN
from cll_jax.cli.shared.flags import Values
from cll_jax.labels.sheets import holds_answers
from cll_jax.tables import Options, Table


def open_table(
    values: Values, expected: Iterable[str | None], keeps_empty_rows: bool = False
) -> Table:
    """Opens the command's DATA as the reading flags say. `expected` helps to find the header."""
    options = Options.parse(
        sheet=values["sheet"],
        encoding=values["encoding"],
        decimal=values["decimal"],
        date_order=values["date_order"],
    )
    options = dataclasses.replace(options, keeps_empty_rows=keeps_empty_rows)
    return Table(values["data"], [name for name in expected if name], options)


def required(values: Values, name: str, example: str) -> Any:
    """The value of a flag that the command cannot do without."""
    if not values[name]:
        raise InputError(f"--{name} is missing, as in --{name}={example}.")
    return values[name]


def check_output(path: str, *others: str | None) -> Path:
    """Refuses, before any work, an output that cannot be written or would destroy something."""
    target = check_writable(path, *others)
    if holds_answers(target):
        raise InputError(f"{path} holds answers, which would be lost. Choose another name.")
    try:
        if target.exists():  # Windows cannot replace a file that a spreadsheet holds open.
            target.open("rb+").close()
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. {IF_OPEN}") from error
    return target


def check_writable(path: str, *others: str | None) -> Path:
    """Refuses a file that cannot be written, or that is one of the others."""
    target = Path(path).expanduser()
    for other in others:
        if other and _is_same_file(target, Path(other).expanduser()):
            raise InputError(f"Writing {path} would overwrite {other}. Choose another name.")
    if os.path.exists(target) and not target.is_file():
        raise InputError(f"Cannot write {path}: it is a folder or a device, not a file.")
    folder = next(parent for parent in target.absolute().parents if os.path.exists(parent))
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InputError(f"Cannot write {path}: {folder} is not a folder that you can write to.")
    return target


def _is_same_file(first: Path, second: Path) -> bool:
    if os.path.exists(first) and os.path.exists(second):
        return first.samefile(second)
    return os.path.realpath(first) == os.path.realpath(second)
