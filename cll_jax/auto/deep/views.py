"""Random changes to an image that keep its class, and the test of whether mirroring is one."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from cll_jax.inputs.rows import Rows
from cll_jax.training.predictor import Predictor

# These are shares of a side: the longest shift, and the box that is blanked.
_SHIFT, _CUTOUT = 0.1, 0.28
# Saturation and contrast change by up to these shares, and brightness by up to this much of white.
_SATURATION, _CONTRAST, _BRIGHTNESS = 0.6, 0.4, 0.15
# Every class must survive mirroring at least this share as often as it survives a small shift.
_LEAST_SURVIVAL = 0.7


def view(key: jax.Array, image: jax.Array, mirror: bool) -> jax.Array:
    """Shifts a [height, width, channels] image, may mirror it, recolours it and blanks a box."""
    sides = np.array(image.shape[:2])
    shift, box, (saturation, contrast), (brightness, coin) = jax.random.uniform(
        key, (4, 2), minval=-1
    )
    reach = np.round(_SHIFT * sides).astype(int)
    padded = jnp.pad(image, (*zip(reach, reach, strict=True), (0, 0)), mode="reflect")
    top, left = ((shift + 1) / 2 * (2 * reach + 1)).astype(int)
    image = lax.dynamic_slice(padded, (top, left, jnp.zeros_like(top)), image.shape)
    if mirror:
        image = jnp.where(coin < 0, image[:, ::-1], image)

    grey, mean = image.mean(-1, keepdims=True), image.mean()
    image = grey + (1 + _SATURATION * saturation) * (image - grey)
    image = mean + (1 + _CONTRAST * contrast) * (image - mean) + _BRIGHTNESS * brightness
    in_rows, in_columns = (
        jnp.abs(jnp.linspace(-1, 1, side) - middle) < _CUTOUT
        for side, middle in zip(sides, box, strict=True)
    )
    return jnp.where(in_rows[:, None, None] & in_columns[None, :, None], mean, image)


def mirroring_keeps_classes(predictor: Predictor, images: Rows) -> bool:
    """Whether a model that never saw a mirror image gives each class to those too.

    It does for photographs of things, and does not for digits, arrows or shoes that all point left.
    A shift shows how much any change of the pixels unsettles it.
    """
    return bool(survival(predictor, images).min() >= _LEAST_SURVIVAL)


def survival(predictor: Predictor, images: Rows) -> np.ndarray:
    """[K], how often each class's images keep it when mirrored, relative to when shifted."""
    width = images.shape[2]

    def with_columns(columns: np.ndarray) -> np.ndarray:
        changed = Rows(images.shape, lambda rows: images[rows][:, :, columns])
        return np.exp(predictor.log_probabilities(changed))

    columns = np.arange(width)
    before = with_columns(columns)
    mirrored, shifted = (
        # The added 1 lets no class decide that has hardly any images.
        1 + (before * with_columns(order)).sum(0)
        for order in (columns[::-1], np.maximum(columns - max(1, width // 32), 0))
    )
    return mirrored / shifted
