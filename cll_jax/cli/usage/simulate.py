"""The flags of `cll-jax simulate`."""

from cll_jax.cli.shared.flags import Flags
from cll_jax.cli.usage.groups import add_reading_flags


def flags() -> Flags:
    command = Flags(
        "cll-jax simulate DATA --label_column=COLUMN [flags]",
        "Swaps a table's true labels for simulated complementary ones, to try `fit` before\n"
        "collecting any. In Python, this is `cll_jax.simulate_labels`.",
        ["data"],
    )
    command.add(
        "label_column",
        "The column of true classes, which is not written. A row without a class gets no label.",
    )
    command.add("out", "A .csv, .tsv, .parquet, .xlsx or .jsonl file.", "marked.csv")
    command.add("not_column", "The name of the new column.", "not")
    command.add("noise_rate", "The chance that a label is swapped for another class.", 0.0, float)
    command.add("per_row", "How many different labels each row gets.", 1, int)
    command.add(
        "transition",
        "uniform, or for biased labels random or a FILE.csv whose row i holds P(label | class i).",
        "uniform",
    )
    command.add("seed", "Decides the labels.", 0, int)
    add_reading_flags(command)
    return command
