"""Method auto among the runs of a sweep."""

import csv
import dataclasses
import json

import numpy as np
import pytest

import cll_jax
from cll_jax import auto
from cll_jax.classifier.learner import learn
from cll_jax.sweeps.records import read_results
from cll_jax.sweeps.report.plots import accuracy_plot
from cll_jax.sweeps.report.sweep_report import write_report


@pytest.fixture(scope="module")
def mixed(blobs, tmp_path_factory):
    settings = {"dataset": blobs, "method": "forward,auto", "model": "linear", "epochs": 3}
    settings |= {"learning_rate": [0.01, 0.1], "out": tmp_path_factory.mktemp("mixed")}
    return settings, cll_jax.sweep(**settings)


@pytest.fixture
def calls(monkeypatch):
    """What the learner is given. To be quick, it then trains a plain method."""
    seen = []

    def spy(self, marks, choices, on_progress):
        quick = dataclasses.replace(choices, method="forward", model="linear", epochs=1, folds=2)
        seen.append(
            (self._inputs, marks, choices, self, learn(self._inputs, marks, quick, on_progress))
        )
        return seen[-1][-1]

    monkeypatch.setattr(auto.Learner, "learn", spy)
    return seen


def test_auto_runs_once_beside_the_others_and_learns(mixed, blobs):
    *others, run = mixed[1]
    assert [other.learning_rate for other in others] == [0.01, 0.1]
    assert (run.method, run.loss, run.epochs, run.learning_rate) == ("auto", None, None, None)
    assert set(run.record) == {*others[0].record, "chosen"}
    assert run.test_accuracy > 0.95
    assert np.mean(run.predict(blobs["x_test"]) == blobs["y_test"]) == run.test_accuracy
    assert np.array_equal(run.labels, others[0].labels)


def test_a_finished_run_of_auto_is_not_repeated_and_still_predicts(mixed, blobs, calls):
    settings, first = mixed
    again = cll_jax.sweep(**settings)
    assert not calls
    assert [run.record for run in again] == [run.record for run in first]
    assert np.array_equal(again[2].predict(blobs["x_train"]), first[2].predict(blobs["x_train"]))
    assert json.loads((settings["out"] / "results.json").read_text())["runs"][2] == first[2].record


@pytest.mark.parametrize("first", [0, 2])
def test_the_report_and_the_plots_take_auto(mixed, tmp_path, first):
    records = read_results(mixed[0]["out"])[first:]
    _, caption, _ = write_report(records, tmp_path)
    *_, line = csv.DictReader((tmp_path / "table.csv").read_text().splitlines())
    percent = 100 * records[-1]["test_accuracy"]
    assert (line["method"], float(line["accuracy_percent"])) == ("auto", pytest.approx(percent))
    assert "Method auto chooses its own" in caption
    level = accuracy_plot(records).axes[0].lines[-1]
    assert level.get_ydata().tolist() == pytest.approx([percent] * 2)


def test_the_learner_gets_all_the_labels_and_neither_the_truth_nor_the_noise(blobs, calls):
    runs = cll_jax.sweep(dataset=blobs, method="auto", transition="random", noise_rate=[0, 0.3])
    for run, (inputs, marks, choices, memo, learned) in zip(runs, calls, strict=True):
        assert len(inputs) == 600
        assert np.array_equal(marks.counts, run.labels)
        assert (marks.known == -1).all()
        assert np.allclose(choices.assumptions.t_hat, (1 - np.eye(4)) / 3)
        assert not (choices.transition_known or choices.match_shares)
        assert memo is calls[0][3]
        labels, p = run.labels.argmax(1), np.exp(learned.log_p)
        assert run.validation_hit_rate == pytest.approx(np.mean(p.argmax(1) == labels))
        loss = -np.log((1 - p[np.arange(600), labels]) / 3).mean()
        assert run.validation_loss == pytest.approx(loss, rel=1e-4)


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
    inputs, marks, *_ = calls[0]
    pixels = inputs[np.arange(600)]
    assert (pixels.min(), pixels.max(), marks.counts.sum()) == pytest.approx((0, 1, 500))
    assert cli(*arguments, "--loss=mae")[::2] == (
        2,
        "error: Method auto takes no loss, so leave the loss out.\n",
    )
