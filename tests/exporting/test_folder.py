"""Exported folders, run in a process that cannot import the training stack."""

import dataclasses
import json
import runpy
import subprocess
import sys
import venv
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import sparse

import cll_jax
from cll_jax import InputError
from cll_jax.exporting import folder

TESTS = Path(__file__).parent.parent
STORED = sorted(TESTS.glob("**/*.cll"))
WITHOUT_THE_STACK = """
import runpy, sys
stack = "jax flax optax torch transformers sklearn scipy onnx cll_jax huggingface_hub"
sys.modules.update(dict.fromkeys(stack.split()))
sys.argv = sys.argv[1:]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def served(model, out, rows):
    return runpy.run_path(cll_jax.export(model, out) / "predict.py")["predict_proba"](rows)


@pytest.fixture
def compare(cli, spawn, tmp_path):
    """Exports model.cll, and gives both programs' predictions for a file."""

    def run(data):
        assert cli("export", "model.cll", "--out=shipped")[0] == 0
        assert cli("predict", "model.cll", data, "--out=own.csv")[0] == 0
        process = spawn("-c", WITHOUT_THE_STACK, "shipped/predict.py", data, "out.csv")
        _, errors = process.communicate(timeout=200)
        assert process.returncode == 0, errors
        return [pd.read_csv(tmp_path / name) for name in ("own.csv", "out.csv")]

    return run


@pytest.fixture
def table(tmp_path):
    generator = np.random.default_rng(0)
    y = generator.integers(3, size=150)
    table = pd.DataFrame(
        {"size": y + generator.normal(0, 0.4, 150), "kind": np.array(["a", "b", "other"])[y]}
    )
    table["colour"] = generator.choice(["red", "blue", ""], 150)
    table["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(
        generator.integers(900, size=150), "D"
    )
    words = np.array(["refund my bill", "where is the parcel", "hello there"])
    table["text"] = [
        f"{words[k]} {n}" for k, n in zip(y, generator.integers(40, size=150), strict=True)
    ]
    table["file"] = [f"{row}.png" for row in range(150)]
    for name, k in zip(table["file"], y, strict=True):
        pixels = generator.integers(100, size=(20, 36, 3)) + 150 * np.eye(3)[k]
        Image.fromarray(pixels.astype(np.uint8)).save(tmp_path / name)
    table.to_csv(tmp_path / "rows.csv", index=False)
    return table


@pytest.mark.parametrize(
    "flags",
    [
        "--ignore=text,file",
        "--text_column=text --encoder=tfidf --ignore=file,size,colour,day",
        "--ignore=text,file --method=cpe_t --model=linear --epochs=2 --folds=2",
        "--image_column=file --ignore=text --effort=high --epochs=3 --folds=2",
        pytest.param("--text_column=text --ignore=file", marks=pytest.mark.extras),
        pytest.param("--image_column=file --ignore=text", marks=pytest.mark.extras),
    ],
)
def test_the_folder_predicts_as_the_model_does(cli, compare, table, flags, request, monkeypatch):
    monkeypatch.setenv("CLL_JAX_ENCODER_PRECISION", "float32")
    if flags == "--image_column=file --ignore=text":
        request.getfixturevalue("picture_encoder")
    assert cli("fit", "rows.csv", "--known_column=kind", *flags.split())[0] == 0
    pd.testing.assert_frame_equal(*compare("rows.csv"), atol=2e-3)


@pytest.mark.parametrize("path", STORED, ids=lambda path: path.name)
def test_every_stored_format_is_served(path, tmp_path):
    model = cll_jax.load(path)
    if any("pretrained" in str(each) for each in model._fitted.preprocessor.encoders):
        pytest.skip("its encoder needs the extra")
    rows = folder.probe_rows(model._fitted.preprocessor)
    np.testing.assert_allclose(served(path, tmp_path, rows), model.predict_proba(rows), atol=1e-3)


@pytest.mark.parametrize(
    ("shape", "settings"),
    [
        ((12, 12, 3), {}),
        ((8, 8, 3), {"method": "forward", "model": "cnn", "epochs": 1}),
        ((1500,), {}),
    ],
)
def test_arrays_are_served_by_import(shape, settings, tmp_path):
    x = np.random.default_rng(0).random((60, *shape), np.float32)
    x = sparse.csr_array(x * (x > 0.9)) if len(shape) == 1 else x
    model = cll_jax.ComplementaryClassifier(folds=2, **settings).fit(x, np.arange(60) % 3)
    np.testing.assert_allclose(served(model, tmp_path, x), model.predict_proba(x), atol=1e-3)
    assert ("scipy==" in (tmp_path / "requirements.txt").read_text()) == (len(shape) == 1)


def test_an_export_that_differs_is_refused_and_nothing_is_lost(tmp_path, monkeypatch):
    model, out = TESTS / "released" / "99fee89" / "penguins.cll", tmp_path / "shipped"
    (cll_jax.export(model, out) / "app.py").write_text("mine")
    cll_jax.export(model, out)
    before = {path: path.read_bytes() for path in out.rglob("*") if path.is_file()}
    assert before[out / "app.py"] == b"mine"
    write = folder.write_network

    def write_another(predictor, *rest):
        write(dataclasses.replace(predictor, offsets=predictor.offsets + np.eye(3)[0] / 10), *rest)

    monkeypatch.setattr(folder, "write_network", write_another)
    with pytest.raises(InputError, match="The export differs from the model on"):
        cll_jax.export(model, out)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before
    with pytest.raises(InputError, match="is not empty, and is no earlier export"):
        cll_jax.export(model, tmp_path)


def test_the_script_words_bad_input(tmp_path, capsys):
    cll_jax.export(TESTS / "released" / "99fee89" / "penguins.cll", tmp_path)
    main = runpy.run_path(tmp_path / "predict.py")["model"].main
    (tmp_path / "rows.csv").write_text("x,y\n1,2\n")
    assert main([str(tmp_path / "rows.csv"), str(tmp_path / "out.csv")]) == 2
    assert "has no column" in capsys.readouterr().err and not (tmp_path / "out.csv").exists()
    description = tmp_path / "model" / "model.json"
    description.write_text(json.dumps(json.loads(description.read_text()) | {"format": 9}))
    with pytest.raises(ValueError, match="has format 9"):
        runpy.run_path(tmp_path / "predict.py")


@pytest.mark.extras
def test_the_requirements_suffice_in_a_new_environment(cli, table, tmp_path):
    assert (
        cli("fit", "rows.csv", "--known_column=kind", "--text_column=text", "--ignore=file")[0] == 0
    )
    assert (
        cli("export", "model.cll", "--out=shipped")[0]
        == cli("predict", "model.cll", "rows.csv")[0]
        == 0
    )
    venv.create("fresh")
    python = tmp_path / "fresh" / ("Scripts" if sys.platform == "win32" else "bin") / "python"
    install = ["-m", "pip", "--python", python, "install", "-qr", "shipped/requirements.txt"]
    subprocess.run([sys.executable, *install], check=True)
    subprocess.run([python, "-I", "shipped/predict.py", "rows.csv", "out.csv"], check=True)
    own, exported = (pd.read_csv(name)["prediction"] for name in ("predictions.csv", "out.csv"))
    assert (own == exported).mean() > 0.99
    files = [path for path in (tmp_path / "fresh").rglob("*") if not path.is_symlink()]
    assert sum(path.stat().st_size for path in files) < 500e6
