"""The neighbours' vote, under which classes end where the graph is thin.

It is the mean-field solution of a Potts model. With the earlier blend's scores s and the walk P,
each round sets

    q ← P^steps · softmax(score_pull·s + neighbour_pull·q + b),

where the offsets b hold the classes to their prior shares: firmly at first, and then loosely
unless the user has given those shares.
"""

import functools
from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np

from cll_jax._base.progress import Progress
from cll_jax.auto.balancing import class_scales
from cll_jax.auto.blend import Blend
from cll_jax.auto.features.graph import Graph, step
from cll_jax.auto.problem import Problem, Proposal, standardised
from cll_jax.auto.tuning import Tuning
from cll_jax.training.padding import pad_rows

# A sample of this many rows is enough to find K offsets.
_BALANCED_ROWS = 8192
# Each round starts from the last one's offsets, so it needs few iterations.
_BALANCING_ITERATIONS = 20


def propose(problem: Problem, earlier: Blend | None, on_progress: Progress) -> Iterator[Proposal]:
    """The vote on the graph whose pooled labels the earlier blend trusts most."""
    assert earlier is not None
    tuning, rows = problem.tuning, len(problem.labels)
    graph = problem.graphs[earlier.trusted_graph(len(problem.graphs))]
    scores = earlier.scores()
    field = pad_rows(tuning.vote_score_pull * scores / (scores.std() or 1))

    last_hold = 1.0 if problem.choices.match_shares else tuning.vote_loose_hold
    holds = np.repeat([1.0, last_hold], [tuning.vote_held_rounds, tuning.vote_free_rounds])
    # The sample is padded to one size, with repeats that have no weight.
    sample = np.random.default_rng(0).permutation(rows)[:_BALANCED_ROWS]
    size = min(len(field), _BALANCED_ROWS)
    weights = pad_rows(np.full(len(sample), 1 / len(sample)), size)
    votes = _vote(
        graph, field, problem.class_prior, holds, np.resize(sample, size), weights, tuning
    )
    votes = np.asarray(votes)[:rows]
    weight = tuning.vote_weight * problem.cluster_share
    yield Proposal("clusters of similar rows", standardised(votes), weight, votes=votes)


@functools.partial(jax.jit, static_argnames="tuning")
def _vote(
    graph: Graph,
    field: jax.Array,
    class_prior: jax.Array,
    holds: jax.Array,
    sample: jax.Array,
    weights: jax.Array,
    tuning: Tuning,
) -> jax.Array:
    def one_round(index: int, state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        votes, scales = state
        # The floor lets a class return whose probability has vanished in every row.
        odds = jax.nn.softmax(field + tuning.vote_neighbour_pull * votes) + 1e-12
        scales = class_scales(
            odds[sample],
            weights,
            class_prior,
            scales,
            hold=holds[index],
            iterations=_BALANCING_ITERATIONS,
        )
        odds *= scales[None]
        votes = (odds / odds.sum(2, keepdims=True)).reshape(len(field), -1)
        votes = jax.lax.fori_loop(0, tuning.vote_steps, lambda _, q: step(graph, q), votes)
        return votes.reshape(field.shape), scales

    start = jnp.zeros_like(field), jnp.ones_like(class_prior)
    return jax.lax.fori_loop(0, len(holds), one_round, start)[0]
