"""A convolution whose gradient stays fast on a CPU.

Inside a compiled loop, XLA's CPU gradient of a convolution is about twelve times slower than
outside. Here the input's gradient is a plain forward convolution and the kernel's is a matrix
product over a few images at a time, so that the patches stay in the cache. A first layer, on
whose few channels XLA's convolution is slow, is one matrix product each way.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from cll_jax.models.products import may_round, rounded, transposed_product

Strides = tuple[int, int]
Padding = tuple[tuple[int, int], ...]

# Images are [n, height, width, channels] and kernels [rows, columns, in, out], as in Flax.
CHANNELS_LAST = lax.ConvDimensionNumbers((0, 3, 1, 2), (3, 2, 0, 1), (0, 3, 1, 2))
# The most output pixels that the matrix product of a group of images covers.
_POSITIONS_PER_PRODUCT = 1024


def conv_general_dilated(
    images: jax.Array,
    kernel: jax.Array,
    strides: Sequence[int],
    padding: str | Sequence[tuple[int, int]],
    bfloat16: bool = False,
    **options: Any,
) -> jax.Array:
    """Stands in for `lax.conv_general_dilated`, with the fast gradient where that applies.

    With `bfloat16`, float32 operands are rounded to that type, and the result is float32 again.
    """
    bfloat16 = bfloat16 and may_round(images, kernel, options)
    dilations = (*(options.get("lhs_dilation") or ()), *(options.get("rhs_dilation") or ()))
    if (
        jax.default_backend() != "cpu"
        or options.get("dimension_numbers") != CHANNELS_LAST
        or options.get("feature_group_count", 1) != 1
        or any(dilation != 1 for dilation in dilations)
    ):
        if not bfloat16:
            return lax.conv_general_dilated(images, kernel, strides, padding, **options)
        # JAX cannot differentiate a convolution whose result is wider than its operands.
        images, kernel = rounded(images, kernel)
        narrow = lax.conv_general_dilated(images, kernel, strides, padding, **options)
        return narrow.astype(jnp.float32)
    if isinstance(padding, str):
        padding = lax.padtype_to_pads(images.shape[1:3], kernel.shape[:2], strides, padding)
    pads = tuple((int(low), int(high)) for low, high in padding)
    return convolve(images, kernel, (strides[0], strides[1]), pads, bfloat16)


def _xla_convolve(
    images: jax.Array, kernel: jax.Array, strides: Strides, padding: Padding, dtype: jnp.dtype
) -> jax.Array:
    return lax.conv_general_dilated(
        images,
        kernel,
        strides,
        padding,
        dimension_numbers=CHANNELS_LAST,
        preferred_element_type=dtype,
    )


@functools.partial(jax.custom_vjp, nondiff_argnums=(2, 3, 4))
def convolve(
    images: jax.Array, kernel: jax.Array, strides: Strides, padding: Padding, bfloat16: bool
) -> jax.Array:
    """Convolves `[n, height, width, in]` images with a `[rows, columns, in, out]` kernel."""
    return _forward(images, kernel, strides, padding, bfloat16)[0]


def _forward(
    images: jax.Array, kernel: jax.Array, strides: Strides, padding: Padding, bfloat16: bool
) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
    dtype = images.dtype
    if bfloat16:
        images, kernel = rounded(images, kernel)
    if not has_small_patches(kernel):
        return _xla_convolve(images, kernel, strides, padding, dtype), (images, kernel)
    # So thin a product gains nothing from bfloat16 instructions.
    patches = patches_first(images.astype(dtype), kernel, strides, padding)
    weights = kernel.astype(dtype).reshape(len(patches), -1)
    outputs = patches.reshape(len(patches), -1).T @ weights
    return outputs.reshape(*patches.shape[1:], kernel.shape[3]), (images, kernel)


def has_small_patches(kernel: jax.Array) -> bool:
    """Whether all the patches take no more memory than the result, as in a first layer."""
    return math.prod(kernel.shape[:3]) <= kernel.shape[3]


def patches_first(
    images: jax.Array, kernel: jax.Array, strides: Strides, padding: Padding
) -> jax.Array:
    """Returns `[rows · columns · in, n, height, width]`, which copies whole lines of pixels."""
    edges = [(low, high, 0) for low, high in ((0, 0), (0, 0), *padding)]
    planes = lax.pad(images.transpose(3, 0, 1, 2), jnp.zeros((), images.dtype), edges)
    flat = planes.reshape(-1, *planes.shape[2:], 1)
    views = window_views(flat, (kernel.shape[0], kernel.shape[1]), strides)
    return jnp.concatenate([view.reshape(*planes.shape[:2], *view.shape[1:3]) for view in views])


def _backward(
    strides: Strides,
    padding: Padding,
    bfloat16: bool,
    saved: tuple[jax.Array, jax.Array],
    cotangent: jax.Array,
) -> tuple[jax.Array, jax.Array]:
    images, kernel = saved
    operands = images, kernel, cotangent.astype(images.dtype)
    return (
        _images_gradient(*operands, strides, padding, cotangent.dtype),
        _kernel_gradient(*operands, strides, padding, cotangent.dtype),
    )


convolve.defvjp(_forward, _backward)


def _images_gradient(
    images: jax.Array,
    kernel: jax.Array,
    cotangent: jax.Array,
    strides: Strides,
    padding: Padding,
    dtype: jnp.dtype,
) -> jax.Array:
    """Convolves the cotangent, spread out by the strides, with the mirrored kernel."""
    gaps = [(0, 0, 0), (0, 0, strides[0] - 1), (0, 0, strides[1] - 1), (0, 0, 0)]
    spread = lax.pad(cotangent, jnp.zeros((), cotangent.dtype), gaps)
    pads = tuple(
        (kernel.shape[axis] - 1 - low, images.shape[axis + 1] - spread.shape[axis + 1] + low)
        for axis, (low, _) in enumerate(padding)
    )
    return _xla_convolve(spread, kernel[::-1, ::-1].swapaxes(2, 3), (1, 1), pads, dtype)


def _kernel_gradient(
    images: jax.Array,
    kernel: jax.Array,
    cotangent: jax.Array,
    strides: Strides,
    padding: Padding,
    dtype: jnp.dtype,
) -> jax.Array:
    """Multiplies the images' patches by the cotangent, summing over a few images at a time."""
    if has_small_patches(kernel):
        patches = patches_first(images.astype(dtype), kernel, strides, padding)
        pixels = _side_by_side([cotangent.astype(dtype)])
        return (patches.reshape(len(patches), -1) @ pixels).reshape(kernel.shape)
    count, height, width, _ = cotangent.shape
    rows, columns, channels_in, channels_out = kernel.shape
    # Shifting the cotangent by rows and the images by columns copies 3 + 3 values where full
    # patches copy 9. That pays unless the images have far fewer channels than the cotangent.
    shift_both = strides == (1, 1) and 2 * channels_in >= channels_out

    def product(images: jax.Array, cotangent: jax.Array) -> jax.Array:
        if shift_both:
            padded = jnp.pad(images, ((0, 0), (0, 0), padding[1], (0, 0)))
            left = [padded[:, :, j : j + width] for j in range(columns)]
            padded = jnp.pad(cotangent, ((0, 0), (rows - 1, rows - 1), (0, 0), (0, 0)))
            top = rows - 1 + padding[0][0]
            right = [padded[:, top - i : top - i + images.shape[1]] for i in range(rows)]
            blocks = transposed_product(_side_by_side(left), _side_by_side(right))
            return blocks.reshape(columns, channels_in, rows, channels_out).transpose(2, 0, 1, 3)
        padded = jnp.pad(images, ((0, 0), *padding, (0, 0)))
        patches = window_views(padded, (rows, columns), strides)
        blocks = transposed_product(_side_by_side(patches), _side_by_side([cotangent]))
        return blocks.reshape(kernel.shape)

    size = group_size(count, height, width)

    def add_group(index: jax.Array, total: jax.Array) -> jax.Array:
        group = (lax.dynamic_slice_in_dim(each, index * size, size) for each in (images, cotangent))
        return total + product(*group).astype(dtype)

    return lax.fori_loop(0, count // size, add_group, jnp.zeros(kernel.shape, dtype))


def group_size(count: int, height: int, width: int) -> int:
    """The most images whose work stays in the cache, and that divide a batch of `count` evenly."""
    limit = max(1, _POSITIONS_PER_PRODUCT // (height * width))
    return max(size for size in range(1, limit + 1) if count % size == 0)


def window_views(images: jax.Array, window: tuple[int, int], strides: Strides) -> list[jax.Array]:
    """Returns, for each offset in a sliding window, the values that all the windows have there.

    The offsets go row by row.
    """
    count, height, width, channels = images.shape
    return [
        lax.slice(
            images,
            (0, i, j, 0),
            (count, height - window[0] + i + 1, width - window[1] + j + 1, channels),
            (1, *strides, 1),
        )
        for i in range(window[0])
        for j in range(window[1])
    ]


def _side_by_side(arrays: list[jax.Array]) -> jax.Array:
    """Joins the arrays' channels, and returns a matrix with one row for each pixel."""
    joined = jnp.concatenate(arrays, axis=-1)
    return joined.reshape(-1, joined.shape[-1])
