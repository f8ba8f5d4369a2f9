"""Losses that push down the named class and need no matrix: SCL, DM and OP."""

import math

import jax
import jax.numpy as jnp

from cll_jax.maths.arguments import ArrayLike, as_per_class
from cll_jax.maths.numerics import log_complement, weigh
from cll_jax.methods.contract import Method, of_logits

# As in the authors' code, OP-W keeps 1/v below 1e18.
_LOG_LARGEST_RECIPROCAL = math.log(1e18)


def scl_nl(logits: ArrayLike) -> jax.Array:
    """SCL-NL, the surrogate complementary loss of negative learning.

        −log(1 − p_j)

    Args:
        logits: `[..., K]` outputs g of the model, with p = softmax(g).

    Returns:
        `[..., K]` losses, where column j is the loss if the label is "not j".

    References:
        Chou, Niu, Lin and Sugiyama (ICML 2020).

    Examples:
        >>> import jax.numpy as jnp
        >>> from cll_jax import baselines
        >>> logits = jnp.log(jnp.array([0.5, 0.3, 0.2]))
        >>> with jnp.printoptions(precision=3):
        ...     print(baselines.scl_nl(logits))
        [0.693 0.357 0.223]
    """
    return -log_complement(as_per_class(logits, "logits"))


def scl_exp(logits: ArrayLike) -> jax.Array:
    """SCL-EXP, the exponential surrogate complementary loss.

        exp(p_j)

    Args:
        logits: `[..., K]` outputs g of the model, with p = softmax(g).

    Returns:
        `[..., K]` losses, where column j is the loss if the label is "not j".

    References:
        Chou, Niu, Lin and Sugiyama (ICML 2020).

    Examples:
        >>> import jax.numpy as jnp
        >>> from cll_jax import baselines
        >>> logits = jnp.log(jnp.array([0.5, 0.3, 0.2]))
        >>> with jnp.printoptions(precision=3):
        ...     print(baselines.scl_exp(logits))
        [1.649 1.35  1.221]
    """
    return jnp.exp(jax.nn.softmax(as_per_class(logits, "logits")))


def dm(logits: ArrayLike) -> jax.Array:
    """The discriminative model of the labels, with its weighted loss.

        −(1 + (1 − p_j)/(K − 1))·log softmax(1 − p)_j

    Args:
        logits: `[..., K]` outputs g of the model, with p = softmax(g).

    Returns:
        `[..., K]` losses, where column j is the loss if the label is "not j".

    References:
        Gao and Zhang (ICML 2021).

    Examples:
        >>> import jax.numpy as jnp
        >>> from cll_jax import baselines
        >>> logits = jnp.log(jnp.array([0.5, 0.3, 0.2]))
        >>> with jnp.printoptions(precision=3):
        ...     print(baselines.dm(logits))
        [1.591 1.448 1.362]
    """
    complement = 1 - jax.nn.softmax(as_per_class(logits, "logits"))
    return -(1 + complement / (complement.shape[-1] - 1)) * jax.nn.log_softmax(complement)


def op(logits: ArrayLike) -> jax.Array:
    """OP, the order-preserving loss: the cross-entropy of the negated logits.

        −log v_j, with v = softmax(−g)

    Args:
        logits: `[..., K]` outputs g of the model, with p = softmax(g).

    Returns:
        `[..., K]` losses, where column j is the loss if the label is "not j".

    References:
        Liu et al. (AISTATS 2023), PMLR 206.

    Examples:
        >>> import jax.numpy as jnp
        >>> from cll_jax import baselines
        >>> logits = jnp.log(jnp.array([0.5, 0.3, 0.2]))
        >>> with jnp.printoptions(precision=3):
        ...     print(baselines.op(logits))
        [1.642 1.131 0.726]
    """
    logits = as_per_class(logits, "logits")
    # Where some logits are −inf, v is in the limit shared among those classes alone.
    impossible = jnp.isneginf(logits)
    limit = jnp.where(impossible, 0, -jnp.inf)
    return -jax.nn.log_softmax(jnp.where(impossible.any(-1, keepdims=True), limit, -logits))


def op_w(logits: ArrayLike) -> jax.Array:
    """OP-W, which is `op` with more weight on the labels that the model gets wrong.

        −(p_j·softmax(1/v)_j + 10⁻⁶)·log v_j, with v = softmax(−g)

    Args:
        logits: `[..., K]` outputs g of the model, with p = softmax(g).

    Returns:
        `[..., K]` losses, where column j is the loss if the label is "not j".

    References:
        Liu et al. (AISTATS 2023), PMLR 206.

    Examples:
        >>> import jax.numpy as jnp
        >>> from cll_jax import baselines
        >>> logits = jnp.log(jnp.array([0.5, 0.3, 0.2]))
        >>> with jnp.printoptions(precision=3):
        ...     print(baselines.op_w(logits))
        [0.701 0.037 0.006]
    """
    logits = as_per_class(logits, "logits")
    unweighted = op(logits)
    reciprocal = jnp.exp(jnp.minimum(unweighted, _LOG_LARGEST_RECIPROCAL))
    # XLA may recompute the exponential with other rounding than its maximum, and at this size
    # the difference would overflow the softmax.
    reciprocal = jax.lax.optimization_barrier(reciprocal)
    return weigh(jax.nn.softmax(logits) * jax.nn.softmax(reciprocal) + 1e-6, unweighted)


METHODS = tuple(Method(loss.__name__, of_logits(loss)) for loss in (scl_nl, scl_exp, dm, op, op_w))
