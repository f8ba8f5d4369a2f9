"""Labels from the arrays and lists that the estimator's methods take."""

import dataclasses
from collections.abc import Iterable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from cll_jax._base.errors import InputError
from cll_jax.labels.masks import as_mask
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
)
from cll_jax.labels.statements import Labels, Place, row_number
from cll_jax.labels.vocabulary import Vocabulary
from cll_jax.maths.counts import NO_LABEL, check_row_weights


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
    statements = labels.statements
    indices = class_indices(
        object_array(labels.classes.tolist())[statements.label],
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
