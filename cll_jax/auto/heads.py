"""Small networks, cross-fitted to the labels' likelihood and, for a student, to a teacher too."""

import dataclasses
import math
from collections.abc import Iterator

import numpy as np
from scipy.special import logsumexp

from cll_jax._base.progress import Progress, between
from cll_jax.auto import likelihood
from cll_jax.inputs.rows import Rows
from cll_jax.labels.statements import Labels
from cll_jax.methods import registry
from cll_jax.models import MLP, Linear, build_model
from cll_jax.models.adapter import Network
from cll_jax.training.choices import Choices
from cll_jax.training.crossfit import CrossFit, Schedule
from cll_jax.training.predictor import Predictor
from cll_jax.training.step import Program, Task
from cll_jax.training.trainer import seed_key

# Precisions of a Gaussian prior on the weights, strongest first; the decay is one over the rows.
_PRIORS = (8.0, 2.0, 0.5, 0.1)
_STUDENT_PRIOR = 1.0
_HIDDEN = 128
_FEWEST_STEPS, _MOST_STEPS = 480, 3200


@dataclasses.dataclass(frozen=True)
class Trained:
    """One network for each fold and, last, one for all rows.

    Attributes:
        log_p: [m, K] for the labelled rows, held out.
    """

    name: str
    predictors: list[Predictor]
    log_p: np.ndarray

    def scores(self, inputs: Rows, rows: np.ndarray) -> np.ndarray:
        """[rows, folds + 1, K] log-probabilities."""
        parts = [own.log_probabilities(inputs, rows).astype(np.float32) for own in self.predictors]
        return np.stack(parts, 1)


class Heads:
    """Trains any number of networks on the same rows and folds."""

    def __init__(self, crossfit: CrossFit, marks: Labels, choices: Choices) -> None:
        self.crossfit, self._marks, self._choices = crossfit, marks, choices
        self.trained, size = 0, len(marks.classes)
        self._models = {"linear": Linear(size), "mlp": MLP(size, _HIDDEN)}
        if choices.model is not None:
            self._models = {registry.name_of(choices.model): build_model(choices.model, size)}

    def by_likelihood(self, matrices: np.ndarray, on_progress: Progress) -> Iterator[Trained]:
        """Each model at its best decay, which is weakened until held-out labels fit worse."""
        labelled, given = self.crossfit.fold_of >= 0, self._choices.weight_decay
        decays = [prior / labelled.sum() for prior in _PRIORS] if given is None else [given]
        for family, name in enumerate(self._models):
            best, lowest = None, math.inf
            for done, decay in enumerate(decays, family * len(decays)):
                stage = np.array([done, done + 1]) / (len(decays) * len(self._models))
                trained = self._train(name, decay, matrices, None, between(on_progress, *stage))
                loss = self.losses(trained.log_p, matrices).mean()
                # The strongest decay can leave a network at zero, which says nothing of the next.
                if loss > lowest + 1e-3 / len(self._marks.classes):
                    break
                if loss < lowest:
                    best, lowest = trained, loss
            assert best is not None
            yield best

    def student(self, matrices: np.ndarray, targets: np.ndarray, on_progress: Progress) -> Trained:
        """The last model, taught the [n, folds + 1, K] targets; a row without any has zeros."""
        decay = self._choices.weight_decay
        decay = _STUDENT_PRIOR / len(targets) if decay is None else decay
        return self._train(list(self._models)[-1], decay, matrices, targets, on_progress)

    def losses(self, log_p: np.ndarray, matrices: np.ndarray) -> np.ndarray:
        """[m] weighted −log P(labels | x) of held-out log-probabilities."""
        marks = self._marks.select(self._marks.labelled_rows)
        return -marks.weights * logsumexp(log_p + likelihood.all_evidence(marks, matrices[-1]), 1)

    def _train(
        self,
        name: str,
        decay: float,
        matrices: np.ndarray,
        targets: np.ndarray | None,
        on_progress: Progress,
    ) -> Trained:
        choices, marks, told = self._choices, self._marks, self._choices.assumptions
        weights = marks.weights * (self.crossfit.fold_of >= 0 if targets is None else 1)
        tasks, self.trained = [], self.trained + 1
        for fold, matrix in enumerate(matrices):
            evidence = likelihood.all_evidence(marks, matrix).astype(np.float32)
            evidence -= evidence.max(1, keepdims=True)
            taught = np.zeros_like(evidence)
            if targets is not None:
                # Where a row's own labels say much, they overrule the teacher.
                taught = targets[:, fold] * np.exp(evidence)
                taught /= np.maximum(taught.sum(1, keepdims=True), 1e-30)
            labels = np.hstack([evidence, taught])
            tasks.append(Task(seed_key(choices.seed, 0), labels, weights, told, weight_decay=decay))
        batch_size, network = choices.batch_size or 128, Network(self._models[name])
        per_epoch = math.ceil(np.count_nonzero(weights) / batch_size)
        steps = int(np.clip(30 * per_epoch, _FEWEST_STEPS, max(_MOST_STEPS, 3 * per_epoch)))
        # Adam moves every weight equally far, so the logits of wide inputs move further.
        rate = 0.03 / math.sqrt(max(1, math.prod(self.crossfit.inputs.shape[1:]) / 16))
        schedule = Schedule(
            choices.epochs * per_epoch if choices.epochs else steps,
            choices.learning_rate or rate,
            "cosine",
        )
        program = Program(network, likelihood.LIKELIHOOD, None, "adam", batch_size)
        predictors = [
            Predictor(
                network.module,
                None,
                told,
                own | {"method": None},
                likelihood.OFFSET_SCALE * own["method"].astype(np.float64),
            )
            for own in self.crossfit.train(program, tasks, schedule, on_progress)
        ]
        return Trained(name, predictors, self.crossfit.held_out(predictors))
