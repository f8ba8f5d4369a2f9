"""How far to trust a classifier, from labels that it was not trained on."""

import dataclasses
import textwrap
from typing import Any, NamedTuple

import numpy as np

from cll_jax._base.notices import counted
from cll_jax.labels.statements import Labels
from cll_jax.maths import metrics
from cll_jax.maths.evidence import bias_test, chance_test, count_table

CONFIDENCE = 0.95
_FALSE_ALARMS = 0.01
_SUSPECTS = 20
# With an interval narrower than this, more labels are not what is missing.
_NARROW = 0.1


class Estimate(NamedTuple):
    """A share from 0 to 1, with the ends of its 95% interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.1%} ({CONFIDENCE:.0%} interval: {self.low:.1%} to {self.high:.1%})"


class Suspect(NamedTuple):
    """A label "not `label`" on a row that the model gives that very class."""

    row: int
    label: Any
    probability: float


@dataclasses.dataclass(frozen=True, repr=False)
class Report:
    """What held-out labels say about a classifier. `print` it for the same in sentences.

    Attributes:
        classes: the order of the counts and of the matrix.
        rows, labelled_rows: all rows, and those with a label of either kind.
        label_counts, known_counts: how many rows rule out each class, and are known to be it.
        prediction_counts: how many of the labelled rows are predicted as each class.
        accuracy_bound: a lower bound on accuracy; None without complementary labels.
        wrong_label_bound: an upper bound on the share of labels that name the true class.
        known_accuracy: the accuracy on the rows whose class is known, if any.
        bias: the evidence that the labels are biased, so that neither bound holds; else None.
        learned: whether the predictions beat guessing by more than luck.
        matrix: estimates T; row k has the labels' shares among the rows predicted as k.
        suspects: the labels most likely to be wrong, first the likeliest. Rows count from 0.
        uniform: whether uniform labels were assumed, rather than the user's matrix.
        model: what was trained.
    """

    classes: tuple[Any, ...]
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

    @property
    def assumption(self) -> str:
        """What the figures rest on."""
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
        """The reasons not to trust the model or the bounds."""
        found = []
        if self.bias:
            found.append(
                f"The labels are biased, so the bounds do not hold: {self.bias}. Ask about a "
                "random class for each row, or give the labels' transition matrix."
            )
        bound = self.accuracy_bound or self.known_accuracy
        if not self.learned and bound and 0 < bound.high - bound.low < _NARROW:
            found.append(
                "The model does no better than guessing, although there are many labels. Either "
                "the inputs do not tell the classes apart, or the labels are mostly noise."
            )
        elif not self.learned:
            found.append(
                "There are too few labels to have learned anything, or to show it: the model does "
                "no better than lucky guessing. Collect more before relying on it."
            )
        return found

    def findings(self) -> list[tuple[str, str]]:
        """Pairs of a heading and what was found."""
        totals = {"complementary": sum(self.label_counts), "true": sum(self.known_counts)}
        labels = " and ".join(counted(n, f"{kind} label") for kind, n in totals.items() if n)
        size = len(self.classes)
        found = [
            ("Labels", f"{labels} on {self.labelled_rows:,} of {self.rows:,} rows, {size} classes"),
            ("Model", self.model),
        ]
        if self.accuracy_bound is not None:
            at_least, at_most = "at least", "at most"
            if self.bias:
                at_least = at_most = "unknown; without bias the bound would be"
            found.append(("Accuracy", f"{at_least} {self.accuracy_bound}"))
            found.append(("Wrong labels", f"{at_most} {self.wrong_label_bound}"))
        if self.known_accuracy is not None:
            found.append(("True labels", f"accuracy {self.known_accuracy}"))
        return found

    def __str__(self) -> str:
        lines = [f"{heading + ':':14}{text}" for heading, text in self.findings()]
        notes = [*(f"WARNING: {text}" for text in self.warnings), self.assumption]
        return "\n\n".join(["\n".join(lines), *(textwrap.fill(note, 96) for note in notes)])

    __repr__ = __str__


def assess(
    probabilities: np.ndarray, marks: Labels, t_hat: np.ndarray, model: str, candidates: int = 1
) -> Report:
    """Judges the [m, K] held-out probabilities of `marks.labelled_rows`.

    If the model is the best of several `candidates` on these same labels, every interval is made
    to hold for all of them at once (Bonferroni).
    """
    rows, size = marks.labelled_rows, len(marks.classes)
    labelled, names = marks.select(rows), marks.classes.tolist()
    predictions, mask, weights = probabilities.argmax(1), labelled.counts > 0, labelled.weights
    risk = (1 - CONFIDENCE) / candidates
    marked, known = mask.any(1), labelled.known >= 0
    held_out = predictions[marked], mask[marked], weights[marked]
    uniform = np.allclose(t_hat, (1 - np.eye(size)) / (size - 1), atol=1e-4)

    accuracy = wrong = known_accuracy = None
    if marked.any():
        hits, low, high = metrics.hit_interval(*held_out, risk)
        accuracy = _estimate(*(1 - (size - 1) * h for h in (hits, high, low)))
        if not uniform:
            accuracy = _estimate(*metrics.corrected_accuracy(*held_out, np.linalg.inv(t_hat), risk))
        # A wrong prediction can hide a wrong label only where T̂ names some class less than its own.
        hidden = max(0, (np.diag(t_hat)[:, None] - t_hat).max())
        errors = 1 - np.array([accuracy.value, accuracy.high, accuracy.low])
        wrong = _estimate(*(np.array([hits, low, high]) + hidden * errors))
    if known.any():
        right = predictions[known] == labelled.known[known]
        known_accuracy = _estimate(*metrics.share_interval(right, weights[known], risk))
    on_known = predictions[known], labelled.known_mask[known], weights[known]
    chance = min(chance_test(*held_out), chance_test(*on_known, true_labels=True))

    table = count_table(predictions, mask)
    hit = np.flatnonzero(mask[np.arange(len(mask)), predictions])
    hit = hit[np.argsort(-probabilities[hit].max(1), kind="stable")][:_SUSPECTS]
    return Report(
        classes=tuple(names),
        rows=len(marks.known),
        labelled_rows=len(rows),
        label_counts=tuple(mask.sum(0).tolist()),
        known_counts=tuple(labelled.known_mask.sum(0).tolist()),
        prediction_counts=tuple(np.bincount(predictions, minlength=size).tolist()),
        accuracy_bound=accuracy,
        wrong_label_bound=wrong,
        known_accuracy=known_accuracy,
        bias=_describe_bias(predictions[marked], mask[marked], t_hat, names),
        learned=chance < risk / 2,
        matrix=tuple(map(tuple, (table / np.maximum(table.sum(1, keepdims=True), 1)).tolist())),
        suspects=tuple(
            Suspect(int(rows[i]), names[predictions[i]], float(probabilities[i].max())) for i in hit
        ),
        uniform=bool(uniform),
        model=model,
    )


def _estimate(*values: float) -> Estimate:
    return Estimate(*np.clip(values, 0, 1).tolist())


def _describe_bias(
    predictions: np.ndarray, mask: np.ndarray, t_hat: np.ndarray, names: list[Any]
) -> str | None:
    p_value, group, label = bias_test(predictions, mask, t_hat)
    if p_value >= _FALSE_ALARMS:
        return None
    among = "" if group is None else f" on rows predicted as {names[group]!r}"
    counts = (mask if group is None else mask[predictions == group]).sum(0)
    return (
        f"{counts[label] / counts.sum():.0%} of the labels{among} rule out {names[label]!r}, "
        f"where chance allows about {max(t_hat[:, label].max(), 1 / len(names)):.0%}"
    )
