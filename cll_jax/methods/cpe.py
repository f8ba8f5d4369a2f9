"""CPE: estimate q = P(label | x), then predict the class whose row of T is nearest."""

import dataclasses
from collections.abc import Callable

import jax
import jax.numpy as jnp

from cll_jax.maths.arguments import ArrayLike, as_floats, as_per_class, check_shape
from cll_jax.maths.corrections import log_label_probabilities
from cll_jax.methods.contract import Assumptions, Context, Method, mean_over_labels

# The learned matrix starts with this share of the flat one. An entry of 0 gets no gradient, so an
# unsmoothed diagonal could never learn that labels are noisy.
_SMOOTHING = 0.01


def cpe(logits: ArrayLike, t: ArrayLike | None = None) -> jax.Array:
    """CPE's loss, under which a model learns q = P(label | x).

        −log q_j

    Predict with `cpe_scores`.

    Args:
        logits: `[..., K]` outputs g of the model, with p = softmax(g).
        t: None for CPE-I, whose q is p itself. Otherwise q = Tᵀp for this `[K, K]` matrix: T̂ for
            CPE-F, and for CPE-T the softmax of parameters that you train with the model.

    Returns:
        `[..., K]` losses, where column j is the loss if the label is "not j".

    References:
        Lin and Lin (PAKDD 2023).

    Examples:
        >>> import jax.numpy as jnp
        >>> from cll_jax import baselines
        >>> logits = jnp.log(jnp.array([0.5, 0.3, 0.2]))
        >>> t = (1 - jnp.eye(3)) / 2
        >>> with jnp.printoptions(precision=3):
        ...     print(baselines.cpe(logits, t))
        [1.386 1.05  0.916]
    """
    logits = as_per_class(logits, "logits")
    if t is None:
        return -jax.nn.log_softmax(logits)
    return -log_label_probabilities(logits, _square(t, logits))


def cpe_scores(q: ArrayLike, t: ArrayLike) -> jax.Array:
    """CPE's decoding: how near the labels' estimated probabilities are to each row of T.

        −‖q − T_k‖₁

    Args:
        q: `[..., K]` probabilities of the labels, which are `exp(−cpe(...))`.
        t: `[K, K]`, a transition matrix T.

    Returns:
        `[..., K]` scores, whose argmax is the predicted class.

    References:
        Lin and Lin (PAKDD 2023).

    Examples:
        >>> import jax.numpy as jnp
        >>> from cll_jax import baselines
        >>> t = (1 - jnp.eye(3)) / 2
        >>> with jnp.printoptions(precision=3):
        ...     print(baselines.cpe_scores([0.1, 0.4, 0.5], t))
        [-0.2 -0.8 -1. ]
    """
    q = as_per_class(q, "q")
    rows = jnp.expand_dims(_square(t, q), range(q.ndim - 1))
    return -jnp.abs(q[..., None, :] - rows).sum(-1)


def _square(t: ArrayLike, table: jax.Array) -> jax.Array:
    t = as_floats(t, "t")
    check_shape(t, 2 * table.shape[-1:], "t")
    return t


def _assumed_matrix(context: Context) -> jax.Array:
    return jnp.asarray(context.assumptions.t_hat)


def _learned_matrix(context: Context) -> jax.Array:
    return jax.nn.softmax(jnp.asarray(context.params))


def _start_at_assumed(assumptions: Assumptions) -> jax.Array:
    t_hat = assumptions.t_hat
    return jnp.log((1 - _SMOOTHING) * t_hat + _SMOOTHING / len(t_hat))


def _method(name: str, matrix: Callable[[Context], jax.Array], *, through_matrix: bool) -> Method:
    """Makes the method with the loss −log q_j and the prediction argmin_k ‖q − T_k‖₁.

    q is Tᵀp if `through_matrix`. Otherwise it is p itself, and T is used only to predict.
    """

    def loss(logits: jax.Array, context: Context) -> jax.Array:
        return cpe(logits, matrix(context) if through_matrix else None)

    def decode(logits: jax.Array, context: Context) -> jax.Array:
        return cpe_scores(jnp.exp(-loss(logits, context)), matrix(context))

    return Method(name, mean_over_labels(loss), decode=decode)


METHODS = (
    _method("cpe_i", _assumed_matrix, through_matrix=False),
    _method("cpe_f", _assumed_matrix, through_matrix=True),
    dataclasses.replace(
        _method("cpe_t", _learned_matrix, through_matrix=True), init=_start_at_assumed
    ),
)
