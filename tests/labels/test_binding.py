"""Every answer finds its own row again, or is set aside and counted."""

import numpy as np
import pandas as pd
import pytest

import cll_jax
from cll_jax import InputError, InputWarning, read_labels
from cll_jax.labels.fingerprints import row_fingerprints

CLASSES = ["a", "b", "c"]
TABLE = pd.DataFrame(
    {"text": [f"note {i}" for i in range(12)], "size": np.arange(12) / 7, "kind": CLASSES * 4}
)


def answered(table=TABLE, **arguments):
    """A sheet that names each row's `kind`."""
    sheet = cll_jax.make_questions(table, CLASSES, **arguments)
    return sheet.assign(answer=table["kind"].to_numpy())


def known(table, sheet, **arguments):
    labels = read_labels(table, answers=sheet, classes=CLASSES, **arguments)
    return [CLASSES[index] if index >= 0 else None for index in labels.known]


def by_id(ids, answered_ids):
    sheet = pd.DataFrame({"id": answered_ids, "answer": CLASSES[: len(answered_ids)]})
    return known(pd.DataFrame({"id": ids, "x": range(len(ids))}), sheet)


def test_the_fingerprint_that_sheets_hold_never_changes():
    assert row_fingerprints(TABLE, [])[1] == "ra0e3b14e094e877fc447252f70b01a1ce8343503"


@pytest.mark.parametrize(
    "change",
    [
        lambda t: t.sort_values("kind"),
        lambda t: (
            t[::-1][["size", "kind", "text"]]
            .rename(columns=str.upper)
            .rename(columns={"KIND": "kind"})
        ),
        lambda t: t[::-1].assign(note="x").reset_index()[["index", "text", "note", "size", "kind"]],
        lambda t: t[::-1].assign(**{f"p_{i}": 0.5 for i in range(80)}),
        lambda t: t[::-1].astype({"size": np.float32}),
        lambda t: t[::-1].drop(columns="size"),
        lambda t: t[::-1].assign(size=lambda t: t["size"].round(1)),
    ],
)
def test_answers_follow_their_rows(change):
    table = change(TABLE)
    assert known(table, answered()) == table["kind"].tolist()


def test_values_are_the_same_however_they_are_written():
    typed = pd.DataFrame(
        {
            "n": [7, 1234.5, None],
            "day": pd.to_datetime(["1955-03-25", "2024-02-01", None]),
            "ok": [True, False, True],
            "text": ["=a", "two\nlines", "NA"],
        }
    )
    saved = pd.DataFrame(
        {
            "n": ["007", "1.234,50", ""],
            "day": ["25.03.55", "01.02.2024", "n/a"],
            "ok": ["TRUE", "FALSE", "1"],
            "text": ["'=a", "two\r\nlines ", None],
        }
    )
    assert row_fingerprints(typed, []).tolist() == row_fingerprints(saved, []).tolist()


def test_new_rows_get_no_answer_and_a_deleted_rows_answer_is_counted():
    new = pd.DataFrame({"text": ["new"], "size": [9.0], "kind": ["a"]})
    table = pd.concat([new, TABLE.drop(index=[3, 4])])
    with pytest.warns(InputWarning, match="Set aside 2 answers .* 'row-4'"):
        labels = read_labels(table, answers=answered())
    assert labels.set_aside == 2
    assert labels.known.tolist() == [-1, 0, 1, 2, 2, 0, 1, 2, 0, 1, 2]


def test_equal_rows_each_keep_one_answer():
    table = pd.concat([TABLE[:3]] * 3, ignore_index=True)
    labels = read_labels(table.sort_values("kind"), answers=answered(table))
    assert labels.known.tolist() == [0, 0, 0, 1, 1, 1, 2, 2, 2]


def test_a_real_id_keeps_a_corrected_rows_answer_and_one_that_counts_the_rows_does_not_mislead():
    table = TABLE.assign(id=range(1, 13))
    sheet = answered(table)
    assert known(table.replace("note 3", "Note three"), sheet) == CLASSES * 4
    renumbered = table.sort_values("kind").assign(id=range(1, 13))
    assert known(renumbered, sheet) == sorted(CLASSES * 4)


def test_a_sheet_without_fingerprints_is_checked_against_what_it_shows():
    table = TABLE.sort_values("kind")
    assert known(table, answered(show="text").drop(columns="fingerprint")) == sorted(CLASSES * 4)
    vague = answered(show="kind").drop(columns="fingerprint")
    assert known(TABLE, vague) == CLASSES * 4
    with pytest.raises(InputError, match="shows too little to follow them"):
        known(table, vague)


def test_the_named_id_column_joins():
    table = pd.DataFrame({"_unit_id": [1, 2, 3], "x": [5, 6, 7]})
    sheet = pd.DataFrame({"_id": [1, 2, 3], "_unit_id": [3, 1, 2], "answer": CLASSES})
    assert known(table, sheet, id_column="_unit_id") == ["b", "c", "a"]


def test_exact_ids_win_and_damaged_ones_are_matched_where_they_are_unique():
    assert by_id(["K1abc", "K1abC", "x"], ["K1abC", "K1abc", "X"]) == ["b", "a", "c"]
    assert by_id(["007", "012", "7x"], ["12", "7"]) == ["b", "a", None]
    assert by_id(["1234567890123456", "9234567890123456"], ["9.23457E+15"]) == [None, "a"]
    long = ["1234567890123450", "1234567890123451", "1234567890123452"]
    with pytest.raises(InputError, match="A spreadsheet rounds long numbers"):
        by_id(long, [long[0]] * 3)
    table = TABLE[:3].assign(id=long)
    assert known(table, answered(table).assign(id=long[0])) == CLASSES


def test_an_id_of_different_rows_is_refused():
    with pytest.raises(InputError, match="'7' is in both row 0 and row 1, which differ in 'x'"):
        by_id([7, 7, 8], [7])


def test_a_copied_line_counts_once_and_a_second_opinion_counts():
    sheet = cll_jax.make_questions(TABLE, CLASSES).assign(answer="no")
    assert read_labels(TABLE, answers=[sheet[:8], sheet[4:]]).counts.sum() == 12
    other = sheet.assign(answer=["yes", *["no"] * 11])
    assert read_labels(TABLE, answers=[sheet, other]).counts.sum() == 23
    named = [sheet.assign(annotator=name) for name in ("desk 1", "desk 2", "Desk 1")]
    assert read_labels(TABLE, answers=named).counts.sum() == 24
