"""The largest inputs that are taken. Prediction has no limit on rows."""

from cll_jax._base.errors import InputError

LIMITS = {
    "rows": 5_000_000,
    "columns": 20_000,
    "cells (rows × columns)": 500_000_000,
    "features": 2_000_000,
    "classes": 1_000,
    "rows × classes": 100_000_000,
}


def check_limit(what: str, count: int, owner: str = "The data", hint: str = "") -> None:
    """Refuses a count above `LIMITS[what]`. `owner` starts the message, and `hint` ends it."""
    if count > LIMITS[what]:
        raise InputError(f"{owner} has {count:,} {what}, and the limit is {LIMITS[what]:,}.{hint}")


def check_table_size(rows: int, columns: int, owner: str = "The data") -> None:
    """Refuses a table that is too large to fit on."""
    hint = " Fit on a random sample; predict takes any number of rows."
    check_limit("columns", columns, owner)
    check_limit("rows", rows, owner, hint)
    check_limit("cells (rows × columns)", rows * columns, owner, hint)
