"""From a user's arrays, images, sparse matrices and tables to a network's inputs."""

import dataclasses
import math
import os
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_array
from sklearn.utils.extmath import randomized_svd

from cll_jax._base.errors import InputError
from cll_jax._base.limits import check_limit, check_table_size
from cll_jax._base.notices import listed, warn
from cll_jax.inputs.columns import Column, describe_column, moments, standardise
from cll_jax.inputs.rows import Rows
from cll_jax.tables.cells import style_of
from cll_jax.tables.names import Header, as_text

_SAMPLE_VALUES = 10_000_000
_WIDEST_SPARSE, _COMPONENTS = 1024, 256


@dataclasses.dataclass(frozen=True)
class ArrayEncoder:
    """Standardises a matrix's columns, or maps images to 0..1. A missing value becomes 0.

    A wide sparse matrix is first multiplied by the [d, 256] `projection`, its truncated SVD.
    """

    input_shape: tuple[int, ...]
    centre: np.ndarray
    spread: np.ndarray
    projection: np.ndarray | None = None

    @classmethod
    def fit(cls, x: Any, may_project: bool) -> "ArrayEncoder":
        check_limit("features", math.prod(x.shape[1:]))
        if sparse.issparse(x):
            x = _without_nan(x)
            if may_project and x.shape[1] > _WIDEST_SPARSE:
                rank = min(_COMPONENTS, x.shape[0])
                projection = randomized_svd(x, rank, random_state=0)[2].T.astype(np.float32)
                centre, spread = moments(x[:: x.shape[0] // 20_000 + 1] @ projection)
                # One spread for all, so that the weak components stay weak.
                spread = np.full(rank, 2 * np.median(spread))
                return cls(x.shape[1:], centre, spread, np.ascontiguousarray(projection))
            # Standardising would blow up a word that one row has.
            largest = abs(x).max(axis=0).toarray().ravel()
            return cls(x.shape[1:], np.zeros(x.shape[1]), np.where(largest > 0, largest, 1))
        if x.ndim == 2:
            sample = x[:: x.size // _SAMPLE_VALUES + 1]
            return cls(x.shape[1:], *moments(np.ascontiguousarray(sample, np.float64)))
        low, high = min(float(np.nanmin(x)), 0), float(np.nanmax(x))
        span = 255 if x.dtype == np.uint8 and high > 16 else (high - low) or 1
        return cls(x.shape[1:], np.array(low, np.float64), np.array(span, np.float64))

    @property
    def num_columns(self) -> int:
        return math.prod(self.input_shape)

    @property
    def example_shape(self) -> tuple[int, ...]:
        return self.input_shape if self.projection is None else self.projection.shape[1:]

    def encode(self, x: Any) -> Rows:
        if isinstance(x, pd.DataFrame | pd.Series):
            x = _checked_array(x)
        if x.shape[1:] != self.input_shape:
            raise _wrong_shape(x.shape[1:], self.input_shape)

        def take(rows: np.ndarray) -> np.ndarray:
            values = x[rows]
            if self.projection is not None:
                values = _without_nan(values) @ self.projection
            elif sparse.issparse(values):
                values = values.toarray()
            return np.nan_to_num(standardise(values, self.centre, self.spread), copy=False)

        return Rows((x.shape[0], *self.example_shape), take)


@dataclasses.dataclass(frozen=True)
class TableEncoder:
    """Standardised numbers and dates, and one-hot categories. Columns are matched by name."""

    columns: tuple[Column, ...]

    @classmethod
    def fit(cls, frame: pd.DataFrame, may_be_empty: bool = False) -> "TableEncoder":
        check_table_size(*frame.shape)
        style = style_of(frame)
        encoder = cls(tuple(describe_column(cells, style) for _, cells in frame.items()))
        unused = [column for column in encoder.columns if column.kind == "left out"]
        reasons = "; ".join(f"{column.name!r} ({column.note})" for column in unused[:20])
        if not (encoder.used or may_be_empty):
            raise InputError(f"No column is left to learn from: {reasons or 'there is no other'}.")
        if unused:
            warn(f"Left out {len(unused):,} of the columns: {reasons}.")
        check_limit("features", encoder.example_shape[0])
        return encoder

    @property
    def used(self) -> list[Column]:
        """The columns that set inputs here, in an order that does not depend on the table's."""
        kept = (c for c in self.columns if c.kind in ("number", "date", "category"))
        return sorted(kept, key=lambda column: (column.name.casefold(), column.name))

    @property
    def num_columns(self) -> int:
        return len(self.columns)

    @property
    def example_shape(self) -> tuple[int, ...]:
        return (sum(column.width for column in self.used),)

    def encode(self, x: Any) -> Rows:
        if not isinstance(x, pd.DataFrame):
            if x.shape[1:] != (self.num_columns,):
                raise _wrong_shape(x.shape[1:], (self.num_columns,))
            dense = x.toarray() if sparse.issparse(x) else x
            x = pd.DataFrame(dense, columns=[column.name for column in self.columns])
        style, used, (width,) = style_of(x), self.used, self.example_shape
        names = Header(x.columns, style.source or "X").require(column.name for column in used)
        values = [column.values(x[name], style) for column, name in zip(used, names, strict=True)]

        def take(rows: np.ndarray) -> np.ndarray:
            inputs, start = np.zeros((len(rows), width), np.float32), 0
            for column, own in zip(used, values, strict=True):
                own = own[rows]
                if column.kind == "category":
                    inputs[own >= 0, start + own[own >= 0].astype(int)] = 1
                else:
                    inputs[:, start] = np.nan_to_num(own)
                    if column.has_gaps:
                        inputs[:, start + 1] = np.isnan(own)
                start += column.width
            return inputs

        return Rows((len(x), width), take)


Encoder = ArrayEncoder | TableEncoder


def as_inputs(x: Any) -> Any:
    """A DataFrame, a CSR matrix, an [n, d] array or [n, height, width, channels] images; or a
    Series of texts or file names."""
    if hasattr(x, "to_pandas"):  # Polars and Arrow
        x = x.to_pandas()
    if _is_list_of_texts(x):
        return x if isinstance(x, pd.Series) else pd.Series(list(x), dtype=object)
    if isinstance(x, list | tuple) or getattr(getattr(x, "dtype", None), "kind", "f") in "OUS":
        x = _numbers_or_table(x)
    if not isinstance(x, pd.DataFrame):
        return _checked_array(x)
    names = pd.Index([as_text(name) for name in x.columns])
    if names.has_duplicates:
        raise InputError(f"X has several columns named {listed(names[names.duplicated()])}.")
    if not len(x):
        raise InputError("X has no rows.")
    return x


def fit_encoder(x: Any, may_project: bool = True) -> Encoder:
    """Learns the preprocessing from the result of `as_inputs`."""
    return TableEncoder.fit(x) if isinstance(x, pd.DataFrame) else ArrayEncoder.fit(x, may_project)


def _is_list_of_texts(x: Any) -> bool:
    if not (isinstance(x, list | tuple) or getattr(x, "ndim", None) == 1) or sparse.issparse(x):
        return False
    filled = (item for item in x if not (pd.api.types.is_scalar(item) and pd.isna(item)))
    return isinstance(next(filled, None), str | os.PathLike)


def _without_nan(x: Any) -> sparse.csr_array:
    matrix = sparse.csr_array(x, dtype=np.float32, copy=True)
    np.nan_to_num(matrix.data, copy=False)
    return matrix


def _numbers_or_table(x: Any) -> Any:
    try:
        return np.asarray(x, np.float64)
    except (TypeError, ValueError):
        is_table = np.asarray(x, object).ndim == 2 or all(isinstance(row, dict) for row in x)
        return pd.DataFrame(x) if is_table else x


def _checked_array(x: Any) -> Any:
    try:
        x = check_array(x, "csr", ensure_all_finite="allow-nan", allow_nd=True, input_name="X")
    except (TypeError, ValueError) as error:
        raise InputError(str(error)) from error
    if x.ndim > 4:
        raise InputError(f"X must be [n, features] or [n, height, width, channels], not {x.shape}.")
    return x[..., None] if x.ndim == 3 else x


def _wrong_shape(given: tuple[int, ...], fitted: tuple[int, ...]) -> InputError:
    # The wording is scikit-learn's.
    has, wanted = (" × ".join(map(str, shape)) for shape in (given, fitted))
    return InputError(
        f"X has {has} features, but ComplementaryClassifier is expecting {wanted} features "
        "as input."
    )
