import jax
import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageOps

import cll_jax as cll
from cll_jax.methods import augment
from cll_jax.methods.augment import OPERATIONS

PIXELS = np.random.default_rng(0).integers(30, 200, (32, 32, 3), np.uint8)
IMAGE = (PIXELS / 255).astype(np.float32)
KEYS = jax.random.split(jax.random.key(0), 64)


def affine(*matrix):
    return lambda image, s: image.transform(
        image.size, Image.AFFINE, [m(s) if callable(m) else m for m in matrix]
    )


def enhance(kind):
    return lambda image, s: kind(image).enhance(1 + 0.9 * s)


PILLOW = {
    "invert": lambda image, s: ImageOps.invert(image),
    "solarize": lambda image, s: ImageOps.solarize(image, 255 * (1 - abs(s))),
    "posterize": lambda image, s: ImageOps.posterize(image, 8 - round(4 * abs(s))),
    "autocontrast": lambda image, s: ImageOps.autocontrast(image),
    "equalize": lambda image, s: ImageOps.equalize(image),
    "brightness": enhance(ImageEnhance.Brightness),
    "colour": enhance(ImageEnhance.Color),
    "contrast": enhance(ImageEnhance.Contrast),
    "sharpness": enhance(ImageEnhance.Sharpness),
    "rotate": lambda image, s: image.rotate(30 * s),
    "shear_y": affine(1, 0, 0, lambda s: 0.3 * s, 1, 0),
    "translate_x": affine(1, 0, lambda s: 32 * 150 / 331 * s, 0, 1, 0),
    "translate_y": affine(1, 0, 0, 0, 1, lambda s: 32 * 150 / 331 * s),
}


@pytest.mark.parametrize("name", OPERATIONS)
def test_operations_match_pillow(name):
    for strength in (7 / 9, -4 / 9):
        ours = 255 * np.asarray(jax.jit(OPERATIONS[name])(IMAGE, strength))
        theirs = np.asarray(PILLOW[name](Image.fromarray(PIXELS), strength))
        # Pillow rounds to whole levels, and a few samples fall exactly between two pixels.
        assert np.mean(np.abs(ours - theirs) < 1.6) > 0.995


@pytest.mark.parametrize("channels", [1, 3])
def test_weak_views_are_shifts_and_only_colour_is_flipped(channels):
    image = IMAGE[..., :channels]
    padded = np.pad(image, ((4, 4), (4, 4), (0, 0)), "reflect")
    shifts = {padded[i : i + 32, j : j + 32].tobytes() for i in range(9) for j in range(9)}
    views = np.asarray(jax.jit(jax.vmap(augment.weak, (0, None)))(KEYS, image))
    flipped = [view.tobytes() not in shifts for view in views]
    assert all(view[:, ::-1].tobytes() in shifts for view in views[flipped])
    assert 20 < sum(flipped) < 44 if channels == 3 else not any(flipped)
    assert len({view.tobytes() for view in views}) > 30


def test_cutout_blanks_at_most_half_of_each_side():
    views = np.asarray(jax.jit(jax.vmap(augment.cutout, (0, None)))(KEYS, IMAGE))
    blanked = (views == 0).all(-1).sum((1, 2))
    assert blanked.max() == 256
    assert blanked.min() >= 64


def test_strong_views_of_colour_images_are_varied_images():
    views = np.asarray(jax.jit(jax.vmap(augment.strong, (0, None)))(KEYS, IMAGE))
    assert views.shape == (64, 32, 32, 3)
    assert (views.min(), views.max()) == (0, 1)  # the image itself stays below 0.8
    assert len({view.tobytes() for view in views}) == 64


def test_pocr_trains_through_the_loop_and_needs_images(blobs):
    lit_top = np.zeros((16, 16), np.uint8)
    lit_top[:8] = 200
    y = np.arange(600) % 4
    x = np.stack([np.rot90(lit_top, turns) for turns in y])
    data = {"x_train": x, "y_train": y, "x_test": x[:4], "y_test": y[:4]}
    (run,) = cll.sweep(dataset=data, method="pocr", model="linear", epochs=20, batch_size=64)
    assert run.test_accuracy == 1
    with pytest.raises(cll.InputError, match="needs images"):
        cll.sweep(dataset=blobs, method="pocr")
