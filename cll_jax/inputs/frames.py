"""Preprocessing of a table's numbers, dates and categories."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np
import pandas as pd

from cll_jax._base.errors import InputError
from cll_jax._base.limits import check_limit, check_table_size
from cll_jax._base.notices import OnProgress, quietly, warn
from cll_jax.inputs.arrays import Inputs, check_shape
from cll_jax.inputs.column_guessing import fit_column
from cll_jax.inputs.column_kinds import IGNORED, LeftOutWarning, header_of
from cll_jax.inputs.columns import Column, warn_of_codes
from cll_jax.inputs.rows import Rows
from cll_jax.tables.cells import style_of
from cll_jax.tables.names import as_text

_MAX_COLUMNS_LISTED = 20


@dataclasses.dataclass(frozen=True)
class TablePreprocessor:
    """Gives standardised numbers and dates, and one-hot categories, matching columns by name.

    Attributes:
        columns: all those of the training table, in its order.
    """

    columns: tuple[Column, ...]

    # The columns of pictures and texts, if there are any, are `EmbeddingPreprocessor`'s work.
    encoders: ClassVar[tuple[()]] = ()

    @classmethod
    def fit(
        cls, frame: pd.DataFrame, kinds: Mapping[str, str], may_be_empty: bool = False
    ) -> "TablePreprocessor":
        """Decides how to read each column.

        Args:
            frame: the training table.
            kinds: what the user said of some columns, from `ColumnKinds.resolve`.
            may_be_empty: whether the model has other inputs, so that it needs none from here.
        """
        check_table_size(*frame.shape)
        style = style_of(frame)
        fitted = cls(
            tuple(
                fit_column(cells, style, kinds.get(as_text(name))) for name, cells in frame.items()
            )
        )
        left_out = [column for column in fitted.columns if column.kind == "left out"]
        if not (fitted.used or may_be_empty):
            reasons = _reasons(left_out) or "there is no other"
            raise InputError(f"No column is left to learn from: {reasons}.")
        if guessed := [column for column in left_out if column.note != IGNORED]:
            warn(f"Left out {len(guessed):,} of the columns: {_reasons(guessed)}.", LeftOutWarning)
        warn_of_codes(fitted.columns)
        check_limit("features", fitted.example_shape[0])
        return fitted

    @property
    def used(self) -> list[Column]:
        """The columns that set inputs here, in an order that does not depend on the table's."""
        used = (column for column in self.columns if column.kind in ("number", "date", "category"))
        return sorted(used, key=lambda column: (column.name.casefold(), column.name))

    @property
    def num_columns(self) -> int:
        return len(self.columns)

    @property
    def example_shape(self) -> tuple[int, ...]:
        """The shape of one row of the network's inputs."""
        return (sum(column.width for column in self.used),)

    def transform(self, x: Inputs, on_progress: OnProgress = quietly) -> Rows:
        """Returns the network's inputs. Nothing here is slow enough to report progress."""
        frame = x if isinstance(x, pd.DataFrame) else self._with_column_names(x)
        style, used, (width,) = style_of(frame), self.used, self.example_shape
        names = header_of(frame).require(column.name for column in used)
        values = [column.read(frame[name], style) for column, name in zip(used, names, strict=True)]

        def take(rows: np.ndarray) -> np.ndarray:
            parts = [column.inputs(read[rows]) for column, read in zip(used, values, strict=True)]
            return np.concatenate(parts, axis=1, dtype=np.float32)

        return Rows((len(frame), width), take)

    def first_guess(self, inputs: Rows, descriptions: Sequence[str]) -> None:
        """Nothing here can be compared with a text, as `EmbeddingPreprocessor`'s inputs can."""

    def _with_column_names(self, x: Inputs) -> pd.DataFrame:
        """Takes an array's columns to be those of the training table, in its order."""
        check_shape(x.shape[1:], (self.num_columns,))
        dense = x if isinstance(x, np.ndarray) else x.toarray()
        return pd.DataFrame(dense, columns=[column.name for column in self.columns])


def _reasons(columns: list[Column]) -> str:
    return "; ".join(f"{column.name!r} ({column.note})" for column in columns[:_MAX_COLUMNS_LISTED])
