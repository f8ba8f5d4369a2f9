"""POCR (Wang, Feng and Zhang 2021): SCL-NL, plus consistency between augmented views."""

import jax
import jax.numpy as jnp
from jax.scipy.special import xlogy

from cll_jax.maths.numerics import log_complement, lowest_finite, weigh
from cll_jax.methods import augment
from cll_jax.methods.contract import Context, Method, mean_over_sets

_RAMP_EPOCHS = 100


def pocr(logits: jax.Array, excluded: jax.Array, context: Context) -> jax.Array:
    """−Σ_{k∈S} log(1 − p_k) + λ·Σ_views KL(t ‖ p_view) for each row's set S, `[batch]`.

    p is the weak view's output, and the target t is p renormalised outside S, with no gradient.
    λ = min(epoch/100, 1), however long the run: a faster rise collapses the predictions.
    """
    loss = -jnp.sum(jnp.where(excluded, log_complement(logits), 0), axis=-1)
    target_logits = lowest_finite(jax.lax.stop_gradient(logits))
    target = jax.nn.softmax(jnp.where(excluded, -jnp.inf, target_logits))
    consistency_weight = jnp.minimum(context.epoch / _RAMP_EPOCHS, 1)
    for view in context.view_logits:
        divergence = xlogy(target, target) - weigh(target, jax.nn.log_softmax(view))
        loss += weigh(consistency_weight, divergence.sum(-1))
    return loss


METHODS = (
    Method("pocr", mean_over_sets(pocr), views=(augment.weak, augment.strong, augment.strong)),
)
