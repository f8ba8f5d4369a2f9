"""The quick model, its error rates and the rule that picks questions."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import sparse

from cll_jax.auto.label_models.contract import SourceRates
from cll_jax.auto.noise import LabelNoise
from cll_jax.auto.tuning import TUNING as AUTO
from cll_jax.inputs.rows import Rows
from cll_jax.labels.statements import Labels, Origin, Statements
from cll_jax.questions import rounds
from cll_jax.questions.quick_model import QuickFit, QuickModel, Space
from cll_jax.questions.tuning import TUNING


def answers(rows, size, row, label, yes, source=0):
    row, label, yes, source = np.broadcast_arrays(row, label, yes, source)
    said = Statements(row, label, yes, source, np.full(len(row), Origin.CHOSEN))
    return Labels(np.arange(size), said, np.ones(rows), sources=("first", "second"))


@pytest.fixture(scope="module")
def space(blobs):
    return Space.of(Rows(blobs["x_train"].shape, lambda rows: blobs["x_train"][rows]))


def test_the_evidence_is_the_product_of_each_answers_chance(monkeypatch):
    first = SourceRates("FIRST", "answers", 2, {"miss": 0.1, "false_yes": 0.05}, 0.85)
    second = SourceRates("second ", "answers", 1, {"miss": 0.3, "false_yes": 0.2}, 0.5)
    monkeypatch.setattr(
        "cll_jax.auto.noise.TUNING", SimpleNamespace(**vars(AUTO) | {"noise_floor": 0})
    )
    beliefs = QuickFit(None, None, LabelNoise((first, second), np.full((3, 3), 1 / 3)), None)
    labels = answers(2, 3, 0, [0, 1, 0], [True, False, False], [0, 0, 1])
    by_hand = np.array([0.9 * 0.95 * 0.3, 0.05 * 0.1 * 0.8, 0.05 * 0.95 * 0.8])
    expected = [by_hand / by_hand.max(), [1, 1, 1]]
    np.testing.assert_allclose(np.exp(beliefs.evidence(labels)), expected, rtol=1e-5)


def test_each_annotators_error_rates_are_recovered():
    generator, rows = np.random.default_rng(0), 8000
    p = generator.dirichlet([0.15] * 4, rows)
    y = (p.cumsum(1) < generator.random((rows, 1))).sum(1)
    asked, who = generator.integers(4, size=rows), generator.integers(2, size=rows)
    miss, false_yes = np.array([0.05, 0.3]), np.array([0.2, 0.02])
    yes = generator.random(rows) < np.where(asked == y, 1 - miss[who], false_yes[who])
    labels = answers(rows, 4, np.arange(rows), asked, yes, who)
    rates = LabelNoise.assumed(np.eye(4)).with_answers_fitted(np.log(p + 1e-12), labels)
    rates = rates.met("answers", labels.sources)
    np.testing.assert_allclose(rates["miss"], miss, atol=0.04)
    np.testing.assert_allclose(rates["false_yes"], false_yes, atol=0.02)


def test_a_class_that_is_not_yet_found_gets_the_rows_that_no_other_claims(space, blobs):
    y, rows = blobs["y_train"], np.array([0, 1, 2])
    beliefs = QuickModel(space, np.zeros((0, 600, 4), np.float32)).fit(
        answers(600, 4, rows, y[rows], True)
    )
    assert np.mean(beliefs.log_p.argmax(1) == y) > 0.95


def test_a_right_guess_needs_no_answer_and_a_wrong_one_is_overruled(space, blobs):
    y, rows = blobs["y_train"], np.arange(20)
    guess = 3 * np.eye(4, dtype=np.float32)[y][None]
    unasked = QuickModel(space, guess).fit(answers(600, 4, rows[:0], 0, True))
    misled = QuickModel(space, np.roll(guess, 1, axis=2)).fit(answers(600, 4, rows, y[rows], True))
    assert np.mean(unasked.log_p.argmax(1) == y) > 0.99
    assert np.mean(misled.log_p.argmax(1) == y) > 0.99


def test_a_held_out_prediction_has_not_seen_its_rows_answer():
    generator = np.random.default_rng(0)
    x, y = generator.normal(size=(300, 60)).astype(np.float32), generator.integers(4, size=300)
    model = QuickModel(
        Space.of(Rows(x.shape, lambda rows: x[rows])), np.zeros((0, 300, 4), np.float32)
    )
    beliefs = model.fit(answers(300, 4, np.arange(300), y, True))
    assert np.mean(beliefs.held_out == y) < 0.35 < np.mean(beliefs.log_p.argmax(1) == y)


def test_a_rows_worth_is_its_doubt_over_the_questions_that_it_should_take():
    posterior = np.array([[0.2, 0.5, 0.3], [0.3, 0.3, 0.4], [0.6, 0.3, 0.1], [0.5, 0.3, 0.2]])
    asks = np.array([[0, 0, 0], [0, 0, 0], [1, 0, 0], [2, 2, 2]])
    plans = rounds.plan(posterior, asks, np.ones(4), 0, TUNING)
    # The third row's new question, at 0.3, comes before the repeat, which counts for 0.15.
    expected = [0.5 / (0.5 + 0.6 + 0.6), 0.6 / (0.4 + 0.6 + 0.9), 0.4 * 0.5 / (0.3 + 1.2 + 0.3), 0]
    np.testing.assert_allclose(plans.worth, expected, rtol=1e-6)
    assert plans.classes[[0, 2]].tolist() == [[1, 2, 0], [1, 0, 2]]


@pytest.mark.parametrize(("naming", "counts"), [(0, [5, 1]), (0.5, [2, 1]), (0.9, [1, 1])])
def test_a_row_in_much_doubt_gets_several_questions_unless_people_name_its_class(naming, counts):
    posterior = np.array([np.full(8, 1 / 8), [0.65, *[0.05] * 7]])
    plans = rounds.plan(posterior, np.zeros((2, 8)), np.ones(2), naming, TUNING)
    assert plans.counts.tolist() == counts


def test_a_row_like_one_just_asked_about_waits():
    features = np.array([[1, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1.0]])
    space = Space(features, sparse.eye_array(4).tocsr(), np.ones(4))
    plans = rounds.Plans(np.array([4, 3, 2, 0.0]), np.zeros((4, 2), int), np.ones(4, int))

    def order(recent):
        picked = rounds.pick(np.arange(4), plans, np.array(recent, int), space, TUNING)
        return [row for row, _ in picked]

    assert order([]) == [0, 2, 1]
    assert order([1]) == [1, 2, 0]
