"""From a run's settings to its matrices and labels.

The true classes, η and T are used here to draw the labels. A learner gets only the labels and the
`Assumptions`.
"""

import os

import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from cll_jax._base.errors import InputError
from cll_jax.datasets import Dataset
from cll_jax.datasets.label_files import read_labels
from cll_jax.labels.matrices import named_matrix, noise_matrix
from cll_jax.labels.simulation import draw_labels
from cll_jax.methods import Assumptions
from cll_jax.sweeps.settings import NOISE_NAMES, Settings, is_named
from cll_jax.training.trainer import seed_key

# The uses of a run's seed. Stored runs resume only while these numbers stay as they are.
FOR_LABELS, FOR_SPLIT, FOR_MATRIX, FOR_LEARNER = range(4)


class Simulation:
    """The labeller of one data set."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset
        # Each entry holds its source too, so that no other object can take over the source's `id`.
        self._real_labels: dict[tuple[int, int], tuple[ArrayLike, np.ndarray]] = {}

    def assumptions(self, settings: Settings) -> Assumptions:
        """What the learner is told, with the implied label shares."""
        t_hat = assumed_matrix(settings, self.dataset.num_classes)
        assumptions = Assumptions.of(t_hat, settings.class_shares)
        return assumptions._replace(**settings.given("gce_q", "sl_alpha", "sl_a"))

    def labels(self, settings: Settings) -> np.ndarray:
        """The [n, K] counts of the complementary labels of all training rows."""
        source, count = settings.labels_file, settings.labels_per_example
        if source is None:
            transition = true_matrix(settings, self.dataset.num_classes)
            key = seed_key(settings.seed, FOR_LABELS)
            return draw_labels(key, self.dataset.y_train, transition, count).astype(np.uint8)
        if (id(source), count) not in self._real_labels:
            self._real_labels[id(source), count] = source, self._read(source, count)
        return self._real_labels[id(source), count][1]

    def _read(self, source: ArrayLike, count: int) -> np.ndarray:
        dataset = self.dataset
        labels = read_labels(source, dataset.num_classes, count)
        if len(labels) not in (len(dataset.y_train), dataset.full_train_size):
            name = source if isinstance(source, str | os.PathLike) else "labels_file"
            raise InputError(
                f"{name} has labels for {len(labels):,} rows, "
                f"but {dataset.name} has {dataset.full_train_size:,} training rows."
            )
        return labels[: len(dataset.y_train)]


def true_matrix(settings: Settings, num_classes: int) -> np.ndarray:
    """T = (the matrix before noise)·U, which draws the labels."""
    return _matrix(settings.transition, num_classes, settings) @ label_noise(settings, num_classes)


def assumed_matrix(settings: Settings, num_classes: int) -> np.ndarray:
    """T̂, which is T only when the user asks for an oracle."""
    if is_named(settings.assume, "true"):
        return true_matrix(settings, num_classes)
    return _matrix(settings.assumed, num_classes, settings)


def label_noise(settings: Settings, num_classes: int) -> np.ndarray:
    """U, whose entry [i, j] is the chance that label i becomes label j."""
    if is_named(settings.noise, *NOISE_NAMES):
        kind = str(settings.noise)
        return noise_matrix(kind, num_classes, settings.noise_rate, settings.noise_pairs)
    if settings.noise_rate:
        raise InputError("A noise matrix holds its own rates, so leave out noise_rate.")
    return _matrix(settings.noise, num_classes, settings)


def implied_num_classes(settings: Settings) -> int:
    """The size of the first matrix that has one. Names stand for the papers' 10 classes."""
    for source in (settings.transition, settings.assume, settings.noise):
        if source is not None and not is_named(source, "uniform", "true", *NOISE_NAMES):
            return len(_matrix(source, None, settings))
    return 10


def _matrix(source: ArrayLike | None, num_classes: int | None, settings: Settings) -> np.ndarray:
    key = jnp.asarray(seed_key(settings.seed, FOR_MATRIX))
    return named_matrix("uniform" if source is None else source, num_classes, key)
