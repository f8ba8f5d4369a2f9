"""Which of the labels can measure a model, and what each such measurement rests on.

Suggestions, rules, candidate sets and chosen questions never can: they are about the rows and the
classes that something found likely.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cll_jax._base.notices import counted
from cll_jax.classifier import intervals
from cll_jax.classifier.audits import TAKEN_AS_RIGHT, Audited
from cll_jax.classifier.figures import Estimate
from cll_jax.classifier.randomness import Seen, doubt_denials, doubt_questions, doubt_sample
from cll_jax.labels.statements import Labels, Origin, of_origin
from cll_jax.maths.transition import uniform_matrix

_TESTED = "Tests found no sign against that, but cannot prove it."
_TWO_CLASSES = (
    'With two classes, "not" labels on only some rows cannot be told from rejected suggestions, so '
    "they measure nothing. If those rows were picked at random, give their classes as known."
)
# With two classes, labels on this share of the rows are not a selection that could mislead.
_NEARLY_ALL = 0.99
_RANDOM_QUESTIONS = f"It assumes that the questions were picked at random. {_TESTED}"
_LOWERED = "Random mistakes in the labels only lower the estimate, so the accuracy may be higher."


class Yardstick(NamedTuple):
    """Labels that can measure accuracy.

    Attributes:
        what: The labels in words, with their number.
        labels: All the rows, with only the statements that it uses.
        rows: The positions of the rows that it measures.
        measure: Gives the accuracy of all the rows' predictions, at a risk, on some of its rows.
        caveats: What the measurement assumes, in sentences.
        has_upper_limit: False if any number of the labels may be wrong.
    """

    what: str
    labels: Labels
    rows: np.ndarray
    measure: Callable[[np.ndarray, float, np.ndarray], Estimate]
    caveats: tuple[str, ...]
    has_upper_limit: bool


@dataclasses.dataclass(frozen=True)
class Survey:
    """The labels, sorted by what they can show.

    Attributes:
        yardsticks: The measurements that passed their tests.
        denials: The "not" labels that passed or, failing any, those that `bias` is about.
        known: The known classes that passed or, failing any, the "yes" to random questions.
        bias: The evidence that the column of "not" labels is not random, or None.
        doubts: Why some other labels cannot measure although they look as if they could.
    """

    yardsticks: list[Yardstick]
    denials: Labels
    known: Labels
    bias: str | None
    doubts: list[str]


def survey(seen: Seen, labels: Labels, t_hat: np.ndarray, all_rows: int) -> Survey:
    """Tests the labels of the labelled rows, which are some of `all_rows`."""
    said = labels.statements
    given_no, asked = (said.origin == Origin.GIVEN) & ~said.yes, said.origin == Origin.ASKED
    doubts = []

    bias = doubt_denials(seen, _only(labels, given_no), t_hat) if given_no.any() else None
    if asked.any() and (doubt := _doubt_sheet(seen, _only(labels, asked))):
        doubts.append(f"The questions were not random, so they measure nothing: {doubt}.")
        asked = np.zeros_like(asked)
    known = _outright_classes(labels, all_rows)
    if known.any() and (doubt := _doubt_known(seen, labels, known, given_no if bias else None)):
        doubts.append(f"The rows whose class is known are no fair sample: {doubt}.")
        known = np.zeros_like(known)

    # Answers follow no given matrix, so they cannot be pooled with labels that do.
    asked_no = asked & ~said.yes & intervals.is_uniform(t_hat)
    # With two classes a label gives the class, so there is no choice of class to test.
    if len(t_hat) == 2 and 0 < len(np.unique(said.row[given_no])) < _NEARLY_ALL * all_rows:
        doubts.append(_TWO_CLASSES)
        given_no = np.zeros_like(given_no)
    denials = asked_no if bias else asked_no | given_no
    yardsticks = []
    if denials.any():
        yardsticks.append(_of_denials(_only(labels, denials), t_hat, all_rows))
    if (asked & said.yes).any():
        yardsticks.append(_of_yeses(_only(labels, asked & said.yes)))
    if known.any():
        yardsticks.append(_of_known(_only(labels, known), all_rows))
    shown = _only(labels, given_no if bias else denials)
    classes = _only(labels, known if known.any() else asked & said.yes)
    return Survey(yardsticks, shown, classes, bias, doubts)


def _only(labels: Labels, kept: np.ndarray) -> Labels:
    return dataclasses.replace(labels, statements=labels.statements.where(kept))


def _doubt_sheet(seen: Seen, asked: Labels) -> str | None:
    doubt, size = doubt_questions(seen, asked), len(asked.classes)
    if doubt or asked.statements.yes.all():
        return doubt
    return doubt_denials(seen, asked, uniform_matrix(size))


def _outright_classes(labels: Labels, all_rows: int) -> np.ndarray:
    """Which of the statements give a row's class, and might be a fair sample.

    People name a class when they choose to, mostly after a "no", so names count only if every row
    has one. And where they disagree, agreeing with them is not the same as being right.
    """
    said, named = labels.statements, of_origin(labels, Origin.NAMED)
    origins = [Origin.GIVEN, Origin.CERTAIN]
    if np.count_nonzero(named.known >= 0) == all_rows and _agree_within_groups(named):
        origins.append(Origin.NAMED)
    return said.yes & np.isin(said.origin, origins)


def _agree_within_groups(named: Labels) -> bool:
    """Whether no two annotators differ on rows that are copies of each other or share an id."""
    if named.groups is None or len(np.unique(named.statements.source)) == 1:
        return True
    return len(set(zip(named.groups, named.known, strict=True))) == len(set(named.groups))


def _doubt_known(
    seen: Seen, labels: Labels, known: np.ndarray, biased: np.ndarray | None
) -> str | None:
    """Tests the rows of the `known` statements. `biased` marks "not" labels that failed theirs."""
    said = labels.statements
    rows = np.unique(said.row[known])
    if biased is not None and not np.isin(rows, said.row[biased]).any():
        return "like accepted suggestions, they are just the rows that have no rejection"
    others = np.setdiff1d(said.row[said.origin != Origin.CHOSEN], rows)
    return doubt_sample(seen, *(intervals.one_of_each_group(r, labels) for r in (rows, others)))


def _of_denials(labels: Labels, t_hat: np.ndarray, all_rows: int) -> Yardstick:
    said, rows = labels.statements, labels.labelled_rows
    answers = int(np.count_nonzero(said.origin == Origin.ASKED))
    counts = {'"not" label': len(said.row) - answers, '"no" answer': answers}
    what = " and ".join(counted(count, noun) for noun, count in counts.items() if count)
    assumption = _RANDOM_QUESTIONS
    if answers < len(said.row):
        drawn = (
            "picked at random from the classes that its row is not"
            if intervals.is_uniform(t_hat)
            else "drawn from the given matrix"
        )
        typical = ", and that the labelled rows are typical" if len(rows) < all_rows else ""
        assumption = f"It assumes that each was {drawn}{typical}. {_TESTED}"
        if len(t_hat) == 2:
            assumption = "It assumes that new rows are like these."
    interval = functools.partial(intervals.by_denials, t_hat=t_hat)
    return _yardstick(what, labels, interval, (assumption, _LOWERED))


def _of_yeses(labels: Labels) -> Yardstick:
    what = counted(len(labels.statements.row), '"yes" answer')
    return _yardstick(what, labels, intervals.by_classes, (_RANDOM_QUESTIONS, _LOWERED))


def _of_known(labels: Labels, all_rows: int) -> Yardstick:
    rows, are_certain = labels.labelled_rows, (labels.statements.origin == Origin.CERTAIN).all()
    caveats = [TAKEN_AS_RIGHT if are_certain else _LOWERED]
    if len(rows) < all_rows:
        caveats.insert(0, "It assumes that those rows were picked at random.")
    what = f"the known classes of {counted(len(rows), 'row')}"
    return _yardstick(what, labels, intervals.by_classes, tuple(caveats), bool(are_certain))


def of_audit(
    audit: Callable[..., Audited | None], labels: Labels, rows: np.ndarray
) -> Yardstick | None:
    """The yardstick of the judged `rows`, from `audit_interval` with all but its risk and rows."""
    whole = audit()
    if whole is None or not (own := np.flatnonzero(np.isin(rows, whole.rows))).size:
        return None

    def measure(_: np.ndarray, risk: float, some: np.ndarray) -> Estimate:
        # A row that was only skipped has no confidence here, and so counts at every threshold.
        among = ~np.isin(np.arange(len(labels)), np.delete(rows, some))
        found = audit(risk=risk, among=among)
        return found.accuracy if found else Estimate(0, 0, 1)

    what = counted(whole.answers, "audit answer")
    return Yardstick(what, labels.select(rows), own, measure, whole.caveats, has_upper_limit=True)


def _yardstick(
    what: str,
    labels: Labels,
    interval: Callable[[np.ndarray, Labels, float], Estimate],
    caveats: tuple[str, ...],
    are_right: bool = False,
) -> Yardstick:
    def measure(predictions: np.ndarray, risk: float, rows: np.ndarray) -> Estimate:
        estimate = interval(predictions[rows], labels.select(rows), risk)
        size = len(labels.classes)
        return estimate if are_right else intervals.with_random_mistakes(estimate, size)

    return Yardstick(what, labels, labels.labelled_rows, measure, caveats, are_right)
