"""Labels from a table's columns and from sheets of answers."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cll_jax import InputError, InputWarning, read_labels, read_table
from cll_jax.classifier.label_checks import read_training_labels
from cll_jax.labels.groups import with_answers_shared
from cll_jax.labels.reader import LabelReader
from cll_jax.labels.sheets import holds_answers, naming
from cll_jax.labels.statements import Origin
from cll_jax.tables.cells import Style

pytestmark = pytest.mark.filterwarnings("error::cll_jax.InputWarning")

TABLE = pd.DataFrame({"id": [7, 8, 9], "x": [0.1, 0.2, 0.3]})
CHOSEN = "id,class,answer,chosen"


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
    parts = table[:4], table[4:]
    reader = LabelReader(table.columns, Style(), lambda: parts, answers=answers, classes=range(3))
    assert np.concatenate([reader.read_chunk(part).counts for part in parts]).tolist() == expected
    assert reader.count_lost() == 0


def test_chunks_that_miss_an_answered_row_get_a_warning():
    answers = sheet("7,a,no", "5,b,no", "6,b,no", "4,b,")
    reader = LabelReader(
        TABLE.columns, Style(), lambda: [TABLE], answers=answers, classes=["a", "b"]
    )
    with pytest.warns(InputWarning, match=r"Set aside 2 answers .*'5' in row 1 of sheet 1"):
        assert reader.count_lost(may_be_all=True) == 2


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


def test_answers_that_disagree_are_all_kept():
    answers = sheet("7,a,yes", "7,b,yes", "8,a,yes", "9,b,yes", "9,B,yes")
    table = TABLE.assign(truth=["", "b", ""])
    labels = read_labels(table, known_column="truth", answers=answers, classes=["a", "b"])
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
        ({"answers": sheet("7,a,maybe")}, "'maybe' in row 0 of sheet 1 must be yes, no, other"),
        ({"answers": sheet("7,a,no", ",b,no")}, "row 1 of sheet 1 has no id"),
        ({"answers": sheet("7,a,no", "8, ,no")}, "row 1 of sheet 1 has no class"),
        ({"answers": sheet("7,a,a|b", "8,b,no")}, "row 0 of sheet 1 names several classes"),
        ({"answers": sheet("7,no", columns="id,answer")}, "sheet 1 has no column 'class'"),
        ({"answers": sheet("7,a,no,best", columns=CHOSEN)}, "'best' in row 0 .* 'audit'"),
        ({"answers": sheet("7,2,1", "8,1,2")}, r"'1' in row 0 .* also a class. Write \["),
        ({"suggestions": sheet("7,a,no", ",b,")}, "row 1 of log 1 has no id"),
        ({"rule_columns": ["x", "X"]}, "'x' is named twice"),
        ({"rules": {"long": [True, False, True]}}, "'long' holds true or false"),
        ({"rules": ["a", "b", "a"]}, "rules must be a DataFrame, or map"),
        ({"candidates": np.ones((2, 3), bool)}, "candidates has 2 entries, but X has 3"),
        ({"known": ["a|b", "a", "b"]}, "more than one true class in row 0"),
        ({"classes": ["a", "b"], "groups": [1, 2]}, "groups has 2 entries"),
        ({"classes": ["a", "b"], "trust_known": True}, "trust_known needs known classes"),
        ({"answers": sheet("7,a|b,yes")}, "about several classes"),
        (
            {"answers": sheet("7,a,no", "6,b,no", "5,b,no")},
            "id '6' in row 1 of sheet 1 is not in the table",
        ),
        ({"answers": sheet("7,a,no", "8,c,"), "classes": ["a", "b"]}, "'c' in row 1 of sheet 1"),
    ],
)
def test_bad_input_is_refused_with_the_cause(options, message):
    with pytest.raises(InputError, match=message):
        read_labels(TABLE, **options)


def test_each_row_needs_an_id():
    with pytest.raises(InputError, match="no id in row 1"):
        read_labels(TABLE.assign(id=[7, None, 9]), answers=sheet("7,a,no", "7,b,no"))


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


def test_a_name_answers_the_question_too():
    lines = "7,a,B,", "7,b,b,Audit", "8,a,b,informative", "8,b,no,informative", "9,,a,", "9,a,skip,"
    labels = read_labels(TABLE, answers=sheet(*lines, columns=CHOSEN), classes=["a", "b"])
    assert [(row, name, yes, origin.name) for row, name, yes, _, origin in said(labels)] == [
        (0, "a", False, "ASKED"),
        (0, "b", True, "NAMED"),
        (0, "b", True, "AUDIT"),
        (0, "b", True, "NAMED"),
        (1, "a", False, "CHOSEN"),
        (1, "b", True, "NAMED"),
        (1, "b", False, "CHOSEN"),
        (2, "a", True, "NAMED"),
    ]


@pytest.mark.parametrize("classes", [None, ["0", "1", "2"]])
def test_a_sheet_of_classes_alone_needs_no_questions(classes):
    crowd = sheet("7,u,1", "7,v,2", "8,u,0", "9,v,skip", columns="id,annotator,answer")
    assert said(read_labels(TABLE, answers=crowd, classes=classes)) == [
        (0, "1", True, "u", Origin.NAMED),
        (0, "2", True, "v", Origin.NAMED),
        (1, "0", True, "u", Origin.NAMED),
    ]


@pytest.mark.parametrize("name", ["1", "N", "yes", "unknown", "a|b", "[x]", "plain"])
def test_every_class_can_be_named_in_an_answer(name):
    answers = pd.DataFrame({"id": [7, 8], "class": "other", "answer": [naming(name), "no"]})
    assert read_labels(TABLE, answers=answers, classes=["other", name]).known[0] == 1


def test_one_and_zero_stay_yes_and_no_among_classes_that_are_digits():
    assert read_labels(TABLE, answers=sheet("7,0,1", "8,1,0")).known.tolist() == [0, -1, -1]
    with pytest.warns(InputWarning, match="'1' in row 0 of sheet 1 means yes, but is also a class"):
        read_labels(TABLE, answers=sheet("7,0,1", "8,1,no"))


def test_silence_in_a_log_is_a_statement_but_no_denial():
    log = sheet("7,a,accept", "8,a,reject", "9,b,", "9,,", "8,c,b")
    labels = read_labels(TABLE, suggestions=[log, sheet("7,c,yes", "7,b,ignored")])
    assert said(labels) == [
        (0, "a", True, "log 1", Origin.SUGGESTED),
        (1, "a", False, "log 1", Origin.SUGGESTED),
        (1, "c", False, "log 1", Origin.SUGGESTED),
        (1, "b", True, "log 1", Origin.NAMED),
        (2, "b", False, "log 1", Origin.IGNORED),
        (0, "c", True, "log 2", Origin.SUGGESTED),
        (0, "b", False, "log 2", Origin.IGNORED),
    ]
    assert labels.counts.tolist() == [[0, 0, 0], [1, 0, 1], [0, 0, 0]]


def test_columns_and_arrays_give_the_same_statements():
    table = TABLE.assign(
        maybe=["a|b", "", "c"], r1=["a|c", "", ""], r2="", y=["", "b", ""], shop=["k", "", "K"]
    )
    from_columns = read_labels(
        table,
        candidates_column="maybe",
        rule_columns=["r1", "r2"],
        known_column="y",
        trust_known=True,
        group_column="shop",
        answers=sheet("9,a,no"),
    )
    assert said(from_columns) == [
        (1, "b", True, "y", Origin.CERTAIN),
        (0, "c", False, "maybe", Origin.CANDIDATES),
        (2, "a", False, "maybe", Origin.CANDIDATES),
        (2, "b", False, "maybe", Origin.CANDIDATES),
        (0, "a", False, "r1", Origin.RULE),
        (0, "c", False, "r1", Origin.RULE),
        (2, "a", False, "sheet 1", Origin.ASKED),
    ]
    assert "r2" in from_columns.sources and from_columns.inputs(table).columns.tolist() == ["x"]
    for position in ("2", "row-3"):
        from_arrays = read_labels(
            np.zeros((3, 4)),
            classes=["a", "b", "c"],
            candidates=np.array([[1, 1, 0], [0, 0, 0], [0, 0, 1]]),
            rules=table[["r1", "r2"]],
            known=[None, "b", None],
            trust_known=True,
            groups=[5, None, 5],
            answers=sheet(f"{position},a,no"),
        )
        assert sorted(s[:3] + s[4:] for s in said(from_arrays)) == sorted(
            s[:3] + s[4:] for s in said(from_columns)
        )
        assert from_arrays.groups.tolist() == from_columns.groups.tolist() == [0, 1, 0]


def test_rows_that_share_an_id_are_one_group_and_each_answer_counts_once():
    lines = "1,a,no,u,5,0", "2,b,yes,u,7,1", "1,b,no,v,5,1", "1.0,a,no,w,5,1"
    log = sheet(*lines, columns="id,class,answer,annotator,x,w")
    assert read_labels(log, answers=log).counts.tolist() == [[2, 1], [0, 0], [0, 0], [0, 0]]
    labels = read_labels(log, answers=log, weight_column="w")
    assert labels.counts.tolist() == [[0, 0], [0, 0], [2, 1], [0, 0]]
    assert labels.groups.tolist() == [0, 1, 0, 0]
    assert with_answers_shared(labels).counts.tolist() == [[2, 1], [0, 0], [2, 1], [2, 1]]


def test_a_prediction_shares_answers_by_id_but_not_by_group_and_never_a_rows_own_cells():
    table = pd.DataFrame({"id": [5, 6, 5, 7], "shop": "one", "not": ["", "", "b", ""]})
    sources = {"not_column": "not", "answers": sheet("5,a,no", "7,b,no"), "group_column": "shop"}
    labels = read_labels(table, **sources).select([3, 2, 1, 0])
    assert with_answers_shared(labels).counts.tolist() == [[0, 1], [1, 1], [0, 0], [1, 0]]


def test_a_sheet_without_lines_adds_nothing(tmp_path):
    (path := tmp_path / "new.csv").write_text("id,class,answer,annotator,chosen\n")
    with pytest.warns(InputWarning, match="No question of .*new.csv is answered"):
        labels = read_labels(
            pd.DataFrame({"id": [1, 2]}), answers=[path, sheet("1,a,no", "2,b,no")]
        )
    assert labels.counts.tolist() == [[1, 0], [0, 1]]


def test_ids_and_groups_link_rows_through_each_other():
    table = pd.DataFrame({"id": [1, 1, 2, 3, None, None], "shop": [*"abbc", "", ""], "not": "a"})
    labels = read_labels(table, not_column="not", group_column="shop", classes=["a", "b"])
    assert labels.groups.tolist() == [0, 0, 0, 1, 2, 3] and "shop" not in labels.inputs(table)
    assert read_labels(TABLE, classes=["a", "b"]).groups is None


def for_training(**sources):
    return read_training_labels(3, read_labels(TABLE, **sources), None, None, None)


def test_a_source_that_says_nothing_is_named():
    with pytest.warns(InputWarning, match="No row has a label from 'candidates', 'never',"):
        for_training(known=["a", "b", None], candidates=["a|b"] * 3, rules={"never": [None] * 3})


def test_rejections_alone_are_refused_or_left_out():
    log = sheet("7,a,no", "8,b,no")
    with pytest.raises(InputError, match=r"2 are rejected.* Add to the same log those"):
        for_training(suggestions=log)
    with pytest.warns(InputWarning, match="the log is left out"):
        labels = for_training(suggestions=log, not_labels=["b", None, "a"])
    assert labels.counts.tolist() == [[0, 1], [0, 0], [1, 0]]
    for reaction in ("yes", ""):
        assert len(said(for_training(suggestions=sheet("7,a,no", f"8,b,{reaction}")))) == 2


def test_only_plain_labels_are_warned_of_for_contradicting_each_other():
    for_training(answers=sheet("7,a,no", "7,b,no", "8,a,yes"), rules={"r": [None, "a", None]})
    with pytest.warns(InputWarning, match="1 row rule out every class or the row's own"):
        for_training(not_labels=["a", "b", None], known=["a", None, None], trust_known=True)


def test_classes_alone_give_labels_without_statements():
    assert said(for_training(classes=["a", "b"])) == []
    assert read_training_labels(3, None, None, None, ["a", "b"]).counts.shape == (3, 2)
