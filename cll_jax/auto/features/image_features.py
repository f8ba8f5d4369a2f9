"""Descriptions of small images that need no labels and no pretrained model.

Every image gives histograms of gradient directions. A colour image also gives the pooled responses
of filters that are learned from its whitened patches by k-means.

A stored model holds its filters and nothing else of this file, so no number here may change.
"""

import jax
import jax.numpy as jnp
import numpy as np

# An array with a shorter side or more channels than these is not taken for a picture.
_FEWEST_PIXELS, _MOST_CHANNELS = 8, 4
# Each side is resized into this range.
_SMALLEST_SIDE, _LARGEST_SIDE = 16, 32
# Gradients are counted in this many directions, on a square grid of this many cells a side.
_DIRECTIONS, _CELLS = 8, 7
_FILTERS = 192
# Patches have this side and this spacing in pixels, and are pooled on a grid of this side.
_PATCH, _STRIDE, _PATCH_CELLS = 6, 2, 3
# A filter responds only above this value, so that a patch excites few of them.
_THRESHOLD = 0.5
# This gives the histograms about half the variance of the filters' responses.
_HISTOGRAM_WEIGHT = 2.0


def is_image(shape: tuple[int, ...]) -> bool:
    """Whether one example of this shape is a picture, and large enough to have edges."""
    return len(shape) == 3 and min(shape[:2]) >= _FEWEST_PIXELS and shape[2] <= _MOST_CHANNELS


def filter_shape(channels: int) -> tuple[int, int]:
    """The filters' shape: a column for each, with its bias last. Grey images have none."""
    return _PATCH * _PATCH * channels + 1, _FILTERS if channels > 1 else 0


# Accelerators round a product's factors by default, and would give a stored model other features.
@jax.default_matmul_precision("highest")
def describe(images: jax.Array, filters: jax.Array) -> jax.Array:
    """[n, d] features of [n, height, width, channels] images in 0..1."""
    images = _resized(images)
    histograms = _gradient_histograms(images.mean(-1))
    if not filters.size:
        return histograms
    responses = _patches(images) @ filters[:-1] + filters[-1][None, None, None]
    halves = [_pooled(jax.nn.relu(sign * responses - _THRESHOLD), _PATCH_CELLS) for sign in (1, -1)]
    return jnp.concatenate([_HISTOGRAM_WEIGHT * histograms, *halves], 1)


def learn_filters(images: np.ndarray) -> np.ndarray:
    """Spherical k-means on ZCA-whitened patches, with the whitening folded into the filters."""
    size, count = filter_shape(images.shape[-1])
    if not count:
        return np.zeros((size, 0), np.float32)
    patches = np.asarray(_sample_patches(images)).reshape(-1, size - 1)
    variances, axes = np.linalg.eigh(np.cov(patches.T))
    whitening = ((axes / np.sqrt(variances + 0.1)) @ axes.T).astype(np.float32)
    first = np.random.default_rng(0).normal(size=(count, size - 1)).astype(np.float32)
    filters = whitening @ np.asarray(_directions((patches - patches.mean(0)) @ whitening, first)).T
    return np.vstack([filters, -patches.mean(0) @ filters])


@jax.jit
def _sample_patches(images: jax.Array) -> jax.Array:
    return _patches(_resized(images))


@jax.jit
def _directions(points: jax.Array, first: jax.Array) -> jax.Array:
    """Spherical k-means from the directions `first`, in which a point and its negative agree."""

    def unit(rows: jax.Array) -> jax.Array:
        return rows / jnp.linalg.norm(rows, axis=1, keepdims=True)

    def update(_: int, directions: jax.Array) -> jax.Array:
        along = points @ directions.T
        best = jnp.abs(along).argmax(1)
        pulls = jnp.take_along_axis(along, best[:, None], 1) * points
        return unit(directions.at[best].add(pulls))

    return jax.lax.fori_loop(0, 10, update, unit(first))


def _resized(images: jax.Array) -> jax.Array:
    sides = np.clip(images.shape[1:3], _SMALLEST_SIDE, _LARGEST_SIDE).tolist()
    resized = jax.image.resize(images, (len(images), *sides, images.shape[3]), "linear")
    return jnp.maximum(resized, 0)


def _gradient_histograms(grey: jax.Array) -> jax.Array:
    """For each cell, the strength of its edges in each direction, and its brightness."""
    # The square roots keep faint edges from being drowned by strong ones.
    grey = jnp.sqrt(grey)
    padded = jnp.pad(grey, ((0, 0), (1, 1), (1, 1)), mode="edge")
    across = padded[:, 1:-1, 2:] - padded[:, 1:-1, :-2]
    down = padded[:, 2:, 1:-1] - padded[:, :-2, 1:-1]
    strength = jnp.sqrt(across**2 + down**2 + 1e-12)
    across, down, strength = across / strength, down / strength, jnp.sqrt(strength)
    angles = 2 * np.pi * np.arange(_DIRECTIONS) / _DIRECTIONS
    maps = [strength * jax.nn.relu(across * np.cos(a) + down * np.sin(a)) ** 8 for a in angles]
    stacked = jnp.stack([*maps, grey / 8], 1)
    rows, columns = (_windows(side, _CELLS) for side in grey.shape[1:])
    return jnp.sqrt(jnp.einsum("ndhw,ah,bw->ndab", stacked, rows, columns)).reshape(len(grey), -1)


def _patches(images: jax.Array) -> jax.Array:
    """[n, rows, columns, 36·channels], each with mean 0 and about the same contrast."""
    height, width = (side - _PATCH + 1 for side in images.shape[1:3])
    shifts = np.ndindex(_PATCH, _PATCH)
    parts = [images[:, i : i + height : _STRIDE, j : j + width : _STRIDE] for i, j in shifts]
    patches = jnp.concatenate(parts, -1)
    patches -= patches.mean(-1, keepdims=True)
    return patches * jax.lax.rsqrt((patches**2).mean(-1, keepdims=True) + 10 / 255**2)


def _pooled(maps: jax.Array, cells: int) -> jax.Array:
    """The root of each map's mean over each of cells × cells windows."""
    rows, columns = (_windows(side, cells) for side in maps.shape[1:3])
    windows = np.kron(rows, columns)
    pooled = jnp.einsum("ap,npc->nac", windows, maps.reshape(len(maps), windows.shape[1], -1))
    return jnp.sqrt(pooled).reshape(len(maps), -1)


def _windows(side: int, cells: int) -> np.ndarray:
    """[cells, side] Gaussian weights, so that a small shift changes little."""
    distances = (np.arange(side)[None] + 0.5) * cells / side - (np.arange(cells)[:, None] + 0.5)
    weights = np.exp(-2 * distances**2)
    return (weights / weights.sum(1, keepdims=True)).astype(np.float32)
