"""Labels from the arrays and lists that the estimator's methods take."""

import dataclasses
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from cll_jax._base.errors import InputError
from cll_jax._base.notices import warn
from cll_jax.labels.mentions import (
    CANDIDATE,
    KNOWN,
    RULED_OUT,
    Mentions,
    Role,
    class_indices,
    gather_vocabulary,
    object_array,
    row_mentions,
    split_cells,
    to_labels,
    with_other_if_given,
)
from cll_jax.labels.statements import Labels, Place, row_number
from cll_jax.labels.vocabulary import Vocabulary
from cll_jax.maths.counts import NO_LABEL, check_row_weights

_HOW_TO_SAY = "Give a mask as booleans (.astype(bool)), and labels as text (.astype(str))."


def as_labels(
    rows: int,
    not_labels: object,
    known: object = None,
    weights: ArrayLike | None = None,
    classes: Iterable[object] | None = None,
    place: Place = row_number,
) -> Labels:
    """Checks the labels of some rows, in whichever form they come.

    Args:
        rows: How many rows there are.
        not_labels: For each row a class, several or none (None, NaN, ""); an `[n, K]` mask; or
            `Labels`, whose weights are then multiplied by `weights`.
        known: For each row its true class, or none.
        weights: How much each row counts.
        classes: All the classes, in order. By default, those that the labels name.
        place: Names a row in a message.
    """
    vocabulary = None if classes is None else Vocabulary(classes)
    row_weights = _checked_weights(weights, rows)
    if isinstance(not_labels, Labels):
        if known is not None:
            raise InputError(
                "known cannot be given beside Labels, which hold the true classes themselves. "
                "Give it to read_labels."
            )
        check_length("not_labels", len(not_labels), rows)
        labels = dataclasses.replace(not_labels, weights=not_labels.weights * row_weights)
        return labels if vocabulary is None else _with_classes(labels, vocabulary)

    ruled_out, vocabulary = array_mentions(
        "not_labels", not_labels, RULED_OUT, rows, vocabulary, place
    )
    mentions = [ruled_out, _mentions("known", known, KNOWN, rows, vocabulary, place)]
    return to_labels(mentions, vocabulary or gather_vocabulary(mentions), row_weights, place)


def as_later_labels(
    rows: int, not_labels: object, known: object, weights: ArrayLike | None, classes: np.ndarray
) -> Labels:
    """`as_labels` for a model's classes, followed by any that have been added since its fit."""
    vocabulary = Vocabulary(classes)
    if isinstance(not_labels, Labels) and all(map(Vocabulary(not_labels.classes).has, classes)):
        vocabulary = vocabulary.including(not_labels.classes.tolist())
    return as_labels(rows, not_labels, known, weights, vocabulary.classes)


def array_mentions(
    argument: str, value: object, role: Role, rows: int, vocabulary: Vocabulary | None, place: Place
) -> tuple[Mentions, Vocabulary | None]:
    """What an argument says that has an entry for each row, or is a mask of rows by classes.

    It also gives the classes: those that were declared, or else a mask's columns.
    """
    mask = None if role.yes and role is not CANDIDATE else as_mask(value, vocabulary, argument)
    if mask is None:
        return _mentions(argument, value, role, rows, vocabulary, place), vocabulary
    vocabulary = vocabulary or Vocabulary(mask.classes)
    check_length(argument, len(mask.values), rows)
    header = object_array(mask.classes)
    # A column that is no class is refused even if it is never marked.
    class_indices(header, vocabulary, lambda _: "the mask's header")
    marked_rows, columns = np.nonzero(mask.values)
    return row_mentions(marked_rows, header[columns], role, argument, place), vocabulary


def _with_classes(labels: Labels, vocabulary: Vocabulary) -> Labels:
    """The same statements, with their classes numbered as in `vocabulary`."""
    statements, names = labels.statements, object_array(labels.classes.tolist())
    vocabulary = with_other_if_given(vocabulary, [names])
    indices = class_indices(
        names[statements.label],
        vocabulary,
        lambda index: labels.place(int(statements.row[index])),
    )
    statements = statements._replace(label=indices).where(indices != NO_LABEL)
    numbers = np.array([vocabulary.index(name) for name in labels.classes.tolist()])
    audits = labels.audits._replace(label=numbers[labels.audits.label])
    return dataclasses.replace(
        labels, classes=vocabulary.classes, statements=statements, audits=audits
    )


def _mentions(
    argument: str, value: object, role: Role, rows: int, vocabulary: Vocabulary | None, place: Place
) -> Mentions:
    """What one argument says. It has an entry for each row, or is None."""
    cells, width = np.empty(0, object), 1
    if value is not None:
        grid = _as_grid(argument, value)
        check_length(argument, len(grid), rows)
        cells, width = grid.ravel(), max(grid.shape[1], 1)
    positions, names = split_cells(cells, vocabulary, lambda cell: place(cell // width))
    return row_mentions(positions // width, names, role, argument, place)


def _as_grid(argument: str, value: object) -> np.ndarray:
    """The entries as an `[n, width]` array of objects."""
    if sparse.issparse(value):
        raise InputError(f"A sparse {argument} must be a mask: 0 or 1 for each row and class.")
    if isinstance(value, pd.DataFrame):
        return value.to_numpy(object)
    if hasattr(value, "__array__") and not isinstance(value, pd.Series):
        value = np.asarray(value)
    if isinstance(value, np.ndarray) and value.ndim == 2:
        return value.astype(object)
    entries = value.tolist() if hasattr(value, "tolist") else value
    if not isinstance(entries, list | tuple | range):
        raise InputError(
            f"{argument} must have one entry for each row, got {type(value).__name__}."
        )
    return object_array(entries)[:, None]


def _checked_weights(weights: ArrayLike | None, rows: int) -> np.ndarray:
    if weights is None:
        return np.ones(rows)
    try:
        values = np.asarray(weights).astype(np.float64)
    except (TypeError, ValueError):
        raise InputError("sample_weight must hold numbers.") from None
    if values.shape != (rows,):
        raise InputError(f"sample_weight has shape {values.shape}, but X has {rows:,} rows.")
    check_row_weights(values)
    return values


def check_length(argument: str, length: int, rows: int) -> None:
    """Refuses an argument that has not one entry for each row."""
    if length != rows:
        raise InputError(f"{argument} has {length:,} entries, but X has {rows:,} rows.")


class Mask(NamedTuple):
    """An `[n, width]` array of booleans, and the class that each of its columns stands for."""

    values: np.ndarray
    classes: list[object]


def as_mask(table: object, vocabulary: Vocabulary | None, name: str = "not_labels") -> Mask | None:
    """The mask, or None if `table` holds labels.

    Booleans and sparse matrices are always masks. The numbers 0 and 1 can also be classes, so
    there the table's columns decide, and where they allow both readings there is a message.
    """
    values = _zeros_and_ones(table)
    if values is None:
        return None
    width = values.shape[1]
    is_named = isinstance(table, pd.DataFrame) and not isinstance(table.columns, pd.RangeIndex)
    header = list(table.columns if is_named else range(width))  # type: ignore[attr-defined]
    mask = values.astype(bool)
    could_be_labels = values.dtype != bool and not sparse.issparse(table)
    doubt = f"{name} holds only 0 and 1, so it could be a mask or {width} labels a row."

    if vocabulary is not None:
        if is_named and any(vocabulary.find(column) is not None for column in header):
            return Mask(mask, header)
        is_class = np.array([vocabulary.find(number) is not None for number in (0, 1)])
        could_be_labels = could_be_labels and bool(np.where(mask, is_class[1], is_class[0]).all())
        size = len(vocabulary.classes)
        if width != size:
            if not could_be_labels:
                raise InputError(f"The mask has {width} columns, for {size} classes.")
            if min(width, size) > 2:  # It may be a mask that lacks a class.
                warn(f"{doubt} It is read as labels, since a mask would have {size} columns.")
            return None
        header = vocabulary.classes.tolist()

    if could_be_labels:
        # Votes that agree on "not 1" would rule out every class, which no real mask does.
        if mask.all(1).any():
            raise InputError(f"{doubt} {_HOW_TO_SAY}")
        warn(f"{doubt} It is read as a mask. {_HOW_TO_SAY}")
    return Mask(mask, header)


def _zeros_and_ones(table: object) -> np.ndarray | None:
    """The table as an array, if it has several columns and holds nothing but 0 and 1."""
    if isinstance(table, list) and any(isinstance(cell, str) for cell in table[:1000]):
        return None  # An array would copy each of millions of names at the longest one's size.
    try:
        if sparse.issparse(table):
            table = table.toarray()  # type: ignore[attr-defined]
        array = np.asarray(table)
        is_table = array.ndim == 2 and array.shape[1] > 1 and array.dtype.kind in "biufO"
        if not (is_table and ((array == 0) | (array == 1)).all()):
            return None
    except (TypeError, ValueError):  # The rows differ in length, or a cell is pd.NA.
        return None
    # pandas gives its nullable booleans as objects.
    return np.array(array.tolist()) if array.dtype == object else array
