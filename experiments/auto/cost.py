"""Time and memory of `auto`, each in a new process with nothing compiled yet."""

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
    """Run it on an idle machine."""
    jobs: dict[str, tuple[Callable[..., Callable[[], float]], Any]] = {
        "a table of 1,000 rows": (_small_table, None),
        "MNIST, auto": (_mnist, "auto"),
        "MNIST, the paper's 300 epochs": (_mnist, "backward_ga"),
        "60,000 images": (_shifted_digits, 1),
        "600,000 images": (_shifted_digits, 10),
    }
    for name, job in jobs.items():
        yield {"job": name} | in_new_process(_measure, folder, *job)


def _measure(folder: Path, prepare: Callable[..., Callable[[], float]], option: Any) -> dict:
    cll_jax.use_all_cores()
    work = prepare(folder, option)
    started = time.perf_counter()
    accuracy = work()
    seconds = time.perf_counter() - started
    return {"seconds": seconds, "peak_gb": peak_bytes() / 1e9, "accuracy": accuracy}


def _small_table(folder: Path, _: None) -> Callable[[], float]:
    data = sources.split(*sources.table(folder, "pendigits"), 0)
    return _fit(data["x_train"][:1000], data["y_train"][:1000], data["x_test"], data["y_test"])


def _mnist(folder: Path, method: str) -> Callable[[], float]:
    return lambda: cll_jax.sweep(dataset="mnist", data_dir=folder, method=method)[0].test_accuracy


def _shifted_digits(folder: Path, copies: int) -> Callable[[], float]:
    """MNIST's training images, each copy moved by up to two pixels and given a label of its own."""
    whole = load_dataset("mnist", folder)
    shifts = sorted(np.ndindex(5, 5), key=lambda at: (at[0] - 2) ** 2 + (at[1] - 2) ** 2)[:copies]
    x = np.concatenate([np.roll(whole.x_train, (i - 2, j - 2), (1, 2)) for i, j in shifts])
    return _fit(x, np.tile(whole.y_train, copies), whole.x_test, whole.y_test)


def _fit(x: Any, y: np.ndarray, x_test: Any, y_test: np.ndarray) -> Callable[[], float]:
    not_y = (y + np.random.default_rng(0).integers(1, 10, len(y))) % 10
    return lambda: np.mean(
        cll_jax.ComplementaryClassifier().fit(x, not_y).predict(x_test) == y_test
    )
