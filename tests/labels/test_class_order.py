import numpy as np
import pandas as pd
import pytest

from cll_jax import InputError
from cll_jax.labels.matrices import ordered_matrix, ordered_shares

CLASSES = np.array(["a", "b", "c"])
T = pd.DataFrame([[0, 0.75, 0.25], [0.5, 0, 0.5], [0.1, 0.9, 0]], CLASSES, CLASSES)


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("index", [True, False])
def test_a_matrix_file_is_reordered_by_whatever_names_it_has(tmp_path, header, index):
    rows = [2, 0, 1] if header or index else [0, 1, 2]
    columns = [1, 0, 2] if header and index else rows
    T.iloc[rows, columns].to_csv(tmp_path / "t.csv", header=header, index=index)
    assert np.allclose(ordered_matrix(tmp_path / "t.csv", CLASSES, None), T)


def test_rows_and_columns_may_spell_the_classes_differently(tmp_path):
    T.iloc[[2, 0, 1], [1, 0, 2]].rename(columns=str.upper).to_csv(tmp_path / "t.csv")
    assert np.allclose(ordered_matrix(tmp_path / "t.csv", CLASSES, None), T)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_title_and_the_encoding_do_not_hide_the_names(tmp_path, encoding):
    classes = np.array(["a", "b", "café"])
    shuffled = pd.DataFrame(T.values, classes, classes).iloc[[2, 0, 1], [1, 0, 2]]
    text = "P(label | class);;;\n" + shuffled.to_csv(sep=";", decimal=",")
    (tmp_path / "t.csv").write_text(text, encoding)
    assert np.allclose(ordered_matrix(tmp_path / "t.csv", classes, None), T)


def test_names_that_are_not_the_classes_are_refused():
    with pytest.raises(InputError, match="names 'a', 'b', 'x', but the classes are 'a', 'b', 'c'"):
        ordered_matrix(T.rename(columns={"c": "x"}), CLASSES, None)


def test_shares_by_class_or_in_order():
    counted = pd.Series(list("cccccbbbaa")).value_counts(normalize=True)
    for shares in (counted, {"C": 0.5, "a": 0.2, "b": 0.3}, pd.Series([0.2, 0.3, 0.5])):
        assert ordered_shares(shares, CLASSES) == [0.2, 0.3, 0.5]
