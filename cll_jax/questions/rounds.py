"""A round of questions of each kind: random, audit or informative."""

import dataclasses
import itertools
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from scipy.special import softmax

from cll_jax.labels.statements import Labels, Origin, of_origin
from cll_jax.questions import choosing
from cll_jax.questions.beliefs import Beliefs
from cll_jax.questions.pool import Pool
from cll_jax.questions.record import Line, Question, Record

RANDOM, INFORMATIVE, AUDIT = CHOICES = ("random", "informative", "audit")


class Fit(NamedTuple):
    """The quick model as it was fitted to some answers.

    Attributes:
        lines: Those answers.
        beliefs: What it made of them.
        worth: [n], what a question about each row was then worth.
        stalled: Whether the latest of them had stopped helping.
    """

    lines: tuple[Line, ...]
    beliefs: Beliefs
    worth: np.ndarray
    stalled: bool

    @classmethod
    def of(cls, pool: Pool, record: Record) -> Self:
        model, labels = pool.model, record.labels(pool.labels)
        beliefs = model.fit(labels)
        worth = _plan(pool, beliefs, labels, np.arange(len(labels))).worth
        return cls(record.lines, beliefs, worth, _has_stalled(pool, record, beliefs))


@dataclasses.dataclass
class Round:
    """Picks questions about the rows that are neither pending nor skipped."""

    pool: Pool
    record: Record
    generator: np.random.Generator

    def __post_init__(self) -> None:
        self._labels = self.record.labels(self.pool.labels)
        self._free = self.pool.askable.copy()
        self._free[self.record.blocked_rows] = False

    def random(self, count: int) -> list[Question]:
        """Random rows with random classes. A row gets a further question once all have as many."""
        said, size = self._labels.statements, len(self._labels.classes)
        turns = np.bincount(said.row[said.origin == Origin.ASKED], minlength=len(self._free))
        rows = self._shuffled(self._free)
        is_new = _asks(self._labels.select(rows)) == 0
        rows, is_new = rows[is_new.any(1)], is_new[is_new.any(1)]
        first = np.argsort(turns[rows], kind="stable")[:count]
        rows, is_new = rows[first], is_new[first]
        classes = np.argsort(self.generator.random((len(rows), size)) - is_new, axis=1)
        at, turn = np.nonzero(np.take_along_axis(is_new, classes, 1))
        kept = np.argsort(turns[rows[at]] + turn, kind="stable")[:count]
        return list(zip(rows[at[kept]].tolist(), classes[at, turn][kept].tolist(), strict=True))

    def audit_rows(self, count: int, among: np.ndarray | bool = True) -> np.ndarray:
        """A random sample of the rows that have had no audit, from an [n] mask if one is given.

        The reserved rows come first, and among them those that have had no random question. Both
        are random samples too, and have no answers that a model could have learned by heart.
        """
        rows = self._shuffled(self._free & among & ~self._has(Origin.AUDIT))
        rank = np.where(self.pool.reserved, self._has(Origin.ASKED), 2)
        return rows[np.argsort(rank[rows], kind="stable")[:count]]

    def informative(self, count: int, fit: Fit) -> list[tuple[Question, str]]:
        """Informative questions with audits among them, each with its kind."""
        model, beliefs = self.pool.model, fit.beliefs
        is_known = of_origin(self._labels, Origin.GIVEN, Origin.CERTAIN).known >= 0
        rows = self.audit_rows(count, among=self.pool.reserved & ~is_known)
        audits = zip(rows.tolist(), beliefs.held_out[rows].tolist(), strict=True)
        kinds = {INFORMATIVE: self._picked(count, fit), AUDIT: audits}
        # A model that has nothing to go by is not worth measuring.
        can_predict = len(model.guesses) > 0 or self._labels.statements.yes.any()
        start = len(self.record.lines) + len(self.record.pending)
        questions: list[tuple[Question, str]] = []
        for turn in range(start + 1, start + count + 1):
            is_due = can_predict and turn % model.tuning.audit_every == 0
            order = (AUDIT, INFORMATIVE) if is_due else (INFORMATIVE, AUDIT)
            offers = ((question, kind) for kind in order for question in kinds[kind])
            questions += itertools.islice(offers, 1)
        return questions

    def _picked(self, count: int, fit: Fit) -> Iterator[Question]:
        """Picks among the rows that were worth most at the fit, and those answered since."""
        model, since = self.pool.model, self.record.lines[len(fit.lines) :]
        free = self._free & (self._has(Origin.AUDIT) | ~self.pool.reserved)
        answered = np.array([line.question[0] for line in since], int)
        worth = fit.worth * free
        worth[answered] = 0
        size = max(model.tuning.shortlist, model.tuning.shortlist_per_question * count)
        rows = np.union1d(np.argsort(-worth)[:size], answered)
        rows = rows[free[rows]]
        plans = _plan(self.pool, fit.beliefs, self._labels, rows)
        # The seed breaks near ties, so that another seed gives another round.
        plans = plans._replace(worth=plans.worth * self.generator.uniform(0.9, 1, len(rows)))
        recent = np.union1d(answered, [row for row, _ in self.record.pending]).astype(int)
        return choosing.pick(rows, plans, recent, model.space, model.tuning)

    def _has(self, origin: Origin) -> np.ndarray:
        said = self._labels.statements
        return np.bincount(said.row[said.origin == origin], minlength=len(self._free)) > 0

    def _shuffled(self, mask: np.ndarray) -> np.ndarray:
        return self.generator.permutation(np.flatnonzero(mask))


def _has_stalled(pool: Pool, record: Record, beliefs: Beliefs) -> bool:
    """Whether the latest quarter of the answers gained next to nothing.

    While classes are being sought, a long run of "no" gains nothing and is still needed. So those
    answers must have confirmed many rows, and no new class.
    """
    split, tuning = len(record.lines) * 3 // 4, pool.model.tuning
    earlier = Record(record.lines[:split]).labels(pool.labels)
    recent = [label for line in record.lines[split:] for label, yes, *_ in line.said if yes]
    found = earlier.statements.label[earlier.statements.yes]
    if len(recent) < tuning.fewest_recent or not np.isin(recent, found).all():
        return False
    return pool.model.gain(beliefs, earlier) < tuning.least_gain


def _plan(pool: Pool, beliefs: Beliefs, labels: Labels, rows: np.ndarray) -> choosing.Plans:
    """The plans for these rows. A row whose labels leave one class is closed, unless in doubt."""
    model, naming, labels = pool.model, _naming(labels), labels.select(rows)
    evidence = beliefs.rates.log_evidence(labels)
    posterior = softmax(beliefs.log_p[rows] + evidence, axis=1)
    plans = choosing.plan(posterior, _asks(labels), model.space.density[rows], naming, model.tuning)
    said = labels.statements
    is_settled = (labels.known >= 0) | (np.sum(labels.counts == 0, axis=1) == 1)
    is_doubted = np.sum(posterior * (evidence < 0), axis=1) > model.tuning.doubt
    is_doubted[said.row[said.origin == Origin.CERTAIN]] = False
    return plans._replace(worth=plans.worth * (is_doubted | ~is_settled))


def _naming(labels: Labels) -> float:
    """The share of informative questions about a wrong class that were answered with a name."""
    said = labels.statements
    named = np.count_nonzero(said.origin == Origin.NAMED)
    return named / (named + np.count_nonzero((said.origin == Origin.CHOSEN) & ~said.yes) + 1)


def _asks(labels: Labels) -> np.ndarray:
    """[n, K], how often each class has been confirmed or ruled out for each row."""
    said = labels.statements.where(labels.statements.yes)
    asks = labels.counts.copy()
    np.add.at(asks, (said.row, said.label), 1)
    return asks
