"""The report on a classifier: its figures, and the sentences that present them."""

import dataclasses
import textwrap
from collections.abc import Hashable

from cll_jax._base.notices import counted, listed
from cll_jax.classifier.figures import (
    ClassEstimate,
    ClassScore,
    ColumnEffect,
    Confusion,
    Estimate,
    Source,
    Suspect,
    Threshold,
)

# If an interval is narrower than this, a lack of labels cannot explain a failure to learn.
_NARROW_INTERVAL = 0.1
_HEADING_WIDTH = 14
_LINE_WIDTH = 96
_SOURCES_PRINTED, _CLASSES_PRINTED, _CONFUSIONS_PRINTED = 10, 12, 3
# An interval of this width gives its figure to within ten points.
_CLOSE_INTERVAL = 0.2
# A reader may blame a source whose reliability is below this.
_RELIABLE = 0.9
_PLAIN = ("complementary label", "true label")

# The commands that measure any model.
AUDIT_COMMANDS = (
    "cll-jax ask DATA --choose=audit --model_file=MODEL --questions=200 --out=audit.csv",
    "cll-jax evaluate MODEL DATA --answers=audit.csv",
)


@dataclasses.dataclass(frozen=True, repr=False)
class Report:
    """What labels that a classifier was not trained on say about it. Print it to read it.

    `ComplementaryClassifier.fit` leaves one in `report_`, and `ComplementaryClassifier.evaluate`
    makes one for new rows. `write_report` turns it into a page.

    `accuracy` is the figure to quote. It is measured only by labels that were picked at random, and
    by audits. The fields `accuracy_bound` and `known_accuracy` are steps on the way to it.

    Attributes:
        accuracy: The `value`, `low` and `high` of the accuracy, or None where the labels cannot
            support a figure. If any number of the labels may be wrong, `value` errs low and `high`
            is 1.
        caveats: Sentences that say what `accuracy` was measured by, and what it assumes.
        accuracy_in_asking: That of the quick model which chose the questions, by its latest audits,
            as the page and `ask` give it. It does not measure this model.
        training_rows: How many of the rows given to `evaluate` had taught the model, or were
            near-copies of such.
        decisive_columns: The columns that alone nearly decide the predictions.
        sources: The `name` and `reliability` of each annotator, rule, log and column of labels. It
            is empty unless the method "auto" was fitted to them.
        class_estimates: The `precision` and the `recall` of each class, with intervals like the
            accuracy's. It is empty if the labels support none of them.
        confusions: The pairs of classes that labelled rows show to be mixed up, commonest first.
        thresholds: The coverage and the accuracy at several values of `--min_confidence`.
        column_effects: How much the model relies on each column of a table, the most first.
        classes: The K classes, in the order of the counts and of the matrix.
        rows: The number of rows.
        labelled_rows: The number of rows that have a label of any kind and a weight above 0.
        tally: What kinds of labels there are, and how many of each.
        label_counts: For each class, how many rows rule it out.
        known_counts: For each class, how many rows are said to be of it.
        prediction_counts: For each class, how many of the rows that judge the model, which are all
            the labelled ones unless the effort is high, are predicted as it.
        accuracy_bound: 1 − (K − 1)·h, where h is the share of random "not" labels that equal their
            row's prediction. Wrong labels make it a lower bound on the accuracy, so its `high` is
            no limit to that. It is None without such labels, and void if there is `bias`.
        wrong_label_bound: The upper bound h on the share of those labels that name the true class.
            The figure to claim is its `high`.
        known_accuracy: The agreement with the known classes, or None if there are none, if they are
            no fair sample, or if they hold so many mistakes that it is below `accuracy.low`.
        bias: The evidence that the "not" labels are not random, or None.
        doubts: Warnings about other labels, such as a sheet whose questions were not random.
        learned: Whether labels that can measure show the predictions to beat guessing.
        matrix: `[K, K]`, an estimate of the transition matrix. Row k holds the shares of the labels
            among the rows predicted as class k, and is 0 if those have no labels.
        suspects: Up to twenty labels that are likely to be wrong, the likeliest first.
        uniform: Whether the labels were assumed to be uniform, and not to follow a given matrix.
        model: A description of what was trained.
        class_scores: Each class's plain recall and precision on the known rows. It is empty without
            `known_accuracy`, and in the stored report of a model file of format 1 or 2.

    References:
        Clopper and Pearson, "The use of confidence or fiducial limits illustrated in the case of
        the binomial", Biometrika, 1934.

    Examples:
        >>> import cll_jax
        >>> x, not_labels = [[0.0], [0.1], [0.9], [1.0]] * 10, ["high", "high", "low", "low"] * 10
        >>> clf = cll_jax.ComplementaryClassifier(method="forward", learning_rate=0.1)
        >>> clf = clf.fit(x, not_labels)
        >>> report = clf.evaluate(x, not_labels)
        >>> report.label_counts, report.accuracy.value, round(report.accuracy.low, 2)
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
    accuracy: Estimate | None = None
    caveats: tuple[str, ...] = ()
    doubts: tuple[str, ...] = ()
    sources: tuple[Source, ...] = ()
    thresholds: tuple[Threshold, ...] = ()
    tally: tuple[tuple[str, int], ...] = ()
    column_effects: tuple[ColumnEffect, ...] = ()
    accuracy_in_asking: Estimate | None = None
    training_rows: int = 0
    decisive_columns: tuple[str, ...] = ()
    class_estimates: tuple[ClassEstimate, ...] = ()
    confusions: tuple[Confusion, ...] = ()

    @property
    def assumption(self) -> str:
        """The sentences that say what the accuracy rests on, or why it is not measured."""
        return " ".join(self.caveats)

    @property
    def warnings(self) -> list[str]:
        """The reasons not to trust the model or some labels, each in a few sentences."""
        warnings = []
        if self.bias:
            warnings.append(
                f'The "not" labels are biased, so they measure nothing: {self.bias}. If you know '
                "how they depend on the class, give that as their transition matrix."
            )
        warnings += self.doubts
        if spammers := [source.name for source in self.sources if source.spammer]:
            warnings.append(
                f"The answers of {listed(spammers)} are close to random, as a spammer's are, so "
                "they count for little."
            )
        shown = (None if self.bias else self.accuracy_bound) or self.known_accuracy or self.accuracy
        if shown and not self.learned:
            warnings.append(
                "The model does no better than guessing, although there are many labels. Either "
                "the inputs do not tell the classes apart, or the labels are mostly noise."
                if 0 < shown.high - shown.low < _NARROW_INTERVAL
                else "There are too few labels to have learned anything, or to show it: the model "
                "does no better on them than lucky guessing. Collect more before relying on it."
            )
        return warnings

    @property
    def least_measured(self) -> list[Hashable]:
        """The predicted classes whose precision is not known to within ten points, worst first."""
        known = {name: precision for name, precision, _ in self.class_estimates if precision}
        counts = zip(self.classes, self.prediction_counts, strict=True)
        figures = {name: known.get(name, Estimate(0, 0, 1)) for name, count in counts if count}
        loose = [name for name, each in figures.items() if each.high - each.low > _CLOSE_INTERVAL]
        return sorted(loose, key=lambda name: figures[name].low)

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
        classes = f"{len(self.classes)} classes"
        labels = f"none on {self.rows:,} rows, only the names of {classes}"
        if self.tally:
            *others, last = [counted(count, kind) for kind, count in self.tally]
            kinds = f"{', '.join(others)} and {last}" if others else last
            labels = f"{kinds} on {self.labelled_rows:,} of {self.rows:,} rows, {classes}"
        figure = "not measured"
        if accuracy := self.accuracy:
            figure = (
                f"at least {accuracy.ends[0]} (estimate {accuracy.value:.1%}, {accuracy.interval})"
            )
        findings = [
            ("Labels", labels),
            ("Model", self.model),
            ("Accuracy", figure),
        ]
        if asking := self.accuracy_in_asking:
            findings.append(("Audits", f"{asking.in_brief} for the model that chose the questions"))
        if pairs := self.confusions[:_CONFUSIONS_PRINTED]:
            findings.append(("Confuses", ", ".join(f"{a!r} for {b!r}" for a, b, *_ in pairs)))
        if names := self.decisive_columns:
            alone = "alone nearly gives the class; ignore it if new rows will not have it"
            findings.append(("Relies on", f"{listed(names)}, which {alone}"))
        # The bound is on plain labels alone. Where reliabilities are shown, they say it better.
        wrong = self.wrong_label_bound if all(kind in _PLAIN for kind, _ in self.tally) else None
        if wrong and accuracy and not (self.bias or self.doubts or self._compares_sources):
            findings.append(("Wrong labels", f"at most {wrong.ends[1]}"))
        return findings

    def __str__(self) -> str:
        return self._as_text(_CLASSES_PRINTED)

    def _as_text(self, most_classes: int) -> str:
        lines = [f"{heading + ':':{_HEADING_WIDTH}}{text}" for heading, text in self.findings()]
        notes = [*(f"WARNING: {text}" for text in self.warnings), self.assumption]
        parts = ["\n".join(lines), self._table_of_classes(most_classes), self._table_of_sources()]
        parts += [textwrap.fill(note, _LINE_WIDTH, break_on_hyphens=False) for note in notes]
        if self.accuracy is None:
            parts.append("\n".join(f"    {command}" for command in AUDIT_COMMANDS))
        return "\n\n".join(filter(None, parts))

    __repr__ = __str__

    @property
    def _compares_sources(self) -> bool:
        """Whether there are sources to show besides plain columns of labels."""
        return any(source.kind not in ("labels", "known", "certain") for source in self.sources)

    def _table_of_classes(self, most: int) -> str:
        """The measured classes in their order or, of too many, the weakest."""
        shown = measured = [each for each in self.class_estimates if any(each[1:])]
        if len(measured) > most:
            shown = sorted(measured, key=lambda each: min(f.value for f in each[1:] if f))[:most]
        rows = [("class", "precision (95% interval)", "recall (95% interval)")]
        for name, *figures in shown:
            cells = (f"{f.value:6.1%} ({' to '.join(f.ends)})" if f else "-" for f in figures)
            rows.append((str(name), *cells))  # type: ignore[arg-type]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        if more := len(measured) - len(shown):
            lines.append(f"and {more:,} more, whose estimates are no lower")
        return "\n".join(lines) if shown else ""

    def _table_of_sources(self) -> str:
        if not self._compares_sources:
            return ""
        shown = sorted(self.sources, key=lambda source: source.reliability)[:_SOURCES_PRINTED]
        width = max(len("source"), *(len(source.name) for source in shown))
        lines = [f"{'source':{width}}  {'gave':11}  coverage  reliability"]
        lines += [
            f"{name:{width}}  {kind:11}  {coverage:8.1%}  {reliability:11.0%}"
            + ("  spammer" if spammer else "")
            for name, reliability, kind, coverage, spammer in shown
        ]
        if more := len(self.sources) - len(shown):
            lines.append(f"and {more:,} more, which are at least as reliable")
        if shown[0].reliability < _RELIABLE:
            lines.append("Reliability is a rough guess, and errs low where the model is weak.")
        return "\n".join(lines)


def plain_tally(ruled_out: int, known: int) -> tuple[tuple[str, int], ...]:
    """The `tally` of labels that only rule classes out or give them."""
    return tuple(entry for entry in zip(_PLAIN, (ruled_out, known), strict=True) if entry[1])


def why_not_measured(has_measurement: bool) -> tuple[str, ...]:
    """The `caveats` of a report without an accuracy."""
    reason = (
        "The labels that can measure accuracy are too few, or agree too little with the model, to "
        "give a useful interval."
        if has_measurement
        else "Only random labels, random questions or an audit can measure accuracy."
    )
    return reason, "To measure it, have these questions answered, and evaluate:"
