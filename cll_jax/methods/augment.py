"""Random views of one `[height, width, channels]` image with values from 0 to 1.

They use AutoAugment's operations as Pillow defines them, but in JAX so that they run on the device.
Each takes a strength from −1 to 1, whose sign an operation without a direction ignores.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

__all__ = ["plain", "strong", "weak"]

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

# AutoAugment's CIFAR-10 policy (Cubuk et al. 2019). Each entry is a pair of steps, and a step is an
# operation, the probability that it is applied, and its level from 0 to 9.
POLICY = (
    (("invert", 0.1, 0), ("contrast", 0.2, 6)),
    (("rotate", 0.7, 2), ("translate_x", 0.3, 9)),
    (("sharpness", 0.8, 1), ("sharpness", 0.9, 3)),
    (("shear_y", 0.5, 8), ("translate_y", 0.7, 9)),
    (("autocontrast", 0.5, 0), ("equalize", 0.9, 0)),
    (("shear_y", 0.2, 7), ("posterize", 0.3, 7)),
    (("colour", 0.4, 3), ("brightness", 0.6, 7)),
    (("sharpness", 0.3, 9), ("brightness", 0.7, 9)),
    (("equalize", 0.6, 0), ("equalize", 0.5, 0)),
    (("contrast", 0.6, 7), ("sharpness", 0.6, 5)),
    (("colour", 0.7, 7), ("translate_x", 0.5, 8)),
    (("equalize", 0.3, 0), ("autocontrast", 0.4, 0)),
    (("translate_y", 0.4, 3), ("sharpness", 0.2, 6)),
    (("brightness", 0.9, 6), ("colour", 0.2, 8)),
    (("solarize", 0.5, 2), ("invert", 0.0, 0)),
    (("equalize", 0.2, 0), ("autocontrast", 0.6, 0)),
    (("equalize", 0.2, 0), ("equalize", 0.6, 0)),
    (("colour", 0.9, 9), ("equalize", 0.6, 0)),
    (("autocontrast", 0.8, 0), ("solarize", 0.2, 8)),
    (("brightness", 0.1, 3), ("colour", 0.7, 0)),
    (("solarize", 0.4, 5), ("autocontrast", 0.9, 0)),
    (("translate_y", 0.9, 9), ("translate_y", 0.7, 9)),
    (("autocontrast", 0.9, 0), ("solarize", 0.8, 3)),
    (("equalize", 0.8, 0), ("invert", 0.1, 0)),
    (("translate_y", 0.7, 9), ("autocontrast", 0.9, 0)),
)
_MAX_LEVEL = 9
# The policy as numbers, with each operation's index in place of its name.
_POLICY_TABLE = np.array(
    [[(list(OPERATIONS).index(name), *rest) for name, *rest in pair] for pair in POLICY], np.float32
)


def plain(key: jax.Array, image: jax.Array) -> jax.Array:
    """Leaves the image as it is.

    Args:
        key: A key of `jax.random`.
        image: `[height, width, channels]` values from 0 to 1.

    Returns:
        An image of the same shape.

    Examples:
        >>> import jax
        >>> import cll_jax
        >>> cll_jax.augment.plain(jax.random.key(0), jax.numpy.ones((8, 8, 1))).shape
        (8, 8, 1)
    """
    return image


def weak(key: jax.Array, image: jax.Array) -> jax.Array:
    """Shifts by up to an eighth of the side (4 of 32 pixels), with reflected edges, and may flip.

    Grey images are not flipped, since a mirrored character is another character.

    Args:
        key: A key of `jax.random`.
        image: `[height, width, channels]` values from 0 to 1.

    Returns:
        An image of the same shape.

    Examples:
        >>> import jax
        >>> import cll_jax
        >>> cll_jax.augment.weak(jax.random.key(0), jax.numpy.ones((8, 8, 1))).shape
        (8, 8, 1)
    """
    *sides, channels = image.shape
    shift_key, flip_key = jax.random.split(key)
    reach = min(sides) // 8
    padded = jnp.pad(image, ((reach, reach), (reach, reach), (0, 0)), mode="reflect")
    top, left = jax.random.randint(shift_key, (2,), 0, 2 * reach + 1)
    image = lax.dynamic_slice(padded, (top, left, jnp.zeros_like(top)), image.shape)
    if channels == 1:
        return image
    return jnp.where(jax.random.bernoulli(flip_key), image[:, ::-1], image)


def strong(key: jax.Array, image: jax.Array) -> jax.Array:
    """Applies `weak`, `cutout` and, to colour images, `autoaugment`, a policy for photographs.

    Args:
        key: A key of `jax.random`.
        image: `[height, width, channels]` values from 0 to 1.

    Returns:
        An image of the same shape.

    Examples:
        >>> import jax
        >>> import cll_jax
        >>> cll_jax.augment.strong(jax.random.key(0), jax.numpy.ones((8, 8, 1))).shape
        (8, 8, 1)
    """
    changes = (weak, cutout) if image.shape[-1] == 1 else (weak, cutout, autoaugment)
    for change_key, change in zip(jax.random.split(key, len(changes)), changes, strict=True):
        image = change(change_key, image)
    return image


def cutout(key: jax.Array, image: jax.Array) -> jax.Array:
    """Blanks a box of half the side (16 of 32 pixels) around a random pixel."""
    inside = []
    for axis_key, side in zip(jax.random.split(key), image.shape[:2], strict=True):
        offset = jnp.arange(side) - jax.random.randint(axis_key, (), 0, side)
        inside.append((-(side // 4) <= offset) & (offset < side // 4))
    return jnp.where(inside[0][:, None, None] & inside[1][None, :, None], 0, image)


def autoaugment(key: jax.Array, image: jax.Array) -> jax.Array:
    """Applies one random pair of the policy, each operation in a random direction."""
    pair_key, draw_key = jax.random.split(key)
    pair = jnp.asarray(_POLICY_TABLE)[jax.random.randint(pair_key, (), 0, len(POLICY))]
    branches = [*OPERATIONS.values(), lambda image, strength: image]

    def apply(image: jax.Array, step: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, None]:
        (operation, probability, level), (apply_draw, direction_draw) = step
        # The last branch leaves the image as it is.
        branch = jnp.where(apply_draw < probability, operation.astype(int), len(OPERATIONS))
        strength = jnp.where(direction_draw < 0.5, -1, 1) * level / _MAX_LEVEL
        return lax.switch(branch, branches, image, strength), None

    return lax.scan(apply, image, (pair, jax.random.uniform(draw_key, (2, 2))))[0]
