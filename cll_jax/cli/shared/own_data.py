"""What `fit`, `predict` and `evaluate` do with the flags of `usage.own_data`."""

from collections.abc import Hashable, Sequence
from typing import Any

from cll_jax._base.errors import InputError
from cll_jax.cli.shared import tables
from cll_jax.cli.shared.flags import Values
from cll_jax.inputs.columns import Column
from cll_jax.labels.descriptions import read_descriptions
from cll_jax.tables import Table

_SHEET_FLAGS = ("answers", "suggestions")
LABEL_COLUMN_FLAGS = ("not_column", "known_column", "candidates_column")
_LABEL_FLAGS = (*LABEL_COLUMN_FLAGS, "rule_columns", *_SHEET_FLAGS)
_COLUMN_FLAGS = (*LABEL_COLUMN_FLAGS, "weight_column", "id_column", "group_column")

WHERE_ARE_THE_LABELS = "Say where the labels are, with any of " + ", ".join(
    f"--{flag}" for flag in _LABEL_FLAGS
)


def has_labels(values: Values) -> bool:
    """Whether any flag says where labels are."""
    return any(values[flag] for flag in _LABEL_FLAGS)


def label_arguments(values: Values) -> dict[str, Any]:
    """The flags that were given, as arguments of `read_labels`."""
    flags = (*_LABEL_FLAGS, *_COLUMN_FLAGS, "trust_known")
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
        values.get(flag) for flag in ("data", "model_file", "transition", "class_descriptions")
    ]
    sheets = [path for flag in _SHEET_FLAGS for path in values[flag] or ()]
    return [path for path in [*named, *sheets] if path]


def open_table_for_model(
    values: Values, columns: Sequence[Column], keeps_empty_rows: bool = False
) -> Table:
    """Opens DATA, if it has those of a model's columns that the model reads."""
    needed = [column.name for column in columns if column.kind != "left out"]
    if not needed:
        raise InputError(
            f"{values['model_file']} was fitted on an array, so it has no column names to match. "
            "Fit it on a DataFrame, or predict in Python."
        )
    table = tables.open_table(values, [*needed, *label_columns(values)], keeps_empty_rows)
    table.header.require(needed)
    return table
