"""Telling an `[n, K]` mask of ruled-out classes from a table with several labels in each row."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from cll_jax._base.errors import InputError
from cll_jax._base.notices import warn
from cll_jax.labels.vocabulary import Vocabulary

_HOW_TO_SAY = "Give a mask as booleans (.astype(bool)), and labels as text (.astype(str))."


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
