"""Choosing bfloat16 or float32, and keeping the choice. Any processor can emulate bfloat16."""

import json
from pathlib import Path

import numpy as np
import pytest

import cll_jax
from cll_jax import InputError, InputWarning
from cll_jax._base.notices import quietly
from cll_jax.inputs.encoders import checkpoints, devices, inference
from cll_jax.inputs.encoders.pictures import array_pictures
from cll_jax.inputs.encoders.pretrained import DEFAULTS, Pretrained
from cll_jax.inputs.preprocessing import as_inputs, fit_preprocessor
from cll_jax.inputs.stored import describe_preprocessor, rebuild_preprocessor
from cll_jax.sweeps.records import read_results

pytestmark = [
    pytest.mark.extras,
    pytest.mark.skipif(not checkpoints.is_installed(), reason="needs the extra `encoders`"),
]
IMAGES = np.random.default_rng(0).integers(0, 256, (12, 28, 28, 3), np.uint8)
PICTURES = array_pictures(IMAGES, 0, 255)


@pytest.fixture(autouse=True)
def hardware_with_bfloat16(tmp_path, monkeypatch):
    monkeypatch.setenv("CLL_JAX_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv(devices.PRECISION_VARIABLE, raising=False)
    monkeypatch.setattr(devices, "has_bfloat16", lambda: True)


def save_vit(folder, pooler_bias=0.0):
    import torch
    import transformers

    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "image_size": 28, "patch_size": 14}
    config = transformers.ViTConfig(
        num_hidden_layers=1, num_attention_heads=1, initializer_range=0.1, **sizes
    )
    model = transformers.ViTModel(config)
    model.pooler.dense.bias.data += pooler_bias
    model.save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text('{"size": 28}')
    return str(folder)


@pytest.fixture
def vit(tmp_path):
    return save_vit(tmp_path / "vit")


def fitted(x, encoder):
    return fit_preprocessor(as_inputs(x), encoder=encoder)[0]


def test_the_hardware_decides_unless_the_user_does(vit, monkeypatch):
    assert "in bfloat16" in str(fitted(IMAGES, vit).encoders[0])
    monkeypatch.setenv(devices.PRECISION_VARIABLE, "float32")
    assert fitted(IMAGES, vit).encoders[0].precision == "float32"
    monkeypatch.setenv(devices.PRECISION_VARIABLE, "half")
    with pytest.raises(InputError, match="must be float32 or bfloat16, got 'half'"):
        fitted(IMAGES, vit)
    monkeypatch.delenv(devices.PRECISION_VARIABLE)
    monkeypatch.setattr(devices, "has_bfloat16", lambda: False)
    assert fitted(IMAGES, vit).encoders[0].precision == "float32"


@pytest.mark.parametrize(
    ("capabilities", "expected"),
    [({"avx512_f": True, "avx512_bf16": False}, False), ({"avx512_bf16": True}, True)],
)
def test_a_processor_that_only_emulates_it_has_no_bfloat16(monkeypatch, capabilities, expected):
    import torch

    monkeypatch.undo()
    monkeypatch.setattr(devices, "best_device", lambda: torch.device("cpu"))
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities)
    assert devices.has_bfloat16() is expected


def test_a_model_whose_differences_are_rounded_away_stays_in_float32(tmp_path, monkeypatch):
    """Its pooler's outputs all lie so near 1 that the cosine to float32 would pass them."""
    monkeypatch.setattr("cll_jax.inputs.encoders.recipes._PICTURE_POOLING", {})
    encoder = fitted(IMAGES, save_vit(tmp_path / "flat", pooler_bias=4.0)).encoders[0]
    exact, rounded = (encoder.at(each).embed(PICTURES, quietly) for each in devices.PRECISIONS)
    assert np.allclose(rounded, exact, rtol=0.01)
    assert encoder.precision == "float32"


def test_a_model_that_gives_nan_in_bfloat16_stays_in_float32(vit, monkeypatch):
    import torch

    def run(network, recipe, pictures):
        corners = np.concatenate(pictures)[:, 0, 0]
        return corners * (np.nan if torch.is_autocast_enabled("cpu") else 1.0)

    monkeypatch.setattr(inference, "embed_pictures", run)
    monkeypatch.setattr(devices, "best_device", lambda: torch.device("cpu"))
    Path(vit, "own.json").write_text("{}")  # This gives it a revision that no other test loads.
    assert fitted(IMAGES, vit).encoders[0].precision == "float32"


def test_the_precisions_do_not_mix_in_the_cache(vit, tmp_path, monkeypatch):
    encoder = Pretrained.for_pictures(checkpoints.locate(vit), PICTURES)
    rounded, exact = (encoder.at(each).embed(PICTURES, quietly) for each in ("bfloat16", "float32"))
    assert rounded.dtype == np.float32
    assert 1e-4 < np.abs(rounded - exact).max() < 0.02
    monkeypatch.setenv("CLL_JAX_CACHE", str(tmp_path / "empty"))
    assert np.array_equal(encoder.embed(PICTURES, quietly), exact)
    assert np.array_equal(encoder.at("bfloat16").embed(PICTURES, quietly), rounded)


def test_a_stored_model_keeps_its_precision_on_any_machine(vit, tmp_path, monkeypatch):
    preprocessor, rows = fitted(IMAGES, vit), np.arange(len(IMAGES))
    expected = preprocessor.transform(IMAGES)[rows]
    description, arrays = describe_preprocessor(preprocessor)
    monkeypatch.setenv("CLL_JAX_CACHE", str(tmp_path / "empty"))
    monkeypatch.setenv(devices.PRECISION_VARIABLE, "float32")
    monkeypatch.setattr(devices, "has_bfloat16", lambda: False)
    with pytest.warns(InputWarning, match="has to emulate"):
        inputs = rebuild_preprocessor(description, arrays).transform(IMAGES)
    assert np.allclose(inputs[rows], expected, atol=1e-5)

    (entry,) = description["embeddings"]
    entry["precision"] = "float8"
    with pytest.raises(ValueError, match="unknown precision"):
        rebuild_preprocessor(description, arrays)
    del entry["precision"]
    monkeypatch.setenv(devices.PRECISION_VARIABLE, "bfloat16")
    assert rebuild_preprocessor(description, arrays).encoders[0].precision == "float32"


def test_texts_are_pooled_in_float32_and_hardly_depend_on_their_batch(tmp_path, monkeypatch):
    texts = ["My card was charged twice.", "Where is my parcel? " * 30, "The app crashes."]
    encoder = fitted(texts, DEFAULTS["text"]).encoders[0]
    together = encoder.embed(texts, quietly)
    assert encoder.precision == "bfloat16"
    assert np.allclose(np.linalg.norm(together, axis=1), 1, atol=1e-6)
    assert (together * encoder.at("float32").embed(texts, quietly)).sum(1).min() > 0.9999
    monkeypatch.setenv("CLL_JAX_CACHE", str(tmp_path / "empty"))
    assert encoder.embed(texts[:1], quietly)[0] @ together[0] > 0.9999


def test_a_folder_of_results_keeps_its_precision_and_its_ids(vit, tmp_path, monkeypatch):
    y = np.arange(12) % 2
    data = {"x_train": IMAGES[:10], "y_train": y[:10], "x_test": IMAGES[10:], "y_test": y[10:]}

    def sweep(folder, seeds):
        settings = {"model": "linear", "method": "forward", "epochs": 1, "seed": seeds}
        return cll_jax.sweep(dataset=data, encoder=vit, out=tmp_path / "runs" / folder, **settings)

    (new,) = sweep("new", [0])
    monkeypatch.setenv(devices.PRECISION_VARIABLE, "float32")
    (old,) = sweep("old", [0])
    assert (new.encoder_precision, old.encoder_precision) == ("bfloat16", "float32")
    assert new.id == old.id
    assert new.validation_loss != old.validation_loss
    assert [run.encoder_precision for run in sweep("new", [0, 1])] == ["bfloat16"] * 2

    # A folder from before there was a choice names no precision.
    for path in (tmp_path / "runs" / "old").glob("*.json"):
        path.write_text(path.read_text().replace(', "encoder_precision": "float32"', ""))
        assert "encoder_precision" not in json.dumps(json.loads(path.read_text())["runs"])
    monkeypatch.delenv(devices.PRECISION_VARIABLE)
    resumed = sweep("old", [0, 1])
    assert [run.encoder_precision for run in resumed] == ["float32"] * 2
    assert resumed[0].record == old.record
    assert len(read_results(tmp_path / "runs")) == 4
