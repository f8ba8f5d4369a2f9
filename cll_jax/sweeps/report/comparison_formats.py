"""A comparison as Markdown, LaTeX and CSV."""

import csv
import io
import re
from collections.abc import Callable

import numpy as np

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
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    figures = ["trials", "diverged", "accuracy_percent", "std_percent", "bold"]
    writer.writerow([*settings, "rates", *figures, "published_percent", "published_std_percent"])
    for cell in comparison.cells:
        values = [100 * run[comparison.figure] for run in cell.runs if not run["diverged"]]
        writer.writerow(
            [
                *(_csv_cell(cell.runs[0].get(name)) for name in settings),
                " ".join(f"{rate:g}" for run in cell.runs if (rate := run["learning_rate"])),
                len(cell.runs),
                len(cell.runs) - len(values),
                f"{np.mean(values):.2f}" if values else "",
                f"{np.std(values, ddof=1):.2f}" if len(values) > 1 else "",
                cell.bold,
                *((cell.published.mean, cell.published.deviation) if cell.published else ("", "")),
            ]
        )
    return text.getvalue()


def as_grid(
    comparison: Comparison, escape: Callable[[str], str], embolden: Callable[[str], str]
) -> list[list[str]]:
    """The header and the rows; a published figure follows ours in brackets."""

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
    rows, columns = (list(dict.fromkeys(keys)) for keys in zip(*cells, strict=True))
    return [
        [escape(name) for name in (*comparison.row_settings, *columns)],
        *([*map(escape, row), *(show(cells.get((row, at))) for at in columns)] for row in rows),
    ]


def _csv_cell(value: object) -> object:
    return spreadsheet_text(value) if isinstance(value, str) else value
