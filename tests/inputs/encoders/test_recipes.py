"""Pooling and the preparation of pictures, on tiny random models of each family."""

import json
from pathlib import Path

import numpy as np
import pytest

from cll_jax import InputError
from cll_jax._base.notices import InputWarning, quietly
from cll_jax.inputs.encoders import checkpoints, recipes
from cll_jax.inputs.encoders.checkpoints import EncoderFiles
from cll_jax.inputs.encoders.pictures import array_pictures
from cll_jax.inputs.encoders.pretrained import Pretrained
from cll_jax.inputs.encoders.recipes import PictureRecipe, TextRecipe
from cll_jax.inputs.preprocessing import as_inputs, fit_preprocessor
from cll_jax.inputs.stored import describe_preprocessor, rebuild_preprocessor

WORDS = ["[PAD]", "[UNK]", "my", "card", "was", "charged", "twice", "refund"]
TEXTS = ["my card was charged twice", "refund my card"]
IMAGES = np.random.default_rng(0).integers(0, 256, (2, 32, 32, 3), np.uint8)
SQUARE = {"height": 32, "width": 32}
LAYERS = {
    "hidden_size": 8,
    "intermediate_size": 8,
    "num_hidden_layers": 1,
    "num_attention_heads": 1,
}
VIT = LAYERS | {"image_size": 32, "patch_size": 8}
TEXT_TOWER = LAYERS | {"vocab_size": 8, "bos_token_id": 0, "eos_token_id": 1}
RELEASED_VECTORS = Path(__file__).parents[2] / "files" / "format-2-vectors.json"

# Each family's model and its settings, and its processor and that one's settings.
PICTURE_MODELS = {
    "vit": ("ViT", VIT, "ViT", {"size": SQUARE, "image_std": [0.2, 0.3, 0.4]}),
    "not normalised": ("ViT", VIT, "ViT", {"size": SQUARE, "do_normalize": False}),
    "not rescaled": ("ViT", VIT, "ViT", {"size": SQUARE, "do_rescale": False}),
    "unused crop size": ("Beit", VIT, "Beit", {"size": SQUARE, "crop_size": 24}),
    "masked autoencoder": ("ViTMAE", VIT, "ViT", {"size": SQUARE}),
    "bgr": ("ViT", VIT, "MobileViT", {"size": {"shortest_edge": 32}, "crop_size": SQUARE}),
    "divided twice": (
        "ViT",
        VIT,
        "EfficientNet",
        {"size": SQUARE, "rescale_factor": 1 / 127.5, "rescale_offset": True},
    ),
    "patches": (
        "Siglip2",
        {"vision_config": LAYERS | {"num_patches": 16, "patch_size": 8}, "text_config": TEXT_TOWER},
        "Siglip2",
        {"patch_size": 8, "max_num_patches": 16},
    ),
}


@pytest.fixture(autouse=True)
def float32_and_an_empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CLL_JAX_ENCODER_PRECISION", "float32")
    monkeypatch.setenv("CLL_JAX_CACHE", str(tmp_path / "cache"))


def needs_transformers(test):
    missing = pytest.mark.skipif(not checkpoints.is_installed(), reason="needs `encoders`")
    return pytest.mark.extras(missing(test))


def write_settings(folder, files):
    for name, settings in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(json.dumps(settings))
    return EncoderFiles(folder, str(folder), "files:0123456789abcdef")


def save_model(folder, family, settings, head="Model"):
    """Draws the weights with NumPy, so that they do not depend on the version of transformers."""
    import torch
    import transformers

    config = getattr(transformers, f"{family}Config")(**settings)
    model = getattr(transformers, family + head)(config).eval()
    for _, weights in model.named_parameters():
        values = np.random.default_rng(weights.shape).normal(0, 0.5, tuple(weights.shape))
        weights.data = torch.tensor(values, dtype=torch.float32)
    model.save_pretrained(folder)
    return model


def save_picture_model(folder, name):
    import transformers

    family, settings, processor_family, processor_settings = PICTURE_MODELS[name]
    processor = getattr(transformers, f"{processor_family}ImageProcessorPil")(**processor_settings)
    processor.save_pretrained(folder)
    return save_model(folder, family, settings), processor


def save_text_model(folder, family="Bert", settings=TEXT_TOWER, head="Model"):
    import tokenizers
    import transformers

    words = tokenizers.Tokenizer(
        tokenizers.models.WordLevel({word: n for n, word in enumerate(WORDS)}, "[UNK]")
    )
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="[PAD]")
    tokenizer.save_pretrained(folder)
    return save_model(folder, family, settings, head)


def token_states(model, text):
    import torch

    tokens = torch.tensor([[WORDS.index(word) for word in text.split()]])
    return model(input_ids=tokens).last_hidden_state[0].detach().numpy()


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def embed_pictures(folder):
    pictures = array_pictures(IMAGES, 0, 255)
    encoder = Pretrained.for_pictures(checkpoints.locate(str(folder)), pictures)
    return encoder.embed(pictures, quietly)


@pytest.mark.parametrize(
    ("settings", "pooling"),
    [
        ({}, "mean"),
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, "first"),
        ({"pooling_mode_cls_token": False, "pooling_mode_lasttoken": True}, "last"),
        ({"pooling_mode": "cls"}, "first"),
        ({"pooling_mode": ["lasttoken"]}, "last"),
    ],
)
def test_pooling_files_of_old_and_new_sentence_transformers(tmp_path, settings, pooling):
    files = {"1_Pooling/config.json": settings, "tokenizer_config.json": {"model_max_length": 128}}
    assert TextRecipe.of(write_settings(tmp_path, files)) == TextRecipe(pooling, 128, windows=True)


def test_a_pooling_that_is_not_supported_warns(tmp_path):
    files = {"1_Pooling/config.json": {"pooling_mode": "weightedmean"}}
    with pytest.warns(InputWarning, match="weightedmean, which is not supported"):
        assert TextRecipe.of(write_settings(tmp_path, files)) == TextRecipe(
            "mean", 512, windows=True
        )


def test_an_older_file_of_mobilevit_asks_for_bgr_from_0_to_1(tmp_path):
    settings = {"crop_size": 256, "do_center_crop": True, "do_flip_channels": True, "size": 288}
    checkpoint = write_settings(tmp_path, {"preprocessor_config.json": settings})
    assert PictureRecipe.of(checkpoint) == PictureRecipe(
        (0, 0, 0), (1, 1, 1), bgr=True, windows=True
    )
    assert recipes.trained_side(checkpoint) == 256


@needs_transformers
@pytest.mark.parametrize("name", PICTURE_MODELS)
def test_pictures_get_the_vectors_of_the_models_own_processor(tmp_path, name):
    model, processor = save_picture_model(tmp_path, name)
    model.config.mask_ratio = 0.0
    output = getattr(model, "vision_model", model)(
        *processor(list(IMAGES), return_tensors="pt").values()
    )
    # ViT's classifier takes the class token, so its pooler may never have been trained.
    uses_pooler = "pooler_output" in output and model.config.model_type != "vit"
    expected = (output.pooler_output if uses_pooler else output.last_hidden_state[:, 0]).detach()
    expected = expected.numpy()
    assert np.abs(expected[0] - expected[1]).max() > 1e-3
    assert np.allclose(embed_pictures(tmp_path), expected, rtol=1e-4, atol=1e-5)


@needs_transformers
def test_image_settings_that_are_nested_in_the_processors_file(tmp_path):
    import transformers

    save_text_model(tmp_path / "words")
    images = transformers.CLIPImageProcessorPil(size={"shortest_edge": 32}, crop_size=SQUARE)
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path / "words")
    transformers.CLIPProcessor(images, tokenizer).save_pretrained(tmp_path)
    model = save_model(tmp_path, "CLIP", {"vision_config": VIT, "text_config": TEXT_TOWER})
    assert not (tmp_path / "preprocessor_config.json").exists()
    expected = model.vision_model(**images(list(IMAGES), return_tensors="pt")).pooler_output
    assert np.allclose(embed_pictures(tmp_path), expected.detach().numpy(), atol=1e-5)


@needs_transformers
@pytest.mark.parametrize(
    ("family", "caption"), [("CLIP", "a photo of a {}."), ("Siglip", "this is a photo of {}.")]
)
def test_a_text_side_scores_pictures_as_the_whole_model_does(tmp_path, family, caption):
    import transformers

    # CLIP reads the first end of text, which here is the padding.
    tower = TEXT_TOWER | {"max_position_embeddings": 12, "eos_token_id": 0}
    model = save_text_model(tmp_path, family, {"vision_config": VIT, "text_config": tower})
    processor = transformers.SiglipImageProcessorPil(size=SQUARE)
    processor.save_pretrained(tmp_path)
    tokens = transformers.PreTrainedTokenizerFast.from_pretrained(tmp_path)(
        [caption.format(name) for name in ("card", "my refund", "charged twice")],
        padding="max_length",
        max_length=12,
        return_tensors="pt",
    )
    output = model(input_ids=tokens["input_ids"], **processor(list(IMAGES), return_tensors="pt"))
    expected = (output.image_embeds @ output.text_embeds.T).detach().numpy()
    assert np.ptp(expected, axis=1).min() > 1e-3

    preprocessor, inputs = fit_preprocessor(IMAGES, encoder=tmp_path)
    names = preprocessor.encoders[0].embed_descriptions(["Card", "my refund.", "charged twice"])
    assert np.allclose(unit(embed_pictures(tmp_path) @ names.T), unit(expected), atol=1e-4)
    assert preprocessor.first_guess(inputs, ["card", "my_refund"]).shape == (2, 2)


@needs_transformers
@pytest.mark.parametrize("name", ["vit", "patches"])
def test_no_first_guess_without_a_text_side_or_without_its_tokenizer(tmp_path, name):
    save_picture_model(tmp_path, name)
    preprocessor, inputs = fit_preprocessor(IMAGES, encoder=tmp_path)
    assert preprocessor.first_guess(inputs, ["card", "refund"]) is None


@needs_transformers
@pytest.mark.parametrize(
    ("mode", "pool"),
    [
        ("cls", lambda states: states[0]),
        ("lasttoken", lambda states: states[-1]),
        ("mean", lambda states: states.mean(0)),
        ("max", lambda states: states.max(0)),
    ],
)
def test_texts_are_pooled_over_their_own_tokens(tmp_path, mode, pool):
    model = save_text_model(tmp_path)
    write_settings(tmp_path, {"1_Pooling/config.json": {"pooling_mode": mode}})
    vectors = Pretrained.for_texts(checkpoints.locate(str(tmp_path))).embed(TEXTS, quietly)
    expected = unit(np.array([pool(token_states(model, text)) for text in TEXTS]))
    assert np.allclose(vectors, expected, atol=1e-5)


@needs_transformers
def test_a_t5_that_was_saved_without_its_decoder(tmp_path):
    settings = {"vocab_size": 8, "d_model": 8, "d_kv": 4, "d_ff": 8, "num_layers": 1}
    model = save_text_model(tmp_path, "T5", settings, "EncoderModel")
    vectors = Pretrained.for_texts(checkpoints.locate(str(tmp_path))).embed(TEXTS, quietly)
    expected = unit(np.array([token_states(model, text).mean(0) for text in TEXTS]))
    assert np.allclose(vectors, expected, atol=1e-5)


@needs_transformers
def test_a_model_keeps_its_vectors_when_a_partial_snapshot_is_completed(tmp_path, monkeypatch):
    from huggingface_hub import constants

    repository, commit = tmp_path / "models--someone--tiny", "a" * 40
    snapshot = repository / "snapshots" / commit
    model = save_text_model(snapshot)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(commit)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.warns(InputWarning, match="may lack its pooling settings"):
        earlier, _ = fit_preprocessor(as_inputs(TEXTS), encoder="someone/tiny")
    description, arrays = describe_preprocessor(earlier)

    write_settings(snapshot, {"1_Pooling/config.json": {"pooling_mode": "cls"}})
    later, _ = fit_preprocessor(as_inputs(TEXTS), encoder="someone/tiny")
    loaded = rebuild_preprocessor(json.loads(json.dumps(description)), arrays)
    texts = [TEXTS[0], "card refund"]  # One is in the cache, and the other is not.
    states = [token_states(model, text) for text in texts]
    means, firsts = [each.mean(0) for each in states], [each[0] for each in states]
    assert np.allclose(loaded.encoders[0].embed(texts, quietly), unit(np.array(means)), atol=1e-5)
    assert np.allclose(later.encoders[0].embed(texts, quietly), unit(np.array(firsts)), atol=1e-5)


def save_released_case(folder, name):
    """Returns the side of the pictures, or None for a text model."""
    if name in PICTURE_MODELS:
        save_picture_model(folder, name)
        return 32
    save_text_model(folder)
    pooling = {"cls flag": {"pooling_mode_cls_token": True}, "cls name": {"pooling_mode": "cls"}}
    limit = {"max_seq_length": 4}
    write_settings(
        folder, {"1_Pooling/config.json": pooling[name], "sentence_bert_config.json": limit}
    )
    return None


@needs_transformers
@pytest.mark.parametrize(
    "name", ["vit", "not normalised", "bgr", "divided twice", "cls flag", "cls name"]
)
def test_an_encoder_without_a_recipe_gives_the_vectors_of_format_2(tmp_path, name):
    """Release 0.1.0 computed the stored vectors from these models. Never regenerate them."""
    side = save_released_case(tmp_path, name)
    entry = {"column": None, "spread": 1, "encoder": str(tmp_path), "side": side}
    entry["revision"] = checkpoints.locate(str(tmp_path)).revision
    description = {"kind": "table", "columns": [], "embeddings": [entry]}
    loaded = rebuild_preprocessor(description, {"embeddings/0/centre": np.zeros(8)})
    vectors = loaded.encoders[0].embed(array_pictures(IMAGES, 0, 255) if side else TEXTS, quietly)
    expected = json.loads(RELEASED_VECTORS.read_text())[name]
    assert np.allclose(vectors[:, :8], expected, rtol=1e-4, atol=1e-5)
    assert describe_preprocessor(loaded)[0] == description


@needs_transformers
def test_a_folder_without_its_tokenizer_is_refused(tmp_path):
    save_model(tmp_path, "Bert", TEXT_TOWER)
    with pytest.raises(InputError, match="has no tokenizer"):
        Pretrained.for_texts(checkpoints.locate(str(tmp_path))).embed(TEXTS, quietly)


@needs_transformers
def test_a_long_text_is_the_mean_of_its_parts_by_their_lengths(tmp_path):
    model = save_text_model(tmp_path)
    write_settings(tmp_path, {"sentence_bert_config.json": {"max_seq_length": 3}})
    ours = Pretrained.for_texts(checkpoints.locate(str(tmp_path))).embed(TEXTS, quietly)
    start, end, short = (
        unit(token_states(model, part).mean(0))
        for part in ("my card was", "charged twice", TEXTS[1])
    )
    assert np.allclose(ours, [unit(3 * start + 2 * end), short], atol=1e-5)


@needs_transformers
def test_a_long_picture_is_the_mean_of_its_squares(tmp_path):
    save_picture_model(tmp_path, "vit")
    wide = array_pictures(np.concatenate(IMAGES, axis=1)[None], 0, 255)
    encoder = Pretrained.for_pictures(checkpoints.locate(str(tmp_path)), wide)
    assert np.allclose(encoder.embed(wide, quietly)[0], embed_pictures(tmp_path).mean(0), atol=1e-4)


@needs_transformers
@pytest.mark.parametrize(
    ("family", "settings", "pool"),
    [
        ("ViT", VIT, lambda states: states[:, 0]),
        ("IJepa", VIT, lambda states: states.mean(1)),
        (
            "PoolFormer",
            {"hidden_sizes": [4, 4, 4, 6], "depths": [1] * 4},
            lambda states: states.mean((2, 3)),
        ),
    ],
)
def test_pictures_are_pooled_as_the_familys_classifier_does(tmp_path, family, settings, pool):
    import torch

    model = save_model(tmp_path, family, settings)
    write_settings(tmp_path, {"preprocessor_config.json": {"size": 32, "do_normalize": False}})
    pixels = torch.tensor(IMAGES.transpose(0, 3, 1, 2) / 255, dtype=torch.float32)
    expected = pool(model(pixels).last_hidden_state).detach().numpy()
    assert np.allclose(embed_pictures(tmp_path), expected, atol=1e-4)
