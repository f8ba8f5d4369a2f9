import itertools
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from cll_jax import InputError, InputWarning
from cll_jax.labels.arrays import as_labels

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
        np.array(MASK, bool),
        ['["0"]', "[1, 3]", '{"choices": ["0", "2", "3"]}', "[]"],
        ["['0']", "('1', '3')", {"choices": [0, 2, 3]}, {"choices": []}],
        ["0;", "1#3", "[0, 2, 3]", None],
        sparse.csr_array(MASK),
    ],
)
def test_every_form_of_label_sets_gives_the_mask(labels):
    assert as_labels(4, labels, classes=range(5)).counts.tolist() == MASK


@given(st.lists(st.sets(st.sampled_from("abcde")), min_size=1, max_size=8))
def test_sets_and_joined_text_agree_with_membership(sets):
    expected = [[name in names for name in "edcba"] for names in sets]
    for labels in (sets, ["|".join(names).upper() for names in sets]):
        assert as_labels(len(sets), labels, classes=list("edcba")).counts.tolist() == expected


@pytest.mark.parametrize("dtype", [bool, int, float])
@pytest.mark.parametrize("classes", [None, range(4), list("wxyz")])
def test_zeros_and_ones_of_width_k_are_a_mask_with_a_warning_if_they_could_be_votes(dtype, classes):
    mask = np.random.default_rng(0).random((6, 4)) < 0.4
    with warnings.catch_warnings(record=True, action="always") as caught:
        labels = as_labels(6, mask.astype(dtype), classes=classes)
    assert labels.counts.tolist() == mask.tolist()
    assert labels.classes.tolist() == list(classes or range(4))
    assert len(caught) == (dtype is not bool and classes != list("wxyz"))


def test_a_mask_with_named_columns_is_matched_by_name():
    mask = pd.DataFrame({"dog": [1, 0], "cat": [0, 1]})
    assert as_labels(2, mask.astype("boolean")).classes.tolist() == ["dog", "cat"]
    counts = as_labels(2, mask, classes=["cat", "eel", "dog"]).counts
    assert counts.tolist() == [[0, 0, 1], [1, 0, 0]]


@pytest.mark.parametrize(("size", "width"), [(2, 1), (2, 3), (2, 5), (3, 2)])
def test_votes_are_counted_alike_whichever_rows_are_present(size, width):
    votes = np.array(list(itertools.product(range(size), repeat=width)))
    expected = np.eye(size)[votes].sum(1)
    for rows in (votes.max(1) < size, votes.max(1) <= 1, votes.max(1) == 0):
        for form in (np.array, pd.DataFrame, np.ndarray.tolist):
            labels = as_labels(rows.sum(), form(votes[rows]), classes=range(size))
            assert labels.counts.tolist() == expected[rows].tolist()


def test_what_may_be_a_mask_that_lacks_a_class_is_read_as_votes_with_a_warning():
    with pytest.warns(InputWarning, match="a mask would have 4 columns"):
        assert as_labels(1, [[0, 1, 0]], classes=range(4)).counts.tolist() == [[2, 1, 0, 0]]


def test_two_votes_for_two_classes_get_a_message_that_says_how_to_give_them():
    votes = np.array([[0, 0], [1, 1], [0, 1]])
    with pytest.raises(InputError, match=r"could be a mask or 2 labels a row.*astype\(str\)"):
        as_labels(3, votes, classes=[0, 1])
    counts = as_labels(3, votes.astype(str), classes=[0, 1]).counts
    assert counts.tolist() == [[2, 0], [0, 2], [1, 1]]


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        ([0, -1, -2, -3], {"classes": range(3)}, "label -2 in row 2 is not one of the classes"),
        ([1, 2, 3, 4], {"classes": range(4)}, "label 4 in row 3"),
        (["cat", "dgo", "cat", "cat"], {"classes": ["cat", "dog"]}, "row 1.*Did you mean 'dog'"),
        (["a", "none", "b", "a"], {"classes": ["a", "b"]}, "'none' in row 1"),
        (["a"] * 4, {}, "at least 2 classes"),
        ([0] * 4, {"classes": [0]}, "at least 2 classes"),
        ([None] * 4, {}, "No row has a label"),
        ([0.5, 1.5, 2.5, 0.5], {}, "continuous"),
        (["a", "b", {"label": "a"}, "b"], {}, "in row 2 is not a class or a list of classes"),
        (["a", "b", '{"choices": ["a"], "x": 1}', "b"], {}, "row 2 is not a class or a list"),
        (["a", "b", '[["a"]]', "b"], {}, "row 2 is not a class or a list"),
        (["a", "b", '[{"start": 0}]', "b"], {}, "row 2 is not a class or a list"),
        (["a", "b", '["a", "b"', "b"], {}, "row 2 is not a class or a list"),
        (["a", "b", "['a' 'b']", "b"], {}, "row 2 is not a class or a list"),
        (["a", "b", "[0 1]", "b"], {}, "row 2 is not a class or a list"),
        (["1", "2,0", "1", "1"], {"classes": range(3)}, "'2,0' in row 1 is not one of"),
        ([0, 1, 2], {}, "3 entries, but X has 4 rows"),
        ("abab", {}, "one entry for each row"),
        (np.eye(4, 3, dtype=bool), {"classes": range(5)}, "3 columns, for 5 classes"),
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
        as_labels(4, labels, **options)


def test_minus_one_is_no_label_only_where_it_is_not_a_class():
    assert as_labels(2, [-1, 2], classes=range(3)).counts.tolist() == [[0, 0, 0], [0, 0, 1]]
    assert as_labels(2, [-1, 1], classes=[-1, 0, 1]).counts.tolist() == [[1, 0, 0], [0, 0, 1]]
    assert as_labels(2, [-1, 1]).classes.tolist() == [-1, 1]
    with pytest.warns(InputWarning, match="Read as no label: '-1'"):
        assert as_labels(4, [-1, 0, 1, 2]).counts.sum(1).tolist() == [0, 1, 1, 1]


def test_odd_class_names_stay_as_they_are():
    names = ["NA", "None", "007", "7", "a/b", "big cat", "x|y"]
    labels = as_labels(7, names, classes=names)
    assert labels.classes.tolist() == names
    assert labels.counts.tolist() == np.eye(7).tolist()


def test_an_undeclared_na_is_a_class_with_a_warning():
    with pytest.warns(InputWarning, match="'NA' is read as a class"):
        assert as_labels(3, ["NA", "EU", ""]).counts.tolist() == [[0, 1], [1, 0], [0, 0]]


def test_spellings_of_a_class_are_merged_unless_declared_apart():
    with pytest.warns(InputWarning, match="Read as one class: 'Cat', 'CAT'"):
        labels = as_labels(4, ["Cat", " Cat ", "CAT", "dog"])
    assert (labels.classes.tolist(), labels.counts.sum(0).tolist()) == (["Cat", "dog"], [3, 1])
    assert as_labels(2, ["A", "a"], classes=["a", "A"]).counts.tolist() == [[0, 1], [1, 0]]


def test_numbers_written_as_text_sort_as_numbers():
    assert as_labels(3, ["10", "2", "1"]).classes.tolist() == ["1", "2", "10"]


@pytest.mark.parametrize("slip", ["biling", "billign", "billings"])
def test_a_likely_misspelling_gets_a_warning(slip):
    with pytest.warns(InputWarning, match=f"'{slip}' is named only once.*'billing'"):
        as_labels(5, ["billing", "billing", "sales", "sales", slip])


def test_names_that_differ_by_a_full_stop_are_refused_however_often_they_occur():
    with pytest.raises(InputError, match="'spam\\.' and 'spam' look like one class"):
        as_labels(4, ["spam", "spam", "spam.", "spam."])


@pytest.mark.parametrize("rare", ["spam", "tier 3"])
def test_a_rare_class_is_not_taken_for_a_misspelling(rare):
    with warnings.catch_warnings(action="error"):
        assert rare in as_labels(5, ["tier 1", "tier 1", "sales", "sales", rare]).classes


def test_known_labels_mix_in_and_contradictions_are_found():
    labels = as_labels(4, ["a", None, "a|b|c", "b|b"], known=["a", "c", None, np.nan])
    assert labels.known.tolist() == [0, 2, -1, -1]
    assert labels.counts[3].tolist() == [0, 2, 0]
    assert labels.contradictory_rows.tolist() == [0, 2]


@pytest.mark.parametrize("joined", ["bill#ship", "bill; ship", "Bill,ship", "[bill, ship]"])
def test_joined_names_are_refused_until_the_classes_settle_what_they_mean(joined):
    cells = ["bill", "ship", joined]
    with pytest.raises(InputError, match=r"row 2 looks like several classes joined.* by \|"):
        as_labels(3, cells)
    assert as_labels(3, cells, classes=cells[:2]).counts.tolist() == [[1, 0], [0, 1], [1, 1]]
    assert as_labels(3, cells, classes=cells).counts.tolist() == np.eye(3).tolist()


def test_names_that_are_all_joined_get_a_warning():
    with pytest.warns(InputWarning, match="looks like several classes joined"):
        as_labels(3, ["a#b", "a#c", "b#c"])


def test_names_with_commas_and_brackets_are_classes():
    names = ["[0, 5)", "[other]", "C#", "hats, men", "hats, women", "shoes, men", "shoes, women"]
    assert as_labels(7, names).classes.tolist() == names


def test_labels_that_are_already_read_follow_the_other_arguments():
    read = as_labels(3, ["1", "2", None], known=[None, None, "1"], weights=[1, 2, 3])
    labels = as_labels(3, read, weights=[2, 0, 1], classes=[2, 0, 1])
    assert labels.classes.tolist() == [2, 0, 1]
    assert labels.counts.tolist() == [[0, 0, 1], [1, 0, 0], [0, 0, 0]]
    assert (labels.known.tolist(), labels.weights.tolist()) == ([-1, -1, 2], [2, 0, 3])


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (3, {}, "2 entries, but X has 3 rows"),
        (2, {"known": ["a", "b"]}, "known cannot be given beside Labels"),
        (2, {"classes": ["a", "c"]}, "'b' in row 1 is not one of the classes"),
    ],
)
def test_labels_that_do_not_fit_the_other_arguments_are_refused(rows, options, message):
    with pytest.raises(InputError, match=message):
        as_labels(rows, as_labels(2, ["a", "b"]), **options)


def test_selected_rows_keep_their_statements_and_their_names():
    labels = as_labels(3, ["a|a", "b", "c"], known=["c", None, None], weights=[1, 2, 3])
    chosen = labels.select(np.array([2, 0]))
    assert chosen.counts.tolist() == [[0, 0, 1], [2, 0, 0]]
    assert (chosen.known.tolist(), chosen.weights.tolist()) == ([-1, 2], [3, 1])
    assert chosen.place(0) == "row 2"
    assert labels.select(np.array([False, True, False])).counts.tolist() == [[0, 1, 0]]
    with pytest.raises(InputError, match="only once"):
        labels.select(np.array([0, 0]))
