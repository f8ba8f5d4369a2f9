"""What every candidate provides."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from cll_jax._base.progress import Progress
from cll_jax.auto.blend import Blend
from cll_jax.auto.problem import Problem, Proposal


class Candidate(NamedTuple):
    """A way to score every row for every class.

    Attributes:
        name: an identifier.
        stage: 0 if it needs only the problem. A later stage also gets the blend of those before.
        propose: gives any number of proposals, and none where it does not apply. Their scores
            for fold f must not depend on the labels of fold f, since those labels will weigh them.
        cost: its time relative to the others', for the progress bar.
    """

    name: str
    stage: int
    propose: Callable[[Problem, Blend | None, Progress], Iterable[Proposal]]
    cost: float = 1
