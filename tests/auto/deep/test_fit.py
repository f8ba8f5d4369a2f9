"""Effort "high" from end to end. All the fits have one shape, so they share a compiled step."""

import dataclasses
import functools
import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import cll_jax
from cll_jax.auto.deep import recipe, training
from cll_jax.classifier import learner
from cll_jax.sweeps.report.plots import accuracy_plot
from cll_jax.training.hardware import Execution

ROWS, EPOCHS = 96, 10


class Killed(Exception):
    pass


def kill_at(limit, shares):
    def on_progress(share, text=""):
        shares.append(share)
        if share > limit:
            raise Killed

    return on_progress


@pytest.fixture(scope="module")
def data():
    """Noisy pictures with a red, green or blue left half, and a class that each is not."""
    generator = np.random.default_rng(0)
    y = np.arange(2 * ROWS) % 3
    x = generator.integers(0, 100, (2 * ROWS, 16, 16, 3), np.uint8)
    x[:, :, :8] += 150 * np.eye(3, dtype=np.uint8)[y][:, None, None]
    not_y = (y + generator.integers(1, 3, len(y))) % 3
    return x[:ROWS], y[:ROWS], not_y[:ROWS], x[ROWS:], y[ROWS:]


@pytest.fixture(autouse=True)
def quick(monkeypatch, tmp_path):
    """Saves after every round, times nothing, and keeps the network however briefly it trained."""
    monkeypatch.setenv("CLL_JAX_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(learner, "Execution", functools.partial(Execution, checkpoint_seconds=0))
    monkeypatch.setattr(training, "step_seconds", lambda *_: 20.0)
    monkeypatch.setattr(recipe, "is_clearly_worse", lambda *_: False)
    monkeypatch.setattr(recipe, "mirroring_keeps_classes", lambda *_: False)


def classifier(**settings):
    return cll_jax.ComplementaryClassifier(effort="high", epochs=EPOCHS, folds=2, **settings)


def test_a_killed_fit_resumes_to_the_same_model_and_never_sees_the_held_out_labels(
    data, tmp_path, caplog
):
    x, _, not_y, x_test, y_test = data
    caplog.set_level("INFO", "cll_jax")
    with pytest.raises(Killed):
        classifier().fit(x, not_y, on_progress=kill_at(0.6, []))
    assert "This will take about 10 min" in caplog.text
    (checkpoint,) = (tmp_path / "cache" / "checkpoints").iterdir()
    shares = []
    resumed = classifier().fit(x, not_y, on_progress=shares.append)
    assert "Resuming after epoch 5, the rest will take about 5 min" in caplog.text
    assert not [share for share in shares if 0.1 < share < 0.5]
    assert not checkpoint.exists()
    assert np.mean(resumed.predict(x_test) == y_test) > 0.9
    assert "20 of the 96 labelled rows" in resumed.report_.assumption

    # A fit in one go, with other labels on the held-out rows, may differ only in its temperature.
    rows = recipe.held_out_rows(cll_jax.Labels.from_counts(np.arange(3), np.eye(3)[not_y]), 0)
    changed = not_y.copy()
    changed[rows] = (changed[rows] + 1) % 3
    other = classifier().fit(x, changed)
    ours, theirs = (fit._fitted.predictor for fit in (resumed, other))
    theirs = dataclasses.replace(theirs, inverse_temperature=ours.inverse_temperature)
    inputs = resumed._fitted.preprocessor.transform(x_test)
    np.testing.assert_array_equal(ours.log_probabilities(inputs), theirs.log_probabilities(inputs))
    assert other.report_.accuracy_bound.value < resumed.report_.accuracy_bound.value


def test_a_network_that_is_clearly_worse_is_dropped(data, monkeypatch):
    x, _, not_y, x_test, _ = data
    monkeypatch.setattr(recipe, "is_clearly_worse", lambda *_: True)
    fitted, ordinary = classifier().fit(x, not_y), cll_jax.ComplementaryClassifier(folds=2)
    assert "a convolutional network did worse" in fitted.report_.model
    assert "kept from the training" not in fitted.report_.assumption
    expected = ordinary.fit(x, not_y).predict_proba(x_test)
    np.testing.assert_array_equal(fitted.predict_proba(x_test), expected)


def test_the_commands_learn_from_pictures_with_mixed_labels_and_store_the_network(data, cli):
    x, y, not_y, *_ = data
    names = [f"{row}.png" for row in range(ROWS)]
    for name, image in zip(names, x, strict=True):
        Image.fromarray(image).save(name)
    table = pd.DataFrame({"file": names, "size": np.arange(ROWS) % 7, "not": not_y, "is": y})
    table = table.astype(str)
    table.loc[60:, "not"], table.loc[:79, "is"] = "", ""
    table.to_csv("pictures.csv", index=False)
    flags = "--not_column=not", "--known_column=is", "--image_column=file", "--folds=2"
    high = "--effort=high", f"--epochs={EPOCHS}", "--class_shares=0.5,0.25,0.25"
    status, printed, notes = cli("fit", "pictures.csv", *flags, *high)
    assert status == 0, notes
    assert "This will take about 10 min" in notes
    assert "16 × 16 pixels" in printed
    assert "reads only the pictures" in printed
    assert "a convolutional network of width 32, after 10 epochs" in printed

    assert cli("predict", "model.cll", "pictures.csv", "--out=out.csv")[0] == 0
    loaded = cll_jax.load("model.cll")
    assert loaded.effort == "high"
    np.testing.assert_array_equal(
        pd.read_csv("out.csv", dtype=str).prediction, loaded.predict(names)
    )
    np.testing.assert_allclose(loaded.predict_proba(names).mean(0), [0.5, 0.25, 0.25], atol=0.02)


def test_a_run_resumes_in_its_folder_and_leaves_other_runs_their_ids(data, cli, tmp_path):
    x, y, _, x_test, y_test = data
    np.savez("data.npz", x_train=x, y_train=y, x_test=x_test, y_test=y_test)
    settings = {"dataset": "data.npz", "effort": "high", "epochs": EPOCHS, "out": "runs"}
    with pytest.raises(Killed):
        cll_jax.sweep(**settings, checkpoint_seconds=0, progress=kill_at(0.6, []))
    status, _, notes = cli("run", *(f"--{name}={value}" for name, value in settings.items()))
    assert status == 0, notes
    assert "stopped after epoch 5" in notes
    assert "This will take about 5 min" in notes
    (record,) = json.loads((tmp_path / "runs" / "results.json").read_text())["runs"]
    assert (record["method"], record["effort"], record["epochs"]) == ("auto", "high", EPOCHS)
    (run,) = cll_jax.sweep(**settings)
    assert np.mean(run.predict(x_test) == y_test) == pytest.approx(record["test_accuracy"])
    assert record["test_accuracy"] > 0.9
    assert accuracy_plot([record]).axes[0].lines

    def ids(**more):
        grid = {"dataset": "data.npz", "method": "auto,forward", **more}
        return list(cll_jax.sweeps.plan.Plan([grid]).specs)

    assert set(ids(effort="normal,high")) == {*ids(), ids(effort="high")[0]}
    assert len(ids(effort="normal,high")) == 3


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"effort": "great"}, "normal"),
        ({"method": "forward"}, "is for method auto"),
        ({"encoder": "facebook/dinov2-small"}, "takes no encoder"),
        ({"model": "cnn"}, "takes no model"),
    ],
)
def test_settings_that_do_not_go_with_it_are_refused(data, settings, message):
    with pytest.raises(cll_jax.InputError, match=message):
        cll_jax.ComplementaryClassifier(**{"effort": "high"} | settings).fit(data[0], data[2])


def test_inputs_that_are_no_images_are_refused(data, blobs):
    x, _, not_y, *_ = data
    with pytest.raises(cll_jax.InputError, match=r"needs images .* \[96, 768\]"):
        classifier().fit(x.reshape(ROWS, -1), not_y)
    with pytest.raises(cll_jax.InputError, match="one column of pictures"):
        classifier().fit(pd.DataFrame({"size": np.arange(ROWS)}), not_y)
    labels = cll_jax.Labels.from_counts(np.arange(3), np.eye(3)[not_y])
    with pytest.raises(cll_jax.InputError, match="in one group"):
        classifier().fit(x, dataclasses.replace(labels, groups=np.zeros(ROWS, int)))
    with pytest.raises(cll_jax.InputError, match="needs images"):
        cll_jax.sweep(dataset=blobs, effort="high")
    with pytest.raises(cll_jax.InputError, match="is for method auto"):
        cll_jax.sweep(dataset=blobs, effort="high", method="forward")
