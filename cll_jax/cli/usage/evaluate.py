"""The flags of `cll-jax evaluate`."""

from cll_jax.cli.shared.flags import Flags
from cll_jax.cli.usage.groups import add_reading_flags
from cll_jax.cli.usage.own_data import add_label_flags, add_model_flags, add_report_flag


def flags() -> Flags:
    flags = Flags(
        "cll-jax evaluate MODEL_FILE DATA [--label_column=COLUMN] [--answers=FILE] [flags]",
        "Judges a model by labels that it was not trained on: true ones, classes ruled out, or\n"
        "answers to random questions and audits. True ones also give each class's recall and\n"
        "precision.",
        ["model_file", "data"],
    )
    flags.add("label_column", "The column of true classes; the same as --known_column.")
    add_label_flags(flags)
    add_report_flag(flags)
    add_model_flags(flags)
    add_reading_flags(flags)
    return flags
