"""The recipe of `auto`: describe the rows, blend the candidates' scores, and distil the blend.

The blend is the teacher. It can score only the training rows, so a student network copies it. The
teacher's trees can score any row, so they are kept, and the network learns the rest.
"""

import collections
import dataclasses
import functools
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cll_jax._base.notices import OnProgress, between, quietly
from cll_jax.auto.blend import Blend, BlendPrior, fit_blend
from cll_jax.auto.calibration import calibrate, match_shares, stability
from cll_jax.auto.candidates import CANDIDATES, Candidate
from cll_jax.auto.features.graph import Graph, build_graph
from cll_jax.auto.features.representation import Representation, represent
from cll_jax.auto.label_models import LABEL_MODELS
from cll_jax.auto.label_models.contract import LabelFit
from cll_jax.auto.networks import FoldModels, Networks
from cll_jax.auto.noise import LabelNoise
from cll_jax.auto.numerics import sample_rows
from cll_jax.auto.open_world import LikenessFit
from cll_jax.auto.problem import Problem, Proposal
from cll_jax.auto.trees import Forest
from cll_jax.auto.tuning import TUNING, Tuning
from cll_jax.inputs.rows import Rows
from cll_jax.labels.statements import Labels
from cll_jax.labels.vocabulary import other_index
from cll_jax.training.choices import Choices
from cll_jax.training.crossfit import CrossFit
from cll_jax.training.predictor import Predictor

# Raise this whenever a change gives other results, so that stored runs can be told from new ones.
VERSION = 5

# The most values that one proposal's scores may hold, and the most rows of a graph. Further rows
# reach only the networks.
_MOST_VALUES, _MOST_ROWS = 40_000_000, 700_000

_SAMPLE_ROWS = 10_000


@dataclasses.dataclass(frozen=True)
class Learned:
    """A predictor, and what is needed to judge it.

    Attributes:
        log_p: [m, K] for the labelled rows, each from a model that did not train on it.
        description: what the predictor is, in words for a report.
        candidates: how many models could have been chosen by looking at these same labels.
        noise: how the labels were found to err, if the learner fits that.
        label_fit: the label models that `noise` describes, for a student that learns on.
        held_out: the rows of `log_p`, if they are only some of the labelled ones.
    """

    predictor: Predictor
    log_p: np.ndarray
    description: str
    candidates: int = 1
    noise: LabelNoise | None = None
    label_fit: LabelFit | None = None
    held_out: np.ndarray | None = None

    def judged_rows(self, labels: Labels) -> np.ndarray:
        """The rows of `log_p`, among those of the labels that it was learned from."""
        return labels.labelled_rows if self.held_out is None else self.held_out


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

    def learn(self, labels: Labels, choices: Choices, on_progress: OnProgress) -> Learned:
        """Every row must have some weight, but not every row needs a label."""
        problem = self.pose(labels, choices, between(on_progress, 0.0, 0.2))
        output = TeacherOutput.of(
            teach(problem, self._candidates, between(on_progress, 0.2, 0.7)), problem
        )
        kept = distil(problem, output, between(on_progress, 0.7, 1.0))
        predictor = kept.predictors[-1]
        if choices.model is None:
            predictor = self._representation.on_inputs(predictor)
        # The student is one more model that the same held-out labels have judged.
        comparisons = output.comparisons + 1
        noise = LabelNoise.fitted(output.label_fit, labels, np.asarray(choices.assumptions.t_hat))
        return Learned(
            predictor, kept.held_out, kept.description, comparisons, noise, output.label_fit
        )

    def pose(self, labels: Labels, choices: Choices, on_progress: OnProgress = quietly) -> Problem:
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
        likeness, scales, other = (
            None,
            self._representation.embedding_scales,
            other_index(labels.classes),
        )
        # Among a table's columns, nearness may mean little.
        if other >= 0 and scales is not None and not len(self._representation.columns):
            likeness = LikenessFit(features, scales, other, tuning)
        return Problem(
            features=features if len(rows) == len(features) else features[rows],
            graphs=self._graphs_of(rows),
            columns=self._representation.columns,
            embedding_scales=scales,
            first_guess=None if self._first_guess is None else self._first_guess[rows],
            labels=labels.select(rows),
            fold_of=crossfit.fold_of[rows],
            label_models=tuple(model for model in label_models if model is not None),
            networks=Networks(crossfit, features, labels, choices, tuning, likeness),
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


def teach(problem: Problem, candidates: Sequence[Candidate], on_progress: OnProgress) -> Blend:
    """Blends the proposals after each stage."""
    ordered = sorted(candidates, key=lambda candidate: candidate.stage)
    total_cost, spent = sum(candidate.cost for candidate in ordered), 0.0
    proposals: list[Proposal] = []
    blend = None
    for _, stage in itertools.groupby(ordered, lambda candidate: candidate.stage):
        before = len(proposals)
        for candidate in stage:
            progress = between(
                on_progress, spent / total_cost, (spent + candidate.cost) / total_cost
            )
            progress(0, "training")
            proposals += [p for p in candidate.propose(problem, blend, progress) if p.prior_weight]
            spent += candidate.cost
        if len(proposals) > before:
            prior = _prior(problem, proposals)
            blend = fit_blend(proposals, problem.labels, problem.fold_of, prior, problem.tuning)
    assert blend is not None
    return blend


def _prior(problem: Problem, proposals: list[Proposal]) -> BlendPrior:
    """What the user has told and, once rows have voted, the sizes and purity of their clusters."""
    tuning, shares_given = problem.tuning, problem.choices.match_shares
    concentration = tuning.given_concentration if shares_given else tuning.guessed_concentration
    class_prior, confidence = problem.class_prior, tuning.first_confidence
    votes = next((proposal.votes for proposal in proposals if proposal.votes is not None), None)
    if votes is not None:
        confidence = min(tuning.most_confidence, _agreement(proposals, votes, tuning))
        if not shares_given:
            # Clusters say no more about the classes' sizes than they can be trusted.
            class_prior = confidence * votes.mean(0) + (1 - confidence) * class_prior
    return BlendPrior(problem.label_models, class_prior, concentration, confidence)


def _agreement(proposals: list[Proposal], votes: np.ndarray, tuning: Tuning) -> float:
    """How often a prediction is right, judged from how well folds and neighbours agree.

    Labels cannot tell a model's errors from their own, so with few of them this decides how sure
    the model is.
    """
    rows = sample_rows(len(votes), _SAMPLE_ROWS)
    scores = np.sum([proposal.prior_weight * proposal.scores[rows] for proposal in proposals], 0)
    return float(
        stability(scores, tuning.least_real_share) * np.sqrt(votes[rows, -1].max(1).mean())
    )


class TeacherOutput(NamedTuple):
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
    def of(cls, teacher: Blend, problem: Problem) -> "TeacherOutput":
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


def distil(problem: Problem, output: TeacherOutput, on_progress: OnProgress) -> FoldModels:
    """The calibrated student."""
    networks = problem.networks

    def targets(fold: int) -> np.ndarray:
        every_row = np.zeros((len(networks.labels), output.targets.shape[2]), np.float32)
        every_row[problem.rows] = output.targets[:, fold]
        return every_row

    student = networks.train(targets, output.label_fit, output.forests, on_progress)
    description = f"{student.description}, taught mostly by {output.source}"
    student = dataclasses.replace(student, description=description)
    student = calibrate(student, networks, output.label_fit, output.confidence)
    return match_shares(student, networks) if problem.choices.match_shares else student


def _main_source(teacher: Blend) -> str:
    totals: dict[str, float] = collections.defaultdict(float)
    for proposal, share in teacher.shares():
        totals[proposal.description] += share
    return max(totals, key=totals.__getitem__)
