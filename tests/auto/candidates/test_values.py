import dataclasses

import numpy as np
from sklearn.linear_model import LogisticRegression

from cll_jax._base.notices import quietly
from cll_jax.auto.candidates import CANDIDATES, linear, pooled, trees, vote
from cll_jax.auto.features.graph import steps
from cll_jax.auto.recipe import teach
from cll_jax.labels.statements import Labels, Origin, Statements

UNIFORM = (1 - np.eye(4)) / 3
FIRST_STAGE = [candidate for candidate in CANDIDATES if candidate.stage == 0]


def test_with_faultless_true_labels_the_linear_model_is_a_logistic_regression():
    generator = np.random.default_rng(0)
    y, weights = np.arange(90) % 3, generator.random(90)
    x = np.eye(3, 5)[y] + generator.normal(size=(90, 5))
    slopes = linear.logistic_regression(x, np.eye(3)[y].T + 1e-20, weights, 4.0, np.zeros((5, 3)))
    expected = LogisticRegression(C=1 / 4, fit_intercept=False).fit(x, y, weights).coef_.T
    assert np.allclose(slopes, expected, atol=0.02)


def test_the_vote_takes_the_graph_that_knows_wherever_its_proposals_stand(pose, draw_labels, blobs):
    y = blobs["y_train"]
    x = np.hstack([np.random.default_rng(0).normal(size=(600, 4)), blobs["x_train"][:, :4]])
    problem = pose(x, draw_labels(y, UNIFORM), blocks=(("columns", 4), ("columns", 4)))
    earlier = teach(problem, FIRST_STAGE, quietly)
    backwards = dataclasses.replace(
        earlier, proposals=earlier.proposals[::-1], weights=earlier.weights[:, ::-1]
    )
    for blend in (earlier, backwards):
        (proposal,) = vote.propose_vote(problem, blend, quietly)
        assert np.mean(proposal.votes[:, -1].argmax(1) == y) > 0.99
        assert np.allclose(proposal.votes.sum(2), 1, atol=1e-4)


def test_an_embedding_gets_no_trees_and_no_second_graph(pose, draw_labels, blobs):
    labels = draw_labels(blobs["y_train"], UNIFORM)
    problem = pose(blobs["x_train"], labels, blocks=(("embedding", 8),))
    earlier = teach(problem, FIRST_STAGE, quietly)
    assert [
        *trees.propose_trees(problem, earlier, quietly),
        *pooled.propose_relevant(problem, earlier, quietly),
    ] == []


def test_explained_variance_against_a_hand_calculation():
    # The values 1, 3, 5, 7 have a sum of squares of 20, and each column splits them in two.
    x = np.array([[0, 0, 0], [0, 1, 1], [1, 0, 1], [1, 1, 0]])
    values = np.float32([1, 3, 5, 7])[:, None, None]
    assert np.allclose(pooled.explained_variance(x, values, 4), [[16 / 20, 4 / 20, 0]])


def test_the_second_graph_ignores_columns_of_noise(pose, draw_labels):
    generator, y = np.random.default_rng(0), np.arange(1000) % 4
    x = generator.normal(size=(1000, 64))
    x[:, :4] = (np.eye(4)[y] + 0.2 * x[:, :4] - 0.25) / 0.48
    problem = pose(x, draw_labels(y, UNIFORM))
    second = next(
        pooled.propose_relevant(problem, teach(problem, FIRST_STAGE, quietly), quietly)
    ).graph
    classes = np.tile(np.float32(np.eye(4)[y, None]), (1, 6, 1))
    before, after = (
        np.sum(classes * steps(g, classes, 1)) / 6000 for g in (*problem.graphs, second)
    )
    assert before < 0.7 and after > 0.97


def test_the_choice_of_questions_scores_a_rows_first_question_whatever_its_answer(pose, blobs):
    """Row 0 is asked about 2 and then 1, row 1 about 3, and the others at random."""
    row, label = np.r_[0, np.arange(600)], np.r_[2, 1, 3, np.arange(598) % 4]
    origin = np.where(row < 2, Origin.CHOSEN, Origin.ASKED)
    expected = np.zeros((600, 6, 4))
    expected[0], expected[1] = [-0.5, -0.5, 1.5, -0.5], [-0.5, -0.5, -0.5, 1.5]
    for yes in (label == 1, label == 3):
        labels = Labels(np.arange(4), Statements(row, label, yes, 0 * row, origin), np.ones(600))
        (proposal,) = linear.propose_questions(pose(blobs["x_train"], labels), None, quietly)
        np.testing.assert_allclose(proposal.scores, expected)
