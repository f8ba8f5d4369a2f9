"""The small records that a report is made of."""

import math
from collections.abc import Hashable
from typing import NamedTuple

# The chance that an interval misses.
RISK = 0.05
# An interval that is wider than this leaves the reader no wiser.
_WIDEST = 0.75


class Estimate(NamedTuple):
    """A share from 0 to 1, with its 95% confidence interval.

    Attributes:
        value: The estimate itself.
        low: The lower end of the interval.
        high: The upper end of the interval.
    """

    value: float
    low: float
    high: float

    def clipped(self) -> "Estimate":
        """The same, with each figure held between 0 and 1."""
        return Estimate(*(min(max(float(figure), 0.0), 1.0) for figure in self))

    @property
    def says_something(self) -> bool:
        """Whether the interval is narrow enough to be worth reporting."""
        return self.high - self.low <= _WIDEST

    @property
    def ends(self) -> tuple[str, str]:
        """The interval as text, rounded outwards, so that 99.96% never claims to be 100.0%."""
        low, high = math.floor(1000 * self.low), math.ceil(1000 * self.high)
        return f"{low / 1000:.1%}", f"{high / 1000:.1%}"

    @property
    def interval(self) -> str:
        """The interval in words."""
        return f"{1 - RISK:.0%} interval {' to '.join(self.ends)}"

    @property
    def in_brief(self) -> str:
        """The estimate and its interval in whole percent, rounded outwards."""
        low, high = math.floor(100 * self.low), math.ceil(100 * self.high)
        return f"{self.value:.0%} ({1 - RISK:.0%} interval {low}% to {high}%)"

    def __str__(self) -> str:
        return f"{self.value:.1%} ({self.interval})"


class Suspect(NamedTuple):
    """A complementary label that rules out the very class that the model predicts for its row.

    Attributes:
        row: The row's position, counted from 0.
        label: The class that the label rules out.
        probability: The probability that the model gives that class.
    """

    row: int
    label: Hashable
    probability: float


class ClassScore(NamedTuple):
    """How well one class is predicted, among the rows whose true class is known.

    Attributes:
        name: The class.
        rows: How many rows are known to be of this class.
        recall: The weighted share of those rows that are predicted as it, or None without any.
        precision: The weighted share of its predictions that are right, or None without any.
    """

    name: Hashable
    rows: int
    recall: float | None
    precision: float | None


class ClassEstimate(NamedTuple):
    """How well one class is predicted. A figure is None where the labels cannot support it.

    Attributes:
        name: The class.
        precision: The share of its predictions that are right.
        recall: The share of its rows that are predicted as it.
    """

    name: Hashable
    precision: Estimate | None
    recall: Estimate | None


class Confusion(NamedTuple):
    """Labelled rows of one class that were predicted as another. They are counts, and no rates.

    Attributes:
        name: The rows' class.
        predicted: What they were taken for.
        named: How many are said to be of the class.
        inferred: How many more have the prediction ruled out, and this class as the next likeliest.
    """

    name: Hashable
    predicted: Hashable
    named: int
    inferred: int


class Source(NamedTuple):
    """An annotator, a rule, a log or a column of labels, as the fit found it.

    Attributes:
        name: What the labels call it.
        reliability: 1 if it is never wrong, and 0 if it speaks at random. It is fitted, has no
            interval, and errs low where the model is weak.
        kind: What it mostly gave: "labels", "known", "certain", "answers", "names", "suggestions",
            "rule" or "candidates".
        coverage: The share of the rows that it said something about.
        spammer: Whether it is an annotator whose answers are close to random, while another's are
            not.
    """

    name: str
    reliability: float
    kind: str
    coverage: float
    spammer: bool


class Threshold(NamedTuple):
    """What is left if only the confident predictions are kept.

    Attributes:
        min_confidence: The lowest probability of a prediction that is kept.
        coverage: The share of the rows that keep their prediction.
        accuracy: The accuracy on those rows.
    """

    min_confidence: float
    coverage: float
    accuracy: Estimate


class ColumnEffect(NamedTuple):
    """How much a model relies on a column.

    Attributes:
        name: The column.
        changed: The share of the predictions that change when the column is shuffled.
    """

    name: str
    changed: float
