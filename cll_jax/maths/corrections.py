"""From a base loss to a loss on complementary labels.

A correction gives a [batch, K] table whose column j is the loss if the label is "not j".
`label_mean` averages such a table over the labels that were observed. Equation numbers are those
of Ishiguro, Ishida and Sugiyama (2022).
"""

from collections.abc import Callable

import chex
import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from cll_jax._base.errors import unknown_name
from cll_jax.maths.sampling import label_counts

EXCLUSION_LOSSES = ("cce", "mae", "gce", "mse")


def backward_correction(per_class: jax.Array, t_inv: ArrayLike) -> jax.Array:
    """ℓ←(j) = Σ_k T̂⁻¹[j, k]·ℓ(k, p) (Eq. 3); [..., K] to [..., K].

    Unbiased for the ordinary loss when T̂ = T. It can be negative.
    """
    return jnp.matmul(per_class, jnp.asarray(t_inv).T, precision="highest")


def forward_correction(
    loss: Callable[[jax.Array], jax.Array], logits: jax.Array, t_hat: ArrayLike
) -> jax.Array:
    """ℓ→(j) = ℓ(j, T̂ᵀp) (Eq. 6); [..., K] to [..., K]. Consistent only for a proper loss."""
    return loss(log_label_probabilities(logits, t_hat))


def exclusion_loss(logits: jax.Array, loss: str = "gce", q: ArrayLike = 0.7) -> jax.Array:
    """The exclusion paper's loss, the ordinary one applied to 1 − p; [..., K] to [..., K].

    cce: −log(1 − p_j). gce: (1 − (1 − p_j)^q)/q. mae: K − 2 + 2p_j. mse: K − 3 + ‖p‖² + 2p_j.
    """
    num_classes = logits.shape[-1]
    p = jax.nn.softmax(logits)
    match loss:
        case "cce":
            return -log_complement(logits)
        case "gce":
            return -jnp.expm1(q * log_complement(logits)) / q
        case "mae":
            return num_classes - 2 + 2 * p
        case "mse":
            return num_classes - 3 + jnp.sum(p * p, axis=-1, keepdims=True) + 2 * p
    raise unknown_name("exclusion loss", loss, EXCLUSION_LOSSES)


def label_mean(
    per_label: jax.Array, labels: ArrayLike, *, weights: ArrayLike | None = None
) -> jax.Array:
    """The mean of a [batch, K] table over the observed labels; 0 if there are none.

    `labels` is [batch] indices or a [batch, K] mask, and each label counts once, times the
    [batch] weight of its row.
    """
    counts = label_counts(labels, per_label.shape[-1], weights)
    chex.assert_equal_shape([per_label, counts])
    return safe_divide(jnp.sum(counts * per_label), counts.sum())


def class_risks(
    per_class: jax.Array,
    labels: ArrayLike,
    t_inv: ArrayLike,
    label_shares: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    axis_name: str | None = None,
) -> jax.Array:
    """The risk of each true class k (Eq. 24), [K].

    r_k = Σ_j π̃_j·T̂⁻¹[j, k]·(mean of ℓ(k, p) over the rows labelled "not j"). A label that is
    absent from the batch adds 0.

    Args:
        per_class: [batch, K] values of a base loss.
        labels: [batch] indices, or a [batch, K] mask.
        t_inv: [K, K], the inverse of T̂.
        label_shares: [K], π̃. Use `implied_label_shares`: under asymmetric noise the observed
            shares can make a risk negative for every untrained model, and training collapses.
        weights: [batch]; 2 is the same as repeating a row and 0 as dropping it.
        axis_name: a mapped axis that the batch is split over. Sums and counts are reduced over
            it, so every device gets the risks of the whole batch and takes the same branch.
    """
    num_classes = per_class.shape[-1]
    counts = label_counts(labels, num_classes, weights)
    t_inv, label_shares = jnp.asarray(t_inv), jnp.asarray(label_shares)
    chex.assert_equal_shape([per_class, counts])
    chex.assert_shape([t_inv, label_shares], [(num_classes, num_classes), (num_classes,)])
    sums, totals = jnp.matmul(counts.T, per_class, precision="highest"), counts.sum(0)
    if axis_name is not None:
        sums, totals = jax.lax.psum((sums, totals), axis_name)
    return jnp.sum(safe_divide(label_shares, totals)[:, None] * t_inv * sums, axis=0)


def log_label_probabilities(logits: jax.Array, t_hat: ArrayLike) -> jax.Array:
    """log(T̂ᵀp), [..., K], computed in log space so that it stays finite as p vanishes."""
    t_hat = jnp.asarray(t_hat)
    possible = t_hat > 0
    log_t = jnp.where(possible, jnp.log(jnp.where(possible, t_hat, 1)), -jnp.inf)
    log_p = jax.nn.log_softmax(logits)[..., None]
    return jax.nn.logsumexp(log_p + jnp.broadcast_to(log_t, logits.shape + t_hat.shape[1:]), -2)


def log_complement(logits: jax.Array) -> jax.Array:
    """log(1 − p), [..., K], exact and with a gradient even when p rounds to 1."""
    log_p = jax.nn.log_softmax(logits)
    # Only the largest probability can exceed 1/2; its complement is the sum of the others.
    is_top = jax.nn.one_hot(jnp.argmax(logits, -1), logits.shape[-1], dtype=bool)
    others = jnp.where(is_top, -jnp.inf, log_p)
    return jnp.where(
        is_top, jax.nn.logsumexp(others, -1, keepdims=True), jnp.log1p(-jnp.exp(others))
    )


def safe_divide(numerator: ArrayLike, count: jax.Array) -> jax.Array:
    """numerator/count, and 0 with a zero gradient where the count is 0."""
    return jnp.where(count > 0, numerator / jnp.where(count > 0, count, 1), 0)
