"""The blend: proposals weighed by the likelihood of labels that they did not see.

    p(y | x) = softmax(Σ_c a_c·scores_c(x) + b)_y

The weights a > 0, the offsets b and the label models' parameters θ together maximise

    Σ_rows log Σ_y p(y | x)·P(what was said | y, θ)  +  log prior(a, b, θ).

One label says so little that the priors matter: without evidence, a stays at the prior weights.
"""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import softmax

from cll_jax.auto.confidence import inverse_temperature_for
from cll_jax.auto.label_models import LabelModel
from cll_jax.auto.label_models.joint import LabelFit
from cll_jax.auto.optimise import minimise
from cll_jax.auto.priors import log_dirichlet, log_normal
from cll_jax.auto.problem import Proposal
from cll_jax.auto.sampling import sample_rows
from cll_jax.auto.tuning import Tuning
from cll_jax.labels.statements import Labels
from cll_jax.maths.types import Array
from cll_jax.training.crossfit import held_out_weights
from cll_jax.training.padding import pad_rows

# The few parameters are settled by this many rows, and more would only cost time.
_MOST_ROWS = 100_000
# A line search may try any weight, and this cap on its logarithm keeps the logits finite.
_LARGEST_LOG_WEIGHT = 5


class Beliefs(NamedTuple):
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
        return softmax(inverse_temperature * (self.scores() + self.offsets), axis=2)

    def shares(self) -> list[tuple[Proposal, float]]:
        """Each proposal with its share of the weight, in the fit on all rows."""
        shares = self.weights[-1] / self.weights[-1].sum()
        return list(zip(self.proposals, shares.tolist(), strict=True))

    def trusted_graph(self, graphs: int) -> int:
        """The index of the graph whose pooled labels have the most weight."""
        shares = self.shares()
        trust = [sum(share for p, share in shares if p.graph == index) for index in range(graphs)]
        return int(np.argmax(trust))


class _Params(NamedTuple):
    log_weights: Array  # [proposals]
    offsets: Array  # [K]
    label_params: tuple[chex.ArrayTree, ...]


class _Data(NamedTuple):
    """What all folds' fits share, padded to N rows."""

    scores: Array  # [N, K, proposals], each row's from the fit without its fold
    observed: tuple[chex.ArrayTree, ...]  # for each label model
    label_models: tuple[LabelModel, ...]
    log_prior_weights: Array  # [proposals]
    concentration: Array
    prior_strength: Array  # above 1 where the labels overstate what they say


# A line search needs more digits than an accelerator's products have by default.
@jax.default_matmul_precision("highest")
def _log_posterior(
    params: _Params, data: _Data, row_weights: jax.Array, class_prior: jax.Array, tuning: Tuning
) -> jax.Array:
    weights = jnp.exp(jnp.minimum(params.log_weights, _LARGEST_LOG_WEIGHT))
    logits = (data.scores.reshape(-1, len(weights)) @ weights).reshape(data.scores.shape[:2])
    log_p = jax.nn.log_softmax(logits + params.offsets[None])
    terms = zip(data.label_models, params.label_params, data.observed, strict=True)
    evidence = sum(model.log_evidence(theta, said, len(log_p)) for model, theta, said in terms)
    log_likelihood = row_weights @ jax.nn.logsumexp(log_p + evidence, axis=1)

    class_shares = row_weights @ jnp.exp(log_p) / jnp.maximum(row_weights.sum(), 1e-6) + 1e-8
    moved = jnp.asarray(params.log_weights - data.log_prior_weights)
    total_moved = jax.nn.logsumexp(params.log_weights) - jax.nn.logsumexp(data.log_prior_weights)
    log_prior = (
        log_dirichlet(class_shares, class_prior, data.concentration)
        + log_normal(moved - moved.mean(), tuning.weight_prior_scale)
        + log_normal(total_moved, tuning.total_weight_prior_scale)
        + log_normal(params.offsets, tuning.offset_prior_scale)
    )
    label_priors = zip(data.label_models, params.label_params, strict=True)
    log_label_prior = sum(model.log_prior(theta) for model, theta in label_priors)
    return log_likelihood + data.prior_strength * log_prior + log_label_prior


_loss_and_gradient = jax.jit(
    jax.value_and_grad(lambda *arguments: -_log_posterior(*arguments)), static_argnums=4
)


def fit_blend(
    proposals: Sequence[Proposal],
    labels: Labels,
    fold_of: np.ndarray,
    beliefs: Beliefs,
    tuning: Tuning,
) -> Blend:
    """The posterior's mode for each fold. `fold_of` is −1 for a row without labels."""
    # With no label at all, the rows only show how sure the prior weights are.
    judged = np.flatnonzero(fold_of >= 0 if fold_of.max() >= 0 else fold_of)
    rows = judged[sample_rows(len(judged), _MOST_ROWS)]
    labels, fold_of, size = labels.select(rows), fold_of[rows], len(labels.classes)
    row_weights = held_out_weights(labels)
    scores = np.stack([proposal.scores[rows, fold_of] for proposal in proposals], axis=2)
    prior_weights = _scaled_prior_weights(proposals, scores, beliefs.confidence, tuning)

    predictions = (scores @ prior_weights).argmax(1)
    observed = [model.observe(labels) for model in beliefs.label_models]
    starts = [
        model.init(said, row_weights, predictions)
        for model, said in zip(beliefs.label_models, observed, strict=True)
    ]
    models = tuple(start.model for start in starts)
    label_params = tuple(start.params for start in starts)
    label_steps = tuple(start.step_sizes for start in starts)
    start = _Params(np.log(prior_weights), np.zeros(size), label_params)
    step_sizes = 1.0, _offset_step(labels, beliefs.concentration), label_steps
    data = _Data(
        pad_rows(scores),
        jax.tree.map(pad_rows, tuple(observed)),
        models,
        np.log(prior_weights),
        np.array(beliefs.concentration),
        np.array(max((model.overstatement(labels) for model in models), default=1.0)),
    )
    data = jax.device_put(data)

    @functools.cache
    def fitted(fold: int) -> _Params:
        given = (
            data,
            pad_rows(row_weights * (fold_of != fold)),
            beliefs.class_prior[fold],
            tuning,
        )
        return minimise(lambda params: _loss_and_gradient(params, *given), start, step_sizes)

    last = len(beliefs.class_prior) - 1
    fits = [fitted(fold if len(rows) <= tuning.refitted_rows else last) for fold in range(last + 1)]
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
    logits = scores @ weights
    lowest, highest = np.array(tuning.logit_deviations) / (logits.std() or 1)
    return weights * inverse_temperature_for(confidence, logits, lowest, highest)


def _offset_step(labels: Labels, concentration: float) -> float:
    """About twice an offset's posterior deviation, from its two priors and the "not" labels."""
    count = max(float(labels.weights @ (labels.counts > 0).sum(1)), 1.0)
    return 2 / math.sqrt(4 + concentration / 4 + count / len(labels.classes) ** 3)
