"""The report on a classifier: its figures, and the sentences that present them."""

import dataclasses
import math
import textwrap
from collections.abc import Hashable
from typing import NamedTuple

from cll_jax._base.notices import counted

CONFIDENCE = 0.95
# If an interval is narrower than this, a lack of labels cannot explain a failure to learn.
_NARROW_INTERVAL = 0.1
_HEADING_WIDTH = 14
_LINE_WIDTH = 96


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

    def __str__(self) -> str:
        return f"{self.value:.1%} ({_interval(self)})"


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


@dataclasses.dataclass(frozen=True, repr=False)
class Report:
    """What labels that a classifier was not trained on say about it. Print it to read it.

    `ComplementaryClassifier.fit` leaves one in `report_`, and `ComplementaryClassifier.evaluate`
    makes one for new rows. `write_report` turns it into a page.

    With K classes, let h be the share of complementary labels that equal their row's prediction.
    For uniform labels without mistakes, the accuracy is 1 − (K − 1)·h. A wrong label looks the same
    as a wrong prediction, so under symmetric noise that figure is a lower bound on the accuracy,
    and h is an upper bound on the share of wrong labels.

    Attributes:
        classes: The K classes, in the order of the counts and of the matrix.
        rows: The number of rows.
        labelled_rows: The number of rows that have a label of either kind and a weight above 0.
        label_counts: For each class, how many rows rule it out.
        known_counts: For each class, how many rows are known to be of it.
        prediction_counts: For each class, how many of the labelled rows are predicted as it.
        accuracy_bound: The estimate of the lower bound on accuracy. The figure to claim is its
            `low`. It is None without complementary labels.
        wrong_label_bound: The estimate of the upper bound on the share of labels that name the true
            class. The figure to claim is its `high`. It is None without complementary labels.
        known_accuracy: The accuracy on the rows whose class is known, or None without any.
        bias: The evidence that the labels are biased, so that neither bound holds, or None.
        learned: Whether the predictions beat guessing by more than luck would.
        matrix: `[K, K]`, an estimate of the transition matrix. Row k holds the shares of the labels
            among the rows predicted as class k, and is 0 if those have no labels.
        suspects: Up to twenty labels that are likely to be wrong, the likeliest first.
        uniform: Whether the labels were assumed to be uniform, and not to follow a given matrix.
        model: A description of what was trained.
        class_scores: The recall and the precision of each class. It is empty without true labels,
            and in the stored report of a model file of format 1 or 2.

    References:
        Clopper and Pearson, "The use of confidence or fiducial limits illustrated in the case of
        the binomial", Biometrika, 1934.

    Examples:
        >>> import cll_jax
        >>> x, not_labels = [[0.0], [0.1], [0.9], [1.0]] * 10, ["high", "high", "low", "low"] * 10
        >>> clf = cll_jax.ComplementaryClassifier(method="forward", learning_rate=0.1)
        >>> clf = clf.fit(x, not_labels)
        >>> report = clf.evaluate(x, not_labels)
        >>> report.label_counts, report.accuracy_bound.value, round(report.accuracy_bound.low, 2)
        ((20, 20), 1.0, 0.91)
    """

    classes: tuple[Hashable, ...]
    rows: int
    labelled_rows: int
    label_counts: tuple[int, ...]
    known_counts: tuple[int, ...]
    prediction_counts: tuple[int, ...]
    accuracy_bound: Estimate | None
    wrong_label_bound: Estimate | None
    known_accuracy: Estimate | None
    bias: str | None
    learned: bool
    matrix: tuple[tuple[float, ...], ...]
    suspects: tuple[Suspect, ...]
    uniform: bool
    model: str
    class_scores: tuple[ClassScore, ...] = ()

    @property
    def assumption(self) -> str:
        """The sentences that say what the figures rest on."""
        typical = "the labelled rows are independent and typical of the rows to classify"
        if self.accuracy_bound is None:
            return f"This assumes that the known classes are right, and that {typical}."
        drawn = (
            "each label was picked at random from the classes that its row is not"
            if self.uniform
            else "each label was drawn from the given matrix by its row's class alone"
        )
        return (
            f"The bounds assume that {drawn}, that mistakes are random too, and that {typical}. "
            "Labels that depend on what is in the row, as those from rules or rejected suggestions "
            "do, void the bounds, and no test is sure to notice."
        )

    @property
    def warnings(self) -> list[str]:
        """The reasons not to trust the model or the bounds, each in a few sentences."""
        warnings = []
        if self.bias:
            warnings.append(
                f"The labels are biased, so the bounds do not hold: {self.bias}. Ask about a "
                "random class for each row, or give the labels' transition matrix."
            )
        accuracy = self.accuracy_bound or self.known_accuracy
        if not self.learned and accuracy and 0 < accuracy.high - accuracy.low < _NARROW_INTERVAL:
            warnings.append(
                "The model does no better than guessing, although there are many labels. Either "
                "the inputs do not tell the classes apart, or the labels are mostly noise."
            )
        elif not self.learned:
            warnings.append(
                "There are too few labels to have learned anything, or to show it: the model does "
                "no better than lucky guessing. Collect more before relying on it."
            )
        return warnings

    def findings(self) -> list[tuple[str, str]]:
        """Words the figures, as the first lines of the printed report do.

        Returns:
            Pairs of a heading and its text. They are for people, and their wording may change.

        Examples:
            >>> import cll_jax
            >>> x, labels = [[0.0], [0.1], [0.9], [1.0]] * 10, ["high", "high", "low", "low"] * 10
            >>> clf = cll_jax.ComplementaryClassifier(method="forward", learning_rate=0.1)
            >>> report = clf.fit(x, labels).evaluate(x, labels)
            >>> dict(report.findings())["Accuracy"]
            'at least 91.1% (estimate 100.0%, 95% interval 91.1% to 100.0%)'
        """
        totals = {"complementary": sum(self.label_counts), "true": sum(self.known_counts)}
        labels = " and ".join(counted(n, f"{kind} label") for kind, n in totals.items() if n)
        rows = f"{self.labelled_rows:,} of {self.rows:,} rows"
        findings = [
            ("Labels", f"{labels} on {rows}, {len(self.classes)} classes"),
            ("Model", self.model),
        ]
        if accuracy := self.accuracy_bound:
            findings.append(("Accuracy", self._bound(f"at least {_down(accuracy.low)}", accuracy)))
        if wrong := self.wrong_label_bound:
            findings.append(("Wrong labels", self._bound(f"at most {_up(wrong.high)}", wrong)))
        if self.known_accuracy:
            findings.append(("True labels", f"accuracy {self.known_accuracy}"))
        return findings

    def __str__(self) -> str:
        lines = [f"{heading + ':':{_HEADING_WIDTH}}{text}" for heading, text in self.findings()]
        notes = [*(f"WARNING: {text}" for text in self.warnings), self.assumption]
        paragraphs = [textwrap.fill(note, _LINE_WIDTH) for note in notes]
        return "\n\n".join(["\n".join(lines), *paragraphs])

    __repr__ = __str__

    def _bound(self, claim: str, estimate: Estimate) -> str:
        if self.bias:
            return f"unknown; without bias the estimate would be {estimate}"
        return f"{claim} (estimate {estimate.value:.1%}, {_interval(estimate)})"


def _interval(estimate: Estimate) -> str:
    """Rounds outwards, so that an interval that starts at 99.96% never claims 100.0%."""
    return f"{CONFIDENCE:.0%} interval {_down(estimate.low)} to {_up(estimate.high)}"


def _down(share: float) -> str:
    return f"{math.floor(1000 * share) / 1000:.1%}"


def _up(share: float) -> str:
    return f"{math.ceil(1000 * share) / 1000:.1%}"
