"""A table in the papers' form, of methods by kinds of labels, as Markdown, LaTeX and CSV."""

import dataclasses
import re
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
import scipy.stats

from cll_jax.sweeps.records import Record
from cll_jax.sweeps.report.grouping import (
    always_shown,
    describe,
    group_by,
    percent,
    shown,
    varies,
    varying_settings,
    with_divergence,
)
from cll_jax.sweeps.report.published import CELL_SETTINGS, Published, find_published
from cll_jax.tables import spreadsheet_text

SIGNIFICANCE = 0.05
_COLUMN_SETTINGS = ("transition", "noise", "noise_rate")

_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "±": r"$\pm$",
    "η": r"$\eta$",
    "–": "--",
}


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
    always = ["dataset", *always_shown(records), "method", "loss"]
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


def to_markdown(comparison: Comparison, caption: str) -> str:
    def escape(text: str) -> str:
        return re.sub(r"([\\|*<>\[\]`&])", r"\\\1", " ".join(text.split()))

    header, *rows = as_grid(comparison, escape, "**{}**".format)
    settings = len(comparison.row_settings)
    rule = ["---"] * settings + ["---:"] * (len(header) - settings)
    lines = [f"| {' | '.join(row)} |" for row in (header, rule, *rows)]
    return "\n".join([*lines, "", escape(caption), ""])


def to_latex(comparison: Comparison, caption: str) -> str:
    """A table that needs the booktabs package."""

    def escape(text: str) -> str:
        return "".join(_LATEX.get(character, character) for character in text)

    grid = as_grid(comparison, escape, r"\textbf{{{}}}".format)
    header, *rows = (" & ".join(row) + r" \\" for row in grid)
    settings = len(comparison.row_settings)
    columns = "l" * settings + "r" * (len(grid[0]) - settings)
    opening = [r"\begin{table}", r"\centering\small", rf"\caption{{{escape(caption)}}}"]
    body = [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", header, r"\midrule", *rows]
    return "\n".join([*opening, *body, r"\bottomrule", r"\end{tabular}", r"\end{table}", ""])


def to_csv(comparison: Comparison) -> str:
    """One line a cell, with plain numbers."""
    settings = list(dict.fromkeys([*CELL_SETTINGS, *comparison.row_settings, "epochs"]))
    lines = [_csv_line(cell, settings, comparison.figure) for cell in comparison.cells]
    # As objects, whole numbers stay whole beside an empty cell.
    return pd.DataFrame(lines, dtype=object).to_csv(index=False, lineterminator="\n")


def as_grid(
    comparison: Comparison, escape: Callable[[str], str], embolden: Callable[[str], str]
) -> list[list[str]]:
    """The header and the rows as text. A published figure follows ours in brackets."""

    def show(cell: Cell | None) -> str:
        if cell is None:
            return ""
        text = escape(with_divergence(percent(cell.runs, comparison.figure), cell.runs))
        text = embolden(text) if cell.bold else text
        if cell.published is None:
            return text
        published = f"({cell.published.mean:.2f} ± {cell.published.deviation:.2f})"
        return f"{text} {escape(published)}"

    cells = {(cell.row, cell.column): cell for cell in comparison.cells}
    columns = list(dict.fromkeys(cell.column for cell in comparison.cells))
    grid = [[escape(name) for name in (*comparison.row_settings, *columns)]]
    for row in dict.fromkeys(cell.row for cell in comparison.cells):
        grid.append([*map(escape, row), *(show(cells.get((row, column))) for column in columns)])
    return grid


def _csv_line(cell: Cell, settings: list[str], figure: str) -> dict[str, object]:
    percents = [100 * run[figure] for run in cell.runs if not run["diverged"]]
    rates = [run["learning_rate"] for run in cell.runs if run["learning_rate"]]
    return {
        **{name: _csv_value(cell.runs[0].get(name)) for name in settings},
        "rates": " ".join(f"{rate:g}" for rate in rates),
        "trials": len(cell.runs),
        "diverged": len(cell.runs) - len(percents),
        "accuracy_percent": f"{np.mean(percents):.2f}" if percents else None,
        "std_percent": f"{np.std(percents, ddof=1):.2f}" if len(percents) > 1 else None,
        "bold": cell.bold,
        "published_percent": cell.published.mean if cell.published else None,
        "published_std_percent": cell.published.deviation if cell.published else None,
    }


def _csv_value(value: object) -> object:
    return spreadsheet_text(value) if isinstance(value, str) else value
