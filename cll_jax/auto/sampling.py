"""Samples of rows, for estimates that do not need all of them."""

import numpy as np


def sample_rows(rows: int, most: int) -> np.ndarray:
    """At most `most` of the rows, in order, and the same ones on every call.

    They are drawn at random because the first rows of a sorted file, or every tenth row of one
    whose classes take turns, may all be of one class.
    """
    return np.sort(np.random.default_rng(0).choice(rows, min(rows, most), replace=False))
