import numpy as np

from cll_jax.auto.noise import posterior
from cll_jax.labels.statements import Labels

T = np.array([[0.0, 0.7, 0.3], [0.4, 0.1, 0.5], [0.2, 0.8, 0.0]])
UNIFORM = (1 - np.eye(3)) / 2


def test_the_posterior_is_bayes_rule():
    scores = np.log([[0.5, 0.3, 0.2]] * 4)
    counts = np.array([[1, 0, 0], [0, 0, 0], [1, 1, 1], [1, 0, 0]])
    labels = Labels.from_counts(np.arange(3), counts, np.array([-1, -1, -1, 2]))
    expected = [[0, 0.6, 0.4], [0.5, 0.3, 0.2], [0.5, 0.3, 0.2], [0, 0, 1]]
    assert np.allclose(posterior(scores, labels, UNIFORM), expected)
    assert np.allclose(posterior(scores, labels, T)[0], [0, 0.12 / 0.16, 0.04 / 0.16])


def test_a_known_class_wins_over_a_label_that_rules_it_out():
    labels = Labels.from_counts(np.arange(3), np.array([[0, 0, 1]]), np.array([2]))
    assert posterior(np.log([[0.5, 0.3, 0.2]]), labels, UNIFORM).tolist() == [[0, 0, 1]]
