"""Boosted trees: LightGBM grows them for the labels' likelihood, and plain arrays predict.

A tree has at most eight leaves, numbered from the left, so a set of them is one byte. Every split
that sends a row to the right strikes out the leaves on its left, and the row ends in the first leaf
that remains (Lucchese and others, 2015). That needs no walk from node to node.
"""

import functools
import math
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, NamedTuple, Self

import jax
import joblib
import numpy as np

from cll_jax._base.errors import InputError
from cll_jax._base.notices import OnProgress
from cll_jax.auto.numerics import given_labels, softmax
from cll_jax.auto.tuning import Tuning

if TYPE_CHECKING:  # Only a table needs LightGBM, and so OpenMP.
    import lightgbm

LEAVES = 8
# The first leaf of each set. An empty set can only come from a damaged file.
_FIRST_LEAF = np.array([max((bits & -bits).bit_length() - 1, 0) for bits in range(256)], np.uint8)
# So many pairs of a row and a tree are scored at once, which keeps them in the processor's cache.
_PAIRS = 2**16

_SETTINGS: dict[str, object] = {
    "objective": "none",
    "num_leaves": LEAVES,
    "min_data_in_bin": 1,
    "use_missing": False,
    "feature_pre_filter": False,
    # Each forest has one thread, which is fastest on trees this small and gives the same trees
    # whatever the number of cores.
    "num_threads": 1,
    "force_col_wise": True,
    "verbose": -1,
}
# LightGBM's text form of a model has these lines for each tree, in this order.
_FIELDS = ("split_feature", "threshold", "left_child", "right_child", "leaf_value")


class Forest(NamedTuple):
    """One tree for each class in each round. A split that a tree lacks has no left leaves.

    Attributes:
        columns: [7, K, rounds], the feature that each split looks at.
        thresholds: [7, K, rounds]. A greater value goes to the right.
        left_leaves: [7, K, rounds], the set of leaves to the left of each split.
        values: [K, rounds, 8], what each leaf adds to its class's logit.
    """

    columns: np.ndarray
    thresholds: np.ndarray
    left_leaves: np.ndarray
    values: np.ndarray

    @classmethod
    def template(cls, classes: int, rounds: int) -> Self:
        """The arrays' shapes and types."""
        splits = LEAVES - 1, classes, rounds
        shapes = splits, splits, splits, (classes, rounds, LEAVES)
        types = np.int32, np.float32, np.uint8, np.float32
        return cls._make(map(jax.ShapeDtypeStruct, shapes, types))

    @classmethod
    def mean(cls, forests: Sequence["Forest"]) -> Self:
        """One forest with all their trees, whose logits are the mean of theirs."""
        *splits, values = zip(*forests, strict=True)
        joined = (np.concatenate(arrays, 2) for arrays in splits)
        return cls._make([*joined, np.concatenate(values, 1) / np.float32(len(forests))])

    def logits(self, x: np.ndarray) -> np.ndarray:
        """[n, K], for [n, d] features."""
        classes, rounds, _ = self.values.shape
        first_values = LEAVES * np.arange(classes * rounds).reshape(classes, rounds, 1)
        logits, size = np.empty((len(x), classes), np.float32), max(256, _PAIRS // rounds)
        for start in range(0, len(x), size):
            by_column = np.ascontiguousarray(x[start : start + size].T)
            for index in range(classes):
                struck = np.zeros((rounds, by_column.shape[1]), np.uint8)
                for columns, thresholds, left in zip(*(a[:, index] for a in self[:3]), strict=True):
                    goes_right = by_column[columns] > thresholds[:, None]
                    struck |= goes_right.view(np.uint8) * left[:, None]
                leaves = first_values[index] + _FIRST_LEAF.take(~struck)
                logits[start : start + size, index] = self.values.take(leaves).sum(0)
        return logits

    def scaled(self, factor: float) -> Self:
        return self._replace(values=self.values * np.float32(factor))


def boost(
    x: np.ndarray,
    chances: np.ndarray,
    weights: np.ndarray,
    judged: np.ndarray,
    tuning: Tuning,
    seed: int,
    on_progress: OnProgress,
) -> list[Forest]:
    """Grows several forests in step, and stops all of them where their held-out rows fit best.

    Args:
        x: [n, d] features.
        chances: [forests, K, n], P(what was said | class), up to a factor for each row.
        weights: [forests, n], how much each forest learns from a row.
        judged: [forests, n], how much a row counts in judging it.
    """
    classes, rows = chances.shape[1:]
    # Weak labels make the likelihood flatter, by a factor of 1/(K − 1) for one "not" label.
    purity = np.square(chances / chances.sum(1, keepdims=True)).sum(1).mean()
    strength = math.sqrt(max((classes * purity - 1) / (classes - 1), (classes - 1) ** -2))
    settings = _SETTINGS | {
        "num_class": classes,
        "learning_rate": tuning.tree_rate,
        "min_data_in_leaf": int(min(tuning.leaf_labels / strength, rows / LEAVES)),
        "lambda_l2": tuning.leaf_precision,
        "max_bin": tuning.tree_bins,
        "seed": seed % 2**31,
    }
    boosters = [_booster(x, settings) for _ in chances]
    # Row r holds each forest's held-out loss after r rounds.
    losses = np.full((tuning.most_rounds + 1, len(boosters)), np.inf)

    def grow(index: int, done: int) -> None:
        def slope_and_curvature(logits: np.ndarray, _: object) -> tuple[np.ndarray, np.ndarray]:
            p = softmax(logits.T.astype(np.float32), 0)
            posterior, likelihood = given_labels(p, chances[index], 0)
            losses[done, index] = -np.sum(judged[index] * np.log(likelihood), dtype=float)
            return (weights[index] * (p - posterior)).T, (weights[index] * strength * p * (1 - p)).T

        # Each thread has to be told to be quiet.
        boosters[index].reset_parameter({"verbose": -1})
        boosters[index].update(fobj=slope_and_curvature)

    with ThreadPoolExecutor(joblib.cpu_count()) as threads:
        for done in range(len(losses)):
            on_progress(done / len(losses), "training")
            list(threads.map(functools.partial(grow, done=done), range(len(boosters))))
            best = int(losses.sum(1).argmin())
            if done - best >= tuning.tree_patience:
                break
        return list(
            threads.map(lambda b: _forest(b.model_to_string(max(best, 1)), classes), boosters)
        )


def _booster(x: np.ndarray, settings: dict[str, object]) -> "lightgbm.Booster":
    try:
        import lightgbm
    except OSError as error:
        raise InputError(
            f"LightGBM did not load ({error}). It needs OpenMP: on macOS, run "
            "`brew install libomp`, and on Debian or Ubuntu, `apt install libgomp1`."
        ) from error
    return lightgbm.Booster(settings, lightgbm.Dataset(x, np.zeros(len(x)), params=settings))


def _forest(text: str, classes: int) -> Forest:
    """Reads LightGBM's trees, in which the classes take turns, and numbers their leaves anew."""
    columns, thresholds, left, right, values = (_field(text, name) for name in _FIELDS)
    trees = np.arange(len(values))
    # A child below 0 is the leaf ~child, and any other is a later split. 0 marks a missing split.
    left, right = left.astype(int), right.astype(int)
    sizes, first_leaf = np.zeros((2, *left.shape), int)

    def leaves_under(children: np.ndarray) -> np.ndarray:
        return np.where(children < 0, 1, sizes[trees, children.clip(0)] * (children > 0))

    for split in reversed(range(LEAVES - 1)):
        sizes[:, split] = leaves_under(left[:, split]) + leaves_under(right[:, split])
    left_leaves, ordered = np.zeros(left.shape, np.uint8), values.copy()
    for split in range(LEAVES - 1):
        start, on_the_left = first_leaf[:, split], leaves_under(left[:, split])
        left_leaves[:, split] = (2**on_the_left - 1) << start
        for children, at in (left[:, split], start), (right[:, split], start + on_the_left):
            inner, leaf = children > 0, children < 0
            first_leaf[inner, children[inner]] = at[inner]
            ordered[leaf, at[leaf]] = values[leaf, ~children[leaf]]

    def by_split(array: np.ndarray, kind: type) -> np.ndarray:
        return array.reshape(-1, classes, LEAVES).T[:-1].astype(kind, "C")

    return Forest(
        by_split(columns, np.int32),
        by_split(thresholds, np.float32),
        by_split(left_leaves, np.uint8),
        ordered.reshape(-1, classes, LEAVES).swapaxes(0, 1).astype(np.float32, "C"),
    )


def _field(text: str, name: str) -> np.ndarray:
    """[trees, LEAVES] numbers, followed by zeros where a tree has fewer."""
    lines = [line.split() for line in re.findall(f"\n{name}=(.*)", text)]
    return np.array([line + ["0"] * (LEAVES - len(line)) for line in lines], float)
