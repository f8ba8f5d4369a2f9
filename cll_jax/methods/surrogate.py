"""Losses that push down the named class and need no matrix: SCL, DM and OP.

Each maps `[batch, K]` logits g, with p = softmax(g), to the loss of every label j.
"""

import math

import jax
import jax.numpy as jnp

from cll_jax.maths.numerics import log_complement, weigh
from cll_jax.methods.contract import Context, Method, mean_over_labels

# As in the authors' code, OP-W keeps 1/v below 1e18.
_LOG_LARGEST_RECIPROCAL = math.log(1e18)


def scl_nl(logits: jax.Array, context: Context) -> jax.Array:
    """SCL-NL (Chou et al. 2020): −log(1 − p_j)."""
    return -log_complement(logits)


def scl_exp(logits: jax.Array, context: Context) -> jax.Array:
    """SCL-EXP (Chou et al. 2020): exp(p_j)."""
    return jnp.exp(jax.nn.softmax(logits))


def dm(logits: jax.Array, context: Context) -> jax.Array:
    """Weighted DM (Gao and Zhang 2021): −(1 + (1 − p_j)/(K − 1))·log softmax(1 − p)_j."""
    complement = 1 - jax.nn.softmax(logits)
    return -(1 + complement / (logits.shape[-1] - 1)) * jax.nn.log_softmax(complement)


def op(logits: jax.Array, context: Context) -> jax.Array:
    """OP (Liu et al. 2023): −log v_j, with v = softmax(−g)."""
    # Where some logits are −inf, v is in the limit shared among those classes alone.
    impossible = jnp.isneginf(logits)
    limit = jnp.where(impossible, 0, -jnp.inf)
    return -jax.nn.log_softmax(jnp.where(impossible.any(-1, keepdims=True), limit, -logits))


def op_w(logits: jax.Array, context: Context) -> jax.Array:
    """OP-W (Liu et al. 2023): −(p_j·softmax(1/v)_j + 1e-6)·log v_j."""
    unweighted = op(logits, context)
    reciprocal = jnp.exp(jnp.minimum(unweighted, _LOG_LARGEST_RECIPROCAL))
    # XLA may recompute the exponential with other rounding than its maximum, and at this size
    # the difference would overflow the softmax.
    reciprocal = jax.lax.optimization_barrier(reciprocal)
    return weigh(jax.nn.softmax(logits) * jax.nn.softmax(reciprocal) + 1e-6, unweighted)


METHODS = tuple(
    Method(loss.__name__, mean_over_labels(loss)) for loss in (scl_nl, scl_exp, dm, op, op_w)
)
