"""The job with an incomplete list of classes."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from experiments import open_world
from experiments.data import Data
from experiments.trials import read_folder

ROOT = Path(__file__).parents[2]


def test_a_job_has_the_stated_shares_and_the_test_rows_are_weighed_to_them(tmp_path):
    (tmp_path / "text").mkdir()
    for part, rows in (("train", 100), ("test", 10)):
        table = pd.DataFrame({"text": part, "label": np.repeat(range(40), rows)}).astype(str)
        table.assign(label="c" + table.label).to_csv(tmp_path / f"text/own_{part}.csv", index=False)
    pool, test, classes, _ = open_world.make_job(Data(tmp_path), "own")
    shares = pool.truth.value_counts(normalize=True)
    assert shares["other"] == pytest.approx(1 / 6, abs=0.001)
    assert len(classes) == 20 and shares[classes].max() == pytest.approx(5 * shares[classes].min())
    weights = test.groupby("truth").weight.sum()
    assert (weights / weights.sum()).to_dict() == pytest.approx(shares.to_dict())
    job = open_world.make_job(Data(tmp_path), "own", left_out_share=0.05)
    assert np.mean(job.pool.label == job.left_out) == pytest.approx(0.05, abs=0.001)


def test_the_manual_shows_the_stored_results():
    page = (ROOT / "docs/results/questions.md").read_text("utf-8")
    tables = list(open_world.tables(read_folder(ROOT / "experiments/results/open_world")))
    assert len(tables) == 3 and all(table in page for table in tables)
