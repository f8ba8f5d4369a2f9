import dataclasses

import numpy as np
import pytest

from cll_jax.classifier.copies import Copies
from cll_jax.inputs.rows import Rows
from cll_jax.labels.statements import Labels


def groups_of(x, given=None):
    x = np.asarray(x, np.float32)
    labels = Labels.from_counts(np.arange(2), np.ones((len(x), 2)))
    labels = dataclasses.replace(labels, groups=given)
    return Copies(Rows(x.shape, x.__getitem__)).grouped(labels, np.arange(len(x))).groups


def test_copies_and_given_groups_are_joined_through_each_other():
    x = [[0.0], [1], [1], [2], [3], [-0.0], [4]]
    groups = groups_of(x, given=np.array([70, 70, 8, 8, 9, 5, 6]))
    assert (groups == groups[0]).tolist() == [True, True, True, True, False, True, False]
    assert groups[4] != groups[6]


@pytest.mark.parametrize("copies", [2, 40])
@pytest.mark.parametrize("kind", ["numbers", "bits", "images"])
def test_rows_that_chance_cannot_have_made_equal_are_copies(kind, copies):
    x = np.random.default_rng(0).normal(size=(30, 40))
    x = {"numbers": x[:, :4], "bits": x > 0, "images": x.reshape(30, 5, 8, 1)}[kind]
    assert groups_of(np.concatenate([x] * copies)).tolist() == list(range(30)) * copies


def test_the_common_values_of_a_few_categories_are_no_copies():
    generator = np.random.default_rng(0)
    x = np.hstack([np.eye(size)[generator.integers(size, size=2000)] for size in (2, 4, 8)])
    assert groups_of(x) is None


@pytest.mark.parametrize("width", [4, 20, 300])
def test_rows_with_a_tiny_change_are_copies_and_others_seldom_are(width):
    generator = np.random.default_rng(0)
    x = generator.normal(size=(150, width))
    near = np.tile(x, (4, 1)) + 0.01 * generator.normal(size=(600, width))
    groups = groups_of(near).reshape(4, 150)
    assert (groups == groups[0]).all() and len(set(groups[0])) >= 145
    apart = groups_of(generator.normal(size=(2000, width)))
    assert apart is None or len(set(apart)) >= 1990


def test_the_keys_that_model_files_hold_never_change():
    x = (np.arange(140, dtype=np.float32).reshape(2, 70) / 7) ** 2
    rows = Rows(x.shape, x.__getitem__)
    assert Copies(rows, 50.0).keys[:, 0].tolist() == [4195128979, 1590940770]
    assert Copies(rows, 0.0).keys[:, 0].tolist() == [1857010556, 2248256364]
