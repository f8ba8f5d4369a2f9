import dataclasses

import numpy as np
import pytest

from cll_jax.classifier.copies import with_copies_grouped
from cll_jax.inputs.rows import Rows
from cll_jax.labels.statements import Labels


def groups_of(x, given=None):
    x = np.asarray(x, np.float32)
    labels = Labels.from_counts(np.arange(2), np.ones((len(x), 2)))
    labels = dataclasses.replace(labels, groups=given)
    return with_copies_grouped(labels, Rows(x.shape, x.__getitem__), np.arange(len(x))).groups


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
