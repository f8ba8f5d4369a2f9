"""Pictures as people have them, made upright, opaque, RGB and square."""

import dataclasses
import hashlib
import io
import math
import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from cll_jax._base.errors import InputError
from cll_jax.inputs.scaling import pixel_range

MAX_PIXELS = 120_000_000
ON_BLACK = "on black"
# Pillow opens more formats than these, but for some of them it starts another program.
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "PPM", "AVIF")
# A picture that is more than this much longer than wide is read in several squares, up to so many.
_NEARLY_SQUARE, _MOST_SQUARES = 1.5, 8
# A drawing on nothing whose darkest hundredth is this bright would vanish on white.
_LIGHT = 200


@dataclasses.dataclass(frozen=True)
class PictureFile:
    """A file, or its bytes, known to be readable. `key` is a hash of them."""

    path: Path | bytes
    key: bytes
    shorter_side: int

    def image(self, side: int) -> Image.Image:
        try:
            return open_picture(self.path, side)[0]
        except InputError as error:
            raise InputError(f"{self.path!s} changed while it was in use: {error}.") from error


@dataclasses.dataclass(frozen=True)
class Pixels:
    """A [height, width, channels] array: bytes, or values from `black` to `black + span`."""

    values: np.ndarray
    black: float
    span: float

    @property
    def key(self) -> bytes:
        pixels = self._bytes()
        if pixels.shape[2] in (2, 4):
            pixels = np.asarray(self.image(0))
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
    return squares(picture, side, windows=False)[0]


def squares(picture: Picture, side: int, windows: bool) -> np.ndarray:
    """Returns [n, side, side, 3] bytes: the middle square, or with `windows` all of it."""
    image = picture.image(side)
    length = max(image.size) / min(image.size)
    count = min(math.ceil(length), _MOST_SQUARES) if windows and length > _NEARLY_SQUARE else 1
    centres = np.linspace(0, 1, count) if count > 1 else [0.5]
    resampling = Image.Resampling.BICUBIC
    fitted = (ImageOps.fit(image, (side, side), resampling, centering=(c, c)) for c in centres)
    return np.stack([np.asarray(square) for square in fitted])


def open_picture(path: Path | bytes, side: int) -> tuple[Image.Image, int]:
    """Returns the RGB picture, with no more detail than `side` pixels need, and its shorter side.

    An error's message is only the reason, for the caller to put after the file's name.
    """
    Image.init()
    file = io.BytesIO(path) if isinstance(path, bytes) else path
    try:
        with Image.open(file, formats=[name for name in _FORMATS if name in Image.OPEN]) as image:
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
    """Converts to RGB. What was transparent is white, or black behind a light drawing."""
    if image.mode.startswith(("I", "F")):  # `convert` would clip deep grey to white.
        values = np.asarray(image)
        image = Image.fromarray(_as_bytes(values, *pixel_range(values)))
    if not image.has_transparency_data:
        return image.convert("RGB")
    image = image.convert("RGBA")
    brightness, alpha = np.asarray(image.convert("LA")).reshape(-1, 2).T
    visible = brightness[alpha > alpha.max() / 2]
    is_light = alpha.min() < 255 and len(visible) > 0 and np.quantile(visible, 0.01) >= _LIGHT
    background = Image.new("RGBA", image.size, "black" if is_light else "white")
    result = Image.alpha_composite(background, image).convert("RGB")
    result.info[ON_BLACK] = is_light
    return result


def _as_bytes(values: np.ndarray, black: float, span: float) -> np.ndarray:
    brightness = np.nan_to_num((values.astype(np.float32) - black) / span)
    return np.round(255 * np.clip(brightness, 0, 1)).astype(np.uint8)
