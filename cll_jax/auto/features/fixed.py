"""The map from a row to its features, from the arrays that `representation` has fitted."""

from collections.abc import Mapping

import jax
import numpy as np

from cll_jax.auto.features import image_features

_describe_images = jax.jit(image_features.describe)


def describe(fixed: Mapping[str, np.ndarray], x: np.ndarray) -> np.ndarray:
    """[n, d]: an image's description, or else the row's values."""
    if "filters" in fixed:
        return np.asarray(_describe_images(x, fixed["filters"]))
    x = x.reshape(len(x), -1)
    return _ranked(x, fixed["knots"], fixed["shifts"]) if "knots" in fixed else x


def project(fixed: Mapping[str, np.ndarray], x: np.ndarray) -> np.ndarray:
    """The [n, width] features."""
    return (describe(fixed, x) - fixed["centre"]) @ fixed["projection"]


def _ranked(x: np.ndarray, knots: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """Model files of format 3 move skewed columns to their ranks here, and not on reading them."""
    ranked = x.copy()
    for index in np.flatnonzero(shifts.any(1)):
        ranked[:, index] += np.interp(x[:, index], knots[index], shifts[index])
    return ranked
