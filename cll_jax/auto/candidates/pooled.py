"""Labels averaged over random walks: among similar rows, the true class is named least."""

from collections.abc import Iterator

import jax.numpy as jnp
import numpy as np

from cll_jax._base.progress import Progress
from cll_jax.auto.blend import Blend
from cll_jax.auto.features.graph import walk
from cll_jax.auto.problem import Problem, Proposal, standardised
from cll_jax.training.padding import pad_rows


def propose(problem: Problem, earlier: Blend | None, on_progress: Progress) -> Iterator[Proposal]:
    """Pˡ·signal for each graph's walk P and each length l. The graphs share the prior weight."""
    if not problem.label_share:
        return
    signal, tuning = problem.signal, problem.tuning
    rows = len(signal)
    # The shortest walk is taken however few the rows are.
    walks = [pair for pair in tuning.walk_weights if pair[0] * tuning.rows_per_walk_step <= rows]
    walks = walks or list(tuning.walk_weights[:1])
    for index, graph in enumerate(problem.graphs):
        values, walked = jnp.asarray(pad_rows(signal.reshape(rows, -1))), 0
        for length, weight in walks:
            values, walked = walk(graph, values, length - walked), length
            is_short = length <= tuning.longest_short_walk
            pooled = (values + walk(graph, values, 1)) / 2 if is_short else values
            scores = standardised(np.asarray(pooled)[:rows].reshape(signal.shape))
            share = problem.label_share / len(problem.graphs)
            yield Proposal("the labels of similar rows", scores, weight * share, graph=index)
