import json
import time

import numpy as np
import psutil
import pytest

from cll_jax.cli.main import guarded
from cll_jax.sweeps.kinds import EpochRuns
from cll_jax.training.trainer import Trainer
from experiments.accelerator import __main__ as accelerator
from experiments.accelerator import agreement, costs, steps
from experiments.papers import Experiment, experiments


def check(tmp_path, *flags):
    status = guarded(accelerator.main, [f"--out={tmp_path}", *flags])
    return status, json.loads((tmp_path / "summary.json").read_text())


def test_this_machine_agrees_with_itself(tmp_path, capsys):
    status, summary = check(tmp_path, "--steps=agreement", "--cases=risks")
    assert status == 0 and summary["agreement"]["differences"]["risks"] < 1e-6
    assert "the class risks" in capsys.readouterr().out


@pytest.mark.parametrize(("factor", "expected"), [(1.01, 0), (1.05, 1), (np.nan, 1)])
def test_a_device_that_computes_otherwise_fails_and_the_other_steps_still_run(
    tmp_path, monkeypatch, capsys, factor, expected
):
    def pretend(arguments, log, deadline, variables=None):
        module, path, *_ = arguments
        if module.endswith("benchmark"):
            raise steps.Refused("The benchmark needs PyTorch.")
        if module.endswith("agreement"):
            updates = np.ones(3) * (1 if variables else factor)
            np.savez(path, backend="gpu", devices="1 × card", mlp=updates)
        else:
            table = {"mnist": {"runs": 2, "seconds": 7200}, "cifar10": {"runs": 1, "seconds": 3600}}
            (tmp_path / "costs.json").write_text(json.dumps({"tables": {"table2": table}}))

    monkeypatch.setattr(accelerator, "run_module", pretend)
    status, summary = check(tmp_path, "--cases=mlp")
    assert status == expected
    assert [summary[step]["status"] for step in ("benchmark", "costs")] == ["skipped", "done"]
    (row,) = (line for line in capsys.readouterr().out.splitlines() if "table2" in line)
    assert row.split()[1:3] == ["3", "3.0"]


def test_a_step_that_overruns_or_crashes_is_reported(tmp_path):
    before = psutil.Process().children()
    sleeper = ["timeit", "-n1", "import time; time.sleep(60)"]
    with pytest.raises(steps.Unfinished, match="ran out of time"):
        steps.run_module(sleeper, tmp_path / "log", time.monotonic())
    assert psutil.Process().children() == before
    with pytest.raises(steps.Unfinished, match=r"status 1.*ZeroDivisionError"):
        steps.run_module(["timeit", "1 / 0"], tmp_path / "log", time.monotonic() + 60)


def test_the_theorems_case_tells_the_two_losses_apart():
    assert agreement.CASES["theorem"].measure() == [True, False]


def test_a_tables_cost_counts_every_run_and_times_each_shape_once(monkeypatch):
    assert {cell["dataset"] for e in experiments().values() for cell in e.cells} == {*costs.SHAPES}
    probed = []
    monkeypatch.setattr(costs, "SHAPES", dict.fromkeys(costs.SHAPES, (50, 4, 4, 1)))
    monkeypatch.setattr(Trainer, "probe", lambda self: probed.append(len(self.jobs)) or 0.5)
    monkeypatch.setattr(EpochRuns, "_steps_left", lambda *_: 100)
    cell = {"model": "linear", "learning_rate": [0.1, 0.2]}
    cells = [cell | {"dataset": "mnist"}, cell | {"dataset": "kmnist", "loss": ["cce", "mae"]}]
    assert costs.Costs().of(Experiment("", "ishiguro", 3, cells)) == {
        "mnist": {"runs": 6, "seconds": pytest.approx(50)},
        "kmnist": {"runs": 12, "seconds": pytest.approx(100)},
    }
    assert probed == [6]
