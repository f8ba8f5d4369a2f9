import errno
import json
import os
import shutil
import signal
import time
from pathlib import Path

import filelock
import jax
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cll_jax as cll

SETTINGS = {"model": "linear", "epochs": 6, "loss": ["mae", "cce"], "seed": [0, 1]}
STORED = Path(__file__).parent / "format1"


def figures(records):
    return [{name: value for name, value in run.items() if name != "seconds"} for run in records]


def stored_figures(folder):
    return figures(json.loads((folder / "results.json").read_text())["runs"])


def interrupt(folder, at, **settings):
    def stop(share, text):
        if share > at:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cll.sweep(**settings, out=folder, checkpoint_seconds=0, progress=stop)


def resume(folder, **settings):
    """The results, and the epochs that had to be trained."""
    trained = []
    results = cll.sweep(**settings, out=folder, progress=lambda share, text: trained.append(text))
    return results, len(trained)


@pytest.fixture(scope="module")
def unbroken():
    return cll.sweep(**SETTINGS)


def assert_identical(results, unbroken):
    assert figures(run.record for run in results) == figures(run.record for run in unbroken)
    for run, other in zip(results, unbroken, strict=True):
        jax.tree.map(assert_array_equal, run.params, other.params)


def test_resuming_repeats_nothing_and_ends_identically(tmp_path, unbroken):
    interrupt(tmp_path, 0.7, **SETTINGS)
    assert len(stored_figures(tmp_path)) == 2
    for epochs_left in (4, 0):
        results, trained = resume(tmp_path, **SETTINGS)
        assert trained == epochs_left
        assert_identical(results, unbroken)


@pytest.mark.parametrize("damage", ["cut", "flipped", "empty"])
def test_a_damaged_checkpoint_is_set_aside(tmp_path, unbroken, caplog, damage):
    interrupt(tmp_path, 0.3, **SETTINGS)
    (path,) = (tmp_path / "checkpoints").iterdir()
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes({"cut": data[:-100], "flipped": data, "empty": b""}[damage])
    assert_identical(resume(tmp_path, **SETTINGS)[0], unbroken)
    assert "is damaged" in caplog.text
    assert path.with_suffix(".damaged").exists()


def test_results_and_checkpoints_each_survive_the_loss_of_the_other(tmp_path, unbroken):
    cll.sweep(**SETTINGS, out=tmp_path)
    (tmp_path / "results.json").write_text("{")
    assert resume(tmp_path, **SETTINGS)[1] == 0
    shutil.rmtree(tmp_path / "checkpoints")
    results, trained = resume(tmp_path, **SETTINGS)
    assert trained == 0
    assert stored_figures(tmp_path) == figures(run.record for run in unbroken)
    with pytest.raises(cll.InputError, match="checkpoint is gone"):
        results[0].predict(np.zeros((1, 8, 8)))


def test_a_folder_takes_more_runs_but_never_other_ones(tmp_path, unbroken):
    cll.sweep(**SETTINGS | {"loss": "mae"}, out=tmp_path)
    before = (tmp_path / "results.json").read_bytes()
    with pytest.raises(cll.InputError, match=r"lacks \(epochs=6\)"):
        cll.sweep(**SETTINGS | {"epochs": 7}, out=tmp_path)
    assert (tmp_path / "results.json").read_bytes() == before
    results, trained = resume(tmp_path, **SETTINGS)
    assert trained == 6
    assert_identical(results, unbroken)


def test_changed_data_under_the_same_name_is_noticed(tmp_path, blobs):
    settings = {"dataset": tmp_path / "own.npz", "model": "linear", "epochs": 1, "out": tmp_path}
    np.savez(tmp_path / "own.npz", **blobs)
    cll.sweep(**settings)
    np.savez(tmp_path / "own.npz", **blobs | {"x_train": blobs["x_train"] + 1})
    with pytest.raises(cll.InputError, match="the data, a file or your own code has changed"):
        cll.sweep(**settings)


def test_losses_from_one_factory_are_never_taken_for_each_other(tmp_path):
    def scaled(factor):
        return lambda logits: factor * cll.losses.mae(logits)

    settings = {"model": "linear", "epochs": 1, "out": tmp_path}
    with pytest.raises(cll.InputError, match="both called <lambda>"):
        cll.sweep(**settings, loss=[scaled(1), scaled(2)])
    once, twice = (cll.sweep(**settings, loss=scaled(factor))[0] for factor in (1, 2))
    assert twice.history["train_loss"] == pytest.approx(
        2 * np.array(once.history["train_loss"]), rel=0.01
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [('{"mine": 1}', "another program"), ('{"format": 2, "runs": []}', "Upgrade cll_jax")],
)
def test_a_foreign_or_newer_results_file_is_left_alone(tmp_path, text, message):
    (tmp_path / "results.json").write_text(text)
    with pytest.raises(cll.InputError, match=message):
        cll.sweep(**SETTINGS, out=tmp_path)
    assert (tmp_path / "results.json").read_text() == text


def test_two_commands_cannot_share_a_folder(tmp_path):
    with filelock.FileLock(tmp_path / ".lock"), pytest.raises(cll.InputError, match="Another"):
        cll.sweep(**SETTINGS, out=tmp_path)


@pytest.mark.filterwarnings("ignore:flock not supported")
def test_a_file_system_without_flock_still_gets_a_lock(tmp_path, monkeypatch):
    def unsupported(*arguments):
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))

    def second_command(share, text):
        with pytest.raises(cll.InputError, match="Another"):
            cll.sweep(**settings)
        refusals.append(text)

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", unsupported)
    settings, refusals = SETTINGS | {"loss": "mae", "epochs": 1, "out": tmp_path}, []
    cll.sweep(**settings, progress=second_command)
    assert refusals == ["epoch 1/1"]
    assert len(cll.sweep(**settings)) == 2


def test_a_format_1_folder_still_resumes(tmp_path):
    """It holds SETTINGS, with the MAE runs finished and the CCE runs stopped after epoch 2."""
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    results, trained = resume(tmp_path, **SETTINGS)
    assert trained == 4
    newer_settings = dict.fromkeys(["encoder", "effort", "candidate_rate", "human_labels"])
    newer_settings |= dict.fromkeys(["code", "estimated_shares", "augment"])
    newer_settings |= {"precision": "float32", "saw_true_labels": False}
    stored = [run | newer_settings | {"validation_brier": None} for run in stored_figures(STORED)]
    assert figures(run.record for run in results)[:2] == stored
    assert results[0].params["Dense_0"]["kernel"].shape == (10, 64)


def test_a_process_survives_sigkill_and_ctrl_c(spawn, tmp_path):
    settings = {"model": "linear", "epochs": 100, "seed": "0,1"}
    command = ["-m", "experiments.run", "--out=broken", "--checkpoint_seconds=0"]
    command += [f"--{name}={value}" for name, value in settings.items()]
    # With as many devices as this process, the results are equal to the last bit.
    devices = {"JAX_NUM_CPU_DEVICES": str(jax.device_count())}

    def checkpoint_times():
        return [path.stat().st_mtime_ns for path in tmp_path.glob("broken/checkpoints/[!.]*")]

    for sent, status in ((signal.SIGKILL, -signal.SIGKILL), (signal.SIGINT, 130)):
        before, process = checkpoint_times(), spawn(*command, env=devices)
        while checkpoint_times() == before:
            assert process.poll() is None, process.communicate()
            time.sleep(0.01)
        process.send_signal(sent)
        errors = process.communicate(timeout=120)[1]
        assert process.returncode == status, errors
    assert "stopped after epoch" in errors
    assert errors.endswith("The same command resumes from the last checkpoint.\n")
    resumed = cll.sweep(**settings, out=tmp_path / "broken")
    assert_identical(resumed, cll.sweep(**settings))
