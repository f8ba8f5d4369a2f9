"""What every method receives and must return.

Some methods take a row's labels as one set. For them, a row that excludes no class or every class
says nothing: its loss is 0, and a mean leaves it out.
"""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np

from cll_jax._base import checks
from cll_jax._base.errors import InputError
from cll_jax.maths.arguments import Array, ArrayLike, Scalar, as_per_class, check_shape
from cll_jax.maths.corrections import label_mean
from cll_jax.maths.counts import LabelsLike, label_counts
from cll_jax.maths.evidence import unequal_shares
from cll_jax.maths.numerics import safe_divide, weigh
from cll_jax.maths.transition import check_matrix, check_shares

# It parses the value of a hyper-parameter, which may be any finite number.
HYPERPARAMETER = checks.number(float, "a number", lambda value: True)


class Assumptions(NamedTuple):
    """All that a method is told, which never includes the true matrix or the noise rate.

    Every number is a leaf of the pytree, so a new value compiles nothing. Training makes these;
    `of` makes one for a test of your own.

    Attributes:
        t_hat: `[K, K]`, the assumed transition matrix T̂.
        t_inv: `[K, K]`, its inverse.
        class_shares: `[K]`, the class prior π.
        label_shares: `[K]`, how often each label is taken to occur.
        gce_q: The exponent of the loss `gce`.
        sl_alpha: α of the loss `sl`.
        sl_a: A of the loss `sl`.
        hyperparameters: This run's value of each of `Method.hyperparameters`.

    Examples:
        >>> import cll_jax
        >>> cll_jax.Assumptions.of([[0, 1], [1, 0]], [0.75, 0.25]).label_shares.tolist()
        [0.25, 0.75]
    """

    t_hat: Array
    t_inv: Array
    class_shares: Array
    label_shares: Array
    gce_q: Scalar = 0.7
    sl_alpha: Scalar = 0.01
    sl_a: Scalar = -4.0
    hyperparameters: Mapping[str, Scalar] = {}

    @classmethod
    def of(cls, t_hat: ArrayLike, class_shares: ArrayLike | None = None) -> "Assumptions":
        """Checks T̂ and the class shares, and derives the rest in float64.

        Args:
            t_hat: `[K, K]`, an invertible matrix whose rows sum to one.
            class_shares: `[K]`, the class prior. By default it is equal.

        Returns:
            The assumptions, with the label shares that those two imply.

        Examples:
            >>> import cll_jax
            >>> cll_jax.Assumptions.of([[0, 1], [1, 0]]).class_shares.tolist()
            [0.5, 0.5]
        """
        t_hat = check_matrix(t_hat, "The assumed matrix", invertible=True)
        num_classes = len(t_hat)
        shares = np.full(num_classes, 1 / num_classes)
        if class_shares is not None:
            shares = check_shares(class_shares, num_classes)
        return cls(t_hat, np.linalg.inv(t_hat), shares, shares @ t_hat)


def with_shares_of(labels: np.ndarray, assumptions: Assumptions) -> Assumptions:
    """The assumptions with the class shares that `[n, K]` labels show, if those are unequal."""
    t_hat = np.asarray(assumptions.t_hat)
    if (shares := unequal_shares(labels.sum(0, dtype=float), t_hat)) is None:
        return assumptions
    return assumptions._replace(class_shares=shares, label_shares=shares @ t_hat)


@dataclasses.dataclass(frozen=True)
class Loss:
    """A named function from `[batch, K]` logits and the assumptions to `[batch, K]` losses."""

    name: str
    function: Callable[[jax.Array, Assumptions], jax.Array]


class MethodState(NamedTuple):
    """What a method remembers between steps. No gradient reaches it, and checkpoints hold it.

    Attributes:
        rows: Any pytree of arrays with an entry for each row. A step sees those of its batch.
        run: Any pytree of arrays for the whole run.

    Examples:
        >>> import cll_jax
        >>> cll_jax.MethodState(rows={"visits": [0, 0]})._replace(run=1.5)
        MethodState(rows={'visits': [0, 0]}, run=1.5)
    """

    rows: Any = None
    run: Any = None


class Batch(NamedTuple):
    """What a step trains on, which `Method.transform` may change.

    Attributes:
        x: `[batch, ...]` inputs, as the network takes them.
        labels: `[batch, K]` counts, which may be fractions.
        weights: `[batch]`.

    Examples:
        >>> import numpy as np
        >>> import cll_jax
        >>> batch = cll_jax.Batch(np.ones((2, 3)), np.eye(2), np.ones(2))
        >>> batch._replace(x=batch.x / 2).x.shape
        (2, 3)
    """

    x: jax.Array
    labels: jax.Array
    weights: jax.Array


class TrainingSet(NamedTuple):
    """The n rows of a run, from which `Method.start` makes the first state, in NumPy.

    Attributes:
        labels: `[n, K]` counts. A row that is held out has none.
        weights: `[n]`, with 0 for such a row.
        assumptions: What the method is told.
        seed: The run's.
        features: Gives the rows' `[n, d]` features, which `auto` finds without any label.

    Examples:
        >>> import cll_jax
        >>> def start(rows: cll_jax.TrainingSet):
        ...     return cll_jax.MethodState(rows=rows.labels == 0)
    """

    labels: np.ndarray
    weights: np.ndarray
    assumptions: Assumptions
    seed: int
    features: Callable[[], np.ndarray]


class Context(NamedTuple):
    """What a method's objective may use beside the logits and the labels.

    Attributes:
        assumptions: What the method is told: T̂, the shares and its hyper-parameters.
        loss: The base loss, if the method takes one. Call it through `base_loss`.
        params: The method's own parameters, from `Method.init`, as training has moved them.
        epoch: The number of epochs that are done. It is 0 in validation, so that the losses of
            different epochs compare, and in `Method.decode`.
        view_logits: The logits of each view after the first. Validation has none.
        state: The method's `MethodState`, whose `rows` are those of the labels beside it.
        features: With `Method.reads_features`, the `[batch, d]` inputs of the network's last dense
            layer, for the first view. Validation has None.

    Examples:
        >>> import cll_jax
        >>> context = cll_jax.Context(cll_jax.Assumptions.of([[0, 1], [1, 0]]), epoch=3)
        >>> context.assumptions.t_hat.shape, context.epoch
        ((2, 2), 3)
    """

    assumptions: Assumptions
    loss: Loss | None = None
    params: chex.ArrayTree | None = None
    epoch: Scalar = 0
    view_logits: tuple[jax.Array, ...] = ()
    state: MethodState = MethodState()
    features: jax.Array | None = None

    @property
    def hyperparameters(self) -> Mapping[str, Scalar]:
        """This run's value of each of the method's hyper-parameters, as traced scalars."""
        return self.assumptions.hyperparameters

    def base_loss(self, logits: jax.Array) -> jax.Array:
        """Applies the run's `loss`, in the objective of a method that has a `default_loss`.

        Args:
            logits: `[batch, K]` outputs of the model.

        Returns:
            `[batch, K]` losses, where column k is the loss if k is the true class.

        Examples:
            >>> import cll_jax
            >>> def objective(logits, labels, weights, context):
            ...     return -cll_jax.label_mean(context.base_loss(logits), labels, weights=weights)
            >>> method = cll_jax.Method("negated", objective, default_loss="mae")
            >>> results = cll_jax.sweep(method=method, loss="gce", model="linear", epochs=1)
            >>> results[0].loss
            'gce'
        """
        if self.loss is None:
            raise InputError("Only the objective of a method with a default_loss has a base loss.")
        return self.loss.function(logits, self.assumptions)


# An objective takes [batch, K] logits, [batch, K] label counts, [batch] weights and the context.
Objective = Callable[[jax.Array, jax.Array, jax.Array, Context], jax.Array]
# A view takes a random key and one image with values from 0 to 1, and returns an altered image.
View = Callable[[jax.Array, jax.Array], jax.Array]


def _no_params(assumptions: Assumptions) -> None:
    return None


def logits_as_scores(logits: jax.Array, context: Context) -> jax.Array:
    """The usual `Method.decode`."""
    return logits


@dataclasses.dataclass(frozen=True)
class Method:
    """A way to train from complementary labels. Every built-in method is one of these.

    Give it as the `method` of `sweep` or of `ComplementaryClassifier`, to `register_method`, or to
    a command as `--method=module:attribute`. Its functions are traced by JAX.

    Args:
        name: What the results call it.
        objective: `(logits, labels, weights, context)` to the batch's loss, or to `[K]` terms
            whose sum is that loss. The logits are `[batch, K]`, the labels `[batch, K]` counts of
            how often each class is ruled out, and the rows' weights `[batch]`. It always gets the
            whole batch, even where that is split over devices.
        default_loss: The name of its usual base loss, or None if it takes no loss.
        losses: The only built-in losses that it can use, or None if it takes any base loss.
        ascends: Whether the `[K]` terms are per-class risks, which Algorithm 1 is to follow.
        init: From the `Assumptions` to a pytree of the method's own parameters. They are trained
            with the network, by its optimiser, and come back as `context.params`.
        decode: `(logits, context)` to `[batch, K]` scores whose argmax is the prediction, and
            whose softmax is the probabilities. By default those are the logits.
        views: Augmentations, each from a key and one image to an image. The network sees each.
            The first gives the objective's logits, and the others `context.view_logits`.
        transform: `(key, batch, context)` to the `Batch` to train on, before any view.
        start: From a `TrainingSet` to the first `MethodState`. It alone is not traced.
        after_step: It has the objective's arguments, and gives the `MethodState` with the batch's
            new `rows`.
        after_epoch: `(labels, weights, context)` of all the rows, as a `TrainingSet` has them, to
            the whole new `MethodState`.
        reads_features: Whether it is given `context.features`.
        supervised: Whether it is given true labels in place of complementary ones.
        hyperparameters: The name and the default of each number that can be swept. They come back
            as `context.hyperparameters`, and new values compile nothing.

    Examples:
        The forward correction, with a temperature to sweep:

        >>> import cll_jax
        >>> def objective(logits, labels, weights, context):
        ...     scaled, t_hat = logits / context.hyperparameters["tau"], context.assumptions.t_hat
        ...     per_label = cll_jax.forward_correction(cll_jax.losses.cce, scaled, t_hat)
        ...     return cll_jax.label_mean(per_label, labels, weights=weights)
        >>> tempered = cll_jax.Method("tempered", objective, hyperparameters={"tau": 1})
        >>> results = cll_jax.sweep(
        ...     method=tempered, hyperparameters={"tau": [0.5, 2]}, model="linear", epochs=1
        ... )
        >>> [run.tau for run in results]
        [0.5, 2.0]
    """

    name: str
    objective: Objective
    _: dataclasses.KW_ONLY
    default_loss: str | None = None
    losses: tuple[str, ...] | None = None
    ascends: bool = False
    init: Callable[[Assumptions], chex.ArrayTree | None] = _no_params
    decode: Callable[[jax.Array, Context], jax.Array] = logits_as_scores
    views: tuple[View, ...] = ()
    transform: Callable[[jax.Array, Batch, Context], Batch] | None = None
    start: Callable[[TrainingSet], MethodState] | None = None
    after_step: Callable[[jax.Array, jax.Array, jax.Array, Context], MethodState] | None = None
    after_epoch: Callable[[jax.Array, jax.Array, Context], MethodState] | None = None
    reads_features: bool = False
    supervised: bool = False
    hyperparameters: Mapping[str, float] = dataclasses.field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        if not (isinstance(self.name, str) and self.name and callable(self.objective)):
            raise InputError("A Method takes its name first, and then its objective, a function.")
        if not isinstance(self.hyperparameters, Mapping) or not all(
            str(name).isidentifier() for name in self.hyperparameters
        ):
            raise InputError(
                f"The hyperparameters of {self.name} must map names such as tau to their defaults, "
                f"got {self.hyperparameters!r}."
            )
        defaults = {name: HYPERPARAMETER(name, x) for name, x in self.hyperparameters.items()}
        object.__setattr__(self, "hyperparameters", defaults)
        # A method is hashed to find its compiled program, which a list would not allow.
        object.__setattr__(self, "views", tuple(self.views))
        object.__setattr__(self, "losses", None if self.losses is None else tuple(self.losses))


def mean_over_labels(per_label: Callable[[jax.Array, Context], jax.Array]) -> Objective:
    """Makes the objective that averages a `[batch, K]` table of losses over the observed labels."""

    def objective(
        logits: jax.Array, labels: jax.Array, weights: jax.Array, context: Context
    ) -> jax.Array:
        return label_mean(per_label(logits, context), labels, weights=weights)

    return objective


def of_logits(per_label: Callable[[jax.Array], jax.Array]) -> Objective:
    """`mean_over_labels` for a table that depends on the logits alone."""
    return mean_over_labels(lambda logits, context: per_label(logits))


def with_counts(table: ArrayLike, name: str, labels: LabelsLike) -> tuple[jax.Array, jax.Array]:
    """Checks a `[batch, K]` table against its rows' labels, and gives it with their counts."""
    table = as_per_class(table, name)
    counts = label_counts(labels, table.shape[-1])
    check_shape(table, counts.shape, name)
    return table, counts


def set_losses(per_row: Callable[[jax.Array], jax.Array], counts: jax.Array) -> jax.Array:
    """Applies a function from a `[batch, K]` mask of excluded classes to `[batch]` losses."""
    excluded, informative = _sets(counts)
    return _showing_bad_labels(jnp.where(informative, per_row(excluded), 0), counts)


def mean_over_sets(per_row: Callable[[jax.Array, jax.Array, Context], jax.Array]) -> Objective:
    """Makes the objective that averages a `[batch]` loss of the logits and of such a mask."""

    def objective(
        logits: jax.Array, labels: jax.Array, weights: jax.Array, context: Context
    ) -> jax.Array:
        excluded, informative = _sets(labels)
        losses = per_row(logits, excluded, context)
        weights = _showing_bad_labels(weights * informative, labels)
        return safe_divide(jnp.sum(weigh(weights, losses)), weights.sum())

    return objective


def _sets(counts: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The mask of each row's set, and whether the row says anything."""
    excluded = counts > 0
    informative = excluded.any(-1) & ~excluded.all(-1)
    # The other rows get the set {0}, because a NaN in a gradient would survive a weight of 0.
    placeholder = (jnp.arange(counts.shape[-1]) == 0)[None]
    return jnp.where(informative[:, None], excluded, placeholder), informative


def _showing_bad_labels(values: jax.Array, counts: jax.Array) -> jax.Array:
    """Counts of NaN stand for a label that is no class, which has to show in the loss."""
    return jnp.where(jnp.isnan(counts).any(-1), jnp.nan, values)
