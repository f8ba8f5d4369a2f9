"""How numbers, pixels and embeddings are brought to a common scale, long tails and all."""

import warnings
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
import numpy.typing as npt

from cll_jax._base.errors import InputError
from cll_jax._base.notices import counted

if TYPE_CHECKING:
    from scipy import sparse

# Standardised values are clipped here, so that no single cell decides a prediction.
MAX_DEVIATIONS = 6
# Images this many times brighter or darker than those of training are probably on another scale.
_SUSPECT_BRIGHTNESS = 8

# Fewer cells than this show no shape, and fewer different values are levels without a tail.
FEWEST_CELLS, _FEWEST_VALUES = 20, 10
# A value that fills this share of a column, as 0 often does, says nothing of the others' spread.
_SPIKE_SHARE = 0.2
# An outlier lies this many times the width of the middle 80% beyond it, which for a normal
# column is 9 deviations from the mean.
_OUTLIER_WIDTHS = 3
# Fences are tried at these widths. Outside one, wild numbers are at least this many, this share of
# the column, and this many times those in the last two thirds of the way to it.
_FENCE_WIDTHS = (1.5, 4.5, 13.5, 40.5)
_FEWEST_WILD, _WILD_SHARE, _WILD_RATIO = 3, 0.005, 3
# A column with a tail of its own gets no fence nearer than this.
_TAIL_WIDTHS = 10
# A column with more skewness has a long tail. On a milder one, ranks would only blur the gaps
# between its clusters.
_LEAST_SKEW = 1.5
# A log scale is for numbers whose middle 80% span this factor.
_LOG_RATIO = 20
# A column is flattened if it is this many times as wide as its densest half.
_FLATTENED_WIDTHS = 100
_KNOTS = 33
# Beside outliers, values keep their distances up to this many deviations from the mean.
_STRAIGHT_DEVIATIONS = 4
# All that lies beyond a curve's last knot fits in this many deviations. Model files rely on it.
_MARGIN = 1.0

COMPONENTS = 256
# The search holds about 4 kB for each row, and more rows than these hardly move the axes.
_MOST_SVD_ROWS = 500_000


def pixel_range(images: np.ndarray) -> tuple[float, float]:
    """Returns `black` and `span`, so that (pixel − black)/span runs from 0 to 1.

    Bytes run from 0 to 255 whatever they hold. Any other type has no fixed range, so it runs from
    0, or from its smallest value if that is negative, to its largest value.
    """
    if images.dtype == np.uint8:
        return 0.0, 255.0
    black = min(float(np.nanmin(images)), 0.0)
    return black, (float(np.nanmax(images)) - black) or 1.0


def check_same_range(images: np.ndarray, black: float, span: float, name: str) -> None:
    """Refuses images that seem to run to 1 where those of training ran to 255, or the reverse."""
    brightest = float(np.nanmax(images))
    brightness = (brightest - black) / span
    # Bytes may simply be dark, and so may fractions if the training images were fractions too.
    are_fractions = images.dtype != np.uint8 and 0 < brightest <= 1
    if brightness > _SUSPECT_BRIGHTNESS or (are_fractions and span > _SUSPECT_BRIGHTNESS):
        raise InputError(
            f"The brightest pixel of {name} is {brightest:g}, but the training images ran from "
            f"{black:g} to {black + span:g}. Give both on one scale."
        )


def column_moments(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the mean and the standard deviation along the first axis, ignoring NaN.

    Values are first clipped to their 1st and 99th percentiles, so that one 999999 does not flatten
    all the rest. A constant column gets a deviation of 1.
    """
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # A column is all NaN.
        low, high = np.nanquantile(values, [0.01, 0.99], axis=0, method="nearest")
        clipped = np.where(low < high, np.clip(values, low, high), values)
        # Dividing by the largest magnitude keeps the squares from overflowing.
        size = np.maximum(np.nanmax(np.abs(clipped), axis=0), 1e-300)
        mean, deviation = np.nanmean(clipped / size, axis=0), np.nanstd(clipped / size, axis=0)
    return np.nan_to_num(mean * size), np.where(deviation > 1e-14, deviation * size, 1.0)


def embedding_moments(vectors: np.ndarray) -> tuple[np.ndarray, float]:
    """Returns the mean vector and one deviation for all dimensions, which preserves angles."""
    mean = vectors.mean(0, np.float64).astype(np.float32)
    deviation = float(np.sqrt(np.square(vectors - mean).mean(dtype=np.float64)))
    return mean, deviation if deviation > 1e-6 * np.abs(mean).max() else 1.0


def standardise(values: np.ndarray, centre: npt.ArrayLike, spread: npt.ArrayLike) -> np.ndarray:
    """Returns (values − centre)/spread in float32, clipped to ±6."""
    with np.errstate(over="ignore"):
        scaled = (values - np.asarray(centre)) / np.asarray(spread)
    return np.clip(scaled, -MAX_DEVIATIONS, MAX_DEVIATIONS).astype(np.float32)


class Curve(NamedTuple):
    """The values `knots` go to the standardised `levels`, and `note` says why."""

    knots: tuple[float, ...] = ()
    levels: tuple[float, ...] = ()
    note: str = ""


@np.errstate(all="ignore")  # Values near the largest float overflow, and then get no curve.
def fit_curve(cells: np.ndarray) -> Curve:
    """Returns a curve for a column's [n] sorted numbers, which is empty if they need none."""
    if len(cells) < FEWEST_CELLS:
        return Curve()
    body = without_outliers(cells)
    if _is_log_normal(body):
        knots = _knots(body)
        levels, note = np.log(knots), "a long tail, read on a log scale"
    elif reason := _reason_to_rank(body):
        knots = _knots(body)
        levels = np.searchsorted(body, knots, "left") + np.searchsorted(body, knots, "right")
        note = f"{reason}, read as ranks"
    elif len(body) < len(cells):
        reach = _STRAIGHT_DEVIATIONS * body.std()
        knots = np.clip(body[[0, -1]], body.mean() - reach, body.mean() + reach)
        levels = np.array([0, 1])
        note = f"{counted(len(cells) - len(body), 'outlier')} pulled in"
    else:
        return Curve()
    of_cells = np.interp(cells, knots, levels)
    levels = levels - of_cells.mean()
    levels /= max(of_cells.std(), np.abs(levels).max() / (MAX_DEVIATIONS - _MARGIN))
    if not np.isfinite([*levels, np.ptp(knots)]).all():
        return Curve()
    return Curve(tuple(knots.tolist()), tuple(levels.tolist()), note)


@np.errstate(over="ignore")
def follow_curve(values: np.ndarray, knots: npt.ArrayLike, levels: npt.ArrayLike) -> np.ndarray:
    """Maps [n] values to float32 levels, and NaN to NaN.

    The curve is straight between the knots. A value that its mean slope would take d beyond the
    last level goes only 1 − 1/(1 + log(1 + d)) beyond it, so even wild values keep their order.
    """
    knots, levels = np.asarray(knots), np.asarray(levels)
    excess = values - np.clip(values, knots[0], knots[-1])
    distance = np.abs(excess) / (knots[-1] - knots[0]) * (levels[-1] - levels[0])
    beyond = np.sign(excess) * _MARGIN * _saturate(distance)
    return (np.interp(values, knots, levels) + beyond).astype(np.float32)


@np.errstate(all="ignore")
def find_fences(cells: np.ndarray) -> tuple[float, ...]:
    """Returns the bounds of a column's [n] sorted numbers if wild ones lie outside, or else ().

    Wild numbers are common enough to spoil many rows. Unlike a tail they do not thin out on the
    way, and unlike a cluster they are scattered.
    """
    if len(cells) < FEWEST_CELLS:
        return ()
    low, high = _middle(cells)
    widths = np.maximum(low - cells, cells - high) / (high - low)
    for fence in _FENCE_WIDTHS:
        wild = cells[widths > fence]
        if len(wild) < max(_FEWEST_WILD, _WILD_SHARE * len(cells)):
            break
        on_the_way = np.count_nonzero(widths > fence / 3) - len(wild)
        is_scattered = wild[-1 - len(wild) // 4] - wild[len(wild) // 4] > high - low
        if is_scattered and len(wild) > _WILD_RATIO * on_the_way:
            inside = cells[widths <= fence]
            if cells[0] > 0 and _is_log_normal(inside):
                break  # On a log scale, they are merely its tail.
            if fence >= _TAIL_WIDTHS or not _reason_to_rank(inside):
                return float(low - fence * (high - low)), float(high + fence * (high - low))
    return ()


@np.errstate(over="ignore")
def wildness(values: np.ndarray, low: float, high: float) -> np.ndarray:
    """Maps [n] values to 0 within the fences, and in order to ±(½ to 1) outside them."""
    excess = np.nan_to_num(values - np.clip(values, low, high))
    return np.sign(excess) * (1 + _saturate(np.abs(excess) / (high - low))) / 2


def without_outliers(cells: np.ndarray) -> np.ndarray:
    """Returns those of the [n] sorted numbers that lie near the middle 80%."""
    low, high = _middle(cells)
    reach = _OUTLIER_WIDTHS * (high - low)
    return cells[(low - reach <= cells) & (cells <= high + reach)]


def count_values(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the different values of [n] sorted numbers, and how often each occurs."""
    bounds = np.concatenate([[0], np.flatnonzero(cells[1:] != cells[:-1]) + 1, [len(cells)]])
    return cells[bounds[:-1]], bounds[1:] - bounds[:-1]


def _saturate(distance: np.ndarray) -> np.ndarray:
    """Rises from 0 towards 1 so slowly that float32 tells any two orders of magnitude apart."""
    return 1 - 1 / (1 + np.log1p(distance))


def _middle(cells: np.ndarray) -> tuple[float, float]:
    """Returns the ends of the middle 80%, in which a spike counts only as a place."""
    commonest, others = _split_commonest(cells)
    if 0 < len(others) <= (1 - _SPIKE_SHARE) * len(cells):
        tenth = len(others) // 10
        return min(others[tenth], commonest), max(others[-1 - tenth], commonest)
    return cells[len(cells) // 10], cells[-1 - len(cells) // 10]


def _split_commonest(cells: np.ndarray) -> tuple[float, np.ndarray]:
    values, counts = count_values(cells)
    commonest = values[counts.argmax()]
    return commonest, cells[cells != commonest]


def _has_few_values(cells: np.ndarray) -> bool:
    return len(count_values(cells)[0]) < _FEWEST_VALUES


def _skewness(cells: np.ndarray) -> float:
    centred = (cells - cells.mean()) / (cells[-1] - cells[0])
    squares = centred * centred
    return squares @ centred / len(cells) / squares.mean() ** 1.5


def _is_log_normal(cells: np.ndarray) -> bool:
    """Whether the numbers are positive, span orders of magnitude, and are more even as logs."""
    tenth = len(cells) // 10
    if cells[0] <= 0 or cells[-1 - tenth] < _LOG_RATIO * cells[tenth] or _has_few_values(cells):
        return False
    return abs(_skewness(np.log(cells))) < _skewness(cells)


def _reason_to_rank(cells: np.ndarray) -> str | None:
    """Judges the column without its commonest value, since being mostly 0 is no tail."""
    if _has_few_values(cells):
        return None
    commonest, others = _split_commonest(cells)
    width, half = cells[-1] - cells[0], len(others) // 2
    if abs(_skewness(others)) > _LEAST_SKEW:
        return "a long tail"
    densest = (others[half:] - others[: len(others) - half]).min() or abs(others[half] - commonest)
    return "very unevenly spread" if width > _FLATTENED_WIDTHS * densest else None


def _knots(cells: np.ndarray) -> np.ndarray:
    """Returns quantiles, and both sides of the widest gap so that no straight part spans it."""
    commonest, others = _split_commonest(cells)
    quantiles = others[np.arange(_KNOTS) * (len(others) - 1) // (_KNOTS - 1)]
    gap = np.diff(cells).argmax()
    return np.unique(np.concatenate([quantiles, [commonest], cells[gap : gap + 2]]))


def truncated_svd(
    matrix: "np.ndarray | sparse.csr_array", iterations: int | Literal["auto"] = 3
) -> tuple[np.ndarray, np.ndarray]:
    """Finds the r = min(256, n, d) strongest directions of an [n, d] matrix, always the same ones.

    Args:
        matrix: is not centred here, so that a sparse one stays sparse. Of a very long one, a
            random sample of the rows is used.
        iterations: the power iterations of scikit-learn's `randomized_svd`.

    Returns:
        The [r] singular values, largest first, and the [d, r] axes that belong to them.
    """
    # scikit-learn takes a second to import, and predicting from a table does not need it.
    from sklearn.utils.extmath import randomized_svd

    if matrix.shape[0] > _MOST_SVD_ROWS:
        matrix = matrix[np.random.default_rng(0).permutation(matrix.shape[0])[:_MOST_SVD_ROWS]]
    rank = min(COMPONENTS, *matrix.shape)
    _, singular_values, axes = randomized_svd(matrix, rank, n_iter=iterations, random_state=0)
    return singular_values, axes.T
