"""Test accuracy and time of `--effort=high`."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

import cll_jax
from cll_jax.auto import VERSION
from cll_jax.auto.deep import recipe
from cll_jax.training.devices import available_cores
from experiments.auto.accuracy import NOISE, Records
from experiments.shared import markdown

# Each run is a data set, a kind of labels, and the epochs if they are not the default.
RUNS: tuple[tuple[str, str, int | None], ...] = (
    ("cifar10", "sym 0", None),
    ("cifar10", "sym 0.6", 30),
    ("fashion_mnist", "sym 0", 7),
    ("fashion_mnist", "sym 0.6", 7),
)


def deep(folder: Path, seeds: Sequence[int]) -> Records:
    """It takes about three hours of one core."""
    for seed in seeds:
        for name, labels, epochs in RUNS:
            yield measure(folder, name, labels, epochs, seed)


def measure(folder: Path, name: str, labels: str, epochs: int | None, seed: int) -> dict[str, Any]:
    """The record of one run."""
    started = time.process_time()
    settings: dict[str, Any] = {"epochs": epochs, "seed": seed, **NOISE[labels]}
    (run,) = cll_jax.sweep(dataset=name, data_dir=folder, effort="high", **settings)
    return {
        "data": name,
        "labels": labels,
        "seed": seed,
        "accuracy": run.test_accuracy,
        "cpu_seconds": time.process_time() - started,
        "cores": available_cores(),
        "chosen": run.chosen,
        "auto_version": VERSION,
        "deep_version": recipe.VERSION,
    }


def table(runs: pd.DataFrame) -> str:
    """The stored runs in Markdown."""
    header = ["data", "labels", "accuracy", "core-minutes", "cores", "model"]
    rows = (
        [
            *(run["data"], run["labels"], f"{100 * run['accuracy']:.1f}"),
            *(f"{run['cpu_seconds'] / 60:.0f}", str(run["cores"]), run["chosen"]),
        ]
        for run in runs.to_dict("records")
    )
    return markdown(header, rows)
