"""AutoAugment's operations, as Pillow defines them, but in JAX so that they run on the device.

Each takes one `[height, width, channels]` image with values from 0 to 1, and a strength from −1 to
1. An operation that has no direction ignores the strength's sign.
"""

import jax
import jax.numpy as jnp

# These are the effects at a strength of 1. The shift is a share of the image's side.
_MAX_SHEAR = 0.3
_MAX_SHIFT = 150 / 331
_MAX_ANGLE = jnp.pi / 6
_MAX_BLEND = 0.9


def invert(image: jax.Array, strength: jax.Array) -> jax.Array:
    """Gives the negative."""
    return 1 - image


def solarize(image: jax.Array, strength: jax.Array) -> jax.Array:
    """Inverts the brightest values; a greater strength reaches darker ones."""
    return jnp.where(image >= 1 - jnp.abs(strength), 1 - image, image)


def posterize(image: jax.Array, strength: jax.Array) -> jax.Array:
    """Drops up to four of the eight bits of each value."""
    dropped_bits = jnp.round(4 * jnp.abs(strength)).astype(jnp.int32)
    return (_levels(image) >> dropped_bits << dropped_bits).astype(image.dtype) / 255


def autocontrast(image: jax.Array, strength: jax.Array) -> jax.Array:
    """Stretches each channel to the whole range."""
    low, high = image.min((0, 1), keepdims=True), image.max((0, 1), keepdims=True)
    return jnp.where(high > low, (image - low) / jnp.maximum(high - low, 1e-6), image)


def equalize(image: jax.Array, strength: jax.Array) -> jax.Array:
    """Flattens each channel's histogram."""

    def equalize_channel(levels: jax.Array) -> jax.Array:
        counts = jnp.bincount(levels.ravel(), length=256)
        step = (levels.size - counts[levels.max()]) // 255
        table = (jnp.cumsum(counts) - counts + step // 2) // jnp.maximum(step, 1)
        return jnp.where(step > 0, jnp.minimum(table, 255)[levels], levels)

    return jax.vmap(equalize_channel, -1, -1)(_levels(image)).astype(image.dtype) / 255


def brightness(image: jax.Array, strength: jax.Array) -> jax.Array:
    """Moves the image away from black, or towards it."""
    return _away_from(jnp.zeros(()), image, strength)


def colour(image: jax.Array, strength: jax.Array) -> jax.Array:
    """Moves each pixel away from its grey, or towards it."""
    return _away_from(_grey(image), image, strength)


def contrast(image: jax.Array, strength: jax.Array) -> jax.Array:
    """Moves the image away from its mean grey, or towards it."""
    return _away_from(_grey(image).mean(), image, strength)


def sharpness(image: jax.Array, strength: jax.Array) -> jax.Array:
    """Moves the image away from a smoothed copy, or towards it. The border stays."""
    rows = image[:-2] + image[1:-1] + image[2:]
    smooth = (rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:] + 4 * image[1:-1, 1:-1]) / 13
    return _away_from(image.at[1:-1, 1:-1].set(smooth), image, strength)


def rotate(image: jax.Array, strength: jax.Array) -> jax.Array:
    """Turns the image about its middle."""
    cos, sin = jnp.cos(_MAX_ANGLE * strength), jnp.sin(_MAX_ANGLE * strength)
    y, x = _pixel_centres(image)
    middle_y, middle_x = image.shape[0] / 2, image.shape[1] / 2
    y, x = y - middle_y, x - middle_x
    return _sample(image, middle_y + sin * x + cos * y, middle_x + cos * x - sin * y)


def shear_y(image: jax.Array, strength: jax.Array) -> jax.Array:
    """Slides each column up or down, in proportion to its distance from the left edge."""
    y, x = _pixel_centres(image)
    return _sample(image, y + _MAX_SHEAR * strength * x, x)


def translate_x(image: jax.Array, strength: jax.Array) -> jax.Array:
    """Shifts the image sideways."""
    y, x = _pixel_centres(image)
    return _sample(image, y, x + _MAX_SHIFT * image.shape[1] * strength)


def translate_y(image: jax.Array, strength: jax.Array) -> jax.Array:
    """Shifts the image up or down."""
    y, x = _pixel_centres(image)
    return _sample(image, y + _MAX_SHIFT * image.shape[0] * strength, x)


def _levels(image: jax.Array) -> jax.Array:
    return jnp.round(255 * image).astype(jnp.int32)


def _grey(image: jax.Array) -> jax.Array:
    if image.shape[-1] != 3:
        return image.mean(-1, keepdims=True)
    return 0.299 * image[..., :1] + 0.587 * image[..., 1:2] + 0.114 * image[..., 2:]


def _away_from(base: jax.Array, image: jax.Array, strength: jax.Array) -> jax.Array:
    return jnp.clip(image + _MAX_BLEND * strength * (image - base), 0, 1)


def _pixel_centres(image: jax.Array) -> tuple[jax.Array, jax.Array]:
    y, x = jnp.indices(image.shape[:2]) + 0.5
    return y, x


def _sample(image: jax.Array, y: jax.Array, x: jax.Array) -> jax.Array:
    """Returns the nearest pixel at each position, and black outside the image."""
    rows, columns = jnp.floor(y).astype(int), jnp.floor(x).astype(int)
    return image.at[rows, columns].get(mode="fill", fill_value=0, wrap_negative_indices=False)


OPERATIONS = {
    operation.__name__: operation
    for operation in (
        *(invert, solarize, posterize, autocontrast, equalize),
        *(brightness, colour, contrast, sharpness),
        *(rotate, shear_y, translate_x, translate_y),
    )
}
