"""The methods of the two papers, their non-negative relative and the supervised ceiling."""

import jax
import jax.numpy as jnp

from cll_jax.maths.corrections import (
    EXCLUSION_LOSSES,
    backward_correction,
    class_risks,
    exclusion_loss,
    forward_correction,
)
from cll_jax.methods.contract import Context, Method, mean_over_labels


def risks(logits: jax.Array, labels: jax.Array, weights: jax.Array, context: Context) -> jax.Array:
    """The [K] per-class risks r_k of the backward-corrected loss."""
    told = context.assumptions
    per_class = context.base_loss(logits)
    return class_risks(per_class, labels, told.t_inv, told.label_shares, weights=weights)


def non_negative(
    logits: jax.Array, labels: jax.Array, weights: jax.Array, context: Context
) -> jax.Array:
    """max(0, r_k) for each true class k (Ishida et al. 2019)."""
    return jnp.maximum(risks(logits, labels, weights, context), 0)


def backward(logits: jax.Array, context: Context) -> jax.Array:
    return backward_correction(context.base_loss(logits), context.assumptions.t_inv)


def forward(logits: jax.Array, context: Context) -> jax.Array:
    return forward_correction(context.base_loss, logits, context.assumptions.t_hat)


def exclusion(logits: jax.Array, context: Context) -> jax.Array:
    assert context.loss is not None
    return exclusion_loss(logits, context.loss.name, context.assumptions.gce_q)


def ordinary(logits: jax.Array, context: Context) -> jax.Array:
    return context.base_loss(logits)


METHODS = (
    Method("backward_ga", risks, default_loss="mae", ascends=True),
    Method("backward", mean_over_labels(backward), default_loss="mae"),
    Method("forward", mean_over_labels(forward), default_loss="cce"),
    Method("exclusion", mean_over_labels(exclusion), default_loss="gce", losses=EXCLUSION_LOSSES),
    Method("nn", non_negative, default_loss="cce"),
    Method("supervised", mean_over_labels(ordinary), default_loss="cce", supervised=True),
)
