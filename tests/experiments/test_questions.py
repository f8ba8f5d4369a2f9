"""The comparison of chosen questions, random ones and true labels."""

import dataclasses
import functools

import pandas as pd
from experiments.shared import read_records

import cll_jax
from experiments.questions import __main__ as command
from experiments.questions import cases


def test_a_comparison_goes_on_where_it_stopped(blobs, tmp_path, monkeypatch, capsys):
    x, y = pd.DataFrame(blobs["x_train"]).add_prefix("x"), blobs["y_train"]
    data = cases.Data(x[:400], y[:400], x[400:], y[400:], believed=y[:400])
    case = cases.Case("blobs", lambda folder, seed: data, per_round=25, budgets=(30,))
    quick = {"method": "forward", "model": "linear", "epochs": 1, "folds": 2}
    classifier = functools.partial(cll_jax.ComplementaryClassifier, **quick)
    monkeypatch.setattr(cll_jax, "ComplementaryClassifier", classifier)
    arguments = ["--data_dir=.", "--cases=blobs", "--kinds=true,random", "--seeds=1"]
    for budgets in [(30,), (30, 60)]:
        monkeypatch.setitem(cases.CASES, "blobs", dataclasses.replace(case, budgets=budgets))
        command.main([*arguments, f"--out={tmp_path}"])
    runs = [(run["kind"], run["questions"]) for run in read_records(tmp_path / "blobs.json")]
    assert runs == [("true", 30), ("random", 30), ("true", 60), ("random", 60)]
    assert capsys.readouterr().out.splitlines()[-1].endswith("| 100.0 |")
