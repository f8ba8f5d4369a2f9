"""Pictures as people have them, made upright, opaque, RGB and square."""

import dataclasses
import hashlib
import math
import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from cll_jax._base.errors import InputError
from cll_jax.inputs.scaling import pixel_range

MAX_PIXELS = 120_000_000
# Pillow opens more formats than these, but for some of them it starts another program.
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "PPM", "AVIF")


@dataclasses.dataclass(frozen=True)
class PictureFile:
    """A file that is known to be readable; `key` is the hash of its bytes."""

    path: Path
    key: bytes
    shorter_side: int

    def image(self, side: int) -> Image.Image:
        try:
            return open_picture(self.path, side)[0]
        except InputError as error:
            raise InputError(f"{self.path} changed while it was in use: {error}.") from error


@dataclasses.dataclass(frozen=True)
class Pixels:
    """A [height, width, channels] array: bytes, or values from `black` to `black + span`."""

    values: np.ndarray
    black: float
    span: float

    @property
    def key(self) -> bytes:
        pixels = self._bytes()
        return hashlib.sha256(str(pixels.shape).encode() + pixels.tobytes()).digest()

    @property
    def shorter_side(self) -> int:
        return min(self.values.shape[:2])

    def image(self, side: int) -> Image.Image:
        pixels = self._bytes()
        return opaque(Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels))

    def _bytes(self) -> np.ndarray:
        if self.values.dtype == np.uint8:
            return self.values
        return _as_bytes(self.values, self.black, self.span)


Picture = PictureFile | Pixels


def checked_images(x: object) -> np.ndarray:
    """Refuses anything but an array of images that Pillow can take."""
    if not (isinstance(x, np.ndarray) and x.ndim == 4 and x.shape[3] <= 4):
        raise InputError(
            "An encoder takes images as [n, height, width, channels] with at most 4 channels, "
            f"but these inputs are {list(getattr(x, 'shape', ()))}."
        )
    return x


def array_pictures(images: np.ndarray, black: float, span: float) -> list[Pixels]:
    """Splits checked images into pictures; `black` and `span` are the training images' range."""
    return [Pixels(values, black, span) for values in images]


def square(picture: Picture, side: int) -> np.ndarray:
    """Returns the largest square in the middle, as [side, side, 3] bytes."""
    return np.asarray(ImageOps.fit(picture.image(side), (side, side), Image.Resampling.BICUBIC))


def open_picture(path: Path, side: int) -> tuple[Image.Image, int]:
    """Returns the RGB picture, with no more detail than `side` pixels need, and its shorter side.

    An error's message is only the reason, for the caller to put after the file's name.
    """
    Image.init()
    try:
        with Image.open(path, formats=[name for name in _FORMATS if name in Image.OPEN]) as image:
            size = image.size
            if math.prod(size) > MAX_PIXELS:
                raise Image.DecompressionBombError
            # A JPEG decodes far faster at a fraction of its size.
            image.draft("RGB", (2 * side, 2 * side))
            return opaque(ImageOps.exif_transpose(image)), min(size)
    except Image.DecompressionBombError:
        raise InputError(f"has over {MAX_PIXELS:,} pixels; scale it down") from None
    except Image.UnidentifiedImageError:
        raise InputError("is not a JPEG, PNG, WebP, GIF, BMP, TIFF or AVIF picture") from None
    except Exception as error:  # Each decoder has its own error for a damaged file.
        raise InputError(f"is damaged ({error})") from error


def quiet_pillow() -> warnings.catch_warnings:
    """Hides Pillow's remarks on size and odd metadata. Enter it outside any thread."""
    return warnings.catch_warnings(action="ignore")


def opaque(image: Image.Image) -> Image.Image:
    """Converts to RGB, on white where the picture was transparent."""
    if image.mode.startswith(("I", "F")):  # `convert` would clip deep grey to white.
        values = np.asarray(image)
        image = Image.fromarray(_as_bytes(values, *pixel_range(values)))
    if not image.has_transparency_data:
        return image.convert("RGB")
    white = Image.new("RGBA", image.size, "white")
    return Image.alpha_composite(white, image.convert("RGBA")).convert("RGB")


def _as_bytes(values: np.ndarray, black: float, span: float) -> np.ndarray:
    brightness = np.nan_to_num((values.astype(np.float32) - black) / span)
    return np.round(255 * np.clip(brightness, 0, 1)).astype(np.uint8)
