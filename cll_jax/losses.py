"""Base losses ℓ(k, p) with p = softmax(logits), for every class k at once.

Each maps [..., K] logits to [..., K] losses. They are Eq. 16–21 of Ishiguro, Ishida and Sugiyama
(2022), with the exclusion paper's MSE.
"""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from cll_jax.maths.tracing import is_concrete
from cll_jax.maths.transition import check_positive_weights

__all__ = ["cce", "gce", "mae", "mse", "sl", "wmae"]


def cce(logits: jax.Array) -> jax.Array:
    """Categorical cross-entropy: −log p_k."""
    return -jax.nn.log_softmax(logits)


def mae(logits: jax.Array) -> jax.Array:
    """Mean absolute error: ‖p − e_k‖₁ = 2 − 2p_k."""
    return 2 - 2 * jax.nn.softmax(logits)


def wmae(logits: jax.Array, weights: ArrayLike) -> jax.Array:
    """Weighted MAE: (2 − 2p_k)/w_k, for the positive [K] `weight_vector` of T̂."""
    if is_concrete(weights):
        check_positive_weights(weights)
    return mae(logits) / jnp.broadcast_to(jnp.asarray(weights), logits.shape)


def gce(logits: jax.Array, q: ArrayLike = 0.7) -> jax.Array:
    """Generalised cross-entropy: (1 − p_k^q)/q, for 0 < q ≤ 1."""
    return -jnp.expm1(q * jax.nn.log_softmax(logits)) / q


def sl(logits: jax.Array, alpha: ArrayLike = 0.01, a: ArrayLike = -4.0) -> jax.Array:
    """Symmetric cross-entropy: −α·log p_k − A·(1 − p_k). The paper has α = 0.1 on CIFAR-10."""
    return alpha * cce(logits) - a * (1 - jax.nn.softmax(logits))


def mse(logits: jax.Array) -> jax.Array:
    """Squared error: ‖p − e_k‖² = ‖p‖² − 2p_k + 1."""
    p = jax.nn.softmax(logits)
    return jnp.sum(p * p, axis=-1, keepdims=True) - 2 * p + 1
