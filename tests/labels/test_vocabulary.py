"""Cells of labels that are no class, or may be."""

import numpy as np
import pytest

from cll_jax import InputError, InputWarning, read_labels


def classes_of(cells, **arguments):
    return read_labels(np.zeros((len(cells), 1)), known=cells, **arguments).classes.tolist()


def test_minus_one_beside_zero_and_one_must_be_explained():
    with pytest.raises(InputError, match="-1 could be a class"):
        classes_of([-1, 0, 1])
    assert classes_of([-1, 0, 1], classes=[-1, 0, 1]) == [-1, 0, 1]


@pytest.mark.parametrize("word", ["?", "NA", "n/a", "-", "unknown"])
def test_a_word_for_missing_is_no_label(word):
    with pytest.warns(InputWarning, match="Read as no label"):
        assert classes_of(["cat", word, "dog", word]) == ["cat", "dog"]
    labels = read_labels([[0], [1]], known=[word, "dog"], classes=["cat", "dog"])
    assert labels.known.tolist() == [-1, 1]


def test_such_a_word_among_its_like_is_a_class():
    with pytest.warns(InputWarning, match="'NA' is read as a class"):
        assert classes_of(["NA", "EU", "APAC"]) == ["APAC", "EU", "NA"]
    assert classes_of(["+", "-", "o"]) == ["+", "-", "o"]


def test_a_likely_typo_is_refused():
    with pytest.raises(InputError, match=r"'catt' is named only once.*'cat'"):
        classes_of(["cat", "dog"] * 50 + ["catt"])


def test_votes_of_zero_and_one_are_not_taken_for_a_mask():
    with pytest.raises(InputError, match="could be a mask or 3 labels"):
        read_labels([[0], [1]], not_labels=np.array([[1, 1, 1], [0, 1, 0]]))
