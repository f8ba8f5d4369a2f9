"""Real labels for a benchmark's training rows, from a file or an array."""

import itertools
import os
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cll_jax._base.errors import InputError
from cll_jax._base.notices import counted
from cll_jax.datasets.dataset import read_npz
from cll_jax.maths.counts import NO_LABEL, check_indices
from cll_jax.tables.number_tables import read_numbers

# In order of preference: beside cl_labels, an array named labels holds the true classes.
_ARRAY_NAMES = ("cl_labels", "labels", "candidates")
_PICKLE_SUFFIXES = (".pt", ".pth", ".pkl", ".pickle")
# Counts are kept in one byte each.
_MAX_LABELS_PER_ROW = 255


class LabelTable(NamedTuple):
    """Checked labels of n rows and K classes.

    Attributes:
        name: what messages call them.
        values: an [n, K] mask of booleans, or [n, m] class numbers with −1 for no label.
        num_classes: K.
    """

    name: str
    values: np.ndarray
    num_classes: int

    @classmethod
    def read(cls, source: object, name: str, num_classes: int) -> "LabelTable":
        """Reads an array or its file.

        Args:
            source: [n] or [n, m] class numbers, with −1, NaN or nothing for no label; or an [n, K]
                mask. With two classes, only booleans are a mask; with more, 0 and 1 are too.
            name: what to call an array.
            num_classes: K.
        """
        if isinstance(source, str | os.PathLike):
            path = Path(source).expanduser()
            name, labels = str(path), _read_file(path)
        else:
            labels = _as_array(source, name)
        if labels.dtype.kind not in "buif" or labels.ndim not in (1, 2) or not labels.size:
            raise InputError(
                f"{name} must hold class numbers or a mask, one row for each training example."
            )
        labels = labels.reshape(len(labels), -1)
        if _is_meant_as_mask(labels, num_classes):
            if (width := labels.shape[1]) != num_classes:
                raise InputError(
                    f"{name} is a mask with {counted(width, 'column')}, but needs one for each of "
                    f"the {num_classes} classes."
                )
            if (has_gap := np.isnan(labels).any(1)).any():
                raise InputError(f"{name} is a mask, but row {has_gap.argmax()} has an empty cell.")
            return cls(name, labels.astype(bool), num_classes)
        labels = np.nan_to_num(labels.astype(float), nan=NO_LABEL)
        try:
            check_indices(labels, num_classes, "label", lowest=NO_LABEL)
        except InputError as error:
            raise InputError(f"{name}: {error}") from None
        return cls(name, labels, num_classes)

    @property
    def is_mask(self) -> bool:
        return self.values.dtype == bool

    @property
    def columns_in_use(self) -> int:
        """How many columns hold all the class numbers. A mask counts as one."""
        used = np.flatnonzero((self.values != NO_LABEL).any(0))
        return 1 if self.is_mask else 1 + int(used.max(initial=0))

    def counts(self, per_row: int | None = None) -> np.ndarray:
        """Gives [n, K] counts as uint8. A label that is repeated counts again.

        Args:
            per_row: the setting `labels_per_example`, which takes only the first so many class
                numbers. A mask has no order, and is always used whole.
        """
        if self.is_mask and per_row not in (None, 1):
            raise InputError(f"{self.name} is a mask, so leave out labels_per_example.")
        if self.is_mask:
            counts = self.values.astype(np.uint8)
        else:
            first = self._first(per_row or self.values.shape[1])
            counts = (first[:, :, None] == np.arange(self.num_classes)).sum(1, dtype=np.uint8)
        if not counts.any():
            raise InputError(f"{self.name} holds no labels.")
        return counts

    def _first(self, count: int) -> np.ndarray:
        name, width = self.name, self.values.shape[1]
        if count > width:
            raise InputError(f"labels_per_example is {count}, but {name} has {width} a row.")
        if count > _MAX_LABELS_PER_ROW:
            raise InputError(f"At most {_MAX_LABELS_PER_ROW} columns of {name} can be used.")
        first = self.values[:, :count]
        if (first == NO_LABEL).all():
            raise InputError(f"{name} holds no labels in its first {counted(count, 'column')}.")
        return first


def _is_meant_as_mask(labels: np.ndarray, num_classes: int) -> bool:
    """Whether it holds booleans, or of three or more classes only 0 and 1, repeated in a row."""
    if labels.dtype == bool:
        return True
    zeros, ones = (labels == 0), (labels == 1)
    repeats = max(zeros.sum(1).max(), ones.sum(1).max()) > 1
    return bool(num_classes > 2 and repeats and (zeros | ones | np.isnan(labels)).all())


def _read_file(path: Path) -> np.ndarray:
    if path.suffix.lower() in _PICKLE_SUFFIXES:
        raise InputError(f"{path} is a pickle, which can run code. Save it with numpy.save.")
    if path.suffix.lower() != ".npz":
        return read_numbers(path).values
    arrays = read_npz(path)
    names = list(arrays) if len(arrays) == 1 else [name for name in _ARRAY_NAMES if name in arrays]
    if not names:
        raise InputError(f"{path} must hold one array, or one named {' or '.join(_ARRAY_NAMES)}.")
    if names[0] != "candidates":
        return arrays[names[0]]
    if not np.isin(arrays["candidates"], (0, 1)).all():
        raise InputError(f"In {path}, candidates must be a mask of 0 and 1.")
    return arrays["candidates"] == 0


def _as_array(labels: object, name: str) -> np.ndarray:
    """Pads rows of unequal length with NaN."""
    if not isinstance(labels, list | tuple) and np.asarray(labels).dtype != object:
        return np.asarray(labels)
    try:
        rows = [np.atleast_1d(row) for row in np.asarray(labels, object)]
        if rows and all(isinstance(cell, bool | np.bool_) for row in rows for cell in row):
            return np.array(rows, bool)
        columns = itertools.zip_longest(*(row.astype(float) for row in rows), fillvalue=np.nan)
        return np.array(list(columns), float).swapaxes(0, -1)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a file or hold class numbers: {error}.") from error
