"""The quick model that decides what to ask. It compiles nothing, and refits in about a second.

It blends three stages. The first is a kernel logistic regression, fitted to
−log Σ_y p(y | x)·P(labels | y). The second spreads that between neighbours. The third scales the
classes to equal totals before it spreads them, so that those not yet found stay in play. Held-out
answers weigh the stages, and show how often answers are wrong.
"""

import dataclasses
from typing import NamedTuple, Self

import numpy as np
from scipy import optimize, sparse
from scipy.special import log_softmax, softmax
from sklearn.kernel_approximation import Nystroem
from sklearn.preprocessing import normalize

from cll_jax.auto.features.graph import neighbour_edges
from cll_jax.auto.features.representation import represent
from cll_jax.auto.noise import LabelNoise
from cll_jax.auto.numerics import class_scales
from cll_jax.inputs.rows import Rows
from cll_jax.labels.statements import Labels
from cll_jax.maths.transition import uniform_matrix
from cll_jax.questions.tuning import TUNING, QuestionTuning

# This is added to probabilities, so that their logarithms and inverses stay finite in float32.
_TINY = 1e-12
_LAST_STAGE_ALONE = np.array([0.0, 0.0, 1.0])


@dataclasses.dataclass(frozen=True)
class Space:
    """The n rows as points.

    Attributes:
        features: [n, d] unit vectors, whose products say how alike two rows are.
        walk: [n, n], the chances of a step from each row to its neighbours.
        density: [n], about 1 on average, and higher in the middle of a cluster.
    """

    features: np.ndarray
    walk: sparse.csr_array
    density: np.ndarray

    @classmethod
    def of(cls, inputs: Rows, tuning: QuestionTuning = TUNING) -> Self:
        """Gives each block of a row, such as its text or its other columns, the same say."""
        views = [view - view.mean(0) for view in represent(inputs).views(np.arange(len(inputs)))]
        points = np.hstack([view / (np.sqrt(view.var(0).sum()) or 1) for view in views])
        points /= np.float32(np.sqrt(len(views)))

        edges = neighbour_edges(points, tuning.neighbours, tuning.rows_per_neighbour, np.float32)
        degrees = edges.sum(1)
        walk = sparse.csr_array(edges / degrees[:, None])
        density = np.sqrt(degrees * (walk @ (walk @ degrees))) / degrees.mean()

        landmarks = min(tuning.landmarks, len(points))
        kernel = Nystroem(gamma=0.5 / tuning.kernel_width, n_components=landmarks, random_state=0)
        features = kernel.fit_transform(points)
        features = smooth = normalize(features - features.mean(0))
        for _ in range(tuning.feature_steps):
            smooth = walk @ smooth
        return cls(normalize(features + tuning.feature_mix * normalize(smooth)), walk, density)


class QuickFit(NamedTuple):
    """What the labels so far say about n rows.

    Attributes:
        log_p: [n, K] log p(y | x).
        held_out: The [n] likeliest classes, each by a model that did not see the row's labels.
        noise: How often the answers are wrong.
        stage_weights: How much each of the three stages counts.
    """

    log_p: np.ndarray
    held_out: np.ndarray
    noise: LabelNoise
    stage_weights: np.ndarray

    def evidence(self, labels: Labels) -> np.ndarray:
        """[n, K] log P(all that was said about a row | class), less each row's largest."""
        return _evidence(self.noise, labels)

    def resized(self, size: int) -> "QuickFit":
        """The beliefs for so many classes, of which a new one has an even share."""
        added = (0, 0), (0, max(size - self.log_p.shape[1], 0))
        log_p = np.pad(self.log_p[:, :size], added, constant_values=-np.log(size))
        noise = LabelNoise(self.noise.sources, LabelNoise.assumed(uniform_matrix(size)).matrix)
        held_out = np.where(self.held_out < size, self.held_out, log_p.argmax(1))
        return QuickFit(log_softmax(log_p, axis=1), held_out, noise, self.stage_weights)


@dataclasses.dataclass(frozen=True)
class QuickModel:
    """Turns labels into beliefs.

    Attributes:
        space: The n rows.
        guesses: [g, n, K] logits that take no label, such as those from the classes' names. Each
            gets a weight of its own, so that a useless one does no lasting harm.
    """

    space: Space
    guesses: np.ndarray
    tuning: QuestionTuning = TUNING

    def fit(self, labels: Labels) -> QuickFit:
        """The beliefs, which depend on the labels and on no earlier fit."""
        noise, weights = _assumed(labels), _LAST_STAGE_ALONE
        rows = self._fitted_rows(labels)
        held_out = np.zeros((len(rows), len(labels.classes)))
        if len(rows):
            fitted = labels.select(rows)
            stages = self._held_out_stages(labels, rows)
            for _ in range(2):
                weights = self._stage_weights(stages, _evidence(noise, fitted))
                held_out = _blend(weights, stages)
                noise = noise.with_answers_fitted(held_out, fitted)
        log_p = _blend(weights, self._stages(_evidence(noise, labels), rows))
        predictions = log_p.argmax(1)
        predictions[rows] = held_out.argmax(1)
        return QuickFit(log_p, predictions, noise, weights)

    def gain(self, beliefs: QuickFit, earlier: Labels) -> float:
        """How much more accurate `beliefs` take themselves to be than a fit to earlier labels."""
        stages = self._stages(beliefs.evidence(earlier), self._fitted_rows(earlier))
        before, p = _blend(beliefs.stage_weights, stages).argmax(1), np.exp(beliefs.log_p)
        return float(np.mean(p.max(1) - p[np.arange(len(p)), before]))

    def _fitted_rows(self, labels: Labels) -> np.ndarray:
        """The labelled rows. Of too many, a sample is taken, and those with a "yes" come first."""
        rows = np.random.default_rng(0).permutation(labels.labelled_rows)
        return rows[np.argsort(labels.known[rows] < 0, kind="stable")][: self.tuning.most_rows]

    def _held_out_stages(self, labels: Labels, rows: np.ndarray) -> np.ndarray:
        """[3, m, K] log-probabilities of these rows, each from a fit without its fold."""
        groups = np.arange(len(labels)) if labels.groups is None else labels.groups
        folds = np.random.default_rng(0).integers(self.tuning.folds, size=groups.max() + 1)[groups]
        evidence = _evidence(_assumed(labels), labels)
        stages = np.empty((3, len(rows), len(labels.classes)), np.float32)
        for fold in np.unique(folds[rows]):
            held = folds[rows] == fold
            others = evidence * (folds != fold)[:, None]
            stages[:, held] = self._stages(others, rows[~held])[:, rows[held]]
        return stages

    def _stages(self, evidence: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """[3, n, K] log-probabilities: fitted to these rows, spread, and balanced and spread."""
        likelihood = np.exp(evidence) + _TINY
        fitted = softmax(self.tuning.sharpening * self._logits(likelihood, rows), axis=1) + _TINY
        weights, equal = np.ones(len(fitted)) / len(fitted), np.ones((1, fitted.shape[1]))
        given = (fitted * likelihood)[:, None], weights, equal / equal.size, equal
        balanced = _normalised(
            fitted * class_scales(*given, iterations=self.tuning.balancing_rounds)
        )
        spread = [self._spread(p, likelihood) for p in (fitted, balanced)]
        return np.log(np.stack([fitted, *spread]) + _TINY)

    def _spread(self, own: np.ndarray, likelihood: np.ndarray) -> np.ndarray:
        """Mixes each row's [n, K] probabilities with what its neighbours and their labels say."""
        spread, share = own, self.tuning.own_share
        for _ in range(self.tuning.spreading_steps):
            nearby = self.space.walk @ _normalised(spread * likelihood)
            spread = share * own + (1 - share) * nearby
        return spread

    def _logits(self, likelihood: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """[n, K] logits ΦW + b + Σ_g (1 + a_g)·guess_g, at the posterior mode of W, b and a."""
        tuning, count, size = self.tuning, len(self.guesses), likelihood.shape[1]
        features, guesses, said = self.space.features[rows], self.guesses[:, rows], likelihood[rows]

        # The parameters are counted in prior deviations, so that their penalty is ½‖θ‖².
        def logits(theta: np.ndarray, features: np.ndarray, guesses: np.ndarray) -> np.ndarray:
            a, b, w = np.split(theta.astype(np.float32), [count, count + size])
            guessed = np.tensordot(1 + tuning.guess_deviation * a, guesses, 1)
            learned = features @ (tuning.prior_scale * w.reshape(-1, size))
            return learned + tuning.bias_scale * b + guessed

        def loss(theta: np.ndarray) -> tuple[float, np.ndarray]:
            p = softmax(logits(theta, features, guesses), axis=1) + _TINY
            chances = np.sum(p * said, axis=1, keepdims=True)
            residuals = p - p * said / chances
            by_guess = tuning.guess_deviation * np.tensordot(guesses, residuals, 2)
            by_bias = tuning.bias_scale * residuals.sum(0)
            by_feature = tuning.prior_scale * features.T @ residuals
            value = theta @ theta / 2 - np.log(chances).sum(dtype=float)
            return value, theta + np.concatenate([by_guess, by_bias, by_feature.ravel()])

        options = {"maxiter": tuning.iterations, "maxcor": 5, "ftol": 1e-4}
        start = np.zeros(count + size + features.shape[1] * size)
        theta = optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options=options).x
        return logits(theta, self.space.features, self.guesses)

    def _stage_weights(self, stages: np.ndarray, evidence: np.ndarray) -> np.ndarray:
        """The weights under which held-out labels are likeliest, near those of the last stage."""

        def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
            p = np.exp(_blend(weights, stages)) + _TINY
            chances = np.sum(p * likelihood, axis=1, keepdims=True)
            away = weights - _LAST_STAGE_ALONE
            gradient = np.tensordot(stages, p - p * likelihood / chances, 2) + precision @ away
            return away @ precision @ away / 2 - np.log(chances).sum(dtype=float), gradient

        likelihood, tuning = np.exp(evidence), self.tuning
        unbalancing = tuning.balance_deviation * np.array([0, 1, -1])
        covariance = tuning.stage_deviation**2 * np.eye(3) + np.outer(unbalancing, unbalancing)
        precision = np.linalg.inv(covariance)
        return optimize.minimize(
            loss, _LAST_STAGE_ALONE, jac=True, method="L-BFGS-B", bounds=[(0, None)] * 3, tol=1e-5
        ).x


def _assumed(labels: Labels) -> LabelNoise:
    return LabelNoise.assumed(uniform_matrix(len(labels.classes)))


def _evidence(noise: LabelNoise, labels: Labels) -> np.ndarray:
    evidence, rows = np.zeros((len(labels), len(labels.classes)), np.float32), labels.statements.row
    if len(rows := np.unique(rows)):
        evidence[rows] = noise.log_evidence(labels.select(rows))
    return evidence - evidence.max(1, keepdims=True)


def _blend(weights: np.ndarray, stages: np.ndarray) -> np.ndarray:
    return log_softmax(np.tensordot(weights.astype(np.float32), stages, 1), axis=1)


def _normalised(masses: np.ndarray) -> np.ndarray:
    return masses / masses.sum(1, keepdims=True)
