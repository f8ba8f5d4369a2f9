"""A job in which some rows fit no class, a class was left out, and one class matters most."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cll_jax
from cll_jax import InputError, InputWarning

LISTED = ["a", "b", "c"]


@pytest.fixture(scope="module")
def world():
    """Three listed classes, a fourth that is not, and strays that are like nothing."""
    generator = np.random.default_rng(0)
    truth = generator.choice([*LISTED, "left out", "stray"], 600, p=[0.4, 0.25, 0.18, 0.07, 0.1])
    centres = dict(zip([*LISTED, "left out"], 6 * np.eye(4, 12), strict=True))
    x = [centres[name] if name in centres else 3 * generator.normal(size=12) for name in truth]
    return pd.DataFrame(x + generator.normal(size=(600, 12))).add_prefix("x"), truth


def answered(sheet, truth, classes=LISTED):
    own = np.where(np.isin(truth[sheet.index], classes), truth[sheet.index], "other")
    return sheet.assign(
        answer=np.select([sheet["class"] == own, own == "other"], ["yes", own], "no")
    )


def played(world, rounds=8):
    questioner = cll_jax.Questioner(world[0], LISTED)
    for _ in range(rounds):
        questioner.tell(answered(questioner.ask(20), world[1]))
    return questioner


def test_a_class_that_was_left_out_is_offered_and_then_learned(world):
    (x, truth), questioner = world, played(world)
    group = questioner.unnamed_group()
    assert len(group) >= 3 and set(truth[group]) == {"left out"}
    questioner.add_class("left out")
    questioner.tell(pd.DataFrame({"id": questioner.ids[group], "answer": "left out"}))
    assert len(questioner.ask(3, refit=False)) == 3
    for _ in range(2):
        questioner.tell(answered(questioner.ask(20), truth, [*LISTED, "left out"]))
    assert len(questioner.unnamed_group()) == 0
    predictions = cll_jax.ComplementaryClassifier().fit(x, questioner.labels).predict(x)
    assert np.mean(predictions == np.where(truth == "stray", "other", truth)) > 0.93


def test_other_goes_again_with_the_only_answer_that_gave_it(world):
    questioner = cll_jax.Questioner(world[0], LISTED)
    slip = questioner.ask(1).assign(answer="other")
    questioner.tell(slip)
    assert questioner.classes.tolist() == [*LISTED, "other"] and len(questioner.predict()) == 600
    questioner.forget(slip)
    assert questioner.classes.tolist() == LISTED
    assert set(questioner.ask(30, refit=False)["class"]) <= set(LISTED)


@pytest.mark.parametrize("name", ["A", "other", "", "x|y", "?", None])
def test_a_new_class_needs_a_name_of_its_own(world, name):
    with pytest.raises(InputError, match="class"):
        cll_jax.Questioner(world[0], LISTED).add_class(name)


def test_focused_questions_are_about_the_focus(world):
    questioner = played(world, 3)
    sheet = questioner.ask(24, focus="C")
    assert set(sheet["class"][sheet["chosen"] == "informative"]) == {"c"}
    with pytest.raises(InputError, match="The focus 'd' is not one of the classes"):
        questioner.ask(1, focus=["a", "d"])
    with pytest.raises(InputError, match="Random questions have no focus"):
        questioner.ask(1, "random", focus="a")


@pytest.fixture(scope="module")
def closed_model(world):
    """It knows only the listed classes."""
    x, truth = (each[np.isin(world[1], LISTED)][:150] for each in world)
    return cll_jax.ComplementaryClassifier().fit(x, None, truth)


def test_focused_audits_measure_precision_and_leave_the_accuracy_alone(world, closed_model):
    x, truth = world[0][300:].reset_index(drop=True), world[1][300:]
    predictions = closed_model.predict(x)
    questioner = cll_jax.Questioner(x, classifier=closed_model)
    focused = answered(questioner.ask(200, "audit", focus="c"), truth)
    assert sorted(focused.index) == np.flatnonzero(predictions == "c").tolist()
    questioner.tell(focused)
    report = closed_model.evaluate(x, cll_jax.read_labels(x, answers=focused, classes=LISTED))
    precision = report.class_estimates[2].precision
    assert precision.low < np.mean(truth[predictions == "c"] == "c") < precision.high
    assert precision == questioner.progress.precision["c"]
    assert report.accuracy is None and report.class_estimates[0].precision is None
    # The rows that the focus took are as likely as any to be in the next audit.
    general = questioner.ask(150, "audit").index
    assert np.mean(predictions[general] == "c") > 0.7 * np.mean(predictions == "c")


def test_a_model_without_other_is_wrong_on_those_rows(world, closed_model):
    x, truth = world[0][300:], np.where(np.isin(world[1], LISTED), world[1], "other")[300:]
    report = closed_model.evaluate(x, known=truth)
    assert report.accuracy.value == pytest.approx(np.mean(closed_model.predict(x) == truth))
    assert "The model lacks 'other'" in report.assumption
    with pytest.warns(InputWarning, match="The model lacks 'other', so it leaves out 1 label"):
        closed_model.predict(x[:2], known=["a", "other"])


def test_a_far_row_gets_no_class_with_confidence(world, closed_model, tmp_path):
    x, truth = world
    far = pd.DataFrame(np.full((1, 12), 2.5) + 3 * np.eye(1, 12), columns=x.columns)
    closed_model.save(tmp_path / "model.cll")
    for model in (closed_model, cll_jax.load(tmp_path / "model.cll")):
        assert model.predict_proba(far).max() < 0.5
        assert np.mean(model.predict_proba(x[np.isin(truth, LISTED)]).max(1) > 0.9) > 0.95


def test_random_questions_that_could_not_ask_about_other_measure_nothing(world):
    x, truth = world
    sheet = cll_jax.make_questions(x, LISTED)
    labels = cll_jax.read_labels(x, answers=answered(sheet, truth), classes=LISTED)
    report = cll_jax.ComplementaryClassifier().fit(x, labels).report_
    assert report.accuracy is None and "0 of the 600 questions are about 'other'" in str(
        report.doubts
    )


def test_the_yeses_that_chosen_questions_get_are_not_taken_for_mistakes():
    """The asker knows what no column shows: it is right about nine rows in ten."""
    generator = np.random.default_rng(0)
    truth = generator.integers(3, size=600)
    x = pd.DataFrame(1.5 * np.eye(3)[truth] + generator.normal(size=(600, 3))).add_prefix("x")
    asked = (truth + (generator.random(600) < 0.1)) % 3
    sheet = pd.DataFrame({"id": cll_jax.Questioner(x, range(3)).ids, "class": asked})
    sheet = sheet.assign(answer=np.where(asked == truth, "yes", "no"), chosen="informative")
    model = cll_jax.ComplementaryClassifier().fit(x, cll_jax.read_labels(x, answers=sheet))
    assert model.report_.sources[0].reliability > 0.85


def test_a_sorted_sheet_gives_the_same_statements(world):
    questioner = cll_jax.Questioner(world[0], LISTED)
    sheet = answered(questioner.ask(60), world[1])
    given, shuffled = (
        cll_jax.read_labels(world[0], answers=lines, classes=LISTED).statements
        for lines in (sheet, sheet.sort_values("answer"))
    )
    np.testing.assert_array_equal(given, shuffled)


@pytest.mark.extras
def test_texts_on_another_subject_get_no_class_with_confidence():
    examples = Path(__file__).parents[2] / "examples"
    tickets = cll_jax.read_table(examples / "tickets.csv")
    topics = pd.read_csv(examples.parent / "tests/files/ticket-topics.csv", dtype=str).to_numpy()
    known = tickets["id"].astype(str).map(dict(topics))
    model = cll_jax.ComplementaryClassifier(text_column="text").fit(tickets[["text"]], None, known)
    strays = ["Whisk the eggs with the sugar", "Saturn's rings are ice", "The striker scored twice"]
    assert model.predict_proba(pd.DataFrame({"text": strays})).max() < 0.5
    new = cll_jax.read_table(examples / "new_tickets.csv")[["text"]]
    assert np.median(model.predict_proba(new).max(1)) > 0.7
