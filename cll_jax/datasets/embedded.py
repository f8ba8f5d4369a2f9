"""A benchmark whose images are replaced by a pretrained encoder's features."""

import dataclasses
import functools
from typing import Any

import numpy as np

from cll_jax._base.digests import digest
from cll_jax._base.errors import InputError
from cll_jax._base.progress import Progress, quietly
from cll_jax.datasets.dataset import Dataset
from cll_jax.inputs.encoders import checkpoints, tfidf
from cll_jax.inputs.encoders.embedding import centre_and_spread
from cll_jax.inputs.encoders.pictures import array_pictures, pixel_range
from cll_jax.inputs.encoders.pretrained import DEFAULTS, Pretrained


@dataclasses.dataclass(frozen=True, eq=False)
class EmbeddedDataset(Dataset):
    """`x_train` and `x_test` are what `encoder` makes of those of `images`."""

    images: Dataset
    encoder: Pretrained

    @classmethod
    def blank(cls, images: Dataset, name: Any) -> "EmbeddedDataset":
        """With zeros for features, so that settings can be checked before the long work."""
        if not isinstance(name, str):
            raise InputError(f"encoder must be one name or one folder, got {name!r}.")
        first = array_pictures(images.x_train[:1], *pixel_range(images.x_train))
        if name == tfidf.NAME or (found := checkpoints.locate(name)).kind != "image":
            raise InputError(
                f"The encoder {name} reads text. Images need one such as {DEFAULTS['image']}."
            )
        encoder = Pretrained.for_pictures(found, first)
        zeros = np.zeros_like(encoder.embed(first, quietly))
        fields = {field.name: getattr(images, field.name) for field in dataclasses.fields(Dataset)}
        for part in ("x_train", "x_test"):
            fields[part] = np.broadcast_to(zeros, (len(fields[part]), zeros.size))
        return cls(**fields, images=images, encoder=encoder)

    def filled(self, on_progress: Progress) -> "EmbeddedDataset":
        x = self._embed([self.images.x_train, self.images.x_test], on_progress)
        x_train, x_test = np.split(x, [len(self.y_train)])
        return dataclasses.replace(self, x_train=x_train, x_test=x_test)

    def as_stored(self, x: Any) -> np.ndarray:
        return self._embed([self.images.as_stored(x)], quietly)

    @functools.cached_property
    def fingerprint(self) -> str:
        # Not of the features, whose last bits differ between machines.
        return digest(self.images.fingerprint, self.encoder.revision, self.encoder.side)

    @functools.cached_property
    def scaling(self) -> tuple[Any, Any]:
        centre, spread = centre_and_spread(self.x_train)
        return centre, np.float32(1 / spread)

    def _embed(self, arrays: list[np.ndarray], on_progress: Progress) -> np.ndarray:
        black_and_span = pixel_range(self.images.x_train)
        pictures = [picture for x in arrays for picture in array_pictures(x, *black_and_span)]
        return self.encoder.embed(pictures, on_progress)
