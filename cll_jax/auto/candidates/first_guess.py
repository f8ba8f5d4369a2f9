"""The likeness of each row to the classes' names or descriptions, which needs no label."""

from collections.abc import Iterator

from cll_jax._base.progress import Progress
from cll_jax.auto.blend import Blend
from cll_jax.auto.problem import Problem, Proposal


def propose(problem: Problem, earlier: Blend | None, on_progress: Progress) -> Iterator[Proposal]:
    """The same scores for every fold, with the weight that the names have earned."""
    if problem.guess_scores is not None:
        scores = problem.guess_scores[:, None].repeat(len(problem.fold_weights), 1)
        weight = problem.tuning.guess_weight * (1 - problem.label_share)
        yield Proposal("the classes' names", scores, weight)
