"""The likeness of each row to the classes' names or descriptions, which needs no label."""

from collections.abc import Iterator

import numpy as np

from cll_jax._base.progress import Progress
from cll_jax.auto.blend import Blend
from cll_jax.auto.problem import Problem, Proposal, standardised


def propose(problem: Problem, earlier: Blend | None, on_progress: Progress) -> Iterator[Proposal]:
    """The likeness as it is."""
    if problem.first_guess is None:
        return
    scores = np.repeat(problem.first_guess[:, None], len(problem.fold_weights), 1)
    yield Proposal("the classes' names", standardised(scores), problem.tuning.guess_weight)
