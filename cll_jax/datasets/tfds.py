"""Classification sets from tensorflow-datasets. TensorFlow is needed only to prepare one."""

import importlib.util
import logging
from pathlib import Path

import absl.logging
import numpy as np
import tensorflow_datasets as tfds

from cll_jax._base.arrays import Arrays
from cll_jax._base.errors import InputError
from cll_jax._base.files import cache_dir

_log = logging.getLogger("cll_jax")
_INSTALL = "Install the extra with pip install '.[tensorflow]' in a checkout of cll_jax"
_RESHAPE = "Resize or encode them, and save them as an .npz file."


def read_tfds(name: str, data_dir: Path | None) -> Arrays:
    """Reads a set's inputs and classes, and first prepares it if need be.

    Args:
        name: as tfds knows it. `NAME#FEATURE` takes the classes from another of its features.
        data_dir: where it is looked for and prepared. By default it is looked for in tfds's own
            folder and prepared in our cache.
    """
    name, _, class_feature = name.partition("#")
    builder = _find_builder(name, data_dir)
    keys = _supervised_keys(name, builder.info, class_feature)
    if not builder.is_prepared():
        _prepare(name, builder, keys[0], data_dir)
    splits = builder.info.splits
    if "train" not in splits:
        raise InputError(f"tfds:{name} has no train split, only {', '.join(splits)}.")
    x, y = _read_split(name, builder, "train", *keys)
    for split in ("test", "validation"):
        if split in splits:
            x_test, y_test = _read_split(name, builder, split, *keys)
            if (y_test >= 0).all():  # A split whose labels are withheld has −1 for them.
                return {"x_train": x, "y_train": y, "x_test": x_test, "y_test": y_test}
    _log.warning("tfds:%s has no labelled test split; a fifth of train stands in.", name)
    test = np.random.default_rng(0).permutation(len(y)) % 5 == 0
    return {"x_train": x[~test], "y_train": y[~test], "x_test": x[test], "y_test": y[test]}


def _find_builder(name: str, data_dir: Path | None) -> tfds.core.DatasetBuilder:
    """Returns the builder of a prepared copy, or else the one that would prepare the set.

    Nothing is prepared in tfds's own folder, because `tfds.load` fails on the ArrayRecord files
    that it would then find there.
    """
    given = _builder(name, data_dir)
    if given.is_prepared():
        return given
    cached = _builder(name, cache_dir() / "tfds")
    return cached if data_dir is None or cached.is_prepared() else given


def _builder(name: str, folder: Path | None) -> tfds.core.DatasetBuilder:
    # Otherwise an unknown name is looked up on the web, among the community's sets.
    tfds.core.visibility.set_availables([tfds.core.visibility.DatasetType.TFDS_PUBLIC])
    # tfds warns of every set that is not prepared yet, which is no fault here.
    verbosity = absl.logging.get_verbosity()
    absl.logging.set_verbosity(absl.logging.ERROR)
    try:
        return tfds.builder(name, data_dir=folder, try_gcs=False)
    except (tfds.core.DatasetNotFoundError, ValueError) as error:
        raise InputError(f"tensorflow-datasets has no data set {name!r}.") from error
    finally:
        absl.logging.set_verbosity(verbosity)


def _supervised_keys(name: str, info: tfds.core.DatasetInfo, class_feature: str) -> tuple[str, str]:
    """Returns the names of the features that hold the input and the class."""
    features = info.features if isinstance(info.features, tfds.features.FeaturesDict) else {}
    with_classes = [key for key in features if isinstance(features[key], tfds.features.ClassLabel)]
    if class_feature and class_feature not in with_classes:
        raise InputError(
            f"tfds:{name} has no classes named {class_feature!r}. "
            f"Choose from: {', '.join(with_classes) or 'none'}."
        )
    input_key, class_key, *weights = info.supervised_keys or ("image", "label")
    class_key = class_feature or class_key
    has_one_input = isinstance(input_key, str) and input_key in features
    if weights or not has_one_input or class_key not in with_classes:
        raise InputError(f"tfds:{name} is not a classification set with one input and one class.")
    return input_key, class_key


def _prepare(
    name: str, builder: tfds.core.DatasetBuilder, input_key: str, data_dir: Path | None
) -> None:
    # A table's shape is a dict, and is checked as its rows are read.
    shape = builder.info.features[input_key].shape
    if isinstance(shape, tuple) and None in shape:
        raise InputError(
            f"The inputs of tfds:{name} have no fixed shape, so it was not downloaded. {_RESHAPE} "
            "If they do all have one shape, prepare the set with tfds, and it will be read."
        )
    if not _is_installed("tensorflow"):
        raise InputError(
            f"tfds:{name} is not prepared in {data_dir or 'the folder of tfds'} or in the cache, "
            f"and preparing it needs TensorFlow. {_INSTALL}, or give a --data_dir that holds it."
        )
    _log.info("Preparing tfds:%s in %s.", name, builder.data_dir)
    # Files that must be downloaded by hand stay where tfds's instructions say to put them.
    manual_dir = Path(data_dir or tfds.core.constants.DATA_DIR, "downloads", "manual")
    config = tfds.download.DownloadConfig(try_download_gcs=False, manual_dir=manual_dir)
    # ArrayRecord files can be read without TensorFlow, but tfds installs it only on Linux.
    file_format = "array_record" if _is_installed("array_record") else "tfrecord"
    try:
        builder.download_and_prepare(download_config=config, file_format=file_format)
    except Exception as error:  # tfds passes on whatever a set's own code raises.
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"Could not prepare tfds:{name}: {cause}") from error


def _read_split(
    name: str, builder: tfds.core.DatasetBuilder, split: str, input_key: str, class_key: str
) -> tuple[np.ndarray, np.ndarray]:
    if builder.info.file_format == tfds.core.FileFormat.ARRAY_RECORD:
        if not _is_installed("array_record"):
            raise InputError(f"tfds:{name} is stored as ArrayRecords: pip install array-record.")
        examples = builder.as_data_source(split=split)
    else:
        if not _is_installed("tensorflow"):
            raise InputError(
                f"tfds:{name} is stored as TFRecords, which need TensorFlow. {_INSTALL}."
            )
        examples = tfds.as_numpy(builder.as_dataset(split=split))
    inputs, classes = [], []
    for example in examples:
        value = example[input_key]
        if isinstance(value, dict):  # It is a table's row, with one entry for each column.
            value = np.concatenate([np.ravel(value[column]) for column in sorted(value)])
        inputs.append(np.asarray(value))
        classes.append(example[class_key])
        if inputs[-1].dtype.kind not in "buif" or inputs[-1].shape != inputs[0].shape:
            raise InputError(
                f"The inputs of tfds:{name} are not numeric arrays of one shape. {_RESHAPE}"
            )
    return np.stack(inputs), np.array(classes)


def _is_installed(package: str) -> bool:
    return importlib.util.find_spec(package) is not None
