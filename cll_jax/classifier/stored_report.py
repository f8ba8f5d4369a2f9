"""A report from the JSON of a model file."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

from cll_jax.classifier.figures import (
    ClassScore,
    ColumnEffect,
    Estimate,
    Source,
    Suspect,
    Threshold,
)
from cll_jax.classifier.intervals import with_random_mistakes
from cll_jax.classifier.report import Report, plain_tally, why_not_measured

_ESTIMATES = (
    "accuracy",
    "accuracy_bound",
    "wrong_label_bound",
    "known_accuracy",
    "accuracy_in_asking",
)
_RECORDS: dict[str, Callable[..., object]] = {
    "suspects": Suspect,
    "class_scores": ClassScore,
    "sources": Source,
    "column_effects": ColumnEffect,
    "thresholds": lambda least, coverage, accuracy: Threshold(least, coverage, Estimate(*accuracy)),
}
_UNTESTED = (
    "This report was stored by an earlier release. It assumes that the labels were picked at "
    "random and that no row is a copy of another, and has hardly tested that."
)


def rebuild_report(stored: Mapping[str, Any]) -> Report:
    """The report of which `stored` is `dataclasses.asdict`, in this release or an earlier one."""
    fields = {name: _with_tuples(value) for name, value in stored.items()}
    for name in _ESTIMATES:
        if fields.get(name) is not None:
            fields[name] = Estimate(*fields[name])
    for name, record in _RECORDS.items():
        fields[name] = tuple(record(*row) for row in fields.get(name, ()))
    report = Report(**fields)
    return report if "accuracy" in stored else _with_accuracy(report)


def _with_accuracy(report: Report) -> Report:
    """Formats 1 and 2 hold the figures that the accuracy derives from."""
    tally = plain_tally(sum(report.label_counts), sum(report.known_counts))
    report = dataclasses.replace(report, tally=tally)
    figures = [] if report.bias else [report.accuracy_bound, report.known_accuracy]
    widened = [with_random_mistakes(each, len(report.classes)) for each in figures if each]
    best = max(widened, key=lambda estimate: estimate.low, default=None)
    if best and best.says_something:
        return dataclasses.replace(report, accuracy=best, caveats=(_UNTESTED,))
    return dataclasses.replace(report, caveats=why_not_measured(has_yardstick=bool(best)))


def _with_tuples(value: object) -> Any:
    return tuple(map(_with_tuples, value)) if isinstance(value, list) else value
