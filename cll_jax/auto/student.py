"""The model that is kept. The teacher can score only the training rows, so a network copies it.

The teacher's trees can score any row, so they are kept, and the network learns the rest.
"""

import collections
import dataclasses

import numpy as np

from cll_jax._base.progress import Progress
from cll_jax.auto.blend import Blend
from cll_jax.auto.calibration import calibrate, match_shares
from cll_jax.auto.networks import FoldModels
from cll_jax.auto.problem import Problem


def distil(problem: Problem, teacher: Blend, on_progress: Progress) -> FoldModels:
    """The calibrated student."""
    networks = problem.networks
    sharpness = 1.0 if problem.only_complementary else problem.tuning.target_sharpness
    student = _train_student(problem, teacher, sharpness, on_progress)
    # Sharpened targets must not leave the student surer than its teacher.
    confidence = 1.0 if sharpness == 1 else teacher.probabilities()[:, -1].max(1).mean()
    student = calibrate(student, networks, teacher.label_fit, confidence)
    return match_shares(student, networks) if problem.choices.match_shares else student


def _train_student(
    problem: Problem, teacher: Blend, sharpness: float, on_progress: Progress
) -> FoldModels:
    networks, probabilities = problem.networks, teacher.probabilities(sharpness)

    def targets(fold: int) -> np.ndarray:
        every_row = np.zeros((len(networks.labels), probabilities.shape[2]), np.float32)
        every_row[problem.rows] = probabilities[:, fold]
        return every_row

    forests = [
        forest.scaled(sharpness * weight)
        for proposal, weights in zip(teacher.proposals, teacher.weights.T, strict=True)
        for forest, weight in zip(proposal.forests, weights, strict=False)
    ]
    student = networks.train(targets, teacher.label_fit, forests, on_progress)
    description = f"{student.description}, taught mostly by {_main_source(teacher)}"
    return dataclasses.replace(student, description=description)


def _main_source(teacher: Blend) -> str:
    totals: dict[str, float] = collections.defaultdict(float)
    for proposal, share in teacher.shares():
        totals[proposal.description] += share
    return max(totals, key=totals.__getitem__)
