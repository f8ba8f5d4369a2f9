"""PLNL: POCR's loss on a widened set of labels, and a positive guess for the confident rows.

The source is ICLR 2025, OpenReview LPRxGZ7Oax. Its authors train two networks, each of which
guesses from the other's history, after 200 epochs of SCL-NL. This is one network from scratch.
"""

import jax
import jax.numpy as jnp
import numpy as np

from cll_jax.methods import augment
from cll_jax.methods.contract import Context, Method, MethodState, TrainingSet
from cll_jax.methods.pocr import pocr

_REMEMBERED, _NEIGHBOURS, _WIDENED_SHARE = 3, 500, 0.1


def start(rows: TrainingSet) -> MethodState:
    """Each row's last three epochs' logits, the latest last, and the labels that it gained."""
    count, size = rows.labels.shape
    return MethodState((np.zeros((count, _REMEMBERED, size)), np.zeros((count, size), bool)))


def objective(
    logits: jax.Array, labels: jax.Array, weights: jax.Array, context: Context
) -> jax.Array:
    (history, added), settings = context.state.rows, context.hyperparameters
    labels += added
    is_guess = jax.nn.one_hot(history.argmax(2), logits.shape[1], dtype=bool).all(1) & (labels == 0)
    is_guess &= jax.nn.softmax(history).mean(1) > settings["confidence"]
    is_confident = is_guess.any(1) & (context.epoch >= settings["warm_up"])
    positive = jax.nn.softplus(jnp.where(is_guess, -logits, logits)).mean(1)
    consistency = jnp.minimum(context.epoch / settings["ramp"], 1)
    negative = pocr(logits, labels, context.view_logits, consistency)
    losses = jnp.where(is_confident, positive, 0) + negative
    return jnp.sum(weights * losses, where=weights > 0) / jnp.maximum(weights.sum(), 1e-30)


def after_step(
    logits: jax.Array, labels: jax.Array, weights: jax.Array, context: Context
) -> MethodState:
    history, added = context.state.rows
    return MethodState((jnp.concatenate([history[:, 1:], logits[:, None]], 1), added))


def after_epoch(labels: jax.Array, weights: jax.Array, context: Context) -> MethodState:
    """Widens each row's own labels by those that its nearest rows have most often."""
    (history, added), own, trains = context.state.rows, labels > 0, weights > 0
    logits = history[:, -1]
    directions = logits / jnp.maximum(jnp.linalg.norm(logits, axis=1, keepdims=True), 1e-12)

    def label_counts(direction: jax.Array) -> jax.Array:
        cosines = jnp.where(trains, directions @ direction, -2)
        # A row is its own nearest, and its own labels are passed over below.
        return own[jax.lax.top_k(cosines, min(_NEIGHBOURS + 1, len(own)))[1]].sum(0)

    def widened() -> jax.Array:
        counts = jnp.where(own, -1, jax.lax.map(label_counts, directions, batch_size=256))
        top, wrong = jax.nn.softmax(logits).max(1), (~own).sum(1) - 1
        wanted = jnp.where(top > top.mean(where=trains), jnp.ceil(_WIDENED_SHARE * wrong), 1)
        ranks = jnp.argsort(jnp.argsort(-counts, axis=1), axis=1)
        return ranks < (jnp.minimum(wanted, wrong) * trains)[:, None]

    is_due = context.epoch + 1 >= context.hyperparameters["warm_up"]
    return MethodState((history, jax.lax.cond(is_due, widened, lambda: added)))


METHODS = (
    Method(
        "plnl",
        objective,
        views=(augment.plain, augment.weak, augment.strong),
        start=start,
        after_step=after_step,
        after_epoch=after_epoch,
        hyperparameters={"warm_up": 20, "confidence": 0.99, "ramp": 100},
    ),
)
