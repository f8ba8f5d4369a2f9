"""Files in which rows, ids or letters could be lost without a sign."""

import numpy as np
import pandas as pd
import pytest

from cll_jax import InputError, read_table
from cll_jax._base.limits import LIMITS
from cll_jax.tables import Table


@pytest.mark.parametrize("delimiter", [",", "\t"])
def test_two_stray_quotes_are_refused(tmp_path, delimiter):
    texts = ["a", '"b', "c", "d", 'e"', "f"]
    lines = [delimiter.join([str(i), text, "cat"]) for i, text in enumerate(texts)]
    (path := tmp_path / "t.csv").write_text("\n".join([delimiter.join("ntk"), *lines]))
    with pytest.raises(InputError, match=r"line 3 and line 6 .* one cell of 4 rows"):
        read_table(path)


def test_a_text_with_a_comma_on_its_second_line_is_one_cell(tmp_path):
    (path := tmp_path / "t.csv").write_text('n,text\n1,"Hello\nthanks, bye"\n2,Fine\n')
    assert read_table(path)["text"].tolist() == ["Hello\nthanks, bye", "Fine"]


def test_consecutive_ids_in_a_parquet_index_are_read(tmp_path):
    frame = pd.DataFrame({"x": [1.0, 2, 3, 4]}, pd.RangeIndex(101, 105, name="id"))
    frame.to_parquet(path := tmp_path / "t.parquet")
    for table in (read_table(path), pd.concat(Table(path).source.chunks(3))):
        assert table["id"].tolist() == [101, 102, 103, 104]


def test_an_uncertain_encoding_is_refused_with_its_readings(tmp_path):
    (path := tmp_path / "t.csv").write_bytes("n,word\n1,ağaç\n2,ışık\n".encode("cp1254"))
    with pytest.raises(InputError, match=r"ağaç.*1254") as refusal:
        read_table(path)
    assert "aðaç" in str(refusal.value)
    path.write_bytes("n,word\n1,niño\n".encode("cp1252"))
    with pytest.warns(UserWarning, match="1252"):
        assert read_table(path)["word"].tolist() == ["niño"]
    path.write_bytes("n,word\n1,καλημέρα\n2,γάτα\n".encode("cp1253"))
    with pytest.warns(UserWarning, match="1253"):
        assert read_table(path)["word"].tolist() == ["καλημέρα", "γάτα"]


def test_a_workbook_beyond_the_limit_is_refused_unread(tmp_path, monkeypatch):
    pd.DataFrame(np.ones((50, 2))).to_excel(path := tmp_path / "t.xlsx", index=False)
    monkeypatch.setitem(LIMITS, "rows", 40)
    monkeypatch.delattr("cll_jax.tables.grid.CalamineWorkbook")
    with pytest.raises(InputError, match="50 rows, and the limit is 40"):
        read_table(path)
