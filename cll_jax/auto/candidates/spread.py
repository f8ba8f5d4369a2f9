"""What is known of each row, handed on to its neighbours.

Starting from the earlier blend's probabilities p, with the walk P, each round sets

    p ← (P^steps · posterior(p, the row's own labels))^power,

with the classes drawn toward their prior shares. So a class that was confirmed for a few rows takes
over their cluster, and the rows where it was rejected go to the likeliest class that is left.
"""

from collections.abc import Iterator

import numpy as np

from cll_jax._base.progress import Progress
from cll_jax.auto.balancing import class_scales
from cll_jax.auto.blend import Blend
from cll_jax.auto.features.graph import steps
from cll_jax.auto.probabilities import given_labels
from cll_jax.auto.problem import Problem, Proposal, standardised

_BALANCING_ITERATIONS = 10


def propose(problem: Problem, earlier: Blend | None, on_progress: Progress) -> Iterator[Proposal]:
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
            iterations=_BALANCING_ITERATIONS,
        )
    weight = tuning.spread_weight * problem.cluster_share
    yield Proposal("clusters of similar rows", standardised(np.log(odds)), weight)
