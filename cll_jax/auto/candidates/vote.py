"""The neighbours' vote, under which classes end where the graph is thin.

It is the mean-field solution of a Potts model. With the earlier blend's scores s and the walk P,
each round sets

    q ← P^steps · softmax(score_pull·s + neighbour_pull·q + b),

where the offsets b hold the classes to their prior shares: firmly at first, and then loosely
unless the user has given those shares.
"""

from collections.abc import Iterator

import numpy as np

from cll_jax._base.progress import Progress
from cll_jax.auto.balancing import class_scales
from cll_jax.auto.blend import Blend
from cll_jax.auto.features.graph import steps
from cll_jax.auto.probabilities import relative_chances
from cll_jax.auto.problem import Problem, Proposal, standardised
from cll_jax.auto.sampling import sample_rows

# A sample of this many rows is enough to find K offsets.
_BALANCED_ROWS = 8192
# Each round starts from the last one's offsets, so it needs few iterations.
_BALANCING_ITERATIONS = 20


def propose(problem: Problem, earlier: Blend | None, on_progress: Progress) -> Iterator[Proposal]:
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
            iterations=_BALANCING_ITERATIONS,
        )
        odds *= scales
        votes = steps(graph, odds / odds.sum(2, keepdims=True), tuning.vote_steps)
    weight = tuning.vote_weight * problem.cluster_share
    yield Proposal("clusters of similar rows", standardised(votes), weight, votes=votes)
