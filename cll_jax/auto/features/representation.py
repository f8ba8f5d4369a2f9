"""What is learned from the inputs alone: features for the networks, and views for the graphs."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from cll_jax.auto.features import image_features
from cll_jax.auto.numerics import sample_rows
from cll_jax.auto.projected import Projected, describe, project
from cll_jax.auto.tuning import TUNING, Tuning
from cll_jax.inputs.rows import Rows
from cll_jax.inputs.scaling import COMPONENTS, truncated_svd
from cll_jax.training.predictor import Predictor

# Principal axes come from a sample of at most this many rows and values, and filters from this
# many images.
_SAMPLE_ROWS, _SAMPLE_VALUES = 20_000, 40_000_000
_FILTER_IMAGES = 500
# One call takes at most this many images or flat rows, and this many values.
_BATCH_IMAGES, _BATCH_ROWS, _BATCH_VALUES = 64, 1024, 2**22


@dataclasses.dataclass(frozen=True)
class Representation:
    """The rows in fewer coordinates.

    Attributes:
        features: [n, width] inputs of the networks.
        views: gives, for each block of m rows, [m, d] points that are near where rows are alike.
        fixed: the arrays of `Projected` that give the features, or None if they are the inputs.
        columns: the features that come from a table's columns.
        embedding_scales: [width] factors that leave of the features only an encoder's vectors,
            without their whitening, or None if there are none.
    """

    features: np.ndarray
    views: Callable[[np.ndarray], list[np.ndarray]]
    fixed: dict[str, np.ndarray] | None
    columns: np.ndarray
    embedding_scales: np.ndarray | None

    def on_inputs(self, head: Predictor) -> Predictor:
        """The predictor of the original inputs, from one of the features."""
        if self.fixed is None:
            return head
        assert isinstance(head.module, Projected)
        module = dataclasses.replace(head.module, width=self.features.shape[1])
        weights = head.weights | {"collections": {"fixed": self.fixed}}
        return dataclasses.replace(head, module=module, weights=weights)


class _Block(NamedTuple):
    """The map (x − centre) @ axes for one block of a row.

    `deviations` are those of the principal axes, and None for columns that stay as they are.
    """

    kind: str
    centre: np.ndarray
    axes: np.ndarray
    deviations: np.ndarray | None


def represent(inputs: Rows, tuning: Tuning = TUNING) -> Representation:
    """Narrow columns stay. All else becomes half-whitened principal components."""
    shape, fixed = inputs.shape[1:], {}
    if is_image := image_features.is_image(shape):
        images = inputs[_sample(len(inputs), _FILTER_IMAGES, math.prod(shape))]
        fixed["filters"] = image_features.learn_filters(images)
    described = functools.partial(describe, fixed)
    width = _in_batches(described, inputs, np.arange(1)).shape[1]
    kinds, widths = zip(
        *inputs.blocks or [("image" if is_image else "columns", width)], strict=True
    )
    sample = _in_batches(described, inputs, _sample(len(inputs), _SAMPLE_ROWS, width))
    blocks = list(map(_fit_block, kinds, _split(sample, widths)))
    fixed["centre"] = np.hstack([block.centre for block in blocks])[None]
    fixed["projection"] = block_diag(*(block.axes for block in blocks))

    features = features_of(inputs, fixed)
    parts = _split(features, [block.axes.shape[1] for block in blocks])

    def views(rows: np.ndarray) -> list[np.ndarray]:
        return [_view(block, part[rows], tuning) for block, part in zip(blocks, parts, strict=True)]

    unchanged = all(block.deviations is None for block in blocks)
    scales = np.hstack(list(map(_embedding_scales, blocks))) if "embedding" in kinds else None
    is_column = np.repeat([kind == "columns" for kind in kinds], [part.shape[1] for part in parts])
    columns = np.flatnonzero(is_column).astype(np.int32)
    return Representation(features, views, None if unchanged else fixed, columns, scales)


def points_of(inputs: Rows) -> np.ndarray:
    """[n, d] points that are near where rows are alike, for a method that clusters them."""
    return np.hstack(represent(inputs).views(np.arange(len(inputs))))


def features_of(inputs: Rows, fixed: dict[str, np.ndarray]) -> np.ndarray:
    """The [n, width] features that `Projected` gives its head."""
    return _in_batches(functools.partial(project, fixed), inputs, np.arange(len(inputs)))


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


def _split(values: np.ndarray, widths: Sequence[int]) -> list[np.ndarray]:
    return np.split(values, np.cumsum(widths)[:-1], axis=1)


def _sample(rows: int, most: int, width: int) -> np.ndarray:
    return sample_rows(rows, min(most, max(COMPONENTS, _SAMPLE_VALUES // width)))


def _in_batches(
    function: Callable[[np.ndarray], np.ndarray], inputs: Rows, rows: np.ndarray
) -> np.ndarray:
    """Applies a function to batches of one size, so that images' features compile once."""
    most = _BATCH_IMAGES if len(inputs.shape) > 2 else _BATCH_ROWS
    size = int(np.clip(_BATCH_VALUES // math.prod(inputs.shape[1:]), 1, most))
    results = np.empty(0)
    for start in range(0, len(rows), size):
        batch = np.asarray(function(inputs[np.resize(rows[start : start + size], size)]))
        if not start:  # Joining the batches at the end would hold them all twice.
            results = np.empty((len(rows), *batch.shape[1:]), batch.dtype)
        results[start : start + size] = batch[: len(rows) - start]
    return results
