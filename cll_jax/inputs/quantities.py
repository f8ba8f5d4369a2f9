"""Working out how to scale a column of numbers, in a table and in an array alike."""

import numpy as np

from cll_jax._base.notices import counted
from cll_jax.inputs.codes import find_codes, spelled, without_codes
from cll_jax.inputs.columns import Column
from cll_jax.inputs.tails import find_fences, fit_curve


def fit_quantity(name: str, cells: np.ndarray, at_face_value: bool) -> tuple[Column, np.ndarray]:
    """Finds the codes, the wild values and the tail of a column.

    Args:
        name: the column's name.
        cells: its [n] numbers in rising order, without NaN.
        at_face_value: whether every number is real, so that none is a code or wild.

    Returns:
        A column whose note says what was found, and the ordinary cells. Their moments are left to
        the caller, who may have thousands of columns to do at once.
    """
    notes = []
    codes, limits = ((), ()) if at_face_value else find_codes(cells)
    real = cells[~np.isnan(without_codes(cells, codes))]
    if codes:
        notes.append(
            f"{spelled(codes)} read as missing in {counted(len(cells) - len(real), 'cell')}"
        )
    fences = () if at_face_value else find_fences(real)
    ordinary = real[(fences[0] <= real) & (real <= fences[1])] if fences else real
    if fences:
        notes.append(f"{counted(len(real) - len(ordinary), 'wild outlier')} set apart")
    curve = fit_curve(ordinary)
    column = Column(
        name,
        "number",
        "; ".join(filter(None, [*notes, curve.note])),
        has_gaps=bool(codes),
        codes=codes,
        code_limits=limits,
        fences=fences,
        knots=curve.knots,
        levels=curve.levels,
    )
    return column, ordinary
