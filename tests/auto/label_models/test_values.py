import numpy as np

from cll_jax.auto.label_models import contract
from cll_jax.auto.label_models.by_class import ByClass, MatrixParams, exact_log_evidence
from cll_jax.auto.label_models.sources import Answers, Known
from cll_jax.auto.tuning import TUNING
from cll_jax.labels.statements import Labels, Origin, Statements

T = np.array([[0.0, 0.7, 0.3], [0.4, 0.1, 0.5], [0.2, 0.8, 0.0]])
UNIFORM = (1 - np.eye(4)) / 3
BIASED = np.array([[0, 6, 3, 1], [6, 0, 3, 1], [1, 6, 0, 3], [3, 6, 1, 0]]) / 10
NO_DEPARTURE = MatrixParams(np.zeros(()), np.zeros(3), np.zeros((3, 3)))
# Not 1 and not 2; known to be 2; not 0, said twice, and not 1.
COUNTS = np.array([[0, 1, 1], [0, 0, 0], [2, 1, 0]])
LABELS = Labels.from_counts(np.arange(3), COUNTS, np.array([-1, 2, -1]))


def test_exact_evidence_against_a_hand_calculation():
    expected = [[0.21, 0.05, 0], [1, 1, 1], [0, 0.016, 0.032]]
    assert np.allclose(np.exp(exact_log_evidence(COUNTS, T)), expected)


def test_the_matrix_against_its_formula():
    model = ByClass(TUNING, T, may_be_biased=True, shown_biased=True, cell_error=0.5)
    bias = 2 * np.log([[1, 2, 3], [1, 1, 3], [1, 1, 3]])
    params = model.with_noise(NO_DEPARTURE._replace(bias=bias), 0.3)
    # Row 0 of the noisy matrix is (0.1, 0.59, 0.31); label 1 is doubled there, and label 2 tripled.
    expected = np.array([[0.1, 1.18, 0.93], [0.38, 0.17, 1.35]])
    assert np.allclose(model.matrix(params)[:2], expected / [[2.21], [1.9]], atol=1e-6)


def test_the_kinds_of_evidence_add_up():
    known = Known.of(LABELS, TUNING)
    params = NO_DEPARTURE, known.first_params(known.observe(LABELS))
    fit = contract.LabelFit((ByClass(TUNING, T, may_be_biased=False), known), [params]).with_noise(
        0.3
    )
    # Chances are relative to a random label's, after the floor of 1%. The repeat halves "not 1".
    ratios = 3 * (0.99 * (0.7 * T + 0.1) + 0.01 / 3)
    trust = 0.99 / (1 + np.exp(TUNING.known_noise.logit))
    named = np.array([0, 0, trust]) + (1 - trust) / 3
    expected = [ratios[:, 1] * ratios[:, 2], named, ratios[:, 0] * np.sqrt(ratios[:, 1])]
    assert np.allclose(np.exp(fit.log_evidence(LABELS)), expected, atol=1e-5)


def test_the_signal_against_a_hand_calculation():
    model, observed = ByClass(TUNING, UNIFORM, may_be_biased=False), np.eye(4)[[0, 0, 1]]
    without_second = model.signal(observed, np.array([1, 0, 1]))
    assert np.allclose(without_second, [[-0.5, 0.5, 0, 0], [0] * 4, [0.5, -0.5, 0, 0]])
    assert np.allclose(3 * model.signal(observed, np.ones(3))[:, :2], [[-1, 1], [-1, 1], [2, -2]])


def test_a_given_matrix_points_each_classs_labels_at_that_class(draw_labels):
    classes = np.arange(4000) % 4
    model = ByClass(TUNING, BIASED, may_be_biased=False)
    signal = model.signal(draw_labels(classes, BIASED).counts, np.ones(4000))
    assert [signal[classes == index].mean(0).argmax() for index in range(4)] == [0, 1, 2, 3]


def test_beside_a_teacher_a_careless_source_is_heard_only_on_chosen_questions():
    zeros, origin = np.zeros(2, int), np.array([Origin.CHOSEN, Origin.ASKED])
    said = Statements(np.arange(2), zeros, np.ones(2, bool), zeros, origin)
    labels = Labels(np.arange(3), said, np.ones(2))
    model = Answers.of(labels, TUNING).beside_teacher()
    rates = {"miss": np.array([0.2]), "false_yes": np.array([0.1])}
    evidence = model.log_evidence_at(rates, model.observe(labels), 2)
    assert np.allclose(np.exp(evidence), [[0.8, 0.1, 0.1], [1, 1, 1]])
