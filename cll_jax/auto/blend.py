"""The blend: proposals weighed by the likelihood of labels that they did not see.

    p(y | x) = softmax(Σ_c a_c·scores_c(x) + b)_y

The weights a > 0, the offsets b and the label models' parameters θ together maximise

    Σ_rows log Σ_y p(y | x)·P(what was said | y, θ)  +  log prior(a, b, θ).

One label says so little that the priors matter: without evidence, a stays at the prior weights.
"""

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple

import chex
import jax
import numpy as np

from cll_jax._base.threads import across_cores
from cll_jax.auto.calibration import inverse_temperature_for
from cll_jax.auto.features.graph import Graph
from cll_jax.auto.label_models import LabelModel
from cll_jax.auto.label_models.contract import LabelFit
from cll_jax.auto.numerics import (
    given_labels,
    log_dirichlet,
    log_normal,
    minimise,
    relative_chances,
    sample_rows,
    softmax,
)
from cll_jax.auto.problem import Proposal
from cll_jax.auto.tuning import Tuning
from cll_jax.labels.statements import Labels, held_out_weights

# The few parameters are settled by this many rows, and more would only cost time.
_MOST_ROWS = 100_000
# A line search may try any weight, and this cap on its logarithm keeps the logits finite.
_LARGEST_LOG_WEIGHT = 5


class BlendPrior(NamedTuple):
    """What is believed before the labels are seen.

    Attributes:
        label_models: how the labels arise.
        class_prior: [folds + 1, K], the classes' expected shares.
        concentration: the count, for each class, of the Dirichlet prior on those shares.
        confidence: the expected mean probability of the predicted class.
    """

    label_models: tuple[LabelModel, ...]
    class_prior: np.ndarray
    concentration: float
    confidence: float


@dataclasses.dataclass(frozen=True)
class Blend:
    """One fit without each fold and, last, one on all rows.

    Attributes:
        weights: [folds + 1, proposals], a.
        offsets: [folds + 1, K], b.
        label_fit: the label models, with θ.
    """

    proposals: Sequence[Proposal]
    weights: np.ndarray
    offsets: np.ndarray
    label_fit: LabelFit

    def scores(self) -> np.ndarray:
        """[n, folds + 1, K] Σ_c a_c·scores_c, without the offsets."""
        total = np.zeros_like(self.proposals[0].scores)
        for weights, proposal in zip(self.weights.T, self.proposals, strict=True):
            total += weights[:, None] * proposal.scores
        return total

    def probabilities(self, inverse_temperature: float = 1.0) -> np.ndarray:
        """[n, folds + 1, K] p(y | x)."""
        return softmax(inverse_temperature * (self.scores() + self.offsets), 2)

    def shares(self) -> list[tuple[Proposal, float]]:
        """Each proposal with its share of the weight, in the fit on all rows."""
        shares = self.weights[-1] / self.weights[-1].sum()
        return list(zip(self.proposals, shares.tolist(), strict=True))

    def trusted_graph(self, graphs: Sequence[Graph]) -> Graph:
        """The graph whose pooled labels have the most weight, or else the first of these."""
        shares = self.shares()
        graphs = [*graphs, *(p.graph for p in self.proposals if p.graph is not None)]
        return max(graphs, key=lambda graph: sum(share for p, share in shares if p.graph is graph))


class _BlendParams(NamedTuple):
    log_weights: np.ndarray  # [proposals]
    offsets: np.ndarray  # [K]
    label_params: tuple[chex.ArrayTree, ...]


class _BlendData(NamedTuple):
    """What all folds' fits share."""

    scores: np.ndarray  # [proposals, K, n], each row's from the fit without its fold
    observed: Sequence[chex.ArrayTree]  # for each label model
    label_models: tuple[LabelModel, ...]
    log_prior_weights: np.ndarray  # [proposals]
    concentration: float
    prior_strength: float  # above 1 where the labels overstate what they say
    tuning: Tuning


def _loss_and_gradient(
    params: _BlendParams, data: _BlendData, row_weights: np.ndarray, class_prior: np.ndarray
) -> tuple[float, _BlendParams]:
    """The negative logarithm of the posterior."""
    tuning, strength = data.tuning, data.prior_strength
    weights = np.exp(np.minimum(params.log_weights, _LARGEST_LOG_WEIGHT))
    p = softmax(np.tensordot(weights, data.scores, 1) + params.offsets[:, None], 0)
    terms = list(zip(data.label_models, params.label_params, data.observed, strict=True))
    evidence = np.zeros_like(p)
    for model, theta, said in terms:
        evidence += model.log_evidence(theta, said, len(row_weights)).T
    posterior, likelihood = given_labels(p, relative_chances(evidence, 0), 0)
    posterior *= row_weights
    value = row_weights @ (np.log(likelihood) + evidence.max(0)).astype(float)

    total = max(float(row_weights.sum()), 1e-6)
    shares, by_share = log_dirichlet(
        p @ row_weights / total + 1e-8, class_prior, data.concentration
    )
    pull = np.float32(strength / total) * by_share.astype(np.float32)
    by_logit = posterior + p * row_weights * (pull[:, None] - (pull @ p + 1))
    moved = params.log_weights - data.log_prior_weights
    each, by_each = log_normal(moved - moved.mean(), tuning.weight_prior_scale)
    total_moved = np.log(weights.sum() / np.exp(data.log_prior_weights).sum())
    together, by_total = log_normal(total_moved, tuning.total_weight_prior_scale)
    offsets, by_offset = log_normal(params.offsets, tuning.offset_prior_scale)
    value += strength * (shares + each + together + offsets)
    by_weight = np.tensordot(data.scores, by_logit, 2) + strength * by_total / weights.sum()

    by_label_params = []
    for model, theta, said in terms:
        prior, by_prior = model.log_prior(theta)
        value += prior
        by_evidence = model.evidence_gradient(theta, said, posterior.T)
        by_label_params.append(jax.tree.map(np.add, by_prior, by_evidence))
    gradient = _BlendParams(
        weights * by_weight + strength * by_each,
        by_logit.sum(1) + strength * by_offset,
        tuple(by_label_params),
    )
    return -value, jax.tree.map(np.negative, gradient)


def fit_blend(
    proposals: Sequence[Proposal],
    labels: Labels,
    fold_of: np.ndarray,
    prior: BlendPrior,
    tuning: Tuning,
) -> Blend:
    """The posterior's mode for each fold. `fold_of` is −1 for a row without labels."""
    # With no label at all, the rows only show how sure the prior weights are.
    judged = np.flatnonzero(fold_of >= 0 if fold_of.max() >= 0 else fold_of)
    rows = judged[sample_rows(len(judged), _MOST_ROWS)]
    labels, fold_of, size = labels.select(rows), fold_of[rows], len(labels.classes)
    row_weights = held_out_weights(labels)
    scores = np.array([proposal.scores[rows, fold_of].T for proposal in proposals], order="C")
    prior_weights = _scaled_prior_weights(proposals, scores, prior.confidence, tuning)

    predictions = np.tensordot(np.float32(prior_weights), scores, 1).argmax(0)
    observed = [model.observe(labels) for model in prior.label_models]
    starts = [
        model.init(said, row_weights, predictions)
        for model, said in zip(prior.label_models, observed, strict=True)
    ]
    models = tuple(start.model for start in starts)
    label_params = tuple(start.params for start in starts)
    label_steps = tuple(start.step_sizes for start in starts)
    start = _BlendParams(np.log(prior_weights), np.zeros(size), label_params)
    step_sizes = 1.0, _offset_step(labels, prior.concentration), label_steps
    overstatement = max((model.overstatement(labels) for model in models), default=1.0)
    data = _BlendData(
        scores, observed, models, start.log_weights, prior.concentration, overstatement, tuning
    )

    def fitted(fold: int) -> _BlendParams:
        heard = np.where(fold_of != fold, row_weights, 0).astype(np.float32)
        given = data, heard, prior.class_prior[fold]
        return minimise(lambda params: _loss_and_gradient(params, *given), start, step_sizes)

    folds = range(len(prior.class_prior))
    if len(rows) <= tuning.refitted_rows:
        fits = across_cores(fitted, folds)
    else:
        fits = across_cores(fitted, folds[-1:]) * len(folds)
    return Blend(
        tuple(proposals),
        np.exp([fit.log_weights for fit in fits]),
        np.stack([fit.offsets for fit in fits]),
        LabelFit(models, [fit.label_params for fit in fits]),
    )


def _scaled_prior_weights(
    proposals: Sequence[Proposal], scores: np.ndarray, confidence: float, tuning: Tuning
) -> np.ndarray:
    """The prior weights, times the factor at which their blend is as sure as is believed."""
    weights = np.array([proposal.prior_weight for proposal in proposals])
    logits = np.tensordot(np.float32(weights), scores, 1).T
    lowest, highest = np.array(tuning.logit_deviations) / (logits.std() or 1)
    return weights * inverse_temperature_for(confidence, logits, lowest, highest)


def _offset_step(labels: Labels, concentration: float) -> float:
    """About twice an offset's posterior deviation, from its two priors and the "not" labels."""
    count = max(float(labels.weights @ (labels.counts > 0).sum(1)), 1.0)
    return 2 / math.sqrt(4 + concentration / 4 + count / len(labels.classes) ** 3)
