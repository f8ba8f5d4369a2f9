import numpy as np
import pytest

from cll_jax.auto import Learner
from cll_jax.auto.tuning import TUNING
from cll_jax.inputs.rows import Rows
from cll_jax.labels.statements import Labels
from cll_jax.methods import Assumptions
from cll_jax.training.choices import Choices


@pytest.fixture
def draw_labels():
    """Draws one complementary label for each class from a matrix."""

    def draw(classes, matrix, seed=0):
        chances = np.random.default_rng(seed).random((len(classes), 1))
        named = (matrix.cumsum(1)[classes] < chances).sum(1)
        return Labels.from_counts(np.arange(len(matrix)), np.eye(len(matrix))[named])

    return draw


@pytest.fixture
def pose():
    """Makes the problem that the candidates get, for four classes and a uniform matrix."""

    def problem(x, labels, tuning=TUNING, blocks=(), shares=None, first_guess=None, **choices):
        inputs = Rows(x.shape, np.float32(x).__getitem__, blocks)
        learner = Learner(inputs, tuning, first_guess=first_guess)
        assumptions = Assumptions.of((1 - np.eye(4)) / 3, shares)
        return learner.pose(labels, Choices(assumptions, 0, **choices))

    return problem
