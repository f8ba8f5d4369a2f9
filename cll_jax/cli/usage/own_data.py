"""Groups of flags that `fit`, `predict` and `evaluate` share. `shared.own_data` acts on them."""

from cll_jax.cli.shared.flags import Flags


def add_label_flags(flags: Flags, weights: bool = True) -> None:
    """Adds the flags that say where DATA's labels are. Each is an argument of `read_labels`."""
    flags.add(
        "not_column",
        'The column of classes that a row is not. A cell is empty, or holds a, a|b, ["a", "b"] or '
        '{"choices": ["a", "b"]}.',
    )
    flags.add("known_column", "The column of true classes, which is empty where none is known.")
    flags.add_list(
        "answers",
        "Sheets of yes/no answers, as a.csv,b.csv or by repeating the flag. Each has the columns "
        "id, class (or label) and answer, as `ask` writes them, and may have annotator.",
        files=True,
    )
    flags.add(
        "id_column",
        "The column that the sheets' ids refer to. Default: id, or else the rows' numbers.",
    )
    if weights:
        flags.add("weight_column", "The column of the rows' weights; 0 leaves a row out.")


def add_model_flags(flags: Flags) -> None:
    """Adds the flags that complete a model file, which holds no code and no encoder."""
    flags.add("model", "module:Class, if the model was fitted with a network of your own.")
    flags.add_list("encoder", "The folders of the model's encoders, if they moved.", files=True)


def add_report_flag(flags: Flags) -> None:
    """Adds the flag for the report as a page."""
    flags.add(
        "report",
        "An .html file for the full report, with the label counts, the estimated matrix and the "
        "labels that are most likely to be wrong.",
    )
