"""A comparison as Markdown, LaTeX and CSV."""

import re
from collections.abc import Callable

import numpy as np
import pandas as pd

from cll_jax.sweeps.report.comparison import Cell, Comparison
from cll_jax.sweeps.report.published import CELL_SETTINGS
from cll_jax.sweeps.report.summary import percent, with_divergence
from cll_jax.tables import spreadsheet_text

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
