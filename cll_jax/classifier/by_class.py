"""Each class's precision and recall, and which classes are confused.

Precision is the accuracy on the rows that are predicted as the class, and recall is that on the
rows that have it. So the labels that measure accuracy serve, with the same allowances. Each
interval holds on its own, and not together with those of all the other classes.
"""

import collections
import dataclasses
import functools

import numpy as np

from cll_jax.auto.noise import LabelNoise
from cll_jax.classifier import intervals
from cll_jax.classifier.figures import ClassEstimate, Confusion, Estimate
from cll_jax.classifier.intervals import Audited, audit_interval, share_of_rows
from cll_jax.classifier.measurements import Measurement
from cll_jax.labels.statements import Labels, Origin, of_origin

_MOST_CONFUSIONS, _FEWEST_CONFUSED = 10, 2
# For "not" labels to say anything of recall, their number must grow as the cube of the classes'.
_MOST_CLASSES_BY_NOT_LABELS = 30


@dataclasses.dataclass(frozen=True)
class AuditedModel:
    """The arguments of `audit_interval` for one model, with its `[n]` predictions."""

    labels: Labels
    mark: str
    noise: LabelNoise | None
    predictions: np.ndarray

    def interval(self, risk: float, of_class: int | None = None) -> Audited | None:
        given = self.labels, self.mark, self.noise, risk, self.predictions
        return audit_interval(*given, of_class=of_class)

    def precision(self, label: int, risk: float) -> Estimate | None:
        return (found := self.interval(risk, label)) and found.accuracy

    def recall(self, label: int, risk: float) -> Estimate | None:
        """An error whose class nobody named counts against every other class at the low end."""
        if (whole := self.interval(risk)) is None:
            return None
        labels, others = self.labels, len(self.labels.classes) - 1
        audits = intervals.audits_of(labels, self.mark, self.predictions)
        audits = audits.where(~audits.is_control)
        is_right, is_open = intervals.outcomes(audits, labels, self.predictions)
        is_own = intervals.predicted_in(audits, self.predictions) == label
        named = of_origin(labels, Origin.NAMED).known[audits.row]
        found, error = is_own & is_right, ~is_own & ~is_right
        if not found.any():
            return None
        unnamed = error & (named < 0)
        missed = (error & (named == label)) | (unnamed & ~is_open & (others == 1))

        def share(hits: np.ndarray, misses: np.ndarray) -> Estimate:
            return share_of_rows(hits[hits | misses], audits.row[hits | misses], labels, risk)

        low = share(found, missed | unnamed).low
        high = share(found | (is_own & is_open), missed).high
        value = found.sum() / (found.sum() + missed.sum() + (unnamed & ~missed).sum() / others)
        # Wrong and lenient answers are allowed for as far as they are in the accuracy.
        low = 1 - (1 - low) * (1 - whole.accuracy.low) / (1 - share(is_right, ~is_right).low)
        high *= whole.accuracy.high / share(is_right | is_open, ~is_right).high
        return Estimate(value, low, high).clipped()


def class_estimates(
    measurement: Measurement | None, predictions: np.ndarray, audited: AuditedModel, risk: float
) -> tuple[ClassEstimate, ...]:
    """For each figure the narrower interval: the audits', or that of the `measurement`."""
    has_audits = len(intervals.all_audits(audited.labels).row) > 0
    precisions, recalls = [], []
    if has_audits:
        precisions, recalls = [audited.precision], [audited.recall]
    if measurement is not None:
        precisions.append(functools.partial(_precision, measurement, predictions))
        recalls.append(functools.partial(_recall, measurement, predictions))
    estimates = []
    for label, name in enumerate(audited.labels.classes.tolist()):
        figures = []
        for ways in (precisions, recalls):
            found = (way(label, risk / len(ways)) for way in ways)
            useful = [each for each in found if each and each.says_something]
            figures.append(min(useful, key=lambda each: each.high - each.low, default=None))
        estimates.append(ClassEstimate(name, *figures))
    return tuple(estimates) if any(any(each[1:]) for each in estimates) else ()


def _precision(
    measurement: Measurement, predictions: np.ndarray, label: int, risk: float
) -> Estimate | None:
    rows = measurement.rows[predictions[measurement.rows] == label]
    return measurement.measure(predictions, risk, rows) if len(rows) else None


def _recall(
    measurement: Measurement, predictions: np.ndarray, label: int, risk: float
) -> Estimate | None:
    labels, rows = measurement.labels, measurement.rows
    is_predicted = predictions[rows] == label
    if measurement.t_hat is not None:
        return _recall_by_not_labels(measurement, is_predicted, label, risk)
    if not len(own := rows[labels.known[rows] == label]):
        return None
    recall = measurement.measure(predictions, risk, own)
    # Random mistakes pull the figure towards the share of all rows that are predicted so.
    return recall if measurement.has_upper_limit or recall.low > is_predicted.mean() else None


def _recall_by_not_labels(
    measurement: Measurement, is_predicted: np.ndarray, label: int, risk: float
) -> Estimate | None:
    """s·a / (s·a + (1 − s)·b), for the share s of the rows that are predicted as the class.

    Of those rows a share a has the class, and of the others a share b. Random mistakes move both
    towards 1/K, so they only lower the figure while b is below that.
    """
    labels, rows, size = measurement.labels, measurement.rows, len(measurement.labels.classes)
    if size > _MOST_CLASSES_BY_NOT_LABELS or is_predicted.all() or not is_predicted.any():
        return None
    always, t_hat = np.full(len(labels), label), measurement.t_hat
    assert t_hat is not None
    # Three ends can miss, and a two-sided risk gives each of them half of it.
    risk *= 2 / 3
    share = share_of_rows(is_predicted, rows, labels, risk)
    hits = measurement.measure(always, risk, rows[is_predicted])
    rest = rows[~is_predicted]
    misses = intervals.by_complementary(always[rest], labels.select(rest), risk, t_hat)
    if not hits.low or misses.high >= 1 / size:
        return None
    value, low = (
        s * a / (s * a + (1 - s) * b)
        for s, a, b in ((share.value, hits.value, misses.value), (share.low, hits.low, misses.high))
    )
    return Estimate(value, low, 1.0)


def confusions(probabilities: np.ndarray, labels: Labels) -> tuple[Confusion, ...]:
    """The commonest errors that the labels of these rows show."""
    predictions, known, classes = probabilities.argmax(1), labels.known, labels.classes.tolist()
    is_ruled_out = labels.counts[np.arange(len(known)), predictions] > 0
    rows = np.flatnonzero(np.where(known >= 0, known != predictions, is_ruled_out))
    left = np.where(labels.counts[rows] > 0, 0, probabilities[rows])
    # A row that was judged while held out has kept only its likeliest class.
    ranked = np.sort(left, axis=1)
    is_named, is_clear = known[rows] >= 0, ranked[:, -1] > ranked[:, -2]
    pairs = np.stack([np.where(is_named, known[rows], left.argmax(1)), predictions[rows]], 1)
    named, inferred = (
        collections.Counter(map(tuple, pairs[kept].tolist()))
        for kept in (is_named, ~is_named & is_clear)
    )
    return tuple(
        Confusion(classes[pair[0]], classes[pair[1]], named[pair], inferred[pair])
        for pair, count in (named + inferred).most_common(_MOST_CONFUSIONS)
        if count >= _FEWEST_CONFUSED
    )
