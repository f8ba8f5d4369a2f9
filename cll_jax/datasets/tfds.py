"""Classification sets from tensorflow-datasets. TensorFlow is needed only to prepare one."""

import importlib.util
import logging
from pathlib import Path
from typing import Any

import absl.logging
import numpy as np

from cll_jax._base.errors import InputError

_log = logging.getLogger("cll_jax")
_INSTALL = "Install the extra with pip install '.[tensorflow]' in a checkout of cll_jax"


def read_tfds(name: str, data_dir: Path | None) -> dict[str, np.ndarray]:
    """Reads the set's supervised pair; the test rows are its "test" or "validation" split."""
    builder = _prepared_builder(name, data_dir)
    input_key, class_key = _supervised_keys(name, builder.info)
    splits = builder.info.splits
    if "train" not in splits:
        raise InputError(f"tfds:{name} has no train split, only {', '.join(splits)}.")
    arrays = {}
    arrays["x_train"], arrays["y_train"] = _read(name, builder, "train", input_key, class_key)
    for split in ("test", "validation"):
        if split in splits:
            x, y = _read(name, builder, split, input_key, class_key)
            if (y >= 0).all():  # −1 marks a split whose labels are withheld
                return arrays | {"x_test": x, "y_test": y}
    _log.warning("tfds:%s has no labelled test split; a fifth of train stands in.", name)
    test = np.random.default_rng(0).permutation(len(arrays["y_train"])) % 5 == 0
    x, y = arrays["x_train"], arrays["y_train"]
    return {"x_train": x[~test], "y_train": y[~test], "x_test": x[test], "y_test": y[test]}


def _prepared_builder(name: str, data_dir: Path | None) -> Any:
    import tensorflow_datasets as tfds

    # Otherwise an unknown name is looked up on the web, among the community's sets.
    tfds.core.visibility.set_availables([tfds.core.visibility.DatasetType.TFDS_PUBLIC])
    # It warns of every set that is not prepared yet, which is said better below.
    verbosity = absl.logging.get_verbosity()
    absl.logging.set_verbosity(absl.logging.ERROR)
    try:
        builder = tfds.builder(name, data_dir=data_dir, try_gcs=False)
        if builder.is_prepared():
            return builder
    except (tfds.core.DatasetNotFoundError, ValueError) as error:
        raise InputError(f"tensorflow-datasets has no data set {name!r}.") from error
    finally:
        absl.logging.set_verbosity(verbosity)
    if importlib.util.find_spec("tensorflow") is None:
        raise InputError(
            f"tfds:{name} is not prepared in {builder.data_dir}, and preparing it needs "
            f"TensorFlow. {_INSTALL}, or give a --data_dir that holds it."
        )
    _log.info("Preparing tfds:%s in %s.", name, builder.data_dir)
    config = tfds.download.DownloadConfig(try_download_gcs=False)
    try:
        builder.download_and_prepare(download_config=config, file_format="array_record")
    except Exception as error:  # tfds passes on whatever a set's own code raises
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"Could not prepare tfds:{name}: {cause}") from error
    return builder


def _supervised_keys(name: str, info: Any) -> tuple[str, str]:
    import tensorflow_datasets as tfds

    keys = info.supervised_keys or ("image", "label")
    if len(keys) == 2 and all(isinstance(key, str) and key in info.features for key in keys):  # noqa: SIM102
        if isinstance(info.features[keys[1]], tfds.features.ClassLabel):
            return keys[0], keys[1]
    raise InputError(f"tfds:{name} is not a classification set with one input and one class.")


def _read(
    name: str, builder: Any, split: str, input_key: str, class_key: str
) -> tuple[np.ndarray, np.ndarray]:
    import tensorflow_datasets as tfds

    if builder.info.file_format == tfds.core.FileFormat.ARRAY_RECORD:
        examples = builder.as_data_source(split=split)
    elif importlib.util.find_spec("tensorflow") is None:
        raise InputError(f"tfds:{name} is stored as TFRecords, which need TensorFlow. {_INSTALL}.")
    else:
        examples = tfds.as_numpy(builder.as_dataset(split=split))
    inputs, classes = [], []
    for example in examples:
        value = example[input_key]
        if isinstance(value, dict):  # a table, with one entry a column
            value = np.concatenate([np.ravel(value[column]) for column in sorted(value)])
        inputs.append(np.asarray(value))
        classes.append(example[class_key])
        if inputs[-1].dtype.kind not in "buif" or inputs[-1].shape != inputs[0].shape:
            raise InputError(
                f"The inputs of tfds:{name} are not numeric arrays of one shape. "
                "Resize or encode them, and save them as an .npz file."
            )
    return np.stack(inputs), np.array(classes)
