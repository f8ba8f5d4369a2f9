"""MCL (Feng et al. 2020): a row's labels are one set S of size s.

P = Σ_{k∉S} p_k and c = (2K − 2)/s. Each function maps `[batch, K]` logits and a `[batch, K]` mask
to `[batch]` losses.
"""

import jax
import jax.numpy as jnp

from cll_jax.maths.numerics import log_sum_exp, weigh
from cll_jax.methods.contract import Context, Method, mean_over_sets


def unbiased(logits: jax.Array, excluded: jax.Array, context: Context) -> jax.Array:
    """Σ_{k∉S} ℓ_k − (K − 1 − s)/s·Σ_{k∈S} ℓ_k, for any base loss."""
    size = excluded.sum(-1, keepdims=True)
    factors = jnp.where(excluded, -(logits.shape[-1] - 1 - size) / size, 1)
    return jnp.sum(weigh(factors, context.base_loss(logits)), axis=-1)


def mae(logits: jax.Array, excluded: jax.Array, context: Context) -> jax.Array:
    """c·(1 − P), which is `unbiased` with the base loss MAE."""
    return -_scale(excluded) * jnp.expm1(_log_remaining(logits, excluded))


def exp(logits: jax.Array, excluded: jax.Array, context: Context) -> jax.Array:
    """c·exp(−P), an upper bound of `mae`."""
    return _scale(excluded) * jnp.exp(-jnp.exp(_log_remaining(logits, excluded)))


def log(logits: jax.Array, excluded: jax.Array, context: Context) -> jax.Array:
    """−c·log P, an upper bound of `mae`."""
    return -_scale(excluded) * _log_remaining(logits, excluded)


def _scale(excluded: jax.Array) -> jax.Array:
    """Returns c."""
    return (2 * excluded.shape[-1] - 2) / excluded.sum(-1)


def _log_remaining(logits: jax.Array, excluded: jax.Array) -> jax.Array:
    """Returns log P, the log-probability of the classes that are not ruled out."""
    return log_sum_exp(jnp.where(excluded, -jnp.inf, jax.nn.log_softmax(logits)))


METHODS = (
    Method("mcl_unbiased", mean_over_sets(unbiased), default_loss="cce"),
    Method("mcl_mae", mean_over_sets(mae)),
    Method("mcl_exp", mean_over_sets(exp)),
    Method("mcl_log", mean_over_sets(log)),
)
