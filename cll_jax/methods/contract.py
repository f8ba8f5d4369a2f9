"""What every method receives and must return."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from cll_jax.maths.corrections import label_mean, safe_divide
from cll_jax.maths.transition import check_matrix, check_shares


class Assumptions(NamedTuple):
    """All that a learner is told. Every field is an array, so new values compile nothing."""

    t_hat: Any  # [K, K]
    t_inv: Any  # [K, K]
    class_shares: Any  # [K]
    label_shares: Any  # [K]
    gce_q: Any = 0.7
    sl_alpha: Any = 0.01
    sl_a: Any = -4.0

    @classmethod
    def of(cls, t_hat: Any, class_shares: Any = None) -> "Assumptions":
        """Checks T̂ and the class shares (equal by default), and derives the rest in float64."""
        t_hat = check_matrix(t_hat, "The assumed matrix", invertible=True)
        size = len(t_hat)
        equal = np.full(size, 1 / size)
        shares = equal if class_shares is None else check_shares(class_shares, size)
        return cls(t_hat, np.linalg.inv(t_hat), shares, shares @ t_hat)


@dataclasses.dataclass(frozen=True)
class Loss:
    """A named function from [batch, K] logits and the assumptions to [batch, K] losses."""

    name: str
    function: Callable[[jax.Array, Assumptions], jax.Array]


class Context(NamedTuple):
    """What an objective may use beside the logits and the labels."""

    assumptions: Assumptions
    loss: Loss | None = None
    params: Any = None  # the method's own, from `Method.init`
    epoch: Any = 0  # how many epochs are done
    view_logits: tuple[jax.Array, ...] = ()  # of the views after the first; none in validation

    def base_loss(self, logits: jax.Array) -> jax.Array:
        """The run's loss for every class, [batch, K]."""
        assert self.loss is not None
        return self.loss.function(logits, self.assumptions)


# (logits [batch, K], label counts [batch, K], row weights [batch], context)
Objective = Callable[[jax.Array, jax.Array, jax.Array, Context], jax.Array]
# (key, one image in 0..1) to an image
View = Callable[[jax.Array, jax.Array], jax.Array]


def _no_params(assumptions: Assumptions) -> None:
    return None


def _logits_as_scores(logits: jax.Array, context: Context) -> jax.Array:
    return logits


@dataclasses.dataclass(frozen=True)
class Method:
    """A way to train from complementary labels.

    Attributes:
        objective: gives a scalar, or terms whose sum is the loss.
        default_loss: None for a method that takes no loss.
        losses: the only losses it can use; None for any base loss.
        ascends: the terms are per-class risks, to be followed by Algorithm 1.
        init: makes parameters of the method's own, trained with the network.
        decode: turns logits into [batch, K] scores whose argmax is the prediction.
        views: augmentations; the network sees each, and the first gives `logits`.
        supervised: it is given true labels in place of complementary ones.
    """

    name: str
    objective: Objective
    default_loss: str | None = None
    losses: tuple[str, ...] | None = None
    ascends: bool = False
    init: Callable[[Assumptions], Any] = _no_params
    decode: Callable[[jax.Array, Context], jax.Array] = _logits_as_scores
    views: tuple[View, ...] = ()
    supervised: bool = False


def mean_over_labels(per_label: Callable[[jax.Array, Context], jax.Array]) -> Objective:
    """The objective that averages a [batch, K] table of losses over the observed labels."""

    def objective(
        logits: jax.Array, labels: jax.Array, weights: jax.Array, context: Context
    ) -> jax.Array:
        return label_mean(per_label(logits, context), labels, weights=weights)

    return objective


def mean_over_sets(per_row: Callable[[jax.Array, jax.Array, Context], jax.Array]) -> Objective:
    """The objective that averages a [batch] loss of each row's set of labels, given as a mask.

    A row that excludes no class, or every class, says nothing and is left out.
    """

    def objective(
        logits: jax.Array, labels: jax.Array, weights: jax.Array, context: Context
    ) -> jax.Array:
        excluded = labels > 0
        informative = excluded.any(-1) & ~excluded.all(-1)
        # Those rows get a harmless set, because a NaN would survive its weight of 0.
        harmless = (jnp.arange(labels.shape[-1]) == 0)[None]
        losses = per_row(logits, jnp.where(informative[:, None], excluded, harmless), context)
        weights = weights * informative
        return safe_divide(jnp.sum(weights * losses), weights.sum())

    return objective
