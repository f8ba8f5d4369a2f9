"""What is learned from the inputs alone: features for the networks, and views for the graphs."""

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import jax
import numpy as np
from scipy.linalg import block_diag

from cll_jax.auto.features import image_features, skew
from cll_jax.auto.features.projected import Projected
from cll_jax.auto.sampling import sample_rows
from cll_jax.auto.tuning import TUNING, Tuning
from cll_jax.inputs.reduction import COMPONENTS, truncated_svd
from cll_jax.inputs.rows import Rows
from cll_jax.maths.types import Array
from cll_jax.training.predictor import Predictor

# Principal axes come from a sample of at most this many rows and values, and filters from this
# many images.
_SAMPLE_ROWS, _SAMPLE_VALUES = 20_000, 40_000_000
_FILTER_IMAGES = 500
# One compiled call takes at most this many images or flat rows, and this many values.
_BATCH_IMAGES, _BATCH_ROWS, _BATCH_VALUES = 64, 1024, 2**22


@dataclasses.dataclass(frozen=True)
class Representation:
    """The rows in fewer coordinates.

    Attributes:
        features: [n, width] inputs of the networks.
        views: for each block of a row, [n, d] points that are near where rows are alike.
        fixed: the arrays of `Projected` that give the features, or None if they are the inputs.
        has_columns: whether some block is a table's columns, where nearness may mean little.
        embedding_scales: [width] factors that leave of the features only an encoder's vectors,
            without their whitening, or None if there are none.
    """

    features: np.ndarray
    views: list[np.ndarray]
    fixed: dict[str, np.ndarray] | None
    has_columns: bool
    embedding_scales: np.ndarray | None

    def on_inputs(self, head: Predictor) -> Predictor:
        """The predictor of the original inputs, from one of the features."""
        if self.fixed is None:
            return head
        hidden = getattr(head.module, "hidden", 0)
        knots = skew.KNOTS if "knots" in self.fixed else 0
        module = Projected(len(head.offsets), hidden, self.features.shape[1], knots)
        weights = {"params": {"head": head.weights["params"]}, "collections": {"fixed": self.fixed}}
        return dataclasses.replace(head, module=module, weights=head.weights | weights)


class _Block(NamedTuple):
    """The map (x − centre) @ axes for one block of a row.

    `deviations` are those of the principal axes, and None for columns that stay as they are.
    """

    kind: str
    centre: np.ndarray
    axes: np.ndarray
    deviations: np.ndarray | None


def represent(inputs: Rows, tuning: Tuning = TUNING) -> Representation:
    """Narrow columns stay, unless skewed. All else becomes half-whitened principal components."""
    shape, fixed = inputs.shape[1:], {}
    if is_image := image_features.is_image(shape):
        images = inputs[_sample(len(inputs), _FILTER_IMAGES, math.prod(shape))]
        fixed["filters"] = image_features.learn_filters(images)
    describe = functools.partial(_flat_description, fixed)
    width = _in_batches(describe, inputs, np.arange(1)).shape[1]
    kinds, widths = zip(
        *inputs.blocks or [("image" if is_image else "columns", width)], strict=True
    )
    sample = _in_batches(describe, inputs, _sample(len(inputs), _SAMPLE_ROWS, width))
    blocks = list(map(_fit_block, kinds, _split(sample, widths)))
    is_plain = np.repeat([block.deviations is None for block in blocks], widths)
    if is_plain.any():
        knots, shifts = skew.fit_ranks(sample * is_plain, tuning.least_skew)
        if shifts.any():
            fixed |= {"knots": knots, "shifts": shifts}
    fixed["centre"] = np.hstack([block.centre for block in blocks])[None]
    fixed["projection"] = block_diag(*(block.axes for block in blocks))

    features = project(inputs, fixed)
    parts = _split(features, [block.axes.shape[1] for block in blocks])
    views = [_view(block, part, tuning) for block, part in zip(blocks, parts, strict=True)]
    unchanged = is_plain.all() and "knots" not in fixed
    scales = np.hstack(list(map(_embedding_scales, blocks))) if "embedding" in kinds else None
    return Representation(features, views, None if unchanged else fixed, "columns" in kinds, scales)


def project(inputs: Rows, fixed: dict[str, np.ndarray]) -> np.ndarray:
    """The [n, width] features that `Projected` gives its head."""
    placed = jax.device_put(fixed)

    def features(x: np.ndarray) -> jax.Array:
        return _project(_flat_description(placed, x), placed["centre"], placed["projection"])

    return _in_batches(features, inputs, np.arange(len(inputs)))


def _fit_block(kind: str, sample: np.ndarray) -> _Block:
    """Each principal axis is divided by the root of its deviation, for a mean variance of 1."""
    width = sample.shape[1]
    if kind == "columns" and width <= COMPONENTS:
        return _Block(kind, np.zeros(width, np.float32), np.eye(width, dtype=np.float32), None)
    centre = sample.mean(0)
    singular_values, axes = truncated_svd(sample - centre)
    deviations = singular_values / math.sqrt(len(sample))
    deviations = np.maximum(deviations, 1e-3 * deviations[0] or 1)
    return _Block(kind, centre, axes / np.sqrt(deviations * deviations.mean()), deviations)


def _view(block: _Block, features: np.ndarray, tuning: Tuning) -> np.ndarray:
    """Columns as they are, and principal components at length 1, so that their angles count."""
    if block.deviations is None:
        return features
    points = features[:, : tuning.graph_components]
    if block.kind == "embedding":
        # An encoder has already weighed its directions, so their whitening is undone.
        points = points * np.sqrt(block.deviations[: tuning.graph_components])
    return points / np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1e-12)


def _embedding_scales(block: _Block) -> np.ndarray:
    if block.kind != "embedding" or block.deviations is None:
        return np.zeros(block.axes.shape[1], np.float32)
    return np.sqrt(block.deviations * block.deviations.mean(), dtype=np.float32)


def _flat_description(fixed: Mapping[str, Array], x: np.ndarray) -> Array:
    if "filters" in fixed:
        return _describe_images(x, fixed["filters"])
    x = x.reshape(len(x), -1)
    return skew.to_ranks(x, fixed["knots"], fixed["shifts"]) if "knots" in fixed else x


def _split(values: np.ndarray, widths: Sequence[int]) -> list[np.ndarray]:
    return np.split(values, np.cumsum(widths)[:-1], axis=1)


def _sample(rows: int, most: int, width: int) -> np.ndarray:
    return sample_rows(rows, min(most, max(COMPONENTS, _SAMPLE_VALUES // width)))


def _in_batches(
    function: Callable[[np.ndarray], Array], inputs: Rows, rows: np.ndarray
) -> np.ndarray:
    """Applies a function to batches of one size, so that it compiles once."""
    most = _BATCH_IMAGES if len(inputs.shape) > 2 else _BATCH_ROWS
    size = int(np.clip(_BATCH_VALUES // math.prod(inputs.shape[1:]), 1, most))
    batches = (np.resize(rows[start : start + size], size) for start in range(0, len(rows), size))
    return np.concatenate([np.asarray(function(inputs[batch])) for batch in batches])[: len(rows)]


_describe_images = jax.jit(image_features.describe)


@jax.jit
def _project(x: jax.Array, centre: jax.Array, projection: jax.Array) -> jax.Array:
    return (x - centre) @ projection
