"""An audit measures its own model, on rows as if they were new, whoever answers it."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import cll_jax
from experiments.coverage.__main__ import usefulness
from experiments.coverage.worlds import World, own_audit

GENERATOR = np.random.default_rng(0)
Y = GENERATOR.integers(4, size=3300)
X = pd.DataFrame(GENERATOR.normal(size=(3300, 8)) + 0.4 * np.eye(4, 8)[Y]).add_prefix("x")
TAUGHT, NEW = X[:300], X[300:]


@pytest.fixture(scope="module")
def model():
    """It has learned its 300 rows by heart, and is right on about a third of others."""
    return cll_jax.ComplementaryClassifier().fit(TAUGHT, None, Y[:300])


def audit(model, x=TAUGHT, count=200):
    questioner = cll_jax.Questioner(x, classifier=model)
    sheet = questioner.ask(count, "audit")
    sheet["answer"] = np.where(sheet["class"] == Y[x.index[sheet.index]], "yes", "no")
    return questioner, sheet


def evaluated(model, sheet, x=TAUGHT):
    return model.evaluate(x, cll_jax.read_labels(x, answers=sheet, classes=model.classes_))


def test_an_audit_of_the_training_rows_gives_the_accuracy_on_new_ones(model, tmp_path):
    true = np.mean(model.predict(NEW) == Y[300:])
    assert np.mean(model.predict(TAUGHT) == Y[:300]) > true + 0.1
    model.save(tmp_path / "m.cll")
    report = evaluated(cll_jax.load(tmp_path / "m.cll"), audit(model)[1])
    assert report.accuracy.low < true < report.accuracy.high and report.training_rows == 200


def test_training_rows_and_their_near_copies_are_left_out(model):
    near = TAUGHT + 0.01 * np.random.default_rng(1).normal(size=TAUGHT.shape)
    for rows in (TAUGHT, near):
        with pytest.raises(cll_jax.InputError, match="All 300 labelled rows taught the model"):
            model.evaluate(rows, known=Y[:300])
    report = model.evaluate(X[:400], known=Y[:400])
    assert report.accuracy.value == pytest.approx(np.mean(model.predict(NEW[:100]) == Y[300:400]))
    assert report.training_rows == 300 and "300 taught the model" in report.assumption


def test_a_table_of_a_few_categories_cannot_flatter_by_its_own_rows():
    x = (X[:600][["x4", "x5", "x6", "x7"]].round().clip(-1, 1)).astype(str)
    model = cll_jax.ComplementaryClassifier(categories=list(x)).fit(x, None, Y[:600])
    own = model.evaluate(x, known=Y[:600]).accuracy.value
    assert own == pytest.approx(model.report_.known_accuracy.value)


def test_one_sheet_gives_one_figure_in_any_order_and_only_for_its_model(model):
    questioner, sheet = audit(model, NEW)
    questioner.tell(sheet.sort_values("answer"))
    assert questioner.progress.accuracy == evaluated(model, sheet, NEW).accuracy
    assert np.sum(sheet["class"] != model.predict(NEW.iloc[sheet.index])) == 20

    other = cll_jax.ComplementaryClassifier().fit(TAUGHT[:40], None, Y[:40])
    again = cll_jax.Questioner(NEW, classifier=other)
    again.tell(sheet)
    report = evaluated(other, sheet, NEW)
    assert again.progress.accuracy is report.accuracy is None
    assert "200 audit another model" in report.assumption


def test_the_report_of_a_fit_repeats_the_figure_of_the_questions(blobs):
    x, y = blobs["x_train"], blobs["y_train"]
    questioner = cll_jax.Questioner(x, range(4))
    for count in (20, 200):
        sheet = questioner.ask(count)
        questioner.tell(sheet.assign(answer=sheet["class"] == y[sheet.index]))
    report = cll_jax.ComplementaryClassifier().fit(x, questioner.labels).report_
    assert report.accuracy_in_asking == questioner.progress.accuracy is not None
    assert report.accuracy is None and questioner.progress.accuracy.in_brief in str(report)

    sheet = questioner.ask(5)
    copy = pickle.loads(pickle.dumps(questioner))
    for each in (questioner, copy):
        each.tell(sheet.assign(answer="no"))
    pd.testing.assert_frame_equal(questioner.ask(10), copy.ask(10))


@pytest.mark.parametrize("word", ["skip", ""])
def test_a_skipped_audit_counts_as_wrong_at_one_end_and_right_at_the_other(model, word):
    _, sheet = audit(model, NEW)
    is_real = (sheet["class"] == model.predict(NEW.iloc[sheet.index])).to_numpy()
    is_skipped = is_real & (np.arange(200) < 60)
    right = np.sum(is_real & ~is_skipped & (sheet["answer"] == "yes"))
    accuracy = evaluated(
        model, sheet.assign(answer=sheet["answer"].mask(is_skipped, word)), NEW
    ).accuracy
    assert accuracy.value == pytest.approx(right / 180)
    assert accuracy.low <= stats.binomtest(right, 180).proportion_ci().low
    high = stats.binomtest(right + is_skipped.sum(), 180).proportion_ci().high
    assert accuracy.high == pytest.approx(high)


def test_audits_that_were_never_reached_do_not_count(model):
    _, sheet = audit(model, NEW)
    begun = sheet.assign(answer=sheet["answer"].where(np.arange(200) < 100)).sort_values("class")
    assert evaluated(model, begun, NEW).accuracy == pytest.approx(
        evaluated(model, sheet[:100], NEW).accuracy
    )


@pytest.mark.parametrize(("classes", "leniency"), [(2, 0.3), (4, 0.1), (77, 0.5)])
def test_a_lenient_auditor_does_not_lift_the_low_end(classes, leniency):
    worlds = [World(classes, 200, 0.6, seed) for seed in range(40)]
    reports = [world.report(own_audit(world, leniency=leniency)) for world in worlds]
    assert sum(report.accuracy.low > 0.6 for report in reports if report.accuracy) <= 2
    assert leniency < 0.5 or all("are lenient" in r.assumption for r in reports if r.accuracy)


def test_a_careful_audit_stays_useful():
    assert usefulness() >= 0.83
