"""The real default models on a few inputs, and a tiny one in a folder."""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.datasets import load_sample_images

import cll_jax
from cll_jax import InputError
from cll_jax._base.notices import quietly
from cll_jax.inputs.encoders import checkpoints, inference, pretrained
from cll_jax.inputs.encoders.pictures import array_pictures
from cll_jax.inputs.encoders.pretrained import DEFAULTS, Pretrained
from cll_jax.inputs.encoders.recipes import PictureRecipe
from cll_jax.tables import source

pytestmark = [
    pytest.mark.extras,
    pytest.mark.skipif(not checkpoints.is_installed(), reason="needs the extra `encoders`"),
]
QUICK = {"method": "forward", "model": "linear", "epochs": 20, "learning_rate": 0.01, "folds": 2}
FLAGS = [f"--{name}={value}" for name, value in QUICK.items()]


@pytest.fixture(autouse=True)
def float32_and_an_empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CLL_JAX_ENCODER_PRECISION", "float32")
    monkeypatch.setenv("CLL_JAX_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def embedded(monkeypatch):
    """The size of each batch that a network is given."""
    sizes, run = [], Pretrained._compute

    def spy(self, batch):
        sizes.append(len(batch))
        return run(self, batch)

    monkeypatch.setattr(Pretrained, "_compute", spy)
    return sizes


@pytest.fixture(scope="module")
def crops():
    """Twelve small views of scikit-learn's two photographs, by turns a temple and a flower."""
    photos = load_sample_images().images
    return np.stack([photos[n % 2][5 * n :: 5, 100 + 9 * n :: 5][:64, :64] for n in range(12)])


@pytest.fixture
def tiny(tmp_path):
    import transformers

    config = transformers.Dinov2Config(hidden_size=8, num_hidden_layers=1, num_attention_heads=1)
    transformers.Dinov2Model(config).save_pretrained(tmp_path / "tiny")
    (tmp_path / "tiny" / "preprocessor_config.json").write_text('{"size": 28}')
    return tmp_path / "tiny"


def fit(x, **settings):
    return cll_jax.ComplementaryClassifier(**QUICK, **settings).fit(x, [1, 0] * (len(x) // 2))


def test_pictures_get_the_pooled_output_of_the_models_own_pipeline(crops, picture_encoder):
    import transformers

    if "dinov2" not in picture_encoder:
        pytest.skip("the Hub does not serve DINOv2 here")
    found, small = checkpoints.locate(DEFAULTS["image"]), array_pictures(crops[:2], 0, 255)
    large = array_pictures(np.zeros((1, 300, 400, 3), np.uint8), 0, 255)
    assert Pretrained.for_pictures(found, large).side == 224
    ours = Pretrained.for_pictures(found, small).embed(small, quietly)
    processor = transformers.BitImageProcessorPil.from_pretrained(DEFAULTS["image"])
    inputs = processor(
        list(crops[:2]), size={"shortest_edge": 98}, crop_size=98, return_tensors="pt"
    )
    theirs = transformers.AutoModel.from_pretrained(DEFAULTS["image"])(**inputs).pooler_output
    assert np.allclose(ours, theirs.detach().numpy(), atol=1e-3)


def test_texts_get_the_normalised_mean_of_their_own_tokens():
    import transformers

    name, texts = DEFAULTS["text"], ["My card was charged twice.", "long " * 900]
    ours = Pretrained.for_texts(checkpoints.locate(name)).embed(texts, quietly)
    theirs = np.mean(transformers.pipeline("feature-extraction", name)(texts[0])[0], axis=0)
    assert np.allclose(ours[0], theirs / np.linalg.norm(theirs), atol=1e-5)
    assert np.linalg.norm(ours[1]) == pytest.approx(1, abs=1e-5)


@pytest.mark.usefixtures("picture_encoder")
def test_the_commands_on_a_folder_of_pictures_with_text(cli, crops, embedded, monkeypatch):
    Path("data/photos").mkdir(parents=True)
    files = [f"photos/{n}.{('jpg', 'png', 'webp')[n % 3]}" for n in range(12)]
    for n, file in enumerate(files):
        Image.fromarray(crops[n, : 64 - n]).save(f"data/{file}")
    table = pd.DataFrame({"file": files, "note": ["seen in May", "a bit dark", "by Ann"] * 4})
    table = table.assign(**{"not": ["flower", "temple"] * 6, "is": ["temple", "flower"] * 6})
    table[:8].drop(columns="is").to_csv("data/labels.csv", index=False)
    table[8:].to_csv("data/new.csv", index=False)
    command = ("fit", "data/labels.csv", "--not_column=not", "--image_column=file", *FLAGS)
    for _ in range(2):
        status, out, _ = cli(*command, "--text_column=note")
        assert (status, embedded) == (0, [1, 1, 7, 2])  # The first two tell the widths.
    assert all(f"pretrained {name}" in out for name in DEFAULTS.values())
    stored = json.loads(np.load("model.cll")["model.json"])["inputs"]["embeddings"]
    for entry, name in zip(stored, DEFAULTS.values(), strict=True):
        assert (entry["encoder"], entry["revision"]) == (name, checkpoints.locate(name).folder.name)

    monkeypatch.setattr(source, "_CHUNK_ROWS", 2)
    pd.concat([table[8:], table[:2].assign(file=["a.jpg", "b.jpg"])]).to_csv("data/bad.csv")
    status, _, err = cli("predict", "model.cll", "data/bad.csv")
    assert (status, err.count("is missing"), embedded) == (2, 2, [1, 1, 7, 2])
    assert cli("predict", "model.cll", "data/new.csv")[0] == 0
    assert pd.read_csv("predictions.csv").prediction.tolist() == ["temple", "flower"] * 2
    # The new pictures are the old ones, moved by a few pixels.
    _, out, err = cli("evaluate", "model.cll", "data/new.csv", "--label_column=is")
    assert "near-copies" in out + err


def test_paths_and_an_array_of_the_same_pictures_agree(crops, tiny, tmp_path):
    paths = [tmp_path / f"{n}.png" for n in range(12)]
    for path, crop in zip(paths, crops, strict=True):
        Image.fromarray(crop).save(path)
    fit(crops, encoder=tiny).save(tmp_path / "m.cll")
    from_array = cll_jax.load(tmp_path / "m.cll").predict_proba(crops)
    assert np.allclose(fit(paths, encoder=tiny).predict_proba(paths), from_array, atol=1e-4)


def test_an_interrupted_embedding_goes_on_where_it_stopped(crops, tiny, embedded, monkeypatch):
    def interrupt(share, stage):
        if share > 0.5:
            raise KeyboardInterrupt

    monkeypatch.setattr(pretrained, "_BATCH_SIZE", 5)
    clf = cll_jax.ComplementaryClassifier(**QUICK, encoder=tiny)
    with pytest.raises(KeyboardInterrupt):
        clf.fit(crops, [1, 0] * 6, on_embedding=interrupt)
    assert embedded == [1, 5, 5]
    clf.fit(crops, [1, 0] * 6)
    assert embedded == [1, 5, 5, 1]


def test_a_folder_may_move_but_not_change(crops, tiny, tmp_path):
    clf, path = fit(crops, encoder=tiny), tmp_path / "m.cll"
    clf.save(path)
    expected, moved = clf.predict_proba(crops), shutil.move(tiny, tmp_path / "moved")
    with pytest.raises(InputError, match="If it has moved, say where"):
        cll_jax.load(path).predict(crops)
    loaded = cll_jax.load(path, encoder=moved)
    assert np.array_equal(loaded.predict_proba(crops), expected)
    weights = Path(moved, "model.safetensors")
    weights.write_bytes(weights.read_bytes()[:-4] + b"\0\0\0\1")
    with pytest.raises(InputError, match="has changed since the model was fitted"):
        loaded.predict(crops)
    with pytest.raises(InputError, match="is not a copy"):
        cll_jax.load(path, encoder=moved)


@pytest.mark.usefixtures("picture_encoder")
def test_prediction_asks_the_hub_for_the_stored_revision_only(crops, tmp_path, monkeypatch):
    import huggingface_hub

    fit(crops[:4], encoder=DEFAULTS["image"]).save(tmp_path / "m.cll")
    found, asked = checkpoints.locate(DEFAULTS["image"]), []

    def with_revision(revision):
        path = tmp_path / "other.cll"
        with zipfile.ZipFile(tmp_path / "m.cll") as old, zipfile.ZipFile(path, "w") as new:
            for name in old.namelist():
                new.writestr(name, old.read(name).replace(found.revision.encode(), revision))
        return path

    def download(name, revision, allow_patterns):
        asked.append((name, revision))
        return found.folder

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    older = cll_jax.load(with_revision(b"a" * 40))
    assert not asked
    older.predict(crops[:1])
    assert asked == [(DEFAULTS["image"], "a" * 40)]
    with pytest.raises(InputError, match="no exact revision"):
        cll_jax.load(with_revision(b"main"))


def test_a_folders_own_code_and_pickles_are_never_loaded(tiny, tmp_path):
    (tiny / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    config = json.loads((tiny / "config.json").read_text())
    config["auto_map"] = {"AutoConfig": "own.Config", "AutoModel": "own.Model"}
    config |= dict.fromkeys(["attn_implementation", "_attn_implementation_internal"], "no kernel")
    (tiny / "config.json").write_text(json.dumps(config))
    recipe = PictureRecipe.of(checkpoints.locate(str(tiny)))
    run = inference.picture_network(checkpoints.locate(str(tiny)), recipe).run
    assert run({"pixel_values": np.zeros((1, 3, 28, 28), np.float32)}).shape == (1, 8)
    (tiny / "config.json").write_text(json.dumps(config | {"model_type": "own"}))
    with pytest.raises(InputError, match="without code from the model's own files"):
        inference.picture_network(checkpoints.locate(str(tiny)), recipe)
    assert not (tmp_path / "ran").exists()
    (tiny / "model.safetensors").rename(tiny / "pytorch_model.bin")
    with pytest.raises(InputError, match=r"has no model\.safetensors"):
        checkpoints.locate(str(tiny))


@pytest.mark.usefixtures("picture_encoder")
def test_a_sweep_embeds_only_the_rows_it_uses_and_says_so(cli, crops, embedded):
    y = np.arange(12) % 2
    np.savez("data.npz", x_train=crops[:10], y_train=y[:10], x_test=crops[10:], y_test=y[10:])
    settings = {"dataset": "data.npz", "encoder": DEFAULTS["image"], "train_size": 6, "epochs": 20}
    settings |= {"model": "linear", "method": "forward,scl_nl", "out": "out"}
    flags = [f"--{name}={value}" for name, value in settings.items()]
    assert "needs images" in cli("run", *flags, "--method=pocr")[2]
    assert sum(embedded) == 1  # to learn the width
    status, out, _ = cli("run", *flags)
    assert (status, sum(embedded), out.count(f"pretrained {DEFAULTS['image']}")) == (0, 8, 2)
    run = cll_jax.sweep(**settings)[0]
    assert run.encoder_revision == checkpoints.locate(DEFAULTS["image"]).revision
    assert (run.test_accuracy, run.predict(crops[6:]).tolist()) == (1, y[6:].tolist())


def test_a_new_commit_on_the_hub_strands_no_sweep_and_no_model(crops, tiny, tmp_path, monkeypatch):
    head = ["a" * 40]

    def download(name, revision):
        assert name == "someone/tiny"
        folder = tmp_path / "hub" / (revision or head[0])
        return shutil.copytree(tiny, folder, dirs_exist_ok=True)

    monkeypatch.setattr(checkpoints, "_download", download)
    y = np.arange(12) % 2
    data = {"x_train": crops[:10], "y_train": y[:10], "x_test": crops[10:], "y_test": y[10:]}
    settings = {"dataset": data, "encoder": "someone/tiny", "model": "linear", "epochs": 1}
    first = cll_jax.sweep(**settings, out=tmp_path / "out")[0]
    clf = fit(crops, encoder="someone/tiny")
    clf.save(tmp_path / "m.cll")

    head[0] = "b" * 40
    again = cll_jax.sweep(**settings, out=tmp_path / "out")[0]
    assert (again.id, again.encoder_revision) == (first.id, "a" * 40)
    assert checkpoints.locate("someone/tiny").revision == "b" * 40
    assert checkpoints.locate("someone/tiny@" + "a" * 40).revision == "a" * 40

    monkeypatch.delattr(checkpoints, "_download")
    from_a_copy = cll_jax.load(tmp_path / "m.cll", encoder=tiny)
    assert np.array_equal(from_a_copy.predict_proba(crops), clf.predict_proba(crops))
