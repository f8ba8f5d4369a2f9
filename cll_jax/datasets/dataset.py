"""A checked classification data set."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from cll_jax._base.digests import digest
from cll_jax._base.errors import InputError

PARTS = ("x_train", "y_train", "x_test", "y_test")
MAX_CLASSES = 2_000
_BLOCK_BYTES = 2**25


@dataclasses.dataclass(frozen=True, eq=False)
class Dataset:
    """Inputs as they are stored, perhaps memory-mapped, with true classes from 0 to K − 1."""

    name: str
    x_train: np.ndarray
    y_train: np.ndarray
    x_test: np.ndarray
    y_test: np.ndarray
    num_classes: int
    full_train_size: int

    @classmethod
    def of(cls, name: str, arrays: Mapping[str, Any]) -> "Dataset":
        """Checks the four arrays. Classes may be any numbers or names; they are sorted."""
        if missing := [part for part in PARTS if part not in arrays]:
            raise InputError(f"{name} lacks {', '.join(missing)}; it needs {', '.join(PARTS)}.")
        x_train, x_test = (_inputs(name, part, arrays[part]) for part in ("x_train", "x_test"))
        if x_train.shape[1:] != x_test.shape[1:]:
            raise InputError(
                f"In {name}, training examples have shape {x_train.shape[1:]} "
                f"and test examples {x_test.shape[1:]}."
            )
        y_train = _classes(name, "y_train", arrays["y_train"], len(x_train))
        y_test = _classes(name, "y_test", arrays["y_test"], len(x_test))
        classes = np.unique(y_train)
        for row in np.flatnonzero(~np.isin(y_test, classes)):
            raise InputError(
                f"In {name}, row {row} of y_test has the class {y_test[row]}, which y_train lacks."
            )
        if not 2 <= len(classes) <= MAX_CLASSES:
            raise InputError(
                f"Complementary labels need at least 2 classes, and at most {MAX_CLASSES:,} are "
                f"supported; {name} has {len(classes):,}."
            )
        y_train, y_test = (np.searchsorted(classes, y).astype(np.int32) for y in (y_train, y_test))
        return cls(name, x_train, y_train, x_test, y_test, len(classes), len(y_train))

    def head(self, size: int | None) -> "Dataset":
        """The same data with only the first `size` training rows."""
        if size is None:
            return self
        if size > len(self.y_train):
            raise InputError(f"train_size is {size:,}, but {self.name} has {len(self.y_train):,}.")
        return dataclasses.replace(self, x_train=self.x_train[:size], y_train=self.y_train[:size])

    def as_stored(self, x: Any) -> np.ndarray:
        """New examples in the form of `x_train`."""
        return np.reshape(x, (len(x), *self.x_train.shape[1:]))

    @functools.cached_property
    def fingerprint(self) -> str:
        return digest([getattr(self, part) for part in PARTS])

    @functools.cached_property
    def scaling(self) -> tuple[Any, Any]:
        """The shift and scale that the network's inputs get.

        uint8 images are divided by 255. Anything else is standardised on the training rows: a
        table by column, and images as a whole.
        """
        x = self.x_train
        if x.dtype == np.uint8 and x.ndim > 2:
            return np.float32(0), np.float32(1 / 255)
        axis, count = (0, len(x)) if x.ndim == 2 else (None, x.size)
        mean = sum(block.sum(axis, np.float64) for block in _blocks(x)) / count
        deviation = np.sqrt(sum(((block - mean) ** 2).sum(axis) for block in _blocks(x)) / count)
        varies = deviation > 1e-7 * np.abs(mean)
        return np.float32(mean), np.float32(1 / np.where(varies, deviation, 1))


def _inputs(name: str, part: str, values: Any) -> np.ndarray:
    x = np.asarray(values)
    if x.dtype.kind not in "buif" or x.ndim == 0 or x.size == 0:
        raise InputError(f"In {name}, {part} must be a non-empty array of numbers.")
    start = 0
    for block in _blocks(x) if x.dtype.kind == "f" else ():
        for position in np.argwhere(~np.isfinite(block)):
            raise InputError(f"In {name}, row {start + position[0]} of {part} is not finite.")
        start += len(block)
    # A single number is one column, and a grey image has one channel.
    return x[..., None] if x.ndim in (1, 3) else x


def _classes(name: str, part: str, values: Any, rows: int) -> np.ndarray:
    y = np.asarray(values)
    if y.shape not in ((rows,), (rows, 1)):
        raise InputError(
            f"In {name}, {part} must hold one class for each of {rows} rows, "
            f"but has shape {y.shape}."
        )
    y = y.reshape(rows)
    if y.dtype.kind in "if":
        for row in np.flatnonzero(~((y >= 0) & (y == np.round(y)))):
            raise InputError(
                f"In {name}, row {row} of {part} is {y[row]}; classes are names or whole "
                "numbers from 0 up."
            )
    return y


def _blocks(x: np.ndarray) -> Iterator[np.ndarray]:
    """A few rows at a time, so that a mapped file is never copied whole."""
    rows = max(1, _BLOCK_BYTES // (8 * x[0].size))
    return (x[start : start + rows] for start in range(0, len(x), rows))
