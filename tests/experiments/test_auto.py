from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from cll_jax.auto.candidates import Candidate
from cll_jax.cli.main import guarded
from experiments.auto import __main__ as command
from experiments.auto import ablation, accuracy, summary
from experiments.data import Data, Split, made_up_rules, not_labels
from experiments.trials import read_folder

ROOT = Path(__file__).parents[2]
PAGES = ("auto", "deep")


@pytest.fixture
def folder(tmp_path, blobs):
    """A data folder with one easy table."""
    (tmp_path / "tables").mkdir()
    frame = pd.DataFrame(blobs["x_train"]).assign(label=blobs["y_train"])
    frame.to_csv(tmp_path / "tables/blobs.csv", index=False)
    return tmp_path


def test_the_manual_shows_the_stored_results():
    results = read_folder(ROOT / "experiments/results/auto")
    assert set(results) == set(command.PARTS)
    manual = "".join((ROOT / f"docs/results/{page}.md").read_text("utf-8") for page in PAGES)
    for table in summary.tables(results):
        assert table in manual


def test_the_papers_best_is_over_both_papers():
    best = [summary.best_published("cifar10", labels) for labels in accuracy.NOISE]
    assert best == pytest.approx([52.1, 45.0, 25.9, 41.8], abs=0.06)


def test_the_rules_decide_the_made_up_table():
    frame = made_up_rules()
    assert frame.groupby(["c0", "c1", "c2", "c3", "c4"]).label.nunique().max() == 1
    shares = np.array([4, 4, 6, 9, 9]) / 32
    assert np.allclose(frame.label.value_counts(normalize=True).sort_index(), shares, atol=0.02)


def test_a_part_is_measured_stored_and_shown(folder, monkeypatch, capsys):
    monkeypatch.setattr(accuracy, "SMALL_TABLES", ["blobs"])
    for module in (accuracy, summary):
        monkeypatch.setattr(module, "BASELINES", ("forward",))
    monkeypatch.setattr(accuracy, "ELEVEN", ["blobs"])
    flags = [f"--data_dir={folder}", f"--out={folder}/out", "--seeds=1"]
    command.main([*flags, "--parts=tables,baselines,eleven"])
    runs = pd.concat(read_folder(folder / "out").values())
    assert len(runs) == 6 and runs[runs.method != "forward"].accuracy.min() > 0.95
    shown = capsys.readouterr().out
    assert "| blobs | sym 0.2 |" in shown and "| mean |" in shown
    assert guarded(command.main, [*flags, "--parts=text"]) == 2
    assert "ag_news.csv is missing" in capsys.readouterr().err


def test_the_dev_split_of_a_benchmark_holds_only_its_training_images():
    whole, dev = Data(None).images("digits"), Data(None, "dev").benchmark("digits")
    images = np.concatenate([dev["x_train"], dev["x_test"]])
    assert len(dev["x_test"]) == len(images) // 4
    assert np.array_equal(np.unique(images, axis=0), np.unique(whole.x_train, axis=0))


def test_a_noisy_label_names_the_true_class_at_the_rate_over_the_other_classes():
    y = np.arange(50_000) % 5
    for rate in (0, 0.2):
        wrong = not_labels(Split(None, y, None, y, range(5)), rate, seed=0) == y
        assert wrong.mean() == pytest.approx(rate / 4, abs=0.003)


def test_a_candidate_is_left_out_of_its_own_run_only(folder, monkeypatch):
    data, asked = Data(folder), []
    fit = ablation.noisy(data.fixed(*data.table("blobs")), 0, 0)
    spy = Candidate("spy", 1, lambda *_: asked.append(True) or ())
    monkeypatch.setattr(ablation, "CANDIDATES", (ablation.CANDIDATES[0], spy))
    assert ablation.without("spy", fit, 0)["accuracy"] > 0.95 and not asked
    assert ablation.without(ablation.WHOLE, fit, 0)["accuracy"] > 0.95 and len(asked) == 1


def test_a_parts_loss_is_paired_with_the_whole_learners_run():
    runs = pd.DataFrame({"case": list("aabb"), "data": "x", "seed": 0})
    runs = runs.assign(without=[ablation.WHOLE, "vote"] * 2, accuracy=[0.9, 0.89, 0.5, 0.47])
    assert ablation.table(runs).endswith("| vote | 2 | 2.0 ± 1.0 | 3.0: b |")


def test_real_pen_strokes_under_the_humans_bias(real_data):
    *_, human = accuracy.scratch(Data(real_data("tables").parent), "pendigits")
    assert human.key["labels"] == "human" and human.measure()["accuracy"] > 0.75
