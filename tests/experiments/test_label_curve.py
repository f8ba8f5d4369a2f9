from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from experiments import label_curve
from experiments.trials import read_records

ROOT = Path(__file__).parents[2]


def test_a_third_of_the_answers_are_yes_and_all_are_true():
    classes = np.arange(3000) % 3
    mask, known = label_curve.draw_labels("yes/no answers", classes, 3, 1, np.random.default_rng(0))
    assert (mask.sum(1) + (known >= 0) == 1).all() and not mask[np.arange(3000), classes].any()
    assert np.mean(known == classes) == np.mean(known >= 0) == pytest.approx(1 / 3, abs=0.03)


def test_the_manual_shows_the_stored_results():
    runs = pd.DataFrame(read_records(ROOT / "experiments/results/label_curve.json"))
    assert label_curve.table(runs) in (ROOT / "docs/results/label-curve.md").read_text("utf-8")
