import json
from pathlib import Path

import numpy as np
import pytest

from cll_jax.cli.main import guarded
from cll_jax.datasets import load_dataset
from cll_jax.datasets.dataset import PARTS
from cll_jax.sweeps.plan import Plan
from cll_jax.sweeps.report.published import CELL_SETTINGS
from experiments import reproduce
from experiments.papers import experiments


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    """A folder in which the small digits pass for every data set of the papers."""
    digits = load_dataset("digits")
    for name in ("mnist", "fashion_mnist", "kmnist", "cifar10"):
        np.savez(tmp_path / name, **{part: getattr(digits, part) for part in PARTS})
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    ("name", "cells", "runs"),
    [
        ("figure2", 32, 32 * 4),
        ("table2", 80, 80 * 5 * 4),
        ("table3", 60, 60 * 5 * 4),
        ("tablea1", 80, 80 * 5 * 4),
        ("tablea2", 80, 80 * 5 * 4),
        ("exclusion_figure1", 8, 8 * 3 * 5),
        ("exclusion_table1", 33, (24 * 3 + 9 * 5) * 5),
    ],
)
def test_the_default_is_the_full_protocol_and_every_cell_is_valid(stand_in, name, cells, runs):
    flags = dict.fromkeys([*CELL_SETTINGS, "trials", *reproduce.REPLACED])
    grids = reproduce.narrowed(experiments()[name], flags)
    assert len(grids) == cells
    assert sum(len(grid["learning_rate"]) * len(grid["seed"]) for grid in grids) == runs
    first = [g | {"seed": 0, "learning_rate": 1} for g in grids if g["dataset"] == "cifar10"]
    assert len(Plan(first, stand_in).specs) == len(first)


def test_a_narrowed_table_states_its_cost_and_chooses_the_rate(stand_in, capsys):
    arguments = ["table3", "--data_dir=.", "--dataset=mnist,kmnist", "--loss=wmae", "--trials=2"]
    arguments += ["--noise_rate=0.6", "--learning_rate=1e-2,1e-6", "--epochs=3"]
    arguments += ["--precision=bfloat16"]
    assert guarded(reproduce.main, [*arguments, "--dry_run"]) == 0
    assert "The 8 runs left will take about" in capsys.readouterr().err
    assert not Path("runs").exists()
    assert guarded(reproduce.main, arguments) == 0
    runs = json.loads(Path("runs/table3/mnist/results.json").read_text())["runs"]
    assert {(run["precision"], run["epochs"]) for run in runs} == {("bfloat16", 3)}
    pairs = zip(runs[::2], runs[1::2], strict=True)
    best = [min(pair, key=lambda run: run["validation_loss"])["test_accuracy"] for pair in pairs]
    table = Path("runs/table3/table.md").read_text()
    assert f"| mnist | backward_ga | wmae | {100 * np.mean(best):.2f} ±" in table
    assert "chosen from 1e-06, 0.01" in table
    assert "published figure" in table


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["table9"], "Unknown table"), (["table_3", "--loss=gce"], "no cell with loss gce")],
)
def test_a_cell_that_the_paper_lacks_is_refused(capsys, arguments, message):
    assert guarded(reproduce.main, arguments) == 2
    assert message in capsys.readouterr().err
