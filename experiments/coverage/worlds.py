"""Simulated rows, a made-up model whose accuracy is known exactly, and labels of every source."""

import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cll_jax.auto.label_models.contract import SourceRates
from cll_jax.auto.noise import LabelNoise
from cll_jax.classifier.assessment import assess
from cll_jax.classifier.copies import Copies
from cll_jax.classifier.report import Report
from cll_jax.inputs.rows import Rows
from cll_jax.labels.statements import Audits, Labels, Origin, Statements
from cll_jax.maths.transition import uniform_matrix

_WIDTH = 16
# How often the suggestions of an earlier model are right.
_EARLIER_ACCURACY = 0.7
_MARK = "made up"


class World:
    """Rows of unequal classes, whose inputs show the class and an earlier model's suggestion.

    The model's confidence varies, and is its chance of being right. Each of its mistakes is the
    next class, which is the hardest case for the tests of bias.
    """

    def __init__(self, classes: int, rows: int, accuracy: float, seed: int) -> None:
        self.generator = generator = np.random.default_rng(seed)
        self.size, self.rows, self.accuracy = classes, np.arange(rows), accuracy
        shares = generator.dirichlet(np.full(classes, 2.0))
        self.truth = generator.choice(classes, rows, p=shares)
        self.confidence = generator.beta(8 * accuracy, 8 * (1 - accuracy), rows)
        self.predictions = (self.truth + ~self.chance(self.confidence)) % classes
        self.suggestions = (self.truth + ~self.chance(_EARLIER_ACCURACY)) % classes
        centres = generator.normal(size=(2, classes, _WIDTH)) / 2
        x = centres[0, self.truth] + centres[1, self.suggestions]
        self.x = (x + generator.normal(size=x.shape)).astype(np.float32)
        self.noise: LabelNoise | None = None
        self.audits = Audits.of([])
        # Each copy of a row is moved at random by so much in each input.
        self.jitter = 0.0

    def chance(self, probability: float | np.ndarray) -> np.ndarray:
        return self.generator.random(len(self.rows)) < probability

    def other_than(self, classes: np.ndarray) -> np.ndarray:
        return (classes + self.generator.integers(1, self.size, len(classes))) % self.size

    def mistaken(self, rate: float) -> np.ndarray:
        """The true classes, with some replaced by a random class."""
        at_random = self.generator.integers(self.size, size=len(self.rows))
        return np.where(self.chance(rate), at_random, self.truth)

    def says(self, label: np.ndarray, yes: np.ndarray | bool, origin: Origin) -> Statements:
        """One statement about each row."""
        return Statements(*np.broadcast_arrays(self.rows, label, yes, 0, origin.value))

    def answers(
        self, label: np.ndarray, origin: Origin, flips: float | np.ndarray = 0
    ) -> Statements:
        return self.says(label, (label == self.truth) != self.chance(flips), origin)

    def labels(self, said: Statements, copies: int = 1) -> Labels:
        """The labels of a table in which all the rows are written so many times."""
        rows = len(self.rows)
        said = joined(*(said._replace(row=said.row + copy * rows) for copy in range(copies)))
        return Labels(np.arange(self.size), said, np.ones(copies * rows), audits=self.audits)

    def report(self, said: Statements, copies: int = 1) -> Report:
        x, labels = np.tile(self.x, (copies, 1)), self.labels(said, copies)
        if self.jitter:
            x += self.jitter * self.generator.normal(size=x.shape).astype(np.float32)
        inputs = Rows(x.shape, x.__getitem__)
        labels = Copies(inputs).grouped(labels, np.arange(len(x)))
        labelled = labels.labelled_rows
        sureness = self.confidence[:, None] * np.eye(self.size)[self.predictions]
        probabilities = sureness + (1 - self.confidence[:, None]) / self.size
        uniform = uniform_matrix(self.size)
        judged = probabilities[labelled % len(self.rows)]
        return assess(
            judged, labels, uniform, _MARK, 1, inputs.select(labelled), self.noise, mark=_MARK
        )


def joined(*parts: Statements) -> Statements:
    return Statements(*map(np.concatenate, zip(*parts, strict=True)))


def not_labels(world: World, mistakes: float = 0, each: int = 1) -> Statements:
    believed = world.mistaken(mistakes)
    return joined(
        *(world.says(world.other_than(believed), False, Origin.GIVEN) for _ in range(each))
    )


def questions(world: World, flips: float = 0) -> Statements:
    return world.answers(world.mistaken(1), Origin.ASKED, flips)


def four_annotators(world: World) -> Statements:
    flips = world.generator.choice([0.02, 0.08, 0.15, 0.5], len(world.rows))
    return world.answers(world.mistaken(1), Origin.ASKED, flips)


def second_round(world: World) -> Statements:
    first = questions(world)
    return joined(
        first, world.answers(world.other_than(first.label), Origin.ASKED).where(~first.yes)
    )


def known(world: World, mistakes: float = 0) -> Statements:
    return world.says(world.mistaken(mistakes), True, Origin.GIVEN if mistakes else Origin.CERTAIN)


def audit(world: World, flips: float = 0, times: int = 1) -> Statements:
    return joined(*(world.answers(world.predictions, Origin.AUDIT, flips) for _ in range(times)))


def own_audit(world: World, flips: float = 0, leniency: float = 0, skips: float = 0) -> Statements:
    """An audit as `ask` makes it, with controls. The rows that are skipped are the least sure."""
    is_control = world.generator.permutation(world.rows) < len(world.rows) // 10
    asked = np.where(is_control, world.other_than(world.predictions), world.predictions)
    said = world.answers(asked, Origin.AUDIT, flips)
    is_skipped = world.confidence < np.quantile(world.confidence, skips)
    yes = (said.yes | world.chance(leniency)) & ~is_skipped
    marks = np.full(len(yes), _MARK, object)
    world.audits = Audits(
        said.row, asked, yes, is_skipped, said.source, marks, said.row, is_control
    )
    return said._replace(yes=yes).where(~is_skipped)


def near_copies(world: World) -> Statements:
    world.jitter = 0.02
    return known(world)


def audit_by_known_people(world: World) -> Statements:
    """The fit has found their rates, but only to within a quarter."""
    miss, false_yes = 0.2 * world.generator.uniform(0.75, 1.25, 2)
    rates = {"miss": miss, "false_yes": false_yes}
    source = SourceRates("labels", "answers", len(world.rows), rates, 1 - miss - false_yes)
    world.noise = dataclasses.replace(LabelNoise.assumed(np.eye(world.size)), sources=(source,))
    return audit(world, 0.2)


def suggestions(world: World, origin: Origin) -> Statements:
    return world.answers(world.suggestions, origin)


def rejections(world: World) -> Statements:
    """Rejected suggestions as plain "not" labels. The model has learned never to agree with one."""
    world.predictions = world.other_than(world.suggestions)
    world.accuracy = (1 - _EARLIER_ACCURACY) / (world.size - 1)
    said = suggestions(world, Origin.GIVEN)
    return said.where(~said.yes)


def suggestions_as_answers(world: World) -> Statements:
    """The model has learned to copy the suggestions, so it agrees with every accepted one."""
    world.predictions, world.accuracy = world.suggestions, _EARLIER_ACCURACY
    return suggestions(world, Origin.ASKED)


def unfit_sources(world: World) -> Statements:
    origins = Origin.RULE, Origin.CANDIDATES, Origin.IGNORED
    flattering = [world.says(world.other_than(world.predictions), False, o) for o in origins]
    return joined(*flattering, *(suggestions(world, o) for o in (Origin.SUGGESTED, Origin.CHOSEN)))


def everything(world: World) -> Statements:
    """Each source that can measure has a quarter of the rows."""
    parts = not_labels(world, 0.2), questions(world, 0.1), known(world, 0.1), audit(world)
    quarters = (said.where(said.row % 4 == index) for index, said in enumerate(parts))
    return joined(unfit_sources(world), *quarters)


class Case(NamedTuple):
    """A row of the manual's table. `is_fair` says whether what the report assumes is true."""

    title: str
    draw: Callable[[World], Statements]
    is_fair: bool = True


_with = functools.partial
CASES = (
    Case('"not" labels', not_labels),
    Case('"not" labels, three draws a row', _with(not_labels, each=3)),
    Case('"not" labels, 30% of the rows mistaken', _with(not_labels, mistakes=0.3)),
    Case("random questions", questions),
    Case('random questions, and a second round after a "no"', second_round),
    Case("random questions, 20% of answers flipped", _with(questions, flips=0.2)),
    Case("random questions, four annotators, one a spammer", four_annotators),
    Case("known classes, trusted", known),
    Case("known classes, 20% mistaken", _with(known, mistakes=0.2)),
    Case("known classes, trusted, with each copy changed a little", near_copies),
    Case("audit", own_audit),
    Case("audit, the least sure 30% skipped", _with(own_audit, skips=0.3)),
    Case('audit, "yes" to 10% of the wrong classes', _with(own_audit, leniency=0.1)),
    Case('audit, "yes" to 40% of the wrong classes', _with(own_audit, leniency=0.4)),
    Case("audit without controls", audit),
    Case("audit of an earlier model", _with(suggestions, origin=Origin.AUDIT)),
    Case("audit, 20% flipped, by people whom the fit has met", audit_by_known_people),
    Case("audit, 20% flipped, each question answered twice", _with(audit, flips=0.2, times=2)),
    Case("suggestions, rules, candidates and chosen questions", unfit_sources),
    Case("all sources together", everything),
    Case('rejected suggestions, given as "not" labels', rejections, is_fair=False),
    Case("suggestions, given as random questions", suggestions_as_answers, is_fair=False),
    Case("audit, 5% flipped", _with(own_audit, flips=0.05), is_fair=False),
)
