"""Real complementary labels for a benchmark's training rows."""

import itertools
import os
from pathlib import Path

import numpy as np
import numpy.typing as npt

from cll_jax._base.errors import InputError
from cll_jax._base.notices import counted, warn
from cll_jax.datasets.npz import read_npz
from cll_jax.maths.counts import NO_LABEL, check_indices
from cll_jax.tables.number_tables import read_numbers

# In order of preference: beside cl_labels, an array named labels holds the true classes.
_ARRAY_NAMES = ("cl_labels", "labels")
# Counts are kept in one byte each.
_MAX_LABELS_PER_ROW = 255


def read_labels(
    source: str | os.PathLike[str] | npt.ArrayLike, num_classes: int, count: int
) -> np.ndarray:
    """Counts the first `count` labels of each row. A label that is repeated counts again.

    Args:
        source: [n] or [n, m] class numbers, with −1, NaN or nothing for no label; or their file.
        num_classes: K.
        count: the setting `labels_per_example`.

    Returns:
        [n, K] counts, as uint8.
    """
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        name, labels = str(path), _read_file(path)
    else:
        name, labels = "labels_file", _as_array(source)
    if labels.dtype.kind not in "uif" or labels.ndim not in (1, 2) or not labels.size:
        raise InputError(f"{name} must hold class numbers, one row for each training example.")
    labels = np.nan_to_num(labels.reshape(len(labels), -1).astype(float), nan=NO_LABEL)
    width = labels.shape[1]
    if width == num_classes > 2 and np.isin(labels, (0, 1)).all():
        raise InputError(f"{name} looks like a mask of 0 and 1; it must hold class numbers.")
    if count > min(width, _MAX_LABELS_PER_ROW):
        raise InputError(f"labels_per_example is {count}, but {name} has {width} a row.")
    try:
        check_indices(labels, num_classes, "label", lowest=NO_LABEL)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    counts = (labels[:, :count, None] == np.arange(num_classes)).sum(1, dtype=np.uint8)
    if not counts.any():
        raise InputError(f"{name} holds no labels in its first {counted(count, 'column')}.")
    if (labels[:, count:] != NO_LABEL).any():
        used = "the first is" if count == 1 else f"the first {count} are"
        warn(
            f"{name} has {width} columns of labels, and only {used} used. "
            f"Set labels_per_example to {width} to use them all."
        )
    return counts


def _read_file(path: Path) -> np.ndarray:
    if path.suffix.lower() != ".npz":
        return read_numbers(path).values
    arrays = read_npz(path)
    names = list(arrays) if len(arrays) == 1 else [name for name in _ARRAY_NAMES if name in arrays]
    if not names:
        raise InputError(f"{path} must hold one array, or one named {' or '.join(_ARRAY_NAMES)}.")
    return arrays[names[0]]


def _as_array(labels: npt.ArrayLike) -> np.ndarray:
    """Pads rows of unequal length with NaN."""
    if not isinstance(labels, list | tuple) and np.asarray(labels).dtype != object:
        return np.asarray(labels)
    try:
        rows = [np.atleast_1d(np.array(row, float)) for row in np.asarray(labels, object)]
        columns = itertools.zip_longest(*rows, fillvalue=np.nan)
        return np.array(list(columns), float).swapaxes(0, -1)
    except (TypeError, ValueError) as error:
        raise InputError(f"labels_file must be a file or hold class numbers: {error}.") from error
