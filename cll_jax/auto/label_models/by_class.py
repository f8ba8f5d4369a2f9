"""Complementary labels whose chances depend on the row's class alone.

    P(label j | class i) = T_ij ∝ ((1 − ε_i)·T̂_ij + ε_i/K)·exp(v_ij)

T̂ is the matrix that the user assumes, ε_i the share of random labels in class i, and v_ij any
further bias, which is 0 unless a test shows it and the user has not given T̂ as known.
"""

import dataclasses
import math
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit, logit, softmax

from cll_jax.auto.label_models.contract import LabelModel, SourceRates, Start
from cll_jax.auto.numerics import log_none_or_large, log_normal
from cll_jax.auto.tuning import Tuning
from cll_jax.labels.statements import Labels, Origin, of_origin
from cll_jax.maths.evidence import bias_test, count_table
from cll_jax.training.choices import Choices

# The fit starts from a noise of 27%, from where it can move either way.
_FIRST_NOISE_LOGIT = -1.0
# The noise logit is known to about ±1 from this many labels, which sets its step size.
_LABELS_TO_SEE_NOISE = 2000


class MatrixParams(NamedTuple):
    """The departures from T̂. All but the first are measured in `ByClass.cell_error`."""

    noise_logit: np.ndarray  # a scalar, shared by the classes
    class_noise: np.ndarray  # [K], added to it
    bias: np.ndarray  # [K, K], v


@dataclasses.dataclass(frozen=True)
class ByClass(LabelModel):
    """Noisy and perhaps biased complementary labels.

    Attributes:
        t_hat: [K, K], the assumed matrix.
        may_be_biased: whether T may depart from T̂ by more than uniform noise.
        shown_biased: whether a significance test has shown that it does.
        cell_error: about the standard error of log T in one cell, or 0 if T̂ is known.
    """

    t_hat: np.ndarray
    may_be_biased: bool
    shown_biased: bool = False
    cell_error: float = 0.0

    @classmethod
    def assuming(cls, labels: Labels, choices: Choices, tuning: Tuning) -> Self | None:
        if not labels.has_not_labels:
            return None
        return cls(tuning, np.asarray(choices.assumptions.t_hat), not choices.transition_known)

    @staticmethod
    def observe(labels: Labels) -> np.ndarray:
        """[n, K] counts, scaled so that a row's commonest label counts once.

        Repeats on one row are seldom independent, so they only say which of its labels to trust.
        """
        counts = of_origin(labels, Origin.GIVEN).counts
        return np.divide(counts, np.maximum(counts.max(1, keepdims=True), 1), dtype=np.float32)

    def log_evidence(
        self, params: MatrixParams, observed: np.ndarray, rows: int, noise_floor: float = 0.0
    ) -> np.ndarray:
        return log_evidence_under(self.matrix(params), observed, noise_floor)

    def evidence_gradient(
        self, params: MatrixParams, observed: np.ndarray, posterior: np.ndarray
    ) -> MatrixParams:
        counts, noise = posterior.T @ observed, self._noise(params)
        by_log_cell = counts - self.matrix(params) * counts.sum(1, keepdims=True)
        by_cell = by_log_cell / self._noisy(noise)
        by_logit = noise * (1 - noise) * (by_cell * (1 / len(noise) - self.t_hat)).sum(1)
        return MatrixParams(
            by_logit.sum(), self._class_unit * by_logit, self._bias_unit * by_log_cell
        )

    def log_prior(self, params: MatrixParams) -> tuple[float, MatrixParams]:
        tuning, logit = self.tuning, params.noise_logit
        right, wrong = tuning.noise_counts
        noise = -wrong * np.logaddexp(0, -logit) - right * np.logaddexp(0, logit)
        by_logit = wrong - (right + wrong) * expit(logit)
        classes, by_class = log_none_or_large(params.class_noise, tuning.effect_sparsity)
        bias, by_bias = log_normal(params.bias, tuning.bias_prior_scale / (self._bias_unit or 1))
        return noise + classes + bias, MatrixParams(by_logit, by_class, by_bias)

    def signal(self, observed: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """E[label | x] = Tᵀp(x), so centred labels are decoded by a damped inverse of T̂.

        Subtracting each label's frequency keeps noise and bias from favouring a class. Where there
        may be bias, a label also counts for more the rarer it is.
        """
        weighted = observed * weights[:, None]
        frequencies = weighted.sum(0) / (weighted.sum() or 1)
        departures = weighted - weighted.sum(1, keepdims=True) * frequencies
        if self.may_be_biased:
            expected = self.t_hat.mean(0)
            departures *= expected / np.maximum(
                frequencies, expected / self.tuning.largest_correction
            )
        return departures @ _damped_inverse(self.t_hat)

    def init(self, observed: np.ndarray, weights: np.ndarray, predictions: np.ndarray) -> Start:
        size, count = len(self.t_hat), max(float(weights @ observed.sum(1)), 1.0)
        cell_error = size / math.sqrt(count + size**2) if self.may_be_biased else 0.0
        p_value, *_ = bias_test(predictions, observed > 0, self.t_hat)
        shown_biased = self.may_be_biased and p_value < self.tuning.bias_alarm
        cell_bias = np.zeros((size, size))
        if shown_biased:
            table = count_table(predictions, observed) + 1
            cell_bias = np.log(table / table.mean(1, keepdims=True)) / cell_error
            np.fill_diagonal(cell_bias, 0)
        noise_step = (1 + count / _LABELS_TO_SEE_NOISE) ** -0.5
        return Start(
            dataclasses.replace(self, shown_biased=shown_biased, cell_error=cell_error),
            MatrixParams(np.array(_FIRST_NOISE_LOGIT), np.zeros(size), cell_bias),
            (noise_step, 1.0, 1.0),
        )

    def matrix(self, params: MatrixParams) -> np.ndarray:
        """[K, K] T."""
        return softmax(
            np.log(self._noisy(self._noise(params))) + self._bias_unit * params.bias, axis=1
        )

    def describe(self, params: MatrixParams, labels: Labels) -> list[SourceRates]:
        """All sources share T. A random label names the true class once in K, hence the trace."""
        given = of_origin(labels, Origin.GIVEN).statements
        noise = min(float(np.trace(self.matrix(params))), 1.0)
        return [
            SourceRates(labels.sources[source], "labels", int(count), {"noise": noise}, 1 - noise)
            for source, count in enumerate(np.bincount(given.source[~given.yes]))
            if count
        ]

    def with_noise(self, params: MatrixParams, rate: float) -> MatrixParams:
        return params._replace(
            noise_logit=np.array(logit(rate), np.float32),
            class_noise=np.zeros_like(params.class_noise),
        )

    @property
    def _bias_unit(self) -> float:
        """Until bias is shown there is none, since K² free numbers reward any sure prediction."""
        return self.cell_error if self.shown_biased else 0.0

    @property
    def _class_unit(self) -> float:
        limit, slope = self.tuning.class_noise_limit, self.tuning.class_noise_slope
        return slope * self.cell_error / (1 + slope / limit * self.cell_error)

    def _noise(self, params: MatrixParams) -> np.ndarray:
        """[K] ε."""
        return expit(params.noise_logit + self._class_unit * params.class_noise, dtype=float)

    def _noisy(self, noise: np.ndarray) -> np.ndarray:
        """[K, K] T before any bias. No cell is 0, so that its logarithm is finite."""
        return (1 - noise[:, None]) * self.t_hat + noise[:, None] / len(noise) + 1e-8


def log_evidence_under(matrix: np.ndarray, counts: np.ndarray, noise_floor: float) -> np.ndarray:
    """[n, K] Σ_j counts_j·log(K·T[y, j]), where at least `noise_floor` of the labels are random."""
    # Taken relative to a random label, the sum over many rows stays within float32's digits.
    log_ratios = np.log((1 - noise_floor) * len(matrix) * matrix + noise_floor + 1e-30)
    return (log_ratios.astype(counts.dtype) @ counts.T).T


def exact_log_evidence(counts: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """[n, K] Σ_j counts_j·log T[y, j] for a T that is taken as it is: its zeros give −inf."""
    evidence = counts @ np.log(np.where(matrix > 0, matrix, 1)).T
    evidence[counts.astype(np.float32) @ (matrix == 0).T > 0] = -np.inf
    return evidence


def _damped_inverse(t_hat: np.ndarray) -> np.ndarray:
    """[K labels, K classes]: a ridge inverse of T̂, which is −I on centred uniform labels."""
    size = len(t_hat)
    label_deviations = np.sqrt(np.maximum(t_hat.mean(0), 1e-3 / size))
    contrasts = (t_hat - t_hat.mean(0)) / label_deviations
    gram = contrasts @ contrasts.T
    damping = np.trace(gram) / (size - 1)
    inverse = np.linalg.solve(gram + damping * np.eye(size), contrasts / label_deviations).T
    return 2 * damping * inverse * (size - 1) / size
