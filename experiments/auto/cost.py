"""Processor time and memory of `auto`, each in a new process with nothing compiled yet."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import cll_jax
from cll_jax.datasets import load_dataset
from experiments.auto import sources
from experiments.auto.accuracy import Records
from experiments.processes import in_new_process, peak_bytes


def cost(folder: Path, seeds: Sequence[int]) -> Records:
    jobs: dict[str, tuple[Callable[..., Callable[[], float]], Any]] = {
        "a table of 43,500 rows": (_long_table, None),
        "60,000 images": (_shifted_digits, 1),
        "600,000 images": (_shifted_digits, 10),
    }
    for name, job in jobs.items():
        yield {"job": name} | in_new_process(_measure, folder, *job)


def _measure(folder: Path, prepare: Callable[..., Callable[[], float]], option: Any) -> dict:
    cll_jax.use_all_cores()
    work = prepare(folder, option)
    started = time.process_time()
    accuracy = work()
    seconds = time.process_time() - started
    return {"seconds": seconds, "peak_gb": peak_bytes() / 1e9, "accuracy": accuracy}


def _long_table(folder: Path, _: None) -> Callable[[], float]:
    data = sources.split(*sources.table(folder, "shuttle"), 0)
    return _fit(data["x_train"], data["y_train"], data["x_test"], data["y_test"])


def _shifted_digits(folder: Path, copies: int) -> Callable[[], float]:
    """MNIST's training images, each copy moved by up to two pixels and given a label of its own."""
    whole = load_dataset("mnist", folder)
    shifts = sorted(np.ndindex(5, 5), key=lambda at: (at[0] - 2) ** 2 + (at[1] - 2) ** 2)[:copies]
    x = np.concatenate([np.roll(whole.x_train, (i - 2, j - 2), (1, 2)) for i, j in shifts])
    return _fit(x, np.tile(whole.y_train, copies), whole.x_test, whole.y_test)


def _fit(x: Any, y: np.ndarray, x_test: Any, y_test: np.ndarray) -> Callable[[], float]:
    size = y.max() + 1
    not_y = (y + np.random.default_rng(0).integers(1, size, len(y))) % size
    return lambda: np.mean(
        cll_jax.ComplementaryClassifier().fit(x, not_y).predict(x_test) == y_test
    )
