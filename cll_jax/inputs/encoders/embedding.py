"""One block of a network's inputs: an encoder's vectors, centred and scaled as a whole."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from cll_jax._base.progress import Progress
from cll_jax.inputs.encoders.pretrained import Pretrained
from cll_jax.inputs.encoders.tfidf import Tfidf


@dataclasses.dataclass(frozen=True, eq=False)
class Embedding:
    """(vector − [width] centre)/spread for each item of a `column`, or of an array if it is None.

    An item that is None, from an empty cell, gives 0.
    """

    column: str | None
    model: Pretrained | Tfidf
    centre: np.ndarray
    spread: float

    @classmethod
    def fit(
        cls,
        column: str | None,
        model: Pretrained | Tfidf,
        items: Sequence[Any],
        kept: np.ndarray,
        on_progress: Progress,
    ) -> tuple["Embedding", np.ndarray]:
        """Also gives the block of all the items. Only those `kept` set the centre and spread."""
        present = _present(items)
        vectors = model.embed([item for item in items if item is not None], on_progress)
        embedding = cls(column, model, *centre_and_spread(vectors[kept[present]]))
        return embedding, embedding._block(vectors, present)

    @property
    def kind(self) -> str:
        return "image" if isinstance(self.model, Pretrained) and self.model.side else "text"

    def encode(self, items: Sequence[Any], on_progress: Progress) -> np.ndarray:
        """[n, width] float32."""
        given = [item for item in items if item is not None]
        vectors = self.model.embed(given, on_progress) if given else self.centre[None][:0]
        return self._block(vectors, _present(items))

    def _block(self, vectors: np.ndarray, present: np.ndarray) -> np.ndarray:
        block = np.zeros((len(present), len(self.centre)), np.float32)
        block[present] = (vectors - self.centre) / self.spread
        return block


def centre_and_spread(vectors: np.ndarray) -> tuple[np.ndarray, float]:
    """The mean, and one deviation for all dimensions, which keeps the encoder's geometry."""
    centre = vectors.mean(0, np.float64).astype(np.float32)
    spread = float(np.sqrt(np.square(vectors - centre).mean(dtype=np.float64)))
    return centre, spread if spread > 1e-6 * np.abs(centre).max() else 1.0


def _present(items: Sequence[Any]) -> np.ndarray:
    return np.array([item is not None for item in items], bool)
