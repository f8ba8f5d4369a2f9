"""The flags of `cll-jax ask`."""

from cll_jax.cli.shared.flags import Flags
from cll_jax.cli.usage.groups import add_reading_flags


def flags() -> Flags:
    flags = Flags(
        "cll-jax ask DATA --classes=a,b,c [flags]",
        "Writes a sheet that asks of each row whether it is one class, picked at random. Fill in\n"
        "`answer` with yes or no, and give the sheet to `fit --answers`.",
        ["data"],
    )
    flags.add_list("classes", "All the classes, as a,b,c.")
    flags.add(
        "out",
        "A .csv, .tsv, .xlsx, .parquet or .jsonl file; never one that holds answers.",
        "questions.csv",
    )
    flags.add("id_column", "The column that names each row. Default: id, or else row numbers.")
    flags.add_list("show", "Columns to copy to the sheet for whoever answers, as a,b.")
    flags.add("rows", "Ask about only so many rows, picked at random. Default: all.", kind=int)
    flags.add("per_row", "Questions for each row, about different classes.", 1, int)
    flags.add("seed", "Decides the rows and classes; change it for a second round.", 0, int)
    add_reading_flags(flags)
    return flags
