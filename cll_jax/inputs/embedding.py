"""One block of a network's inputs: an encoder's vectors, centred and scaled as a whole."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from cll_jax._base.progress import Progress, quietly
from cll_jax.inputs.encoders.choice import Encoder
from cll_jax.inputs.encoders.pretrained import Item
from cll_jax.inputs.scaling import embedding_moments

# The centre and the spread come from an even sample of at most this many rows.
_SAMPLE_ROWS = 200_000


@dataclasses.dataclass(frozen=True, eq=False)
class Embedding:
    """Gives (vector − centre)/spread for each picture or text, and 0 for an empty cell.

    Attributes:
        column: the table's column that holds the items, or None for an array of images.
        encoder: makes the vectors.
        centre: the [width] mean of the training vectors.
        spread: their deviation, over all dimensions.
    """

    column: str | None
    encoder: Encoder
    centre: np.ndarray
    spread: float

    @classmethod
    def fit(
        cls,
        column: str | None,
        encoder: Encoder,
        items: Sequence[Item | None],
        kept: np.ndarray,
        on_progress: Progress,
    ) -> tuple["Embedding", np.ndarray]:
        """Returns the embedding, fitted to the items that are `kept`, and the block of them all."""
        vectors, present = _embed(encoder, items, on_progress)
        sample = np.flatnonzero(kept & present)
        moments = embedding_moments(vectors[sample[:: len(sample) // _SAMPLE_ROWS + 1]])
        embedding = cls(column, encoder, *moments)
        return embedding, embedding._scale_in_place(vectors, present)

    @property
    def width(self) -> int:
        return len(self.centre)

    def transform(self, items: Sequence[Item | None], on_progress: Progress) -> np.ndarray:
        """Returns the [n, width] block of inputs, in float32."""
        if all(item is None for item in items):
            return np.zeros((len(items), self.width), np.float32)
        return self._scale_in_place(*_embed(self.encoder, items, on_progress))

    def _scale_in_place(self, vectors: np.ndarray, present: np.ndarray) -> np.ndarray:
        vectors -= self.centre
        vectors /= self.spread
        vectors[~present] = 0
        return vectors


def width_of(encoder: Encoder, items: Sequence[Item | None]) -> int:
    """The length of the encoder's vectors, which only a vector tells."""
    return encoder.embed([next(item for item in items if item is not None)], quietly).shape[1]


def _embed(
    encoder: Encoder, items: Sequence[Item | None], on_progress: Progress
) -> tuple[np.ndarray, np.ndarray]:
    """Returns [n, width] vectors, and the [n] mask of those that belong to an item.

    Another item stands in for an empty cell, so that gigabytes of vectors need not be moved.
    """
    stand_in = next(item for item in items if item is not None)
    vectors = encoder.embed([stand_in if item is None else item for item in items], on_progress)
    return vectors, np.array([item is not None for item in items], bool)
