from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from cll_jax import InputError, make_questions, read_labels, read_table

TESTS = Path(__file__).parents[1]


def test_each_row_is_asked_about_different_classes_evenly():
    table = pd.DataFrame({"x": np.arange(4000)})
    sheet = make_questions(table, list("abcd"), rows=3000, per_row=2, show="x")
    assert len(sheet.drop_duplicates(["id", "class"])) == 6000
    assert (sheet.id == "row-" + (sheet.x + 1).astype(str)).all() and sheet.x.max() > 3900
    counts = sheet["class"].value_counts()
    assert set(counts.index) == set("abcd") and (counts - 1500).abs().max() < 100


def test_a_seed_asks_about_the_rows_of_the_first_release_and_never_repeats_a_class():
    table = read_table(TESTS.parent / "examples/new_penguins.csv")
    released = pd.read_csv(TESTS / "released/99fee89/questions.csv")
    classes = ["Adelie", "Chinstrap", "Gentoo"]
    sheet = make_questions(table, classes, rows=12, per_row=2, show=["island"])
    columns = ["id", "island"]
    assert sheet[columns].to_numpy().tolist() == released[columns].to_numpy().tolist()
    assert not sheet.duplicated(["id", "class"]).any()


def test_an_answered_sheet_gives_the_labels_whatever_its_copied_columns_are_named():
    truth = np.array([0, 1, 2, 0, 1, 2])
    table = pd.DataFrame({"Tag": list("uvwxyz"), "class": truth, "annotator": "x", "answer": "x"})
    shown = ["class", "annotator", "answer"]
    sheet = make_questions(table, range(3), id_column="tag", per_row=3, show=shown)
    assert sheet.columns[3:7].tolist() == ["class_2", "annotator_2", "answer_2", "fingerprint"]
    sheet["answer"] = sheet["class"] == sheet["class_2"]
    labels = read_labels(table[::-1], answers=sheet, id_column="tag")
    assert labels.known.tolist() == truth[::-1].tolist()
    assert labels.counts.tolist() == (1 - np.eye(3)[truth[::-1]]).tolist()
    assert labels.sources == ("sheet 1",)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"per_row": 3}, "per_row must be from 1 to 2"),
        ({"per_row": 1.5}, "per_row must be from 1 to 2"),
        ({"rows": 0}, "rows must be a whole number of at least 1"),
        ({"seed": -1}, "seed must be a whole number of at least 0"),
        ({"show": "y"}, "no column 'y'"),
        ({"id_column": "x"}, "The id '1' is in both row 0 and row 1"),
    ],
)
def test_bad_settings_are_refused_with_the_cause(options, message):
    with pytest.raises(InputError, match=message):
        make_questions(pd.DataFrame({"x": [1, 1]}), ["a", "b"], **options)
