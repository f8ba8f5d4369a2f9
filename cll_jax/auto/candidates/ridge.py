"""Ridge regressions of the labels on the features, which pool over all rows at once."""

from collections.abc import Iterator

import numpy as np

from cll_jax._base.progress import Progress
from cll_jax.auto.blend import Blend
from cll_jax.auto.problem import Problem, Proposal, standardised


def propose(problem: Problem, earlier: Blend | None, on_progress: Progress) -> Iterator[Proposal]:
    """One regression for each of the tuning's ranks."""
    weight = problem.tuning.ridge_weight * problem.label_share
    for scores in regress(problem.features, problem.signal, problem.tuning.ridge_ranks):
        yield Proposal("a linear trend", standardised(scores), weight)


def regress(x: np.ndarray, signal: np.ndarray, ranks: tuple[int, ...]) -> Iterator[np.ndarray]:
    """The fits of a centred [n, ...] signal by [n, d] features, with the slopes (C + λI)⁻¹·xᵀs/n.

    λ is the r-th largest eigenvalue of the covariance C, so a fit keeps about r directions.
    """
    centre, rows = x.mean(0), len(x)
    variances, axes = np.linalg.eigh((x.T @ x / rows - np.outer(centre, centre)).astype(float))
    variances = np.maximum(variances, 1e-4 * variances[-1] + 1e-12)
    moments = axes.T @ (x.T @ signal.reshape(rows, -1)) / rows
    for rank in sorted({min(rank, len(variances)) for rank in ranks}):
        slopes = (axes @ (moments / (variances + variances[-rank])[:, None])).astype(np.float32)
        yield (x @ slopes - centre @ slopes).reshape(signal.shape)
