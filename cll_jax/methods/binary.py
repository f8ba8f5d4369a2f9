"""Methods built on a binary loss of the logits g: PC, OVA and SCARCE."""

import jax
import jax.numpy as jnp

from cll_jax.maths.numerics import lowest_finite, safe_divide, weigh
from cll_jax.methods.contract import Context, Loss, Method, mean_over_labels

# PC and OVA are unbiased, up to a scale and a constant, for a loss with φ(z) + φ(−z) = 1.
LOSSES = (
    Loss("sigmoid", lambda margin, assumptions: jax.nn.sigmoid(-margin)),
    Loss("ramp", lambda margin, assumptions: jnp.clip(1 - margin, 0, 2) / 2),
)
_NAMES = tuple(loss.name for loss in LOSSES)


def pairwise(logits: jax.Array, context: Context) -> jax.Array:
    """PC (Ishida et al. 2017): Σ_{k≠j} φ(g_k − g_j) for each label j, `[batch, K]`."""
    logits = lowest_finite(logits)
    margins = logits[:, None, :] - logits[:, :, None]
    # The sum includes k = j, whose term is φ(0) = 1/2.
    return context.base_loss(margins).sum(-1) - 0.5


def one_versus_all(logits: jax.Array, context: Context) -> jax.Array:
    """OVA (Ishida et al. 2017): φ(−g_j) + Σ_{k≠j} φ(g_k)/(K − 1) for each label j, `[batch, K]`."""
    positive = context.base_loss(logits)
    others = positive.sum(-1, keepdims=True) - positive
    return context.base_loss(-logits) + others / (logits.shape[-1] - 1)


def scarce(logits: jax.Array, labels: jax.Array, weights: jax.Array, context: Context) -> jax.Array:
    """SCARCE (Wang et al. 2024): |A_k| + (1 − π_k)·mean_{N_k} φ(−g_k) for each class k, `[K]`.

    φ is the logistic loss, N_k the rows labelled "not k", and
    A_k = mean_all φ(g_k) − (1 − π_k)·mean_{N_k} φ(g_k).
    """

    def mean(values: jax.Array, row_weights: jax.Array) -> jax.Array:
        return safe_divide(jnp.sum(weigh(row_weights, values), axis=0), row_weights.sum(0))

    all_rows = weights[:, None]
    # A repeated label counts once, and a count of NaN stays NaN.
    labelled_rows = jnp.where(labels > 0, 1, labels) * all_rows
    negative_share = 1 - context.assumptions.class_shares
    positive, negative = jax.nn.softplus(-logits), jax.nn.softplus(logits)
    positive_risk = mean(positive, all_rows) - negative_share * mean(positive, labelled_rows)
    return jnp.abs(positive_risk) + negative_share * mean(negative, labelled_rows)


METHODS = (
    Method("pc", mean_over_labels(pairwise), default_loss="sigmoid", losses=_NAMES),
    Method("ova", mean_over_labels(one_versus_all), default_loss="sigmoid", losses=_NAMES),
    Method("scarce", scarce),
)
