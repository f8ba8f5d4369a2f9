"""What every label model provides."""

import abc
from typing import NamedTuple, Self

import chex
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from cll_jax.auto.tuning import Tuning
from cll_jax.labels.statements import Labels
from cll_jax.training.choices import Choices


class Start(NamedTuple):
    """Where the fit of a label model begins.

    Attributes:
        model: the model, with a prior that suits these labels.
        params: the first parameters.
        step_sizes: a number for each array of `params`, such that steps of these sizes change the
            posterior about equally. They decide how soon the fit ends, and not where.
    """

    model: "LabelModel"
    params: chex.ArrayTree
    step_sizes: chex.ArrayTree


class Revision(NamedTuple):
    """Another account of the labels: a model, and the [folds + 1, K] class prior that it needs."""

    model: "LabelModel"
    class_prior: np.ndarray


class LabelModel(struct.PyTreeNode, metaclass=abc.ABCMeta):
    """P(what was said about a row | its class), for one kind of statement.

    A model is a pytree, so that new values of its fields compile nothing. `log_evidence` and
    `log_prior` are pure JAX; the rest run on the host. A model without parameters needs only the
    three abstract methods.
    """

    tuning: Tuning = struct.field(pytree_node=False)

    @classmethod
    def assuming(cls, choices: Choices, tuning: Tuning) -> Self:
        """The model of what the user has told, before any label is seen."""
        return cls(tuning)

    @abc.abstractmethod
    def observe(self, labels: Labels) -> np.ndarray:
        """This model's statements as an [n, ...] array, in which zeros say nothing."""

    @abc.abstractmethod
    def log_evidence(
        self, params: chex.ArrayTree, observed: jax.Array, noise_floor: float = 0.0
    ) -> jax.Array:
        """[n, K] log P(a row's statements | class), up to a constant for each row.

        It is finite, and 0 for a row with no statement. At least the share `noise_floor` of the
        statements is taken to be random.
        """

    @abc.abstractmethod
    def signal(self, observed: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """[n, K] scores whose mean over the rows of one class is highest for that class.

        They are what gets pooled over similar rows, before any parameter is known. Each column
        has mean 0, and a row of weight 0 has no effect on any score.
        """

    def init(self, observed: np.ndarray, weights: np.ndarray, predictions: np.ndarray) -> Start:
        """The start of a fit, given [n] rough predictions that did not see their rows' labels."""
        return Start(self, (), ())

    def log_prior(self, params: chex.ArrayTree) -> jax.Array:
        """The parameters' log-density, up to a constant."""
        return jnp.zeros(())

    def with_noise(self, params: chex.ArrayTree, rate: float) -> chex.ArrayTree:
        """The parameters with `rate` in place of the fitted share of random statements."""
        return params

    def revise(
        self, observed: np.ndarray, fold_weights: np.ndarray, predictions: np.ndarray
    ) -> Revision | None:
        """Another account, if the blend's [n] held-out predictions show this one to be wrong.

        `fold_weights` is [folds + 1, n]: the rows' weights without each fold, and last with all.
        """
        return None


def centred(counts: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Weighted [n, K] counts less what the classes' frequencies predict, and those frequencies."""
    weighted = counts * weights[:, None]
    frequencies = weighted.sum(0) / (weighted.sum() or 1)
    return weighted - weighted.sum(1, keepdims=True) * frequencies, frequencies
