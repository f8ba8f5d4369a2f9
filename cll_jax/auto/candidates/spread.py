"""What is known of each row, handed on to its neighbours.

Starting from the earlier blend's probabilities p, with the walk P, each round sets

    p ← (P^steps · posterior(p, the row's own labels))^power,

with the classes drawn toward their prior shares. So a class that was confirmed for a few rows takes
over their cluster, and the rows where it was rejected go to the likeliest class that is left.
"""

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

_BALANCING_ITERATIONS = 10


def propose(problem: Problem, earlier: Blend | None, on_progress: Progress) -> Iterator[Proposal]:
    """The logarithms of the last round's probabilities."""
    assert earlier is not None
    if problem.only_complementary:
        return
    tuning, labels, probabilities = problem.tuning, problem.labels, earlier.probabilities()
    graph = problem.graphs[earlier.trusted_graph(len(problem.graphs))]
    weights = pad_rows(np.full(len(labels), 1 / len(labels)))
    scores = np.empty(probabilities.shape, np.float32)
    for fold, prior in enumerate(problem.class_prior):
        evidence = earlier.label_fit.teaching().log_evidence(labels, fold)
        evidence[problem.fold_of == fold] = 0
        log_p, evidence = pad_rows(np.log(probabilities[:, fold] + 1e-12)), pad_rows(evidence)
        scores[:, fold] = _spread(graph, log_p, evidence, weights, prior, tuning)[: len(labels)]
    weight = tuning.spread_weight * problem.cluster_share
    yield Proposal("clusters of similar rows", standardised(scores), weight)


@jax.jit(static_argnames="tuning")
def _spread(
    graph: Graph,
    log_p: jax.Array,
    evidence: jax.Array,
    weights: jax.Array,
    prior: jax.Array,
    tuning: Tuning,
) -> jax.Array:
    def one_round(_: int, log_p: jax.Array) -> jax.Array:
        posterior = jax.nn.softmax(log_p + evidence)
        pooled = jax.lax.fori_loop(0, tuning.spread_steps, lambda _, q: step(graph, q), posterior)
        odds = (pooled + tuning.spread_floor / len(prior)) ** tuning.spread_power
        scales = class_scales(
            odds[:, None],
            weights,
            prior[None],
            jnp.ones_like(prior)[None],
            hold=tuning.spread_hold,
            iterations=_BALANCING_ITERATIONS,
        )
        return jnp.log(odds * scales)

    return jax.lax.fori_loop(0, tuning.spread_rounds, one_round, log_p)
