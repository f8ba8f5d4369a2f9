"""What `fit` and `evaluate` do with their report: print it, and write the page of `--report`."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from cll_jax._base.errors import InputError
from cll_jax.classifier.page import write_report
from cll_jax.classifier.report import AUDIT_COMMANDS, Report
from cll_jax.cli.shared import console, own_data, tables
from cll_jax.cli.shared.flags import Values
from cll_jax.cli.shared.next_command import audit_flags, written
from cll_jax.inputs.columns import Column
from cll_jax.tables import Table


def as_printed(report: Report, values: Values, model_file: str | Path) -> str:
    """The report, with this call's own files and flags in the commands that it suggests."""
    names = {"DATA": shlex.quote(values["data"]), "MODEL": shlex.quote(str(model_file))}
    text, flags = str(report), written(audit_flags(values))
    for command in AUDIT_COMMANDS:
        filled_in = re.sub("DATA|MODEL", lambda word: names[word[0]], command)
        text = text.replace(command, " ".join([filled_in, *flags]))
    return console.printable(text)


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
