"""Random changes to an image that keep its class, and the test of whether mirroring is one."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from cll_jax.inputs.rows import Rows
from cll_jax.training.predictor import Predictor

# Saturation and contrast change by up to these shares, and brightness by up to this much of white.
_SATURATION, _CONTRAST, _BRIGHTNESS = 0.6, 0.4, 0.15
# Every class must survive mirroring at least this share as often as it survives a small shift.
_LEAST_SURVIVAL = 0.7


class Changes(NamedTuple):
    """How far a view departs from its image.

    Attributes:
        shift: The longest, as a share of a side.
        crop: The most that it loses of a side.
        cutout: The side of the blanked box, as such a share.
        grey: The share of the views that have no colours, so that those alone tell no class.
    """

    shift: float = 0.1
    crop: float = 0.0
    cutout: float = 0.28
    grey: float = 0.0


def view(key: jax.Array, image: jax.Array, mirror: bool, changes: Changes) -> jax.Array:
    """Crops, shifts and may mirror a [height, width, channels] image, recolours and masks it."""
    sides = image.shape[:2]
    shift, place, box, (saturation, contrast), (brightness, coin), (crop, colour) = (
        jax.random.uniform(key, (6, 2), minval=-1)
    )
    zoom = 1 - changes.crop * (crop + 1) / 2
    middles = 2 * changes.shift * shift + (1 - zoom) * place
    if not changes.crop:  # A shift by whole pixels leaves the image sharp.
        middles = jnp.round(middles * np.array(sides) / 2) * 2 / np.array(sides)
    across = jnp.where(mirror & (coin < 0), -zoom, zoom)
    image = jnp.tensordot(_resampling(sides[0], middles[0], zoom), image, 1)
    image = jnp.einsum("vw,hwc->hvc", _resampling(sides[1], middles[1], across), image)

    grey, mean = image.mean(-1, keepdims=True), image.mean()
    image = grey + (colour > 2 * changes.grey - 1) * (1 + _SATURATION * saturation) * (image - grey)
    image = mean + (1 + _CONTRAST * contrast) * (image - mean) + _BRIGHTNESS * brightness
    in_rows, in_columns = (
        jnp.abs(jnp.linspace(-1, 1, side) - middle) < changes.cutout
        for side, middle in zip(sides, box, strict=True)
    )
    return jnp.where(in_rows[:, None, None] & in_columns[None, :, None], mean, image)


def _resampling(side: int, middle: jax.Array, zoom: jax.Array) -> jax.Array:
    """[side, side] linear weights for a window of an axis from −1 to 1, with reflected edges."""
    pixels = np.arange(side, dtype=np.float32)
    wanted = middle + zoom * ((2 * pixels + 1) / side - 1)
    wanted = jnp.where(abs(wanted) > 1, 2 * jnp.sign(wanted) - wanted, wanted)
    positions = jnp.clip(((wanted + 1) * side - 1) / 2, 0, side - 1)
    return jax.nn.relu(1 - abs(positions[:, None] - pixels[None]))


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
