"""The flags of `cll-jax predict`."""

from cll_jax.cli.shared.flags import Flags
from cll_jax.cli.usage.groups import add_reading_flags
from cll_jax.cli.usage.own_data import add_label_flags, add_model_flags


def flags() -> Flags:
    flags = Flags(
        "cll-jax predict MODEL_FILE DATA [flags]",
        "Writes DATA's rows in order, with `prediction` and a probability `p_CLASS` for each\n"
        "class. Given the rows' labels, it weighs them in, as far as training found them\n"
        "reliable.",
        ["model_file", "data"],
    )
    flags.add("out", "A .csv, .tsv, .parquet, .xlsx or .jsonl file.", "predictions.csv")
    flags.add(
        "min_confidence",
        "Adds `confidence`, the largest probability, and leaves `prediction` empty where that is "
        "below this number.",
        kind=float,
    )
    add_label_flags(flags, weights=False)
    add_model_flags(flags)
    add_reading_flags(flags)
    return flags
