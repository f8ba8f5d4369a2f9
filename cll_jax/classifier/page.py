"""The report as one HTML page, with no script and nothing to fetch."""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path

import jinja2
import numpy as np
import pandas as pd

from cll_jax._base.errors import InputError
from cll_jax._base.files import write_text
from cll_jax.classifier.report import Report
from cll_jax.inputs.columns import Column
from cll_jax.labels.statements import Place, row_number
from cll_jax.tables.names import as_text, fold

_MOST_HEAT_MAP_CLASSES = 40
MOST_CELLS_OF_A_ROW = 12
_AUDIT_IN_PYTHON = (
    'sheet = cll_jax.Questioner(X, classifier=clf).ask(200, choose="audit")',
    "print(clf.evaluate(X, cll_jax.read_labels(X, answers=sheet, classes=clf.classes_)))",
)

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__, "."),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {"text": as_text, "quoted": shlex.quote}


def write_report(
    path: str | os.PathLike[str],
    report: Report,
    data: pd.DataFrame | None = None,
    *,
    title: str = "Report",
    columns: Sequence[Column] = (),
    place: Place = row_number,
    commands: Sequence[str] = _AUDIT_IN_PYTHON,
) -> None:
    """Writes a report as one self-contained HTML page, as the flag `--report` does.

    To the printed figures the page adds the accuracy of the surer predictions, every source, the
    columns that matter, the label counts, all classes and their confusions, the estimated
    transition matrix as a heat map, the labels most likely to be wrong, and what to do next.

    Args:
        path: The file to write. If writing fails, an older file stays as it was.
        report: A classifier's `report_`, or the result of its `evaluate`.
        data: The rows that the report is on. The page then shows the first twelve cells of each row
            whose label is suspect.
        title: The page's heading.
        columns: A classifier's `columns_`, to show how each column was read. The cells of those
            that it leaves out are then not shown, unless they are the ids.
        place: Names a row, given its position. By default the rows are counted from 0.
        commands: What the page tells a reader to run if the accuracy is not measured.

    Examples:
        >>> import cll_jax, pathlib
        >>> x, not_labels = [[0.0], [0.1], [0.9], [1.0]] * 10, ["high", "high", "low", "low"] * 10
        >>> clf = cll_jax.ComplementaryClassifier(method="forward", learning_rate=0.1)
        >>> clf = clf.fit(x, not_labels)
        >>> cll_jax.write_report("report.html", clf.report_, title="High and low")
        >>> "<h1>High and low</h1>" in pathlib.Path("report.html").read_text("utf-8")
        True
    """
    cells = pd.DataFrame(index=range(report.rows)) if data is None else pd.DataFrame(data)
    if len(cells) != report.rows:
        raise InputError(f"data has {len(cells):,} rows, but the report is on {report.rows:,}.")
    unread = {column.name for column in columns if column.kind == "left out"}
    cells = cells[[name for name in cells if as_text(name) not in unread or fold(name) == "id"]]
    # As objects, whole numbers stay whole in a row that also holds fractions.
    rows = [suspect.row for suspect in report.suspects]
    cells = cells.iloc[rows, :MOST_CELLS_OF_A_ROW].astype(object)
    most_named = np.argsort(report.label_counts, kind="stable")[-_MOST_HEAT_MAP_CLASSES:]
    page = _TEMPLATES.get_template("page.html.jinja").render(
        title=title,
        report=report,
        audit_commands=commands,
        columns=columns,
        heat_map_classes=sorted(most_named.tolist()),
        cell_names=cells.columns,
        suspects=list(zip(report.suspects, map(place, rows), cells.to_numpy(), strict=True)),
    )
    # A cell may hold half of a surrogate pair, which UTF-8 cannot encode.
    write_text(Path(path).expanduser(), page.encode(errors="replace").decode())
