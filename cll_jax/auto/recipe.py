"""The recipe of `auto`: describe the rows, blend the candidates' scores, and distil the blend."""

import functools
from collections.abc import Sequence

import numpy as np

from cll_jax._base.progress import Progress, between, quietly
from cll_jax.auto.candidates import CANDIDATES, Candidate
from cll_jax.auto.features.graph import Graph, build_graph
from cll_jax.auto.features.representation import Representation, represent
from cll_jax.auto.label_models import LABEL_MODELS
from cll_jax.auto.learned import Learned
from cll_jax.auto.networks import Networks
from cll_jax.auto.noise import LabelNoise
from cll_jax.auto.problem import Problem
from cll_jax.auto.student import Teaching, distil
from cll_jax.auto.teacher import teach
from cll_jax.auto.tuning import TUNING, Tuning
from cll_jax.inputs.rows import Rows
from cll_jax.labels.statements import Labels
from cll_jax.training.choices import Choices
from cll_jax.training.crossfit import CrossFit

# Raise this whenever a change gives other results, so that stored runs can be told from new ones.
VERSION = 4

# The most values that one proposal's scores may hold, and the most rows of a graph. Further rows
# reach only the networks.
_MOST_VALUES, _MOST_ROWS = 40_000_000, 700_000


class Learner:
    """Learns from any number of labellings of the same inputs, and finds their features once."""

    def __init__(
        self,
        inputs: Rows,
        tuning: Tuning = TUNING,
        candidates: Sequence[Candidate] = CANDIDATES,
        first_guess: np.ndarray | None = None,
    ) -> None:
        self._inputs, self._tuning, self._candidates = inputs, tuning, candidates
        self._first_guess = first_guess
        self._graph_rows = np.arange(0)
        self._graphs: list[Graph] = []

    def learn(self, labels: Labels, choices: Choices, on_progress: Progress) -> Learned:
        """Every row must have some weight, but not every row needs a label."""
        problem = self.pose(labels, choices, between(on_progress, 0.0, 0.2))
        taught = Teaching.of(
            teach(problem, self._candidates, between(on_progress, 0.2, 0.7)), problem
        )
        kept = distil(problem, taught, between(on_progress, 0.7, 1.0))
        predictor = kept.predictors[-1]
        if choices.model is None:
            predictor = self._representation.on_inputs(predictor)
        # The student is one more model that the same held-out labels have judged.
        comparisons = taught.comparisons + 1
        noise = LabelNoise.fitted(taught.label_fit, labels, np.asarray(choices.assumptions.t_hat))
        return Learned(
            predictor, kept.held_out, kept.description, comparisons, noise, taught.label_fit
        )

    def pose(self, labels: Labels, choices: Choices, on_progress: Progress = quietly) -> Problem:
        """The problem that the candidates get: features, graphs, folds and label models."""
        features, tuning = self._representation.features, self._tuning
        on_progress(0.5, "training")
        # A user's own model gets the inputs that it was written for.
        inputs = (
            Rows(features.shape, features.__getitem__) if choices.model is None else self._inputs
        )
        crossfit = CrossFit(inputs, labels, choices.folds, choices.seed)
        rows = _scored_rows(crossfit, len(labels.classes))
        label_models = [kind.assuming(labels, choices, tuning) for kind in LABEL_MODELS]
        return Problem(
            features=features if len(rows) == len(features) else features[rows],
            graphs=self._graphs_of(rows),
            columns=self._representation.columns,
            embedding_scales=self._representation.embedding_scales,
            first_guess=None if self._first_guess is None else self._first_guess[rows],
            labels=labels.select(rows),
            fold_of=crossfit.fold_of[rows],
            label_models=tuple(model for model in label_models if model is not None),
            networks=Networks(crossfit, features, labels, choices, tuning),
            rows=rows,
            choices=choices,
            tuning=tuning,
        )

    @functools.cached_property
    def _representation(self) -> Representation:
        return represent(self._inputs, self._tuning)

    def _graphs_of(self, rows: np.ndarray) -> list[Graph]:
        if not np.array_equal(rows, self._graph_rows):
            views = self._representation.views(rows)
            self._graphs = [build_graph(view, self._tuning) for view in views]
            self._graph_rows = rows
        return self._graphs


def _scored_rows(crossfit: CrossFit, classes: int) -> np.ndarray:
    """All rows, or a sample of as many as fit in memory, with the labelled ones first in line."""
    order = np.random.default_rng(0).permutation(len(crossfit.fold_of))
    order = order[np.argsort(crossfit.fold_of[order] < 0, kind="stable")]
    return np.sort(order[: min(_MOST_VALUES // (classes * (crossfit.folds + 1)), _MOST_ROWS)])
