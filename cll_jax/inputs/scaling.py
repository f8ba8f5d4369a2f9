"""How numbers, pixels and embeddings are brought to a common scale."""

import warnings

import numpy as np
import numpy.typing as npt

from cll_jax._base.errors import InputError

# Standardised values are clipped here, so that no single cell decides a prediction.
MAX_DEVIATIONS = 6
# Images this many times brighter or darker than those of training are probably on another scale.
_SUSPECT_BRIGHTNESS = 8


def pixel_range(images: np.ndarray) -> tuple[float, float]:
    """Returns `black` and `span`, so that (pixel − black)/span runs from 0 to 1.

    Bytes run from 0 to 255 whatever they hold. Any other type has no fixed range, so it runs from
    0, or from its smallest value if that is negative, to its largest value.
    """
    if images.dtype == np.uint8:
        return 0.0, 255.0
    black = min(float(np.nanmin(images)), 0.0)
    return black, (float(np.nanmax(images)) - black) or 1.0


def check_same_range(images: np.ndarray, black: float, span: float, name: str) -> None:
    """Refuses images that seem to run to 1 where those of training ran to 255, or the reverse."""
    brightest = float(np.nanmax(images))
    brightness = (brightest - black) / span
    # Bytes may simply be dark, and so may fractions if the training images were fractions too.
    are_fractions = images.dtype != np.uint8 and 0 < brightest <= 1
    if brightness > _SUSPECT_BRIGHTNESS or (are_fractions and span > _SUSPECT_BRIGHTNESS):
        raise InputError(
            f"The brightest pixel of {name} is {brightest:g}, but the training images ran from "
            f"{black:g} to {black + span:g}. Give both on one scale."
        )


def column_moments(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the mean and the standard deviation along the first axis, ignoring NaN.

    Values are first clipped to their 1st and 99th percentiles, so that one 999999 does not flatten
    all the rest. A constant column gets a deviation of 1.
    """
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # A column is all NaN.
        low, high = np.nanquantile(values, [0.01, 0.99], axis=0, method="nearest")
        clipped = np.where(low < high, np.clip(values, low, high), values)
        # Dividing by the largest magnitude keeps the squares from overflowing.
        size = np.maximum(np.nanmax(np.abs(clipped), axis=0), 1e-300)
        mean, deviation = np.nanmean(clipped / size, axis=0), np.nanstd(clipped / size, axis=0)
    return np.nan_to_num(mean * size), np.where(deviation > 1e-14, deviation * size, 1.0)


def embedding_moments(vectors: np.ndarray) -> tuple[np.ndarray, float]:
    """Returns the mean vector and one deviation for all dimensions, which preserves angles."""
    mean = vectors.mean(0, np.float64).astype(np.float32)
    deviation = float(np.sqrt(np.square(vectors - mean).mean(dtype=np.float64)))
    return mean, deviation if deviation > 1e-6 * np.abs(mean).max() else 1.0


def standardise(values: np.ndarray, centre: npt.ArrayLike, spread: npt.ArrayLike) -> np.ndarray:
    """Returns (values − centre)/spread in float32, clipped to ±6."""
    with np.errstate(over="ignore"):
        scaled = (values - np.asarray(centre)) / np.asarray(spread)
    return np.clip(scaled, -MAX_DEVIATIONS, MAX_DEVIATIONS).astype(np.float32)
