"""`auto`: represent the rows, pool their labels, blend the candidates, and distil the blend."""

import dataclasses
import math
from typing import Any

import numpy as np

from cll_jax._base.progress import Progress, between
from cll_jax.auto.calibration import calibrated, matching_shares
from cll_jax.auto.features.graph import Graph, build_graph
from cll_jax.auto.features.representation import Representation, represent
from cll_jax.auto.heads import Heads, Trained
from cll_jax.auto.teacher import Teacher, teach
from cll_jax.inputs.rows import Rows
from cll_jax.labels.statements import Labels
from cll_jax.training.choices import Choices, Learned
from cll_jax.training.crossfit import CrossFit, assign_folds

# Of one candidate's scores. Rows beyond it reach only the networks, and not the graph.
_MOST_VALUES = 40_000_000


# Raise this whenever a change gives other results, so that stored runs can be told from new ones.
VERSION = 1


class Learner:
    """Learns from any number of labellings of the same inputs, and finds their features once."""

    def __init__(self, inputs: Rows) -> None:
        self._inputs, self._memo = inputs, dict[str, Any]()

    def learn(self, labels: Labels, choices: Choices, on_progress: Progress) -> Learned:
        """Every row has some weight, but not every row needs a label."""
        return _learn(self._inputs, labels, choices, on_progress, self._memo)


def _learn(
    inputs: Rows, marks: Labels, choices: Choices, on_progress: Progress, memo: dict[str, Any]
) -> Learned:
    """Every row of `marks` has some weight; not every row has a label."""
    # Repeats on one row are seldom independent, so they only say which of its labels to trust.
    most = np.maximum(marks.counts.max(1, keepdims=True), 1)
    damped, marks = marks.counts / most, dataclasses.replace(marks)
    vars(marks)["counts"] = damped
    if "representation" not in memo:
        memo["representation"] = represent(inputs)
    found: Representation = memo["representation"]
    on_progress(0.1, "training")
    fold_of = assign_folds(marks, choices.folds, choices.seed)
    rows = _teacher_rows(fold_of, len(marks.classes))
    graphs = _graphs(found, rows, memo)
    on_progress(0.2, "training")

    # A user's own model gets the inputs that it was written for.
    seen = Rows(found.z.shape, found.z.__getitem__) if choices.model is None else inputs
    heads = Heads(CrossFit(seen, fold_of, choices.seed), marks, choices)
    fitted: list[Trained] = []

    def fit_models(matrices: np.ndarray) -> list[tuple[str, np.ndarray]]:
        if found.has_columns:
            fitted.extend(heads.by_likelihood(matrices, between(on_progress, 0.3, 0.6)))
        return [(_part_name(own), own.scores(seen, rows)) for own in fitted]

    z = found.z if len(rows) == len(inputs) else found.z[rows]
    teacher = teach(z, graphs, marks.select(rows), fold_of[rows], choices, fit_models)
    targets = np.zeros((len(inputs), *teacher.probabilities.shape[1:]), np.float32)
    targets[rows] = teacher.probabilities
    best = heads.student(teacher.matrices, targets, between(on_progress, 0.7, 1.0))
    best, text = calibrated(best, heads, teacher.matrices), _describe(best, teacher)
    # A model that is most of the teacher may lose by being copied.
    for own in (own for own in fitted if teacher.parts[_part_name(own)] > 0.5):
        own = calibrated(own, heads, teacher.matrices)
        if _clearly_better(own, best, heads, teacher):
            best, text = own, f"forward correction, {own.name} model"
    if choices.match_shares:
        best = matching_shares(best, heads.crossfit, marks)
    predictor = best.predictors[-1]
    predictor = found.on_inputs(predictor) if choices.model is None else predictor
    return Learned(predictor, best.log_p, text, teacher.candidates + heads.trained)


def _teacher_rows(fold_of: np.ndarray, classes: int) -> np.ndarray:
    """All rows, or as many as fit in memory, with the labelled ones first in line."""
    order = np.random.default_rng(0).permutation(len(fold_of))
    order = order[np.argsort(fold_of[order] < 0, kind="stable")]
    return np.sort(order[: _MOST_VALUES // (classes * (fold_of.max() + 2))])


def _graphs(found: Representation, rows: np.ndarray, memo: dict[str, Any]) -> list[Graph]:
    if not np.array_equal(memo.get("graph_rows", ()), rows):
        memo["graphs"] = [build_graph(view[rows]) for view in found.views]
        memo["graph_rows"] = rows
    return memo["graphs"]


def _part_name(fitted: Trained) -> str:
    return f"the {fitted.name} model"


def _clearly_better(rival: Trained, holder: Trained, heads: Heads, teacher: Teacher) -> bool:
    """It has to gain a standard error on held-out labels, or luck would often choose it."""
    before, after = (heads.losses(own.log_p, teacher.matrices) for own in (holder, rival))
    gains = before - after
    return bool(gains.mean() > gains.std() / math.sqrt(len(gains)))


def _describe(student: Trained, teacher: Teacher) -> str:
    parts = sorted(teacher.parts.items(), key=lambda part: -part[1])
    named = " and ".join(f"{name} ({weight:.0%})" for name, weight in parts[:2])
    return f"{student.name}, taught mostly by {named}"
