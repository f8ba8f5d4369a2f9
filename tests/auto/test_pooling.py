import numpy as np
import pytest

from cll_jax.auto import pooling
from cll_jax.auto.blend import Candidate, Expectations, fit_blend
from cll_jax.auto.features.graph import build_graph
from cll_jax.labels.reading import read_marks

UNIFORM = (1 - np.eye(4)) / 3
BIASED = np.array([[0, 6, 3, 1], [6, 0, 3, 1], [1, 6, 0, 3], [3, 6, 1, 0]]) / 10


def drawn(classes, matrix, seed=0):
    chances = np.random.default_rng(seed).random((len(classes), 1))
    return read_marks(len(classes), (matrix.cumsum(1)[classes] < chances).sum(1), classes=range(4))


def test_the_signal_against_a_hand_calculation():
    marks = read_marks(4, [0, 0, 1, None], known=[None, None, None, 2], classes=range(4))
    seen = np.array([[1, 1], [0, 1], [1, 1], [1, 1]], bool)
    signal = pooling.label_signal(marks, UNIFORM, seen, unbias=False)
    assert np.allclose(signal[:, 0], [[-0.5, 0.5, 0, 0], [0] * 4, [0.5, -0.5, 0, 0], [0] * 4])
    assert np.allclose(3 * signal[:3, 1, :2], [[-1, 1], [-1, 1], [2, -2]], atol=1e-6)


def test_a_given_matrix_points_each_classs_labels_at_that_class():
    classes = np.arange(4000) % 4
    signal = pooling.label_signal(drawn(classes, BIASED), BIASED, np.ones((4000, 1)), unbias=False)
    assert [signal[classes == own, 0].mean(0).argmax() for own in range(4)] == [0, 1, 2, 3]


def test_no_score_of_a_fold_depends_on_that_folds_labels():
    generator = np.random.default_rng(0)
    points, fold_of = generator.normal(size=(200, 3)).astype(np.float32), np.arange(200) % 5
    graph, seen = build_graph(points), fold_of[:, None] != np.arange(6)

    def scores(labels):
        signal = pooling.label_signal(read_marks(200, labels), UNIFORM, seen, unbias=True)
        found = [*pooling.over_graph(graph, signal, [2, 8]), *pooling.by_ridge(points, signal)]
        found = [Candidate.of("", own, 1).scores for own in found]
        return np.stack([*found, pooling.consensus(graph, found[1], np.full((6, 4), 0.25), False)])

    labels = generator.integers(4, size=200)
    before, after = scores(labels), scores(np.where(fold_of == 0, 3, labels))
    assert np.allclose(before[:, :, 0], after[:, :, 0], atol=1e-4)
    assert not np.allclose(before[:, :, 1], after[:, :, 1], atol=0.1)


def test_ridge_against_the_normal_equations():
    generator = np.random.default_rng(0)
    z, signal = generator.normal(size=(50, 3)) * [3, 2, 1] + 5, generator.normal(size=(50, 1, 2))
    signal -= signal.mean(0)
    centred = z - z.mean(0)
    gram = centred.T @ centred
    damped = gram + np.linalg.eigvalsh(gram)[0] * np.eye(3)
    (found,) = pooling.by_ridge(z, signal)
    assert np.allclose(
        found[:, 0], centred @ np.linalg.solve(damped, centred.T @ signal[:, 0]), atol=1e-5
    )


@pytest.mark.parametrize("matrix", [UNIFORM, 0.6 * UNIFORM + 0.1, BIASED])
def test_the_blend_finds_the_matrix_and_the_candidate_that_knows(matrix):
    generator, rows = np.random.default_rng(1), 6000
    classes = generator.integers(4, size=rows)
    # The logits 3·x are those of Bayes' rule.
    knowing = 3 * np.eye(4)[classes] + generator.normal(size=(rows, 4))
    candidates = [
        Candidate.of("", np.float32(np.tile(own[:, None], (1, 3, 1))), 1.0)
        for own in (knowing, generator.normal(size=(rows, 4)))
    ]
    expected = Expectations(UNIFORM, True, np.full((3, 4), 0.25), 10.0)
    blend = fit_blend(candidates, drawn(classes, matrix), np.arange(rows) % 2, expected)
    assert blend.weights[-1, 0] > 5 * blend.weights[-1, 1]
    assert np.abs(blend.matrices(UNIFORM)[-1] - matrix).max() < 0.04
    probabilities = blend.probabilities(candidates)[:, -1]
    accuracy = np.mean(probabilities.argmax(1) == classes)
    assert accuracy > 0.94 and probabilities.max(1).mean() == pytest.approx(accuracy, abs=0.06)
