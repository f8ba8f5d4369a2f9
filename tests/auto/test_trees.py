import sys
from dataclasses import replace

import lightgbm
import numpy as np
import pytest

from cll_jax import InputError
from cll_jax._base.notices import quietly
from cll_jax.auto import trees
from cll_jax.auto.trees import Forest
from cll_jax.auto.tuning import TUNING


def test_a_forest_against_a_hand_calculation():
    # One tree: x0 ≤ 0 gives 10, and otherwise x1 ≤ 5 gives 20, or else 30.
    forest = Forest(*(np.zeros(each.shape, each.dtype) for each in Forest.template(1, 1)))
    forest.columns[1], forest.thresholds[1] = 1, 5
    forest.left_leaves[:2, 0, 0], forest.values[0, 0, :3] = [0b001, 0b010], [10, 20, 30]
    x = np.float32([[0, 0], [0, 9], [1, 5], [1, 6]])
    assert forest.logits(x)[:, 0].tolist() == [10, 10, 20, 30]


def test_the_mean_of_forests_of_any_length_gives_the_mean_of_their_logits():
    generator = np.random.default_rng(0)
    x, chances = generator.normal(size=(200, 3)), generator.random((200, 3)) ** 8
    chances[:, 0] *= 100.0 ** np.sign(x[:, 0])
    forests = [*boosted(x, chances), *boosted(x, chances, replace(TUNING, most_rounds=1))]
    assert len({forest.values.shape for forest in forests}) == 2
    expected = np.mean([forest.logits(np.float32(x)) for forest in forests], 0)
    assert np.allclose(Forest.mean(forests).logits(np.float32(x)), expected, atol=1e-5)


@pytest.mark.parametrize("fewest_rows", [1, 60, 1000])
def test_the_arrays_predict_what_lightgbm_does(fewest_rows):
    """The larger the leaves, the more trees have fewer than eight, down to none that splits."""
    generator = np.random.default_rng(fewest_rows)
    x = generator.normal(size=(400, 5)).astype(np.float32)
    y = (x[:, 0] > 0) + 2 * (np.digitize(x[:, 1] * x[:, 2], [-0.3, 0.3]))
    settings = {"objective": "multiclass", "num_class": 6, "num_leaves": 8, "verbose": -1}
    settings |= {"min_data_in_leaf": fewest_rows, "num_threads": 1}
    booster = lightgbm.train(settings, lightgbm.Dataset(x, y), 7)
    new = generator.normal(size=(300, 5)).astype(np.float32)
    logits = trees._forest(booster.model_to_string(), 6).logits(new)
    assert np.allclose(logits, booster.predict(new, raw_score=True), atol=1e-5)


def boosted(x, chances, tuning=TUNING):
    held_out = np.float32(np.arange(len(x)) % 2 == np.arange(2)[:, None])
    chances = np.tile(np.float32(chances.T), (2, 1, 1))
    return trees.boost(np.float32(x), chances, 1 - held_out, held_out, tuning, 0, quietly)


def test_boosting_finds_thresholds_from_not_labels_and_stops_early_on_noise():
    generator = np.random.default_rng(0)
    x = generator.normal(size=(2000, 4))
    y = np.digitize(x[:, 2], [-0.5, 0.5])
    chances = 1.05 - np.eye(3)[(y + generator.integers(1, 3, 2000)) % 3]
    assert np.mean(boosted(x, chances)[0].logits(np.float32(x)).argmax(1) == y) > 0.96
    assert boosted(x, generator.permutation(chances))[0].values.shape[1] < 5


def test_a_first_round_on_true_labels_is_a_newton_step():
    # Each forest has 10 rows a leaf, each with a slope of ∓1/2 and a curvature of 1/4.
    y = np.arange(40) // 20
    tuning = replace(TUNING, most_rounds=1)
    step = tuning.tree_rate * 5 / (2.5 + tuning.leaf_precision)
    for forest in boosted(y[:, None], np.eye(2)[y] + 1e-12, tuning):
        assert np.allclose(forest.logits(np.float32([[0], [1]])), step * (2 * np.eye(2) - 1))


def test_a_missing_openmp_is_named_with_its_remedy(monkeypatch, tmp_path):
    (tmp_path / "lightgbm.py").write_text("raise OSError('libomp.dylib not found')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "lightgbm")
    with pytest.raises(InputError, match="brew install libomp"):
        boosted(np.eye(4), np.ones((4, 2)))
