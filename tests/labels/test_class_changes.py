"""`other`, classes that are added, and maps that rename and merge them."""

import itertools

import numpy as np
import pandas as pd
import pytest

import cll_jax
from cll_jax import InputError, InputWarning, read_labels

TABLE = pd.DataFrame({"id": [1, 2, 3, 4], "size": [1.0, 2.0, 3.0, 4.0]})
MERGE = {"a": "ab", "b": "ab"}


def sheet(*lines, columns=("id", "class", "answer", "class_list", "question_key")):
    return pd.DataFrame(lines, columns=columns[: len(lines[0])])


def open_classes(labels):
    """For each row, the classes that its labels leave possible."""
    allowed = np.where(labels.known[:, None] >= 0, labels.known_mask, labels.counts == 0)
    return [set(labels.classes[row].tolist()) for row in allowed]


@pytest.mark.parametrize("classes", [["a", "b"], None])
@pytest.mark.parametrize("spelling", ["other", " OTHER "])
def test_other_is_a_class_as_soon_as_someone_gives_it(classes, spelling):
    answers = sheet((1, "a", "yes"), (2, "b", "no"))
    assert read_labels(TABLE, answers=answers, classes=classes).classes.tolist() == ["a", "b"]
    answers.loc[2] = 3, "a", spelling
    labels = read_labels(TABLE, answers=answers, classes=classes)
    assert [name.lower() for name in labels.classes] == ["a", "b", "other"]
    assert labels.known.tolist() == [0, -1, 2, -1]


def test_other_is_taken_in_columns_and_arrays_beside_numbers():
    labels = read_labels(np.zeros((3, 1)), known=[1, "other", None], classes=[0, 1])
    assert labels.classes.tolist() == [0, 1, "other"] and labels.known.tolist() == [1, 2, -1]
    with pytest.raises(InputError, match="'others' in row 1 is not one of the classes"):
        read_labels(np.zeros((3, 1)), known=[1, "others", None], classes=[0, 1])


@pytest.mark.parametrize("order", list(itertools.permutations(range(4)))[::5])
def test_an_earlier_other_may_be_a_later_class_however_the_lines_are_sorted(order):
    questioner = cll_jax.Questioner(TABLE, ["a", "b"])
    first = questioner.ask(2, "random").assign(answer=["no", "other"])
    questioner.tell(first)
    questioner.add_class("c")
    second = questioner.ask(2, "random").assign(answer=["c", "other"])
    questioner.tell(second)
    wanted = [{"a", "b", "c", "other"} - {first["class"].iloc[0]}, {"c", "other"}, {"c"}, {"other"}]
    lines, rows = pd.concat([first, second]).iloc[list(order)], [*first.index, *second.index]
    later = cll_jax.Questioner(TABLE, ["a", "b"])
    later.tell(lines)
    read = [read_labels(TABLE, answers=lines, classes=c) for c in (["a", "b"], ["c", "b", "a"])]
    for labels in (questioner.labels, later.labels, *read):
        assert [open_classes(labels)[row] for row in rows] == wanted


def test_a_list_does_not_excuse_a_misspelt_class():
    answers = sheet((1, "bill", "yes", '["bill", "ship"]'))
    with pytest.raises(InputError, match=r"'bill' .* is not one of the classes"):
        read_labels(TABLE, answers=answers, classes=["bil", "ship"])
    with pytest.raises(InputError, match=r"class_list in .* must be such as"):
        read_labels(TABLE, answers=answers.assign(class_list="bill, ship"))


@pytest.mark.parametrize("classes", [None, ["a", "b", "c"], ["x", "b", "c"]])
def test_a_new_name_changes_nothing_else_in_any_kind_of_label(classes):
    table = TABLE.assign(no=["a", "", "b", ""], sure=["", "a", "", ""], maybe=["", "", "a|c", ""])
    table["rule"] = ["", "", "", "a|b"]
    sources = {"not_column": "no", "known_column": "sure", "candidates_column": "maybe"}
    sources |= {"answers": sheet((1, "b", "c"), (2, "a", "yes")), "rule_columns": "rule"}
    sources["suggestions"] = sheet((3, "a", "no"), (4, "a", ""))
    plain = read_labels(table, classes=["a", "b", "c"], **sources)
    mapped = read_labels(table, classes=classes, class_map={"A": "x"}, **sources)
    order = [mapped.classes.tolist().index(name) for name in "xbc"]
    np.testing.assert_array_equal(np.take(order, plain.statements.label), mapped.statements.label)
    np.testing.assert_array_equal(plain.statements.origin, mapped.statements.origin)


@pytest.mark.parametrize("merge", [MERGE, {"a": "b"}, {"a": "other"}])
@pytest.mark.parametrize("seed", range(4))
def test_true_labels_stay_true_under_a_merge(merge, seed):
    generator, names = np.random.default_rng(seed), np.array([*"abcd", "other"])
    truth, (asked, *nots) = generator.integers(5, size=60), generator.integers(1, 5, (3, 60))
    table = pd.DataFrame({"id": range(60), "x": 0})
    table["not"] = ["|".join(pair) for pair in names[(truth + nots).T % 5]]
    asked = names[(truth + asked * (asked < 4)) % 5]
    answers = pd.DataFrame({"id": range(60), "class": asked, "answer": asked == names[truth]})
    with pytest.warns(InputWarning, match="only a part of a merged class"):
        labels = read_labels(table, rule_columns="not", answers=answers, class_map=merge)
    with pytest.raises(InputError, match="would then say more than it meant"):
        read_labels(table, not_column="not", class_map=merge)
    merged = [merge.get(name, name) for name in names[truth]]
    assert sorted(labels.classes) == sorted(set(merged))
    assert all(name in left for name, left in zip(merged, open_classes(labels), strict=True))
    assert not len(labels.contradictory_rows)


def test_a_merged_class_is_ruled_out_by_all_its_parts_or_by_its_own_name():
    table = TABLE.assign(rule=["a|b", "a", "", ""])
    before = sheet((2, "b", "no", '["a", "b", "c"]'), (3, "c", "other", ""))
    after = sheet((4, "ab", "no", '["ab", "c"]'))
    with pytest.warns(InputWarning, match="Set aside 1 label"):
        labels = read_labels(table, rule_columns="rule", answers=[before, after], class_map=MERGE)
    assert labels.classes.tolist() == ["ab", "c", "other"]
    assert labels.counts[:, 0].tolist() == [1, 0, 0, 1] and labels.known[2] == 2


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        ([("a", "x"), ("a", "y")], "splits 'a' into 'x' and 'y'"),
        ([("a", "a"), ("a", "y")], "splits 'a'"),
        ([("a", "b"), ("b", "a")], "as an old name and as a new one"),
        ([("a", "b"), ("b", "c")], "as an old name and as a new one"),
        ([("Other", "a")], "means none of the classes"),
        ([("a", "")], "one old name and one new name in line 2"),
        ([("a", "x|y")], "one old name and one new name"),
    ],
)
def test_a_map_that_would_change_an_answer_is_refused(tmp_path, pairs, message):
    pd.DataFrame(pairs, columns=["From", "To"]).to_csv(tmp_path / "map.csv", index=False)
    with pytest.raises(InputError, match=message):
        read_labels(TABLE, known=[*"abca"], class_map=tmp_path / "map.csv")


def test_an_audit_that_rejects_a_part_of_a_merged_class_is_left_open():
    lines = sheet((1, "a", "no", ""), (2, "a", "yes", ""), (3, "c", "no", ""))
    with pytest.warns(InputWarning, match="Set aside 1 label"):
        labels = read_labels(TABLE, answers=lines.assign(chosen="audit"), class_map=MERGE)
    assert labels.audits.is_skipped.tolist() == [True, False, False]
