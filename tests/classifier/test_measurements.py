"""What the report measures by, and what it refuses to. No model is trained."""

import dataclasses
import json
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import cll_jax
from cll_jax.auto.label_models.contract import SourceRates
from cll_jax.auto.noise import LabelNoise
from cll_jax.classifier import intervals
from cll_jax.classifier.assessment import assess, describe_sources
from cll_jax.classifier.intervals import audit_interval
from cll_jax.classifier.model_file import rebuild_report
from cll_jax.cli.shared.report_page import as_printed
from cll_jax.labels.statements import Labels, Origin, Statements
from experiments.coverage import worlds
from experiments.coverage.__main__ import trial
from experiments.coverage.worlds import World, joined

RELEASED = Path(__file__).parents[1] / "released" / "99fee89"


def labels_of(rows, *said, groups=None, sources=("labels",)):
    """Each of `said` is a row, a class, yes or no, a source and an origin."""
    statements = Statements(*map(np.array, zip(*said, strict=True)))
    return Labels(np.arange(3), statements, np.ones(rows), sources=sources, groups=groups)


def exact(successes, trials):
    return stats.binomtest(successes, trials).proportion_ci()


@pytest.mark.parametrize("classes", [2, 77, 300])
def test_an_audit_gives_the_binomial_interval_at_any_number_of_classes(classes):
    world = World(classes, 200, 0.8, seed=0)
    report, right = world.report(worlds.audit(world)), np.sum(world.predictions == world.truth)
    assert report.accuracy == pytest.approx((right / 200, *exact(right, 200)))
    assert report.learned and report.warnings == [] and str(report).count("at least") == 1
    assert "200 answers on 200 of 200 rows" in str(report)


def test_an_audit_of_another_model_gives_only_bounds():
    audit = [(0, 0, True), (1, 0, False), (2, 1, True), (3, 1, False), (4, 1, False), (5, 1, False)]
    named = [(4, 0, True, 0, Origin.NAMED), (5, 2, True, 0, Origin.NAMED)]
    labels = labels_of(6, *[(*line, 0, Origin.AUDIT) for line in audit], *named)
    # Predicting class 0 is right in rows 0 and 4, wrong in 1, 2 and 5, and open in 3.
    estimate = audit_interval(labels, "", predictions=np.zeros(6, int)).accuracy
    assert estimate == pytest.approx((2 / 6, exact(2, 6).low, exact(3, 6).high))


def test_a_group_counts_once():
    said = [(row, int(row >= 4), True, 0, Origin.CERTAIN) for row in range(6)]
    labels = labels_of(6, *said, groups=np.array([7, 7, 7, 7, 8, 9]))
    assert intervals.by_classes(np.zeros(6, int), labels) == pytest.approx((1 / 3, *exact(1, 3)))


def test_copies_change_no_figure_and_are_mentioned_only_if_there_are_some():
    world = World(4, 400, 0.8, seed=0)
    said = worlds.not_labels(world)
    once, thrice = world.report(said), world.report(said, copies=3)
    assert thrice.accuracy == pytest.approx(once.accuracy) and thrice.warnings == []
    assert "1,200 rows count as 400" in thrice.assumption and "count" not in once.assumption


def test_flipped_answers_give_one_figure_that_holds():
    world = World(4, 1200, 0.87, seed=0)
    report = world.report(worlds.questions(world, flips=0.2))
    assert 0.55 < report.accuracy.low < 0.87 and report.accuracy.high == 1
    assert report.known_accuracy is None and report.class_scores == () and report.warnings == []
    assert "1,200 answers" in str(report) and "true label" not in str(report)


def test_wrong_yeses_cannot_lift_a_bad_models_low_end():
    world = World(10, 10_000, 0.35, seed=0)
    value, low, high = world.report(worlds.audit(world, flips=0.1, times=2)).accuracy
    assert low < 0.35 < value - 0.02 and high < 0.55


def test_suggestions_rules_candidates_and_chosen_questions_measure_nothing():
    world = World(4, 500, 0.9, seed=0)
    report = world.report(worlds.unfit_sources(world))
    assert (report.accuracy, report.accuracy_bound, report.known_accuracy) == (None, None, None)
    assert "%" not in str(report) and report.thresholds == () and report.warnings == []
    assert "500 answers, 1,000 suggestions, 500 rule votes and 500 candidate sets" in str(report)
    values = {"data": "my MODEL.xlsx", "id_column": "key", "sheet": "May", "encoder": ["tfidf"]}
    assert as_printed(report, values | {"model": "mlp"}, "m.cll").endswith(
        "cll-jax evaluate m.cll 'my MODEL.xlsx' --answers=audit.csv --id_column=key --sheet=May"
    )


def test_the_matrix_of_a_models_not_labels_is_not_applied_to_random_questions():
    world = World(4, 1200, 0.8, seed=0)
    said = worlds.questions(world)
    labels = Labels(np.arange(4), said, np.ones(1200))
    biased = np.array([np.roll([0, 0.7, 0.2, 0.1], k) for k in range(4)])
    report = assess(np.eye(4)[world.predictions], labels, biased, "given")
    hits = np.mean((said.label == world.predictions[said.row])[~said.yes])
    assert report.accuracy_bound.value == pytest.approx(1 - 3 * hits)


def test_mixed_labels_are_counted_apart_and_get_no_bound_on_wrong_labels():
    world = World(4, 600, 0.9, seed=0)
    asked = worlds.questions(world)
    said = joined(
        worlds.not_labels(world), asked.where(asked.row < 200), worlds.unfit_sources(world)
    )
    report, noes = world.report(said), np.sum(~asked.yes[asked.row < 200])
    assert f'600 "not" labels and {noes} "no" answers' in report.assumption
    assert "Wrong labels" not in str(report)


def test_one_group_for_all_rows_is_given_as_the_reason_for_no_figure():
    said = [(row, 0, True, 0, Origin.CERTAIN) for row in range(50)]
    labels = labels_of(50, *said, groups=np.zeros(50, int))
    report = assess(np.eye(3)[[0] * 50], labels, (1 - np.eye(3)) / 2, "given")
    assert report.accuracy is None and "50 rows count as 1." in report.assumption


def test_an_audit_that_is_widened_for_fitted_rates_does_not_blame_its_answers():
    labels = labels_of(30, *[(row, 0, row < 24, 0, Origin.AUDIT) for row in range(30)])
    rates = SourceRates("labels", "answers", 100, {"miss": 0.2, "false_yes": 0.04}, 0.76)
    noise = LabelNoise((rates,), np.eye(3))
    report = assess(np.eye(3)[[0] * 30], labels, (1 - np.eye(3)) / 2, "given", noise=noise)
    assert report.accuracy.low == pytest.approx((exact(24, 30).low - 0.04) / 0.96)
    assert "may have been the model's fault" in report.assumption
    rated = dataclasses.replace(report, sources=describe_sources(labels, noise))
    assert "76%\nReliability is a rough guess" in str(rated)


def test_rejections_are_found_out_by_their_inputs_alone():
    world = World(4, 500, 0.9, seed=0)
    # The labels' counts are even, and the predictions have nothing to do with them.
    rejected = world.says(world.x[:, 0].argsort().argsort() // 125, False, Origin.GIVEN)
    world.predictions = world.generator.integers(4, size=500)
    report = world.report(rejected)
    assert report.accuracy is None and "guessed from the row" in report.bias
    assert "worse than chance" in report.warnings[1] and "--suggestions" in report.warnings[1]


@pytest.mark.parametrize(("keep_yes", "evidence"), [(1, '"yes"'), (0, '"yes"'), (0.1, "guessed")])
def test_suggestions_do_not_pass_for_random_questions(keep_yes, evidence):
    world = World(4, 1500, 0.9, seed=0)
    said = worlds.suggestions_as_answers(world)
    report = world.report(said.where(~said.yes | world.chance(keep_yes)))
    assert report.accuracy is None and report.known_accuracy is None
    assert "not random" in report.warnings[0] and evidence in report.warnings[0]


def test_known_classes_measure_only_if_they_look_like_the_other_rows():
    world = World(4, 2000, 0.7, seed=0)
    rest, known = worlds.unfit_sources(world), worlds.known(world)
    fair = world.report(joined(rest, known.where(world.chance(0.2))))
    assert fair.accuracy.low < 0.7 < fair.accuracy.high < 0.8 and "at random" in fair.assumption
    easy = world.report(joined(rest, known.where(world.confidence > 0.85)))
    assert easy.accuracy is None and "no fair sample" in easy.warnings[0]


def test_named_classes_measure_only_if_every_row_has_one_and_nobody_disagrees():
    world = World(4, 300, 0.8, seed=0)
    named = world.says(world.truth, True, Origin.NAMED)
    assert world.report(named).accuracy.low > 0.7
    assert world.report(named.where(named.row > 0)).accuracy is None
    other = world.says(world.mistaken(0.2), True, Origin.NAMED)
    assert world.report(joined(named, other)).accuracy is None


def test_an_audit_overrules_labels_that_flatter():
    world = World(4, 600, 0.4, seed=0)
    flattering = world.says(world.other_than(world.predictions), False, Origin.GIVEN)
    report = world.report(joined(flattering, worlds.audit(world)))
    assert report.accuracy.low < 0.4 and "does worse by 600 audit answers" in report.warnings[0]


def test_an_interval_that_says_nothing_is_not_given():
    world = World(300, 100, 0.9, seed=0)
    report = world.report(worlds.not_labels(world))
    assert report.accuracy_bound.value == 1 and report.accuracy is None and "%" not in str(report)


def test_the_thresholds_against_a_direct_count():
    world = World(4, 1000, 0.7, seed=0)
    report = world.report(worlds.known(world))
    assert report.thresholds[0] == (0, 1, report.accuracy) and len(report.thresholds) > 5
    for least, coverage, accuracy in report.thresholds:
        kept = world.confidence + (1 - world.confidence) / 4 >= least
        assert coverage == pytest.approx(kept.mean())
        assert accuracy.value == pytest.approx(np.mean((world.predictions == world.truth)[kept]))


@pytest.mark.parametrize(("best", "is_spammer"), [(0.9, True), (0.3, False)])
def test_a_spammer_is_named_only_beside_a_careful_annotator(best, is_spammer):
    said = [(0, 0, True, 0), (0, 1, False, 0), (1, 0, True, 0), (2, 0, True, 1), (3, 0, False, 2)]
    labels = labels_of(4, *[(*s, Origin.ASKED) for s in said], sources=("a", "b", "r"))
    fitted = [("a", "answers", 3, best), ("b", "answers", 1, -0.02), ("r", "rule", 1, 0.1)]
    noise = LabelNoise(tuple(SourceRates(*s[:3], {}, s[3]) for s in fitted), np.eye(3))
    assert describe_sources(labels, noise) == (
        ("a", best, "answers", 0.5, False),
        ("b", 0, "answers", 0.25, is_spammer),
        ("r", 0.1, "rule", 0.25, False),
    )


def test_a_report_comes_back_from_json_as_it_was():
    world = World(4, 400, 0.8, seed=0)
    report = world.report(worlds.everything(world))
    again = rebuild_report(json.loads(json.dumps(dataclasses.asdict(report))))
    assert again == report and str(again) == str(report) and again.thresholds[1].accuracy.low > 0


def test_a_released_report_gets_its_accuracy_from_its_bound():
    report = cll_jax.load(RELEASED / "penguins.cll").report_
    assert report.accuracy == (*report.accuracy_bound[:2], 1) and report.sources == ()
    assert "258 complementary labels" in str(report) and "earlier release" in str(report)


def test_the_interval_holds_at_its_stated_rate_for_every_source():
    small = {"classes": (2, 4, 10, 300), "rows": (30, 200), "copies": (1, 2)}
    small["accuracy"] = (0.1, 0.6, 0.95)
    fair = [case for case in worlds.CASES if case.is_fair]
    trials = [trial(case, seed, small) for case in fair for seed in range(20)]
    assert np.mean([t["low too high"] or t["high too low"] for t in trials]) <= 0.05
    assert np.mean([t["doubted"] for t in trials]) <= 0.02
    assert np.mean([t["measured"] for t in trials]) > 0.4


def test_with_two_classes_rejections_measure_nothing_but_a_whole_column_does():
    world = World(2, 1000, 0.8, seed=0)
    report = world.report(worlds.rejections(world))
    assert report.accuracy is None and report.accuracy_bound is None
    assert "cannot be told from rejected suggestions" in report.doubts[0]
    world = World(2, 1000, 0.8, seed=0)
    accuracy = world.report(worlds.not_labels(world)).accuracy
    assert accuracy.value == pytest.approx(np.mean(world.predictions == world.truth))


def test_labels_that_were_drawn_before_a_class_was_added_measure_nothing():
    world = World(10, 300, 0.8, seed=0)
    said = worlds.not_labels(world)
    assert world.report(said).accuracy
    report = world.report(said.where(said.label < 9))
    assert report.accuracy is None and "labels are about 9" in report.bias
