"""What every label model provides, and all of them together with their fitted parameters."""

import abc
import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import chex
import numpy as np
from scipy.special import logsumexp

from cll_jax.auto.tuning import Tuning
from cll_jax.labels.statements import Labels, held_out_weights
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


class SourceRates(NamedTuple):
    """How one annotator, rule, log or column errs.

    Attributes:
        kind: the kind of statement that these rates are for.
        statements: how many of that kind the source made.
        rates: the fitted chances of error, by name.
        reliability: 1 for a source that is never wrong, and 0 for one that speaks at random.
    """

    name: str
    kind: str
    statements: int
    rates: dict[str, float]
    reliability: float


@dataclasses.dataclass(frozen=True)
class LabelModel(abc.ABC):
    """P(what was said about a row | its class), for one kind of statement.

    Its parameters are a pytree of NumPy arrays. A model without any needs only the abstract
    methods.
    """

    tuning: Tuning

    @classmethod
    @abc.abstractmethod
    def assuming(cls, labels: Labels, choices: Choices, tuning: Tuning) -> Self | None:
        """The model of what the user has told, or None if the labels have none of its kind."""

    @abc.abstractmethod
    def observe(self, labels: Labels) -> chex.ArrayTree:
        """This model's statements as arrays."""

    @abc.abstractmethod
    def log_evidence(
        self, params: chex.ArrayTree, observed: chex.ArrayTree, rows: int, noise_floor: float = 0.0
    ) -> np.ndarray:
        """[rows, K] log P(a row's statements | class), up to a constant for each row.

        It is finite, and 0 for a row with no statement. At least the share `noise_floor` of the
        statements is taken to be random.
        """

    @abc.abstractmethod
    def signal(self, observed: chex.ArrayTree, weights: np.ndarray) -> np.ndarray:
        """[n, K] scores whose mean over the rows of one class is highest for that class.

        They are what gets pooled over similar rows, before any parameter is known. Each column
        has mean 0, and a row of weight 0 has no effect on any score.
        """

    def init(self, observed: chex.ArrayTree, weights: np.ndarray, predictions: np.ndarray) -> Start:
        """The start of a fit, given [n] rough predictions that did not see their rows' labels."""
        return Start(self, (), ())

    def teaching(self) -> Self:
        """The model that candidates learn from, which may use hints that cannot judge them."""
        return self

    def beside_teacher(self) -> Self:
        """The model of the statements that the student also gets at first hand."""
        return self

    def overstatement(self, labels: Labels) -> float:
        """How many times fewer independent rows than labelled ones there are to judge by."""
        return 1.0

    def hidden_errors(self, labels: Labels) -> float:
        """For each error of a model that held-out labels suggest, how many more they hide."""
        return 0.0

    def describe(self, params: chex.ArrayTree, labels: Labels) -> list[SourceRates]:
        """The fitted rates of each source that made this kind of statement."""
        return []

    def evidence_gradient(
        self, params: chex.ArrayTree, observed: chex.ArrayTree, posterior: np.ndarray
    ) -> chex.ArrayTree:
        """The gradient of Σ posterior·log_evidence, for an [n, K] posterior that is held fixed.

        By Fisher's identity it is also that of the labels' log-likelihood.
        """
        return ()

    def log_prior(self, params: chex.ArrayTree) -> tuple[float, chex.ArrayTree]:
        """The parameters' log-density, up to a constant, and its gradient."""
        return 0.0, ()

    def with_noise(self, params: chex.ArrayTree, rate: float) -> chex.ArrayTree:
        """The parameters with `rate` in place of the fitted share of random statements."""
        return params


@dataclasses.dataclass(frozen=True)
class LabelFit:
    """Label models, and their parameters without each fold and, last, on all rows."""

    models: tuple[LabelModel, ...]
    params: Sequence[tuple[chex.ArrayTree, ...]]

    def with_noise(self, rate: float) -> "LabelFit":
        """The same fit, with `rate` in place of every fitted share of random statements."""
        params = [
            tuple(m.with_noise(p, rate) for m, p in zip(self.models, fold, strict=True))
            for fold in self.params
        ]
        return LabelFit(self.models, params)

    def teaching(self) -> "LabelFit":
        """The same fit, with each model as candidates are to learn from it."""
        return LabelFit(tuple(model.teaching() for model in self.models), self.params)

    def beside_teacher(self) -> "LabelFit":
        """The same fit, for the statements that the student also gets at first hand."""
        return LabelFit(tuple(model.beside_teacher() for model in self.models), self.params)

    def log_evidence(self, labels: Labels, fold: int = -1) -> np.ndarray:
        """[n, K] log P(all that was said | class), with the tuning's floor on the noise.

        Given the class, the kinds of statement are independent.
        """
        evidence = np.zeros((len(labels), len(labels.classes)), np.float32)
        for model, params in zip(self.models, self.params[fold], strict=True):
            floor = model.tuning.noise_floor
            evidence += model.log_evidence(params, model.observe(labels), len(labels), floor)
        return evidence

    def losses(self, labels: Labels) -> Callable[[np.ndarray], np.ndarray]:
        """The function from [n, K] log-probabilities to each row's weighted −log P(labels | x)."""
        evidence, weights = self.log_evidence(labels), held_out_weights(labels)
        return lambda log_p: -weights * logsumexp(log_p + evidence, axis=1)
