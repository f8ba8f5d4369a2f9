"""Preprocessing of matrices, sparse matrices and arrays of images."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias

import numpy as np
import pandas as pd

from cll_jax._base.errors import InputError
from cll_jax._base.limits import check_limit
from cll_jax._base.notices import OnProgress, quietly
from cll_jax.inputs.codes import NO_LIMITS, is_new_code, without_codes
from cll_jax.inputs.columns import Column, fit_quantity, warn_of_codes, warn_of_new_codes
from cll_jax.inputs.rows import Rows
from cll_jax.inputs.scaling import (
    FEWEST_CELLS,
    check_same_range,
    column_moments,
    pixel_range,
    standardise,
    truncated_svd,
)

if TYPE_CHECKING:  # An exported model has SciPy only if it takes sparse matrices.
    from scipy import sparse

# An [n, d] array or CSR matrix, or [n, height, width, channels] images.
Matrix: TypeAlias = "np.ndarray | sparse.csr_array | sparse.csr_matrix"
# A Series holds texts or the names of picture files.
Inputs: TypeAlias = "Matrix | pd.DataFrame | pd.Series"

# Means and deviations come from an even sample of about this many values, or projected rows.
_SAMPLE_VALUES = 10_000_000
_SAMPLE_ROWS = 20_000
# A sparse matrix with more columns than this is projected.
_MAX_SPARSE_COLUMNS = 1024
# These pass over NaN.
_ENDS = np.fmin, np.fmax


@dataclasses.dataclass(frozen=True)
class ArrayPreprocessor:
    """Gives (x · projection − centre)/spread, with 0 for a missing value.

    That standardises a matrix's columns, and maps images to 0..1.

    Attributes:
        input_shape: the shape of one example.
        centre: one value for each column, or the value of black.
        spread: one value for each column, or the distance from black to white.
        projection: the [d, 256] axes of a wide sparse matrix's truncated SVD, or else None.
        awkward: a dense matrix's columns with codes, outliers or a tail, named by their
            positions. They scale themselves, and their further inputs come at the end of the row.
        code_limits: for a dense matrix, [2, d] limits like those of a `Column`, or else None.
    """

    input_shape: tuple[int, ...]
    centre: np.ndarray
    spread: np.ndarray
    projection: np.ndarray | None = None
    awkward: tuple[Column, ...] = ()
    code_limits: np.ndarray | None = None

    # An array has no named columns, and goes through no encoder.
    columns: ClassVar[tuple[()]] = ()
    encoders: ClassVar[tuple[()]] = ()

    @classmethod
    def fit(
        cls, x: Matrix, may_reshape: bool = True, numbers: Collection[int] = ()
    ) -> ArrayPreprocessor:
        """Learns the scales.

        Args:
            x: the training rows.
            may_reshape: whether a row of inputs may have another width than a row of `x`. If not,
                nothing could say that a cell is missing, so every number is taken as real.
            numbers: the positions of columns whose numbers are all real.
        """
        check_limit("features", math.prod(x.shape[1:]))
        if not isinstance(x, np.ndarray):
            return cls._fit_sparse(_without_nan(x), may_reshape)
        if x.ndim > 2:
            return cls.for_images(x)
        return cls._fit_dense(x, numbers if may_reshape else range(x.shape[1]))

    @classmethod
    def for_images(cls, images: np.ndarray) -> ArrayPreprocessor:
        black, span = pixel_range(images)
        return cls(images.shape[1:], np.array(black), np.array(span))

    @classmethod
    def _fit_dense(cls, x: np.ndarray, numbers: Collection[int]) -> ArrayPreprocessor:
        sample = np.array(x[:: x.size // _SAMPLE_VALUES + 1], np.float64, order="C")
        if len(sample) < min(len(x), FEWEST_CELLS):  # The matrix is too wide to show any shape.
            return cls(x.shape[1:], *column_moments(sample))
        limits, found = np.tile(NO_LIMITS, (x.shape[1], 1)), {}
        for position, cells in enumerate(np.sort(sample.T.copy())):
            column, ordinary = fit_quantity(
                str(position), cells[~np.isnan(cells)], position in numbers
            )
            limits[position] = column.code_limits or NO_LIMITS
            if column.note:
                found[position] = column
                sample[:, position] = np.nan
                sample[: len(ordinary), position] = ordinary
        centre, spread = column_moments(sample)
        awkward = tuple(
            dataclasses.replace(column, centre=float(centre[at]), spread=float(spread[at]))
            for at, column in found.items()
        )
        warn_of_codes(awkward)
        return cls(x.shape[1:], centre, spread, awkward=awkward, code_limits=limits.T.copy())

    @classmethod
    def _fit_sparse(cls, x: sparse.csr_array, may_project: bool) -> ArrayPreprocessor:
        if not (may_project and x.shape[1] > _MAX_SPARSE_COLUMNS):
            # Dividing by the deviation would blow up a word that only one row has.
            largest = abs(x).max(axis=0).toarray().ravel()
            return cls(x.shape[1:], np.zeros(x.shape[1]), np.where(largest > 0, largest, 1))
        _, axes = truncated_svd(x, iterations="auto")
        projection = np.ascontiguousarray(axes, np.float32)
        centre, deviations = column_moments(x[:: x.shape[0] // _SAMPLE_ROWS + 1] @ projection)
        # All components share one spread, so that the weak ones stay weak.
        spread = np.full(len(deviations), 2 * np.median(deviations))
        return cls(x.shape[1:], centre, spread, projection)

    @property
    def num_columns(self) -> int:
        return math.prod(self.input_shape)

    @property
    def example_shape(self) -> tuple[int, ...]:
        """The shape of one row of the network's inputs."""
        if further := sum(column.width - 1 for column in self.awkward):
            return (self.num_columns + further,)
        return self.input_shape if self.projection is None else self.projection.shape[1:]

    def transform(self, x: Inputs, on_progress: OnProgress = quietly) -> Rows:
        """Returns the network's inputs. Nothing here is slow enough to report progress."""
        matrix = checked_array(x) if isinstance(x, pd.DataFrame | pd.Series) else x
        check_shape(matrix.shape[1:], self.input_shape)
        if matrix.ndim == 4:
            check_same_range(matrix, float(self.centre), float(self.spread), "X")
        has_new_codes = self._report_new_codes(matrix)

        def take(rows: np.ndarray) -> np.ndarray:
            values = matrix[rows]
            if self.projection is not None:
                values = _without_nan(values) @ self.projection
            elif not isinstance(values, np.ndarray):
                values = values.toarray()
            if has_new_codes and self.code_limits is not None:
                values = np.where(is_new_code(values, *self.code_limits), np.nan, values)
            return self._scale(values)

        return Rows((matrix.shape[0], *self.example_shape), take)

    def first_guess(self, inputs: Rows, descriptions: Sequence[str]) -> None:
        """Nothing here can be compared with a text, as `EmbeddingPreprocessor`'s inputs can."""

    def _scale(self, values: np.ndarray) -> np.ndarray:
        parts = [np.nan_to_num(standardise(values, self.centre, self.spread), copy=False)]
        for column in self.awkward:
            inputs = column.scale(values[:, int(column.name)].astype(np.float64))
            parts[0][:, int(column.name)] = inputs[:, 0]
            parts.append(inputs[:, 1:])
        return np.hstack(parts) if self.awkward else parts[0]

    def _report_new_codes(self, x: Matrix) -> bool:
        """Warns of codes that training did not show, and returns whether there are any."""
        if self.code_limits is None:
            return False
        known = {int(column.name): column.codes for column in self.awkward}
        found: dict[str, set[float]] = {}
        step = _SAMPLE_VALUES // x.shape[1] + 1
        for start in range(0, x.shape[0], step):
            block = x[start : start + step]
            block = block if isinstance(block, np.ndarray) else block.toarray()
            is_code = is_new_code(block, *self.code_limits)
            for position in np.flatnonzero(is_code.any(0)).tolist():
                codes = np.unique(block[is_code[:, position], position]).astype(np.float64)
                codes = without_codes(codes, known.get(position, ()))
                if new := codes[~np.isnan(codes)].tolist():
                    found.setdefault(str(position), set()).update(new)
        if found:
            warn_of_new_codes({name: sorted(codes) for name, codes in found.items()})
        return bool(found)


def checked_array(x: object) -> Matrix:
    """Converts numbers to an array or a CSR matrix. Grey images gain an axis for their channel."""
    array: Any = x.to_numpy() if isinstance(x, pd.DataFrame) else x
    # A sparse matrix is judged by its stored values.
    values: Any = getattr(array, "data", None) if getattr(array, "format", None) == "csr" else array
    is_plain = type(values) is np.ndarray and values.dtype.kind in "biuf" and values.size
    if not (
        is_plain and array.ndim > 1 and not np.isinf([f.reduce(values, None) for f in _ENDS]).any()
    ):
        # scikit-learn takes a second to import, and a sound array of numbers does not need it.
        from sklearn.utils import check_array

        try:
            array = check_array(
                x, "csr", ensure_all_finite="allow-nan", allow_nd=True, input_name="X"
            )
        except (TypeError, ValueError) as error:
            raise InputError(str(error)) from error
    if array.ndim > 4:
        raise InputError(
            f"X must be [n, features] or [n, height, width, channels], not {array.shape}."
        )
    return array[..., None] if array.ndim == 3 else array


def check_shape(given: tuple[int, ...], fitted: tuple[int, ...]) -> None:
    """Refuses examples of another shape, in the words that scikit-learn's checks expect."""
    if given != fitted:
        has, wanted = (" × ".join(map(str, shape)) for shape in (given, fitted))
        raise InputError(
            f"X has {has} features, but ComplementaryClassifier is expecting {wanted} features "
            "as input."
        )


def _without_nan(x: Matrix) -> sparse.csr_array:
    from scipy import sparse

    matrix = sparse.csr_array(x, dtype=np.float32, copy=True)
    np.nan_to_num(matrix.data, copy=False)
    return matrix
