"""The methods of the two papers, their non-negative relative and the supervised ceiling."""

import jax
import jax.numpy as jnp

from cll_jax.maths.arguments import ArrayLike, as_per_class
from cll_jax.maths.corrections import (
    EXCLUSION_LOSSES,
    backward_correction,
    class_risks,
    exclusion_loss,
    forward_correction,
)
from cll_jax.methods.contract import Context, Method, mean_over_labels


def nn(risks: ArrayLike) -> jax.Array:
    """The non-negative risk, which clips the risk of each true class at 0.

        max(0, r_k)

    Args:
        risks: `[K]` risks r_k, from `class_risks`.

    Returns:
        `[K]` risks, whose sum is the batch's loss.

    References:
        Ishida, Niu, Menon and Sugiyama (ICML 2019), arXiv:1810.04327.

    Examples:
        >>> import jax.numpy as jnp
        >>> from cll_jax import baselines
        >>> with jnp.printoptions(precision=3):
        ...     print(baselines.nn([0.5, -0.25]))
        [0.5 0. ]
    """
    return jnp.maximum(as_per_class(risks, "risks"), 0)


def risks(logits: jax.Array, labels: jax.Array, weights: jax.Array, context: Context) -> jax.Array:
    """The risk r_k of each true class k under the backward correction, `[K]`."""
    t_inv, label_shares = context.assumptions.t_inv, context.assumptions.label_shares
    return class_risks(context.base_loss(logits), labels, t_inv, label_shares, weights=weights)


def non_negative(
    logits: jax.Array, labels: jax.Array, weights: jax.Array, context: Context
) -> jax.Array:
    """max(0, r_k) for each true class k, `[K]`."""
    return nn(risks(logits, labels, weights, context))


def backward(logits: jax.Array, context: Context) -> jax.Array:
    """Σ_k T̂⁻¹[j, k]·ℓ(k, p) for each label j, `[batch, K]`."""
    return backward_correction(context.base_loss(logits), context.assumptions.t_inv)


def forward(logits: jax.Array, context: Context) -> jax.Array:
    """ℓ(j, T̂ᵀp) for each label j, `[batch, K]`."""
    return forward_correction(context.base_loss, logits, context.assumptions.t_hat)


def exclusion(logits: jax.Array, context: Context) -> jax.Array:
    """ℓ(j, 1 − p) for each label j, `[batch, K]`."""
    assert context.loss is not None
    return exclusion_loss(logits, context.loss.name, context.assumptions.gce_q)


def ordinary(logits: jax.Array, context: Context) -> jax.Array:
    """ℓ(k, p) for each true label k, `[batch, K]`."""
    return context.base_loss(logits)


METHODS = (
    Method("backward_ga", risks, default_loss="mae", ascends=True),
    Method("backward", mean_over_labels(backward), default_loss="mae"),
    Method("forward", mean_over_labels(forward), default_loss="cce"),
    Method("exclusion", mean_over_labels(exclusion), default_loss="gce", losses=EXCLUSION_LOSSES),
    Method("nn", non_negative, default_loss="cce"),
    Method("supervised", mean_over_labels(ordinary), default_loss="cce", supervised=True),
)
