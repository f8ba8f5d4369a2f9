"""Base losses ℓ(k, p), with p = softmax(logits), for every class k at once.

Each maps `[..., K]` logits to `[..., K]` losses, where column k is the loss if k is the true class.
A correction, such as `backward_correction`, turns them into losses for complementary labels.

A logit of −inf is a class of probability 0. Only that class's loss can then be infinite, and the
others keep finite gradients.
"""

import jax
import jax.numpy as jnp

from cll_jax.maths.arguments import (
    ArrayLike,
    as_floats,
    as_per_class,
    check_broadcasts,
    is_concrete,
)
from cll_jax.maths.numerics import weigh
from cll_jax.maths.transition import check_positive_weights

__all__ = ["cce", "gce", "mae", "mse", "sl", "wmae"]


def cce(logits: ArrayLike) -> jax.Array:
    """Categorical cross-entropy, which is unbounded and so has no guarantee under noise.

        ℓ(k, p) = −log p_k

    Args:
        logits: `[..., K]` outputs of the model.

    Returns:
        `[..., K]` losses, where column k is the loss if k is the true class.

    References:
        Ishiguro, Ishida and Sugiyama (2022), Eq. 16–21 and Table 1.

    Examples:
        >>> import jax.numpy as jnp
        >>> from cll_jax import losses
        >>> with jnp.printoptions(precision=3):
        ...     print(losses.cce(jnp.log(jnp.array([0.5, 0.3, 0.2]))))
        [0.693 1.204 1.609]
    """
    return -jax.nn.log_softmax(as_per_class(logits, "logits"))


def mae(logits: ArrayLike) -> jax.Array:
    """Mean absolute error, which is robust to noise when the weights of T̂ are all 1.

        ℓ(k, p) = ‖p − e_k‖₁ = 2 − 2p_k

    Args:
        logits: `[..., K]` outputs of the model.

    Returns:
        `[..., K]` losses from 0 to 2, where column k is the loss if k is the true class.

    References:
        Ishiguro, Ishida and Sugiyama (2022), Eq. 16–21 and Table 1.

    Examples:
        >>> import jax.numpy as jnp
        >>> from cll_jax import losses
        >>> with jnp.printoptions(precision=3):
        ...     print(losses.mae(jnp.log(jnp.array([0.5, 0.3, 0.2]))))
        [1.  1.4 1.6]
    """
    return 2 - 2 * jax.nn.softmax(as_per_class(logits, "logits"))


def wmae(logits: ArrayLike, weights: ArrayLike) -> jax.Array:
    """Weighted mean absolute error, which is robust to noise for any T̂ with positive weights.

        ℓ(k, p) = (2 − 2p_k)/w_k

    Σ_k w_k·ℓ(k, p) is 2K − 2 for every p. That is the weighted symmetry that the theorems need.

    Args:
        logits: `[..., K]` outputs of the model.
        weights: `[K]` positive weights w, the `weight_vector` of the assumed matrix.

    Returns:
        `[..., K]` losses, where column k is the loss if k is the true class.

    References:
        Ishiguro, Ishida and Sugiyama (2022), Eq. 10, Eq. 16–21 and Table 1.

    Examples:
        >>> import jax.numpy as jnp
        >>> from cll_jax import losses
        >>> with jnp.printoptions(precision=3):
        ...     print(losses.wmae(jnp.log(jnp.array([0.5, 0.3, 0.2])), [0.5, 0.5, 2.0]))
        [2.  2.8 0.8]
    """
    logits = as_per_class(logits, "logits")
    divisors = _parameter(weights, "weights", logits)
    if is_concrete(weights):
        check_positive_weights(weights)
    return jnp.divide(*jnp.broadcast_arrays(mae(logits), divisors))


def gce(logits: ArrayLike, q: ArrayLike = 0.7) -> jax.Array:
    """Generalised cross-entropy, which lies between `cce` (as q → 0) and half of `mae` (q = 1).

        ℓ(k, p) = (1 − p_k^q)/q

    Args:
        logits: `[..., K]` outputs of the model.
        q: The exponent, above 0 and at most 1.

    Returns:
        `[..., K]` losses from 0 to 1/q, where column k is the loss if k is the true class.

    References:
        Ishiguro, Ishida and Sugiyama (2022), Eq. 16–21 and Table 1.

    Examples:
        With q = 0.5 it is 2·(1 − √p_k):

        >>> import jax.numpy as jnp
        >>> from cll_jax import losses
        >>> with jnp.printoptions(precision=3):
        ...     print(losses.gce(jnp.log(jnp.array([0.64, 0.36, 0.0])), q=0.5))
        [0.4 0.8 2. ]
    """
    logits = as_per_class(logits, "logits")
    q = _parameter(q, "q", logits)
    return -jnp.expm1(weigh(q, jax.nn.log_softmax(logits))) / q


def sl(logits: ArrayLike, alpha: ArrayLike = 0.01, a: ArrayLike = -4.0) -> jax.Array:
    """Symmetric cross-entropy: a little `cce`, plus the reverse cross-entropy.

        ℓ(k, p) = −α·log p_k − A·(1 − p_k)

    Args:
        logits: `[..., K]` outputs of the model.
        alpha: α, the weight of `cce`. The paper uses 0.01, and 0.1 on CIFAR-10.
        a: A, the negative number that stands for log 0 in the reverse cross-entropy.

    Returns:
        `[..., K]` losses, where column k is the loss if k is the true class.

    References:
        Ishiguro, Ishida and Sugiyama (2022), Eq. 16–21 and Table 1.

    Examples:
        >>> import jax.numpy as jnp
        >>> from cll_jax import losses
        >>> with jnp.printoptions(precision=3):
        ...     print(losses.sl(jnp.log(jnp.array([0.5, 0.3, 0.2]))))  # 0.01·0.693 + 4·0.5, ...
        [2.007 2.812 3.216]
    """
    logits = as_per_class(logits, "logits")
    alpha, a = _parameter(alpha, "alpha", logits), _parameter(a, "a", logits)
    return weigh(alpha, cce(logits)) - a * (1 - jax.nn.softmax(logits))


def mse(logits: ArrayLike) -> jax.Array:
    """Squared error between the probabilities and the one-hot vector e_k of the class.

        ℓ(k, p) = ‖p − e_k‖² = ‖p‖² − 2p_k + 1

    Args:
        logits: `[..., K]` outputs of the model.

    Returns:
        `[..., K]` losses from 0 to 2, where column k is the loss if k is the true class.

    References:
        "Robust Loss Functions for Complementary Labels Learning" (anonymous manuscript).

    Examples:
        >>> import jax.numpy as jnp
        >>> from cll_jax import losses
        >>> with jnp.printoptions(precision=3):
        ...     print(losses.mse(jnp.log(jnp.array([0.5, 0.3, 0.2]))))  # ‖p‖² is 0.38
        [0.38 0.78 0.98]
    """
    p = jax.nn.softmax(as_per_class(logits, "logits"))
    return jnp.sum(p * p, axis=-1, keepdims=True) - 2 * p + 1


def _parameter(value: ArrayLike, name: str, logits: jax.Array) -> jax.Array:
    parameter = as_floats(value, name)
    check_broadcasts(parameter.shape, logits.shape, name)
    return parameter
