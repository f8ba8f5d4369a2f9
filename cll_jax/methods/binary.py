"""Methods built on a binary loss of the logits g: PC, OVA and SCARCE."""

import jax
import jax.numpy as jnp

from cll_jax.maths.corrections import safe_divide
from cll_jax.methods.contract import Context, Loss, Method, mean_over_labels

# Each satisfies φ(z) + φ(−z) = 1.
LOSSES = (
    Loss("sigmoid", lambda margin, told: jax.nn.sigmoid(-margin)),
    Loss("ramp", lambda margin, told: jnp.clip(1 - margin, 0, 2) / 2),
)
_NAMES = tuple(loss.name for loss in LOSSES)


def pairwise(logits: jax.Array, context: Context) -> jax.Array:
    """PC (Ishida et al. 2017): Σ_{k≠j} φ(g_k − g_j); [batch, K] to [batch, K]."""
    margins = logits[:, None, :] - logits[:, :, None]
    return context.base_loss(margins).sum(-1) - 0.5  # φ(0), the term k = j


def one_versus_all(logits: jax.Array, context: Context) -> jax.Array:
    """OVA (Ishida et al. 2017): φ(−g_j) + Σ_{k≠j} φ(g_k)/(K − 1); [batch, K] to [batch, K]."""
    positive = context.base_loss(logits)
    others = positive.sum(-1, keepdims=True) - positive
    return context.base_loss(-logits) + others / (logits.shape[-1] - 1)


def scarce(logits: jax.Array, labels: jax.Array, weights: jax.Array, context: Context) -> jax.Array:
    """SCARCE (Wang et al. 2024), [K]: |A_k| + (1 − π_k)·mean_{N_k} φ(−g_k).

    φ is the logistic loss, N_k the rows labelled "not k", and
    A_k = mean_all φ(g_k) − (1 − π_k)·mean_{N_k} φ(g_k).
    """

    def mean(values: jax.Array, rows: jax.Array) -> jax.Array:
        return safe_divide(jnp.sum(rows * values, axis=0), rows.sum(0))

    everyone, marked = weights[:, None], (labels > 0) * weights[:, None]
    outside = 1 - context.assumptions.class_shares
    positive, negative = jax.nn.softplus(-logits), jax.nn.softplus(logits)
    positive_risk = mean(positive, everyone) - outside * mean(positive, marked)
    return jnp.abs(positive_risk) + outside * mean(negative, marked)


METHODS = (
    Method("pc", mean_over_labels(pairwise), default_loss="sigmoid", losses=_NAMES),
    Method("ova", mean_over_labels(one_versus_all), default_loss="sigmoid", losses=_NAMES),
    Method("scarce", scarce),
)
