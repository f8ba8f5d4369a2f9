"""The largest inputs that are taken. Prediction has no limit on rows."""

from cll_jax._base.errors import InputError

LIMITS = {
    "rows": 5_000_000,
    "columns": 20_000,
    "cells (rows × columns)": 500_000_000,
    "bytes of a file's cells": 8_000_000_000,
    "embedded numbers (rows × width)": 500_000_000,
    "features": 2_000_000,
    "classes": 1_000,
    "rows × classes": 75_000_000,
}
_SAMPLE = " Fit on a random sample; predict takes any number of rows."


def check_limit(what: str, count: int, owner: str = "The data", hint: str = "") -> None:
    """Refuses a count above `LIMITS[what]`. `owner` starts the message, and `hint` ends it."""
    if count > LIMITS[what]:
        raise InputError(f"{owner} has {count:,} {what}, and the limit is {LIMITS[what]:,}.{hint}")


def check_table_size(rows: int, columns: int, owner: str = "The data") -> None:
    """Refuses a table that is too large to fit on."""
    check_limit("columns", columns, owner)
    check_limit("rows", rows, owner, _SAMPLE)
    check_limit("cells (rows × columns)", rows * columns, owner, _SAMPLE)


def check_embedded_size(rows: int, width: int) -> None:
    """Refuses too many pictures or texts. `width` is the length of all of a row's vectors."""
    check_limit("embedded numbers (rows × width)", rows * width, hint=_SAMPLE)


def check_table_bytes(count: int, owner: str) -> None:
    """Refuses a file whose cells take too much memory, of which `count` have been read so far."""
    if count > (limit := LIMITS["bytes of a file's cells"]):
        raise InputError(
            f"The cells of {owner} take more than {limit / 1e9:g} GB of memory, which is the limit."
            f"{_SAMPLE} Numbers take least in a Parquet file."
        )
