"""POCR: SCL-NL, plus consistency between augmented views."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax.scipy.special import xlogy

from cll_jax.maths.arguments import ArrayLike, as_floats, check_shape
from cll_jax.maths.counts import LabelsLike
from cll_jax.maths.numerics import log_complement, lowest_finite, weigh
from cll_jax.methods import augment
from cll_jax.methods.contract import Context, Method, mean_over_sets, set_losses, with_counts

# λ takes this long to rise, however long the run: a faster rise collapses the predictions.
_RAMP_EPOCHS = 100


def pocr(
    logits: ArrayLike,
    labels: LabelsLike,
    view_logits: Sequence[ArrayLike],
    consistency: ArrayLike = 1.0,
) -> jax.Array:
    """POCR: `scl_nl` on each label, plus consistency between augmented views.

        −Σ_{k∈S} log(1 − p_k) + λ·Σ_views KL(t ‖ p_view)

    The target t is p renormalised outside S, and has no gradient.

    Args:
        logits: `[batch, K]` outputs for the weakly augmented images, with p = softmax(logits).
        labels: Each row's set S of ruled-out classes, in any form that `label_mean` takes.
        view_logits: The `[batch, K]` outputs for each strongly augmented view.
        consistency: λ. The paper's rises from 0 to 1 over the first 100 epochs.

    Returns:
        `[batch]` losses. A row that rules out no class, or all of them, has 0.

    References:
        Wang, Feng and Zhang (IJCAI 2021), doi:10.24963/ijcai.2021/423.

    Examples:
        Here both terms are log 2:

        >>> import jax.numpy as jnp
        >>> from cll_jax import baselines
        >>> logits = jnp.log(jnp.array([[0.5, 0.3, 0.2]]))
        >>> with jnp.printoptions(precision=3):
        ...     print(baselines.pocr(logits, [0], [logits], consistency=1))
        [1.386]
    """
    weak, counts = with_counts(logits, "logits", labels)
    views = [as_floats(view, "view_logits") for view in view_logits]
    for view in views:
        check_shape(view, weak.shape, "Each of view_logits")
    weight = as_floats(consistency, "consistency")
    return set_losses(lambda excluded: _per_row(weak, excluded, views, weight), counts)


def _per_row(
    logits: jax.Array, excluded: jax.Array, views: Sequence[jax.Array], consistency: jax.Array
) -> jax.Array:
    loss = -jnp.sum(jnp.where(excluded, log_complement(logits), 0), axis=-1)
    target_logits = lowest_finite(jax.lax.stop_gradient(logits))
    target = jax.nn.softmax(jnp.where(excluded, -jnp.inf, target_logits))
    for view in views:
        divergence = xlogy(target, target) - weigh(target, jax.nn.log_softmax(view))
        loss += weigh(consistency, divergence.sum(-1))
    return loss


def _ramped(logits: jax.Array, excluded: jax.Array, context: Context) -> jax.Array:
    consistency = jnp.minimum(context.epoch / _RAMP_EPOCHS, 1)
    return _per_row(logits, excluded, context.view_logits, consistency)


METHODS = (
    Method("pocr", mean_over_sets(_ramped), views=(augment.weak, augment.strong, augment.strong)),
)
