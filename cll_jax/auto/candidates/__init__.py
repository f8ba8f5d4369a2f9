"""The sources of scores that the blend weighs. A new one is a file, and a line below."""

from cll_jax.auto.candidates import first_guess, fitted, linear, pooled, ridge, spread, vote
from cll_jax.auto.candidates.contract import Candidate

CANDIDATES = (
    Candidate("pooled", 0, pooled.propose),
    Candidate("ridge", 0, ridge.propose),
    Candidate("first guess", 0, first_guess.propose),
    Candidate("vote", 1, vote.propose),
    Candidate("fitted", 1, fitted.propose, cost=6),
    Candidate("linear", 1, linear.propose),
    Candidate("spread", 2, spread.propose),
)
