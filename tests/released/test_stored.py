"""What earlier commits stored opens, predicts the same and resumes. Never regenerate the files."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits

import cll_jax
from cll_jax.auto import VERSION
from cll_jax.sweeps.records import read_results

STORED = Path(__file__).parent / "99fee89"
NEW_PENGUINS = Path(__file__).parents[2] / "examples" / "new_penguins.csv"


def test_a_model_of_a_table_writes_the_same_predictions(cli):
    assert cli("predict", STORED / "penguins.cll", NEW_PENGUINS)[0] == 0
    written, expected = (pd.read_csv(Path(folder, "predictions.csv")) for folder in (".", STORED))
    pd.testing.assert_frame_equal(written, expected, atol=1e-5)


def test_a_model_of_format_3_with_ranked_columns_predicts_the_same():
    folder = STORED.with_name("fe6cbff")
    rows = pd.read_csv(folder / "skewed.csv")
    probabilities = cll_jax.load(folder / "skewed.cll").predict_proba(rows[["size", "age", "town"]])
    assert np.allclose(probabilities, rows[["p0", "p1", "p2"]], atol=1e-5)


def test_a_model_keeps_its_report():
    report = cll_jax.load(STORED / "penguins.cll").report_
    assert report.accuracy_bound == pytest.approx((0.977, 0.903, 0.998), abs=1e-3)
    assert (report.rows, report.learned, report.bias) == (258, True, None)


def test_a_model_of_images_keeps_the_scale_of_its_pixels():
    images = load_digits(n_class=4).images[300:303].astype(np.uint8)
    expected = [
        [0.24391, 0.24749, 0.24757, 0.26104],
        [0.25252, 0.26646, 0.24663, 0.23439],
        [0.24135, 0.24964, 0.24925, 0.25976],
    ]
    probabilities = cll_jax.load(STORED / "digits.cll").predict_proba(images)
    assert np.allclose(probabilities, expected, atol=2e-5)


def test_a_sheet_of_questions_is_read_once_it_is_answered(cli):
    sheet = pd.read_csv(STORED / "questions.csv")
    rows = sheet["id"].str.removeprefix("row-").astype(int) - 1
    right = pd.read_csv(NEW_PENGUINS)["species"].to_numpy()[rows] == sheet["class"]
    sheet.assign(answer=np.where(right, "yes", "no")).to_csv("answers.csv", index=False)
    status, text, _ = cli(
        "evaluate", STORED / "penguins.cll", NEW_PENGUINS, "--answers=answers.csv"
    )
    assert status == 0
    assert f"{(~right).sum()} complementary labels and {right.sum()} true labels on 12 " in text


def test_a_folder_of_auto_runs_is_kept_and_trained_again(blobs, tmp_path):
    """Of its three seeds, the first two are finished."""
    shutil.copytree(STORED / "auto_sweep", tmp_path, dirs_exist_ok=True)
    stored = json.loads((tmp_path / "results.json").read_text())["runs"]
    results = cll_jax.sweep(dataset=blobs, method="auto", seed=[0, 1, 2], out=tmp_path)
    assert [run.seed for run in results] == [0, 1, 2]
    assert {run.record["auto_version"] for run in results} == {VERSION}
    earlier = tmp_path / "auto-version-1"
    for kept, record in zip(read_results(earlier), stored, strict=True):
        assert record.items() <= kept.items()
    for path in (STORED / "auto_sweep").glob("checkpoints/*"):
        assert (earlier / "checkpoints" / path.name).read_bytes() == path.read_bytes()
    for run in results:
        assert np.mean(run.predict(blobs["x_test"]) == blobs["y_test"]) == run.test_accuracy
