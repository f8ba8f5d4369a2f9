from pathlib import Path

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_ndarray

import cll_jax as cll

MANUAL = Path(__file__).parents[2] / "docs/guide/extending.md"


def test_every_epoch_of_every_sound_run_is_reported(blobs):
    calls = []
    sound, diverged = cll.sweep(
        dataset=blobs,
        model="linear",
        epochs=3,
        evaluate_every=2,
        weight_decay=[0, 1e38],
        optimizer="sgd",
        on_epoch=lambda *call: calls.append(call),
    )
    assert diverged.diverged_at_epoch == 1
    assert [(run["id"], run["weight_decay"]) for run, _ in calls] == 3 * [(sound.id, 0)]
    unscored, *scored = (figures for _, figures in calls)
    assert list(unscored) == ["epoch", "train_loss", "ascent_share"]
    assert {name: [each[name] for each in scored] for name in scored[0]} == sound.history


def test_tensorboard_reads_what_the_manuals_example_wrote(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    section = MANUAL.read_text("utf-8").partition("## Each epoch's figures")[2]
    exec(section.partition("```python")[2].partition("```")[0], names := {"cll_jax": cll})
    for run in names["results"]:
        (folder,) = Path("logs").glob(f"*{run.id}")
        events = EventAccumulator(str(folder)).Reload().Tensors("test_accuracy")
        assert [event.step for event in events] == run.history["epoch"]
        values = [make_ndarray(event.tensor_proto) for event in events]
        assert values == pytest.approx(run.history["test_accuracy"])


def test_the_command_takes_one_and_a_flagfile(cli):
    Path("watching.py").write_text("def show(run, figures): print('seen', figures['epoch'])")
    Path("flags").write_text("--model=linear\n--epochs=9\n--on-epoch=watching:show\n")
    status, output, errors = cli("run", "--flagfile=flags", "--epochs=2")
    assert (status, output.splitlines()[:2]) == (0, ["seen 1", "seen 2"]), errors
    assert "must name a function" in cli("run", "--on_epoch=show")[2]
