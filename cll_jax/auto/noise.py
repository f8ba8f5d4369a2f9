"""The fitted noise as plain numbers, which a model keeps in order to weigh later labels."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from scipy.special import expit, softmax

from cll_jax._base.arrays import Arrays
from cll_jax.auto.label_models import BY_SOURCE, BySource
from cll_jax.auto.label_models.by_class import ByClass, log_evidence_under
from cll_jax.auto.label_models.contract import SourceRates
from cll_jax.auto.label_models.joint import LabelFit
from cll_jax.auto.tuning import TUNING
from cll_jax.labels.statements import Labels, Origin, of_origin

_MATRIX = "noise/matrix"


@dataclasses.dataclass(frozen=True)
class LabelNoise:
    """How each source errs.

    A source that the fit did not meet is taken to be like the others of its kind or, if there were
    none, like the prior for that kind.

    Attributes:
        sources: an entry for each source and each kind of statement that it made.
        matrix: [K, K], P(complementary label j | class i).
    """

    sources: tuple[SourceRates, ...]
    matrix: np.ndarray

    @classmethod
    def assumed(cls, t_hat: np.ndarray) -> Self:
        """The noise that is expected before any label has been seen."""
        noise = TUNING.noise_counts[1] / sum(TUNING.noise_counts)
        return cls((), (1 - noise) * np.asarray(t_hat, float) + noise / len(t_hat))

    @classmethod
    def fitted(cls, fit: LabelFit, labels: Labels, t_hat: np.ndarray) -> Self:
        """The noise of the fit on all rows."""
        sources, matrix = [], cls.assumed(t_hat).matrix
        for model, params in zip(fit.models, fit.params[-1], strict=True):
            sources += model.describe(params, labels)
            if isinstance(model, ByClass):
                matrix = model.matrix(params)
        return cls(tuple(sources), matrix)

    def log_evidence(self, labels: Labels) -> np.ndarray:
        """[n, K] log P(all that was said about a row | class), up to a constant for each row."""
        floor = TUNING.noise_floor
        evidence = log_evidence_under(self.matrix, ByClass.observe(labels).astype(float), floor)
        for kind in BY_SOURCE:
            if kind.covers(labels.statements).any():
                model = kind.of(labels, TUNING)
                said, rates = model.observe(labels), self._rates(model, labels)
                evidence += model.log_evidence_at(rates, said, len(labels), floor)
        return evidence

    def posterior(self, log_p: np.ndarray, labels: Labels) -> np.ndarray:
        """[n, K] P(y | x, labels) ∝ p(y | x)·P(labels | y). A class that is vouched for gets 1."""
        certain = of_origin(labels, Origin.CERTAIN).known_mask
        combined = softmax(log_p + self.log_evidence(labels), axis=1)
        return np.where(certain.any(1, keepdims=True), certain, combined)

    def describe(self) -> tuple[dict[str, Any], Arrays]:
        """The noise as JSON data and plain arrays."""
        return {"sources": [source._asdict() for source in self.sources]}, {_MATRIX: self.matrix}

    @classmethod
    def rebuild(cls, description: Mapping[str, Any], arrays: Arrays) -> Self:
        """The noise that `describe` described."""
        return cls(tuple(SourceRates(**entry) for entry in description["sources"]), arrays[_MATRIX])

    def _rates(self, model: BySource, labels: Labels) -> dict[str, Any]:
        """Each of the model's rates, for every source of these labels."""
        met = {source.name: source for source in self.sources if source.kind == model.kind}
        rates = {}
        for name, prior in model.priors().items():
            own = {source.name: source.rates[name] for source in met.values()}
            usual = np.median(list(own.values())) if own else expit(prior.logit)
            rates[name] = np.array([own.get(source, usual) for source in labels.sources])
        return rates
