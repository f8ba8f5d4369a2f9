"""The sources of scores that the blend weighs. A new one is a function, and a line below."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from cll_jax._base.notices import OnProgress
from cll_jax.auto.blend import Blend
from cll_jax.auto.candidates import linear, pooled, trees, vote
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
    propose: Callable[[Problem, Blend | None, OnProgress], Iterable[Proposal]]
    cost: float = 1


CANDIDATES = (
    Candidate("pooled", 0, pooled.propose_pooled),
    Candidate("first guess", 0, linear.propose_names),
    Candidate("questions", 0, linear.propose_questions),
    Candidate("trees", 1, trees.propose_trees, cost=4),
    Candidate("relevant", 1, pooled.propose_relevant),
    Candidate("vote", 2, vote.propose_vote),
    Candidate("linear", 2, linear.propose_logistic),
    Candidate("spread", 3, vote.propose_spread),
)
