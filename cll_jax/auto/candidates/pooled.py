"""Labels averaged over random walks: among similar rows, the true class is named least."""

from collections.abc import Iterator

from cll_jax._base.progress import Progress
from cll_jax.auto.blend import Blend
from cll_jax.auto.features.graph import Graph, steps, walk
from cll_jax.auto.problem import Problem, Proposal, standardised


def propose(problem: Problem, earlier: Blend | None, on_progress: Progress) -> Iterator[Proposal]:
    """Pˡ·signal for each graph's walk P and each length l. The graphs share the prior weight."""
    if problem.label_share:
        for graph in problem.graphs:
            weight = problem.label_share / len(problem.graphs)
            yield from pool(problem, graph, weight, "the labels of similar rows")


def pool(problem: Problem, graph: Graph, weight: float, description: str) -> Iterator[Proposal]:
    """A proposal for each length of walk, at `weight` times the tuning's weight for it."""
    values, walked, tuning = problem.signal, 0, problem.tuning
    longest = len(values) / tuning.rows_per_walk_step
    # The shortest walk is taken however few the rows are.
    walks = [pair for pair in tuning.walk_weights if pair[0] <= longest] or tuning.walk_weights[:1]
    for length, share in walks:
        values, walked = walk(graph, values, length - walked), length
        is_short = length <= tuning.longest_short_walk
        pooled = values + steps(graph, values, 1) if is_short else values
        yield Proposal(description, standardised(pooled), weight * share, graph=graph)
