"""What the commands on users' tables share: flags, opening files, and guarding outputs."""

import contextlib
import csv
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from cll_jax._base.errors import InputError
from cll_jax._base.notices import InputWarning
from cll_jax.cli.shared import console
from cll_jax.cli.shared.flags import Flags
from cll_jax.labels import answers
from cll_jax.tables import Options, Table

Values = Mapping[str, Any]

_MOST_WARNINGS = 30
_DECIMALS = {None: None, ".": ".", ",": ",", "point": ".", "comma": ","}
_DATE_ORDERS = {None: None, "dmy": True, "mdy": False}


def add_reading_flags(flags: Flags) -> None:
    flags.add("sheet", "The sheet of an Excel file; else the first with the columns.")
    flags.add("encoding", "The encoding of a text file, such as cp1250; else detected.")
    flags.add("decimal", "The decimal mark, . or , where the file leaves it open (1,234).")
    flags.add("date_order", "dmy or mdy, where the file leaves it open (01/02/2024).")


def open_table(values: Values, expected: Iterable[str | None]) -> Table:
    """Opens the command's DATA as the reading flags say."""
    if values["decimal"] not in _DECIMALS:
        raise InputError(f"--decimal must be . or , but is {values['decimal']!r}.")
    if values["date_order"] not in _DATE_ORDERS:
        raise InputError(f"--date_order must be dmy or mdy, but is {values['date_order']!r}.")
    decimal, day_first = _DECIMALS[values["decimal"]], _DATE_ORDERS[values["date_order"]]
    options = Options(values["encoding"], decimal, day_first, values["sheet"])
    return Table(values["data"], [name for name in expected if name], options)


def required(values: Values, name: str, example: str) -> Any:
    if not values[name]:
        raise InputError(f"--{name} is missing, as in --{name}={example}.")
    return values[name]


def comma_list(text: str | None) -> list[str]:
    """The items of a,b,"c, d"."""
    items = next(csv.reader([" ".join((text or "").splitlines())], skipinitialspace=True), [])
    return [item.strip() for item in items if item.strip()]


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


def printable(text: Any) -> str:
    """The text without the control characters that a terminal would act on."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in str(text))


@contextlib.contextmanager
def showing_warnings() -> Iterator[None]:
    """Shows warnings as plain lines, each once, and only so many for a long file."""
    seen: set[str] = set()

    def show(message: Any, *_: Any, **__: Any) -> None:
        if str(message) not in seen and len(seen) <= _MOST_WARNINGS:
            seen.add(str(message))
            text = "More are not shown." if len(seen) > _MOST_WARNINGS else printable(message)
            console.note(f"warning: {text}")

    with warnings.catch_warnings(action="always", category=InputWarning):
        warnings.showwarning = show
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
