import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cll_jax as cll

KEY = jax.random.key(0)
T = np.array([[0, 0.7, 0.2, 0.1], [0.1, 0, 0.1, 0.8], [0.5, 0.4, 0.1, 0], [0.2, 0.2, 0.6, 0]])
Y = np.arange(20_000) % 4


def test_frequencies_match_the_matrix_and_not_its_transpose():
    labels = np.asarray(jax.jit(cll.sample_labels)(KEY, Y, T))
    counted = np.array([np.bincount(labels[k == Y], minlength=4) for k in range(4)]) / 5000
    assert_allclose(counted, T, atol=0.025)  # 3.5 standard errors
    assert (counted[T == 0] == 0).all()


def test_the_share_of_wrong_labels_is_the_rate_over_k_minus_one():
    t = cll.complementary_matrix(4) @ cll.symmetric_noise(4, 0.6)
    assert np.mean(cll.sample_labels(KEY, Y, t) == Y) == pytest.approx(0.2, abs=0.01)


def test_label_sets_are_drawn_without_replacement():
    mask = np.asarray(cll.sample_label_sets(KEY, Y, T, 2))
    assert (mask.sum(1) == 2).all()
    # Label 3 of class 0 comes first, or after label 1, or after label 2.
    assert mask[Y == 0, 3].mean() == pytest.approx(0.1 + 0.7 / 3 + 0.2 / 8, abs=0.025)
    assert mask[np.arange(len(Y)), cll.sample_labels(KEY, Y, T)].all()


def test_an_impossible_label_is_never_drawn_to_fill_a_set():
    cycle = np.roll(np.eye(3), 1, axis=1)
    assert_array_equal(cll.sample_label_sets(KEY, np.arange(3), cycle, 2), cycle)


def test_with_two_classes_a_label_names_the_other():
    assert_array_equal(cll.sample_labels(KEY, [0, 1, 1], cll.complementary_matrix(2)), [1, 0, 0])


@pytest.mark.parametrize(("classes", "row"), [([0, -1], 1), ([1, 2, 3, 4], 3), ([0.5], 0)])
def test_a_class_out_of_range_is_refused_with_its_row(classes, row):
    with pytest.raises(cll.InputError, match=f"Row {row} "):
        cll.sample_labels(KEY, classes, T)
