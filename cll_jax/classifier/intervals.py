"""Accuracy with its interval, from each kind of label that can measure it.

These functions take `[n]` predicted classes and the `Labels` of the same rows. They do not ask
whether the labels are fit to measure by. `risk` is the chance that the interval misses, and a group
of rows counts once.

An audit asks whether a random row is of the class that a model predicts. A control asks about a
random other class instead, and so shows how often the auditor says "yes" to a wrong one.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import stats

from cll_jax.auto.noise import LabelNoise
from cll_jax.classifier.figures import RISK, Estimate
from cll_jax.labels.statements import Audits, Labels, Origin, of_origin
from cll_jax.maths import metrics
from cll_jax.maths.counts import NO_LABEL
from cll_jax.maths.transition import uniform_matrix

# The marks of the models that choose questions start so. Those learn as the answers come, so they
# are measured by the latest third of their audits, but by this many if there are so many.
QUICK, _LATEST = "quick", 40
# This follows the mark in an audit that was focused on some classes. Its row is no random one.
FOCUSED = "_f"
# With fewer audits, an interval says next to nothing.
_FEWEST_OF_QUICK = 5
_FEW_CONTROLS = 3
# Answers are taken as right while their two error rates seem to sum to less than this.
_FEW_SLIPS = 0.1

_DISAGREEING = "Answers to the same question differ, so the interval allows for wrong ones."
_UNCONFIRMED = (
    "The interval allows for wrong ones, since answers in the training often clashed with the "
    "model. That may have been the model's fault."
)
TAKEN_AS_RIGHT = "It takes them as right: each wrong one in a hundred can move it by a point."


def by_classes(predictions: np.ndarray, labels: Labels, risk: float = RISK) -> Estimate:
    """The share of predictions that agree with their row's "yes" statements."""
    said = labels.statements.where(labels.statements.yes)
    return share_of_rows(said.label == predictions[said.row], said.row, labels, risk)


def by_complementary(
    predictions: np.ndarray, labels: Labels, risk: float, t_hat: np.ndarray
) -> Estimate:
    """The accuracy that complementary labels imply, if they follow `t_hat` without mistakes.

    For uniform labels it is 1 − (K − 1)·`hit_rate`, and otherwise the mean of
    T̂⁻¹[label, prediction]. Random mistakes move it towards 1/K.
    """
    if is_uniform(t_hat):
        return _one_minus(hit_rate(predictions, labels, risk), times=len(t_hat) - 1).clipped()
    rows = one_of_each_group(np.flatnonzero(labels.counts.any(1)), labels)
    sample = predictions[rows], labels.counts[rows] > 0, labels.weights[rows]
    return Estimate(*metrics.corrected_accuracy(*sample, np.linalg.inv(t_hat), risk)).clipped()


def wrong_labels(
    predictions: np.ndarray, labels: Labels, risk: float, t_hat: np.ndarray
) -> Estimate:
    """An upper bound on the share of complementary labels that name their row's class."""
    # A wrong prediction hides a wrong label only if T̂ names a row's own class more than another.
    hidden_per_error = max(0, (np.diag(t_hat)[:, None] - t_hat).max())
    errors = _one_minus(by_complementary(predictions, labels, risk, t_hat))
    hits = hit_rate(predictions, labels, risk)
    return Estimate(*(np.array(hits) + hidden_per_error * np.array(errors))).clipped()


def hit_rate(predictions: np.ndarray, labels: Labels, risk: float) -> Estimate:
    """The share of complementary labels that equal their row's prediction.

    A row's labels are not independent, since at most one of them is its prediction. So the interval
    is that of the share of rows that are hit, divided by the mean number of labels in a row.
    """
    sizes = np.count_nonzero(labels.counts, axis=1)
    rows = np.flatnonzero(sizes)
    hit_rows = share_of_rows(labels.counts[rows, predictions[rows]] > 0, rows, labels, risk)
    size, weights = _by_group(sizes[rows], rows, labels)
    return Estimate(*(np.array(hit_rows) / np.average(size, weights=weights)).tolist())


def with_random_mistakes(estimate: Estimate, classes: int) -> Estimate:
    """Widens a result of `by_classes` or `by_complementary` for any number of random mistakes.

    They move the figure from the accuracy towards 1/K. So there is no upper limit, and the low end
    stands only if it is above 1/K.
    """
    return Estimate(estimate.value, estimate.low if estimate.low > 1 / classes else 0.0, 1.0)


def one_of_each_group(rows: np.ndarray, labels: Labels) -> np.ndarray:
    """Of these rows, a random one of each group, so that those kept are independent."""
    if labels.groups is None:
        return rows
    shuffled = np.random.default_rng(0).permutation(rows)
    return np.sort(shuffled[np.unique(labels.groups[shuffled], return_index=True)[1]])


def is_uniform(t_hat: np.ndarray) -> bool:
    """Whether the matrix is uniform, up to the rounding of one that was typed."""
    return bool(np.allclose(t_hat, uniform_matrix(len(t_hat)), atol=1e-4))


def share_of_rows(values: np.ndarray, rows: np.ndarray, labels: Labels, risk: float) -> Estimate:
    """The mean of `[m]` values from 0 to 1, each of which is about the row at its position."""
    return Estimate(*metrics.share_interval(*_by_group(values, rows, labels), risk))


def _by_group(
    values: np.ndarray, rows: np.ndarray, labels: Labels
) -> tuple[np.ndarray, np.ndarray]:
    """Each group's mean value and mean weight. Without groups, each row is one."""
    _, group = np.unique(rows if labels.groups is None else labels.groups[rows], False, True)
    weights = labels.weights[rows]
    totals = np.bincount(group, weights)
    return np.bincount(group, weights * values) / totals, totals / np.bincount(group)


def _one_minus(share: Estimate, times: float = 1) -> Estimate:
    """1 − times·share, for which the ends of the interval change places."""
    return Estimate(1 - times * share.value, 1 - times * share.high, 1 - times * share.low)


class Audited(NamedTuple):
    """The accuracy that audits show, how many there are, their rows, and what it assumes."""

    accuracy: Estimate
    answers: int
    rows: np.ndarray
    caveats: tuple[str, ...]


def audit_interval(
    labels: Labels,
    model: str,
    noise: LabelNoise | None = None,
    risk: float = RISK,
    predictions: np.ndarray | None = None,
    among: np.ndarray | None = None,
    earlier: bool = False,
    of_class: int | None = None,
) -> Audited | None:
    """Measures a model by its own audits, or gives None if it has none.

    An audit that was skipped counts as wrong at the low end, and as right at the high end.

    Args:
        labels: Those of all n rows.
        model: The model's mark.
        noise: The error rates that it was fitted with.
        risk: The chance that the interval misses.
        predictions: Its `[n]` classes, with −1 where unknown. With them, audits that do not say
            whose they are count too. Those may have been about another class, and a "no" then
            leaves the row open, like a skip.
        among: An `[n]` mask of the rows to measure, by default all.
        earlier: For a model that learns, whether to take the audits before its latest ones.
        of_class: A class whose precision to measure, by the rows that were predicted as it. Only
            then do focused audits count.
    """
    audits = audits_of(labels, model, predictions, with_focused=of_class is not None)
    controls, asked = audits.where(audits.is_control), audits.where(~audits.is_control)
    if of_class is not None:
        asked = asked.where(predicted_in(asked, predictions) == of_class)
    if model.startswith(QUICK) and (asked.model == model).any():
        latest = np.argsort(asked.turn, kind="stable")[::-1]
        size = max(_LATEST, len(latest) // 3)
        asked, noise = asked.where(latest[size * earlier :][:size]), None
    elif earlier:
        return None
    asked = asked if among is None else asked.where(among[asked.row])
    if asked.is_skipped.all() or len(asked.row) < _FEWEST_OF_QUICK * model.startswith(QUICK):
        return None

    is_right, is_open = outcomes(asked, labels, predictions)
    surely = share_of_rows(is_right, asked.row, labels, risk)
    high = share_of_rows(is_right | is_open, asked.row, labels, risk).high
    accuracy, caveats = surely._replace(high=high), []
    controls = controls.where(~controls.is_skipped)
    disagreement = _errors_by_disagreement(asked)
    miss, false_yes = np.maximum(_fitted_errors(asked, labels, noise), disagreement)
    if miss + false_yes >= _FEW_SLIPS:
        accuracy = _with_wrong_answers(accuracy, miss, 0 if len(controls.row) else false_yes)
        caveats.append(_UNCONFIRMED if 2 * disagreement < _FEW_SLIPS else _DISAGREEING)
    if len(controls.row):
        lenient, remark = _with_leniency(surely, controls, labels, risk)
        accuracy = Estimate(lenient.value, min(lenient.low, accuracy.low), accuracy.high)
        caveats.append(remark)
    caveats = caveats or [TAKEN_AS_RIGHT]
    if skipped := int(asked.is_skipped.sum()):
        caveats.append(
            f"Of the audits, {skipped:,} got no answer, and the estimate counts those as wrong."
        )
    if passed_by := int(is_open.sum()) - skipped:
        caveats.append(
            f"Of the answers, {passed_by:,} only rule out another model's prediction, and the "
            "estimate counts those rows as wrong. A new audit would settle them."
        )
    count = len(asked.row) + len(controls.row) * (not model.startswith(QUICK))
    return Audited(accuracy, count, np.unique(asked.row), tuple(caveats))


def all_audits(labels: Labels) -> Audits:
    """The labels' audits. Labels that were put together from statements have only those."""
    said = of_origin(labels, Origin.AUDIT).statements
    if len(labels.audits.row) or not len(said.row):
        return labels.audits
    answers = zip(said.row, said.label, said.yes, said.source, strict=True)
    return Audits.of([(*question, False, source, "", -1, False) for *question, source in answers])


def latest_quick_model(labels: Labels) -> str | None:
    """The mark of the last model that chose questions and was audited."""
    audits = labels.audits.where(np.argsort(labels.audits.turn, kind="stable"))
    marks = (model.removesuffix(FOCUSED) for model in audits.model[::-1])
    return next((model for model in marks if model.startswith(QUICK)), None)


def audits_of(
    labels: Labels, model: str, predictions: np.ndarray | None, with_focused: bool = False
) -> Audits:
    """The audits that measure a model, as `audit_interval` takes its arguments."""
    audits = all_audits(labels)
    if with_focused:
        audits = audits._replace(
            model=np.where(audits.model == model + FOCUSED, model, audits.model)
        )
    counts = (audits.model == model) & (audits.model != "")
    if predictions is not None and not (model.startswith(QUICK) and counts.any()):
        counts |= (audits.model == "") & (audits.is_skipped | (predictions[audits.row] >= 0))
    audits = audits.where(counts & (labels.weights[audits.row] > 0))
    # What one person left out, another may have answered.
    question = audits.row * len(labels.classes) + audits.label
    return audits.where(~(audits.is_skipped & np.isin(question, question[~audits.is_skipped])))


def predicted_in(audits: Audits, predictions: np.ndarray | None) -> np.ndarray:
    """The class that the model predicted for each audit's row. Controls do not tell."""
    if predictions is None:
        return audits.label
    return np.where(audits.model == "", predictions[audits.row], audits.label)


def outcomes(
    audits: Audits, labels: Labels, predictions: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """For each audit, whether it shows the prediction right, or leaves that open."""
    predicted = predicted_in(audits, predictions)
    named = of_origin(labels, Origin.NAMED).known[audits.row]
    passed_by = ~audits.yes & ~audits.is_skipped & (audits.label != predicted)
    is_right = (audits.yes & (audits.label == predicted)) | (passed_by & (named == predicted))
    return is_right, audits.is_skipped | (passed_by & (named == NO_LABEL))


def _with_leniency(
    right: Estimate, controls: Audits, labels: Labels, risk: float
) -> tuple[Estimate, str]:
    """Allows for a chance f of "yes" to a wrong class, and says in words what the controls show.

    At an error rate e, an audit gets "no" with chance e(1 − f). A control is the true class with
    chance e/(K − 1), and gets "no" with (1 − e/(K − 1))(1 − f). Their ratio r is free of f, and
    e = r/(1 + r/(K − 1)). Its upper limit is Donner and Zou's (2012), from the two shares' own.
    """
    others, count, yeses = len(labels.classes) - 1, len(controls.row), int(controls.yes.sum())
    rejected = share_of_rows(~controls.yes, controls.row, labels, risk)
    wrong, most_wrong = 1 - right.value, 1 - right.low
    # The very first controls would leave room for an auditor who says "yes" to nearly anything.
    least = max(rejected.low, rejected.value / 3 * (count < _FEW_CONTROLS))
    product, below = wrong * rejected.value, least * (2 * rejected.value - least)
    root = math.sqrt(max(product**2 - most_wrong * (2 * wrong - most_wrong) * below, 0))

    def accuracy(above: float, below: float) -> float:
        return max(1 - above / (below + above / others), 0) if below else 0

    low = min(accuracy(product + root, below), right.low)
    remark = f'{yeses:,} of {count:,} controls, which ask about another class, got a "yes"'
    if stats.binom.sf(yeses - 1, count, most_wrong / others) >= RISK:
        allowed = "The low end allows for the leniency that they leave possible."
        return right._replace(low=low), f"{remark}. {allowed}"
    lenient = Estimate(min(accuracy(wrong, rejected.value), right.value), low, right.high)
    return lenient, f"{remark}, so the answers are lenient, and the figures allow for that."


def _with_wrong_answers(estimate: Estimate, miss: float, false_yes: float) -> Estimate:
    """Widens an interval for these rates of a wrong "no" and a wrong "yes".

    At an accuracy of a, the share of "yes" lies between a·(1 − miss) and a + (1 − a)·false_yes.
    A fit tells missed answers from its own mistakes only roughly, so twice as many are allowed for.
    """
    low = (estimate.low - false_yes) / (1 - false_yes)
    high = estimate.high / (1 - 2 * miss) if miss < 0.5 else 1
    return Estimate(estimate.value, low, high).clipped()


def _fitted_errors(audits: Audits, labels: Labels, noise: LabelNoise | None) -> np.ndarray:
    """The mean chances of a wrong "no" and a wrong "yes", as a fit found them for these people."""
    rates = noise.met("answers", labels.sources) if noise else {}
    return np.array(
        [rates[name][audits.source].mean() if rates else 0 for name in ("miss", "false_yes")]
    )


def _errors_by_disagreement(audits: Audits) -> float:
    """The chance ρ of a wrong answer, if two answers to one question differ with 2ρ(1 − ρ)."""
    said = audits.where(~audits.is_skipped)
    _, question = np.unique(np.stack([said.row, said.label]), return_inverse=True, axis=1)
    answers, yeses = np.bincount(question), np.bincount(question, said.yes)
    differing = 2 * yeses @ (answers - yeses) / max(answers @ (answers - 1), 1)
    return float(1 - np.sqrt(max(1 - 2 * differing, 0))) / 2
