"""A round of questions of each kind: random, audit or informative.

A row is worth its chance of being misjudged, divided by the number of questions that it should
take to find its class, times its density. Each "no" shortens the search, so a typical row is
followed until it has its class. That is how classes are found when nothing hints at them.
"""

import dataclasses
import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy.special import softmax

from cll_jax.auto.label_models import Answers
from cll_jax.classifier.intervals import FOCUSED, all_audits
from cll_jax.labels.mentions import QuestionKey
from cll_jax.labels.statements import Audits, Labels, Origin, of_origin
from cll_jax.questions.groups import unnamed_group
from cll_jax.questions.making import random_questions
from cll_jax.questions.pool import Pool
from cll_jax.questions.quick_model import QuickFit, Space
from cll_jax.questions.record import AnswerLine, AnswerLog, Question
from cll_jax.questions.tuning import TUNING, QuestionTuning

# A question is asked at most this often: once, and for a second opinion.
MOST_ASKS = 2

RANDOM, INFORMATIVE, AUDIT = CHOICES = ("random", "informative", "audit")


class Plans(NamedTuple):
    """How the search for the class of each of m rows would go on.

    Attributes:
        worth: [m], what a question about the row is worth; 0 if there is none to ask.
        classes: [m, K], the classes in the order in which to ask about them.
        counts: [m], how many of those to ask about in one round.
    """

    worth: np.ndarray
    classes: np.ndarray
    counts: np.ndarray


def plan(
    posterior: np.ndarray,
    asks: np.ndarray,
    density: np.ndarray,
    naming: float,
    tuning: QuestionTuning,
    focus: Sequence[int] = (),
) -> Plans:
    """Plans the questions about m rows.

    Args:
        posterior: [m, K], each row's chances given all labels.
        asks: [m, K], how often each question has been answered.
        density: [m], how typical each row is.
        naming: The chance that people name the right class in place of a "no", which ends a search.
        tuning: The numbers.
        focus: If there are any, only these classes are asked about, each for its own doubt.
    """
    novelty = np.where(asks < MOST_ASKS, tuning.repeat_worth**asks, 0).astype(np.float32)
    if len(focus):
        among = np.array(focus)
        doubt = (posterior * (1 - posterior) * novelty)[:, among]
        worth = doubt.max(1) * density**tuning.density_power
        return Plans(worth, among[doubt.argmax(1), None], np.ones(len(worth), int))
    open_chances = posterior * novelty
    classes = np.argsort(-open_chances, axis=1)
    chances = np.take_along_axis(posterior, classes, 1)
    unnamed = (1 - naming) ** np.arange(chances.shape[1], dtype=np.float32)
    steps = chances @ unnamed.cumsum()
    # A class that is likely, but cannot be asked about again, leaves nothing to gain.
    within_reach = open_chances.max(1) / posterior.max(1)
    worth = (1 - posterior.max(1)) * within_reach / steps * density**tuning.density_power
    is_new = np.take_along_axis(asks, classes, 1) == 0
    is_needed = (1 - chances.cumsum(1)) * unnamed > 1 - tuning.reach
    further = np.logical_and.accumulate(is_new & is_needed, axis=1)
    return Plans(worth, classes, np.maximum(further.sum(1), 1))


def pick(
    rows: np.ndarray, plans: Plans, recent: np.ndarray, space: Space, tuning: QuestionTuning
) -> Iterator[tuple[int, int]]:
    """Yields the row and the class of each question, the best first.

    Rows are picked greedily, and each pick lowers the worth of similar rows. So do the `recent`
    rows, which have been asked about since the model was fitted.
    """
    features = space.features[rows]

    def left_by(others: np.ndarray) -> np.ndarray:
        similarity = np.clip(features @ space.features[others].T, 0, 0.99)
        similarity[rows[:, None] == others] = 0
        return np.log1p(-(similarity**tuning.similarity_power)).sum(1)

    with np.errstate(divide="ignore"):
        log_worth = np.log(plans.worth) + left_by(recent)
    while np.isfinite(log_worth.max(initial=-np.inf)):
        best = log_worth.argmax()
        for label in plans.classes[best, : plans.counts[best]]:
            yield int(rows[best]), int(label)
        log_worth += left_by(rows[[best]])
        log_worth[best] = -np.inf


class Asked(NamedTuple):
    """A question, which of `CHOICES` it is, and its key."""

    question: Question
    chosen: str
    key: QuestionKey


class Snapshot(NamedTuple):
    """The quick model as it was fitted to some answers.

    Attributes:
        lines: Those answers.
        beliefs: What it made of them.
        worth: [n], what a question about each row was then worth.
        stalled: Whether the latest of them had stopped helping.
        classes: The classes that there were.
        unnamed_group: A few rows that were answered `other`, and look like a class.
    """

    lines: tuple[AnswerLine, ...]
    beliefs: QuickFit
    worth: np.ndarray
    stalled: bool
    classes: np.ndarray
    unnamed_group: np.ndarray

    @classmethod
    def of(cls, pool: Pool, record: AnswerLog) -> Self:
        model, labels = pool.model, record.labels(pool.grouped)
        beliefs = model.fit(labels)
        worth = _plan(pool, beliefs, labels, np.arange(len(labels))).worth
        stalled, group = _has_stalled(pool, record, beliefs), unnamed_group(model, beliefs, labels)
        return cls(record.lines, beliefs, worth, stalled, labels.classes, group)

    def with_classes(self, classes: np.ndarray) -> Self:
        """What serves until the next fit, if classes have been added or taken away since."""
        if classes is self.classes:
            return self
        return self._replace(beliefs=self.beliefs.resized(len(classes)), classes=classes)


@dataclasses.dataclass
class Round:
    """Picks questions, each with its key, about rows that have none pending.

    With classes in `focus`, the questions are about those, and the audits of rows predicted so.
    """

    pool: Pool
    record: AnswerLog
    seed: int
    focus: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        record = self.record
        self._labels = record.labels(self.pool.labels)
        self._generator = np.random.default_rng([self.seed, len(record.lines), len(record.pending)])
        self._turns = itertools.count(max(record.turns, len(record.lines) + len(record.pending)))
        self._free = self.pool.askable.copy()
        self._free[[row for row, _ in record.pending]] = False

    def random(self, count: int) -> list[Asked]:
        """Random rows with random classes."""
        said = self._labels.statements
        self._leave_alone(self.pool.looks)
        turns = np.bincount(said.row[said.origin == Origin.ASKED], minlength=len(self._free))
        rows = self._shuffled(self._free)
        is_new = _asks(self._labels.select(rows)) == 0
        at, classes = random_questions(self._generator, is_new, turns[rows], count)
        questions = zip(rows[at].tolist(), classes.tolist(), strict=True)
        return [Asked(each, RANDOM, QuestionKey(turn=next(self._turns))) for each in questions]

    def audit(self, count: int, fit: Snapshot | None) -> list[Asked]:
        """Audits of the quick model's held-out predictions, or without a fit of the classifier's.

        The rows are taken as they come, even those that were skipped before, or the sample would
        be too easy. One that taught the classifier is asked about as it was when held out.
        """
        pool = self.pool
        asked: list[Asked] = []
        model = pool.quick_mark if pool.classifier is None else pool.classifier._fitted.mark
        rows = self._audit_rows(model, pool.readable[1])
        while len(rows) and len(asked) < count:
            some, rows = np.split(rows, [(count - len(asked)) * self._rows_per_audit])
            if fit is None:
                probabilities, _ = pool.classify(some, self._labels)
                some, predictions = (
                    a[probabilities.any(1)] for a in (some, probabilities.argmax(1))
                )
            else:
                predictions = fit.beliefs.held_out[some]
            for question in self._in_focus(some, predictions)[: count - len(asked)]:
                asked.append(self._audit(question, model, turn := next(self._turns), turn))
        return asked

    def informative(self, count: int, fit: Snapshot) -> list[Asked]:
        """Informative questions with audits among them."""
        pool, every = self.pool, self.pool.model.tuning.audit_every
        self._free &= pool.readable[1]
        self._leave_alone(pool.looks, pool.copy_of)
        is_known = of_origin(self._labels, Origin.GIVEN, Origin.CERTAIN).known >= 0
        among = pool.reserved & ~is_known
        among[self._audits.row] = False
        rows = self._audit_rows(pool.quick_mark, among)
        audits = iter(self._in_focus(rows, fit.beliefs.held_out[rows])[:count])
        kinds = {INFORMATIVE: self._picked(count, fit), AUDIT: audits}
        # A model that has nothing to go by is not worth measuring.
        can_predict = len(pool.model.guesses) > 0 or self._labels.statements.yes.any()
        asked = []
        for turn in itertools.islice(self._turns, count):
            is_due = can_predict and self._falls_on(turn, every)
            order = (AUDIT, INFORMATIVE) if is_due else (INFORMATIVE, AUDIT)
            offers = ((question, kind) for kind in order for question in kinds[kind])
            for question, kind in itertools.islice(offers, 1):
                number = turn // every if is_due else turn
                asked.append(
                    self._audit(question, pool.quick_mark, turn, number)
                    if kind == AUDIT
                    else Asked(question, kind, QuestionKey(turn=turn))
                )
        return asked

    def _audit(self, question: Question, model: str, turn: int, number: int) -> Asked:
        """The audit of a prediction, or a control in its place."""
        (row, label), size = question, len(self._labels.classes)
        every = TUNING.focused_control_every if self.focus else TUNING.control_every
        if is_control := self._falls_on(number, every):
            label = (label + int(self._generator.integers(1, size))) % size
        mark = model + FOCUSED * bool(self.focus)
        return Asked((row, label), AUDIT, QuestionKey(mark, turn, is_control))

    @property
    def _rows_per_audit(self) -> int:
        """About how many rows have to be predicted to find one that is in focus."""
        return len(self._labels.classes) // len(self.focus) if self.focus else 1

    def _in_focus(self, rows: np.ndarray, predictions: np.ndarray) -> list[Question]:
        kept = np.isin(predictions, self.focus) | (not self.focus)
        return list(zip(rows[kept].tolist(), predictions[kept].tolist(), strict=True))

    @functools.cached_property
    def _audits(self) -> Audits:
        """The earlier audits. Focused ones must not skew the sample of a round without a focus."""
        audits = all_audits(self._labels)
        is_focused = np.array([model.endswith(FOCUSED) for model in audits.model], bool)
        return audits if self.focus else audits.where(~is_focused)

    def _falls_on(self, number: int, every: int) -> bool:
        """Is true of a random one in each run of so many, so that nobody falls into step."""
        return bool(
            np.random.default_rng([self.seed, every, number // every]).integers(every)
            == number % every
        )

    def _audit_rows(self, model: str, among: np.ndarray) -> np.ndarray:
        """The rows of an [n] mask that have had no audit of this model, in a random order.

        The reserved rows come first, and among them those that have had no random question. Both
        are random samples too, and have no answers that a model could have learned by heart.
        """
        audits, free = self._audits, self._free & among
        free[audits.row[np.isin(audits.model, [model, model + FOCUSED, ""])]] = False
        rank = np.where(self.pool.reserved, self._has(Origin.ASKED), 2)
        rank[audits.row] = 3
        rows = self._shuffled(free)
        return rows[np.argsort(rank[rows], kind="stable")]

    def _leave_alone(self, *kinds: np.ndarray) -> None:
        """Passes over the rows that are equal to a skipped row in any of these [n] arrays."""
        for kind in kinds:
            self._free &= ~np.isin(kind, kind[self.record.skipped_rows])

    def _picked(self, count: int, fit: Snapshot) -> Iterator[Question]:
        """Picks among the rows that were worth most at the fit, and those answered since."""
        model, since = self.pool.model, self.record.lines[len(fit.lines) :]
        free = self._free & (self._has(Origin.AUDIT) | ~self.pool.reserved)
        answered = np.array([line.question[0] for line in since], int)
        worth = fit.worth * free
        if self.focus:
            chances = np.exp(fit.beliefs.log_p[:, self.focus])
            worth = (chances * (1 - chances)).max(1) * (worth > 0)
        worth[answered] = 0
        size = max(model.tuning.shortlist, model.tuning.shortlist_per_question * count)
        rows = np.union1d(np.argsort(-worth)[:size], answered)
        rows = rows[free[rows]]
        plans = _plan(self.pool, fit.beliefs, self._labels, rows, self.focus)
        # The seed breaks near ties, so that another seed gives another round.
        plans = plans._replace(worth=plans.worth * self._generator.uniform(0.9, 1, len(rows)))
        recent = np.union1d(answered, [row for row, _ in self.record.pending]).astype(int)
        return pick(rows, plans, recent, model.space, model.tuning)

    def _has(self, origin: Origin) -> np.ndarray:
        said = self._labels.statements
        return np.bincount(said.row[said.origin == origin], minlength=len(self._free)) > 0

    def _shuffled(self, mask: np.ndarray) -> np.ndarray:
        return self._generator.permutation(np.flatnonzero(mask))


def _has_stalled(pool: Pool, record: AnswerLog, beliefs: QuickFit) -> bool:
    """Whether the latest quarter of the answers gained next to nothing.

    While classes are being sought, a long run of "no" gains nothing and is still needed. So those
    answers must have confirmed many rows, and no new class.
    """
    split, tuning = len(record.lines) * 3 // 4, pool.model.tuning
    earlier = AnswerLog(record.lines[:split]).labels(pool.labels)
    recent = [label for line in record.lines[split:] for label, yes, *_ in line.said if yes]
    found = earlier.statements.label[earlier.statements.yes]
    if len(recent) < tuning.fewest_recent or not np.isin(recent, found).all():
        return False
    return pool.model.gain(beliefs, earlier) < tuning.least_gain


def _plan(
    pool: Pool, beliefs: QuickFit, labels: Labels, rows: np.ndarray, focus: Sequence[int] = ()
) -> Plans:
    """The plans for these rows. A row whose labels leave one class is closed, unless in doubt."""
    model, naming, labels = pool.model, _naming(labels), labels.select(rows)
    evidence = beliefs.evidence(labels)
    posterior = softmax(beliefs.log_p[rows] + evidence, axis=1)
    density = model.space.density[rows]
    plans = plan(posterior, _asks(labels), density, naming, model.tuning, focus)
    said = labels.statements
    is_settled = (labels.known >= 0) | (np.sum(labels.counts == 0, axis=1) == 1)
    is_doubted = np.sum(posterior * (evidence < 0), axis=1) > model.tuning.doubt
    is_doubted[said.row[said.origin == Origin.CERTAIN]] = False
    return plans._replace(worth=plans.worth * (is_doubted | ~is_settled))


def _naming(labels: Labels) -> float:
    """The share of the questions about a wrong class that were answered with a name."""
    said = labels.statements
    named = np.count_nonzero(said.origin == Origin.NAMED)
    return named / (max(named, np.count_nonzero(Answers.covers(said) & ~said.yes)) + 1)


def _asks(labels: Labels) -> np.ndarray:
    """[n, K], how often each class has been confirmed or ruled out for each row."""
    said = labels.statements.where(labels.statements.yes)
    # Whoever has named a row's class would not change a "no" about it.
    is_named = np.isin(np.arange(len(labels)), said.row[said.origin == Origin.NAMED])
    asks = labels.counts * np.where(is_named, np.float32(MOST_ASKS), np.float32(1))[:, None]
    np.add.at(asks, (said.row, said.label), 1)
    return asks
