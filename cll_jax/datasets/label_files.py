"""Real complementary labels for a benchmark's training rows."""

from pathlib import Path

import numpy as np

from cll_jax._base.errors import InputError
from cll_jax.datasets.npz import read_npz
from cll_jax.maths.sampling import NO_LABEL, check_indices
from cll_jax.tables.number_tables import read_numbers

_ARRAY_NAMES = ("cl_labels", "labels")


def read_labels(file: str, num_classes: int, count: int) -> np.ndarray:
    """The [n, K] counts of the first `count` labels of each row; repeats are votes.

    The file holds [n] or [n, m] class numbers, with −1 or an empty cell for no label.
    """
    path = Path(file).expanduser()
    labels = _read_array(path)
    if labels.dtype.kind not in "uif" or labels.ndim not in (1, 2) or not labels.size:
        raise InputError(f"{path} must hold class numbers, one row for each training example.")
    labels = np.nan_to_num(labels.reshape(len(labels), -1).astype(float), nan=NO_LABEL)
    if labels.shape[1] == num_classes > 2 and np.isin(labels, (0, 1)).all():
        raise InputError(f"{path} looks like a mask of 0 and 1; it must hold class numbers.")
    if count > min(labels.shape[1], 255):
        raise InputError(f"labels_per_example is {count}, but {path} has {labels.shape[1]} a row.")
    try:
        check_indices(labels, num_classes, "label", lowest=NO_LABEL)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    counts = (labels[:, :count, None] == np.arange(num_classes)).sum(1, dtype=np.uint8)
    if not counts.any():
        raise InputError(f"{path} holds no labels.")
    return counts


def _read_array(path: Path) -> np.ndarray:
    if path.suffix.lower() != ".npz":
        return read_numbers(path).values
    arrays = read_npz(path)
    for name in arrays:
        if name in _ARRAY_NAMES or len(arrays) == 1:
            return arrays[name]
    raise InputError(f"{path} must hold one array, or one named {' or '.join(_ARRAY_NAMES)}.")
