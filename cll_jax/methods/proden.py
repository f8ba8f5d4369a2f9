"""PRODEN: each row keeps weights over the classes that its labels leave open.

    L = −Σ_k w_k·log p_k,   and after the step w ← p on those classes, renormalised.

Lv, Xu, Feng, Niu, Geng and Sugiyama (ICML 2020), arXiv:2002.08053.
"""

import jax
import jax.numpy as jnp

from cll_jax.methods.contract import Context, Method, MethodState, TrainingSet


def start(rows: TrainingSet) -> MethodState:
    """Equal weights over all classes. Each use restricts them to the open ones."""
    return MethodState(jnp.ones(rows.labels.shape) / rows.labels.shape[1])


def objective(
    logits: jax.Array, labels: jax.Array, weights: jax.Array, context: Context
) -> jax.Array:
    beliefs = context.state.rows * (1 - jnp.minimum(labels, 1))
    beliefs /= jnp.maximum(beliefs.sum(1, keepdims=True), 1e-30)
    losses = -jnp.sum(beliefs * jax.nn.log_softmax(logits), 1, where=beliefs != 0)
    # A row that rules out no class, or all of them, says nothing.
    weights *= (labels != 0).any(1) & ~(labels > 0).all(1)
    return jnp.sum(weights * losses, where=weights > 0) / jnp.maximum(weights.sum(), 1e-30)


def after_step(
    logits: jax.Array, labels: jax.Array, weights: jax.Array, context: Context
) -> MethodState:
    return MethodState(jax.nn.softmax(logits, where=labels == 0))


METHODS = (Method("proden", objective, start=start, after_step=after_step),)
