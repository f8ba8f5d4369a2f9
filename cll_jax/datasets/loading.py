"""From a data set's name to its arrays."""

import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import numpy.typing as npt

from cll_jax._base.arrays import Arrays
from cll_jax._base.errors import InputError, unknown_name
from cll_jax.datasets.benchmarks import BENCHMARKS, read_benchmark
from cll_jax.datasets.dataset import Dataset, read_npz
from cll_jax.datasets.hugging_face import is_hugging_face, read_hugging_face


def load_dataset(
    source: str | Mapping[str, npt.ArrayLike], data_dir: str | os.PathLike[str] | None = None
) -> Dataset:
    """Loads and checks a data set, and downloads it if need be.

    Args:
        source: "digits", a benchmark's name, `tfds:NAME`, `FILE.npz`, a mapping of `x_train`,
            `y_train`, `x_test` and `y_test`, or a `Dataset` or `DatasetDict` of Hugging Face's.
        data_dir: a folder that is searched before any download; by default CLL_JAX_DATA.

    Returns:
        The training and test rows, with classes numbered from 0.

    Examples:
        >>> from cll_jax.datasets import load_dataset
        >>> digits = load_dataset("digits")
        >>> digits.x_train.shape, digits.num_classes
        ((1437, 8, 8, 1), 10)
    """
    if is_hugging_face(source):
        return read_hugging_face(source)
    if isinstance(source, Mapping):
        return Dataset.of("arrays", source)
    if not isinstance(source, str):
        raise InputError(
            "dataset must be one name, one file or a mapping of arrays, or a Hugging Face data set."
        )
    chosen = data_dir or os.environ.get("CLL_JAX_DATA")
    folder = Path(chosen).expanduser() if chosen else None
    return Dataset.of(source, _read(source, folder))


def _read(name: str, folder: Path | None) -> Arrays:
    if name == "digits":
        return _digits()
    if name.startswith("tfds:"):
        # Importing tensorflow-datasets is slow.
        from cll_jax.datasets.tfds import read_tfds

        return read_tfds(name.removeprefix("tfds:"), folder)
    path = Path(name).expanduser()
    if path.suffix.lower() == ".npz":
        return read_npz(folder / path if folder and not path.exists() else path)
    if folder and (folder / f"{name}.npz").exists():
        return read_npz(folder / f"{name}.npz")
    if name in BENCHMARKS:
        if folder and not folder.is_dir():
            raise InputError(f"The data folder {folder} does not exist.")
        return read_benchmark(name, folder)
    raise unknown_name("dataset", name, ["digits", *BENCHMARKS, "tfds:NAME", "FILE.npz"])


def _digits() -> Arrays:
    """Returns scikit-learn's 8 × 8 digits as bytes, with every fifth kept for testing."""
    from sklearn.datasets import load_digits

    digits = load_digits()
    x, y = np.round(digits.images * (255 / 16)).astype(np.uint8), digits.target
    test = np.arange(len(y)) % 5 == 0
    return {"x_train": x[~test], "y_train": y[~test], "x_test": x[test], "y_test": y[test]}
