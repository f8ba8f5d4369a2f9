"""What every method receives and must return."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np

from cll_jax.maths.corrections import label_mean
from cll_jax.maths.numerics import safe_divide, weigh
from cll_jax.maths.transition import check_matrix, check_shares
from cll_jax.maths.types import Array, ArrayLike, Scalar


class Assumptions(NamedTuple):
    """All that a learner is told, which never includes the true matrix or the noise rate.

    Every field is a leaf of the pytree, so a new value compiles nothing.

    Attributes:
        t_hat: `[K, K]`, the assumed transition matrix T̂.
        t_inv: `[K, K]`, its inverse.
        class_shares: `[K]`, the class prior π.
        label_shares: `[K]`, how often each label is taken to occur.
        gce_q: The exponent of the loss `gce`.
        sl_alpha: α of the loss `sl`.
        sl_a: A of the loss `sl`.
    """

    t_hat: Array
    t_inv: Array
    class_shares: Array
    label_shares: Array
    gce_q: Scalar = 0.7
    sl_alpha: Scalar = 0.01
    sl_a: Scalar = -4.0

    @classmethod
    def of(cls, t_hat: ArrayLike, class_shares: ArrayLike | None = None) -> "Assumptions":
        """Checks T̂ and the class shares (equal by default), and derives the rest in float64."""
        t_hat = check_matrix(t_hat, "The assumed matrix", invertible=True)
        num_classes = len(t_hat)
        shares = np.full(num_classes, 1 / num_classes)
        if class_shares is not None:
            shares = check_shares(class_shares, num_classes)
        return cls(t_hat, np.linalg.inv(t_hat), shares, shares @ t_hat)


@dataclasses.dataclass(frozen=True)
class Loss:
    """A named function from `[batch, K]` logits and the assumptions to `[batch, K]` losses."""

    name: str
    function: Callable[[jax.Array, Assumptions], jax.Array]


class Context(NamedTuple):
    """What an objective may use beside the logits and the labels.

    Attributes:
        assumptions: What the learner is told.
        loss: The base loss, if the method takes one.
        params: The method's own parameters, from `Method.init`.
        epoch: The number of epochs that are done.
        view_logits: The logits of each view after the first. Validation has none.
    """

    assumptions: Assumptions
    loss: Loss | None = None
    params: chex.ArrayTree | None = None
    epoch: Scalar = 0
    view_logits: tuple[jax.Array, ...] = ()

    def base_loss(self, logits: jax.Array) -> jax.Array:
        """Returns the run's loss for every class, `[batch, K]`."""
        assert self.loss is not None
        return self.loss.function(logits, self.assumptions)


# An objective takes [batch, K] logits, [batch, K] label counts, [batch] weights and the context.
Objective = Callable[[jax.Array, jax.Array, jax.Array, Context], jax.Array]
# A view takes a random key and one image with values from 0 to 1, and returns an altered image.
View = Callable[[jax.Array, jax.Array], jax.Array]


def _no_params(assumptions: Assumptions) -> None:
    return None


def _logits_as_scores(logits: jax.Array, context: Context) -> jax.Array:
    return logits


@dataclasses.dataclass(frozen=True)
class Method:
    """A way to train from complementary labels.

    Attributes:
        name: The value of `--method` that chooses it.
        objective: Gives the loss of a batch, or terms whose sum is that loss.
        default_loss: The name of its usual base loss, or None if it takes no loss.
        losses: The only losses that it can use, or None if it takes any base loss.
        ascends: Whether the terms are per-class risks, which Algorithm 1 is to follow.
        init: Makes the method's own parameters, which are trained with the network.
        decode: Turns logits into `[batch, K]` scores whose argmax is the prediction.
        views: Augmentations. The network sees each, and the first gives the objective's logits.
        supervised: Whether it is given true labels in place of complementary ones.
    """

    name: str
    objective: Objective
    default_loss: str | None = None
    losses: tuple[str, ...] | None = None
    ascends: bool = False
    init: Callable[[Assumptions], chex.ArrayTree | None] = _no_params
    decode: Callable[[jax.Array, Context], jax.Array] = _logits_as_scores
    views: tuple[View, ...] = ()
    supervised: bool = False


def mean_over_labels(per_label: Callable[[jax.Array, Context], jax.Array]) -> Objective:
    """Makes the objective that averages a `[batch, K]` table of losses over the observed labels."""

    def objective(
        logits: jax.Array, labels: jax.Array, weights: jax.Array, context: Context
    ) -> jax.Array:
        return label_mean(per_label(logits, context), labels, weights=weights)

    return objective


def mean_over_sets(per_row: Callable[[jax.Array, jax.Array, Context], jax.Array]) -> Objective:
    """Makes the objective that averages a `[batch]` loss of each row's set of labels.

    `per_row` gets the sets as a mask. A row that excludes no class, or every class, says nothing
    and is left out.
    """

    def objective(
        logits: jax.Array, labels: jax.Array, weights: jax.Array, context: Context
    ) -> jax.Array:
        excluded = labels > 0
        informative = excluded.any(-1) & ~excluded.all(-1)
        # The other rows get the set {0}, because a NaN in a gradient would survive a weight of 0.
        placeholder = (jnp.arange(labels.shape[-1]) == 0)[None]
        losses = per_row(logits, jnp.where(informative[:, None], excluded, placeholder), context)
        # Counts of NaN stand for a label that is no class, which has to show in the loss.
        weights = jnp.where(jnp.isnan(labels).any(-1), jnp.nan, weights * informative)
        return safe_divide(jnp.sum(weigh(weights, losses)), weights.sum())

    return objective
