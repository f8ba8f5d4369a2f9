"""The flags of `cll-jax ask`."""

from cll_jax.cli.shared.flags import Flags
from cll_jax.cli.usage.questions import add_questioner_flags

DEFAULT_QUESTIONS = 250


def flags() -> Flags:
    flags = Flags(
        "cll-jax ask DATA --classes=a,b,c [flags]",
        "Writes a sheet of questions, each of which asks whether one row is of one class. Fill in\n"
        "`answer` with yes, no or the right class. Then give the sheet to `fit --answers`, or to\n"
        "`ask --answers` for another round. In Python, this is `cll_jax.Questioner`.",
        ["data"],
    )
    flags.add(
        "choose",
        "informative picks the questions that teach most, audit asks random rows about their "
        "predicted class, and random asks them about random classes. Default: informative if "
        "there are labels, a model, or texts to compare with the classes' names; otherwise random.",
    )
    flags.add(
        "questions",
        f"How many to ask. Default: {DEFAULT_QUESTIONS}, or one for each row of a first random "
        "sheet.",
        kind=int,
    )
    flags.add(
        "out",
        "A .csv, .tsv, .xlsx, .parquet or .jsonl file; never one that holds answers.",
        "questions.csv",
    )
    flags.add("rows", "The rows of a first random sheet, in place of --questions.", kind=int)
    flags.add("per_row", "Its questions for each row, about different classes.", 1, int)
    add_questioner_flags(flags)
    return flags
