"""The flags of `cll-jax simulate`."""

from cll_jax.cli.shared.flags import Flags
from cll_jax.cli.usage.groups import add_reading_flags
from cll_jax.cli.usage.own_data import add_input_flags


def flags() -> Flags:
    command = Flags(
        "cll-jax simulate DATA --label_column=COLUMN [flags]",
        "Swaps a table's true labels for simulated weaker ones, to try `fit` before collecting\n"
        "any, and prints the command for that. In Python, this is `cll_jax.simulate_labels`.",
        ["data"],
    )
    command.add(
        "label_column",
        "The column of true classes, which is not written. A row without a class gets no label.",
    )
    command.add_list(
        "kind", "Any of not, answers, suggestions, rules and candidates, as a,b. Default: not."
    )
    command.add(
        "out",
        "A .csv, .tsv, .parquet, .xlsx or .jsonl file. Answers and suggestions go beside it, as "
        "marked_answers.csv and marked_suggestions.csv.",
        "marked.csv",
    )
    command.add("not_column", "The name of the new column of the kind not.", "not")
    _add_settings(command)
    _add_rounds(command)
    command.add("id_column", "The column that names the rows on a sheet. Default: id, or numbers.")
    add_input_flags(command)
    add_reading_flags(command)
    return command


def _add_rounds(command: Flags) -> None:
    """Adds the flags of `simulate_questions`."""
    command.add(
        "questions",
        "Play rounds of so many chosen questions in all, and plot the accuracy beside that of "
        "random questions and of full labels. In Python, this is `cll_jax.simulate_questions`.",
        kind=int,
    )
    command.add("per_round", "The questions of one round. Default: a tenth of all.", kind=int)
    command.add("plot", "The .png, .pdf or .svg file of those rounds.", "questions.png")
    command.add("class_descriptions", "A table with the columns class and description, as for fit.")


def _add_settings(command: Flags) -> None:
    """Adds a flag for each field of `simulation.settings.Settings`, with the same default."""
    command.add(
        "noise_rate",
        "The chance that a label is swapped for another class, that an answer or a reaction is "
        "flipped, or that the candidates miss the true class. A rule rules out further classes up "
        "to this share of mistakes.",
        0.0,
        float,
    )
    command.add(
        "coverage",
        "The share of the rows that get a label. Default: 1, and 0.15 for each rule.",
        kind=float,
    )
    command.add(
        "per_row",
        "How many labels or questions a row gets, or candidates beside its class.",
        1,
        int,
    )
    command.add(
        "transition",
        "uniform, or for biased labels random or a FILE.csv whose row i holds P(label | class i).",
        "uniform",
    )
    command.add_list(
        "annotators",
        "Each annotator's share of flipped answers, as 0.05,0.1,0.5. Default: one, at noise_rate.",
    )
    command.add("accept_rate", "The share of right suggestions that get a reaction.", 1.0, float)
    command.add("reject_rate", "The share of wrong suggestions that get a reaction.", 1.0, float)
    command.add("num_rules", "How many rules there are.", 10, int)
    command.add("seed", "Decides the labels.", 0, int)
