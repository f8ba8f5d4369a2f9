"""The simulated labeller. True classes, η and T stay here; a `Job` holds none of them."""

import functools
import logging
from typing import Any

import jax
import numpy as np

from cll_jax._base.errors import InputError
from cll_jax.datasets import Dataset
from cll_jax.datasets.label_files import read_labels
from cll_jax.labels.matrices import named_matrix, noise_matrix
from cll_jax.maths.sampling import sample_label_sets
from cll_jax.methods import Assumptions, get_method
from cll_jax.sweeps.settings import Settings
from cll_jax.training.protocols import learning_rates
from cll_jax.training.step import Task
from cll_jax.training.trainer import Job, seed_key

_log = logging.getLogger("cll_jax")
# Stored runs resume only while these stay as they are.
_LABELS, _SPLIT, _MATRIX, _LEARNER = range(4)

_sample_label_sets = jax.jit(sample_label_sets, static_argnums=3)


class Simulation:
    """Turns settings into jobs on one data set."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset
        self._file_labels = functools.cache(self._read_file_labels)

    def transition(self, settings: Settings) -> np.ndarray:
        return true_matrix(settings, self.dataset.num_classes)

    def assumptions(self, settings: Settings) -> Assumptions:
        """What the learner is told, with the implied label shares."""
        t_hat = assumed_matrix(settings, self.dataset.num_classes)
        told = Assumptions.of(t_hat, settings.class_shares)
        return told._replace(**_given(settings, "gce_q", "sl_alpha", "sl_a"))

    def labels(self, settings: Settings) -> np.ndarray:
        """The [n, K] label counts of all training rows, held-out ones included."""
        classes, size = self.dataset.y_train, self.dataset.num_classes
        if not settings.is_auto and get_method(settings.method).supervised:
            return (classes[:, None] == np.arange(size)).astype(np.uint8)
        if settings.labels_file is not None:
            return self._file_labels(settings.labels_file, settings.labels_per_example)
        key, matrix = seed_key(settings.seed, _LABELS), self.transition(settings).astype(np.float32)
        drawn = _sample_label_sets(key, classes, matrix, settings.labels_per_example)
        return np.asarray(drawn, np.uint8)

    def job(self, settings: Settings) -> Job:
        """The run as the learner sees it."""
        labels, told = self.labels(settings), self.assumptions(settings)
        order = np.random.default_rng(seed_key(settings.seed, _SPLIT)).permutation(len(labels))
        held_out, kept = np.split(order, [validation_size(settings, len(labels))])
        if settings.label_shares == "observed":
            told = _with_observed_shares(told, labels[kept])
        task = Task(
            seed_key(settings.seed, _LEARNER),
            labels,
            np.ones(len(labels), np.float32),
            told,
            **_given(settings, "beta", "gamma", "weight_decay"),
        )
        rates = learning_rates(settings.schedule, settings.learning_rate, settings.epochs)
        return Job(settings.seed, task, kept, np.sort(held_out), rates)

    def _read_file_labels(self, path: str, count: int) -> np.ndarray:
        dataset = self.dataset
        labels = read_labels(path, dataset.num_classes, count)
        if len(labels) not in (len(dataset.y_train), dataset.full_train_size):
            raise InputError(
                f"{path} has labels for {len(labels):,} rows, "
                f"but {dataset.name} has {dataset.full_train_size:,} training rows."
            )
        return labels[: len(dataset.y_train)]


def clean_matrix(source: Any, num_classes: int | None, seed: int) -> np.ndarray:
    """A named matrix, a file or an array, before any noise."""
    return named_matrix(source, num_classes, seed_key(seed, _MATRIX))


def true_matrix(settings: Settings, num_classes: int) -> np.ndarray:
    """T = (the matrix before noise)·U(η), which draws the labels."""
    clean = clean_matrix(settings.transition, num_classes, settings.seed)
    return clean @ noise_matrix(
        settings.noise, num_classes, settings.noise_rate, settings.noise_pairs
    )


def assumed_matrix(settings: Settings, num_classes: int) -> np.ndarray:
    """T̂, which is T only when the user asks for an oracle."""
    if settings.is_named("assume", "true"):
        return true_matrix(settings, num_classes)
    return clean_matrix(settings.assumed, num_classes, settings.seed)


def validation_size(settings: Settings, rows: int) -> int:
    """How many of the rows are held out; at least one is left to train on."""
    return min(round(settings.validation_share * rows), rows - 1)


def _given(settings: Settings, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(settings, name)) is not None}


def _with_observed_shares(told: Assumptions, labels: np.ndarray) -> Assumptions:
    observed = labels.sum(0) / labels.sum()
    implied = observed @ told.t_inv
    if implied.min() < 0:
        _log.warning(
            "The observed label shares imply a share of %.3f for class %d, so its risk is "
            "negative from the start and training may collapse. Use label_shares=implied.",
            implied.min(),
            implied.argmin(),
        )
    return told._replace(label_shares=observed)
