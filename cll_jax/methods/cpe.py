"""CPE (Lin and Lin 2023): estimate q = P(label | x), then predict the nearest row of T."""

import dataclasses
from collections.abc import Callable

import jax
import jax.numpy as jnp

from cll_jax.maths.corrections import log_label_probabilities
from cll_jax.methods.contract import Assumptions, Context, Method, mean_over_labels

# The learned matrix starts with this share of the flat one. An entry of 0 gets no gradient, so an
# unsmoothed diagonal could never learn that labels are noisy.
_SMOOTHING = 0.01


def _assumed_matrix(context: Context) -> jax.Array:
    return jnp.asarray(context.assumptions.t_hat)


def _learned_matrix(context: Context) -> jax.Array:
    return jax.nn.softmax(jnp.asarray(context.params))


def _start_at_assumed(assumptions: Assumptions) -> jax.Array:
    t_hat = assumptions.t_hat
    return jnp.log((1 - _SMOOTHING) * t_hat + _SMOOTHING / len(t_hat))


def _cpe(name: str, matrix: Callable[[Context], jax.Array], *, through_matrix: bool) -> Method:
    """Makes the method with the loss −log q_j and the prediction argmin_k ‖q − T_k‖₁.

    q is Tᵀp if `through_matrix`. Otherwise it is p itself, and T is used only to predict.
    """

    def loss(logits: jax.Array, context: Context) -> jax.Array:
        if through_matrix:
            return -log_label_probabilities(logits, matrix(context))
        return -jax.nn.log_softmax(logits)

    def decode(logits: jax.Array, context: Context) -> jax.Array:
        q = jnp.exp(-loss(logits, context))
        return -jnp.abs(q[:, None, :] - matrix(context)[None]).sum(-1)

    return Method(name, mean_over_labels(loss), decode=decode)


METHODS = (
    _cpe("cpe_i", _assumed_matrix, through_matrix=False),
    _cpe("cpe_f", _assumed_matrix, through_matrix=True),
    dataclasses.replace(
        _cpe("cpe_t", _learned_matrix, through_matrix=True), init=_start_at_assumed
    ),
)
