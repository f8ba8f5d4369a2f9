"""Rows in a few fixed numbers, so that tables of similar size share their compiled programs."""

import numpy as np


def padded_size(rows: int) -> int:
    """The next common size: a multiple of 1,024, and for many rows at most 1/16 larger."""
    step = max(1024, 2 ** (rows.bit_length() - 5))
    return -(-rows // step) * step


def pad_rows(values: np.ndarray, size: int | None = None) -> np.ndarray:
    """The values in 32 bits, followed by rows of zeros up to `size` or the next common size."""
    size = padded_size(len(values)) if size is None else size
    padded = np.zeros(
        (size, *values.shape[1:]), np.int32 if values.dtype.kind == "i" else np.float32
    )
    padded[: len(values)] = values
    return padded
