"""The kinds of labels that can be simulated, their settings, and drawing each from true classes."""

import dataclasses
import os
from collections.abc import Collection, Sequence

import jax
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from cll_jax._base import checks
from cll_jax._base.errors import InputError, unknown_name
from cll_jax._base.notices import listed
from cll_jax.inputs.rows import Rows
from cll_jax.labels.matrices import noise_matrix, ordered_matrix
from cll_jax.labels.sheets import ANNOTATOR, SIMULATED
from cll_jax.labels.statements import Labels
from cll_jax.maths.counts import NO_LABEL
from cll_jax.simulation.noise import candidate_sets_of_size, draw_labels, inner_products

_SETTINGS_OF_KIND = {
    "not": ("transition", "per_row"),
    "answers": ("per_row", "annotators"),
    "suggestions": ("accept_rate", "reject_rate"),
    "rules": ("num_rules",),
    "candidates": ("per_row",),
}
KINDS = tuple(_SETTINGS_OF_KIND)

_COVERAGE = checks.number(float, "above 0 and at most 1", lambda x: 0 < x <= 1)

# The model behind suggestions and rules sees this few rows of each class, which keeps it weak.
_EXAMPLES = 2
_RULE_COVERAGE = 0.15


@dataclasses.dataclass(frozen=True, kw_only=True)
class LabelSettings:
    """How labels are simulated. `simulate_labels` describes each setting."""

    transition: ArrayLike | os.PathLike[str] = "uniform"
    noise_rate: float = 0.0
    per_row: int = 1
    coverage: float | None = None
    annotators: Sequence[float] | None = None
    accept_rate: float = 1.0
    reject_rate: float = 1.0
    num_rules: int = 10
    seed: int = 0

    def checked(self, kinds: Collection[str]) -> "LabelSettings":
        """The settings as numbers. One that is set, but that no kind takes, is refused."""
        for kind in kinds:
            if kind not in KINDS:
                raise unknown_name("kind", kind, KINDS)
        taken = {name for kind in kinds for name in _SETTINGS_OF_KIND[kind]}
        for kind, names in _SETTINGS_OF_KIND.items():
            for name in names:
                if name not in taken and self._is_set(name):
                    raise InputError(
                        f"{name} is a setting of the kind {kind!r}, not of {listed(kinds)}."
                    )
        if not isinstance(self.annotators, Collection | None) or isinstance(self.annotators, str):
            raise InputError("annotators must list each one's share of flipped answers.")
        flips = () if self.annotators is None else self.annotators
        return dataclasses.replace(
            self,
            noise_rate=checks.SHARE("noise_rate", self.noise_rate),
            per_row=checks.COUNT("per_row", self.per_row),
            coverage=None if self.coverage is None else _COVERAGE("coverage", self.coverage),
            annotators=[checks.SHARE("Each of annotators", rate) for rate in flips],
            accept_rate=checks.CHANCE("accept_rate", self.accept_rate),
            reject_rate=checks.CHANCE("reject_rate", self.reject_rate),
            num_rules=checks.COUNT("num_rules", self.num_rules),
            seed=checks.SEED("seed", self.seed),
        )

    def _is_set(self, name: str) -> bool:
        value, default = getattr(self, name), getattr(LabelSettings, name)
        return not (isinstance(value, str | int | float | None) and value == default)


class Simulator:
    """Draws labels for n rows of K classes. A row whose class is unknown gets none.

    Each kind has its own random numbers, so it is the same whichever others are drawn.

    Args:
        truth: The rows' true classes, in its `known`.
        ids: The `[n]` ids by which sheets name the rows.
        settings: Settings that have been checked.
    """

    def __init__(self, truth: Labels, ids: np.ndarray, settings: LabelSettings) -> None:
        self._classes, self._y, self._ids = truth.classes, truth.known, ids
        self._settings = settings
        self._size, self._known_rows = len(truth.classes), np.flatnonzero(self._y != NO_LABEL)

    def ruled_out(self) -> np.ndarray:
        """An `[n, K]` mask of complementary labels, which depend on the class alone."""
        settings = self._settings
        matrix_key, label_key = jax.random.split(jax.random.key(settings.seed))
        clean = ordered_matrix(settings.transition, self._classes, matrix_key)
        noisy = clean @ noise_matrix("symmetric", self._size, settings.noise_rate)
        mask = draw_labels(label_key, self._y, noisy, settings.per_row)
        return mask & np.isin(np.arange(len(mask)), self._covered(self._generator("not")))[:, None]

    def candidates(self) -> np.ndarray:
        """An `[n, K]` mask that holds each row's class, unless that is noise, and random others."""
        generator, others = self._generator("candidates"), self._per_row(self._size - 2)
        rows = self._covered(generator)
        mask = np.zeros((len(self._y), self._size), bool)
        is_true = self._y[rows, None] == np.arange(self._size)
        mask[rows] = candidate_sets_of_size(
            generator, is_true, others + 1, self._settings.noise_rate
        )
        return mask

    def answers(self) -> pd.DataFrame:
        """A sheet of answered questions about random classes."""
        generator, per_row = self._generator("answers"), self._per_row(self._size)
        rows = self._covered(generator)
        asked = generator.random((len(rows), self._size)).argsort(1)[:, :per_row].ravel()
        return self.answer(np.repeat(rows, per_row), asked, generator)

    def answer(
        self, rows: np.ndarray, asked: np.ndarray, generator: np.random.Generator
    ) -> pd.DataFrame:
        """The sheet on which the annotators answer whether `[m]` rows are of `[m]` classes."""
        flips = np.array(self._settings.annotators or [self._settings.noise_rate])
        who = generator.integers(len(flips), size=len(rows))
        yes = (asked == self._y[rows]) ^ (generator.random(len(rows)) < flips[who])
        names = np.array([f"{SIMULATED} {number + 1}" for number in range(len(flips))])
        return self._sheet(rows, asked, np.where(yes, "yes", "no"), names[who])

    def suggestions(self, inputs: Rows) -> pd.DataFrame:
        """A log in which each row is suggested the class with the nearest mean of a few rows."""
        generator, settings = self._generator("suggestions"), self._settings
        rows = self._covered(generator)
        means = self._class_means(inputs, generator)
        suggested = (inner_products(inputs, rows, means) - (means**2).sum(1) / 2).argmax(1)
        is_flipped = generator.random(len(rows)) < settings.noise_rate
        seems_right = (suggested == self._y[rows]) ^ is_flipped
        chance = np.where(seems_right, settings.accept_rate, settings.reject_rate)
        reactions = np.where(seems_right, "accept", "reject")
        reactions[generator.random(len(rows)) >= chance] = ""
        return self._sheet(rows, suggested, reactions, SIMULATED)

    def rules(self, inputs: Rows) -> dict[str, np.ndarray]:
        """For each rule, an `[n, K]` mask of what it rules out.

        A rule fires on the rows that lie farthest towards a few rows of one class. It always rules
        out the class that is rarest there, and further ones while its mistakes stay within the
        noise rate. So, like a real rule, it is a function of the inputs.
        """
        generator, settings = self._generator("rules"), self._settings
        directions: list[np.ndarray] = []
        while len(directions) < settings.num_rules:
            means = self._class_means(inputs, generator)
            directions += list(generator.permutation(means - means.mean(0)))
        scores = inner_products(
            inputs, self._known_rows, np.array(directions[: settings.num_rules])
        )
        covered = self._count(settings.coverage or _RULE_COVERAGE)
        masks = {}
        for number, score in enumerate(scores.T, 1):
            rows = self._known_rows[np.argsort(-score, kind="stable")[:covered]]
            counts = np.bincount(self._y[rows], minlength=self._size)
            rarest = np.argsort(counts, kind="stable")[:-1]
            affordable = np.count_nonzero(counts[rarest].cumsum() <= settings.noise_rate * covered)
            masks[f"rule_{number}"] = mask = np.zeros((len(self._y), self._size), bool)
            mask[np.ix_(rows, rarest[: max(affordable, 1)])] = True
        return masks

    def _generator(self, kind: str) -> np.random.Generator:
        return np.random.default_rng([self._settings.seed, KINDS.index(kind)])

    def _count(self, share: float) -> int:
        return max(round(share * len(self._known_rows)), 1)

    def _covered(self, generator: np.random.Generator) -> np.ndarray:
        """The positions of the random rows that get a label, in order."""
        count = self._count(self._settings.coverage or 1)
        return np.sort(generator.choice(self._known_rows, count, replace=False))

    def _per_row(self, most: int) -> int:
        if self._settings.per_row > most:
            raise InputError(
                f"With {self._size} classes, per_row can be at most {most} for this kind of label, "
                f"got {self._settings.per_row}."
            )
        return self._settings.per_row

    def _class_means(self, inputs: Rows, generator: np.random.Generator) -> np.ndarray:
        """For each class the mean of a few random rows, `[K, d]`."""
        members = (np.flatnonzero(self._y == label) for label in range(self._size))
        examples = (generator.permutation(rows)[:_EXAMPLES] for rows in members)
        return np.array([inputs[rows].mean(0).ravel() for rows in examples])

    def _sheet(
        self, rows: np.ndarray, asked: np.ndarray, answers: np.ndarray, who: np.ndarray | str
    ) -> pd.DataFrame:
        ids, classes = self._ids[rows], self._classes[asked]
        return pd.DataFrame({"id": ids, "class": classes, "answer": answers, ANNOTATOR: who})
