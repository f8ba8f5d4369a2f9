from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from cll_jax.cli.main import guarded
from experiments.auto import __main__ as command
from experiments.auto import accuracy, sources, summary
from experiments.shared import read_folder

ROOT = Path(__file__).parents[2]


def test_the_manual_shows_the_stored_results():
    results = read_folder(ROOT / "experiments/results/auto")
    assert set(results) == set(command.PARTS)
    manual = (ROOT / "docs/results/auto.md").read_text("utf-8")
    for table in summary.tables(results):
        assert table in manual


def test_the_papers_best_is_over_both_papers():
    best = [summary.best_published("cifar10", labels) for labels in accuracy.NOISE]
    assert best == pytest.approx([52.1, 45.0, 25.9, 41.8], abs=0.06)


def test_the_rules_decide_the_made_up_table():
    frame = sources.rules()
    assert frame.groupby(["c0", "c1", "c2", "c3", "c4"]).label.nunique().max() == 1
    shares = np.array([4, 4, 6, 9, 9]) / 32
    assert np.allclose(frame.label.value_counts(normalize=True).sort_index(), shares, atol=0.02)


def test_a_part_is_measured_stored_and_shown(tmp_path, monkeypatch, capsys, blobs):
    (tmp_path / "tables").mkdir()
    frame = pd.DataFrame(blobs["x_train"]).assign(label=blobs["y_train"])
    frame.to_csv(tmp_path / "tables/blobs.csv", index=False)
    monkeypatch.setattr(sources, "TABLES", {"blobs": "label"})
    for module in (accuracy, summary):
        monkeypatch.setattr(module, "BASELINES", ("forward",))
    flags = [f"--data_dir={tmp_path}", f"--out={tmp_path}/out", "--seeds=1"]
    command.main([*flags, "--parts=tables"])
    runs = read_folder(tmp_path / "out")["tables"]
    assert len(runs) == 4 and runs[runs.method == "auto"].accuracy.min() > 0.95
    assert "| blobs | sym 0.2 |" in capsys.readouterr().out
    assert guarded(command.main, [*flags, "--parts=text"]) == 2
    assert "ag_news.csv is missing" in capsys.readouterr().err


def test_real_pen_strokes_under_the_humans_bias(real_data):
    folder = real_data("tables").parent
    data = sources.split(*sources.table(folder, "pendigits"), 0)
    kinds = {"human": {"transition": sources.human_matrix(folder)}}
    (run,) = accuracy._runs("", kinds, dataset={k: np.asarray(v) for k, v in data.items()})
    assert run["accuracy"] > 0.75
