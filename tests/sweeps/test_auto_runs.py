"""Method auto among the runs of a sweep."""

import csv
import dataclasses
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import cll_jax
from cll_jax import auto
from cll_jax.classifier.learner import learn
from cll_jax.sweeps.records import read_results
from cll_jax.sweeps.report.grouping import summary_table
from cll_jax.sweeps.report.plots import accuracy_plot
from cll_jax.sweeps.report.sweep_report import SweepReport

# It holds seeds 0 and 1 of version 1, from before the version was recorded.
RELEASED = Path(__file__).parents[1] / "released" / "99fee89" / "auto_sweep"


@pytest.fixture(scope="module")
def mixed(blobs, tmp_path_factory):
    settings = {"dataset": blobs, "method": "forward,auto", "model": "linear", "epochs": 3}
    settings |= {"learning_rate": [0.01, 0.1], "out": tmp_path_factory.mktemp("mixed")}
    return settings, cll_jax.sweep(**settings)


@pytest.fixture
def calls(monkeypatch):
    """What the learner is given. To be quick, it then trains a plain method."""
    seen = []

    def spy(self, labels, choices, on_progress):
        quick = dataclasses.replace(choices, method="forward", model="linear", epochs=1, folds=2)
        seen.append(
            (self._inputs, labels, choices, self, learn(self._inputs, labels, quick, on_progress))
        )
        return seen[-1][-1]

    monkeypatch.setattr(auto.Learner, "learn", spy)
    return seen


def test_auto_runs_once_beside_the_others_and_learns(mixed, blobs):
    *others, run = mixed[1]
    assert [other.learning_rate for other in others] == [0.01, 0.1]
    assert (run.method, run.loss, run.epochs, run.learning_rate) == ("auto", None, None, None)
    assert set(run.record) == {*others[0].record, "chosen", "auto_version"}
    assert run.test_accuracy > 0.95
    assert np.mean(run.predict(blobs["x_test"]) == blobs["y_test"]) == run.test_accuracy
    assert np.array_equal(run.labels, others[0].labels)


def test_a_finished_run_of_auto_is_not_repeated_and_still_predicts(mixed, blobs, calls, caplog):
    settings, first = mixed
    again = cll_jax.sweep(**settings)
    assert not calls
    assert "version" not in caplog.text
    assert [run.record for run in again] == [run.record for run in first]
    assert np.array_equal(again[2].predict(blobs["x_train"]), first[2].predict(blobs["x_train"]))
    assert json.loads((settings["out"] / "results.json").read_text())["runs"][2] == first[2].record


@pytest.mark.parametrize("lost", [None, "results.json", "checkpoints"])
def test_runs_of_an_older_learner_are_kept_apart_and_trained_again(
    blobs, calls, tmp_path, monkeypatch, lost
):
    shutil.copytree(RELEASED, tmp_path / "out", ignore=lost and shutil.ignore_patterns(lost))
    monkeypatch.setattr(auto, "VERSION", 7)
    results = cll_jax.sweep(dataset=blobs, method="auto", seed=[0, 1, 2], out=tmp_path / "out")
    assert ([run.auto_version for run in results], len(calls)) == ([7, 7, 7], 3)
    kept = {path.name for path in (tmp_path / "out" / "auto-version-1").iterdir()}
    assert kept == {"results.json", "checkpoints"} - {lost}


def test_a_report_keeps_both_versions_of_one_run(blobs, calls, tmp_path, monkeypatch):
    shutil.copytree(RELEASED, tmp_path / "old")
    monkeypatch.setattr(auto, "VERSION", 7)
    cll_jax.sweep(dataset=blobs, method="auto", out=tmp_path / "new")
    records = read_results(tmp_path)
    report = SweepReport(records)
    assert [[run["seed"] for run in cell.runs] for cell in report.comparison.cells] == [[0], [0, 1]]
    assert "versions 1, 7 are kept apart" in report.caption(marker="Bold")
    assert len(summary_table(records)[1]) == len(accuracy_plot(records).axes[0].lines) == 2


@pytest.mark.parametrize("first", [0, 2])
def test_the_report_and_the_plots_take_auto(mixed, tmp_path, first):
    records = read_results(mixed[0]["out"])[first:]
    SweepReport(records).write(tmp_path)
    *_, line = csv.DictReader((tmp_path / "table.csv").read_text().splitlines())
    percent = 100 * records[-1]["test_accuracy"]
    assert (line["method"], float(line["accuracy_percent"])) == ("auto", pytest.approx(percent))
    assert "Method auto chooses its own" in (tmp_path / "table.md").read_text()
    level = accuracy_plot(records).axes[0].lines[-1]
    assert level.get_ydata().tolist() == pytest.approx([percent] * 2)


def test_the_learner_gets_all_the_labels_and_neither_the_truth_nor_the_noise(blobs, calls):
    hidden = {"transition": "random", "assume": "uniform", "noise_rate": [0, 0.3]}
    runs = cll_jax.sweep(dataset=blobs, method="auto", **hidden)
    for run, (inputs, labels, choices, learner, learned) in zip(runs, calls, strict=True):
        assert len(inputs) == 600
        assert np.array_equal(labels.counts, run.labels)
        assert (labels.known == -1).all()
        assert np.allclose(choices.assumptions.t_hat, (1 - np.eye(4)) / 3)
        assert not (choices.transition_known or choices.match_shares)
        assert learner is calls[0][3]
        drawn, p = run.labels.argmax(1), np.exp(learned.log_p)
        assert run.validation_hit_rate == pytest.approx(np.mean(p.argmax(1) == drawn))
        loss = -np.log((1 - p[np.arange(600), drawn]) / 3).mean()
        assert run.validation_loss == pytest.approx(loss, rel=1e-4)
        errors = (1 - p) / 3 - run.labels
        assert run.validation_brier == pytest.approx((errors**2).sum(1).mean(), rel=1e-4)


def test_codes_in_a_table_are_missing_also_in_a_restored_run(blobs, calls):
    x = blobs["x_train"].copy()
    x[:30, 0] = -999
    with pytest.warns(cll_jax.InputWarning, match="-999 in column '0'"):
        (run,) = cll_jax.sweep(dataset=blobs | {"x_train": x}, method="auto")
    inputs, *_, learned = calls[0]
    assert inputs[np.arange(30)][:, [0, -1]].tolist() == [[0, 1]] * 30
    assert np.array_equal(run.predict(x), learned.predictor.log_probabilities(inputs).argmax(1))


def test_an_assumed_matrix_and_class_shares_count_as_told(blobs, calls):
    t = np.array([np.roll([0, 0.6, 0.3, 0.1], row) for row in range(4)])
    cll_jax.sweep(
        dataset=blobs, method="auto", transition=t, assume="true", class_shares=[0.25] * 4
    )
    choices = calls[0][2]
    assert choices.transition_known and choices.match_shares
    assert np.allclose(choices.assumptions.t_hat, t)


def test_the_command_takes_auto_with_real_labels_and_images_of_any_range(cli, calls, blobs):
    images = {name: 7 * blobs[name].reshape(-1, 2, 4) for name in ("x_train", "x_test")}
    np.savez("data.npz", **blobs | images)
    np.save("labels.npy", np.where(np.arange(600) < 500, (blobs["y_train"] + 1) % 4, -1))
    arguments = ("run", "--dataset=data.npz", "--method=auto", "--labels_file=labels.npy")
    status, out, err = cli(*arguments, "--epochs=5")
    assert (status, "auto" in out, "ignores epochs" in err) == (0, True, True)
    inputs, labels, *_ = calls[0]
    pixels = inputs[np.arange(600)]
    assert (pixels.min(), pixels.max(), labels.counts.sum()) == pytest.approx((0, 1, 500))
    assert cli(*arguments, "--loss=mae")[::2] == (
        2,
        "error: Method auto takes no loss, so leave the loss out.\n",
    )
