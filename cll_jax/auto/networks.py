"""The students' training: once without each fold, and once on all rows."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from cll_jax._base.notices import OnProgress, between
from cll_jax.auto.label_models.contract import LabelFit
from cll_jax.auto.numerics import relative_chances
from cll_jax.auto.open_world import LikenessFit
from cll_jax.auto.projected import Projected
from cll_jax.auto.small_networks import NetworkTargets, train_networks
from cll_jax.auto.trees import Forest
from cll_jax.auto.tuning import Tuning
from cll_jax.inputs.rows import Rows
from cll_jax.labels.statements import Labels
from cll_jax.maths.arguments import Array
from cll_jax.maths.numerics import safe_divide
from cll_jax.methods import Assumptions, Context, Method, registry
from cll_jax.models import build_model
from cll_jax.models.adapter import Network
from cll_jax.training.choices import Choices
from cll_jax.training.crossfit import CrossFit, Schedule
from cll_jax.training.predictor import Predictor
from cll_jax.training.step import Program, Task
from cll_jax.training.trainer import seed_key


class Supervision(NamedTuple):
    """What a network learns from, in the place of a method's label counts.

    Attributes:
        log_evidence: [n, K] log P(what was said | class), up to a constant for each row.
        targets: [n, K] probabilities from a teacher, or zeros where there are none.
    """

    log_evidence: Array
    targets: Array


def likelihood_loss(logits: jax.Array, supervision: Supervision, weights: jax.Array) -> jax.Array:
    """−mean [log Σ_y p_y·P(what was said | y) + Σ_y target_y·log p_y], for p = softmax(logits).

    For one complementary label j and no targets it is −log (Tᵀp)_j, the forward correction.
    """
    log_p = jax.nn.log_softmax(logits)
    likelihood = jax.nn.logsumexp(log_p + supervision.log_evidence, -1)
    imitation = (supervision.targets * log_p).sum(-1)
    return -safe_divide(weights @ (likelihood + imitation), weights.sum())


@functools.cache  # An equal method reuses the compiled program.
def likelihood_method(offset_gain: float) -> Method:
    """`likelihood_loss` as a method that adds gain × its [K] parameters to the logits."""

    def objective(
        logits: jax.Array, supervision: Supervision, weights: jax.Array, context: Context
    ) -> jax.Array:
        offsets = offset_gain * jnp.asarray(context.params)
        return likelihood_loss(logits + offsets[None], supervision, weights)

    def zero_offsets(assumptions: Assumptions) -> jax.Array:
        return jnp.zeros(len(assumptions.t_hat))

    return Method("likelihood", objective, init=zero_offsets)  # type: ignore[arg-type]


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
    """Trains a small network on the [n, d] features, or the user's own model on the inputs.

    With a `likeness`, the small network is joined by the scores that suit the class `other`.
    """

    crossfit: CrossFit
    features: np.ndarray
    labels: Labels
    choices: Choices
    tuning: Tuning
    likeness: LikenessFit | None = None

    def train(
        self,
        targets: Callable[[int], np.ndarray],
        label_fit: LabelFit,
        forests: Sequence[Forest],
        on_progress: OnProgress,
    ) -> FoldModels:
        """Fits the targets and the labels' likelihood. Only the targets teach an unlabelled row.

        `targets` gives a teacher's [n, K] probabilities without one fold, and zeros for rows that
        have none. A small network learns what the `forests`, one for each fold, leave to it, and
        keeps them. A user's own model has to learn all of it.
        """
        heard = label_fit.beside_teacher()

        def supervision(fold: int) -> Supervision:
            evidence = heard.log_evidence(self.labels, fold)
            evidence -= evidence.max(1, keepdims=True)
            # Bayes' rule lets a row's own labels overrule the teacher where they say much.
            posterior = targets(fold) * np.exp(evidence)
            posterior /= np.maximum(posterior.sum(1, keepdims=True), 1e-30)
            return Supervision(evidence, posterior)

        if self.choices.model is None:
            description = "a small network with boosted trees" if forests else "a small network"
            predictors = self._train_small(supervision, forests, on_progress)
        else:
            description = f"the {registry.name_of(self.choices.model)} model"
            predictors = self._train_users_model(supervision, on_progress)
        return FoldModels(description, predictors, self.crossfit.held_out(predictors))

    def _train_small(
        self,
        supervision: Callable[[int], Supervision],
        forests: Sequence[Forest],
        on_progress: OnProgress,
    ) -> list[Predictor]:
        runs, size = self.crossfit.folds + 1, len(self.labels.classes)
        predictors = []
        for folds in self.crossfit.stacks():
            targets = self._targets(folds, supervision, forests)
            layers = train_networks(
                self.features,
                targets,
                self.tuning.hidden_units,
                self._weight_decay,
                self.tuning.offset_gain,
                self._schedule,
                self._batch_size,
                self.choices.seed,
                between(on_progress, folds.start / runs, folds.stop / runs),
            )
            for fold, *own in zip(folds, *layers, strict=True):
                likeness, at = None, fold - folds.start
                if self.likeness is not None:
                    likeness = self.likeness(targets.targets[:, at], targets.weights[:, at])
                    own[-1] *= self.tuning.network_share
                model, weights = Projected.of(own, forests[fold] if forests else None, likeness)
                assumptions = self.choices.assumptions
                predictors.append(Predictor(model, None, assumptions, weights, np.zeros(size)))
        return predictors

    def _targets(
        self, folds: range, supervision: Callable[[int], Supervision], forests: Sequence[Forest]
    ) -> NetworkTargets:
        shape = len(self.labels), len(folds), len(self.labels.classes)
        chances, targets, base = np.zeros((3, *shape), np.float32)
        for index, fold in enumerate(folds):
            evidence, targets[:, index] = supervision(fold)
            chances[:, index] = relative_chances(np.asarray(evidence), 1)
            if forests:
                base[:, index] = forests[fold].logits(self.features)
        weights = self.labels.weights[:, None] * (self.crossfit.fold_of[:, None] != folds)
        return NetworkTargets(weights.astype(np.float32), chances, targets, base)

    def _train_users_model(
        self, supervision: Callable[[int], Supervision], on_progress: OnProgress
    ) -> list[Predictor]:
        choices, gain, decay = self.choices, self.tuning.offset_gain, self._weight_decay
        module = build_model(choices.model, len(self.labels.classes))
        key, assumptions, weights = (
            seed_key(choices.seed, 0),
            choices.assumptions,
            self.labels.weights,
        )
        trained = self.crossfit.train(
            Program(Network(module), likelihood_method(gain), None, "adam", self._batch_size),
            lambda fold: Task(key, supervision(fold), weights, assumptions, weight_decay=decay),
            self._schedule,
            on_progress,
        )
        return [
            Predictor(
                module=module,
                decoder=None,
                assumptions=assumptions,
                weights=variables | {"method": None},
                offsets=gain * np.asarray(variables["method"], np.float64),
            )
            for variables in trained
        ]

    @property
    def _batch_size(self) -> int:
        return self.choices.batch_size or self.tuning.batch_size

    @property
    def _weight_decay(self) -> float:
        given = self.choices.weight_decay
        return self.tuning.student_precision / len(self.labels) if given is None else given

    @property
    def _schedule(self) -> Schedule:
        choices, tuning = self.choices, self.tuning
        steps_per_epoch = math.ceil(len(self.labels) / self._batch_size)
        most_steps = max(tuning.most_steps, tuning.fewest_epochs * steps_per_epoch)
        steps = min(max(tuning.epochs * steps_per_epoch, tuning.fewest_steps), most_steps)
        width = math.prod(self.crossfit.inputs.shape[1:])
        rate = tuning.learning_rate / math.sqrt(max(1, width / tuning.learning_rate_width))
        return Schedule(
            choices.epochs * steps_per_epoch if choices.epochs else steps,
            choices.learning_rate or rate,
            "cosine",
        )
