"""What the commands on users' tables share: opening DATA and its labels, and guarding outputs."""

import dataclasses
import os
from collections.abc import Hashable, Iterable, Sequence
from pathlib import Path
from typing import Any

from cll_jax._base.errors import InputError
from cll_jax._base.files import IF_OPEN
from cll_jax.cli.shared.flags import Values
from cll_jax.inputs.columns import Column
from cll_jax.labels.descriptions import read_descriptions
from cll_jax.labels.sheets import holds_answers
from cll_jax.serving.predictions import needed_columns
from cll_jax.tables import Options, Table

_SHEET_FLAGS = ("answers", "suggestions")
LABEL_COLUMN_FLAGS = ("not_column", "known_column", "candidates_column")
_LABEL_FLAGS = (*LABEL_COLUMN_FLAGS, "rule_columns", *_SHEET_FLAGS)
_COLUMN_FLAGS = (*LABEL_COLUMN_FLAGS, "weight_column", "id_column", "group_column")

WHERE_ARE_THE_LABELS = "Say where the labels are, with any of " + ", ".join(
    f"--{flag}" for flag in _LABEL_FLAGS
)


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


def has_labels(values: Values) -> bool:
    """Whether any flag says where labels are."""
    return any(values[flag] for flag in _LABEL_FLAGS)


def label_arguments(values: Values) -> dict[str, Any]:
    """The flags that were given, as arguments of `read_labels`."""
    flags = (*_LABEL_FLAGS, *_COLUMN_FLAGS, "trust_known", "class_map")
    return {flag: values[flag] for flag in flags if values.get(flag)}


def label_columns(values: Values) -> list[str]:
    """The columns of DATA that the flags name."""
    named = [values[flag] for flag in _COLUMN_FLAGS if values.get(flag)]
    return [*named, *(values["rule_columns"] or ())]


def declared_classes(values: Values) -> list[Hashable] | None:
    """The classes of --classes, or else those of --class_descriptions."""
    return (
        values["classes"] or list(read_descriptions(values["class_descriptions"] or None)) or None
    )


def input_files(values: Values) -> list[str]:
    """The files that the command reads, and so must not overwrite."""
    named = [
        values.get(flag)
        for flag in ("data", "model_file", "transition", "class_descriptions", "class_map")
    ]
    sheets = [path for flag in _SHEET_FLAGS for path in values[flag] or ()]
    return [path for path in [*named, *sheets] if path]


def open_table_for_model(
    values: Values, columns: Sequence[Column], keeps_empty_rows: bool = False
) -> Table:
    """Opens DATA, if it has those of a model's columns that the model reads."""
    needed = needed_columns(columns, values["model_file"])
    table = open_table(values, [*needed, *label_columns(values)], keeps_empty_rows)
    table.header.require(needed)
    return table
