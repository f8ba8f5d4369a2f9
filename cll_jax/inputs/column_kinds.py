"""What the user says that a table's columns hold, which overrules every guess."""

import dataclasses
from collections.abc import Hashable, Iterable, Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd

from cll_jax._base.errors import InputError
from cll_jax._base.notices import InputWarning, listed
from cll_jax.tables.cells import style_of
from cll_jax.tables.names import Header, as_text

# One column's name, several names, or None.
Names: TypeAlias = Hashable | Sequence[Hashable] | np.ndarray | pd.Index

IGNORED = "ignored"
_KIND_OF_PARAMETER = {
    "image_column": "image",
    "text_column": "text",
    "numbers": "number",
    "categories": "category",
    "ignore": IGNORED,
}


class LeftOutWarning(InputWarning):
    """Some columns set no input, although the user did not ask to ignore them."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class ColumnKinds:
    """The estimator's parameters that name columns. Each is a name, a list of names or None."""

    numbers: Names = None
    categories: Names = None
    ignore: Names = None
    image_column: Names = None
    text_column: Names = None

    @property
    def given(self) -> dict[str, list[Hashable]]:
        """The names in each parameter that has any."""
        names = {parameter: _as_list(getattr(self, parameter)) for parameter in _KIND_OF_PARAMETER}
        return {parameter: columns for parameter, columns in names.items() if columns}

    def resolve(self, frame: pd.DataFrame) -> dict[str, str]:
        """Maps each named column, as the frame spells it, to its kind or to "ignored"."""
        header = header_of(frame)
        parameters: dict[str, str] = {}
        for parameter, names in self.given.items():
            for column in map(as_text, header.require(names)):
                earlier = parameters.get(column, parameter)
                # Saying how to read a column does not contradict leaving it out.
                is_dropped = parameter == "ignore" and earlier in ("numbers", "categories")
                if earlier != parameter and not is_dropped:
                    raise InputError(
                        f"Column {column!r} is named twice: in {earlier} and in {parameter}."
                    )
                parameters[column] = parameter
        return {column: _KIND_OF_PARAMETER[parameter] for column, parameter in parameters.items()}

    def positions_of_numbers(self, shape: tuple[int, ...]) -> set[int]:
        """Returns the columns in `numbers`, which is all that can be said of an array's."""
        given = self.given
        positions = given.pop("numbers", []) if len(shape) == 2 else []
        if given:
            raise InputError(f"X must be a DataFrame to name its columns in {listed(given)}.")
        if unknown := [position for position in positions if position not in range(shape[1])]:
            raise InputError(
                f"X must be a DataFrame to name {listed(unknown)} in numbers. This array's columns "
                f"are 0 to {shape[1] - 1}."
            )
        return {position for position in range(shape[1]) if position in positions}


def header_of(frame: pd.DataFrame) -> Header:
    """Finds the frame's columns by name, and names its file, or else X, in an error."""
    return Header(frame.columns, style_of(frame).source or "X")


def _as_list(names: Names) -> list[Hashable]:
    if names is None:
        return []
    if isinstance(names, set | frozenset):
        return sorted(names, key=as_text)
    if isinstance(names, Iterable) and not isinstance(names, str):
        return list(names)
    return [names]
