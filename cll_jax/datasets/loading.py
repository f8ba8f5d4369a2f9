"""From a data set's name to its arrays."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from cll_jax._base.errors import InputError, unknown_name
from cll_jax.datasets.benchmarks import BENCHMARKS, read_benchmark
from cll_jax.datasets.dataset import Dataset
from cll_jax.datasets.npz import read_npz


def load_dataset(source: Any, data_dir: str | os.PathLike[str] | None = None) -> Dataset:
    """Loads a name, `tfds:NAME`, `FILE.npz` or a mapping of the four arrays.

    `data_dir`, or else the variable CLL_JAX_DATA, is searched before any download.
    """
    if isinstance(source, Mapping):
        return Dataset.of("arrays", source)
    if not isinstance(source, str):
        raise InputError("dataset must be one name, one file or a mapping of arrays.")
    chosen = data_dir or os.environ.get("CLL_JAX_DATA")
    folder = Path(chosen).expanduser() if chosen else None
    return Dataset.of(source, _arrays(source, folder))


def _arrays(name: str, folder: Path | None) -> Mapping[str, np.ndarray]:
    if name == "digits":
        return _digits()
    if name.startswith("tfds:"):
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


def _digits() -> dict[str, np.ndarray]:
    """scikit-learn's 8 × 8 digits, with every fifth kept for testing."""
    from sklearn.datasets import load_digits

    digits = load_digits()
    x, y = np.round(digits.images * (255 / 16)).astype(np.uint8), digits.target
    test = np.arange(len(y)) % 5 == 0
    return {"x_train": x[~test], "y_train": y[~test], "x_test": x[test], "y_test": y[test]}
