"""The matrices that a run's settings name."""

from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np

from cll_jax._base.errors import InputError
from cll_jax.labels.matrices import named_matrix, noise_matrix
from cll_jax.sweeps.settings import MATRIX_NOISES, NOISE_NAMES, Settings, is_function, is_named
from cll_jax.tables.number_tables import read_numbers
from cll_jax.training.trainer import seed_key

# These are the uses of a run's seed. Stored runs resume only while the numbers stay as they are.
FOR_LABELS, FOR_SPLIT, FOR_MATRIX, FOR_LEARNER, FOR_NOISE = range(5)


def true_matrix(settings: Settings, num_classes: int) -> np.ndarray:
    """T = (the matrix before noise)·U, which draws the labels."""
    clean = one_matrix(settings.transition, num_classes, settings)
    return clean @ label_noise(settings, num_classes)


def assumed_matrix(settings: Settings, num_classes: int) -> np.ndarray:
    """T̂, which is T only when the user asks for an oracle."""
    if is_named(settings.assume, "true"):
        return true_matrix(settings, num_classes)
    if is_named(settings.assume, "measured"):
        raise InputError(
            "assume=measured counts a data set's labels, so it has no matrix without one."
        )
    # Matrices for each example could be averaged only with the true classes.
    source = settings.assumed if stack_of(settings.assumed) is None else "uniform"
    return one_matrix(source, num_classes, settings)


def label_noise(settings: Settings, num_classes: int) -> np.ndarray:
    """U, whose entry [i, j] is the chance that label i becomes label j."""
    if is_named(settings.noise, *MATRIX_NOISES):
        kind = str(settings.noise)
        return noise_matrix(kind, num_classes, settings.noise_rate, settings.noise_pairs)
    if is_named(settings.noise, *NOISE_NAMES) or is_function(settings.noise):
        raise InputError(
            f"The noise {settings.noise} has no matrix without a data set. Give symmetric, "
            "asymmetric or a matrix."
        )
    if settings.noise_rate:
        raise InputError("A noise matrix holds its own rates, so leave out noise_rate.")
    return one_matrix(settings.noise, num_classes, settings)


def implied_num_classes(settings: Settings) -> int:
    """The size of the first matrix that has one. Names stand for the papers' 10 classes."""
    for source in (settings.transition, settings.assume, settings.noise):
        is_name = is_named(source, "uniform", "true", "measured", *NOISE_NAMES) or is_function(
            source
        )
        if source is not None and not is_name:
            return len(one_matrix(source, None, settings))
    return 10


def one_matrix(source: Any, num_classes: int | None, settings: Settings) -> np.ndarray:
    """The [K, K] matrix of a name, a file or an array."""
    key = jnp.asarray(seed_key(settings.seed, FOR_MATRIX))
    return named_matrix("uniform" if source is None else source, num_classes, key)


def stack_of(source: object) -> np.ndarray | None:
    """The array of three axes that a setting is, or names as an .npy file; otherwise None."""
    if isinstance(source, str) and source.lower().endswith(".npy"):
        source = read_numbers(Path(source).expanduser()).values
    return np.asarray(source) if getattr(source, "ndim", None) == 3 else None
