"""What the commands on users' tables share: flags, opening files, and guarding outputs."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from cll_jax._base.errors import InputError
from cll_jax.cli.shared.console import printable as printable
from cll_jax.cli.shared.flags import Values as Values
from cll_jax.cli.shared.flags import comma_list as comma_list
from cll_jax.cli.usage.groups import add_reading_flags as add_reading_flags
from cll_jax.labels.sheets import holds_answers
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
    if os.path.exists(target) and holds_answers(target):
        raise InputError(f"{path} holds answers, which would be lost. Choose another name.")
    return target


@contextlib.contextmanager
def showing_warnings() -> Iterator[None]:
    """`guarded` shows every command's warnings, so this has nothing left to do."""
    yield
