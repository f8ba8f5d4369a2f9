import csv
import datetime
import itertools
import json
import subprocess
import sys

import openpyxl
import pandas as pd
import pytest

from cll_jax import InputError
from cll_jax.tables import Table, source, spreadsheet_text, write_table
from cll_jax.tables.names import as_text, fold, unguarded

TEXTS = [
    "=1+1", "+x", "-a", "@b", "-1.5", "007", "NA", "1234567890123456789", 'a,"b"\r\nc', "é",
    "<r>x</r>",
]  # fmt: skip


def copy(source_path, target):
    table = Table(source_path)
    write_table(target, table.columns, table.chunks(), like=table)
    return target


@pytest.fixture
def texts(tmp_path):
    pd.DataFrame({"=name": TEXTS, "n": range(len(TEXTS))}).to_csv(tmp_path / "in.csv", index=False)
    return tmp_path / "in.csv"


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx", ".parquet", ".jsonl"])
def test_cells_survive_every_format(texts, tmp_path, suffix):
    frame = Table(copy(texts, tmp_path / f"out{suffix}")).read()
    cells = list(map(as_text, frame["=name"]))
    assert (list(map(unguarded, cells)) if suffix in (".csv", ".tsv") else cells) == TEXTS


def test_formulas_are_text_in_a_spreadsheet_and_numbers_stay_numbers(texts, tmp_path):
    with copy(texts, tmp_path / "out.csv").open(encoding="utf-8", newline="") as file:
        first = [row[0] for row in csv.reader(file)]
    assert first[:6] == ["'=name", "'=1+1", "'+x", "'-a", "'@b", "-1.5"]
    sheet = openpyxl.load_workbook(copy(texts, tmp_path / "out.xlsx")).active
    assert "".join(cell.data_type for cell in sheet["A"]) == "sssssnssssss"


@pytest.mark.filterwarnings("ignore:.*is read as Windows-125")
def test_a_european_file_stays_one(tmp_path):
    (tmp_path / "in.csv").write_bytes("a;b\n1,5;é\n".encode("cp1252"))
    table = Table(tmp_path / "in.csv")
    write_table(tmp_path / "out.csv", ["a", "b", "p"], [table.read().assign(p=0.25)], like=table)
    assert (tmp_path / "out.csv").read_bytes() == "a;b;p\r\n1,5;é;0,25\r\n".encode("utf-8-sig")


def test_parquet_keeps_its_types(tmp_path):
    frame = pd.DataFrame(
        {
            "big": pd.array([2**60 + 1, None], "Int64"),
            "when": [datetime.datetime(2024, 1, 31, 12), None],
            "kind": pd.Categorical(["a", None]),
            "list": [[1, 2], None],
        }
    )
    frame.to_parquet(tmp_path / "in.parquet")
    paths = tmp_path / "in.parquet", copy(tmp_path / "in.parquet", tmp_path / "out.parquet")
    before, after = (pd.read_parquet(path, dtype_backend="pyarrow") for path in paths)
    assert after.big[0] == 2**60 + 1
    pd.testing.assert_frame_equal(before.drop(columns="big"), after.drop(columns="big"))


def test_types_that_change_late_in_a_file_fit_one_parquet_schema(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "_CHUNK_ROWS", 2)
    records = [{"a": 1, "b": 1}] * 2 + [{"a": 2.5, "b": "x", "c": True}]
    (tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, records)))
    frame = pd.read_parquet(copy(tmp_path / "in.jsonl", tmp_path / "out.parquet"))
    assert frame.to_dict("list") == {
        "a": [1, 1, 2.5],
        "b": ["1", "1", "x"],
        "c": [None, None, True],
    }


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".parquet", ".jsonl"])
def test_a_failure_half_way_leaves_the_old_file(texts, tmp_path, suffix):
    def frames():
        yield table.read()
        raise InputError("half way")

    table, target = Table(texts), tmp_path / f"out{suffix}"
    target.write_text("old")
    with pytest.raises(InputError, match="half way"):
        write_table(target, table.columns, frames(), like=table)
    assert target.read_text() == "old"
    assert len(list(tmp_path.iterdir())) == 2


def test_a_guarded_name_still_matches():
    assert fold(spreadsheet_text("-ve")) == fold("-ve") != fold("ve")


def test_csv_is_written_as_the_standard_writer_writes_the_guarded_cells(texts, tmp_path):
    cells = ["".join(characters) for characters in itertools.product('-1., ="\n', repeat=4)]
    cells += [cell[:length] for cell in cells[::8] for length in range(4)]
    write_table(tmp_path / "out.csv", ["a"], [pd.DataFrame({"a": cells})], like=Table(texts))
    with (tmp_path / "expected.csv").open("w", newline="") as file:
        csv.writer(file).writerows([spreadsheet_text(cell)] for cell in ["a", *cells])
    assert (tmp_path / "out.csv").read_bytes() == (tmp_path / "expected.csv").read_bytes()


def test_json_lines_hold_nothing_that_json_lacks(texts, tmp_path):
    frame = pd.DataFrame({"a": [float("inf"), None, 0.1], "b": [[float("nan")], {"c": -1e999}, 1]})
    write_table(tmp_path / "out.jsonl", ["a", "b"], [frame], like=Table(texts))
    assert (tmp_path / "out.jsonl").read_text().splitlines() == [
        '{"a": "inf", "b": [null]}',
        '{"a": null, "b": {"c": "-inf"}}',
        '{"a": 0.1, "b": 1}',
    ]


FULL_DISK = """
import gc, resource, sys
from cll_jax._base.errors import InputError
from cll_jax.tables import Table, write_table

table = Table("in.csv")
for name, room in [("a.xlsx", 100), ("a.xlsx", 3000), ("a.csv", 10), ("a.parquet", 100)]:
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, resource.RLIM_INFINITY))
    for repeats in (1, 100):
        try:
            write_table(name, table.columns, [table.read()] * repeats, like=table)
        except InputError as error:
            print(error)
        gc.collect()
"""


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no limit on the size of files.")
def test_a_full_disk_gives_one_message_and_leaves_nothing(texts, tmp_path):
    command = [sys.executable, "-B", "-c", FULL_DISK]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.stderr == ""
    assert result.stdout.count("Cannot write a.") == result.stdout.count("\n") == 8
    assert list(tmp_path.iterdir()) == [texts]
