"""Inputs that could mislead a fit get the right result, or are refused with their cause."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline

import cll_jax
from cll_jax import ComplementaryClassifier, InputError, read_labels

pytestmark = pytest.mark.filterwarnings("ignore::cll_jax.InputWarning")
GENERATOR = np.random.default_rng(0)
Y = GENERATOR.integers(3, size=300)
NOISE = pd.DataFrame(GENERATOR.normal(size=(300, 3))).add_prefix("x")
BLOBS = NOISE + 4 * np.eye(3)[Y]


def test_a_column_that_gives_the_class_is_named_and_must_be_there():
    table = NOISE.assign(team=np.array(["red", "green", "blue"])[Y])
    model = ComplementaryClassifier().fit(table, None, Y)
    assert model.report_.decisive_columns == ("team",) and "'team', which alone" in str(
        model.report_
    )
    with pytest.raises(InputError, match="'team' is empty in 300 of 300 rows"):
        model.predict(table.assign(team=""))
    assert model.predict_proba(table[:1].assign(team=None)).max() < 0.4


def test_rejected_suggestions_are_refused_as_not_labels():
    x, y = load_digits(return_X_y=True)
    suggested = y[np.linalg.norm(x[:, None] - x[:20], axis=2).argmin(1)]
    with pytest.raises(InputError, match=r"depend on the row.*--suggestions"):
        ComplementaryClassifier().fit(x, np.where(suggested == y, None, suggested), None)


def test_the_score_follows_the_matrix():
    matrix = np.array([np.roll([0, 0.9, 0.1], k) for k in range(3)])
    not_y = (Y + 1 + (np.arange(300) % 10 == 0)) % 3
    model = make_pipeline(ComplementaryClassifier(transition=matrix)).fit(BLOBS, not_y)
    expected = np.linalg.inv(matrix)[not_y, model.predict(BLOBS)].mean()
    assert cll_jax.complementary_scorer(model, BLOBS, not_y) == pytest.approx(expected, abs=1e-5)
    always_wrong = BLOBS.to_numpy()[:, [1, 2, 0]]
    assert abs(model.score(pd.DataFrame(always_wrong).add_prefix("x"), not_y)) < 0.05


def test_cross_val_predict_cannot_make_a_class_of_no_label():
    labels = np.where(np.arange(300) % 4, (Y + 1 + np.arange(300) % 2) % 3, -1)
    with pytest.raises(InputError, match="boolean mask"):
        cross_val_predict(ComplementaryClassifier(), BLOBS, labels, method="predict_proba")


def test_a_decoders_probabilities_are_calibrated():
    not_y = (Y + 1 + np.arange(300) % 2) % 3
    model = ComplementaryClassifier(method="cpe_f", learning_rate=0.05).fit(BLOBS.to_numpy(), not_y)
    probabilities = model.predict_proba(BLOBS.to_numpy())
    assert probabilities.max(1).mean() == pytest.approx(
        np.mean(probabilities.argmax(1) == Y), abs=0.07
    )


def test_an_annotator_who_names_the_class_is_reliable_under_any_spelling():
    sheet = cll_jax.make_questions(BLOBS, range(3))
    sheet["answer"] = np.where(sheet["class"] == Y, "yes", np.array(['["0"]', '["1"]', "2"])[Y])
    careless = sheet.assign(answer=GENERATOR.choice(["yes", "no"], 300), annotator="bob")
    model = ComplementaryClassifier().fit(BLOBS, read_labels(BLOBS, answers=[sheet, careless]))
    assert [source.reliability > 0.9 for source in model.report_.sources] == [True, False]
    said = [careless[:20].assign(annotator=name) for name in ("bob", "Bob")]
    first, second = (model.predict_proba(BLOBS, read_labels(BLOBS, answers=s)) for s in said)
    np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize("habit", ["yes", "no", "2"])
def test_annotators_who_do_not_look_cannot_outvote_a_careful_one(habit):
    sheet = cll_jax.make_questions(BLOBS, range(3))
    names = np.array(['["0"]', '["1"]', "2"])[Y] if habit == "2" else "no"
    sheets = [sheet.assign(answer=np.where(sheet["class"] == Y, "yes", names), annotator="careful")]
    sheets += [sheet.assign(answer=habit, annotator=f"idle {number}") for number in range(4)]
    model = ComplementaryClassifier().fit(
        BLOBS, read_labels(BLOBS, answers=sheets, classes=range(3))
    )
    assert np.mean(model.predict(BLOBS) == Y) > 0.95
    assert [source.spammer for source in model.report_.sources] == [False, *[True] * 4]
