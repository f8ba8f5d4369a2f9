"""The sources of scores that the blend weighs. A new one is a file, and a line below."""

from cll_jax.auto.candidates import (
    first_guess,
    linear,
    pooled,
    relevant,
    ridge,
    spread,
    trees,
    vote,
)
from cll_jax.auto.candidates.contract import Candidate

CANDIDATES = (
    Candidate("pooled", 0, pooled.propose),
    Candidate("ridge", 0, ridge.propose),
    Candidate("first guess", 0, first_guess.propose),
    Candidate("trees", 1, trees.propose, cost=4),
    Candidate("relevant", 1, relevant.propose),
    Candidate("vote", 2, vote.propose),
    Candidate("linear", 2, linear.propose),
    Candidate("spread", 3, spread.propose),
)
