"""`cll-jax ask`: a sheet of yes/no questions about random classes, which makes labels uniform."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from cll_jax._base.errors import InputError
from cll_jax._base.limits import check_limit
from cll_jax._base.notices import counted
from cll_jax.cli.shared import tables
from cll_jax.cli.shared.flags import Flags
from cll_jax.labels import answers
from cll_jax.labels.vocabulary import Vocabulary
from cll_jax.tables import table_format, write_table


@tables.showing_warnings()
def main(arguments: Sequence[str]) -> None:
    flags = Flags(
        "cll-jax ask DATA --classes=a,b,c [flags]",
        "Writes a sheet that asks of each row whether it is one class, picked at random. Fill in\n"
        "`answer` with yes or no, and give the sheet to `fit --answers`.",
        ["data"],
    )
    flags.add("classes", "All the classes, as a,b,c.")
    flags.add("out", "A .csv, .tsv, .xlsx, .parquet or .jsonl file.", "questions.csv")
    flags.add("id_column", "The column that names each row. Default: id, or else row numbers.")
    flags.add("show", "Columns to copy to the sheet for whoever answers, as a,b.")
    flags.add("rows", "Ask about only so many rows, picked at random.", kind=int)
    flags.add("per_row", "Questions for each row, about different classes.", 1, int)
    flags.add("seed", "Decides the rows and classes; change it for a second round.", 0, int)
    tables.add_reading_flags(flags)
    values = flags.parse(arguments)
    classes = Vocabulary(tables.comma_list(tables.required(values, "classes", "a,b,c"))).classes
    per_row, shown = values["per_row"], tables.comma_list(values["show"])
    if not 1 <= per_row <= len(classes):
        raise InputError(f"--per_row must be from 1 to {len(classes)}, got {per_row}.")
    if values["seed"] < 0 or (values["rows"] is not None and values["rows"] < 1):
        raise InputError("--rows must be at least 1, and --seed at least 0.")
    table_format(values["out"])
    out = tables.check_output(values["out"], values["data"])

    table = tables.open_table(values, [values["id_column"], *shown])
    id_column = table.header.find("id")
    if values["id_column"]:
        (id_column,) = table.header.require([values["id_column"]])
    shown, frame = table.header.require(shown), table.read()
    ids = answers.row_ids(frame, id_column)
    answers.check_distinct(ids, frame, table)

    generator = np.random.default_rng(values["seed"])
    rows = np.sort(generator.permutation(len(frame))[: values["rows"]])
    check_limit("rows × classes", len(rows) * len(classes))
    orders = generator.permuted(np.tile(np.arange(len(classes)), (len(rows), 1)), axis=1)
    rows, asked = np.repeat(rows, per_row), classes[orders[:, :per_row].ravel()]
    sheet = pd.DataFrame({"id": np.array(ids, object)[rows], "class": asked, "answer": None})
    for name in shown:
        sheet[tables.unused_name(name, sheet.columns)] = frame[name].to_numpy(object)[rows]
    write_table(out, list(sheet.columns), [sheet], like=table, own=answers.COLUMNS)

    print(
        f"Wrote {counted(len(sheet), 'question')} to {out}. Fill in `answer` with yes or no, then:"
    )
    flag = f" --id_column={_quoted(id_column)}" if values["id_column"] else ""
    print(f"  cll-jax fit {_quoted(table.path)} --answers={_quoted(out)}{flag}")
    if id_column is None:
        print(f"The ids are row numbers, so do not sort {table.path} or remove rows until then.")


def _quoted(value: object) -> str:
    text = tables.printable(value)
    return f'"{text}"' if " " in text else text
