"""Label propagation: neighbours settle on one class, so that classes end where the graph is thin.

The vote is the mean-field solution of a Potts model. With the earlier blend's scores s and the walk
P, each round sets

    q ← P^steps · softmax(score_pull·s + neighbour_pull·q + b),

where the offsets b hold the classes to their prior shares: firmly at first, and then loosely
unless the user has given those shares.

Spreading starts from the earlier blend's probabilities p, and each round sets

    p ← (P^steps · posterior(p, the row's own labels))^power,

with the classes drawn toward their prior shares. So a class that was confirmed for a few rows takes
over their cluster, and the rows where it was rejected go to the likeliest class that is left.
"""

from collections.abc import Iterator

import numpy as np

from cll_jax._base.notices import OnProgress
from cll_jax.auto.blend import Blend
from cll_jax.auto.features.graph import steps
from cll_jax.auto.numerics import class_scales, given_labels, relative_chances, sample_rows
from cll_jax.auto.problem import Problem, Proposal, standardised

# A sample of this many rows is enough to find K offsets.
_BALANCED_ROWS = 8192
# Each round starts from the last one's offsets, so it needs few iterations.
_VOTE_BALANCING = 20

_SPREAD_BALANCING = 10


def propose_vote(
    problem: Problem, earlier: Blend | None, on_progress: OnProgress
) -> Iterator[Proposal]:
    """The vote on the graph whose pooled labels the earlier blend trusts most."""
    assert earlier is not None
    tuning, rows = problem.tuning, len(problem.labels)
    graph = earlier.trusted_graph(problem.graphs)
    scores = earlier.scores()
    field = tuning.vote_score_pull * scores / (scores.std() or 1)
    last_hold = 1.0 if problem.choices.match_shares else tuning.vote_loose_hold
    sample = sample_rows(rows, _BALANCED_ROWS)
    weights = np.full(len(sample), 1 / len(sample))
    votes, scales = np.zeros_like(field), np.ones_like(problem.class_prior)
    for hold in [1.0] * tuning.vote_held_rounds + [last_hold] * tuning.vote_free_rounds:
        odds = relative_chances(field + tuning.vote_neighbour_pull * votes, 2)
        scales = class_scales(
            odds[sample],
            weights,
            problem.class_prior,
            scales,
            hold=hold,
            iterations=_VOTE_BALANCING,
        )
        odds *= scales
        votes = steps(graph, odds / odds.sum(2, keepdims=True), tuning.vote_steps)
    yield Proposal("clusters of similar rows", standardised(votes), tuning.vote_weight, votes=votes)


def propose_spread(
    problem: Problem, earlier: Blend | None, on_progress: OnProgress
) -> Iterator[Proposal]:
    """The logarithms of the last round's probabilities."""
    assert earlier is not None
    if problem.only_complementary:
        return
    tuning, labels, odds = problem.tuning, problem.labels, earlier.probabilities()
    graph = earlier.trusted_graph(problem.graphs)
    weights = np.full(len(labels), 1 / len(labels))
    chances = problem.chances(earlier.label_fit, np.arange(len(labels))).transpose(2, 0, 1)
    chances = np.where(problem.fold_weights.T[..., None] > 0, chances, 1)
    prior = problem.class_prior
    for _ in range(tuning.spread_rounds):
        pooled = steps(graph, given_labels(odds, chances, 2)[0], tuning.spread_steps)
        odds = (pooled + tuning.spread_floor / len(labels.classes)) ** tuning.spread_power
        odds *= class_scales(
            odds,
            weights,
            prior,
            np.ones_like(prior),
            hold=tuning.spread_hold,
            iterations=_SPREAD_BALANCING,
        )
    yield Proposal("clusters of similar rows", standardised(np.log(odds)), tuning.spread_weight)
