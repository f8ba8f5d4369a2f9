"""Numbers that stand for "missing", such as −999."""

from collections.abc import Sequence

import numpy as np

from cll_jax.inputs.scaling import count_values, without_outliers

_LARGEST = float(np.finfo(np.float64).max)
NO_LIMITS = (-_LARGEST, _LARGEST)

_DIGITS = [
    *("9" * nines + last for nines in range(1, 15) for last in ("9", "8", "7", "9.9", "9.99")),
    *(digit * length for digit in "678" for length in range(3, 10)),
    *("999.25", "1e20", "1e30", "9.96921e36", "3.4028235e38"),
]
# People and programs write these for "missing": nines, and the ends of the types of numbers.
_CUSTOMARY = np.unique(
    [
        *(sign * float(digits) for digits in _DIGITS for sign in (-1, 1)),
        *(end for bits in (16, 32, 64) for end in (-(2.0 ** (bits - 1)), 2.0 ** (bits - 1) - 1)),
        *(2.0**bits - 1 for bits in (16, 32, 64)),
        *range(-9, 0),
    ]
)
# A code is still itself after it was rounded to float32.
_TOLERANCE = 1e-7

# A code lies beyond the others by this many times the width of their outer quarter. A column of
# few values shows no such shape, so there it lies beyond by ten times their whole range.
_QUARTERS_BEYOND, _FEW_VALUES, _RANGES_BEYOND_FEW = 3, 10, 10
# A number that custom does not know must lie beyond by this many ranges, and be repeated.
_RANGES_BEYOND_UNKNOWN, _FEWEST_REPEATS = 20, 3
# A single 99 may well be real, so a positive code below this must be repeated in training.
_SURE = 100.0
# A spike is this many times as common as the values beside it.
_SPIKE = 3
# Positive numbers are large if half of them reach this, and then they do not stray far below 0.
_LARGE, _STRAY = 20, 10


@np.errstate(over="ignore")
def find_codes(cells: np.ndarray) -> tuple[tuple[float, ...], tuple[float, float]]:
    """Finds the codes among a column's [n] sorted numbers.

    Returns:
        The codes, and the limits beyond which a customary code would be one in other rows.
    """
    if not len(cells):
        return (), NO_LIMITS
    values, counts = count_values(cells)
    if len(values) < 3:  # As a code, one of two values would say just what it says as a number.
        return (), _limits_for_new_codes(values)
    is_code = np.zeros(len(values), bool)
    is_chance = (counts == 1) & (values > 0) & (values < _SURE)
    if (is_customary := _is_among(values, _CUSTOMARY) & ~is_chance).any():
        is_code = _far_from_the_rest(values, is_customary)
        is_code |= _spikes_among_outliers(values, counts, is_customary)
        is_code[~is_code] = _spikes_below_zero(
            *(a[~is_code] for a in (values, counts, is_customary))
        )
    is_code[~is_code] = _repeated_far_ends(values[~is_code], counts[~is_code])
    return tuple(values[is_code].tolist()), _limits_for_new_codes(values[~is_code])


def is_new_code(
    values: np.ndarray, low: np.ndarray | float, high: np.ndarray | float
) -> np.ndarray:
    """Marks the customary codes that lie beyond the limits which `find_codes` gave.

    A single digit below zero is too often real, as on a cold day, unless training showed it.
    """
    return _is_code_beyond(values, np.minimum(low, -9), high)


def _is_code_beyond(
    values: np.ndarray, low: np.ndarray | float, high: np.ndarray | float
) -> np.ndarray:
    found = (values < np.minimum(low, 0)) | (values > np.maximum(high, 0))
    found[found] = _is_among(values[found], _CUSTOMARY)
    return found


def without_codes(values: np.ndarray, codes: Sequence[float]) -> np.ndarray:
    """Returns the values with NaN in place of these sorted codes."""
    return np.where(_is_among(values, np.asarray(codes)), np.nan, values) if codes else values


def spelled(codes: Sequence[float] | np.ndarray) -> str:
    """The codes for a message, such as "-999 and 9999"."""
    return " and ".join(f"{code:.7g}" if code % 1 else f"{code:.16g}" for code in codes)


@np.errstate(over="ignore")
def _is_among(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    slack = _TOLERANCE * np.abs(codes)
    following = np.minimum(np.searchsorted(codes + slack, values), len(codes) - 1)
    return np.abs(values - codes[following]) <= slack[following]


def _limits(values: np.ndarray) -> tuple[float, float]:
    """Returns how far a column of these sorted, different values might really go."""
    if len(values) < 2:
        return NO_LIMITS
    low, high, quarter = values[0], values[-1], len(values) // 4
    if len(values) < _FEW_VALUES:
        below = above = _RANGES_BEYOND_FEW * (high - low)
    else:
        below = _QUARTERS_BEYOND * (values[quarter] - low)
        above = _QUARTERS_BEYOND * (high - values[-1 - quarter])
    if _are_large_positives(values):
        below = min(below, _STRAY)
    return float(max(low - below, -_LARGEST)), float(min(high + above, _LARGEST))


def _limits_for_new_codes(values: np.ndarray) -> tuple[float, float]:
    low, high = _limits(values)
    return low, max(high, _SURE)


def _are_large_positives(values: np.ndarray) -> bool:
    return len(values) >= _FEW_VALUES and values[0] >= 0 and values[len(values) // 2] >= _LARGE


def _far_from_the_rest(values: np.ndarray, is_customary: np.ndarray) -> np.ndarray:
    """Takes in the customary values that the others reach, until a gap is left, as in −3 … 50."""
    is_real = ~is_customary
    if is_real.sum() < 2:
        is_real[np.argsort(np.abs(values))[:2]] = True
    while True:
        reached = is_real | ~_is_code_beyond(values, *_limits(values[is_real]))
        if reached.sum() == is_real.sum():
            return ~is_real
        is_real = reached


def _spikes_among_outliers(
    values: np.ndarray, counts: np.ndarray, is_customary: np.ndarray
) -> np.ndarray:
    """Finds the codes that no gap sets apart, because wild values lie round them."""
    others, other_counts = values[~is_customary], counts[~is_customary]
    if not (len(others) and (counts[is_customary] > _SPIKE).any()):
        return np.zeros(len(values), bool)
    body, _ = count_values(without_outliers(np.repeat(others, other_counts)))
    has_outliers = np.where(values < 0, others[0] < body[0], others[-1] > body[-1])
    next_outward = np.searchsorted(others, values) - (values < 0)
    is_spike = counts > _SPIKE * other_counts.take(next_outward, mode="clip")
    return has_outliers & is_spike & is_customary & _is_code_beyond(values, *_limits(body))


def _spikes_below_zero(
    values: np.ndarray, counts: np.ndarray, is_customary: np.ndarray
) -> np.ndarray:
    """Finds a −1 among large positive numbers that start at 0, so that it has no gap."""
    is_negative = values < 0
    if _are_large_positives(values[~is_negative]):
        is_spike = counts >= _SPIKE * np.median(counts[~is_negative][:5])
        if (is_customary & is_spike)[is_negative].all():
            return is_negative
    return np.zeros(len(values), bool)


def _repeated_far_ends(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Finds a code of someone's own, such as 123456. Zero is always taken as real."""
    if len(values) < _FEW_VALUES:
        return np.zeros(len(values), bool)
    reach = _RANGES_BEYOND_UNKNOWN * (values[-2] - values[1])
    is_far = (values < min(values[1] - reach, 0)) | (values > max(values[-2] + reach, 0))
    return is_far & (counts >= _FEWEST_REPEATS)
