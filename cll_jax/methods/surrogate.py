"""Losses that push down the named class and need no matrix: SCL, DM and OP.

Each maps [batch, K] logits g, with p = softmax(g), to the loss of every label j.
"""

import math

import jax
import jax.numpy as jnp

from cll_jax.maths.corrections import log_complement
from cll_jax.methods.contract import Context, Method, mean_over_labels

# The authors keep 1/v below 1e18.
_LOG_LARGEST_RECIPROCAL = math.log(1e18)


def scl_nl(logits: jax.Array, context: Context) -> jax.Array:
    """SCL-NL (Chou et al. 2020): −log(1 − p_j)."""
    return -log_complement(logits)


def scl_exp(logits: jax.Array, context: Context) -> jax.Array:
    """SCL-EXP (Chou et al. 2020): exp(p_j)."""
    return jnp.exp(jax.nn.softmax(logits))


def dm(logits: jax.Array, context: Context) -> jax.Array:
    """Weighted DM (Gao and Zhang 2021): −(1 + (1 − p_j)/(K − 1))·log softmax(1 − p)_j."""
    rest = 1 - jax.nn.softmax(logits)
    return -(1 + rest / (logits.shape[-1] - 1)) * jax.nn.log_softmax(rest)


def op(logits: jax.Array, context: Context) -> jax.Array:
    """OP (Liu et al. 2023): −log v_j, with v = softmax(−g)."""
    return -jax.nn.log_softmax(-logits)


def op_w(logits: jax.Array, context: Context) -> jax.Array:
    """OP-W (Liu et al. 2023): −(p_j·softmax(1/v)_j + 1e-6)·log v_j."""
    plain = op(logits, context)
    reciprocal = jnp.exp(jnp.minimum(plain, _LOG_LARGEST_RECIPROCAL))
    # XLA may recompute the exponential with other rounding than its maximum, and at this size
    # the difference would overflow the softmax.
    reciprocal = jax.lax.optimization_barrier(reciprocal)
    return (jax.nn.softmax(logits) * jax.nn.softmax(reciprocal) + 1e-6) * plain


METHODS = tuple(
    Method(loss.__name__, mean_over_labels(loss)) for loss in (scl_nl, scl_exp, dm, op, op_w)
)
