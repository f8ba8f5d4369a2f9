"""Reading picture files. None of this needs a pretrained model."""

import io
import os
import struct
import zlib

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from cll_jax import InputError
from cll_jax._base.notices import quietly
from cll_jax.inputs.encoders import pictures
from cll_jax.inputs.encoders.pictures import array_pictures, square
from cll_jax.inputs.scaling import pixel_range
from cll_jax.tables.cells import Style

# Black but for a white top left quarter, so that every turn and flip gives another picture.
UPRIGHT = np.kron([[255, 0], [0, 0]], np.ones((32, 32))).astype(np.uint8)


def find(folder, *names):
    cells = pd.Series(names, range(2, len(names) + 2), object)
    style = Style(delimiter=",", source=str(folder / "labels.csv"))
    return pictures.find_pictures([cells], style, quietly)[0]


def assert_upright(picture):
    quarters = square(picture, 8)[1::5, 1::5].astype(int)
    assert np.abs(quarters - np.array([[255, 0], [0, 0]])[..., None]).max() < 8


def transparent_where_white(mode):
    black, alpha = Image.new("L", (64, 64)), Image.fromarray(255 - UPRIGHT)
    return Image.merge(mode, [black] * (len(mode) - 1) + [alpha])


@pytest.mark.parametrize(
    ("name", "image"),
    [
        ("grey.jpg", Image.fromarray(UPRIGHT)),
        ("print.jpeg", Image.fromarray(UPRIGHT).convert("CMYK")),
        ("large.JPG", Image.fromarray(UPRIGHT).resize((1600, 1600)).convert("RGB")),
        ("wide.webp", Image.fromarray(np.pad(UPRIGHT, ((0, 0), (40, 40)), "edge"))),
        ("palette.gif", Image.fromarray(UPRIGHT).convert("P")),
        ("deep.png", Image.fromarray(UPRIGHT.astype(np.uint16) * 15 + 3)),
        ("phone.avif", Image.fromarray(UPRIGHT).convert("RGB")),
        ("float.tiff", Image.fromarray(UPRIGHT / np.float32(255))),
        ("alpha.png", transparent_where_white("RGBA")),
        ("alpha.webp", transparent_where_white("RGBA")),
        ("grey alpha.png", transparent_where_white("LA")),
    ],
)
def test_every_form_gives_the_same_square(tmp_path, name, image):
    image.save(tmp_path / name)
    assert_upright(*find(tmp_path, name))


@pytest.mark.parametrize(
    ("orientation", "stored"),
    [
        (2, UPRIGHT[:, ::-1]),
        (3, UPRIGHT[::-1, ::-1]),
        (6, np.rot90(UPRIGHT)),
        (8, UPRIGHT[:, ::-1]),
    ],
)
def test_a_photograph_is_turned_as_its_exif_says(tmp_path, orientation, stored):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(stored).save(tmp_path / "a.jpg", exif=exif)
    assert_upright(*find(tmp_path, "a.jpg"))


@pytest.mark.parametrize("scale", [np.uint8(1), 1 / 255, 16 / 255, 1.0])
@pytest.mark.parametrize("channels", [1, 3])
def test_arrays_of_any_range(scale, channels):
    x = np.repeat(UPRIGHT[None, ..., None], channels, 3) * scale
    assert_upright(*array_pictures(x, *pixel_range(x)))


def test_names_are_relative_to_the_table_and_keys_go_by_content(tmp_path):
    (tmp_path / "sub").mkdir()
    for name, pixels in (("sub/a.png", UPRIGHT), ("copy.png", UPRIGHT), ("b.png", 255 - UPRIGHT)):
        Image.fromarray(pixels).save(tmp_path / name)
    a, windows, gap, copy, b = find(
        tmp_path, " sub/a.png", "sub\\a.png", None, tmp_path / "copy.png", "b.png"
    )
    assert (a.path, gap) == (windows.path, None)
    assert a.key == copy.key != b.key


def test_one_cells_file_is_found_without_being_opened(tmp_path):
    (tmp_path / "2024").mkdir()
    (tmp_path / "2024/a.png").touch()
    style = Style(delimiter=",", source=str(tmp_path / "labels.csv"))
    cells = [" 2024\\a.png", "2024", "b.png", "", None]
    found = [pictures.find_picture(cell, style) for cell in cells]
    assert found == [tmp_path / "2024/a.png", None, None, None, None]


def test_an_accent_may_be_written_apart_from_its_letter(tmp_path):
    Image.fromarray(UPRIGHT).save(tmp_path / "K\u00f6ln.png")
    Image.fromarray(UPRIGHT[:50]).save(tmp_path / "Malmo\u0308.png")
    files = find(tmp_path, "Ko\u0308ln.png", "Malm\u00f6.png")
    assert [file.shorter_side for file in files] == [64, 50]


def test_all_the_bad_files_are_listed_together(tmp_path):
    noise = np.random.default_rng(0).integers(0, 255, (64, 64), np.uint8)
    for kind in ("jpeg", "png"):
        Image.fromarray(noise).save(whole := io.BytesIO(), kind)
        (tmp_path / f"good.{kind}").write_bytes(whole.getvalue())
        (tmp_path / f"cut.{kind}").write_bytes(whole.getvalue()[:1500])
    for name, side in (("huge.png", 11_000), ("vast.png", 90_000)):
        header = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 0, 0, 0, 0)
        claimed = header + struct.pack(">I", zlib.crc32(header))
        (tmp_path / name).write_bytes(whole.getvalue()[:12] + claimed + whole.getvalue()[33:])
    (tmp_path / "page.jpg").write_text("<html>Not found</html>")
    Image.fromarray(noise).save(tmp_path / "drawing.eps")
    os.mkfifo(tmp_path / "pipe.png")
    expected = {
        "gone.jpg": "is missing",
        "cut.jpeg": "is damaged",
        "cut.png": "is damaged",
        "huge.png": "has over 120,000,000 pixels",
        "vast.png": "has over 120,000,000 pixels",
        "page.jpg": "is not a JPEG",
        "drawing.eps": "is not a JPEG",
        "pipe.png": "is not a file",
        "https://example.invalid/a.jpg": "is a web address",
    }
    with pytest.raises(InputError, match="Cannot use 9 of the 11 pictures") as error:
        find(tmp_path, *expected, "good.jpeg", "good.png")
    for line, (name, reason) in enumerate(expected.items(), 2):
        assert f"{name!r} (line {line}) {reason}" in str(error.value)
