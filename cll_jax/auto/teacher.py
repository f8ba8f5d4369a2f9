"""The teacher: the candidates' proposals, blended stage by stage."""

import itertools
from collections.abc import Sequence

import numpy as np

from cll_jax._base.progress import Progress, between
from cll_jax.auto.blend import Beliefs, Blend, fit_blend
from cll_jax.auto.candidates import Candidate
from cll_jax.auto.confidence import stability
from cll_jax.auto.problem import Problem, Proposal
from cll_jax.auto.sampling import sample_rows
from cll_jax.auto.tuning import Tuning

_SAMPLE_ROWS = 10_000


def teach(problem: Problem, candidates: Sequence[Candidate], on_progress: Progress) -> Blend:
    """Blends the proposals after each stage, and once more if a label model then revises itself."""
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
            blend = _blend(problem, proposals, _beliefs(problem, proposals))
    assert blend is not None
    revised = _revised_beliefs(problem, blend)
    return blend if revised is None else _blend(problem, proposals, revised)


def _blend(problem: Problem, proposals: list[Proposal], beliefs: Beliefs) -> Blend:
    return fit_blend(proposals, problem.labels, problem.fold_of, beliefs, problem.tuning)


def _beliefs(problem: Problem, proposals: list[Proposal]) -> Beliefs:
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
    return Beliefs(problem.label_models, class_prior, concentration, confidence)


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


def _revised_beliefs(problem: Problem, blend: Blend) -> Beliefs | None:
    """The beliefs of the first label model that rejects the blend, unless the shares are given."""
    if problem.choices.match_shares:
        return None
    predictions = blend.probabilities()[np.arange(len(problem.labels)), problem.fold_of].argmax(1)
    models = list(blend.label_fit.models)
    for index, model in enumerate(models):
        if revision := model.revise(
            model.observe(problem.labels), problem.fold_weights, predictions
        ):
            models[index] = revision.model
            # The candidates have just misled, so the shares are held and the scores start weak.
            concentration = problem.tuning.given_concentration
            return Beliefs(tuple(models), revision.class_prior, concentration, confidence=0)
    return None
