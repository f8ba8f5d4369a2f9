"""Reading the objects of Hugging Face's `datasets`, by their methods and without importing it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from cll_jax._base.arrays import Arrays
from cll_jax._base.errors import InputError
from cll_jax._base.notices import listed, warn
from cll_jax.datasets.dataset import Dataset
from cll_jax.inputs.encoders.pictures import opaque

_CLASS_COLUMNS = ("label", "labels")
_TEST_SPLITS = ("test", "validation")
_BATCH = 1024


def is_hugging_face(source: object) -> bool:
    """Whether it is a `Dataset`, or a `DatasetDict` or other mapping of them."""
    splits = list(source.values()) if isinstance(source, Mapping) else [source]
    return bool(splits) and all(hasattr(split, "select_columns") for split in splits)


def read_hugging_face(source: Any) -> Dataset:
    """Takes the split `train`, and tests on `test`, on `validation` or else on a fifth of it."""
    splits = source if isinstance(source, Mapping) else {"train": source}
    if "train" not in splits:
        raise InputError(f"The data set needs a split named train, but has {listed(splits)}.")
    train = _checked(splits["train"])
    class_column = _class_column(train.features)
    columns = _input_columns(train.features, class_column)
    test = _test_split(splits, class_column)
    if test is None:
        warn("The data set has no test or validation split with classes; a fifth of train is used.")
        parts = train.train_test_split(0.2, seed=0, keep_in_memory=True)
        train, test = parts["train"], parts["test"]
    if missing := [name for name in columns if name not in test.features]:
        raise InputError(f"The data set's test rows lack the column {listed(missing)}.")
    arrays: Arrays = {}
    for name, split in (("train", train), ("test", test)):
        arrays[f"x_{name}"] = _inputs(split, columns)
        arrays[f"y_{name}"] = _classes(split, class_column, name)
    known_as = train.info.dataset_name
    return Dataset.of(f"hugging_face:{known_as}" if known_as else "hugging_face", arrays)


def _checked(split: Any) -> Any:
    """The split with the columns that its format shows."""
    if not hasattr(split, "num_rows"):
        raise InputError("A streaming data set has no fixed rows. Load it without streaming.")
    if not split.num_rows:
        raise InputError("A split of the data set has no rows.")
    if split.format["type"] == "custom":
        raise InputError("A data set's transform is not applied. Use its map in place of that.")
    return split.select_columns(split.format["columns"]).with_format(None)


def _test_split(splits: Mapping[str, Any], class_column: str) -> Any:
    for split in (_checked(splits[name]) for name in _TEST_SPLITS if name in splits):
        # A benchmark that keeps its test classes secret gives −1 for each.
        if class_column in split.features and set(split.unique(class_column)) - {-1, None}:
            return split
    return None


def _of_kind(features: Mapping[str, object], kind: str) -> list[str]:
    return [name for name, feature in features.items() if type(feature).__name__ == kind]


def _class_column(features: Mapping[str, object]) -> str:
    names = [name for name in _CLASS_COLUMNS if name in features] or _of_kind(
        features, "ClassLabel"
    )
    if len(names) != 1:
        raise InputError(
            f"Cannot tell which of the columns {listed(names or features)} holds the class. "
            'Choose it with rename_column(NAME, "label").'
        )
    return names[0]


def _input_columns(features: Mapping[str, object], class_column: str) -> list[str]:
    """The pictures, or else all other columns. Other classes are left out, as they may tell."""
    others = [name for name in features if name != class_column]
    classes = _of_kind(features, "ClassLabel")
    columns = _of_kind(features, "Image")[:1] or [name for name in others if name not in classes]
    if not columns:
        raise InputError(f"The data set has no column of inputs beside {class_column!r}.")
    if unused := [name for name in others if name not in columns]:
        warn(f"The data set's inputs are {listed(columns)}; {listed(unused)} is not used.")
    return columns


def _inputs(split: Any, columns: list[str]) -> np.ndarray:
    """One column keeps its shape, and several are laid side by side."""
    if columns[0] in _of_kind(split.features, "Image"):
        return _pictures(split, columns[0])
    arrays = [_values(split, name) for name in columns]
    for name, array in zip(columns, arrays, strict=True):
        if array.dtype.kind not in "buif":
            raise InputError(
                f"The column {name!r} does not hold numbers of one shape. Leave it out with "
                "remove_columns, or turn it into numbers with map."
            )
    if len(arrays) == 1:
        return arrays[0]
    return np.hstack([array.reshape(len(array), -1) for array in arrays])


def _classes(split: Any, column: str, name: str) -> np.ndarray:
    classes = split.select_columns(column)[:][column]
    if None in classes:
        raise InputError(f"In the data set, row {classes.index(None)} of {name} has no class.")
    if any(isinstance(each, list | dict) for each in classes):
        raise InputError(f"The column {column!r} must hold one class for each row.")
    return np.array(classes)


def _values(split: Any, column: str) -> np.ndarray:
    values = split.with_format("numpy", [column])[:][column]
    feature = split.features[column]
    while hasattr(feature, "feature"):  # It is a list of something.
        feature = feature.feature
    # The format widens all integers, but images of bytes are scaled in a way of their own.
    holds_bytes = getattr(feature, "dtype", None) == "uint8" and values.dtype.kind == "i"
    return values.astype(np.uint8) if holds_bytes else values


def _pictures(split: Any, column: str) -> np.ndarray:
    """[n, height, width] bytes if all are grey, and otherwise [n, height, width, 3]."""
    pictures: list[np.ndarray] = []
    for batch in split.select_columns(column).iter(_BATCH):
        for picture in batch[column]:
            where = f"Row {len(pictures)} of the column {column!r}"
            if not hasattr(picture, "mode"):
                raise InputError(f"{where} is missing, or is not decoded.")
            pictures.append(np.asarray(picture if picture.mode == "L" else opaque(picture)))
            if pictures[-1].shape[:2] != pictures[0].shape[:2]:
                raise InputError(f"{where} has another size than the first. Resize all with map.")
    if any(picture.ndim == 3 for picture in pictures):
        pictures = [each if each.ndim == 3 else np.dstack([each] * 3) for each in pictures]
    return np.stack(pictures)
