"""`cll-jax predict`: a table with a class and probabilities added to each row.

It holds one chunk of rows at a time. It uses the fitted model without the estimator around it,
since importing scikit-learn would take longer than most predictions do.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pandas as pd

from cll_jax._base import checks
from cll_jax._base.notices import OnProgress, counted, warn
from cll_jax.classifier.model_file import read_model
from cll_jax.cli.shared import console, own_data, runtime
from cll_jax.cli.shared.flags import Values
from cll_jax.inputs.columns import Column
from cll_jax.inputs.encoders.pictures import find_pictures
from cll_jax.labels.reader import LabelReader
from cll_jax.tables import Table, table_format, write_table
from cll_jax.tables.names import as_text, unused_name

_DECIMALS = 6
_CLASSES_SHOWN = 12


def main(values: Values) -> None:
    threshold = values["min_confidence"]
    if threshold is not None:
        threshold = checks.CHANCE("min_confidence", threshold)
    table_format(values["out"])
    out = own_data.check_output(values["out"], *own_data.input_files(values))
    runtime.start_jax()
    model, _ = read_model(
        values["model_file"], values["model"], values["encoder"], values["method"]
    )
    table = own_data.open_table_for_model(values, model.columns, keeps_empty_rows=True)
    reader = None
    if own_data.has_labels(values):
        arguments = own_data.label_arguments(values)
        reader = LabelReader(
            table.columns, table.style, _filled(table), classes=model.classes, **arguments
        )
        reader.count_lost(may_be_all=True)

    classes = np.array([as_text(name) for name in model.classes.tolist()], object)
    added = _added_columns(table, classes, has_confidence=threshold is not None)
    prediction_column, probability_columns = added[0], added[-len(classes) :]
    # The last count is that of the rows below the threshold, whose prediction is empty.
    counts, predictions = np.zeros(len(classes) + 1, int), np.array([*classes, None])

    def predicted_chunks(update: OnProgress) -> Iterator[pd.DataFrame]:
        for whole in table.chunks():
            if not len(chunk := _without_empty_rows(whole)):
                yield whole.reindex(columns=[*whole, *added])
                continue
            labels = None if reader is None else reader.read_chunk(chunk)
            probabilities = model.predict_proba(chunk, labels, on_embedding=update)
            likeliest, rounded = probabilities.argmax(1), probabilities.round(_DECIMALS)
            result = pd.DataFrame(rounded, chunk.index, probability_columns)
            if threshold is not None:
                result.insert(0, added[1], rounded.max(1))
                likeliest[rounded.max(1) < threshold] = len(classes)
            np.add.at(counts, likeliest, 1)
            result.insert(0, prediction_column, predictions[likeliest])
            yield pd.concat([whole, result.reindex(whole.index)], axis=1)

    with console.progress() as update:
        _check_pictures(model.columns, table, update)
        write_table(out, [*table.columns, *added], predicted_chunks(update), like=table)
    if prediction_column != "prediction":
        warn(
            f"{table.path} has a column 'prediction' already, so the new one is "
            f"{prediction_column!r}."
        )
    rows = counted(int(counts.sum()), "row")
    print(console.printable(f"Wrote {rows} to {out}: {_tally(classes, counts[:-1])}."))
    if threshold is not None:
        print(f"Below a confidence of {threshold:g}, and so left empty: {counts[-1]:,} of {rows}.")


def _without_empty_rows(chunk: pd.DataFrame) -> pd.DataFrame:
    """An empty row gets no prediction, but stays in the output to keep the others in place."""
    is_empty = np.ones(len(chunk), bool)
    for _, cells in chunk.items():
        is_empty[is_empty] = cells[is_empty].astype("string").fillna("").str.strip() == ""
        if not is_empty.any():
            return chunk
    return chunk[~is_empty]


def _filled(table: Table) -> Callable[[], Iterator[pd.DataFrame]]:
    return lambda: map(_without_empty_rows, table.chunks())


def _added_columns(table: Table, classes: np.ndarray, has_confidence: bool) -> list[str]:
    """The names of the new columns, unlike any of the table's. The probabilities come last."""
    added: list[str] = []
    first = ["prediction", "confidence"] if has_confidence else ["prediction"]
    for name in (*first, *(f"p_{name}" for name in classes)):
        added.append(unused_name(name, [*table.columns, *added]))
    return added


def _check_pictures(columns: Sequence[Column], table: Table, update: OnProgress) -> None:
    """Finds the bad files of a table of several chunks before the first chunk is embedded."""
    names = table.header.require(column.name for column in columns if column.kind == "image")
    chunks = [chunk[names] for chunk in table.chunks()] if names else []
    if len(chunks) > 1:
        find_pictures([cells for _, cells in pd.concat(chunks).items()], table.style, update)


def _tally(classes: np.ndarray, counts: np.ndarray) -> str:
    """How often the commonest classes were predicted."""
    commonest = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    parts = [f"{counts[index]:,} {classes[index]}" for index in commonest[:_CLASSES_SHOWN]]
    if len(commonest) > _CLASSES_SHOWN:
        parts.append("...")
    return ", ".join(parts) or "none"
