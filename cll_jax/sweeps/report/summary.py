"""The small table that ends a run."""

from collections.abc import Sequence

import numpy as np

from cll_jax.sweeps.records import Record
from cll_jax.sweeps.report.grouping import encoder_setting, group_by, shown, varying_settings

_FIGURES = {
    "test_accuracy": "accuracy %",
    "test_accuracy_at_best_validation": "best-validation %",
    "ascent_share": "ascents %",
}


def summary_table(records: Sequence[Record]) -> tuple[list[str], list[list[str]], int]:
    """The header, one row for each group of seeds, and how many columns are settings."""
    always = [*encoder_setting(records), "method", "loss", "noise", "noise_rate"]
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
