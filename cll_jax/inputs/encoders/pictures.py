"""Pictures as people have them: found by their files' names, and made upright, RGB and square."""

import concurrent.futures
import dataclasses
import functools
import hashlib
import io
import math
import os
import unicodedata
import warnings
from collections.abc import Hashable, Sequence
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from PIL import Image, ImageOps

from cll_jax._base.errors import InputError
from cll_jax._base.notices import OnProgress, counted
from cll_jax.inputs.scaling import pixel_range
from cll_jax.tables.cells import Style
from cll_jax.tables.names import as_text, is_packed_picture, unguarded

MAX_PIXELS = 120_000_000
ON_BLACK = "on black"
# Pillow opens more formats than these, but for some of them it starts another program.
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "PPM", "AVIF")
# A picture that is more than this much longer than wide is read in several squares, up to so many.
_NEARLY_SQUARE, _MOST_SQUARES = 1.5, 8
# A drawing on nothing whose darkest hundredth is this bright would vanish on white.
_LIGHT = 200

_MAX_FILES_LISTED = 200
_MAX_THREADS = 8
# Files are handed to the threads in batches, so that Ctrl-C waits for one batch at most.
_BATCH_SIZE = 256
# Setting bad files aside and reading the others each check them all, so the results are kept.
_FILES_REMEMBERED = 2**17

# A file's name, or the bytes that a table holds in its place.
Name = str | bytes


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


def find_pictures(
    columns: Sequence[pd.Series], style: Style, on_progress: OnProgress
) -> list[list[PictureFile | None]]:
    """Returns each column's files, checked, with None for an empty cell.

    Names are relative to the table's folder if it came from a file, and else to the working folder.
    """
    names, files, listing = _survey(columns, style, on_progress)
    if listing:
        raise InputError(listing)
    return [[files.get(name) for name in column_names] for column_names in names]


def unreadable_pictures(
    columns: Sequence[pd.Series], style: Style, on_progress: OnProgress
) -> tuple[np.ndarray, str]:
    """Returns a [columns, n] mask of the cells that `find_pictures` would refuse, and its words."""
    names, files, listing = _survey(columns, style, on_progress)
    return np.array([[bool(n) and n not in files for n in each] for each in names], bool), listing


def find_picture(cell: object, style: Style) -> Path | bytes | None:
    """Returns the file that one cell names, without opening it, or None if there is none."""
    if isinstance(name := _file_name(cell), bytes):
        return name
    path = _existing_path(name, _folder_of(style))
    return path if path and os.path.isfile(path) else None


def _survey(
    columns: Sequence[pd.Series], style: Style, on_progress: OnProgress
) -> tuple[list[list[Name]], dict[Name, PictureFile], str]:
    """Returns each column's names, the readable files by name, and the others in words."""
    folder = _folder_of(style)
    names = [[_file_name(cell) for cell in cells.tolist()] for cells in columns]
    first_row: dict[Name, Hashable] = {}
    for cells, column_names in zip(columns, names, strict=True):
        for row, name in zip(cells.index, column_names, strict=True):
            if name:
                first_row.setdefault(name, row)
    files, problems = _check_all(list(first_row), folder, on_progress)
    if not problems:
        return names, files, ""
    lines = [
        f"{repr(name[:200]) if isinstance(name, str) else 'The picture'} "
        f"({style.row_name(first_row[name])}) {problem}"
        for name, problem in problems.items()
    ]
    if len(lines) > _MAX_FILES_LISTED:
        lines[_MAX_FILES_LISTED:] = [f"and {len(lines) - _MAX_FILES_LISTED:,} more"]
    heading = (
        f"Cannot use {len(problems):,} of the {counted(len(first_row), 'picture')}, "
        f"whose names are relative to {folder.absolute()}:"
    )
    return names, files, "\n  ".join([heading, *lines])


def _folder_of(style: Style) -> Path:
    return Path(style.source).parent if style.source else Path()


def _file_name(cell: object) -> Name:
    return (is_packed_picture(cell) and cell["bytes"]) or unguarded(as_text(cell)).strip()


def _check_all(
    names: list[Name], folder: Path, on_progress: OnProgress
) -> tuple[dict[Name, PictureFile], dict[Name, str]]:
    """Returns the readable files by name, and what is wrong with each of the others."""
    files, problems = {}, {}
    check = functools.partial(_check, folder=folder)
    threads = min(_MAX_THREADS, joblib.cpu_count())
    with quiet_pillow(), concurrent.futures.ThreadPoolExecutor(threads) as pool:
        for start in range(0, len(names), _BATCH_SIZE):
            on_progress(start / len(names), f"checking {counted(len(names), 'picture')}")
            checks = {name: pool.submit(check, name) for name in names[start : start + _BATCH_SIZE]}
            for name, result in checks.items():
                try:
                    files[name] = result.result()
                except InputError as error:
                    problems[name] = str(error)
    return files, problems


def _check(name: Name, folder: Path) -> PictureFile:
    """Decodes the file, since nothing less finds one that is cut off.

    An error's message is only the reason, for the caller to put after the file's name.
    """
    if isinstance(name, bytes):
        return _decoded(name, hashlib.sha256(name).digest())
    path = _existing_path(name, folder)
    if path is None:
        raise InputError("is a web address; download it first" if "://" in name else "is missing")
    if not os.path.isfile(path):
        raise InputError("is not a file")
    try:
        with open(path, "rb") as file:
            key = hashlib.file_digest(file, "sha256").digest()
    except OSError as error:
        raise InputError(f"cannot be read ({error.strerror})") from error
    return _remembered(path, key)


def _decoded(file: Path | bytes, key: bytes) -> PictureFile:
    image, shorter_side = open_picture(file, side=1)
    # The cache may hold the vector of such a picture on white, under the plain hash.
    return PictureFile(file, key + b"black" * bool(image.info.get(ON_BLACK)), shorter_side)


_remembered = functools.lru_cache(_FILES_REMEMBERED)(_decoded)


def _existing_path(name: str, folder: Path) -> Path | None:
    """A table from Windows has backslashes, and macOS writes an accent apart from its letter."""
    with_slashes = name.replace("\\", "/")
    composed = unicodedata.normalize("NFC", with_slashes)
    decomposed = unicodedata.normalize("NFD", with_slashes)
    spellings = (name, with_slashes, composed, decomposed)
    paths = (folder / os.path.expanduser(spelling) for spelling in spellings)
    return next(filter(os.path.exists, paths), None)
