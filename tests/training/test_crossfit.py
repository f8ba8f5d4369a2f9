import dataclasses

import jax
import numpy as np

from cll_jax._base.notices import quietly
from cll_jax.classifier.learner import learn
from cll_jax.inputs.rows import Rows
from cll_jax.labels.statements import Labels, held_out_weights
from cll_jax.methods import Assumptions
from cll_jax.training import crossfit
from cll_jax.training.choices import Choices


def test_folds_are_equal_and_leave_out_rows_without_labels():
    counts = np.eye(3)[np.arange(20) % 3] * (np.arange(20) < 15)[:, None]
    inputs = Rows((20, 1), lambda rows: np.zeros((len(rows), 1), np.float32))
    split = crossfit.CrossFit(inputs, Labels.from_counts(np.arange(3), counts), folds=5, seed=0)
    assert np.bincount(split.fold_of[:15]).tolist() == [3] * 5 and (split.fold_of[15:] == -1).all()


def test_a_group_shares_a_fold_and_counts_once():
    groups = np.repeat([7, 3, 9, 5], [1, 2, 3, 4])
    labels = Labels.from_counts(np.arange(2), np.eye(2)[np.arange(10) % 2])
    labels = dataclasses.replace(labels, groups=groups)
    inputs = Rows((10, 1), lambda rows: np.zeros((len(rows), 1), np.float32))
    split = crossfit.CrossFit(inputs, labels, folds=5, seed=0)
    assert split.folds == len(set(zip(groups, split.fold_of, strict=True))) == 4
    assert np.allclose(held_out_weights(labels), 1 / np.repeat([1, 2, 3, 4], [1, 2, 3, 4]))


def test_folds_that_train_in_turn_to_spare_memory_learn_the_same(blobs, monkeypatch):
    inputs = Rows((600, 8), blobs["x_train"].__getitem__)
    labels = Labels.from_counts(np.arange(4), np.eye(4)[(blobs["y_train"] + 1) % 4])
    assumptions = Assumptions.of((1 - np.eye(4)) / 3)
    choices = Choices(assumptions, 0, method="forward", model="linear", epochs=3)
    together = learn(inputs, labels, choices, quietly)
    monkeypatch.setattr(crossfit, "_STACK_VALUES", 3 * 600 * 4)
    shares = []
    in_turn = learn(inputs, labels, choices, lambda share, _: shares.append(share))
    assert shares == [0, 0.5] and np.allclose(in_turn.log_p, together.log_p, atol=1e-5)
    weights = (jax.tree.leaves(learned.predictor.weights) for learned in (in_turn, together))
    assert all(np.allclose(a, b, atol=1e-5) for a, b in zip(*weights, strict=True))
