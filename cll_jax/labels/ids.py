"""The ids by which a sheet of questions refers to a table's rows."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from cll_jax._base.errors import InputError
from cll_jax.tables.cells import style_of
from cll_jax.tables.names import Header, as_text, fold


def find_id_column(header: Header, id_column: Hashable | None) -> Hashable | None:
    """The column that the user names; else one named `id`, if there is one."""
    return header.find("id") if id_column is None else header.require([id_column])[0]


def row_ids(table: pd.DataFrame, id_column: Hashable | None, rows_before: int = 0) -> np.ndarray:
    """The id column's cells; without one, "row-1" and so on, which no real id is mistaken for."""
    if id_column is not None:
        return table[id_column].to_numpy(object)
    numbers = np.arange(rows_before + 1, rows_before + len(table) + 1)
    return np.char.add("row-", numbers.astype(str)).astype(object)


def id_keys(ids: np.ndarray) -> pd.Index:
    """The ids in the form in which they are compared, since a spreadsheet may write 7 as 7.0."""
    return pd.Index(list(map(fold, ids)), dtype=object)


def check_present(keys: pd.Index, table: pd.DataFrame) -> None:
    """Refuses a row without an id."""
    if "" in keys:
        raise InputError(f"There is no id in {style_of(table).place(table.index[keys == ''][0])}.")


def check_distinct(ids: np.ndarray, table: pd.DataFrame) -> None:
    """Refuses a row without an id, and an id that two rows share."""
    keys, style = id_keys(ids), style_of(table)
    check_present(keys, table)
    if keys.has_duplicates:
        repeat = int(keys.duplicated().argmax())
        first, second = table.index[keys == keys[repeat]][:2]
        raise InputError(
            f"The id {as_text(ids[repeat])!r} is in both {style.row_name(first)} and "
            f"{style.place(second)}. Give an id column that names each row once (id_column=, or "
            "--id_column)."
        )
