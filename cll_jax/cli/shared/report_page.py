"""What `fit` and `evaluate` do with their report: print it, and write the page of `--report`."""

import re
import shlex
from collections.abc import Hashable, Iterable, Sequence
from pathlib import Path

import pandas as pd

from cll_jax._base.errors import InputError
from cll_jax.classifier.page import MOST_CELLS_OF_A_ROW, write_report
from cll_jax.classifier.report import AUDIT_COMMANDS, Report
from cll_jax.cli.shared import console, own_data
from cll_jax.cli.shared.flags import Values, audit_flags, written
from cll_jax.inputs.column_kinds import header_of
from cll_jax.inputs.columns import Column
from cll_jax.labels.ids import find_id_column
from cll_jax.tables import Table


def as_printed(
    report: Report, values: Values, model_file: str | Path, all_classes: bool = False
) -> str:
    """The report, with this call's own files and flags in the commands that it suggests."""
    text = report._as_text(len(report.classes)) if all_classes else str(report)
    for blank, command in zip(AUDIT_COMMANDS, _audit_commands(values, model_file), strict=True):
        text = text.replace(blank, command)
    return console.printable(text)


def _audit_commands(values: Values, model_file: str | Path) -> list[str]:
    names = {"DATA": shlex.quote(values["data"]), "MODEL": shlex.quote(str(model_file))}
    filled_in = (re.sub("DATA|MODEL", lambda word: names[word[0]], c) for c in AUDIT_COMMANDS)
    return [" ".join([command, *written(audit_flags(values))]) for command in filled_in]


def check_path(values: Values) -> Path | None:
    """The file of `--report`, if one is asked for and can be written."""
    path = values["report"]
    if not path:
        return None
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--report must name an .html file, not {path}.")
    return own_data.check_output(path, values.get("out"), *own_data.input_files(values))


def shown_cells(frame: pd.DataFrame, values: Values, inputs: Iterable[Hashable]) -> pd.DataFrame:
    """The only cells that the page may show: the ids, those of these inputs, and the labels."""
    header = header_of(frame)
    labels = [values[flag] for flag in own_data.LABEL_COLUMN_FLAGS if values[flag]]
    names = [
        find_id_column(header, values["id_column"] or None),
        *header.require([*inputs, *labels]),
    ]
    return frame[[name for name in frame if name in names][:MOST_CELLS_OF_A_ROW]].copy()


def write(
    values: Values,
    model_file: str | Path,
    report: Report,
    table: Table,
    cells: pd.DataFrame,
    columns: Sequence[Column] = (),
) -> None:
    """Writes the report's page, which names each row by its line in DATA."""
    write_report(
        values["report"],
        report,
        cells,
        title=f"Report on {table.path.name}",
        columns=columns,
        place=lambda row: table.style.row_name(cells.index[row]),
        commands=_audit_commands(values, model_file),
    )
