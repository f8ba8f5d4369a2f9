import json
import re
from pathlib import Path

import numpy as np
import pytest

from cll_jax.cli import run
from cll_jax.sweeps.records import read_results
from cll_jax.sweeps.settings import OPTIONS

QUICK = ["--model=linear", "--epochs=3"]


def test_the_default_run_learns_and_writes_its_files(cli):
    status, output, errors = cli("run", "--epochs=40")
    assert status == 0
    (folder,) = Path("runs").iterdir()
    stored = json.loads((folder / "results.json").read_text())
    (record,) = stored["runs"]
    assert (stored["format"], stored["environment"]["backend"]) == (1, "cpu")
    # Each hyper-parameter has a column of its own.
    assert set(OPTIONS) - set(record) == {"hyperparameters"}
    assert record["test_accuracy"] > 0.7
    assert f"{100 * record['test_accuracy']:.2f}" in output
    assert "epoch 1/40" in errors
    assert (folder / "accuracy.png").read_bytes().startswith(b"\x89PNG")


def test_a_sweep_and_its_report(cli):
    assert (
        cli("run", *QUICK, "--noise_rate=0,0.4", "--loss=cce,mae", "--seed=0,1", "--out=o")[0] == 0
    )
    status, output, _ = cli("report", "o")
    assert status == 0
    assert "symmetric, η = 0.4" in output
    assert "A star marks the best" in output
    assert "Bold marks the best" in Path("o/table.md").read_text()
    assert len(Path("o/table.csv").read_text().splitlines()) == 5
    assert all(Path("o", name).exists() for name in ("table.tex", "curves.pdf", "noise.png"))


def test_repeated_flags_add_up(cli):
    pairs = ["--noise=asymmetric", "--noise_pairs=2:7", "--noise_pairs=3:8", "--noise_rate=0.1"]
    assert cli("run", *QUICK, *pairs, "--seed=0", "--seed=1", "--out=o")[0] == 0
    runs = json.loads(Path("o/results.json").read_text())["runs"]
    assert [(run["seed"], run["noise_pairs"]) for run in runs] == [
        (seed, [[2, 7], [3, 8]]) for seed in (0, 1)
    ]


def test_all_the_columns_of_a_file_of_labels_are_used(cli):
    np.savetxt("labels.csv", np.arange(1437 * 3).reshape(-1, 3) % 10, "%d", ",")
    status, _, errors = cli("run", *QUICK, "--labels_file=labels.csv", "--out=out")
    assert (status, "columns of labels" in errors) == (0, False)
    assert [run["labels_per_example"] for run in read_results(Path("out"))] == [3]


def test_a_long_run_states_its_time_first(cli, monkeypatch):
    monkeypatch.setattr(run, "_LONG_RUN_FLOPS", 0)
    errors = cli("run", *QUICK)[2]
    assert re.search(r"take about \d+ s; a lower --epochs shortens it.\n.*epoch 1/3", errors)


def test_divergence_is_said_in_words(cli):
    flags = ["--optimizer=sgd", "--learning_rate=1e30", "--weight_decay=1"]
    status, output, errors = cli("run", *QUICK, *flags)
    assert status == 0
    assert "diverged" in output
    assert "1 run diverged" in errors


def test_a_loss_and_a_model_from_the_current_folder(cli):
    Path("own_parts.py").write_text(
        "import flax.linen as nn\nimport cll_jax\n"
        "def loss(logits): return cll_jax.losses.gce(logits, 0.5)\n"
        "def model(num_classes): return nn.DenseGeneral(num_classes, axis=(1, 2, 3))\n"
    )
    status, output, _ = cli("run", "--epochs=1", "--loss=own_parts:loss", "--model=own_parts:model")
    assert status == 0
    assert "own_parts:loss" in output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run --dataset=cifar-10", "Did you mean 'cifar10'"),
        ("run --dataset=absent.npz", "Cannot read absent.npz"),
        ("run --dataset=mnist --data_dir=absent", "folder absent does not exist"),
        ("run --loss=mea", "Unknown loss 'mea'"),
        ("run --method=backwards", "Did you mean 'backward'"),
        ("run --model=vgg", "Unknown model"),
        ("run --optimizer=lion", "Unknown optimizer"),
        ("run --epoch=3", "Did you mean --epochs"),
        ("run mnist", "Unexpected argument"),
        ("run --noise_rate=1.5", "noise_rate must be at least 0 and below 1"),
        ("run --noise_rate=nan", "noise_rate must be"),
        ("run --noise_rate=0.9", "below 0.9"),
        ("run --noise=symetric", "Did you mean 'symmetric'"),
        ("run --noise=short.csv", "row 0 sums to 0.9"),
        ("run --epochs=2.5", "whole number"),
        ("run --seed=,", "empty list"),
        ("run --transition=singular.csv", "singular"),
        ("run --assume=short.csv", "row 0 sums to 0.9"),
        ("run --assume=small.csv", "is for 2 classes, but there are 10"),
        ("run --assume=negative.csv --loss=wmae", "class 0 has weight -2"),
        ("run --method=exclusion --loss=sl", "cannot use the loss sl"),
        ("run --method=backward --loss=ramp", "cannot use the loss ramp"),
        ("run --method=scl_nl --loss=mae", "takes no loss"),
        ("run --noise=asymmetric --noise_pairs=2-7", "such as 2:7"),
        ("run --labels_per_example=10", "at most 9"),
        ("run --class_shares=0.5,0.5", "Expected 10 class shares"),
        ("run --out=small.csv", "as a folder"),
        ("run --num_processes=2", "together"),
        ("check --loss=wmae --assume=negative.csv", "class 0 has weight -2"),
        ("check --num_classes=1", "at least 2 classes"),
        ("check --noise_rate=0,0.2", "not a list"),
        ("report", "DIR is missing"),
        ("report .", "no finished runs"),
        ("report small.csv", "not a results file"),
        ("runn", "Did you mean 'run'"),
    ],
)
def test_bad_input_gets_one_message_and_status_2(cli, arguments, message):
    negative = np.eye(10)
    negative[:2, :2] = [[0.9, 0.1], [0.7, 0.3]]
    matrices = {"singular": np.full((10, 10), 0.1), "short": 0.9 * np.eye(10)}
    for name, matrix in (matrices | {"negative": negative, "small": np.eye(2)}).items():
        np.savetxt(f"{name}.csv", matrix, delimiter=",")
    status, output, errors = cli(*arguments.split())
    assert (status, output, errors.count("\n")) == (2, "", 1)
    assert message in errors
    assert not Path("runs").exists()


def test_check_gives_the_weights_the_bounds_and_the_verdicts(cli):
    status, output, _ = cli("check", "--transition=perturbed", "--noise_rate=0.18")
    assert status == 0
    assert "Weights: 1.000 0.909 1.221" in output
    assert "C1 = 17.5, C2 = 18.5" in output
    assert "Theorem 1 does not apply:\n  - mae is not weighted symmetric" in output
    assert "Theorem 3 holds: the gap R̃(f*) − R̃(f̃*) is at most 0.02." in output


def test_help_lists_every_setting(cli):
    status, output, _ = cli("run", "--help")
    assert status == 0
    assert all(f"--{name} " in output for name in OPTIONS)
