"""The model that is kept. The teacher can score only the training rows, so a network copies it."""

import collections
import dataclasses
import math

import numpy as np

from cll_jax._base.progress import Progress
from cll_jax.auto.blend import Blend
from cll_jax.auto.calibration import calibrate, match_shares
from cll_jax.auto.networks import FoldModels
from cll_jax.auto.problem import Problem


def distil(problem: Problem, teacher: Blend, on_progress: Progress) -> FoldModels:
    """The calibrated student, or a candidate's own model if that is clearly better."""
    networks = problem.networks
    # Sharpened targets must not leave the student surer than its teacher.
    sharpness = 1.0 if problem.only_complementary else problem.tuning.target_sharpness
    confidence = 1.0 if sharpness == 1 else teacher.probabilities()[:, -1].max(1).mean()
    student = _train_student(problem, teacher, sharpness, on_progress)
    best = calibrate(student, networks, teacher.label_fit, confidence)
    for proposal, share in teacher.shares():
        if proposal.models is not None and share > problem.tuning.replacing_share:
            rival = calibrate(proposal.models, networks, teacher.label_fit)
            losses = networks.held_out_losses(teacher.label_fit)
            if is_clear_gain(losses(best.held_out) - losses(rival.held_out)):
                best = dataclasses.replace(rival, description=proposal.description)
    return match_shares(best, networks) if problem.choices.match_shares else best


def is_clear_gain(gains: np.ndarray) -> bool:
    """Whether the rows' mean gain exceeds its standard error. Luck would often give a smaller."""
    return bool(gains.mean() > gains.std() / math.sqrt(len(gains)))


def _train_student(
    problem: Problem, teacher: Blend, sharpness: float, on_progress: Progress
) -> FoldModels:
    networks, probabilities = problem.networks, teacher.probabilities(sharpness)

    def targets(fold: int) -> np.ndarray:
        every_row = np.zeros((len(networks.labels), probabilities.shape[2]), np.float32)
        every_row[problem.rows] = probabilities[:, fold]
        return every_row

    decay = problem.choices.weight_decay
    if decay is None:
        decay = problem.tuning.student_precision / len(networks.labels)
    architecture = networks.architectures[-1]
    student = networks.train(architecture, decay, teacher.label_fit, on_progress, targets)
    description = f"{student.description}, taught mostly by {_main_source(teacher)}"
    return dataclasses.replace(student, description=description)


def _main_source(teacher: Blend) -> str:
    totals: dict[str, float] = collections.defaultdict(float)
    for proposal, share in teacher.shares():
        totals[proposal.description] += share
    return max(totals, key=totals.__getitem__)
