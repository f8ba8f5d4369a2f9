"""Random views of one `[height, width, channels]` image with values from 0 to 1."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from cll_jax.methods.image_operations import OPERATIONS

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


def weak(key: jax.Array, image: jax.Array) -> jax.Array:
    """Shifts by up to an eighth of the side (4 of 32 pixels), with reflected edges, and may flip.

    Grey images are not flipped, since a mirrored character is another character.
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
    """Applies `weak`, `cutout` and, to colour images, `autoaugment`, a policy for photographs."""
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
