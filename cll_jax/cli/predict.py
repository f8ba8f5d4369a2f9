"""`cll-jax predict`: a table with a class and probabilities added to each row.

It holds one chunk of rows at a time. It uses the fitted model without the estimator around it,
since importing scikit-learn would take longer than most predictions do.
"""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

from cll_jax._base import checks
from cll_jax._base.notices import counted
from cll_jax.classifier.model_file import read_model
from cll_jax.cli.shared import console, own_data, runtime
from cll_jax.cli.shared.flags import Values
from cll_jax.labels.reader import LabelReader
from cll_jax.serving.predictions import check_pictures, without_empty_rows, write_predictions
from cll_jax.tables import Table, table_format
from cll_jax.tables.names import as_text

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

    with console.progress() as update:

        def predict(chunk: pd.DataFrame) -> np.ndarray:
            labels = None if reader is None else reader.read_chunk(chunk)
            return model.predict_proba(chunk, labels, on_embedding=update)

        check_pictures(model.columns, table, update)
        counts = write_predictions(out, table, model.classes, predict, threshold)
    rows = counted(int(counts.sum()), "row")
    print(console.printable(f"Wrote {rows} to {out}: {_tally(model.classes, counts[:-1])}."))
    if threshold is not None:
        print(f"Below a confidence of {threshold:g}, and so left empty: {counts[-1]:,} of {rows}.")


def _filled(table: Table) -> Callable[[], Iterator[pd.DataFrame]]:
    return lambda: map(without_empty_rows, table.chunks())


def _tally(classes: np.ndarray, counts: np.ndarray) -> str:
    """How often the commonest classes were predicted."""
    commonest = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    parts = [f"{counts[index]:,} {as_text(classes[index])}" for index in commonest[:_CLASSES_SHOWN]]
    if len(commonest) > _CLASSES_SHOWN:
        parts.append("...")
    return ", ".join(parts) or "none"
