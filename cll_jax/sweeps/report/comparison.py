"""A table in the papers' form: methods by kinds of labels, with the best cells marked."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import scipy.stats

from cll_jax.sweeps.records import Record
from cll_jax.sweeps.report.grouping import (
    describe,
    encoder_setting,
    group_by,
    shown,
    varies,
    varying_settings,
)
from cll_jax.sweeps.report.published import Published, find_published

SIGNIFICANCE = 0.05
_COLUMN_SETTINGS = ("transition", "noise", "noise_rate")


@dataclasses.dataclass(frozen=True)
class Cell:
    """The trials of one method on one kind of labels."""

    row: tuple[str, ...]
    column: str
    runs: list[Record]
    bold: bool
    published: Published | None


@dataclasses.dataclass(frozen=True)
class Comparison:
    """`row_settings` name the parts of each cell's row, and `figure` what the cells report."""

    row_settings: list[str]
    figure: str
    cells: list[Cell]


def compare(
    records: Sequence[Record], figure: str, paper: str | None, ignore: Sequence[str] = ()
) -> Comparison:
    """Groups trials into cells. Settings to `ignore` may differ within a cell."""
    always = ["dataset", *encoder_setting(records), "method", "loss"]
    extra = varying_settings(records, ("seed", *ignore), [*always, *_COLUMN_SETTINGS])
    row_settings = [*always, *extra]
    heading = _heading_settings(records)
    cells = []
    # A pretrained encoder has seen other data, so its runs compete only among themselves.
    for contest in group_by(records, ["dataset", "encoder", *_COLUMN_SETTINGS]):
        rivals = group_by(contest, row_settings)
        for runs, bold in zip(rivals, _mark_best(rivals, figure), strict=True):
            first = runs[0]
            row = tuple(shown(first, name) for name in row_settings)
            published = find_published(first, paper or first["protocol"])
            cells.append(Cell(row, describe(first, heading), runs, bold, published))
    return Comparison(row_settings, figure, cells)


def not_worse(scores: dict[int, float], best: dict[int, float]) -> bool:
    """Whether a two-sided paired t-test over common seeds finds no difference at 5%.

    With fewer than two pairs, or gaps that never vary, there is no test. Only a score that is no
    lower then passes.
    """
    gaps = np.array([best[seed] - scores[seed] for seed in scores if seed in best])
    if len(gaps) < 2 or np.ptp(gaps) < 1e-12:
        return len(gaps) > 0 and bool(gaps.max() <= 0)
    return bool(scipy.stats.ttest_1samp(gaps, 0).pvalue >= SIGNIFICANCE)


def _heading_settings(records: Sequence[Record]) -> list[str]:
    """The settings that name a column. The noise is left out only if the matrix alone varies."""
    if not varies(records, "transition"):
        return ["noise", "noise_rate"]
    if varies(records, "noise") or varies(records, "noise_rate"):
        return list(_COLUMN_SETTINGS)
    return ["transition"]


def _mark_best(rivals: list[list[Record]], figure: str) -> list[bool]:
    """For each of a column's cells, whether it is the best or is not worse than that."""
    scores = [_scores_by_seed(runs, figure) for runs in rivals]
    competing = [by_seed for by_seed in scores if by_seed]
    if len(competing) < 2:
        return [False] * len(rivals)
    best = max(competing, key=lambda by_seed: np.mean(list(by_seed.values())))
    return [not_worse(by_seed, best) for by_seed in scores]


def _scores_by_seed(runs: list[Record], figure: str) -> dict[int, float]:
    if runs[0]["method"] == "supervised":
        # The supervised ceiling saw true labels, so it does not compete.
        return {}
    return {run["seed"]: run[figure] for run in runs if not run["diverged"]}
