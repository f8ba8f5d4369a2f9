import dataclasses
import io
import json
import os
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cll_jax
from cll_jax import InputError
from cll_jax.classifier.model_file import read_model, write_model

# Written by release 0.1.0. Never regenerate it: every later release has to open it.
FORMAT_1 = Path(__file__).parents[1] / "files" / "format-1.cll"
ROWS = pd.DataFrame(
    {
        "size": ["1,5 kg", "9,25 kg", None],
        "colour": ["red", "BLUE", "unseen"],
        "day": ["02/01/2024", "2024-03-20", ""],
    }
)
BIAS = "weights/params/Dense_1/bias"
PREDICTIONS = ["007", "é", "big cat"]
PROBABILITIES = [
    [0.965035, 0.025131, 0.009835],
    [0.010592, 0.019082, 0.970326],
    [0.213188, 0.643759, 0.143053],
]
# One of the rows has a new category on purpose.
pytestmark = pytest.mark.filterwarnings("ignore::cll_jax.InputWarning")


def edited(tmp_path, change=None, replace=None):
    """A copy of the stored model with its description changed, or members replaced."""
    path = tmp_path / "edited.cll"
    with zipfile.ZipFile(FORMAT_1) as old, zipfile.ZipFile(path, "w") as new:
        members = {name: old.read(name) for name in old.namelist()}
        description = json.loads(members["model.json"])
        (change or len)(description)
        for name, content in (
            members | {"model.json": json.dumps(description)} | (replace or {})
        ).items():
            new.writestr(name, content)
    return path


def npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def test_a_format_1_file_predicts_what_it_always_did():
    clf = cll_jax.load(FORMAT_1)
    assert clf.predict(ROWS).tolist() == PREDICTIONS
    assert np.allclose(clf.predict_proba(ROWS), PROBABILITIES, atol=1e-5)
    assert (clf.report_.rows, clf.get_params()["folds"]) == (120, 3)


def test_the_file_means_what_the_manual_says():
    arrays = np.load(FORMAT_1)
    columns = {c["name"]: c for c in json.loads(arrays["model.json"])["inputs"]["columns"]}
    size, day = (
        (v - columns[n]["centre"]) / columns[n]["spread"]
        for n, v in (("size", 1.5), ("day", 19724))
    )
    x = np.array([*(name == "red" for name in columns["colour"]["categories"]), day, size, 0])
    for layer in ("Dense_0", "Dense_1"):
        logits = (
            arrays[f"weights/params/{layer}/kernel"] @ x + arrays[f"weights/params/{layer}/bias"]
        )
        x = np.maximum(logits, 0)
    scores = np.exp(logits + arrays["offsets"])
    assert np.allclose(scores / scores.sum(), PROBABILITIES[0], atol=1e-5)


def test_a_new_process_predicts_identically(tmp_path, spawn, blobs):
    x, y = blobs["x_train"], blobs["y_train"]
    clf = cll_jax.ComplementaryClassifier(weight_decay=0.003, folds=3, epochs=30)
    clf.fit(x, 10 * ((y + 1 + np.arange(600) // 4 % 3) % 4)).save(tmp_path / "m.cll")
    np.save(tmp_path / "x.npy", x)
    script = (
        "import cll_jax, numpy as np\n"
        "np.save('p.npy', cll_jax.load('m.cll').predict_proba(np.load('x.npy')))"
    )
    assert spawn("-c", script).wait() == 0
    assert np.array_equal(np.load(tmp_path / "p.npy"), clf.predict_proba(x))
    again = cll_jax.load(tmp_path / "m.cll")
    assert (again.report_, again.get_params()) == (clf.report_, clf.get_params())
    assert again.classes_.tolist() == [0, 10, 20, 30]
    again.save(tmp_path / "again.cll")
    assert (tmp_path / "again.cll").read_bytes() == (tmp_path / "m.cll").read_bytes()


def test_a_cut_or_changed_file_is_refused_or_unharmed(tmp_path):
    whole, generator, path = FORMAT_1.read_bytes(), np.random.default_rng(0), tmp_path / "m.cll"
    for length in (0, 10, len(whole) // 2, len(whole) - 30):
        path.write_bytes(whole[:length])
        with pytest.raises(InputError, match="is damaged, or is not a cll_jax model file"):
            cll_jax.load(path)
    refused = 0
    for position in generator.integers(len(whole), size=60):
        path.write_bytes(whole[:position] + bytes([whole[position] ^ 4]) + whole[position + 1 :])
        try:
            assert np.allclose(cll_jax.load(path).predict_proba(ROWS), PROBABILITIES, atol=1e-5)
        except InputError:
            refused += 1
    assert refused > 40


@pytest.mark.parametrize(
    ("change", "replace", "message"),
    [
        (lambda d: d.update(format=6), None, "has format 6, and this release reads up to 5"),
        (lambda d: d.pop("inputs"), None, "damaged.*'inputs' is missing"),
        (lambda d: d["classes"].pop(), None, "damaged"),
        (lambda d: d["network"]["fields"].update(hidden=9), None, "weights do not fit"),
        (None, {"offsets.npy": npy(np.array([{}], object))}, "damaged.*allow_pickle"),
        (None, {"offsets.npy": npy([0, np.nan, 0])}, "'offsets' holds NaN or infinity"),
        (None, {f"{BIAS}.npy": npy([0, np.inf, 0])}, "bias' holds NaN or infinity"),
        (lambda d: d.update(sharpness=np.nan), None, "'sharpness' holds NaN"),
        (lambda d: d["inputs"]["columns"][0].update(centre=np.inf), None, "'inputs' holds NaN"),
    ],
)
def test_a_newer_or_inconsistent_file_is_refused(tmp_path, change, replace, message):
    with pytest.raises(InputError, match=message):
        cll_jax.load(edited(tmp_path, change, replace))


def test_code_that_a_file_names_is_never_imported(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "named_in_file.py").write_text("f = abs")
    name = "named_in_file:f"
    for change in (lambda d: d["network"].update(name=name), lambda d: d.update(decoder=name)):
        with pytest.raises(InputError, match="damaged"):
            cll_jax.load(edited(tmp_path, change))
    clf = cll_jax.load(edited(tmp_path, lambda d: d["settings"].update(method=name, model=name)))
    with pytest.raises(InputError, match="Unknown method 'custom'"):
        clf.fit([[0], [1]], [0, 1])
    assert "named_in_file" not in sys.modules


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def full_disk(*_, **__):
        raise OSError(28, "No space left on device")

    clf, path = cll_jax.load(FORMAT_1), tmp_path / "m.cll"
    path.write_text("old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(InputError, match="No space left"):
        clf.save(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_model_that_holds_nan_is_never_written(tmp_path):
    fitted, settings = read_model(FORMAT_1)
    diverged = dataclasses.replace(fitted.predictor, offsets=np.array([0, np.nan, 0]))
    with pytest.raises(InputError, match="cannot be stored, since 'offsets' holds NaN"):
        write_model(tmp_path / "m.cll", fitted._replace(predictor=diverged), settings)
    assert list(tmp_path.iterdir()) == []


def test_an_old_file_is_saved_again_in_the_present_format_with_the_same_model(tmp_path):
    old = cll_jax.load(FORMAT_1)
    old.save(path := tmp_path / "m.cll")
    assert json.loads(np.load(path)["model.json"])["format"] == 5
    new = cll_jax.load(path)
    assert np.array_equal(new.predict_proba(ROWS), old.predict_proba(ROWS))
    assert new.report_ == old.report_
    assert new.feature_names_in_.tolist() == old.feature_names_in_.tolist()
