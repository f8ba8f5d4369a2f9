"""From audits to an interval, for the page, `ask`, `evaluate` and the report alike.

An audit asks whether a random row is of the class that a model predicts. A control asks about a
random other class instead, and so shows how often the auditor says "yes" to a wrong one.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import stats

from cll_jax.auto.noise import LabelNoise
from cll_jax.classifier import intervals
from cll_jax.classifier.figures import RISK, Estimate
from cll_jax.labels.statements import Audits, Labels, Origin, of_origin
from cll_jax.maths.counts import NO_LABEL

# The marks of the models that choose questions start so. Those learn as the answers come, so they
# are measured by the latest third of their audits, but by this many if there are so many.
QUICK, _LATEST = "quick", 40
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
    """
    audits = _audits_of(labels, model, predictions)
    controls, asked = audits.where(audits.is_control), audits.where(~audits.is_control)
    if model.startswith(QUICK) and (asked.model == model).any():
        latest = np.argsort(asked.turn, kind="stable")[::-1]
        size = max(_LATEST, len(latest) // 3)
        asked, noise = asked.where(latest[size * earlier :][:size]), None
    elif earlier:
        return None
    asked = asked if among is None else asked.where(among[asked.row])
    if asked.is_skipped.all() or len(asked.row) < _FEWEST_OF_QUICK * model.startswith(QUICK):
        return None

    is_right, is_open = _outcomes(asked, labels, predictions)
    surely = intervals.share_of_rows(is_right, asked.row, labels, risk)
    high = intervals.share_of_rows(is_right | is_open, asked.row, labels, risk).high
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
    return next((model for model in audits.model[::-1] if model.startswith(QUICK)), None)


def _audits_of(labels: Labels, model: str, predictions: np.ndarray | None) -> Audits:
    audits = all_audits(labels)
    counts = (audits.model == model) & (audits.model != "")
    if predictions is not None and not (model.startswith(QUICK) and counts.any()):
        counts |= (audits.model == "") & (audits.is_skipped | (predictions[audits.row] >= 0))
    audits = audits.where(counts & (labels.weights[audits.row] > 0))
    # What one person left out, another may have answered.
    question = audits.row * len(labels.classes) + audits.label
    return audits.where(~(audits.is_skipped & np.isin(question, question[~audits.is_skipped])))


def _outcomes(
    audits: Audits, labels: Labels, predictions: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """For each audit, whether it shows the prediction right, or leaves that open."""
    predicted = audits.label
    if predictions is not None:
        predicted = np.where(audits.model == "", predictions[audits.row], predicted)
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
    denied = intervals.share_of_rows(~controls.yes, controls.row, labels, risk)
    wrong, most_wrong = 1 - right.value, 1 - right.low
    # The very first controls would leave room for an auditor who says "yes" to nearly anything.
    least = max(denied.low, denied.value / 3 * (count < _FEW_CONTROLS))
    product, below = wrong * denied.value, least * (2 * denied.value - least)
    root = math.sqrt(max(product**2 - most_wrong * (2 * wrong - most_wrong) * below, 0))

    def accuracy(above: float, below: float) -> float:
        return max(1 - above / (below + above / others), 0) if below else 0

    low = min(accuracy(product + root, below), right.low)
    remark = f'{yeses:,} of {count:,} controls, which ask about another class, got a "yes"'
    if stats.binom.sf(yeses - 1, count, most_wrong / others) >= RISK:
        allowed = "The low end allows for the leniency that they leave possible."
        return right._replace(low=low), f"{remark}. {allowed}"
    lenient = Estimate(min(accuracy(wrong, denied.value), right.value), low, right.high)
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
