"""Arithmetic that stays right when a probability is exactly 0.

A logit of −inf, or a zero in a transition matrix, makes some losses infinite. Those that have no
weight must not reach the result, but floating point says that 0·inf is NaN, in a value and in a
gradient alike. Here 0·inf is 0. On finite numbers each function is the ordinary operation.
"""

import jax
import jax.numpy as jnp

from cll_jax.maths.arguments import Array, Scalar


def weigh(weights: Scalar, values: Array) -> jax.Array:
    """Returns weights·values, and 0 where the weight is 0, whatever the value."""
    dtype = jnp.result_type(weights, values)
    return _weigh(jnp.asarray(weights, dtype), jnp.asarray(values, dtype))


@jax.custom_jvp
def _weigh(weights: jax.Array, values: jax.Array) -> jax.Array:
    return jnp.where(weights == 0, 0, weights * values)


_weigh.defjvps(
    lambda tangent, _, weights, values: tangent * _finite_part(values),
    lambda tangent, _, weights, values: weights * tangent,
)


@jax.custom_jvp
@jax.jit
def weighted_sums(values: jax.Array, weights: jax.Array) -> jax.Array:
    """Returns the matrix product `values @ weights`, without the terms whose weight is 0."""
    # The plain product is right unless it holds a NaN, so a training step seldom pays for more.
    product = _matmul(values, weights)
    return jax.lax.cond(
        _holds_nan(product), _sums_with_infinities, _unchanged, product, values, weights
    )


@jax.custom_batching.custom_vmap
def _holds_nan(array: jax.Array) -> jax.Array:
    return jnp.isnan(array).any()


@_holds_nan.def_vmap
def _any_holds_nan(size: int, batched: list[bool], arrays: jax.Array) -> tuple[jax.Array, bool]:
    """Gives one answer for all of a `vmap`, which would otherwise run both branches of a `cond`."""
    return _holds_nan(arrays), False


def _unchanged(product: jax.Array, values: jax.Array, weights: jax.Array) -> jax.Array:
    return product


def _sums_with_infinities(product: jax.Array, values: jax.Array, weights: jax.Array) -> jax.Array:
    """Counts the terms that are not finite, and their signs. Masking each would take three axes."""
    signs = jnp.sign(weights)
    count = _matmul(~jnp.isfinite(values), jnp.abs(signs))
    balance = _matmul(jnp.where(jnp.isinf(values), jnp.sign(values), 0), signs)
    infinite_part = jnp.where(jnp.abs(balance) == count, balance * jnp.inf, jnp.nan)
    return jnp.where(count == 0, _matmul(_finite_part(values), weights), infinite_part)


weighted_sums.defjvps(
    lambda tangent, _, values, weights: _matmul(tangent, weights),
    lambda tangent, _, values, weights: _matmul(_finite_part(values), tangent),
)


def safe_divide(numerator: Scalar, count: jax.Array) -> jax.Array:
    """Returns numerator/count, and 0 with no gradient where the count is 0. NaN stays NaN."""
    empty = count <= 0
    return jnp.where(empty, 0, numerator / jnp.where(empty, 1, count))


def safe_log(x: jax.Array) -> jax.Array:
    """Returns log x, and −inf with no gradient where x is 0. NaN stays NaN."""
    zero = x <= 0
    return jnp.where(zero, -jnp.inf, jnp.log(jnp.where(zero, 1, x)))


def log_sum_exp(x: jax.Array, axis: int = -1) -> jax.Array:
    """Returns log Σ exp(x), with no gradient, in place of NaN, where every term is −inf."""
    peak = jax.lax.stop_gradient(_finite_part(jnp.max(x, axis)))
    return safe_log(jnp.sum(jnp.exp(x - jnp.expand_dims(peak, axis)), axis)) + peak


def log_complement(logits: jax.Array) -> jax.Array:
    """Returns log(1 − p), `[..., K]`, exact and with a gradient even when p rounds to 1."""
    log_p = jax.nn.log_softmax(logits)
    # Only the largest probability can exceed 1/2; its complement is the sum of the others.
    is_top = jax.nn.one_hot(jnp.argmax(logits, -1), logits.shape[-1], dtype=bool)
    others = jnp.where(is_top, -jnp.inf, log_p)
    return jnp.where(is_top, log_sum_exp(others)[..., None], jnp.log1p(-jnp.exp(others)))


def lowest_finite(logits: jax.Array) -> jax.Array:
    """Raises −inf to the lowest finite number, so that two such logits count as a tie."""
    return jnp.where(jnp.isneginf(logits), jnp.finfo(logits.dtype).min, logits)


def _finite_part(values: jax.Array) -> jax.Array:
    return jnp.where(jnp.isfinite(values), values, 0)


def _matmul(left: jax.Array, right: jax.Array) -> jax.Array:
    # Accelerators round the factors by default, and the corrections subtract nearly equal sums.
    return jnp.matmul(left, right, precision="highest")
