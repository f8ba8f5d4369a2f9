"""The model that is kept. The teacher can score only the training rows, so a network copies it.

The teacher's trees can score any row, so they are kept, and the network learns the rest.
"""

import collections
import dataclasses
from typing import NamedTuple

import numpy as np

from cll_jax._base.progress import Progress
from cll_jax.auto.blend import Blend
from cll_jax.auto.calibration import calibrate, match_shares
from cll_jax.auto.forest import Forest
from cll_jax.auto.label_models.joint import LabelFit
from cll_jax.auto.networks import FoldModels
from cll_jax.auto.problem import Problem


class Teaching(NamedTuple):
    """What is kept of the teacher, whose proposals may hold gigabytes.

    Attributes:
        targets: [n, folds + 1, K] probabilities of the problem's rows.
        confidence: the most that the student's mean confidence may be.
        forests: one for each fold, or none.
        source: the description of the proposals that weigh most.
        comparisons: how many models the held-out labels have judged.
    """

    targets: np.ndarray
    confidence: float
    forests: list[Forest]
    label_fit: LabelFit
    source: str
    comparisons: int

    @classmethod
    def of(cls, teacher: Blend, problem: Problem) -> "Teaching":
        sharpness = 1.0 if problem.only_complementary else problem.tuning.target_sharpness
        # Sharpened targets must not leave the student surer than its teacher.
        confidence = 1.0 if sharpness == 1 else teacher.probabilities()[:, -1].max(1).mean()
        forests = [
            forest.scaled(sharpness * weight)
            for proposal, weights in zip(teacher.proposals, teacher.weights.T, strict=True)
            for forest, weight in zip(proposal.forests, weights, strict=False)
        ]
        targets, source = teacher.probabilities(sharpness), _main_source(teacher)
        comparisons = sum(proposal.comparisons for proposal in teacher.proposals)
        return cls(targets, confidence, forests, teacher.label_fit, source, comparisons)


def distil(problem: Problem, taught: Teaching, on_progress: Progress) -> FoldModels:
    """The calibrated student."""
    networks = problem.networks

    def targets(fold: int) -> np.ndarray:
        every_row = np.zeros((len(networks.labels), taught.targets.shape[2]), np.float32)
        every_row[problem.rows] = taught.targets[:, fold]
        return every_row

    student = networks.train(targets, taught.label_fit, taught.forests, on_progress)
    description = f"{student.description}, taught mostly by {taught.source}"
    student = dataclasses.replace(student, description=description)
    student = calibrate(student, networks, taught.label_fit, taught.confidence)
    return match_shares(student, networks) if problem.choices.match_shares else student


def _main_source(teacher: Blend) -> str:
    totals: dict[str, float] = collections.defaultdict(float)
    for proposal, share in teacher.shares():
        totals[proposal.description] += share
    return max(totals, key=totals.__getitem__)
