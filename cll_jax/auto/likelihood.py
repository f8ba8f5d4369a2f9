"""What `auto`'s networks minimise: the labels' likelihood, and the distance from a teacher."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp

from cll_jax.maths.numerics import safe_divide
from cll_jax.maths.types import Array
from cll_jax.methods import Assumptions, Context, Method


class Supervision(NamedTuple):
    """What a network learns from, in the place of a method's label counts.

    Attributes:
        log_evidence: [n, K] log P(what was said | class), up to a constant for each row.
        targets: [n, K] probabilities from a teacher, or zeros where there are none.
    """

    log_evidence: Array
    targets: Array


def likelihood_loss(logits: jax.Array, supervision: Supervision, weights: jax.Array) -> jax.Array:
    """−mean [log Σ_y p_y·P(what was said | y) + Σ_y target_y·log p_y], for p = softmax(logits).

    For one complementary label j and no targets it is −log (Tᵀp)_j, the forward correction.
    """
    log_p = jax.nn.log_softmax(logits)
    likelihood = jax.nn.logsumexp(log_p + supervision.log_evidence, -1)
    imitation = (supervision.targets * log_p).sum(-1)
    return -safe_divide(weights @ (likelihood + imitation), weights.sum())


@functools.cache  # An equal method reuses the compiled program.
def likelihood_method(offset_gain: float) -> Method:
    """`likelihood_loss` as a method that adds gain × its [K] parameters to the logits."""

    def objective(
        logits: jax.Array, supervision: Supervision, weights: jax.Array, context: Context
    ) -> jax.Array:
        offsets = offset_gain * jnp.asarray(context.params)
        return likelihood_loss(logits + offsets[None], supervision, weights)

    def zero_offsets(assumptions: Assumptions) -> jax.Array:
        return jnp.zeros(len(assumptions.t_hat))

    return Method("likelihood", objective, init=zero_offsets)  # type: ignore[arg-type]
