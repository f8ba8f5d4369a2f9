"""Gradient boosting of the labels' likelihood. LightGBM grows the trees for a `Forest`."""

import math
import re

import numpy as np

from cll_jax._base.errors import InputError
from cll_jax._base.progress import Progress
from cll_jax.auto.forest import LEAVES, Forest
from cll_jax.auto.probabilities import given_labels, softmax
from cll_jax.auto.tuning import Tuning

# LightGBM's text form of a model has these lines for each tree, in this order.
_FIELDS = ("split_feature", "threshold", "left_child", "right_child", "leaf_value")


def boost(
    x: np.ndarray,
    chances: np.ndarray,
    weights: np.ndarray,
    judged: np.ndarray,
    tuning: Tuning,
    seed: int,
    on_progress: Progress,
) -> list[Forest]:
    """Grows several forests in step, and stops all of them where their held-out rows fit best.

    Args:
        x: [n, d] features.
        chances: [forests, K, n], P(what was said | class), up to a factor for each row.
        weights: [forests, n], how much each forest learns from a row.
        judged: [forests, n], how much a row counts in judging it.
    """
    try:
        import lightgbm
    except OSError as error:
        raise InputError(
            f"LightGBM did not load ({error}). It needs OpenMP: on macOS, run "
            "`brew install libomp`, and on Debian or Ubuntu, `apt install libgomp1`."
        ) from error
    count, classes, rows = chances.shape
    # Weak labels make the likelihood flatter, by a factor of 1/(K − 1) for one "not" label.
    purity = np.square(chances / chances.sum(1, keepdims=True)).sum(1).mean()
    strength = math.sqrt(max((classes * purity - 1) / (classes - 1), (classes - 1) ** -2))
    losses = []

    def slope_and_curvature(logits: np.ndarray, _: object) -> tuple[np.ndarray, np.ndarray]:
        p = softmax(logits.T.astype(np.float32).reshape(chances.shape), 1)
        posterior, likelihood = given_labels(p, chances, 1)
        losses.append(-np.sum(judged * np.log(likelihood), dtype=float))
        terms = p - posterior, strength * p * (1 - p)
        slope, curvature = ((weights[:, None] * term).reshape(-1, rows).T for term in terms)
        return slope, curvature

    settings = {
        "objective": "none",
        "num_class": count * classes,
        "num_leaves": LEAVES,
        "learning_rate": tuning.tree_rate,
        "min_data_in_leaf": int(min(tuning.leaf_labels / strength, rows / LEAVES)),
        "lambda_l2": tuning.leaf_precision,
        "max_bin": tuning.tree_bins,
        "min_data_in_bin": 1,
        "use_missing": False,
        "feature_pre_filter": False,
        # One thread is fastest on trees this small, and gives the same trees on any machine.
        "num_threads": 1,
        "force_col_wise": True,
        "seed": seed % 2**31,
        "verbose": -1,
    }
    booster = lightgbm.Booster(settings, lightgbm.Dataset(x, np.zeros(rows), params=settings))
    for done in range(tuning.most_rounds + 1):
        on_progress(done / (tuning.most_rounds + 1), "training")
        # Random thresholds suit weak labels, which end the boosting early. Labels that go on
        # teaching get exact ones from then on.
        booster.reset_parameter({"extra_trees": done < tuning.random_rounds})
        is_finished = booster.update(fobj=slope_and_curvature)
        if is_finished or done - np.argmin(losses) >= tuning.tree_patience:
            break
    rounds = max(int(np.argmin(losses)), 1)
    return _forests(booster.model_to_string(rounds), count, classes)


def _forests(text: str, count: int, classes: int) -> list[Forest]:
    """Reads LightGBM's trees, which take turns by round, forest and class."""
    columns, thresholds, left, right, values = (_field(text, name) for name in _FIELDS)
    trees = np.arange(len(values))
    # A child below 0 is the leaf ~child, and any other is a later split. 0 marks a missing split.
    left, right = left.astype(int), right.astype(int)
    sizes, first = np.zeros((2, *left.shape), int)

    def size_of(children: np.ndarray) -> np.ndarray:
        return np.where(children < 0, 1, sizes[trees, children.clip(0)] * (children > 0))

    for split in reversed(range(LEAVES - 1)):
        sizes[:, split] = size_of(left[:, split]) + size_of(right[:, split])
    left_leaves, ordered = np.zeros(left.shape, np.uint8), values.copy()
    for split in range(LEAVES - 1):
        start, on_the_left = first[:, split], size_of(left[:, split])
        left_leaves[:, split] = (2**on_the_left - 1) << start
        for children, at in (left[:, split], start), (right[:, split], start + on_the_left):
            inner, leaf = children > 0, children < 0
            first[inner, children[inner]] = at[inner]
            ordered[leaf, at[leaf]] = values[leaf, ~children[leaf]]

    def by_forest(array: np.ndarray, kind: type) -> np.ndarray:
        """[forests, LEAVES, K, rounds]."""
        return array.reshape(-1, count, classes, LEAVES).transpose(1, 3, 2, 0).astype(kind, "C")

    by_split = by_forest(columns, np.int32), by_forest(thresholds, np.float32)
    return [
        Forest(column[:-1], threshold[:-1], sets[:-1], np.moveaxis(leaves, 0, -1).copy())
        for column, threshold, sets, leaves in zip(
            *by_split, by_forest(left_leaves, np.uint8), by_forest(ordered, np.float32), strict=True
        )
    ]


def _field(text: str, name: str) -> np.ndarray:
    """[trees, LEAVES] numbers, followed by zeros where a tree has fewer."""
    lines = [line.split() for line in re.findall(f"\n{name}=(.*)", text)]
    return np.array([line + ["0"] * (LEAVES - len(line)) for line in lines], float)
