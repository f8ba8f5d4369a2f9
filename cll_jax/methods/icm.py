"""Intra-cluster mixup: each row is mixed with another of its cluster, and so are their labels.

    x = λx₁ + (1 − λ)x₂,   L = λ·L(ȳ₁) + (1 − λ)·L(ȳ₂),   λ ~ Beta(α, α),   with L of SCL-NL.

A mixture across clusters would often hold a class that it rules out. The source, arXiv:2509.17971,
clusters self-supervised features. Here they are those of `auto`.
"""

import jax
import jax.numpy as jnp

from cll_jax.maths.corrections import label_mean
from cll_jax.methods.contract import Batch, Context, Method, MethodState, TrainingSet
from cll_jax.methods.surrogate import scl_nl


def start(rows: TrainingSet) -> MethodState:
    """Each row's cluster, by k-means."""
    from sklearn.cluster import KMeans

    features = rows.features()
    count = max(1, min(int(rows.assumptions.hyperparameters["clusters"]), len(features) // 2))
    return MethodState(KMeans(count, n_init=1, random_state=rows.seed).fit_predict(features))


def transform(key: jax.Array, batch: Batch, context: Context) -> Batch:
    """A row that is alone in its cluster is mixed with itself."""
    cluster, alpha = context.state.rows, context.hyperparameters["alpha"]
    (partner_key, share_key), size = jax.random.split(key), len(cluster)
    draws = jax.random.uniform(partner_key, (size, size)) - jnp.eye(size)
    partner = jnp.argmax(jnp.where(cluster[:, None] == cluster[None], draws, -2), 1)
    share = jax.random.beta(share_key, alpha, alpha, (size,), batch.x.dtype)

    def mixed(values: jax.Array) -> jax.Array:
        own = share.reshape(size, *[1] * (values.ndim - 1))
        return own * values + (1 - own) * values[partner]

    # The loss is linear in the weighted counts, so mixing those mixes the two losses.
    return Batch(mixed(batch.x), mixed(batch.labels * batch.weights[:, None]), jnp.ones(size))


def objective(
    logits: jax.Array, labels: jax.Array, weights: jax.Array, context: Context
) -> jax.Array:
    return label_mean(scl_nl(logits), labels, weights=weights)


_DEFAULTS = {"alpha": 0.2, "clusters": 50}
METHODS = (Method("icm", objective, transform=transform, start=start, hyperparameters=_DEFAULTS),)
