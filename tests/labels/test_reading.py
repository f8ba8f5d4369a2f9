"""Labels from a table's columns and from sheets of answers."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cll_jax import InputError, InputWarning, read_labels, read_table
from cll_jax.labels.reading import LabelReader
from cll_jax.labels.sheets import holds_answers
from cll_jax.labels.statements import Origin
from cll_jax.tables.cells import Style

pytestmark = pytest.mark.filterwarnings("error::cll_jax.InputWarning")

TABLE = pd.DataFrame({"id": [7, 8, 9], "x": [0.1, 0.2, 0.3]})


def sheet(*lines, columns="id,class,answer"):
    return pd.DataFrame([line.split(",") for line in lines], columns=columns.split(","))


def said(labels):
    """Each statement as (row, class, yes, source, origin)."""
    return [
        (row, labels.classes[label], yes, labels.sources[source], Origin(origin))
        for row, label, yes, source, origin in zip(*labels.statements, strict=True)
    ]


def test_each_statement_keeps_who_said_it_and_how_its_class_came_up(tmp_path):
    table = TABLE.assign(Not=["a|b", "", ""], truth=[None, "a", None], w=[1, 2, 0])
    lines = "9,a,no,Desk", "9,a,no,phone", "7,c,yes,", "8,b,,phone"
    sheet(*lines, columns="id,class,answer,annotator").to_csv(path := tmp_path / "a.csv")
    second = sheet("9.0,b,yes,desk ", columns="ID,label,Answer,Annotator")
    labels = read_labels(
        table, not_column="not", known_column="truth", weight_column="w", answers=[path, second]
    )
    assert said(labels) == [
        (0, "a", False, "Not", Origin.GIVEN),
        (0, "b", False, "Not", Origin.GIVEN),
        (1, "a", True, "truth", Origin.GIVEN),
        (0, "c", True, str(path), Origin.ASKED),
        (2, "a", False, "Desk", Origin.ASKED),
        (2, "a", False, "phone", Origin.ASKED),
        (2, "b", True, "Desk", Origin.ASKED),
    ]
    assert labels.counts.tolist() == [[1, 1, 0], [0, 0, 0], [2, 0, 0]]
    assert (labels.known.tolist(), labels.weights.tolist()) == ([2, 0, 1], [1, 2, 0])
    assert labels.inputs(table).columns.tolist() == ["x"]
    assert said(pickle.loads(pickle.dumps(labels.select(np.array([1]))))) == [
        (0, "a", True, "truth", Origin.GIVEN)
    ]


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 2)), min_size=1, max_size=12))
def test_answers_reach_their_rows_whole_and_in_chunks(pairs):
    table = pd.DataFrame({"x": range(6)})
    answers = sheet(*(f"row-{row + 1},{label},no" for row, label in pairs))
    expected = [[pairs.count((row, label)) for label in range(3)] for row in range(6)]
    assert read_labels(table, answers=answers, classes=range(3)).counts.tolist() == expected
    reader = LabelReader(table.columns, Style(), answers=answers, classes=range(3))
    chunks = [reader.read_chunk(chunk).counts for chunk in (table[:4], table[4:])]
    assert np.concatenate(chunks).tolist() == expected
    reader.warn_of_unmatched()


def test_chunks_that_miss_an_answered_row_get_a_warning():
    answers = sheet("7,a,no", "5,b,no", "6,b,no", "4,b,")
    reader = LabelReader(TABLE.columns, Style(), answers=answers, classes=["a", "b"])
    reader.read_chunk(TABLE)
    with pytest.warns(InputWarning, match=r"'5' in row 1 of sheet 1 .*\(2 such answers\)"):
        reader.warn_of_unmatched()


@pytest.mark.parametrize("words", ["accept reject ignore", "Yes! N ?", "TRUE 0.0 skip"])
def test_answers_are_read_as_people_and_tools_spell_them(words):
    answers = sheet(*map("{},{},{}".format, (7, 8, 9), "abc", words.split()))
    labels = read_labels(TABLE, answers=answers)
    assert [statement[:3] for statement in said(labels)] == [(0, "a", True), (1, "b", False)]
    assert labels.classes.tolist() == ["a", "b", "c"]


def test_a_sheet_that_nobody_filled_in_gets_a_warning():
    with pytest.warns(InputWarning, match="No question of sheet 2 is answered"):
        labels = read_labels(TABLE, answers=[sheet("7,a,no"), sheet("8,b,")])
    assert labels.counts.tolist() == [[1, 0], [0, 0], [0, 0]]


def test_class_is_the_question_even_beside_a_column_named_label():
    answers = sheet("7,x,a,no", "8,y,b,no", columns="id,label,class,answer")
    assert read_labels(TABLE, answers=answers).classes.tolist() == ["a", "b"]


def test_a_yes_that_is_not_used_is_still_a_statement_and_gets_a_warning():
    answers = sheet("7,a,yes", "7,b,yes", "8,a,yes", "9,b,yes", "9,B,yes")
    with pytest.warns(InputWarning) as caught:
        labels = read_labels(
            TABLE.assign(truth=["", "b", ""]),
            known_column="truth",
            answers=answers,
            classes=["a", "b"],
        )
    assert [str(warning.message) for warning in caught] == [
        'A "yes" for more than one class is left out on 1 row, first on row 0.',
        'A "yes" that differs from the known class is left out on 1 row, first on row 1.',
    ]
    assert (labels.known.tolist(), len(said(labels))) == ([-1, 1, 1], 6)


def test_a_log_that_is_its_own_sheet_gives_no_answer_away_as_an_input():
    log = sheet("1,a,no,desk,0.5", "2,b,yes,desk,0.7", columns="id,label,answer,annotator,x")
    assert read_labels(log, answers=log.copy()).inputs(log).columns.tolist() == ["x"]
    quiz = log.assign(answer=["Paris", "Rome"])
    assert "answer" in read_labels(quiz, answers=log).inputs(quiz)


@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl"])
def test_lists_of_labels_are_read_from_every_format_as_text(tmp_path, suffix):
    table, path = pd.DataFrame({"x": 1, "not": [[1, 2], [], [3]]}), tmp_path / f"data.{suffix}"
    if suffix == "jsonl":
        table.to_json(path, orient="records", lines=True)
    else:
        getattr(table, f"to_{suffix}")(path, index=False)
    labels = read_labels(read_table(path), not_column="not")
    assert labels.classes.tolist() == ["1", "2", "3"]
    assert labels.counts.tolist() == [[1, 1, 0], [0, 0, 0], [0, 0, 1]]
    assert read_labels(table, not_column="not").classes.tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Say where the labels are"),
        ({"not_column": "y"}, "no column 'y'"),
        ({"not_column": ["a", "b"]}, "not_column must be one column's name"),
        ({"not_column": "x", "known_column": "X"}, "must name different columns"),
        ({"answers": 3}, "answers must be a file, a DataFrame or a list"),
        ({"answers": sheet("7,a", columns="id,class")}, "sheet 1 has no column 'answer'"),
        ({"answers": sheet("7,a,maybe")}, "'maybe' in row 0 of sheet 1 must be yes, no or empty"),
        ({"answers": sheet("7,a,no", ",b,no")}, "row 1 of sheet 1 has no id"),
        ({"answers": sheet("7,a,no", "8, ,no")}, "row 1 of sheet 1 has no class"),
        ({"answers": sheet("7,a|b,yes")}, "about several classes"),
        ({"answers": sheet("7,a,no", "6,b,no")}, "id '6' in row 1 of sheet 1 is not in the table"),
        ({"answers": sheet("7,a,no", "8,c,"), "classes": ["a", "b"]}, "'c' in row 1 of sheet 1"),
    ],
)
def test_bad_input_is_refused_with_the_cause(options, message):
    with pytest.raises(InputError, match=message):
        read_labels(TABLE, **options)


@pytest.mark.parametrize(
    ("ids", "message"),
    [([7, 8, 7.0], "'7' is in both row 0 and row 2"), ([7, None, 9], "no id in row 1")],
)
def test_ids_must_name_each_row_once(ids, message):
    with pytest.raises(InputError, match=message):
        read_labels(TABLE.assign(id=ids), answers=sheet("7,a,no", "7,b,no"))


def test_a_sheet_that_is_given_twice_is_refused(tmp_path):
    sheet("7,a,no", "8,b,no").to_csv(tmp_path / "a.csv")
    with pytest.raises(InputError, match="given twice"):
        read_labels(TABLE, answers=[tmp_path / "a.csv", f"{tmp_path}/./a.csv"])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("id,class,answer\n1,a,\n2,b,\n", False),
        ("id,class,answer\n1,a,\n2,b,no\n", True),
        ("id,label,answer\n1,a,accept\n", True),
        ("id,class,answer,prediction\n1,a,no,b\n", True),
        ("id,class,answer\n1,a,no\n2,b,no,one cell too many\n", True),
        ("id,class,answer,prediction,p_a,p_b\n1,a,no,b,0,1\n", False),
    ],
)
def test_a_sheet_with_answers_is_told_from_files_that_may_be_overwritten(tmp_path, text, expected):
    (tmp_path / "sheet.csv").write_text(text)
    assert holds_answers(tmp_path / "sheet.csv") == expected
