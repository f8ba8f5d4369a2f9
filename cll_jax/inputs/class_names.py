"""A first guess at each row's class, from how close it lies to what the classes are called."""

import re
from collections.abc import Sequence

import numpy as np

from cll_jax.inputs.encoders.choice import Encoder
from cll_jax.inputs.rows import Rows
from cll_jax.tables.names import as_text

_BATCH_ROWS = 8192
# Identifiers part their words by an underscore, a hyphen, a dot or a capital letter.
_BETWEEN_WORDS = re.compile(r"[_.-]+|(?<=[a-z]{2})(?=[A-Z])")
# Encoders round differently from batch to batch, so equal texts can lie this far apart.
_ROUNDING = 1e-5


def in_words(description: str) -> str:
    """Spells out a name such as `card_arrival` or `CardArrival`. A phrase stays as it is."""
    text = as_text(description).strip()
    return text if " " in text else _BETWEEN_WORDS.sub(" ", text).strip()


def class_directions(encoder: Encoder, texts: Sequence[str]) -> np.ndarray | None:
    """Returns [K, width] unit vectors, each from the mean of the classes' texts towards one.

    What all the texts share, such as being short or being about banking, says nothing about any
    class. The result is None if the encoder reads no text, or finds no difference between these.
    """
    vectors = encoder.embed_descriptions(texts)
    if vectors is None:
        return None
    centred = vectors - vectors.mean(0)
    return _unit(centred) if np.abs(centred).max() > _ROUNDING else None


def mean_cosines(inputs: Rows, directions: Sequence[tuple[slice, np.ndarray]]) -> np.ndarray:
    """Returns the [n, K] cosines between rows and classes, averaged over some blocks of the rows.

    Args:
        inputs: n rows, whose blocks are centred. An empty cell's block is 0, and does not count.
        directions: for each block, its place in a row and the classes' unit vectors there.
    """
    cosines = []
    for rows in np.array_split(np.arange(len(inputs)), len(inputs) // _BATCH_ROWS + 1):
        batch = inputs[rows]
        total = np.sum([_unit(batch[:, block]) @ vectors.T for block, vectors in directions], 0)
        filled = np.sum([batch[:, block].any(1) for block, _ in directions], 0)
        cosines.append(total / np.maximum(filled, 1)[:, None])
    return np.concatenate(cosines, dtype=np.float32)


def _unit(vectors: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors / np.where(lengths > 0, lengths, 1)
