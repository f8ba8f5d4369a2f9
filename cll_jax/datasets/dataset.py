"""A checked classification data set, and the .npz files that may hold one."""

import dataclasses
import functools
import struct
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TypeAlias

import numpy as np
import numpy.typing as npt

from cll_jax._base.digests import digest
from cll_jax._base.errors import InputError
from cll_jax.inputs.rows import Rows
from cll_jax.inputs.scaling import check_same_range, pixel_range

# A network gets (x − shift)·scale. Each is one number, or one for each column.
Scaling: TypeAlias = tuple[np.ndarray | np.float32, np.ndarray | np.float32]

PARTS = ("x_train", "y_train", "x_test", "y_test")
MAX_CLASSES = 2_000
_BLOCK_BYTES = 2**25

MAP_ABOVE_BYTES = 2**28
# A member's header in a zip file ends with the lengths of the name and the extras that follow it.
_ZIP_HEADER = struct.Struct("<26xHH")


@dataclasses.dataclass(frozen=True, eq=False)
class Dataset:
    """Training and test rows with their true classes.

    Attributes:
        name: as the user gave it.
        x_train: the inputs as they are stored, perhaps memory-mapped: [n, features] or
            [n, height, width, channels].
        y_train: [n] classes from 0 to K − 1.
        x_test: like `x_train`.
        y_test: like `y_train`.
        num_classes: K.
        full_train_size: the number of training rows before `head` took only the first.
    """

    name: str
    x_train: np.ndarray
    y_train: np.ndarray
    x_test: np.ndarray
    y_test: np.ndarray
    num_classes: int
    full_train_size: int

    @classmethod
    def of(cls, name: str, arrays: Mapping[str, npt.ArrayLike]) -> "Dataset":
        """Checks the four arrays. Classes may be any numbers or names; they are sorted."""
        if missing := [part for part in PARTS if part not in arrays]:
            raise InputError(f"{name} lacks {', '.join(missing)}; it needs {', '.join(PARTS)}.")
        x_train, x_test = (
            _checked_inputs(name, part, arrays[part]) for part in ("x_train", "x_test")
        )
        if x_train.shape[1:] != x_test.shape[1:]:
            raise InputError(
                f"In {name}, training examples have shape {x_train.shape[1:]} "
                f"and test examples {x_test.shape[1:]}."
            )
        if x_train.ndim == 4 and x_train.dtype != x_test.dtype:
            check_same_range(x_test, *pixel_range(x_train), f"x_test in {name}")
        y_train = _checked_classes(name, "y_train", arrays["y_train"], len(x_train))
        y_test = _checked_classes(name, "y_test", arrays["y_test"], len(x_test))
        classes = np.unique(y_train)
        is_unknown = ~np.isin(y_test, classes)
        if is_unknown.any():
            row = is_unknown.argmax()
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
        """Returns the same data with only the first `size` training rows."""
        if size is None:
            return self
        if size > len(self.y_train):
            raise InputError(f"train_size is {size:,}, but {self.name} has {len(self.y_train):,}.")
        return dataclasses.replace(self, x_train=self.x_train[:size], y_train=self.y_train[:size])

    def as_stored(self, x: npt.ArrayLike) -> np.ndarray:
        """Brings new examples into the form of `x_train`."""
        examples = np.asarray(x)
        return examples.reshape(len(examples), *self.x_train.shape[1:])

    def rows(self, x: np.ndarray) -> Rows:
        """Scales stored examples for method auto, which takes images of any type from 0 to 1."""
        shift, scale = self._pixel_scaling if x.ndim == 4 else self.scaling
        return Rows(x.shape, lambda rows: (x[rows].astype(np.float32) - shift) * scale)

    @functools.cached_property
    def fingerprint(self) -> str:
        """A hash of the data, which is part of every run's id."""
        return digest([getattr(self, part) for part in PARTS])

    @functools.cached_property
    def scaling(self) -> Scaling:
        """The shift and the scale for the inputs of a named method's network.

        Images of bytes run from 0 to 1. Anything else is standardised on the training rows: a
        table by column, and images as a whole.
        """
        x = self.x_train
        if x.dtype == np.uint8 and x.ndim > 2:
            return self._pixel_scaling
        axis, count = (0, len(x)) if x.ndim == 2 else (None, x.size)
        mean = sum(block.sum(axis, np.float64) for block in _blocks(x)) / count
        deviation = np.sqrt(sum(((block - mean) ** 2).sum(axis) for block in _blocks(x)) / count)
        varies = deviation > 1e-7 * np.abs(mean)
        return np.float32(mean), np.float32(1 / np.where(varies, deviation, 1))

    @functools.cached_property
    def _pixel_scaling(self) -> Scaling:
        black, span = pixel_range(self.x_train)
        return np.float32(black), np.float32(1 / span)


def _checked_inputs(name: str, part: str, values: npt.ArrayLike) -> np.ndarray:
    x = np.asarray(values)
    if x.dtype.kind not in "buif" or x.ndim == 0 or x.size == 0:
        raise InputError(f"In {name}, {part} must be a non-empty array of numbers.")
    if x.dtype.kind == "f":
        within_row = tuple(range(1, x.ndim))
        is_finite = np.concatenate([np.isfinite(block).all(within_row) for block in _blocks(x)])
        if not is_finite.all():
            raise InputError(f"In {name}, row {is_finite.argmin()} of {part} is not finite.")
    if not x.dtype.isnative:  # JAX takes no other order of bytes.
        x = x.astype(x.dtype.newbyteorder("="))
    # A single number is one column, and a grey image has one channel.
    return x[..., None] if x.ndim in (1, 3) else x


def _checked_classes(name: str, part: str, values: npt.ArrayLike, rows: int) -> np.ndarray:
    y = np.asarray(values)
    if y.shape not in ((rows,), (rows, 1)):
        raise InputError(
            f"In {name}, {part} must hold one class for each of {rows} rows, "
            f"but has shape {y.shape}."
        )
    y = y.reshape(rows)
    if y.dtype.kind in "if":
        is_class = np.isfinite(y) & (y >= 0) & (y == np.round(y))
        if not is_class.all():
            row = is_class.argmin()
            raise InputError(
                f"In {name}, row {row} of {part} is {y[row]}; classes are names or whole "
                "numbers from 0 up."
            )
    return y


def _blocks(x: np.ndarray) -> Iterator[np.ndarray]:
    """Yields a few rows at a time, so that a mapped file is never copied whole."""
    rows = max(1, _BLOCK_BYTES // (8 * x[0].size))
    return (x[start : start + rows] for start in range(0, len(x), rows))


def read_npz(path: Path) -> dict[str, np.ndarray]:
    """Reads every array of the file but those of Python objects, which would need pickle."""
    try:
        with zipfile.ZipFile(path) as archive:
            arrays = {
                info.filename.removesuffix(".npy"): _read_member(path, archive, info)
                for info in archive.infolist()
                if info.filename.endswith(".npy")
            }
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError) as error:
        raise InputError(f"{path} is damaged or is not an .npz file: {error}.") from error
    for name, array in arrays.items():
        if array is None and name.startswith(("x_", "y_")):
            raise InputError(f"In {path}, {name} holds Python objects; save numbers or strings.")
    return {name: array for name, array in arrays.items() if array is not None}


def _read_member(path: Path, archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> np.ndarray | None:
    """Returns None for an array of Python objects."""
    formats = np.lib.format
    with archive.open(info) as member:
        first_version = formats.read_magic(member) == (1, 0)
        header = formats.read_array_header_1_0 if first_version else formats.read_array_header_2_0
        shape, fortran, dtype = header(member)
        if dtype.hasobject:
            return None
        if info.compress_type != zipfile.ZIP_STORED or info.file_size < MAP_ABOVE_BYTES:
            member.seek(0)
            return formats.read_array(member, allow_pickle=False)
        array_header = member.tell()
    # NumPy maps only .npy files, and zipfile does not say where a member's bytes start.
    with open(path, "rb") as file:
        file.seek(info.header_offset)
        name_bytes, extra_bytes = _ZIP_HEADER.unpack(file.read(_ZIP_HEADER.size))
        offset = file.tell() + name_bytes + extra_bytes + array_header
    return np.memmap(path, dtype, "r", offset, shape, "F" if fortran else "C")
