"""Drawing complementary labels from true classes, for sweeps and for users' tables alike."""

import jax
import numpy as np

from cll_jax.maths.counts import NO_LABEL
from cll_jax.maths.sampling import draw_label_sets, sample_label_sets
from cll_jax.maths.types import Array

_sample_label_sets = jax.jit(sample_label_sets, static_argnums=3)
_draw_label_sets = jax.jit(draw_label_sets, static_argnums=2)


def draw_labels(key: Array, classes: np.ndarray, transition: np.ndarray, count: int) -> np.ndarray:
    """An [n, K] mask of `count` different labels for each of the [n] classes, and none for −1."""
    known = classes != NO_LABEL
    drawn = _sample_label_sets(key, np.where(known, classes, 0), np.float32(transition), count)
    return np.asarray(drawn) & known[:, None]


def draw_labels_by_row(key: Array, chances: np.ndarray, count: int) -> np.ndarray:
    """Draws as `draw_labels` does, by each row's own [n, K] chances. Zeros give no label."""
    return np.asarray(_draw_label_sets(key, np.float32(chances), count))
