"""Users' labels, in any of their forms, as counts over the classes."""

import collections
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from cll_jax._base.errors import InputError
from cll_jax._base.limits import check_limit
from cll_jax.labels.statements import Labels, Place, row_number
from cll_jax.labels.vocabulary import Vocabulary, gather_classes
from cll_jax.maths.sampling import NO_LABEL, check_row_weights
from cll_jax.tables.names import as_text, tidy

SEPARATOR = "|"


def read_marks(
    rows: int,
    not_labels: Any,
    known: Any = None,
    weights: Any = None,
    classes: Any = None,
    place: Place = row_number,
) -> Labels:
    """Checks the labels of `rows` rows. Without `classes`, the labels say which there are.

    `not_labels` holds for each row a class, several (a collection, or text joined by `|`) or none
    (None, NaN, ""); or it is an [n, K] mask. `known` holds a class or none.
    """
    if isinstance(not_labels, Labels):
        return not_labels
    vocabulary = None if classes is None else Vocabulary(classes)
    mask, mask_classes = _as_mask(not_labels, vocabulary)
    if mask is not None:
        _check_length("not_labels", len(mask), rows)
        vocabulary = vocabulary or Vocabulary(mask_classes)
    ruled_out = _mentions("not_labels", not_labels if mask is None else None, rows, vocabulary)
    true = _mentions("known", known, rows, vocabulary)
    if vocabulary is None:
        vocabulary = Vocabulary(gather_classes(collections.Counter(ruled_out[1] + true[1])))
    check_limit("rows × classes", rows * len(vocabulary.classes))

    counts = np.zeros((rows, len(vocabulary.classes)), np.float32)
    np.add.at(counts, _indices(*ruled_out, vocabulary, place), 1)
    if mask is not None:
        columns = list(range(len(mask_classes))), mask_classes
        used, indices = _indices(*columns, vocabulary, lambda _: "the mask's header")
        counts[:, indices] = mask[:, used]
    known_rows, known_classes = _indices(*true, vocabulary, place)
    true_classes = np.full(rows, NO_LABEL)
    true_classes[known_rows] = known_classes
    for row in known_rows[true_classes[known_rows] != known_classes]:
        raise InputError(f"There is more than one true class in {place(row)}.")
    return Labels.from_counts(
        vocabulary.classes, counts, true_classes, _weights(weights, rows), place
    )


def names_in(cell: Any, vocabulary: Vocabulary | None = None) -> list[Any]:
    """The classes that one cell names."""
    if isinstance(cell, np.generic) or getattr(cell, "ndim", None) == 0:
        cell = cell.item()
    if isinstance(cell, str):
        whole = SEPARATOR not in cell or (vocabulary and vocabulary.find(cell) is not None)
        return [name for name in ([cell] if whole else cell.split(SEPARATOR)) if tidy(name)]
    if isinstance(cell, Iterable) and not isinstance(cell, bytes):
        return [name for item in cell for name in names_in(item, vocabulary)]
    return [] if pd.isna(cell) else [as_text(cell) if isinstance(cell, bytes) else cell]


def _as_mask(labels: Any, vocabulary: Vocabulary | None) -> tuple[np.ndarray | None, list[Any]]:
    """A 2-D array of width K that holds only 0 and 1, with the classes of its columns."""
    if isinstance(labels, list) and any(isinstance(cell, str) for cell in labels[:1000]):
        return None, []  # as an array, millions of names would be copied at their longest
    try:
        array = np.asarray(labels.toarray() if sparse.issparse(labels) else labels)
        is_table = array.ndim == 2 and array.shape[1] > 1 and array.dtype.kind in "biufO"
        if not (is_table and ((array == 0) | (array == 1)).all()):
            return None, []
    except (TypeError, ValueError):  # rows of different lengths
        return None, []
    width = array.shape[1]
    named = isinstance(labels, pd.DataFrame) and not isinstance(labels.columns, pd.RangeIndex)
    if named and (vocabulary is None or any(vocabulary.find(c) is not None for c in labels)):
        return array.astype(bool), list(labels.columns)
    if vocabulary is None:
        return array.astype(bool), list(range(width))
    if width == len(vocabulary.classes):
        return array.astype(bool), vocabulary.classes.tolist()
    if width == 2 and array.dtype.kind != "b" and vocabulary.find(0) is not None:
        return None, []  # two labels a row, which happen to be the classes 0 and 1
    raise InputError(f"The mask has {width} columns, for {len(vocabulary.classes)} classes.")


def _mentions(
    what: str, labels: Any, rows: int, vocabulary: Vocabulary | None
) -> tuple[list[int], list[Any]]:
    """The row and the name of every label."""
    if labels is None:
        return [], []
    if sparse.issparse(labels):
        raise InputError(f"A sparse {what} must be a mask: 0 or 1 for each row and class.")
    if isinstance(labels, pd.DataFrame):
        labels = labels.to_numpy(object)
    elif hasattr(labels, "__array__") and not isinstance(labels, pd.Series):
        labels = np.asarray(labels)
    cells = labels.tolist() if hasattr(labels, "tolist") else labels
    if not isinstance(cells, list | tuple | range):
        raise InputError(f"{what} must have one entry for each row, got {type(labels).__name__}.")
    _check_length(what, len(cells), rows)
    seen: dict[str, list[Any]] = {}
    found_rows, names = [], []
    for row, cell in enumerate(cells):
        if isinstance(cell, str):
            found = seen.get(cell) or seen.setdefault(cell, names_in(cell, vocabulary))
        else:
            found = names_in(cell, vocabulary)
        found_rows += [row] * len(found)
        names += found
    return found_rows, names


def _indices(
    rows: list[int], names: list[Any], vocabulary: Vocabulary, place: Place
) -> tuple[np.ndarray, np.ndarray]:
    found = {name: vocabulary.find(name) for name in dict.fromkeys(names)}
    for name in (name for name, index in found.items() if index is None):
        raise vocabulary.unknown(name, place(rows[names.index(name)]))
    indices = np.array([found[name] for name in names], int)
    return np.array(rows, int)[indices >= 0], indices[indices >= 0]


def _weights(weights: Any, rows: int) -> np.ndarray:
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


def _check_length(what: str, length: int, rows: int) -> None:
    if length != rows:
        raise InputError(f"{what} has {length:,} entries, but X has {rows:,} rows.")
