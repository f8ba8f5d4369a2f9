"""All the label models together, with their fitted parameters."""

import dataclasses
from collections.abc import Callable, Sequence

import chex
import numpy as np
from scipy.special import logsumexp

from cll_jax.auto.label_models.contract import LabelModel
from cll_jax.labels.statements import Labels
from cll_jax.training.crossfit import held_out_weights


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
