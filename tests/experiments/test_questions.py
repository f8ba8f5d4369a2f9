"""The comparison of chosen questions, random ones and true labels."""

import dataclasses
import functools
from pathlib import Path

import pandas as pd

import cll_jax
from experiments import questions
from experiments.data import Split
from experiments.trials import read_folder, read_records

ROOT = Path(__file__).parents[2]


def test_a_comparison_goes_on_where_it_stopped(blobs, tmp_path, monkeypatch, capsys):
    x, y = pd.DataFrame(blobs["x_train"]).add_prefix("x"), blobs["y_train"]
    rows = questions.Unlabelled(Split(x[:400], y[:400], x[400:], y[400:], range(4)), y[:400], {})
    case = questions.LabellingJob("blobs", lambda data: rows, per_round=25, budgets=(30,))
    quick = {"method": "forward", "model": "linear", "epochs": 1, "folds": 2}
    classifier = functools.partial(cll_jax.ComplementaryClassifier, **quick)
    monkeypatch.setattr(cll_jax, "ComplementaryClassifier", classifier)
    arguments = ["--data_dir=.", "--cases=blobs", "--kinds=true,random", "--seeds=1"]
    for budgets in [(30,), (30, 60)]:
        monkeypatch.setitem(questions.CASES, "blobs", dataclasses.replace(case, budgets=budgets))
        questions.main([*arguments, f"--out={tmp_path}"])
    runs = [(run["kind"], run["questions"]) for run in read_records(tmp_path / "blobs.json")]
    assert runs == [("true", 30), ("random", 30), ("true", 60), ("random", 60)]
    assert capsys.readouterr().out.splitlines()[-1].endswith("| 100.0 |")


def test_the_manual_shows_the_stored_results():
    table = questions.table(read_folder(ROOT / "experiments/results/questions"))
    assert table in (ROOT / "docs/results/questions.md").read_text("utf-8")
