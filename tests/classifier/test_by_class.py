"""Each class's precision and recall: by hand, and how often their intervals hold."""

import dataclasses

import numpy as np
import pytest
from scipy.stats import beta

from cll_jax.classifier.assessment import assess
from cll_jax.labels.statements import Audits, Labels, Origin, Statements
from cll_jax.maths.transition import uniform_matrix

CLASSES = np.array([*"abc"])
# P(class, prediction), with the class in the row.
JOINT = np.array([[0.45, 0.04, 0.01], [0.08, 0.2, 0.02], [0.02, 0.03, 0.15]])


def labelled(rows, label, yes, origin):
    said = np.broadcast_arrays(rows, label, yes, 0, np.array(origin, np.int8))
    return Labels(CLASSES, Statements(*said), np.ones(np.max(rows) + 1))


def judge(predictions, labels):
    probabilities = 0.7 * np.eye(3)[predictions] + 0.2 * np.eye(3)[predictions - 1] + 1 / 30
    return assess(probabilities, labels, uniform_matrix(3), "a model", mark="m")


def test_true_classes_give_exact_intervals_and_the_confusions():
    truth = np.repeat([0, 0, 1, 1, 2], [18, 2, 6, 14, 10])
    predictions = np.repeat([0, 1, 0, 1, 2], [18, 2, 6, 14, 10])
    report = judge(predictions, labelled(np.arange(50), truth, True, Origin.CERTAIN))
    name, precision, recall = report.class_estimates[0]
    assert name == "a"
    assert precision == pytest.approx((18 / 24, beta.ppf(0.025, 18, 7), beta.ppf(0.975, 19, 6)))
    assert recall == pytest.approx((18 / 20, beta.ppf(0.025, 18, 3), beta.ppf(0.975, 19, 2)))
    assert report.confusions == (("b", "a", 6, 0), ("a", "b", 2, 0))
    assert dict(report.findings())["Confuses"] == "'b' for 'a', 'a' for 'b'"


def noisy_not_labels(generator, truth, predictions):
    label = (truth + generator.integers(1, 3, len(truth))) % 3
    label = np.where(
        generator.random(len(truth)) < 0.1, generator.integers(3, size=len(truth)), label
    )
    return labelled(np.arange(len(truth)), label, False, Origin.GIVEN)


def noisy_classes(generator, truth, predictions):
    label = np.where(
        generator.random(len(truth)) < 0.1, generator.integers(3, size=len(truth)), truth
    )
    return labelled(np.arange(len(truth)), label, True, Origin.GIVEN)


def audits(generator, truth, predictions, named=0.0, lenient=0.0):
    rows = np.arange(len(truth))
    is_control = rows % 10 == 0
    asked = (predictions + is_control * generator.integers(1, 3, len(rows))) % 3
    yes = (asked == truth) | (generator.random(len(rows)) < lenient)
    names = rows[~yes & (generator.random(len(rows)) < named)]
    parts = (
        labelled(rows, asked, yes, Origin.AUDIT),
        labelled(np.append(names, 0), truth[np.append(names, 0)], True, Origin.NAMED),
    )
    said = Statements(*map(np.concatenate, zip(*(each.statements for each in parts), strict=True)))
    lines = [(r, asked[r], yes[r], False, 0, "m", r, is_control[r]) for r in rows]
    return dataclasses.replace(parts[0], statements=said, audits=Audits.of(lines))


@pytest.mark.parametrize(
    ("source", "settings"),
    [
        (noisy_not_labels, {}),
        (noisy_classes, {}),
        (audits, {}),
        (audits, {"named": 1}),
        (audits, {"named": 0.5, "lenient": 0.3}),
    ],
)
def test_the_intervals_hold(source, settings):
    generator, held = np.random.default_rng(0), []
    wanted = np.stack([JOINT.diagonal() / JOINT.sum(axis) for axis in (0, 1)], 1)
    for _ in range(25):
        truth, predictions = np.divmod(generator.choice(9, 600, p=JOINT.ravel()), 3)
        report = judge(predictions, source(generator, truth, predictions, **settings))
        for (_, *figures), shares in zip(report.class_estimates, wanted, strict=False):
            held += [
                f.low <= share <= f.high for f, share in zip(figures, shares, strict=True) if f
            ]
    assert len(held) > 100 and np.mean(held) >= 0.93
