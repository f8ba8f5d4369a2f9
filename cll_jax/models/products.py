"""Matrix products whose operands are rounded to bfloat16, and whose sums are taken in float32.

XLA's CPU product uses the processor's bfloat16 instructions only if the left operand is stored row
by row. Autodiff would transpose it for a kernel's gradient, so that gradient is written out here.
"""

import functools
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

# On a CPU, a product with a shorter side than this saves less than rounding its operands costs.
_SHORTEST_SIDE = 64


def device_has_bfloat16() -> bool:
    """Whether JAX's device has instructions for these products. Any other would be slower."""
    device = jax.local_devices()[0]
    if device.platform != "cpu":
        # NVIDIA's have had them since compute capability 8.
        return not getattr(device, "compute_capability", "").startswith(("5.", "6.", "7."))
    described = Path("/proc/cpuinfo")
    return described.exists() and "avx512_bf16" in described.read_text().split()


def may_round(left: jax.Array, right: jax.Array, options: dict[str, Any]) -> bool:
    """Whether a layer has left its product's type and precision at their defaults."""
    chosen = options.get("precision") or options.get("preferred_element_type")
    return left.dtype == right.dtype == jnp.float32 and not chosen


def bfloat16_dot_general(
    x: jax.Array, kernel: jax.Array, dimensions: lax.DotDimensionNumbers, **options: Any
) -> jax.Array:
    """Stands in for `lax.dot_general` in a dense layer. It takes and gives float32."""
    sides = (x.size // x.shape[-1], *kernel.shape)
    is_thin = jax.default_backend() == "cpu" and min(sides) < _SHORTEST_SIDE
    if is_thin or not may_round(x, kernel, options):
        return lax.dot_general(x, kernel, dimensions, **options)
    (x_axes, kernel_axes), (batch_axes, _) = dimensions
    if kernel.ndim != 2 or tuple(x_axes) != (x.ndim - 1,) or batch_axes:
        x, kernel = rounded(x, kernel)
        return lax.dot_general(x, kernel, dimensions, preferred_element_type=jnp.float32)
    outputs = _dense(x.reshape(-1, x.shape[-1]), kernel, kernel_axes[0])
    return outputs.reshape(*x.shape[:-1], -1)


def rounded(*arrays: jax.Array) -> tuple[jax.Array, ...]:
    """The arrays in bfloat16."""
    return tuple(array.astype(jnp.bfloat16) for array in arrays)


def _transposed_product(left: jax.Array, right: jax.Array) -> jax.Array:
    """leftᵀ·right for two matrices."""
    if jax.default_backend() != "cpu":
        return _product(left.T, right, 0)
    # Only a flat array makes XLA really move the values, and not just relabel the axes.
    moved = lax.optimization_barrier(left.T.ravel())
    return _product(moved.reshape(left.shape[::-1]), right, 0)


def _product(left: jax.Array, right: jax.Array, axis: int) -> jax.Array:
    """Sums over the columns of `left` and one axis of `right`."""
    dimensions = (((1,), (axis,)), ((), ()))
    return lax.dot_general(left, right, dimensions, preferred_element_type=jnp.float32)


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def _dense(x: jax.Array, kernel: jax.Array, input_axis: int) -> jax.Array:
    """Multiplies `[rows, in]` by an `[in, out]` kernel, or by `[out, in]` if `input_axis` is 1."""
    return _forward(x, kernel, input_axis)[0]


def _forward(
    x: jax.Array, kernel: jax.Array, input_axis: int
) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
    x, kernel = rounded(x, kernel)
    return _product(x, kernel, input_axis), (x, kernel)


def _backward(
    input_axis: int, saved: tuple[jax.Array, jax.Array], cotangent: jax.Array
) -> tuple[jax.Array, jax.Array]:
    x, kernel = saved
    (cotangent,) = rounded(cotangent)
    left, right = (cotangent, x) if input_axis else (x, cotangent)
    return _product(cotangent, kernel, 1 - input_axis), _transposed_product(left, right)


_dense.defvjp(_forward, _backward)
