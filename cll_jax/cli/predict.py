"""`cll-jax predict`: a table with a class and probabilities added to each row."""

import collections
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from cll_jax._base.errors import InputError
from cll_jax._base.notices import counted, warn
from cll_jax._base.progress import Progress
from cll_jax.classifier.estimator import ComplementaryClassifier, load
from cll_jax.cli.shared import console, marked, runtime, tables
from cll_jax.cli.shared.flags import Flags
from cll_jax.inputs.encoders.picture_files import find_pictures
from cll_jax.tables import Table, table_format, write_table
from cll_jax.tables.names import as_text

_DECIMALS = 6
_CLASSES_SHOWN = 12


@tables.showing_warnings()
def main(arguments: Sequence[str]) -> None:
    flags = Flags(
        "cll-jax predict MODEL_FILE DATA [flags]",
        "Writes DATA's rows with `prediction` and a probability for each class. Given the rows'\n"
        "labels, it predicts only classes that they leave open.",
        ["model_file", "data"],
    )
    flags.add("out", "A .csv, .tsv, .parquet, .xlsx or .jsonl file.", "predictions.csv")
    marked.add_label_flags(flags, weights=False)
    add_model_flags(flags)
    values = flags.parse(arguments)
    table_format(values["out"])
    out = tables.check_output(
        values["out"], values["model_file"], values["data"], values["answers"]
    )
    classifier, table = open_model_and_table(values)
    labels = marked.LabelSource(table, values) if marked.has_labels(values) else None

    names = np.array([as_text(name) for name in classifier.classes_.tolist()], object)
    columns = list(table.columns)
    for name in ("prediction", *(f"p_{name}" for name in names)):
        columns.append(tables.unused_name(name, columns))
    added, counts = columns[len(table.columns) :], collections.Counter[str]()

    def predicted(update: Progress) -> Iterator[pd.DataFrame]:
        for frame in table.chunks():
            marks = labels and labels.marks(frame, classifier.classes_, counts.total())
            probabilities = classifier.predict_proba(frame, marks, on_embedding=update)
            result = pd.DataFrame(probabilities.round(_DECIMALS), frame.index, added[1:])
            result.insert(0, added[0], names[probabilities.argmax(1)])
            counts.update(result[added[0]].tolist())
            yield pd.concat([frame, result], axis=1)

    with console.progress() as update:
        _check_pictures(classifier, table, update)
        write_table(out, columns, predicted(update), like=table)
    if added[0] != "prediction":
        warn(f"{table.path} has a column 'prediction' already, so the new one is {added[0]!r}.")
    if labels and labels.matched_no_answer:
        warn(f"No id in {values['answers']} is one of {table.path}, so no answer was used.")
    tally = ", ".join(f"{n:,} {name}" for name, n in counts.most_common(_CLASSES_SHOWN))
    tally += ", ..." if len(counts) > _CLASSES_SHOWN else ""
    print(tables.printable(f"Wrote {counted(counts.total(), 'row')} to {out}: {tally or 'none'}."))


def _check_pictures(classifier: ComplementaryClassifier, table: Table, update: Progress) -> None:
    """Finds the bad files of a table of several chunks before the first chunk is embedded."""
    names = table.header.require(c.name for c in classifier.columns_ if c.kind == "image")
    if names and len(chunks := [frame[names] for frame in table.chunks()]) > 1:
        find_pictures([cells for _, cells in pd.concat(chunks).items()], table.style, update)


def add_model_flags(flags: Flags) -> None:
    flags.add("model", "module:Class, if the model was fitted with a network of your own.")
    flags.add("encoder", "The folder of the model's encoder, if that has moved.")
    tables.add_reading_flags(flags)


def open_model_and_table(values: tables.Values) -> tuple[ComplementaryClassifier, Table]:
    """Loads the model, and opens DATA if it has the columns that the model reads."""
    runtime.start_jax()
    classifier = load(values["model_file"], values["model"], values["encoder"])
    needed = [column.name for column in classifier.columns_ if column.kind != "left out"]
    if not needed:
        raise InputError(
            f"{values['model_file']} was fitted on an array, so it has no column names to match. "
            "Fit it on a DataFrame, or predict in Python."
        )
    table = tables.open_table(values, [*needed, *marked.named_columns(values)])
    table.header.require(needed)
    return classifier, table
