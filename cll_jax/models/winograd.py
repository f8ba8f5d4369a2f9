"""A padded 3 × 3 convolution in half the multiplications, by Winograd's F(4, 3) down the rows.

Four rows of outputs need six rows of inputs d and the kernel's three rows g:

    outputs = Aᵀ[(G·g) ⋆ (Bᵀ·d)]

Here ⋆ convolves each of the six mixed rows with its own mixed row of the kernel, so six such
products do the work of twelve. See Lavin and Gray (CVPR 2016), arXiv:1509.09308.
"""

import jax
import jax.numpy as jnp
import numpy as np

TILE = 4
# These are the paper's Bᵀ, G and Aᵀ.
_MIX_INPUTS = np.array(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)
_MIX_KERNEL = (
    np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
)
_MIX_OUTPUTS = np.array(
    [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]]
)


def mixed_kernel(kernel: jax.Array) -> jax.Array:
    """G·g as `[6, 3 · in, out]`, for a `[3, 3, in, out]` kernel."""
    return _mixed_by_product(_MIX_KERNEL, kernel).reshape(6, -1, kernel.shape[3])


def kernel_gradient(gradient: jax.Array) -> jax.Array:
    """The kernel's `[3, 3, out, in]` gradient from sums of `mixed_kernel_gradient`."""
    rows = _mixed_by_product(_MIX_KERNEL.T, gradient)
    return rows.reshape(3, gradient.shape[1], 3, -1).swapaxes(1, 2)


def mixed_patches(images: jax.Array) -> jax.Array:
    """Bᵀ·d with each pixel beside its two neighbours, as `[6, n · tiles · width, 3 · in]`."""
    count, height, width, channels = images.shape
    padded = jnp.pad(images, ((0, 0), (1, 1 + -height % TILE), (1, 1), (0, 0)))
    rows = padded.reshape(count, padded.shape[1], -1)
    mixed = _mix(_MIX_INPUTS, [rows[:, first : first + height : TILE] for first in range(6)], 0)
    mixed = mixed.reshape(6, -1, width + 2, channels)
    patches = jnp.concatenate([mixed[:, :, first : first + width] for first in range(3)], -1)
    return patches.reshape(6, -1, 3 * channels)


def outputs(patches: jax.Array, kernel: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    """The convolution of images of this shape, from `mixed_patches` and `mixed_kernel`."""
    count, height, width, _ = shape
    products = (patches @ kernel).reshape(6, -1, width * kernel.shape[2])
    rows = _mix(_MIX_OUTPUTS, list(products), 1)
    return rows.reshape(count, -1, width, kernel.shape[2])[:, :height]


def mixed_kernel_gradient(patches: jax.Array, cotangent: jax.Array) -> jax.Array:
    """The gradient of `outputs` in its kernel, transposed to `[6, out, 3 · in]`."""
    _, height, width, channels = cotangent.shape
    padded = jnp.pad(cotangent, ((0, 0), (0, -height % TILE), (0, 0), (0, 0)))
    rows = padded.reshape(-1, TILE, width * channels).swapaxes(0, 1)
    return _mixed_by_product(_MIX_OUTPUTS.T, rows).reshape(6, -1, channels).mT @ patches


def _mixed_by_product(matrix: np.ndarray, rows: jax.Array) -> jax.Array:
    """matrix·rows, flattened. Unlike `_mix`, this reads a transposed or sliced array only once."""
    return matrix.astype(rows.dtype) @ rows.reshape(len(rows), -1)


def _mix(matrix: np.ndarray, rows: list[jax.Array], axis: int) -> jax.Array:
    """matrix·rows along a new axis. As a sum, it is fused with the copying before or after it."""
    others = [other for other in range(rows[0].ndim + 1) if other != axis]
    terms = [
        np.expand_dims(weights, others).astype(row.dtype) * jnp.expand_dims(row, axis)
        for weights, row in zip(matrix.T, rows, strict=True)
    ]
    return sum(terms[1:], terms[0])
