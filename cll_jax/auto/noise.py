"""The fitted noise as plain numbers, which a model keeps in order to weigh later labels."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from scipy.special import expit, logsumexp, softmax

from cll_jax._base.arrays import Arrays
from cll_jax.auto.label_models import BY_SOURCE, Answers, BySource
from cll_jax.auto.label_models.by_class import ByClass, exact_log_evidence, log_evidence_under
from cll_jax.auto.label_models.by_source import SourceParams
from cll_jax.auto.label_models.contract import LabelFit, SourceRates
from cll_jax.auto.numerics import minimise
from cll_jax.auto.tuning import TUNING
from cll_jax.labels.statements import Labels, Origin, of_origin
from cll_jax.tables.names import fold

_MATRIX = "noise/matrix"
_WORST_RATE = 0.49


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

    def with_answers_fitted(self, log_p: np.ndarray, labels: Labels) -> Self:
        """The noise with each annotator's rates fitted to [n, K] held-out log-probabilities."""
        is_answer = Answers.covers(labels.statements)
        if not is_answer.any():
            return self
        others = dataclasses.replace(labels, statements=labels.statements.where(~is_answer))
        before, model = log_p + self.log_evidence(others), Answers.of(labels, TUNING)
        said = model.observe(labels)

        def cost(params: SourceParams) -> tuple[float, SourceParams]:
            joint = before + model.log_evidence(params, said, len(labels))
            prior, by_prior = model.log_prior(params)
            by_labels = model.evidence_gradient(params, said, softmax(joint, axis=1))
            slopes = (-a - b for a, b in zip(by_labels, by_prior, strict=True))
            return -logsumexp(joint, axis=1).sum() - prior, SourceParams(*slopes)

        start = model.init(said, labels.weights, log_p.argmax(1))
        fitted = model.describe(minimise(cost, start.params, start.step_sizes), labels)
        # While the model is weak, a run of "yes" must not come to speak against their classes.
        fitted = [
            each._replace(rates={name: min(rate, _WORST_RATE) for name, rate in each.rates.items()})
            for each in fitted
        ]
        kept = (source for source in self.sources if source.kind != model.kind)
        return dataclasses.replace(self, sources=(*kept, *fitted))

    def met(self, kind: str, sources: Sequence[str]) -> dict[str, np.ndarray]:
        """Each rate of this kind for these sources, or nothing if the fit met none of the kind."""
        met = {fold(source.name): source.rates for source in self.sources if source.kind == kind}
        rates = {}
        for name in next(iter(met.values()), ()):
            usual = {name: np.median([each[name] for each in met.values()])}
            rates[name] = np.array([met.get(fold(source), usual)[name] for source in sources])
        return rates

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
        priors = model.priors().items()
        assumed = {name: np.full(len(labels.sources), expit(prior.logit)) for name, prior in priors}
        return assumed | self.met(model.kind, labels.sources)


def posterior(scores: np.ndarray, labels: Labels, t_hat: np.ndarray) -> np.ndarray:
    """P(y | x, labels) ∝ softmax(scores)_y·P(labels | y), [n, K], taking the labels as right.

    A known class overrules the other labels, and labels that leave no class possible are ignored.
    """
    evidence = exact_log_evidence(labels.counts, t_hat)
    evidence[np.isneginf(evidence).all(1)] = 0
    known = labels.known >= 0
    evidence[known] = np.where(labels.known_mask[known], 0, -np.inf)
    return softmax(scores + evidence, axis=1)
