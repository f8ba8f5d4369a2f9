"""Grouping the records of runs by their settings, and the small table that ends a run."""

from collections.abc import Iterable, Sequence

import numpy as np

from cll_jax._base.errors import InputError
from cll_jax.sweeps.records import NOT_SETTINGS, Record
from cll_jax.training.protocols import selection_criterion

_NAMED_FIRST = ("dataset", "encoder", "method", "effort", "loss")
# The values of these settings are understood without the setting's name.
_SELF_EXPLAINING = (
    "dataset",
    "encoder",
    "encoder_precision",
    "method",
    "model",
    "precision",
    "transition",
    "noise",
)
# A loss with a name this short is an abbreviation, such as MAE.
_LONGEST_ABBREVIATION = 4

_FIGURES = {
    "test_accuracy": "accuracy %",
    "test_accuracy_at_best_validation": "best-validation %",
    "ascent_share": "ascents %",
}


def group_by(records: Iterable[Record], names: Sequence[str]) -> list[list[Record]]:
    """The runs that agree on these settings, in order of first appearance."""
    groups: dict[str, list[Record]] = {}
    for record in records:
        # The key is text because a value may be a list.
        groups.setdefault(repr([record.get(name) for name in names]), []).append(record)
    return list(groups.values())


def varies(records: Iterable[Record], name: str) -> bool:
    """Whether the runs differ in this setting."""
    return len(group_by(records, [name])) > 1


def varying_settings(
    records: Sequence[Record], ignore: Iterable[str] = (), given: Sequence[str] = ()
) -> list[str]:
    """The settings that tell these runs apart, beyond those `given`.

    One that merely follows from others, as `gce_q` does from the loss, is left out.
    """
    skipped = {*ignore, *given, *NOT_SETTINGS}
    names = dict.fromkeys([*_NAMED_FIRST, *(name for run in records for name in run)])
    varying: list[str] = []
    groups = len(group_by(records, given))
    for name in names:
        if name in skipped:
            continue
        finer = len(group_by(records, [*given, *varying, name]))
        if finer > groups:
            varying.append(name)
            groups = finer
    return varying


def encoder_setting(records: Iterable[Record]) -> list[str]:
    """["encoder"] if any run used a pretrained one, which is then shown even if it never varies."""
    return ["encoder"] if any(run.get("encoder") for run in records) else []


def always_shown(records: Sequence[Record]) -> list[str]:
    """`encoder_setting`, and "assume" if any run's matrix was measured with true labels."""
    is_measured = any(run.get("assume") == "measured" for run in records)
    return [*encoder_setting(records), *["assume"] * is_measured]


def has_epochs(record: Record) -> bool:
    """Whether the run was scored by epochs. Those of method auto are not."""
    return record["optimizer"] is not None


def shown(record: Record, name: str) -> str:
    """A setting as a table's cell."""
    value = record.get(name)
    if value is None:
        return "–"
    return f"pretrained {value}" if name == "encoder" else str(value)


def describe(record: Record, names: Iterable[str]) -> str:
    """A short label from some of a run's settings."""
    return ", ".join(_label(record, name) for name in names if record.get(name) is not None)


def choose_rates(records: Sequence[Record], choose_by: str | None = None) -> list[Record]:
    """Of runs that differ only in their learning rate, the best by validation at the last epoch.

    `choose_by` names a validation figure in place of the protocol's. Test figures play no part. A
    diverged run is kept only if all its rivals diverged too.
    """
    chosen = []
    for rivals in group_by(records, varying_settings(records, ignore=["learning_rate"])):
        sound = [run for run in rivals if not run["diverged"]] or rivals[:1]
        criterion = _criterion(sound[0], choose_by)
        if len(sound) > 1 and any(run[criterion] is None for run in sound):
            cause = _why_missing(sound[0], criterion)
            raise InputError(f"{cause}, so no learning rate can be chosen. Give --all_rates.")
        chosen.append(min(sound, key=lambda run: run[criterion]))
    return chosen


def at_best_epoch(run: Record, choose_by: str | None = None) -> Record:
    """The run with the test accuracy, and the validation figure, of the epoch where that is lowest.

    Of equal epochs it takes the first. A run that diverged, or has no epochs, stays as it is.
    """
    if run["diverged"] or not has_epochs(run):
        return run
    criterion, history = _criterion(run, choose_by), run["history"]
    figures = history.get(criterion, [])
    if len(figures) != len(history["epoch"]) or None in figures:
        cause = _why_missing(run, f"each epoch's {criterion}")
        raise InputError(f"{cause}, so no epoch can be chosen.")
    best = figures.index(min(figures))
    return run | {criterion: figures[best], "test_accuracy": history["test_accuracy"][best]}


def _criterion(run: Record, choose_by: str | None) -> str:
    return f"validation_{choose_by}" if choose_by else selection_criterion(run["protocol"])


def _why_missing(run: Record, figure: str) -> str:
    if run["validation_loss"] is None:
        return "These runs held out no rows"
    return f"These runs were stored without {figure}"


def _label(record: Record, name: str) -> str:
    value = record[name]
    if name == "loss":
        return value.upper() if len(value) <= _LONGEST_ABBREVIATION else value
    # An optimiser or a schedule without a name is recorded as the setting's name and a hash.
    if name in _SELF_EXPLAINING or str(value).startswith(f"{name} "):
        return shown(record, name)
    symbol = "η" if name == "noise_rate" else name
    return f"{symbol} = {value:g}" if isinstance(value, float) else f"{symbol} = {value}"


def summary_table(records: Sequence[Record]) -> tuple[list[str], list[list[str]], int]:
    """The header, one row for each group of seeds, and how many columns are settings."""
    always = [*always_shown(records), "method", "loss", "noise", "noise_rate"]
    names = [*always, *varying_settings(records, ("seed",), always)]
    rows = []
    for runs in group_by(records, names):
        settings = [shown(runs[0], name) for name in names]
        accuracy, *others = (percent(runs, name) for name in _FIGURES)
        seconds = f"{sum(run['seconds'] for run in runs):.1f}"
        rows.append([*settings, str(len(runs)), with_divergence(accuracy, runs), *others, seconds])
    return [*names, "runs", *_FIGURES.values(), "seconds"], rows, len(names)


def percent(runs: Sequence[Record], name: str) -> str:
    """Mean ± standard deviation in percent, over the runs that have the figure."""
    values = [100 * run[name] for run in runs if run[name] is not None]
    if not values:
        return "–"
    spread = f" ± {np.std(values, ddof=1):.2f}" if len(values) > 1 else ""
    return f"{np.mean(values):.2f}{spread}"


def with_divergence(text: str, runs: Sequence[Record]) -> str:
    """Adds to a cell how many of its runs diverged, since its mean leaves them out."""
    diverged = sum(run["diverged"] for run in runs)
    if diverged == len(runs):
        return "diverged"
    return f"{text} ({diverged} diverged)" if diverged else text
