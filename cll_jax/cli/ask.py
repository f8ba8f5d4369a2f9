"""`cll-jax ask`: writes a sheet of yes/no questions, and prints the command that learns from it."""

import collections
import csv
import io
import shlex
import warnings
from collections.abc import Collection, Iterable

import pandas as pd

from cll_jax._base.errors import InputError
from cll_jax._base.notices import counted
from cll_jax.cli.shared import console, tables
from cll_jax.cli.shared.flags import Values
from cll_jax.inputs.column_guessing import fit_column, suggested_flag
from cll_jax.labels import sheets
from cll_jax.labels.ids import find_id_column
from cll_jax.questions.making import make_questions
from cll_jax.tables import table_format, write_table
from cll_jax.tables.cells import style_of

_FLAGS_THAT_FIT_NEEDS_TOO = ("id_column", "sheet", "encoding", "decimal", "date_order")


def main(values: Values) -> None:
    classes = tables.required(values, "classes", "a,b,c")
    table_format(values["out"])
    out = tables.check_output(values["out"], values["data"])
    table = tables.open_table(values, [values["id_column"], *(values["show"] or ())])
    id_column = find_id_column(table.header, values["id_column"] or None)
    shown, frame = table.header.require(values["show"] or ()), table.read()
    sheet = make_questions(
        frame,
        classes,
        id_column=id_column,
        show=shown,
        rows=values["rows"],
        per_row=values["per_row"],
        seed=values["seed"],
    )
    write_table(out, list(sheet.columns), [sheet], like=table, own=sheets.COLUMNS)

    fit_flags = {"answers": str(out)}
    if sheet["class"].nunique() < len(classes):
        fit_flags["classes"] = _comma_list(classes)
    inputs = frame.drop(columns=[] if id_column is None else [id_column])
    fit_flags |= _embedding_flags(inputs, shown)
    fit_flags |= {name: values[name] for name in _FLAGS_THAT_FIT_NEEDS_TOO if values[name]}
    flags = " ".join(f"--{name}={shlex.quote(value)}" for name, value in fit_flags.items())

    questions = counted(len(sheet), "question")
    print(f"Wrote {questions} to {out}. Fill in `answer` with yes or no, then:")
    print(console.printable(f"  cll-jax fit {shlex.quote(str(table.path))} {flags}"))
    if id_column is None:
        print(f"The ids are row numbers, so do not sort {table.path} or remove rows until then.")


def _embedding_flags(inputs: pd.DataFrame, shown: Collection[str]) -> dict[str, str]:
    """The flags that make `fit` read the texts and pictures that people were shown.

    It reads those only when told to. If it would have no input at all, it is told of every such
    column, and takes whatever else was shown for text.
    """
    flag_of = {name: suggested_flag(inputs[name]) for name in inputs if name in shown}
    if not any(flag_of.values()) and not any(_is_usable(inputs[name]) for name in inputs):
        flag_of = {
            name: suggested_flag(inputs[name]) or ("text_column" if name in shown else None)
            for name in inputs
        }
    columns = collections.defaultdict(list)
    for name, flag in flag_of.items():
        if flag is not None:
            columns[flag].append(name)
    return {flag: _comma_list(names) for flag, names in columns.items()}


def _is_usable(cells: pd.Series) -> bool:
    """Whether `fit` takes the column for an input. Any fault in its cells is for `fit` to name."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return fit_column(cells, style_of(cells)).kind != "left out"
    except InputError:
        return True


def _comma_list(items: Iterable[object]) -> str:
    """The value of a list flag, with quotes around any item that holds a comma."""
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(items)
    return line.getvalue()
