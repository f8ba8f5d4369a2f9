"""A convolution that stays fast on a CPU. An accelerator keeps XLA's own.

Inside a compiled loop, XLA's CPU gradient of a convolution is about twelve times slower than
outside. Here the input's gradient is a forward convolution and the kernel's is a matrix product,
over a few images at a time so that their patches stay in the cache. The commonest layer, a padded
3 × 3 one, also halves its multiplications by Winograd's method.

There, four rows of outputs need six rows of inputs d and the kernel's three rows g:

    outputs = Aᵀ[(G·g) ⋆ (Bᵀ·d)]

Here ⋆ convolves each of the six mixed rows with its own mixed row of the kernel, so six such
products do the work of twelve. See Lavin and Gray (CVPR 2016), arXiv:1509.09308.
"""

import contextlib
import contextvars
import math
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from cll_jax.models.products import may_round, rounded

Strides = tuple[int, int]
Padding = tuple[tuple[int, int], ...]
Pair = tuple[jax.Array, jax.Array]

# Images are [n, height, width, channels] and kernels [rows, columns, in, out], as in Flax.
CHANNELS_LAST = lax.ConvDimensionNumbers((0, 3, 1, 2), (3, 2, 0, 1), (0, 3, 1, 2))
# The patches of so many pixels stay in the cache.
_PIXELS_PER_GROUP = 1024
# With fewer channels, mixing the rows costs more than Winograd's method saves.
_WINOGRAD_CHANNELS = 16

_is_plain = contextvars.ContextVar("is_plain", default=False)

_WINOGRAD_ROWS = 4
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


@contextlib.contextmanager
def plain_forms() -> Iterator[None]:
    """Has convolutions and pooling traced as XLA's own, which other runtimes have too."""
    token = _is_plain.set(True)
    try:
        yield
    finally:
        _is_plain.reset(token)


def takes_cpu_forms() -> bool:
    """Whether to use the forms that are faster on a CPU."""
    return jax.default_backend() == "cpu" and not _is_plain.get()


def conv_general_dilated(
    images: jax.Array,
    kernel: jax.Array,
    strides: Sequence[int],
    padding: str | Sequence[tuple[int, int]],
    bfloat16: bool = False,
    **options: Any,
) -> jax.Array:
    """Stands in for `lax.conv_general_dilated`, with the fast forms where they apply.

    With `bfloat16`, an accelerator convolves in that type, and the result is float32 again. A CPU
    ignores it, since XLA's convolution is slower there in bfloat16.
    """
    on_cpu = takes_cpu_forms()
    if bfloat16 and not on_cpu and may_round(images, kernel, options):
        # JAX cannot differentiate a convolution whose result is wider than its operands.
        images, kernel = rounded(images, kernel)
        narrow = lax.conv_general_dilated(images, kernel, strides, padding, **options)
        return narrow.astype(jnp.float32)
    dilations = (*(options.get("lhs_dilation") or ()), *(options.get("rhs_dilation") or ()))
    if (
        not on_cpu
        or options.get("dimension_numbers") != CHANNELS_LAST
        or options.get("feature_group_count", 1) != 1
        or any(dilation != 1 for dilation in dilations)
    ):
        return lax.conv_general_dilated(images, kernel, strides, padding, **options)
    if isinstance(padding, str):
        padding = lax.padtype_to_pads(images.shape[1:3], kernel.shape[:2], strides, padding)
    pads = tuple((int(low), int(high)) for low, high in padding)
    if (
        (kernel.shape[:2], tuple(strides), pads) == ((3, 3), (1, 1), ((1, 1), (1, 1)))
        and min(kernel.shape[2:]) >= _WINOGRAD_CHANNELS
        and images.shape[1] >= _WINOGRAD_ROWS
        # The mixed rows nearly cancel, which a narrower type could not bear.
        and images.dtype.itemsize >= 4
    ):
        return _winograd_convolve(images, kernel)
    return _convolve(images, kernel, (strides[0], strides[1]), pads)


def in_groups(images: jax.Array, pixels: int = _PIXELS_PER_GROUP) -> jax.Array:
    """Cuts a batch evenly into `[groups, size, ...]`, with up to so many pixels in a group."""
    count, height, width, _ = images.shape
    limit = max(1, pixels // (height * width))
    size = max(size for size in range(1, limit + 1) if count % size == 0)
    return images.reshape(count // size, size, *images.shape[1:])


def has_small_patches(kernel: jax.Array) -> bool:
    """Whether all the patches take no more memory than the result, as in a first layer."""
    return math.prod(kernel.shape[:3]) <= kernel.shape[3]


def patches_of(
    images: jax.Array, window: tuple[int, ...], strides: Strides, padding: Padding
) -> jax.Array:
    """The values in each place of a sliding window, as `[places, rows · columns · channels]`."""
    views = window_views(jnp.pad(images, ((0, 0), *padding, (0, 0))), window, strides)
    return jnp.concatenate(views, -1).reshape(-1, len(views) * images.shape[3])


def window_views(images: jax.Array, window: tuple[int, ...], strides: Strides) -> list[jax.Array]:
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


@jax.custom_vjp
def _winograd_convolve(images: jax.Array, kernel: jax.Array) -> jax.Array:
    mixed = _mixed_kernel(kernel)

    def convolve_group(group: jax.Array) -> jax.Array:
        return _mixed_outputs(_mixed_patches(group), mixed, group.shape)

    return lax.map(convolve_group, in_groups(images)).reshape(*images.shape[:3], kernel.shape[3])


def _winograd_backward(saved: Pair, cotangent: jax.Array) -> Pair:
    # The images' gradient is the cotangent's convolution with the mirrored kernel. That is linear
    # in the kernel, so the same patches give the kernel's gradient, with the images as cotangent.
    images, kernel = saved
    mixed = _mixed_kernel(_mirrored(kernel))

    def add_group(total: jax.Array, group: Pair) -> Pair:
        images, cotangent = group
        patches = _mixed_patches(cotangent)
        total += _mixed_kernel_gradient(patches, images)
        return total, _mixed_outputs(patches, mixed, cotangent.shape)

    groups = in_groups(images), in_groups(cotangent)
    total, by_images = lax.scan(add_group, jnp.zeros_like(mixed.mT), groups)
    return by_images.reshape(images.shape), _unmixed_gradient(total)[::-1, ::-1]


_winograd_convolve.defvjp(lambda *pair: (_winograd_convolve(*pair), pair), _winograd_backward)


def _xla_convolve(
    images: jax.Array, kernel: jax.Array, strides: Strides, padding: Padding
) -> jax.Array:
    return lax.conv_general_dilated(
        images, kernel, strides, padding, dimension_numbers=CHANNELS_LAST
    )


def _outputs(images: jax.Array, kernel: jax.Array, strides: Strides, padding: Padding) -> jax.Array:
    rows, columns, channels, outputs = kernel.shape
    pair_up = (images.shape[2] + sum(padding[1])) % 2 == 0 and columns % 2 == 1
    if not (pair_up and strides == (1, 1) and has_small_patches(kernel)):
        return _xla_convolve(images, kernel, strides, padding)
    # XLA is slow on so few channels, so two neighbouring pixels are taken as one.
    padded = jnp.pad(images, ((0, 0), *padding, (0, 0)))
    shifted = [jnp.pad(kernel, ((0, 0), (j, 1 - j), (0, 0), (0, 0))) for j in (0, 1)]
    paired = jnp.concatenate(shifted, -1).reshape(rows, -1, 2 * channels, 2 * outputs)
    pairs = padded.reshape(*padded.shape[:2], -1, 2 * channels)
    result = _xla_convolve(pairs, paired, strides, ((0, 0), (0, 0)))
    return result.reshape(*result.shape[:2], -1, outputs)


def _forward(
    images: jax.Array, kernel: jax.Array, strides: Strides, padding: Padding
) -> tuple[jax.Array, Pair]:
    return _outputs(images, kernel, strides, padding), (images, kernel)


def _backward(strides: Strides, padding: Padding, saved: Pair, cotangent: jax.Array) -> Pair:
    operands = *saved, cotangent, strides, padding
    return _images_gradient(*operands), _kernel_gradient(*operands)


_convolve = jax.custom_vjp(_outputs, nondiff_argnums=(2, 3))
_convolve.defvjp(_forward, _backward)


def _images_gradient(
    images: jax.Array, kernel: jax.Array, cotangent: jax.Array, strides: Strides, padding: Padding
) -> jax.Array:
    """Convolves the cotangent, spread out by the strides, with the mirrored kernel."""
    gaps = [(0, 0, 0), (0, 0, strides[0] - 1), (0, 0, strides[1] - 1), (0, 0, 0)]
    spread = lax.pad(cotangent, jnp.zeros((), cotangent.dtype), gaps)
    pads = tuple(
        (kernel.shape[axis] - 1 - low, images.shape[axis + 1] - spread.shape[axis + 1] + low)
        for axis, (low, _) in enumerate(padding)
    )
    return _xla_convolve(spread, _mirrored(kernel), (1, 1), pads)


def _kernel_gradient(
    images: jax.Array, kernel: jax.Array, cotangent: jax.Array, strides: Strides, padding: Padding
) -> jax.Array:
    """Multiplies the images' patches by the cotangent."""
    window, outputs = kernel.shape[:2], kernel.shape[3]
    if has_small_patches(kernel):
        # With so few channels, patches are copied much faster as whole lines of one channel.
        planes = jnp.pad(images.transpose(3, 0, 1, 2), ((0, 0), (0, 0), *padding))
        views = window_views(planes.reshape(-1, *planes.shape[2:], 1), window, strides)
        lines = jnp.concatenate([view.reshape(len(planes), -1, view.shape[2]) for view in views])
        product = lines.reshape(len(lines), -1) @ cotangent.reshape(-1, outputs)
        return product.reshape(kernel.shape)

    def add_group(total: jax.Array, group: Pair) -> tuple[jax.Array, None]:
        images, cotangent = group
        patches = patches_of(images, window, strides, padding)
        return total + cotangent.reshape(-1, outputs).T @ patches, None

    cotangents = in_groups(cotangent)
    groups = images.reshape(*cotangents.shape[:2], *images.shape[1:]), cotangents
    total, _ = lax.scan(add_group, jnp.zeros_like(kernel.reshape(-1, outputs).T), groups)
    return total.T.reshape(kernel.shape)


def _mirrored(kernel: jax.Array) -> jax.Array:
    return kernel[::-1, ::-1].swapaxes(2, 3)


def _mixed_kernel(kernel: jax.Array) -> jax.Array:
    """G·g as `[6, 3 · in, out]`, for a `[3, 3, in, out]` kernel."""
    return _mixed_by_product(_MIX_KERNEL, kernel).reshape(6, -1, kernel.shape[3])


def _unmixed_gradient(gradient: jax.Array) -> jax.Array:
    """The kernel's `[3, 3, out, in]` gradient from sums of `mixed_kernel_gradient`."""
    rows = _mixed_by_product(_MIX_KERNEL.T, gradient)
    return rows.reshape(3, gradient.shape[1], 3, -1).swapaxes(1, 2)


def _mixed_patches(images: jax.Array) -> jax.Array:
    """Bᵀ·d with each pixel beside its two neighbours, as `[6, n · tiles · width, 3 · in]`."""
    count, height, width, channels = images.shape
    padded = jnp.pad(images, ((0, 0), (1, 1 + -height % _WINOGRAD_ROWS), (1, 1), (0, 0)))
    rows = padded.reshape(count, padded.shape[1], -1)
    mixed = _mix(
        _MIX_INPUTS, [rows[:, first : first + height : _WINOGRAD_ROWS] for first in range(6)], 0
    )
    mixed = mixed.reshape(6, -1, width + 2, channels)
    patches = jnp.concatenate([mixed[:, :, first : first + width] for first in range(3)], -1)
    return patches.reshape(6, -1, 3 * channels)


def _mixed_outputs(patches: jax.Array, kernel: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    """The convolution of images of this shape, from `mixed_patches` and `mixed_kernel`."""
    count, height, width, _ = shape
    products = (patches @ kernel).reshape(6, -1, width * kernel.shape[2])
    rows = _mix(_MIX_OUTPUTS, list(products), 1)
    return rows.reshape(count, -1, width, kernel.shape[2])[:, :height]


def _mixed_kernel_gradient(patches: jax.Array, cotangent: jax.Array) -> jax.Array:
    """The gradient of `outputs` in its kernel, transposed to `[6, out, 3 · in]`."""
    _, height, width, channels = cotangent.shape
    padded = jnp.pad(cotangent, ((0, 0), (0, -height % _WINOGRAD_ROWS), (0, 0), (0, 0)))
    rows = padded.reshape(-1, _WINOGRAD_ROWS, width * channels).swapaxes(0, 1)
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
