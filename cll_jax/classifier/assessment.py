"""How far to trust a classifier, computed from labels that it was not trained on."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from cll_jax.classifier.report import CONFIDENCE, ClassScore, Estimate, Report, Suspect
from cll_jax.labels.statements import Labels
from cll_jax.maths import metrics
from cll_jax.maths.evidence import bias_test, chance_test, count_table

# The share of unbiased data sets that may be reported as biased.
_BIAS_TEST_LEVEL = 0.01
_MOST_SUSPECTS = 20


class _Sample(NamedTuple):
    """The rows that have one kind of label: [m] predictions, an [m, K] mask and [m] weights."""

    predictions: np.ndarray
    mask: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, predictions: np.ndarray, mask: np.ndarray, weights: np.ndarray) -> "_Sample":
        has_label = mask.any(1)
        return cls(predictions[has_label], mask[has_label], weights[has_label])

    @property
    def hits(self) -> np.ndarray:
        """[m], whether a label of the row names its predicted class."""
        return self.mask[np.arange(len(self.mask)), self.predictions]


def assess(
    probabilities: np.ndarray, labels: Labels, t_hat: np.ndarray, model: str, candidates: int = 1
) -> Report:
    """Judges predictions by labels that played no part in making them.

    Args:
        probabilities: `[m, K]`, for the rows `labels.labelled_rows`.
        labels: The labels of all the rows.
        t_hat: `[K, K]`, the transition matrix that the labels are assumed to follow.
        model: A description of what was trained.
        candidates: The number of models that these same labels chose between. The intervals are
            widened as Bonferroni's correction would for the best of them. For a blend of the
            candidates that is a heuristic.
    """
    labelled = labels.select(labels.labelled_rows)
    classes, predictions = labels.classes.tolist(), probabilities.argmax(1)
    complementary = _Sample.of(predictions, labelled.counts > 0, labelled.weights)
    known = _Sample.of(predictions, labelled.known_mask, labelled.weights)
    risk = (1 - CONFIDENCE) / candidates

    accuracy_bound = wrong_label_bound = known_accuracy = None
    if complementary.mask.any():
        accuracy_bound, wrong_label_bound = _bounds(complementary, t_hat, risk)
    if known.mask.any():
        known_accuracy = _clipped(*metrics.share_interval(known.hits, known.weights, risk))
    # Either kind of label may show that the model beats guessing, so each gets half of the risk.
    p_value = min(chance_test(*complementary), chance_test(*known, true_labels=True))
    return Report(
        classes=tuple(classes),
        rows=len(labels),
        labelled_rows=len(labelled),
        label_counts=tuple(complementary.mask.sum(0).tolist()),
        known_counts=tuple(known.mask.sum(0).tolist()),
        prediction_counts=tuple(np.bincount(predictions, minlength=len(classes)).tolist()),
        accuracy_bound=accuracy_bound,
        wrong_label_bound=wrong_label_bound,
        known_accuracy=known_accuracy,
        bias=_describe_bias(complementary, t_hat, classes),
        learned=bool(p_value < risk / 2),
        matrix=_estimated_matrix(complementary),
        suspects=_suspects(probabilities, labels),
        uniform=_is_uniform(t_hat),
        model=model,
        class_scores=_class_scores(known, classes),
    )


def _bounds(sample: _Sample, t_hat: np.ndarray, risk: float) -> tuple[Estimate, Estimate]:
    """The lower bound on accuracy, and the upper bound on the share of wrong labels."""
    hit_rate = Estimate(*metrics.hit_interval(*sample, risk))
    if _is_uniform(t_hat):
        accuracy = _clipped(*_one_minus(hit_rate, times=len(t_hat) - 1))
    else:
        accuracy = _clipped(*metrics.corrected_accuracy(*sample, np.linalg.inv(t_hat), risk))
    # A wrong prediction hides a wrong label only if T̂ names a row's own class more than another.
    hidden_per_error = max(0, (np.diag(t_hat)[:, None] - t_hat).max())
    wrong = np.array(hit_rate) + hidden_per_error * np.array(_one_minus(accuracy))
    return accuracy, _clipped(*wrong)


def _one_minus(share: Estimate, times: float = 1) -> Estimate:
    """1 − times·share, for which the ends of the interval change places."""
    return Estimate(1 - times * share.value, 1 - times * share.high, 1 - times * share.low)


def _clipped(value: float, low: float, high: float) -> Estimate:
    return Estimate(*np.clip([value, low, high], 0, 1).tolist())


def _is_uniform(t_hat: np.ndarray) -> bool:
    size = len(t_hat)
    return bool(np.allclose(t_hat, (1 - np.eye(size)) / (size - 1), atol=1e-4))


def _describe_bias(sample: _Sample, t_hat: np.ndarray, classes: list[Hashable]) -> str | None:
    p_value, group, label = bias_test(sample.predictions, sample.mask, t_hat)
    if p_value >= _BIAS_TEST_LEVEL:
        return None
    among, mask = "", sample.mask
    if group is not None:
        among, mask = f" on rows predicted as {classes[group]!r}", mask[sample.predictions == group]
    share, allowed = mask[:, label].sum() / mask.sum(), max(t_hat[:, label].max(), 1 / len(classes))
    return (
        f"{share:.0%} of the labels{among} rule out {classes[label]!r}, "
        f"where chance allows about {allowed:.0%}"
    )


def _estimated_matrix(sample: _Sample) -> tuple[tuple[float, ...], ...]:
    counts = count_table(sample.predictions, sample.mask)
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    return tuple(tuple(row) for row in shares.tolist())


def _suspects(probabilities: np.ndarray, labels: Labels) -> tuple[Suspect, ...]:
    rows, classes = labels.labelled_rows, labels.classes.tolist()
    predictions, confidence = probabilities.argmax(1), probabilities.max(1)
    hits = np.flatnonzero(labels.counts[rows, predictions])
    likeliest = hits[np.argsort(-confidence[hits], kind="stable")][:_MOST_SUSPECTS]
    return tuple(
        Suspect(int(rows[i]), classes[predictions[i]], float(confidence[i])) for i in likeliest
    )


def _class_scores(known: _Sample, classes: list[Hashable]) -> tuple[ClassScore, ...]:
    if not known.mask.any():
        return ()
    is_right = known.hits

    def share_right(rows: np.ndarray) -> float | None:
        if not rows.any():
            return None
        return float(np.average(is_right[rows], weights=known.weights[rows]))

    return tuple(
        ClassScore(
            name,
            rows=int(known.mask[:, index].sum()),
            recall=share_right(known.mask[:, index]),
            precision=share_right(known.predictions == index),
        )
        for index, name in enumerate(classes)
    )
