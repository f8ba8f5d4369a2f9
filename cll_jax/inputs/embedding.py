"""One block of a network's inputs: an encoder's vectors, centred and scaled as a whole."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from cll_jax._base.progress import Progress
from cll_jax.inputs.encoders.choice import Encoder
from cll_jax.inputs.encoders.pretrained import Item
from cll_jax.inputs.scaling import embedding_moments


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
        present = _present(items)
        vectors = encoder.embed([item for item in items if item is not None], on_progress)
        embedding = cls(column, encoder, *embedding_moments(vectors[kept[present]]))
        return embedding, embedding._block(vectors, present)

    @property
    def width(self) -> int:
        return len(self.centre)

    def transform(self, items: Sequence[Item | None], on_progress: Progress) -> np.ndarray:
        """Returns the [n, width] block of inputs, in float32."""
        present = _present(items)
        if not present.any():
            return np.zeros((len(items), self.width), np.float32)
        vectors = self.encoder.embed([item for item in items if item is not None], on_progress)
        return self._block(vectors, present)

    def _block(self, vectors: np.ndarray, present: np.ndarray) -> np.ndarray:
        block = np.zeros((len(present), self.width), np.float32)
        block[present] = (vectors - self.centre) / self.spread
        return block


def _present(items: Sequence[Item | None]) -> np.ndarray:
    return np.array([item is not None for item in items], bool)
