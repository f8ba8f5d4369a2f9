"""What the commands on users' tables share: flags, opening files, and guarding outputs."""

import contextlib
import os
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from cll_jax._base.errors import InputError
from cll_jax.cli.shared.console import printable as printable
from cll_jax.cli.shared.flags import Values as Values
from cll_jax.cli.shared.flags import comma_list as comma_list
from cll_jax.cli.usage.groups import add_reading_flags as add_reading_flags
from cll_jax.labels import answers
from cll_jax.tables import Options, Table


def open_table(values: Values, expected: Iterable[str | None]) -> Table:
    """Opens the command's DATA as the reading flags say."""
    options = Options.parse(
        sheet=values["sheet"],
        encoding=values["encoding"],
        decimal=values["decimal"],
        date_order=values["date_order"],
    )
    return Table(values["data"], [name for name in expected if name], options)


def required(values: Values, name: str, example: str) -> Any:
    if not values[name]:
        raise InputError(f"--{name} is missing, as in --{name}={example}.")
    return values[name]


def check_output(path: str, *others: str | None) -> Path:
    """Refuses, before any work, an output that cannot be written or would destroy something."""
    target = Path(path).expanduser()
    for other in (Path(other).expanduser() for other in others if other):
        both_exist = os.path.exists(target) and os.path.exists(other)
        if os.path.realpath(target) == os.path.realpath(other) or (
            both_exist and target.samefile(other)
        ):
            raise InputError(f"Writing {path} would overwrite {other}. Choose another name.")
    if os.path.exists(target) and not target.is_file():
        raise InputError(f"Cannot write {path}: it is a folder or a device, not a file.")
    folder = next(parent for parent in target.absolute().parents if os.path.exists(parent))
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InputError(f"Cannot write {path}: {folder} is not a folder that you can write to.")
    if os.path.exists(target) and _is_answered(target):
        raise InputError(f"{path} holds answers, which would be lost. Choose another name.")
    return target


def unused_name(name: str, taken: Iterable[str]) -> str:
    """`name`, numbered if a column already has it."""
    used = {column.casefold() for column in taken}
    options = (name if number == 1 else f"{name}_{number}" for number in range(1, len(used) + 2))
    return next(option for option in options if option.casefold() not in used)


@contextlib.contextmanager
def showing_warnings() -> Iterator[None]:
    """`guarded` shows every command's warnings, so this has nothing left to do."""
    yield


def _is_answered(path: Path) -> bool:
    with warnings.catch_warnings(action="ignore"):
        try:
            table = Table(path, answers.COLUMNS)
        except InputError:
            # A sheet with one bad line is still someone's work.
            with contextlib.suppress(OSError), path.open("rb") as file:
                first = file.readline(4096).replace(b"\0", b"").lower()
                return not first.startswith(b"pk") and b"class" in first and b"answer" in first
            return False
        try:
            return answers.has_answers(table)
        except InputError:
            return True
