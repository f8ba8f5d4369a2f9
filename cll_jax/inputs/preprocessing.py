"""The way in: checking what the user gave as X, and fitting the preprocessor that suits it."""

import dataclasses
import os
from collections.abc import Iterable
from typing import TypeAlias

import numpy as np
import pandas as pd

from cll_jax._base.errors import InputError
from cll_jax._base.notices import OnProgress, listed, quietly, warn
from cll_jax.inputs.arrays import ArrayPreprocessor, Inputs, checked_array
from cll_jax.inputs.column_guessing import holds_free_text
from cll_jax.inputs.column_kinds import ColumnKinds
from cll_jax.inputs.embedded import EmbeddingPreprocessor
from cll_jax.inputs.encoders.choice import EncoderNames, encoder_names
from cll_jax.inputs.encoders.pictures import unreadable_pictures
from cll_jax.inputs.frames import TablePreprocessor
from cll_jax.inputs.pixels import PixelPreprocessor
from cll_jax.inputs.rows import Rows
from cll_jax.tables.cells import style_of
from cll_jax.tables.names import as_text, is_packed_picture, names_pictures

# Each has `transform`, `first_guess`, `columns`, `encoders`, `num_columns` and `example_shape`.
Preprocessor: TypeAlias = (
    ArrayPreprocessor | TablePreprocessor | EmbeddingPreprocessor | PixelPreprocessor
)


def as_inputs(x: object) -> Inputs:
    """Checks X, and brings it into one of the forms that a preprocessor takes."""
    if hasattr(x, "to_pandas"):  # It is a table of Polars or Arrow.
        x = x.to_pandas()
    if isinstance(x, Iterable) and _is_list_of_texts(x):
        return x if isinstance(x, pd.Series) else pd.Series(list(x), dtype=object)
    may_hold_text = getattr(getattr(x, "dtype", None), "kind", "f") in "OUS"
    if isinstance(x, Iterable) and (may_hold_text or isinstance(x, list | tuple)):
        x = _as_numbers_or_table(x)
    if not isinstance(x, pd.DataFrame):
        return checked_array(x)
    names = pd.Index([as_text(name) for name in x.columns])
    if names.has_duplicates:
        raise InputError(f"X has several columns named {listed(names[names.duplicated()])}.")
    if not len(x):
        raise InputError("X has no rows.")
    return x


def fit_preprocessor(
    x: Inputs,
    kinds: ColumnKinds | None = None,
    *,
    encoder: EncoderNames = None,
    kept: np.ndarray | None = None,
    may_project: bool = True,
    as_pixels: bool = False,
    on_progress: OnProgress = quietly,
) -> tuple[Preprocessor, Rows]:
    """Learns how to turn rows into a network's inputs.

    Args:
        x: the result of `as_inputs`.
        kinds: what the user says that some columns hold; the others are guessed.
        encoder: the names or folders of the encoders for pictures and texts.
        kept: an [n] mask of the rows that shape the preprocessing; by default all do.
        may_project: whether an array may change its width: a wide sparse one to 256 columns, and
            a dense one by an input for each column with codes. Free text is then embedded unasked.
        as_pixels: whether a table must give the pixels of a column of pictures, with no encoder.
        on_progress: is told how far each stage of embedding has come.

    Returns:
        The preprocessor, and the inputs of all the rows of `x`.
    """
    kinds, encoders = kinds or ColumnKinds(), encoder_names(encoder)
    kept = np.ones(x.shape[0], bool) if kept is None else kept
    if isinstance(x, pd.Series):
        x, kinds = _as_one_column(x, kinds)
    fitted: Preprocessor
    if isinstance(x, pd.DataFrame):
        declared = kinds.resolve(x)
        if as_pixels:
            return PixelPreprocessor.fit(x, declared, on_progress)
        undeclared = (name for name in x if may_project and as_text(name) not in declared)
        texts = {as_text(name): "text" for name in undeclared if holds_free_text(x[name][kept])}
        if texts or {"image", "text"} & set(declared.values()):
            return EmbeddingPreprocessor.fit_table(x, declared | texts, encoders, kept, on_progress)
        if encoders:
            raise InputError(
                "Say what the encoder reads: --image_column or --text_column, or in Python "
                "image_column= or text_column=."
            )
        fitted = TablePreprocessor.fit(x if kept.all() else x[kept], declared)
    else:
        numbers = kinds.positions_of_numbers(x.shape)
        if encoders:
            return EmbeddingPreprocessor.fit_images(x, encoders, kept, on_progress)
        fitted = ArrayPreprocessor.fit(x if kept.all() else x[kept], may_project, numbers)
    return fitted, fitted.transform(x)


def without_bad_pictures(
    x: Inputs, kinds: ColumnKinds, needed: np.ndarray, on_progress: OnProgress
) -> tuple[Inputs, np.ndarray]:
    """Empties the cells of pictures that cannot be read, and gives an [n] mask of the other rows.

    Nothing is set aside if a bad one is in one of the `needed` rows, or if most are bad. Reading
    them will then refuse, and list them all.
    """
    is_sound = np.ones(x.shape[0], bool)
    if not isinstance(x, pd.DataFrame | pd.Series):
        return x, is_sound
    table, kinds = _as_one_column(x, kinds) if isinstance(x, pd.Series) else (x, kinds)
    declared = kinds.resolve(table)
    names = [name for name in table if declared.get(as_text(name)) == "image"]
    is_bad, listing = unreadable_pictures([table[n] for n in names], style_of(table), on_progress)
    if not is_bad.any() or is_bad[:, needed].any() or is_bad.any(0).mean() > 0.5:
        return x, is_sound
    warn(f"{listing}\nTheir rows are set aside.")
    table = table.copy()
    for name, rows in zip(names, is_bad, strict=True):
        table[name] = table[name].mask(rows)
    is_sound &= ~is_bad.any(0)
    return table.iloc[:, 0].rename(x.name) if isinstance(x, pd.Series) else table, is_sound


def _as_one_column(items: pd.Series, kinds: ColumnKinds) -> tuple[pd.DataFrame, ColumnKinds]:
    """Makes a table of a list of texts or of pictures, under the name that the user gave."""
    for parameter in ("image_column", "text_column"):
        if parameter in kinds.given:
            name = kinds.given[parameter][0]
            return items.to_frame(as_text(name)), ColumnKinds(**{parameter: [name]})
    kind = "image" if names_pictures(items.tolist()) else "text"
    name = kind if items.name is None else as_text(items.name)
    return items.to_frame(name), dataclasses.replace(kinds, **{f"{kind}_column": name})


def _is_list_of_texts(x: Iterable[object]) -> bool:
    if not (isinstance(x, list | tuple) or getattr(x, "ndim", None) == 1) or hasattr(x, "tocsr"):
        return False
    filled = (item for item in x if not (pd.api.types.is_scalar(item) and pd.isna(item)))
    return isinstance(first := next(filled, None), str | os.PathLike) or is_packed_picture(first)


def _as_numbers_or_table(rows: Iterable[object]) -> object:
    """Returns rows that are neither unchanged, for `checked_array` to word the error."""
    try:
        return np.asarray(rows, np.float64)
    except (TypeError, ValueError):
        is_table = np.asarray(rows, object).ndim == 2 or all(isinstance(row, dict) for row in rows)
        return pd.DataFrame(rows) if is_table else rows
