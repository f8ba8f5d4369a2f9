"""Embedding with a pretrained model, in batches, through the cache."""

import concurrent.futures
import dataclasses
import functools
import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from cll_jax._base.digests import digest
from cll_jax._base.errors import InputError
from cll_jax._base.notices import counted
from cll_jax._base.progress import Progress
from cll_jax.inputs.encoders import checkpoints, networks, pictures
from cll_jax.inputs.encoders.cache import Cache
from cll_jax.inputs.encoders.checkpoints import Checkpoint

DEFAULTS = {"image": "facebook/dinov2-small", "text": "sentence-transformers/all-MiniLM-L6-v2"}
# Raise this when preprocessing or pooling changes, so that old vectors are not used.
_RECIPE = 1
_BATCH, _BATCH_OF_LARGE_PICTURES = 32, 8
_SMALL_SIDE, _USUAL_SIDE = 98, 224
# These were trained at several sizes, and adapt their position embeddings to any.
_ANY_SIZE = ("dinov2", "dinov2_with_registers")


@dataclasses.dataclass(frozen=True)
class Pretrained:
    """A model at one revision. It reads pictures as squares of `side` pixels, or else texts."""

    name: str
    revision: str
    side: int | None = None

    @classmethod
    def for_pictures(cls, found: Checkpoint, sample: Sequence[pictures.Picture]) -> "Pretrained":
        """One size serves all the pictures, since features differ with it."""
        is_small = np.median([picture.shorter_side for picture in sample]) <= _SMALL_SIDE
        if is_small and found.settings("config.json").get("model_type") in _ANY_SIZE:
            return cls(found.name, found.revision, _SMALL_SIDE)
        settings = found.settings("preprocessor_config.json")
        size = settings.get("crop_size") or settings.get("size") or _USUAL_SIDE
        side = min(filter(None, size.values())) if isinstance(size, dict) else size
        return cls(found.name, found.revision, int(side))

    def __str__(self) -> str:
        size = f" at {self.side} pixels" if self.side else ""
        revision = self.revision.removeprefix(checkpoints.FOLDER_REVISION)[:7]
        return f"pretrained {self.name} (revision {revision}){size}"

    def embed(self, items: Sequence[Any], on_progress: Progress) -> np.ndarray:
        """[n, width] float32 for at least one item. Only what the cache lacks is computed."""
        if self.revision.startswith(checkpoints.FOLDER_REVISION):
            checkpoints.locate(self.name, self.revision)  # refuses a folder that has changed
        keys = [item.key if self.side else _text_key(item) for item in items]
        cache = Cache(digest(_RECIPE, self.revision, self.side))
        vectors = cache.find(keys)
        new = {key: item for key, item in zip(keys, items, strict=True) if key not in vectors}
        # Texts of like length need little padding.
        todo = list(new) if self.side else sorted(new, key=lambda key: -len(new[key]))
        stage = f"embedding {counted(len(todo), 'picture' if self.side else 'text')}"
        size = _BATCH_OF_LARGE_PICTURES if (self.side or 0) > _SMALL_SIDE else _BATCH
        for start in range(0, len(todo), size):
            network, batch = _network(self), todo[start : start + size]
            on_progress(start / len(todo), stage)
            result = self._run(network, [new[key] for key in batch])
            cache.add(batch, result)
            vectors |= zip(batch, result, strict=True)
        return np.stack([vectors[key] for key in keys])

    def _run(self, network: networks.Network, batch: list[Any]) -> np.ndarray:
        if self.side:
            with pictures.quiet_pillow(), concurrent.futures.ThreadPoolExecutor(4) as pool:
                batch = list(pool.map(functools.partial(pictures.square, side=self.side), batch))
        try:
            result = network(batch)
        except (AttributeError, IndexError, RuntimeError, TypeError, ValueError) as error:
            kind, reason = "pictures" if self.side else "texts", str(error).partition("\n")[0]
            raise InputError(f"The encoder {self.name} fails on these {kind}: {reason}") from error
        if not np.isfinite(result).all():
            raise InputError(f"The encoder {self.name} gave values that are not finite.")
        return result


def _text_key(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()


@functools.lru_cache(maxsize=2)
def _network(model: Pretrained) -> networks.Network:
    found = checkpoints.locate(model.name, model.revision)
    return networks.image_network(found) if model.side else networks.text_network(found)
