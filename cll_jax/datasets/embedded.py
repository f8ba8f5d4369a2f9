"""A benchmark whose images are replaced by a pretrained encoder's features."""

import dataclasses
import functools

import numpy as np
import numpy.typing as npt

from cll_jax._base.digests import digest
from cll_jax._base.errors import InputError
from cll_jax._base.notices import OnProgress, quietly
from cll_jax.datasets.dataset import Dataset, Scaling
from cll_jax.inputs.encoders import checkpoints, tfidf
from cll_jax.inputs.encoders.pictures import Pixels, array_pictures, checked_images, squares
from cll_jax.inputs.encoders.pretrained import DEFAULTS, Pretrained
from cll_jax.inputs.encoders.recipes import PictureRecipe
from cll_jax.inputs.rows import Rows
from cll_jax.inputs.scaling import embedding_moments, pixel_range


@dataclasses.dataclass(frozen=True, eq=False)
class EmbeddedDataset(Dataset):
    """A data set whose `x_train` and `x_test` are what `encoder` makes of those of `images`."""

    images: Dataset
    encoder: Pretrained

    @classmethod
    def blank(cls, images: Dataset, name: object, revision: str | None = None) -> "EmbeddedDataset":
        """Has zeros for features, so that settings can be checked before the slow `filled`.

        `revision` is the commit that earlier runs used, which a later one on the Hub does not undo.
        """
        if not isinstance(name, str):
            raise InputError(f"encoder must be one name or one folder, got {name!r}.")
        first = array_pictures(checked_images(images.x_train[:1]), *pixel_range(images.x_train))
        if name == tfidf.NAME or (checkpoint := checkpoints.locate(name, revision)).kind != "image":
            raise InputError(
                f"The encoder {name} reads text. Images need one such as {DEFAULTS['image']}."
            )
        encoder = Pretrained.for_pictures(checkpoint, first)
        assert isinstance(encoder.recipe, PictureRecipe)
        if len(squares(first[0], 1, windows=True)) == 1:  # Windows would change only the runs' ids.
            encoder = dataclasses.replace(
                encoder, recipe=dataclasses.replace(encoder.recipe, windows=False)
            )
        if encoder.recipe == PictureRecipe.of_format_2(checkpoint):
            # The features are those of sweeps that stored no recipe, so their runs stay valid.
            encoder = dataclasses.replace(encoder, recipe=None)
        zeros = np.zeros_like(encoder.embed(first, quietly))
        fields = {field.name: getattr(images, field.name) for field in dataclasses.fields(Dataset)}
        for part in ("x_train", "x_test"):
            fields[part] = np.broadcast_to(zeros, (len(fields[part]), zeros.size))
        return cls(**fields, images=images, encoder=encoder)

    def best_precision(self) -> str:
        return self.encoder.best_precision(self._pictures(self.images.x_train))

    def filled(self, precision: str, on_progress: OnProgress) -> "EmbeddedDataset":
        """Embeds all the images."""
        encoder = self.encoder.at(precision)
        x = encoder.embed(self._pictures(self.images.x_train, self.images.x_test), on_progress)
        x_train, x_test = np.split(x, [len(self.y_train)])
        return dataclasses.replace(self, x_train=x_train, x_test=x_test, encoder=encoder)

    def as_stored(self, x: npt.ArrayLike) -> np.ndarray:
        return self.encoder.embed(self._pictures(self.images.as_stored(x)), quietly)

    def rows(self, x: np.ndarray) -> Rows:
        return dataclasses.replace(super().rows(x), blocks=(("embedding", x.shape[1]),))

    @functools.cached_property
    def fingerprint(self) -> str:
        # The features are not hashed, because their last bits differ between machines.
        return digest(self.images.fingerprint, *self.encoder.identity)

    @functools.cached_property
    def scaling(self) -> Scaling:
        centre, spread = embedding_moments(self.x_train)
        return centre, np.float32(1 / spread)

    def _pictures(self, *arrays: np.ndarray) -> list[Pixels]:
        black, span = pixel_range(self.images.x_train)
        return [picture for x in arrays for picture in array_pictures(x, black, span)]
