"""CPE (Lin and Lin 2023): estimate q = P(label | x), then predict the nearest row of T."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from cll_jax.maths.corrections import log_label_probabilities
from cll_jax.methods.contract import Assumptions, Context, Method, mean_over_labels

# log 0 gets no gradient, so an unsmoothed diagonal could never learn that labels are noisy.
_SMOOTHING = 0.01


def _assumed(context: Context) -> jax.Array:
    return jnp.asarray(context.assumptions.t_hat)


def _learned(context: Context) -> jax.Array:
    return jax.nn.softmax(context.params)


def _start_at_assumed(told: Assumptions) -> jax.Array:
    return jnp.log((1 - _SMOOTHING) * told.t_hat + _SMOOTHING / len(told.t_hat))


def _cpe(name: str, matrix: Callable[[Context], jax.Array], mixes: bool, **fields: Any) -> Method:
    """The loss is −log q_j, and the prediction argmin_k ‖q − T_k‖₁. q is Tᵀp if `mixes`, else p."""

    def loss(logits: jax.Array, context: Context) -> jax.Array:
        if mixes:
            return -log_label_probabilities(logits, matrix(context))
        return -jax.nn.log_softmax(logits)

    def decode(logits: jax.Array, context: Context) -> jax.Array:
        q = jnp.exp(-loss(logits, context))
        return -jnp.abs(q[:, None, :] - matrix(context)[None]).sum(-1)

    return Method(name, mean_over_labels(loss), decode=decode, **fields)


METHODS = (
    _cpe("cpe_i", _assumed, mixes=False),
    _cpe("cpe_f", _assumed, mixes=True),
    _cpe("cpe_t", _learned, mixes=True, init=_start_at_assumed),
)
