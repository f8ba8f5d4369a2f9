"""What is learned from the inputs alone: coordinates for the networks, and for the neighbours."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from scipy.linalg import block_diag
from sklearn.utils.extmath import randomized_svd

from cll_jax.auto.features import image_features
from cll_jax.auto.features.projected import Projected
from cll_jax.inputs.rows import Rows
from cll_jax.training.predictor import Predictor

_COMPONENTS, _GRAPH_COMPONENTS = 256, 128
_SAMPLE_ROWS, _SAMPLE_VALUES = 20_000, 40_000_000
_FILTER_IMAGES = 500
_BATCH_ROWS, _BATCH_VALUES = 64, 2**22


@dataclasses.dataclass(frozen=True)
class Representation:
    """The rows in fewer coordinates.

    Attributes:
        z: [n, width] inputs of the networks.
        views: for each part of a row, [n, d] points that are near where rows are alike.
        fixed: the arrays of `Projected` that give z; None if z is the inputs as they are.
        has_columns: some part is a table's columns, where nearness may mean little.
    """

    z: np.ndarray
    views: list[np.ndarray]
    fixed: dict[str, np.ndarray] | None
    has_columns: bool

    def on_inputs(self, head: Predictor) -> Predictor:
        """The predictor of the original inputs, from one of z."""
        if self.fixed is None:
            return head
        module = Projected(len(head.offsets), getattr(head.module, "hidden", 0), self.z.shape[1])
        own = {"params": {"head": head.weights["params"]}, "collections": {"fixed": self.fixed}}
        return dataclasses.replace(head, module=module, weights=head.weights | own)


def represent(inputs: Rows) -> Representation:
    """Narrow columns stay as they are; all else becomes its half-whitened principal components."""
    shape, fixed = inputs.shape[1:], {}
    if image := image_features.is_image(shape):
        images = inputs[_sample(len(inputs), _FILTER_IMAGES, math.prod(shape))]
        fixed["filters"] = image_features.learn_filters(images)
    features = functools.partial(_features, fixed)
    width = _mapped(features, inputs, np.arange(1)).shape[1]
    blocks = inputs.blocks or (("image" if image else "columns", width),)
    sample = _mapped(features, inputs, _sample(len(inputs), _SAMPLE_ROWS, width))
    parts = np.split(sample, np.cumsum([size for _, size in blocks])[:-1], axis=1)
    kept = [kind == "columns" and size <= _COMPONENTS for kind, size in blocks]
    centres, axes, spreads = zip(*map(_axes, parts, kept), strict=True)
    fixed |= {"centre": np.hstack(centres)[None], "projection": block_diag(*axes)}
    z = project(inputs, fixed)

    views = []
    own_parts = np.split(z, np.cumsum([len(spread) for spread in spreads])[:-1], axis=1)
    for (kind, _), as_given, own, spread in zip(blocks, kept, own_parts, spreads, strict=True):
        if not as_given:
            # An encoder has already weighed its directions, so their whitening is undone.
            own = own[:, :_GRAPH_COMPONENTS]
            own = own * np.sqrt(spread[:_GRAPH_COMPONENTS]) if kind == "embedding" else own
            own = own / np.maximum(np.linalg.norm(own, axis=1, keepdims=True), 1e-12)
        views.append(own)
    has_columns = any(kind == "columns" for kind, _ in blocks)
    return Representation(z, views, None if all(kept) else fixed, has_columns)


def project(inputs: Rows, fixed: dict[str, np.ndarray]) -> np.ndarray:
    """The [n, width] coordinates that `Projected` gives its head."""
    placed = jax.device_put(fixed)

    def coordinates(x: np.ndarray) -> jax.Array:
        return _project(_features(placed, x), placed["centre"], placed["projection"])

    return _mapped(coordinates, inputs, np.arange(len(inputs)))


def _features(fixed: dict[str, Any], x: np.ndarray) -> Any:
    return _describe(x, fixed["filters"]) if "filters" in fixed else x.reshape(len(x), -1)


def _axes(sample: np.ndarray, as_given: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The centre, the [d, m] map to coordinates of mean variance 1, and the axes' spreads."""
    width = sample.shape[1]
    if as_given:
        return np.zeros(width, np.float32), np.eye(width, dtype=np.float32), np.ones(width)
    centre = sample.mean(0)
    rank = min(_COMPONENTS, *sample.shape)
    _, spreads, axes = randomized_svd(sample - centre, rank, n_iter=3, random_state=0)
    spreads /= math.sqrt(len(sample))
    spreads = np.maximum(spreads, 1e-3 * spreads[0] or 1)
    return centre, axes.T / np.sqrt(spreads * spreads.mean()), spreads


def _sample(rows: int, most: int, values: int) -> np.ndarray:
    size = min(rows, most, max(_COMPONENTS, _SAMPLE_VALUES // values))
    return np.sort(np.random.default_rng(0).choice(rows, size, replace=False))


def _mapped(function: Callable[[np.ndarray], Any], inputs: Rows, rows: np.ndarray) -> np.ndarray:
    """Applies a function to batches of one size, so that it compiles once."""
    most = _BATCH_ROWS if len(inputs.shape) > 2 else 16 * _BATCH_ROWS
    size = int(np.clip(_BATCH_VALUES // math.prod(inputs.shape[1:]), 1, most))
    batches = (np.resize(rows[start : start + size], size) for start in range(0, len(rows), size))
    return np.concatenate([np.asarray(function(inputs[batch])) for batch in batches])[: len(rows)]


_describe = jax.jit(image_features.describe)


@jax.jit
def _project(x: jax.Array, centre: jax.Array, projection: jax.Array) -> jax.Array:
    return (x - centre) @ projection
