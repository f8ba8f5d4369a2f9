"""What `fit` and `evaluate` do with `--report`."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from cll_jax._base.errors import InputError
from cll_jax.classifier.page import write_report
from cll_jax.classifier.report import Report
from cll_jax.cli.shared import own_data, tables
from cll_jax.cli.shared.flags import Values
from cll_jax.inputs.columns import Column
from cll_jax.tables import Table


def check_path(values: Values) -> Path | None:
    """The file of `--report`, if one is asked for and can be written."""
    path = values["report"]
    if not path:
        return None
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--report must name an .html file, not {path}.")
    return tables.check_output(path, values.get("out"), *own_data.input_files(values))


def write(
    path: Path, report: Report, table: Table, frame: pd.DataFrame, columns: Sequence[Column] = ()
) -> None:
    """Writes the report's page, which names each row by its line in DATA."""
    write_report(
        path,
        report,
        frame,
        title=f"Report on {table.path.name}",
        columns=columns,
        place=lambda row: table.style.row_name(frame.index[row]),
    )
