"""A table with a class and probabilities added to each row, written a chunk at a time."""

import os
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pandas as pd

from cll_jax._base.errors import InputError
from cll_jax._base.notices import OnProgress, warn
from cll_jax.inputs.columns import Column
from cll_jax.inputs.encoders.pictures import find_pictures
from cll_jax.tables import Table, write_table
from cll_jax.tables.names import as_text, unused_name

_DECIMALS = 6


def needed_columns(columns: Sequence[Column], model: object) -> list[str]:
    """The names of the columns that a model reads."""
    needed = [column.name for column in columns if column.kind != "left out"]
    if not needed:
        raise InputError(
            f"{model} was fitted on an array, so it has no column names to match. "
            "Fit it on a DataFrame, or predict in Python."
        )
    return needed


def write_predictions(
    out: str | os.PathLike[str],
    table: Table,
    classes: np.ndarray,
    predict: Callable[[pd.DataFrame], np.ndarray],
    threshold: float | None,
) -> np.ndarray:
    """Writes the rows with the `[m, K]` probabilities that `predict` gives each chunk.

    Returns:
        How often each class was predicted, and last how many rows were below the `threshold` of
        confidence, and so got no prediction.
    """
    names = np.array([as_text(name) for name in classes.tolist()], object)
    added = _added_columns(table, names, has_confidence=threshold is not None)
    counts, predictions = np.zeros(len(names) + 1, int), np.array([*names, None])

    def predicted_chunks() -> Iterator[pd.DataFrame]:
        for whole in table.chunks():
            if not len(chunk := without_empty_rows(whole)):
                yield whole.reindex(columns=[*whole, *added])
                continue
            probabilities = predict(chunk)
            likeliest, rounded = probabilities.argmax(1), probabilities.round(_DECIMALS)
            result = pd.DataFrame(rounded, chunk.index, added[-len(names) :])
            if threshold is not None:
                result.insert(0, added[1], rounded.max(1))
                likeliest[rounded.max(1) < threshold] = len(names)
            np.add.at(counts, likeliest, 1)
            result.insert(0, added[0], predictions[likeliest])
            yield pd.concat([whole, result.reindex(whole.index)], axis=1)

    write_table(out, [*table.columns, *added], predicted_chunks(), like=table)
    if added[0] != "prediction":
        warn(f"{table.path} has a column 'prediction' already, so the new one is {added[0]!r}.")
    return counts


def without_empty_rows(chunk: pd.DataFrame) -> pd.DataFrame:
    """An empty row gets no prediction, but stays in the output to keep the others in place."""
    is_empty = np.ones(len(chunk), bool)
    for _, cells in chunk.items():
        is_empty[is_empty] = cells[is_empty].astype("string").fillna("").str.strip() == ""
        if not is_empty.any():
            return chunk
    return chunk[~is_empty]


def _added_columns(table: Table, classes: np.ndarray, has_confidence: bool) -> list[str]:
    """The names of the new columns, unlike any of the table's. The probabilities come last."""
    added: list[str] = []
    first = ["prediction", "confidence"] if has_confidence else ["prediction"]
    for name in (*first, *(f"p_{name}" for name in classes)):
        added.append(unused_name(name, [*table.columns, *added]))
    return added


def check_pictures(columns: Sequence[Column], table: Table, update: OnProgress) -> None:
    """Finds the bad files of a table of several chunks before the first chunk is embedded."""
    names = table.header.require(column.name for column in columns if column.kind == "image")
    chunks = [chunk[names] for chunk in table.chunks()] if names else []
    if len(chunks) > 1:
        find_pictures([cells for _, cells in pd.concat(chunks).items()], table.style, update)
