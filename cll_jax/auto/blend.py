"""Weighing candidates by the likelihood of labels that they did not see, with T unknown.

    p(x) = softmax(Σ_c a_c·scores_c(x) + b),   T_ij ∝ ((1 − ε_i)·T̂_ij + ε_i/K)·exp(u_j + v_ij)

The weights a > 0, the offsets b, the noise ε and the bias u, v are fitted together. One label says
so little that the priors matter: without evidence, the blend stays at its usual weights.
"""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, softmax

from cll_jax.auto import likelihood
from cll_jax.auto.confidence import factor_for
from cll_jax.auto.features.neighbours import padded_size
from cll_jax.labels.statements import Labels
from cll_jax.maths.evidence import bias_test, count_table

_MOST_ROWS = 100_000
# With more labels than this, a few parameters gain too little from seeing them to matter.
_FEW_ROWS = 5_000
_SPREADS = np.geomspace(0.3, 5, 16)  # that the usual blend's logits may have
_BIAS_ALARM = 0.001
_TOLERANCE = 0.01  # in nats


class Candidate(NamedTuple):
    """[n, folds + 1, K] scores, and the weight that they get until labels say otherwise."""

    name: str
    scores: np.ndarray
    usual_weight: float

    @classmethod
    def of(cls, name: str, scores: np.ndarray, usual_weight: float) -> "Candidate":
        """Centres the scores over rows and classes, and gives them a variance of 1."""
        scores = scores - scores.mean(0, dtype=np.float64).astype(np.float32)
        scores -= scores.mean(2, keepdims=True)
        scores /= np.maximum(np.sqrt(np.square(scores).mean(2).mean(0)), 1e-6)[:, None]
        return cls(name, scores, usual_weight)


class Expectations(NamedTuple):
    """What is believed before the labels are seen.

    Attributes:
        t_hat: [K, K].
        may_be_biased: whether T may depart from T̂ by more than uniform noise.
        shares: [folds + 1, K], the classes' shares.
        firmness: the count, for each class, of the Dirichlet prior on those shares.
        confidence: the mean probability of the predicted class.
    """

    t_hat: np.ndarray
    may_be_biased: bool
    shares: np.ndarray
    firmness: float
    confidence: float = 0.8


@dataclasses.dataclass(frozen=True)
class Blend:
    """One fit without each fold and, last, one on all rows.

    Attributes:
        weights: [folds + 1, candidates].
        offsets, noise: [folds + 1, K].
        bias: [folds + 1, K, K], the factors exp(u_j + v_ij).
        biased: whether the labels have been shown to be.
    """

    weights: np.ndarray
    offsets: np.ndarray
    noise: np.ndarray
    bias: np.ndarray
    biased: bool

    def scores(self, candidates: list[Candidate]) -> np.ndarray:
        """Σ_c a_c·scores_c, [n, folds + 1, K], without the offsets."""
        total = np.zeros_like(candidates[0].scores)
        for weights, own in zip(self.weights.T, candidates, strict=True):
            total += weights[:, None] * own.scores
        return total

    def probabilities(self, candidates: list[Candidate]) -> np.ndarray:
        return softmax(self.scores(candidates) + self.offsets, axis=2)

    def matrices(self, t_hat: np.ndarray, noise: float | None = None) -> np.ndarray:
        """[folds + 1, K, K] estimates of T, at the fitted noise or another."""
        level = self.noise[..., None] if noise is None else noise
        matrices = ((1 - level) * t_hat + level / len(t_hat)) * self.bias
        return matrices / matrices.sum(2, keepdims=True)


class _Parameters(NamedTuple):
    log_weights: Any  # [candidates]
    offsets: Any  # [K]
    noise: Any  # the logit of ε
    class_noise: Any  # [K], added to it
    columns: Any  # [K]
    cells: Any  # [K, K]


class _Problem(NamedTuple):
    scores: Any  # [N, K, candidates], held out
    counts: Any  # [N, K]
    known: Any  # [N, K], the log-evidence of true labels
    usual: Any  # [candidates], the logarithms of their usual weights
    t_hat: Any
    firmness: Any
    bias_unit: Any  # about the standard error of log T in one cell; 0 if T̂ is known
    biased: Any  # the labels have been shown to be


def fit_blend(
    candidates: list[Candidate], marks: Labels, fold_of: np.ndarray, expected: Expectations
) -> Blend:
    """The posterior's mode. `fold_of` is −1 for a row without labels."""
    rows = np.sort(np.random.default_rng(0).permutation(np.flatnonzero(fold_of >= 0))[:_MOST_ROWS])
    marks, folds, t_hat = marks.select(rows), fold_of[rows], expected.t_hat
    size, labels = len(t_hat), max(float(marks.weights @ marks.counts.sum(1)), 1.0)
    scores = np.stack([own.scores[rows, folds] for own in candidates], 2)
    usual = np.array([own.usual_weight for own in candidates])
    logits = scores[:_FEW_ROWS] @ usual
    usual *= factor_for(expected.confidence, logits, _SPREADS / (logits.std() or 1))
    predictions, unit = (scores @ usual).argmax(1), size / math.sqrt(labels + size**2)
    alarm = bias_test(predictions, marks.counts > 0, t_hat)[0] < _BIAS_ALARM
    biased = expected.may_be_biased and alarm

    def padded(values: np.ndarray) -> np.ndarray:
        whole = np.zeros((padded_size(len(rows)), *values.shape[1:]), np.float32)
        whole[: len(rows)] = values
        return whole

    problem = _Problem(
        scores=padded(scores),
        counts=padded(marks.counts),
        known=padded(likelihood.known_evidence(marks)),
        usual=np.float32(np.log(usual)),
        t_hat=np.float32(t_hat),
        firmness=np.float32(expected.firmness),
        bias_unit=np.float32(unit * expected.may_be_biased),
        biased=biased,
    )
    placed, zeros = jax.device_put(problem), np.zeros(size)
    table = count_table(predictions, marks.counts) + 1
    cells = biased * np.log(table / table.mean(1, keepdims=True)) * (1 - np.eye(size)) / unit
    first = _Parameters(np.log(usual), zeros, np.array(-1.0), zeros, zeros, cells)
    # Steps of like effect in every parameter, without which L-BFGS needs many more of them.
    offset_unit = 2 / math.sqrt(4 + expected.firmness / 4 + labels / size**3)
    units = _Parameters(1.0, offset_unit, (1 + labels / 2000) ** -0.5, 1.0, 1.0, 1.0)

    def fitted(fold: int) -> _Parameters:
        weights, shares = padded(marks.weights * (folds != fold)), np.float32(expected.shares[fold])
        return _minimised(lambda at: _evaluate(at, placed, weights, shares), first, units)

    *others, last = range(len(expected.shares))
    whole = fitted(last)
    fits = [fitted(fold) if len(rows) <= _FEW_ROWS else whole for fold in others]
    found = _Parameters(*map(np.stack, zip(*fits, whole, strict=True)))
    noise, bias = _label_model(found, problem.bias_unit)
    return Blend(np.exp(found.log_weights), found.offsets, expit(noise), np.exp(bias), biased)


def _minimised(
    evaluate: Callable[[_Parameters], tuple[jax.Array, _Parameters]],
    first: _Parameters,
    units: _Parameters,
) -> _Parameters:
    """L-BFGS from `first`, on parameters that are measured in their `units`."""
    ends = np.cumsum([part.size for part in first])[:-1]
    scale = np.concatenate([np.full(p.size, unit) for p, unit in zip(first, units, strict=True)])

    def unpacked(vector: np.ndarray) -> _Parameters:
        parts = np.split((vector * scale).astype(np.float32), ends)
        return _Parameters(*(new.reshape(old.shape) for new, old in zip(parts, first, strict=True)))

    def value_and_slope(vector: np.ndarray) -> tuple[float, np.ndarray]:
        value, slopes = evaluate(unpacked(vector))
        return float(value), np.concatenate([np.asarray(own).ravel() for own in slopes]) * scale

    start = np.concatenate([part.ravel() for part in first]) / scale
    options = {"maxfun": 200, "ftol": _TOLERANCE / max(1, abs(value_and_slope(start)[0]))}
    found = minimize(value_and_slope, start, jac=True, method="L-BFGS-B", options=options)
    return unpacked(found.x)


def _label_model(parameters: _Parameters, unit: Any) -> tuple[Any, Any]:
    """The logit of each class's ε, and u_j + v_ij."""
    columns = parameters.columns[..., None, :] / math.sqrt(parameters.columns.shape[-1])
    noise = parameters.noise[..., None] + 6 * unit / (1 + 3 * unit) * parameters.class_noise
    return noise, unit * (columns + parameters.cells)


@jax.default_matmul_precision("highest")  # a line search needs more than an accelerator's default
def _objective(
    parameters: _Parameters, problem: _Problem, weights: jax.Array, shares: jax.Array
) -> jax.Array:
    """−log posterior, relative to labels drawn at random so that float32 holds the sum."""
    log_weights, offsets, size = parameters.log_weights, parameters.offsets, len(shares)
    noise, bias = _label_model(parameters, problem.bias_unit)
    level = jax.nn.sigmoid(noise)[:, None]
    log_t = jax.nn.log_softmax(jnp.log((1 - level) * problem.t_hat + level / size + 1e-8) + bias)
    logits = problem.scores.reshape(-1, len(log_weights)) @ jnp.exp(jnp.minimum(log_weights, 5))
    log_p = jax.nn.log_softmax(logits.reshape(-1, size) + offsets[None])
    evidence = problem.counts @ (log_t + math.log(size)).T + problem.known
    fit = weights @ jax.nn.logsumexp(log_p + evidence, axis=1)

    predicted = weights @ jnp.exp(log_p) / jnp.maximum(weights.sum(), 1e-6) + 1e-8
    moved = log_weights - problem.usual
    # Once bias is proven it has to be cheap, or a vague p(x) would be made to explain it.
    hidden_bias = _none_or_large(parameters.columns) + _none_or_large(parameters.cells)
    prior = (
        problem.firmness * size * shares @ jnp.log(shares / predicted)
        + _normal(moved - moved.mean(), 0.8)
        + _normal(jax.nn.logsumexp(log_weights) - jax.nn.logsumexp(problem.usual), 0.3)
        + _normal(offsets, 0.7)
        + _normal(parameters.noise + 1.5, 2.0)
        + _none_or_large(parameters.class_noise)
        + jnp.where(problem.biased, _normal(bias, 1.0), hidden_bias)
    )
    return prior - fit


def _normal(values: jax.Array, deviation: float) -> jax.Array:
    return jnp.sum((values / deviation) ** 2) / 2


def _none_or_large(effects: jax.Array) -> jax.Array:
    """A heavy-tailed prior on a group: effects no larger than chance vanish, and others stay."""
    return effects.size / 2 * jnp.log1p(4 * jnp.mean(effects**2))


_evaluate = jax.jit(jax.value_and_grad(_objective))
