"""Small networks on the one training loop, each trained once without every fold and once on all."""

import dataclasses
import functools
import math
from collections.abc import Callable

import flax.linen as nn
import numpy as np
from scipy.special import logsumexp, softmax

from cll_jax._base.progress import Progress
from cll_jax.auto.label_models.joint import LabelFit
from cll_jax.auto.likelihood import Supervision, likelihood_method
from cll_jax.auto.tuning import Tuning
from cll_jax.inputs.rows import Rows
from cll_jax.labels.statements import Labels
from cll_jax.methods import registry
from cll_jax.models import MLP, Linear, build_model
from cll_jax.models.adapter import Network
from cll_jax.training.choices import Choices
from cll_jax.training.crossfit import CrossFit, Schedule, held_out_weights
from cll_jax.training.predictor import Predictor
from cll_jax.training.step import Program, Task
from cll_jax.training.trainer import seed_key

# It gives a teacher's [n, K] probabilities without one fold, with zeros for rows that have none.
Targets = Callable[[int], np.ndarray]


@dataclasses.dataclass(frozen=True)
class Architecture:
    """A module, and what a report calls it."""

    description: str
    module: nn.Module


@dataclasses.dataclass(frozen=True)
class FoldModels:
    """A model without each fold and, last, one of all rows.

    Attributes:
        description: what a report calls it.
        predictors: the folds + 1 models.
        held_out: [m, K] log-probabilities of the labelled rows, each without its own fold.
    """

    description: str
    predictors: list[Predictor]
    held_out: np.ndarray

    def scores(self, inputs: Rows, rows: np.ndarray) -> np.ndarray:
        """[rows, folds + 1, K] log-probabilities."""
        by_fold = [p.log_probabilities(inputs, rows).astype(np.float32) for p in self.predictors]
        return np.stack(by_fold, 1)


@dataclasses.dataclass(frozen=True)
class Networks:
    """Trains any number of networks on the same rows, labels and folds."""

    crossfit: CrossFit
    labels: Labels
    choices: Choices
    tuning: Tuning

    @functools.cached_property
    def architectures(self) -> list[Architecture]:
        """The user's model, or else a linear one and a small network. The last is the student."""
        size, model = len(self.labels.classes), self.choices.model
        if model is not None:
            return [Architecture(f"the {registry.name_of(model)} model", build_model(model, size))]
        return [
            Architecture("a linear model", Linear(size)),
            Architecture("a small network", MLP(size, self.tuning.hidden_units)),
        ]

    def held_out_losses(self, label_fit: LabelFit) -> Callable[[np.ndarray], np.ndarray]:
        """The function from `FoldModels.held_out` to each labelled row's −log P(labels | x)."""
        labelled = self.labels.select(self.labels.labelled_rows)
        evidence, weights = label_fit.log_evidence(labelled), held_out_weights(labelled)
        return lambda log_p: -weights * logsumexp(log_p + evidence, axis=1)

    def train(
        self,
        architecture: Architecture,
        weight_decay: float,
        label_fit: LabelFit,
        on_progress: Progress,
        targets: Targets | None = None,
    ) -> FoldModels:
        """Fits the labels' likelihood and any targets. Only targets teach an unlabelled row."""
        choices, gain = self.choices, self.tuning.offset_gain
        weights = self.labels.weights
        heard = label_fit.teaching() if targets is None else label_fit.beside_teacher()
        if targets is None:
            weights = np.where(self.crossfit.fold_of >= 0, weights, 0)

        def supervision(fold: int) -> Supervision:
            evidence = heard.log_evidence(self.labels, fold)
            evidence -= evidence.max(1, keepdims=True)
            if targets is None:
                confirmed = self.labels.known_mask * softmax(evidence, axis=1)
                return Supervision(evidence, self.tuning.confirmed_pull * confirmed)
            # Bayes' rule lets a row's own labels overrule the teacher where they say much.
            posterior = targets(fold) * np.exp(evidence)
            posterior /= np.maximum(posterior.sum(1, keepdims=True), 1e-30)
            return Supervision(evidence, posterior)

        batch_size = choices.batch_size or self.tuning.batch_size
        key, assumptions = seed_key(choices.seed, 0), choices.assumptions
        trained = self.crossfit.train(
            Program(
                Network(architecture.module), likelihood_method(gain), None, "adam", batch_size
            ),
            lambda fold: Task(
                key, supervision(fold), weights, assumptions, weight_decay=weight_decay
            ),
            self._schedule(math.ceil(np.count_nonzero(weights) / batch_size)),
            on_progress,
        )
        predictors = [
            Predictor(
                module=architecture.module,
                decoder=None,
                assumptions=assumptions,
                weights=variables | {"method": None},
                offsets=gain * np.asarray(variables["method"], np.float64),
            )
            for variables in trained
        ]
        return FoldModels(architecture.description, predictors, self.crossfit.held_out(predictors))

    def _schedule(self, steps_per_epoch: int) -> Schedule:
        choices, tuning = self.choices, self.tuning
        most_steps = max(tuning.most_steps, tuning.fewest_epochs * steps_per_epoch)
        steps = min(max(tuning.epochs * steps_per_epoch, tuning.fewest_steps), most_steps)
        width = math.prod(self.crossfit.inputs.shape[1:])
        rate = tuning.learning_rate / math.sqrt(max(1, width / tuning.learning_rate_width))
        return Schedule(
            choices.epochs * steps_per_epoch if choices.epochs else steps,
            choices.learning_rate or rate,
            "cosine",
        )
