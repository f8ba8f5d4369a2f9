import dataclasses

import numpy as np
import pytest
from scipy import stats

from cll_jax.classifier import intervals
from cll_jax.classifier.assessment import assess
from cll_jax.classifier.figures import Estimate
from cll_jax.labels.arrays import as_labels
from cll_jax.labels.statements import Labels
from cll_jax.maths import metrics
from cll_jax.maths.evidence import bias_test, chance_test

K = 5
UNIFORM = (1 - np.eye(K)) / (K - 1)
CIRCULANT = np.array([np.roll([0, 0.01, 0.33, 0.33, 0.33], k) for k in range(K)])
SKEWED = np.array([0.5, 0.2, 0.15, 0.1, 0.05])


def noisy(rate):
    return UNIFORM @ ((1 - rate) * np.eye(K) + rate * UNIFORM)


def world(generator, rows, accuracy, transition=UNIFORM, per_row=1):
    """Predictions whose errors all go to the next class, and labels drawn without replacement."""
    classes = generator.choice(K, rows, p=SKEWED)
    predictions = np.where(generator.random(rows) < accuracy, classes, (classes + 1) % K)
    with np.errstate(divide="ignore"):
        scores = np.log(transition[classes]) + generator.gumbel(size=(rows, K))
    return predictions, (-scores).argsort(1).argsort(1) < np.reshape(per_row, (-1, 1))


def report_on(predictions, mask, t_hat=UNIFORM, weights=None, candidates=1):
    weights = np.ones(len(mask)) if weights is None else weights
    labels = Labels.from_counts(np.arange(K), mask.astype(float), np.full(len(mask), -1), weights)
    return assess(np.eye(K)[predictions], labels, t_hat, "given", candidates)


def test_a_report_against_a_hand_calculation():
    labels = as_labels(6, ["a", "b", "b|c", "c", None, None], known=[None] * 4 + ["a", None])
    probabilities = [[0.6, 0.3, 0.1], [0.8, 0.1, 0.1], [0.7, 0.2, 0.1], [0, 0.1, 0.9], [1, 0, 0]]
    report = assess(np.array(probabilities), labels, (1 - np.eye(3)) / 2, "given")
    # Two of the five labels, on two of four rows, equal the prediction.
    exact = stats.binomtest(2, 4).proportion_ci()
    assert report.wrong_label_bound == pytest.approx((0.4, exact.low / 1.25, exact.high / 1.25))
    assert report.accuracy_bound == pytest.approx((0.2, 0, 1 - 2 * exact.low / 1.25))
    assert report.known_accuracy == pytest.approx((1, 0.025, 1))
    assert (report.rows, report.labelled_rows, report.label_counts) == (6, 5, (1, 2, 2))
    assert report.prediction_counts == (4, 0, 1)
    assert report.matrix == ((0.25, 0.5, 0.25), (0, 0, 0), (0, 0, 1))
    assert report.suspects == ((3, "c", 0.9), (0, "a", 0.6))
    assert "too few labels to have learned anything" in str(report)
    assert report.accuracy is None and "too few" in report.assumption


@pytest.mark.parametrize("rows", [30, 1000])
@pytest.mark.parametrize("accuracy", [0.6, 0.97])
@pytest.mark.parametrize("case", ["one", "three", "mixed", "weighted", "given matrix"])
def test_intervals_cover_at_their_stated_rate(rows, accuracy, case):
    generator, trials, covered, widths = np.random.default_rng(0), 400, 0, []
    for _ in range(trials):
        per_row = {"three": 3, "mixed": generator.integers(1, K, rows)}.get(case, 1)
        weights = generator.exponential(size=rows) if case == "weighted" else np.ones(rows)
        if case == "given matrix":
            drawn = world(generator, rows, accuracy, CIRCULANT)
            _, low, high = metrics.corrected_accuracy(
                *drawn, weights, np.linalg.inv(CIRCULANT), 0.05
            )
        else:
            predictions, mask = world(generator, rows, accuracy, per_row=per_row)
            labels = dataclasses.replace(Labels.from_counts(np.arange(K), mask), weights=weights)
            _, high, low = 1 - (K - 1) * np.array(intervals.hit_rate(predictions, labels, 0.05))
        covered += low <= accuracy <= high
        widths.append(high - low)
    # 95% less two standard errors of 400 trials.
    assert covered / trials >= 0.928
    assert rows < 1000 or np.mean(widths) < 0.25


def test_under_noise_the_figures_are_bounds_at_the_predicted_values():
    report = report_on(*world(np.random.default_rng(0), 100_000, 0.8, noisy(0.3)))
    m = 0.3 + (1 - 0.8) * (1 - 0.3 * K / (K - 1))
    assert report.accuracy_bound.low < 1 - m < report.accuracy_bound.high < 0.8
    assert (
        0.3 / (K - 1) < report.wrong_label_bound.low < m / (K - 1) < report.wrong_label_bound.high
    )
    assert report.warnings == []


def test_the_interval_allows_for_picking_the_best_of_several():
    generator, naive, allowed = np.random.default_rng(0), 0, 0
    for _ in range(150):
        tried = [world(generator, 400, 0.6) for _ in range(8)]
        best = min(tried, key=lambda drawn: drawn[1][np.arange(400), drawn[0]].sum())
        naive += report_on(*best).accuracy_bound.low > 0.6
        allowed += report_on(*best, candidates=8).accuracy_bound.low > 0.6
    assert allowed <= 0.05 * 150 < naive


@pytest.mark.parametrize(("rows", "per_row", "noise"), [(20, 1, 0), (3000, 1, 0), (500, 3, 0.3)])
@pytest.mark.parametrize("accuracy", [0.5, 1])
def test_unequal_classes_and_a_confused_model_are_not_taken_for_bias(
    rows, per_row, noise, accuracy
):
    generator = np.random.default_rng(0)
    worlds = (world(generator, rows, accuracy, noisy(noise), per_row) for _ in range(200))
    assert np.mean([bias_test(*drawn, UNIFORM)[0] < 0.01 for drawn in worlds]) <= 0.015


def test_a_favourite_label_is_reported_as_bias():
    favouring = UNIFORM * [3, 1, 1, 1, 1]
    drawn = world(np.random.default_rng(0), 300, 0.5, favouring / favouring.sum(1, keepdims=True))
    assert "rule out 0, where chance allows about 25%" in report_on(*drawn).bias


def test_bias_that_makes_an_always_wrong_model_look_good_is_caught():
    generator = np.random.default_rng(0)
    classes = np.arange(2000) % K
    labels = (classes + generator.choice(K, 2000, p=CIRCULANT[0])) % K
    drawn = (classes + 1) % K, np.eye(K, dtype=bool)[labels]
    report = report_on(*drawn)
    assert np.ptp(report.label_counts) < 80 and report.accuracy_bound.value > 0.9
    assert "measure nothing" in report.warnings[0] and "at least" not in str(report)
    given = report_on(*drawn, CIRCULANT)
    assert given.bias is None and given.accuracy_bound.high < 0.15


def test_guessing_is_not_taken_for_learning():
    generator, ones = np.random.default_rng(0), np.ones(20_000)
    predictions, mask = world(generator, 20_000, 0.9)
    commonest = report_on(np.zeros(20_000, int), mask)
    assert commonest.accuracy_bound.low > 0.45 and not commonest.learned
    assert "although there are many labels" in commonest.warnings[0]
    assert report_on(predictions[:200], mask[:200]).learned
    shuffles = (generator.permutation(predictions[:200]) for _ in range(400))
    assert (
        np.mean([chance_test(guess, mask[:200], ones[:200]) < 0.025 for guess in shuffles]) <= 0.025
    )


def test_at_least_and_at_most_stand_on_the_far_ends_of_the_intervals():
    report = dataclasses.replace(
        report_on(*world(np.random.default_rng(0), 200, 0.9)),
        accuracy=Estimate(1, 0.9996, 1),
        wrong_label_bound=Estimate(0.012, 0.0019, 0.0481),
    )
    lines = str(report).splitlines()
    assert "Accuracy:     at least 99.9% (estimate 100.0%, 95% interval 99.9% to 100.0%)" in lines
    assert "Wrong labels: at most 4.9%" in lines
