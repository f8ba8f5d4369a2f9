import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from cll_jax import InputError
from cll_jax._base.notices import InputWarning
from cll_jax.labels.reading import read_marks

pytestmark = pytest.mark.filterwarnings("error::cll_jax._base.notices.InputWarning")

SETS = [[0], [1, 3], [0, 2, 3], []]
MASK = [[1, 0, 0, 0, 0], [0, 1, 0, 1, 0], [1, 0, 1, 1, 0], [0, 0, 0, 0, 0]]


def padded(filler):
    return [row + [filler] * (3 - len(row)) for row in SETS]


@pytest.mark.parametrize(
    "labels",
    [
        SETS,
        [set(row) for row in SETS],
        np.array(SETS, object),
        pd.Series(SETS, index=[9, 3, 5, 1]),
        np.array(padded(None)),
        np.array(padded(np.nan)),
        np.array(padded(-1)),
        pd.DataFrame(padded(None), columns=["first", "second", "third"]),
        [0, (1, 3), np.array([0, 2, 3]), None],
        ["0", "1|3", " 0 | 2|3 ", ""],
        MASK,
        sparse.csr_array(MASK),
    ],
)
def test_every_form_of_label_sets_gives_the_mask(labels):
    assert read_marks(4, labels, classes=range(5)).counts.tolist() == MASK


@given(st.lists(st.sets(st.sampled_from("abcde")), min_size=1, max_size=8))
def test_sets_and_joined_text_agree_with_membership(sets):
    expected = [[name in own for name in "edcba"] for own in sets]
    for labels in (sets, ["|".join(own).upper() for own in sets]):
        assert read_marks(len(sets), labels, classes=list("edcba")).counts.tolist() == expected


@pytest.mark.parametrize("dtype", [bool, int, float])
@pytest.mark.parametrize("classes", [None, range(4), list("wxyz")])
def test_a_table_of_zeros_and_ones_of_width_k_is_a_mask(dtype, classes):
    mask = np.random.default_rng(0).random((6, 4)) < 0.4
    marks = read_marks(6, mask.astype(dtype), classes=classes)
    assert marks.counts.tolist() == mask.tolist()
    assert marks.classes.tolist() == list(classes or range(4))


def test_a_mask_with_named_columns_is_matched_by_name():
    mask = pd.DataFrame({"dog": [1, 0], "cat": [0, 1]})
    assert read_marks(2, mask).classes.tolist() == ["dog", "cat"]
    counts = read_marks(2, mask, classes=["cat", "eel", "dog"]).counts
    assert counts.tolist() == [[0, 0, 1], [1, 0, 0]]


def test_zeros_and_ones_that_are_not_k_wide_are_labels():
    assert read_marks(2, [[0], [1]]).counts.tolist() == [[1, 0], [0, 1]]
    assert read_marks(1, [[0, 1]], classes=range(3)).counts.tolist() == [[1, 1, 0]]


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        ([0, -1, -2, -3], {"classes": range(3)}, "label -2 in row 2 is not one of the classes"),
        ([1, 2, 3, 4], {"classes": range(4)}, "label 4 in row 3"),
        (["cat", "dgo", "cat", "cat"], {"classes": ["cat", "dog"]}, "row 1.*Did you mean 'dog'"),
        (["a", "NA", "b", "a"], {"classes": ["a", "b"]}, "'NA' in row 1"),
        (["a"] * 4, {}, "at least 2 classes"),
        ([0] * 4, {"classes": [0]}, "at least 2 classes"),
        ([None] * 4, {}, "No row has a label"),
        ([0.5, 1.5, 2.5, 0.5], {}, "continuous"),
        ([0, 1, 2], {}, "3 entries, but X has 4 rows"),
        ("abab", {}, "one entry for each row"),
        (np.eye(4, 3), {"classes": range(5)}, "3 columns, for 5 classes"),
        ([0, 1, 0, 1], {"classes": "ab"}, "must be a list"),
        ([0, 1, 0, 1], {"classes": [0, 1, 1]}, "must be different"),
        ([0, 1, 0, 1], {"classes": range(1001)}, "1,001 classes, and the limit is 1,000"),
        ([0, 1, 0, 1], {"known": [None, [0, 1], None, None]}, "more than one true class in row 1"),
        ([0, 1, 0, 1], {"weights": [1, 1, -1, 1]}, "Row 2 has weight -1"),
        ([0, 1, 0, 1], {"weights": [0] * 4}, "All row weights are zero"),
        ([0, 1, 0, 1], {"weights": [1, 1]}, "shape"),
    ],
)
def test_bad_labels_are_refused_with_the_cause(labels, options, message):
    with pytest.raises(InputError, match=message):
        read_marks(4, labels, **options)


def test_minus_one_is_no_label_only_where_it_is_not_a_class():
    assert read_marks(2, [-1, 2], classes=range(3)).counts.tolist() == [[0, 0, 0], [0, 0, 1]]
    assert read_marks(2, [-1, 1], classes=[-1, 0, 1]).counts.tolist() == [[1, 0, 0], [0, 0, 1]]
    assert read_marks(2, [-1, 1]).classes.tolist() == [-1, 1]
    with pytest.warns(InputWarning, match="-1 is read as no label"):
        assert read_marks(3, [-1, 0, 1]).counts.sum(1).tolist() == [0, 1, 1]


def test_odd_class_names_stay_as_they_are():
    names = ["NA", "None", "007", "7", "a/b", "big cat", "x|y"]
    marks = read_marks(7, names, classes=names)
    assert marks.classes.tolist() == names
    assert marks.counts.tolist() == np.eye(7).tolist()


def test_an_undeclared_na_is_a_class_with_a_warning():
    with pytest.warns(InputWarning, match="'NA' is read as a class"):
        assert read_marks(3, ["NA", "EU", ""]).counts.tolist() == [[0, 1], [1, 0], [0, 0]]


def test_spellings_of_a_class_are_merged_unless_declared_apart():
    with pytest.warns(InputWarning, match="Read as one class: 'Cat', 'CAT'"):
        marks = read_marks(4, ["Cat", " Cat ", "CAT", "dog"])
    assert (marks.classes.tolist(), marks.counts.sum(0).tolist()) == (["Cat", "dog"], [3, 1])
    assert read_marks(2, ["A", "a"], classes=["a", "A"]).counts.tolist() == [[0, 1], [1, 0]]


def test_numbers_written_as_text_sort_as_numbers():
    assert read_marks(3, ["10", "2", "1"]).classes.tolist() == ["1", "2", "10"]


@pytest.mark.parametrize("slip", ["biling", "billign", "billing."])
def test_a_likely_misspelling_gets_a_warning(slip):
    with pytest.warns(InputWarning, match=f"'{slip}' is named only once.*'billing'"):
        read_marks(5, ["billing", "billing", "sales", "sales", slip])


@pytest.mark.parametrize("rare", ["spam", "tier 3"])
def test_a_rare_class_is_not_taken_for_a_misspelling(rare):
    with warnings.catch_warnings(action="error"):
        assert rare in read_marks(5, ["tier 1", "tier 1", "sales", "sales", rare]).classes


def test_known_labels_mix_in_and_contradictions_are_found():
    marks = read_marks(4, ["a", None, "a|b|c", "b|b"], known=["a", "c", None, np.nan])
    assert marks.known.tolist() == [0, 2, -1, -1]
    assert marks.counts[3].tolist() == [0, 2, 0]
    assert marks.contradictory_rows.tolist() == [0, 2]
