"""The flags of `cll-jax fit`."""

from cll_jax.cli.shared.flags import Flags
from cll_jax.cli.usage.groups import add_reading_flags
from cll_jax.cli.usage.own_data import (
    add_class_flags,
    add_input_flags,
    add_label_flags,
    add_report_flag,
)


def flags() -> Flags:
    flags = Flags(
        "cll-jax fit DATA [--not_column=COLUMN] [--answers=FILE] [flags]",
        "Trains a classifier on a CSV, TSV, Parquet, Excel or JSON table, from any mix of classes\n"
        "ruled out, answers, suggestions, rules and candidates. It says how it read each column\n"
        "and how far to trust the result, and writes a model file.",
        ["data"],
    )
    add_label_flags(flags)
    flags.add("out", "The model file.", "model.cll")
    add_report_flag(flags)
    _add_parameters(flags)
    add_reading_flags(flags)
    return flags


def _add_parameters(flags: Flags) -> None:
    """Adds a flag for each parameter of `ComplementaryClassifier`, with the same default."""
    add_class_flags(flags)
    add_input_flags(flags)
    flags.add(
        "transition",
        "A CSV file of P(label | class) with a row for each class, if you know how the labels of "
        "--not_column are biased. Default: uniform.",
    )
    flags.add_list("class_shares", "Each class's share if it is known, as a=0.7,b=0.3 or in order.")
    flags.add("method", "auto, or any method of `cll-jax run`.", "auto")
    flags.add_list("hyperparameters", "Values for a Method of your own, such as tau=0.5,alpha=1.")
    flags.add(
        "effort",
        "normal, or high: trains a convolutional network on the pixels of --image_column, with no "
        "encoder. That takes minutes to hours, and resumes if it is stopped. Default: normal.",
    )
    flags.add("loss", "The base loss of a method other than auto.")
    flags.add("model", "The network: linear, mlp or module:Class. Default: chosen.")
    flags.add("epochs", "Passes over the rows. Default: chosen.", kind=int)
    flags.add("batch_size", "Rows in a step. Default: chosen.", kind=int)
    flags.add("learning_rate", "The first rate. Default: chosen.", kind=float)
    flags.add("weight_decay", "The L2 penalty; auto chooses it from held-out labels.", kind=float)
    flags.add("optimizer", "As for `cll-jax run`, with a method other than auto. Default: adam.")
    flags.add("schedule", "As for `cll-jax run`, with a method other than auto. Default: constant.")
    flags.add("precision", "float32, or bfloat16 products with a method other than auto.")
    flags.add("folds", "The folds that give the report its held-out labels, 2 to 20.", 5, int)
    flags.add("random_state", "Decides the folds, the initialisation and the batches.", 0, int)
