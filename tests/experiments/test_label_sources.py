from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from cll_jax import auto
from cll_jax.cli.main import guarded
from cll_jax.labels.statements import Origin
from experiments import class_names, label_sources
from experiments.data import Data
from experiments.label_sources import CASES
from experiments.trials import read_folder

ROOT = Path(__file__).parents[2]
TOPICS = np.array(["money", "science", "sport", "world"])


@pytest.fixture(scope="module")
def folder(tmp_path_factory, blobs):
    """Made-up files of the real ones' form. A third of the texts name the wrong topic."""
    folder = tmp_path_factory.mktemp("data")
    rows = np.arange(7600)
    texts = pd.DataFrame({"text": TOPICS[(rows + (rows % 3 == 0)) % 4], "label": TOPICS[rows % 4]})
    songs = pd.DataFrame(blobs["x_train"]).add_prefix("feature")
    songs["label"] = TOPICS[blobs["y_train"]]
    answers = pd.DataFrame({"row": rows[:200], "annotator": rows[:200] % 3})
    for name, table in {
        "rules/ag_news": texts.assign(rule_1=TOPICS[(rows + 1) % 4]),
        "text/banking77_train": texts[:6000],
        "text/banking77_test": texts[6000:],
        "crowd/music_genre_train": songs[:200],
        "crowd/music_genre_test": songs[200:],
        "crowd/music_genre_answers": answers.assign(answer=songs.label[:200]),
    }.items():
        (folder / name).parent.mkdir(exist_ok=True)
        table.to_csv(folder / f"{name}.csv", index=False)
    (folder / "candidates").mkdir()
    y = blobs["y_train"]
    candidates = np.eye(5, dtype=bool)[y] | np.eye(5, dtype=bool)[y + 1]
    np.savez(folder / "candidates/lost.npz", x=blobs["x_train"], candidates=candidates, y_true=y)
    return folder


@pytest.fixture(autouse=True)
def without_a_pretrained_encoder(monkeypatch):
    monkeypatch.setattr(label_sources, "TEXT_ENCODER", "tfidf")


def statements_of(name, folder, split="test"):
    """The case's statements, each with whether its class is its row's true one."""
    (fit,) = CASES[name].fits(Data(folder, split))
    said = pd.DataFrame(fit.labels.statements._asdict())
    said["source"] = np.array(fit.labels.sources)[said.source]
    return said.assign(is_right=said.label == fit.x.index[said.row] % 4)


@pytest.mark.parametrize(
    ("name", "rates"), [("news_answers", [0.2]), ("news_annotators", [0.02, 0.08, 0.15, 0.5])]
)
def test_annotators_flip_their_shares_of_random_questions(folder, name, rates):
    said = statements_of(name, folder)
    assert said.row.nunique() == len(said) == 1200 and set(said.origin) == {Origin.ASKED}
    assert said.is_right.mean() == pytest.approx(1 / 4, abs=0.04)
    assert (said.source.max() == label_sources.SPAMMER) == (0.5 in rates)
    flipped = (said.yes != said.is_right).groupby(said.source).mean().to_numpy()
    deviations = np.sqrt(np.multiply(rates, np.subtract(1, rates)) * len(rates) / 1200)
    assert (abs(flipped - rates) < 3 * deviations).all()


def test_suggestions_are_the_nearest_names_and_silence_hides_some_wrong_ones(folder):
    said, quiet = (statements_of(f"banking_{end}", folder) for end in ("suggestions", "silence"))
    assert len(said) == 3000 and said.yes.equals(said.is_right)
    assert said.is_right.equals(said.row % 3 > 0)
    assert quiet[["row", "label"]].equals(said[["row", "label"]]) and not quiet.yes.any()
    rejected = (quiet.origin == Origin.SUGGESTED).groupby(quiet.is_right).mean()
    assert rejected[True] == 0 and rejected[False] == pytest.approx(0.6, abs=0.05)


@pytest.mark.parametrize(("name", "yes"), [("news_rules", False), ("music", True)])
def test_the_dev_split_keeps_labels_with_their_rows_and_uses_no_test_row(folder, name, yes):
    (whole,), (dev,) = (CASES[name].fits(Data(folder, split)) for split in ("test", "dev"))
    assert sorted([*dev.x.index, *dev.x_test.index]) == whole.x.index.tolist()
    assert len(dev.x) == 3 * len(dev.x_test)
    assert not dev.x.columns.str.match("label|rule|id").any()
    said = statements_of(name, folder, "dev")
    assert len(said) == len(dev.x) and set(said.yes) == set(said.is_right) == {yes}


def test_every_row_with_candidates_is_tested_once(folder):
    fits = CASES["lost"].fits(Data(folder))
    assert sorted(row for fit in fits for row in fit.x_test.index) == list(range(600))
    for fit in fits:
        assert len(fit.x) == 480 and fit.x.index.intersection(fit.x_test.index).empty
        assert not fit.labels.counts[np.arange(480), fit.x.index % 4].any()


def test_a_stopped_run_resumes_unless_the_learner_has_changed(folder, tmp_path, monkeypatch):
    seeds, stopped = [], []

    def judge(fit, seed):
        if seeds == [0] and not stopped:
            stopped.append(True)
            raise KeyboardInterrupt
        seeds.append(seed)
        claim = dict.fromkeys(["reported", "reported_low", "reported_high"])
        return {"accuracy": 0.5, "confidence": 0.5} | claim

    monkeypatch.setattr(label_sources, "judge", judge)
    flags = [f"--data_dir={folder}", f"--out={tmp_path}", "--rows=lost"]
    assert guarded(label_sources.main, flags) == 130
    label_sources.main([*flags, "--seeds=2"])
    assert seeds == [0] * 5 + [1] * 5
    label_sources.main([*flags, "--seeds=1", "--overwrite"])
    monkeypatch.setattr(auto, "VERSION", auto.VERSION + 1)
    label_sources.main([*flags, "--seeds=1"])
    assert seeds[10:] == [0] * 10 and len(read_folder(tmp_path)["lost"]) == 5


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--rows=lots"], "lost"),
        (["--split=train"], "dev"),
        (["--rows=music"], "Give --data_dir"),
        (["--rows=music", "--data_dir=nowhere"], "music_genre_train.csv is missing"),
    ],
)
def test_bad_flags(flags, message, capsys):
    assert guarded(label_sources.main, flags) == 2
    assert message in capsys.readouterr().err


def test_the_table_averages_folds_and_then_seeds():
    runs = pd.DataFrame({"seed": [0, 0, 1, 1], "accuracy": [0.6, 0.8, 0.7, 0.9], "confidence": 0.8})
    claims = {"reported": 0.7, "reported_low": 0.6, "reported_high": [0.8, 0.9, None, None]}
    results = {
        "news_annotators": runs.assign(**claims, names_spammer=[True, True, True, False]),
        "lost": runs[:2].assign(**dict.fromkeys(claims)),
    }
    first, second = label_sources.table(results).splitlines()[2:]
    assert first.endswith("| 4 | 75.0 ± 7.1 | 80.0 | 70.0 (60.0 to 85.0), in 2 of 4 | 3 of 4 |")
    assert second.endswith("| 2 | 70.0 | 80.0 | not measured | – |")


def test_the_manual_shows_the_stored_results():
    table = label_sources.table(read_folder(ROOT / "experiments/results/label_sources"))
    assert f"{table}\n\n" in (ROOT / "docs/results/label-sources.md").read_text("utf-8")


def test_a_fit_is_judged_by_the_held_out_rows(folder):
    fit = CASES["music"].fits(Data(folder))[0]
    y_test = np.where(np.arange(400) < 100, "none of them", fit.y_test)
    record = label_sources.judge(fit._replace(y_test=y_test), seed=0)
    assert record["accuracy"] == pytest.approx(0.75, abs=0.01) and record["confidence"] > 0.9
    assert "names_spammer" not in record


def test_names_alone_are_scored_against_the_true_classes(folder):
    texts, truth, _ = class_names.SAMPLES["ag_news"](Data(folder))
    assert class_names.accuracies(texts[:120], truth[:120], "tfidf") == pytest.approx([2 / 3] * 3)
