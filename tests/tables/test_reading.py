import datetime
import gzip
import json
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow.parquet
import pytest
import xlsxwriter

from cll_jax import InputError
from cll_jax._base import limits
from cll_jax._base.notices import InputWarning
from cll_jax.tables import Options, Table, read_table
from cll_jax.tables.cells import read_dates, read_numbers, style_of
from cll_jax.tables.names import as_text, fold

pytestmark = pytest.mark.filterwarnings("ignore::cll_jax._base.notices.InputWarning")

CLEAN = """town,mass,length,day,not
Orléans,3750,39.1,2024-01-31,cat
"Köln, Süd",950,40.25,2024-02-01,cat|dog
Bern,12000,,2024-02-02,
"""
EUROPEAN = """town;mass;length;day;not
Orléans;3.750;39,1;31.01.2024;cat
Köln, Süd;950;40,25;01.02.2024;cat|dog
Bern;12.000;;02.02.2024;
"""
ROWS = [
    ["Orléans", 3750, 39.1, datetime.date(2024, 1, 31), "cat"],
    ["Köln, Süd", 950, 40.25, datetime.date(2024, 2, 1), "cat|dog"],
    ["Bern", 12000, None, datetime.date(2024, 2, 2), None],
]
NAMES = ["town", "mass", "length", "day", "not"]


def check(path, expected=("not",), options=None):
    table = Table(path, expected, options)
    frame = table.read()
    town, mass, length, day, label = (frame[name] for name in table.header.require(NAMES))
    assert len(table.columns) == 5
    assert list(map(fold, town)) == ["orléans", "köln, süd", "bern"]
    assert read_numbers(mass, table.style).tolist() == [3750, 950, 12000]
    assert np.array_equal(read_numbers(length, table.style), [39.1, 40.25, np.nan], equal_nan=True)
    assert read_dates(day, table.style)[0].tolist() == [19753, 19754, 19755]
    assert list(map(fold, label)) == ["cat", "cat|dog", ""]
    return table


def written(tmp_path, content, name="data.csv"):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return tmp_path / name


SAVED = {
    "clean": CLEAN,
    "european": EUROPEAN,
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": EUROPEAN.replace(";", "\t").encode("utf-16"),
    "windows-1252": EUROPEAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r"),
    "title": "Survey of 2024\n\n" + CLEAN,
    "title with commas": "Survey, spring, 2024;;;;\nExported;2024-03-01;;;\n;;;;\n" + EUROPEAN,
    "groups above the names": "where,size,,when,\n" + CLEAN,
    "separator line": "sep=;\n" + EUROPEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,,,\n  \n"),
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "case and spaces": CLEAN.upper().replace(",", ", ").replace("\n", " \n"),
    "thousands": CLEAN.replace("3750", '"3,750"').replace("12000", '"12,000"'),
    "american dates": CLEAN.replace("2024-01-31", "1/31/2024").replace("2024-02-01", "2/1/2024"),
    "units": CLEAN.replace("not\n", "not\n,g,mm,-,\n"),
    "totals": CLEAN + "Total,16700,79.35,,\n",
    "pasted": f"```csv\n{CLEAN}```\n",
    "short row": CLEAN.rstrip(",\n"),
}


@pytest.mark.parametrize("expected", [("not",), ()])
@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_reads_like_the_clean_one(tmp_path, form, expected):
    check(written(tmp_path, SAVED[form]), expected)


def test_typed_formats_read_like_the_clean_file(tmp_path):
    pd.DataFrame(ROWS, columns=NAMES, index=[5, 1, 9]).to_parquet(tmp_path / "data.parquet")
    check(tmp_path / "data.parquet")
    records = ({n: c for n, c in zip(NAMES, row, strict=True) if c} for row in ROWS)
    check(written(tmp_path, "\n\n".join(json.dumps(r, default=str) for r in records), "a.jsonl"))
    check(Path(__file__).parents[1] / "files" / "towns.xls")


def test_the_sheet_with_the_columns_is_found_or_chosen(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Birds")
    for row in (["A title"], [], NAMES, *ROWS):
        sheet.append(row)
    book.save(path := tmp_path / "data.xlsx")
    assert check(path).notes == ["sheet 'Birds'", "header on line 3"]
    assert Table(path, options=Options(sheet="sheet")).columns == ["Read me first"]
    with pytest.raises(InputError, match=r"no sheet 'Fish'. It has 'Sheet', 'Birds'"):
        Table(path, options=Options(sheet="Fish"))


def test_other_code_pages_are_detected_or_given(tmp_path):
    towns = ["Москва столица", "Нижний Новгород", "Санкт-Петербург", "Ростов на Дону"]
    path = written(tmp_path, "\n".join(["town,n", *(f"{t},1" for t in towns)]).encode("cp1251"))
    assert Table(path).read().town.tolist() == towns
    path = written(tmp_path, "town,n\nŁódź,1".encode("cp1250"))
    assert Table(path, options=Options("cp1250")).read().town.tolist() == ["Łódź"]


def test_an_accent_far_into_a_file_decides_its_encoding(tmp_path):
    path = written(tmp_path, ("a,b\n" + f"{'x' * 600},1\n" * 2000 + "café,2\n").encode("cp1252"))
    assert Table(path).read().a.iloc[-1] == "café"


def test_rows_keep_their_line_numbers_and_their_text(tmp_path):
    frame = Table(written(tmp_path, 'a,b\n007,"two\nlines"\n\nNA, x \n1,2\n')).read()
    assert frame.index.tolist() == [2, 5, 6]
    assert frame.to_numpy().tolist()[:2] == [["007", "two\nlines"], ["NA", " x "]]


def test_one_column_of_decimal_commas_is_not_split(tmp_path):
    assert Table(written(tmp_path, "x\n1,5\n2,5\n"), ["x"]).read().x.tolist() == ["1,5", "2,5"]


def test_unnamed_and_repeated_columns_get_names(tmp_path):
    table = Table(written(tmp_path, ",a,a,b\n0,1,2,3\n1,4,5,6\n"))
    assert table.columns == ["column 1", "a", "a (2)", "b"]
    assert Table(written(tmp_path, "a,a (2),a\n1,2,3\n")).columns == ["a", "a (2)", "a (3)"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "is empty"),
        ("a.csv", "a,not\n", "a header but no rows"),
        ("a.csv", "a,not\n1,x\n2,y,z\n", "Line 3 .* outside the 2 columns"),
        ("a.csv", 'a,not\n1,x\n2,"y\n3,z\n', "Line 3 .* never closed"),
        ("a.csv", "not,a,not\nx,1,y\n", "more than one column named 'not'"),
        ("a.csv", bytes(range(256)), "is not a table"),
        ("a.csv.gz", b"\x1f\x8b\x08", "may be damaged"),
        ("a.zip", b"PK\3\4\x14\0\0\0", "is not a table"),
        ("a.csv", CLEAN.encode("utf-16-le"), "give --encoding"),
        ("a.json", '[\n{"a": 1},\n{"a" 2}\n]', "Line 3 .* is not JSON"),
        ("a.json", '[{"a": 1}, 7]', "Item 2 .* is not an object"),
    ],
)
def test_a_bad_file_gets_its_cause(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        Table(written(tmp_path, content, name), ["not"]).read()


def test_a_file_past_the_limits_is_refused_before_it_is_parsed(tmp_path):
    columns = ",".join(f"c{i}" for i in range(limits.LIMITS["columns"] + 1))
    with pytest.raises(InputError, match="20,001 columns, and the limit is 20,000"):
        Table(written(tmp_path, columns))
    # Parsing would stop at the bad last line instead.
    path = written(tmp_path, "a,b\n" + "1,2\n" * limits.LIMITS["rows"] + "1,2,3\n")
    with pytest.raises(InputError, match="5,000,001 rows, and the limit is 5,000,000"):
        Table(path).read()


@pytest.mark.parametrize(
    ("form", "message"),
    [
        ("title", "header .* line 3"),
        ("units", "Line 2 .* units"),
        ("totals", "Line 5 .* totals"),
        ("pasted", "Line 6 .* is '```' and no row"),
        ("empty rows", "8 empty rows"),
        ("windows-1252", "read as .*, as in 'Orléans;3.750"),
    ],
)
def test_what_is_left_out_or_guessed_is_said(tmp_path, form, message):
    with pytest.warns(InputWarning, match=message):
        assert len(read_table(written(tmp_path, SAVED[form]))) == 3


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_a_short_file_with_a_single_accent(tmp_path, encoding):
    for word in ["café", "Köln", "São", "Málaga", "Straße", "€5", "25°C", "it’s", "µg"]:
        path = written(tmp_path, f"make,town\nVW,Bern\nBMW,{word}".encode(encoding))
        assert read_table(path).town.tolist() == ["Bern", word]


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp1251", ["кошка", "собака"]),
        ("cp1250", ["płatność", "wysyłka", "zamówienie", "błąd"]),
        ("cp932", ["東京", "大阪", "ねこ", "いぬ"]),
    ],
)
def test_class_names_in_another_code_page(tmp_path, encoding, names):
    text = "size,not\n" + "".join(f"{row}.5,{name}\n" for row, name in enumerate(names * 20))
    assert read_table(written(tmp_path, text.encode(encoding)))["not"].tolist() == names * 20


def test_a_json_array_and_packed_files_read_like_the_clean_file(tmp_path):
    array = json.dumps([dict(zip(NAMES, row, strict=True)) for row in ROWS], indent=2, default=str)
    check(written(tmp_path, array, "data.json"))
    check(written(tmp_path, gzip.compress(array.encode()), "data.json.gz"))
    check(written(tmp_path, gzip.compress(EUROPEAN.encode("cp1252")), "data.csv.gz"))


def test_json_keys_that_differ_in_case_lose_no_cell(tmp_path):
    path = written(tmp_path, '{"a": 1}\n' * 20 + '{"a": 2, "A": 3}', "data.jsonl")
    assert read_table(path).iloc[-1].to_dict() == {"a": 2, "A": 3}


def test_a_strict_open_xml_workbook_keeps_its_cells_and_row_numbers(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "usual.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row("C3", ["text", "count"])
        sheet.write_row("C4", ["one\r\ntwo", 7])
    strict = {
        b"schemas.openxmlformats.org/spreadsheetml/2006/": b"purl.oclc.org/ooxml/spreadsheetml/",
        b"schemas.openxmlformats.org/officeDocument/2006/": b"purl.oclc.org/ooxml/officeDocument/",
    }
    path = tmp_path / "strict.xlsx"
    with zipfile.ZipFile(tmp_path / "usual.xlsx") as usual, zipfile.ZipFile(path, "w") as file:
        for name in usual.namelist():
            content = usual.read(name)
            for old, new in strict.items():
                content = content.replace(old, new)
            file.writestr(name, content)
    assert read_table(path).to_json(orient="index") == r'{"4":{"text":"one\r\ntwo","count":7}}'


def test_parquet_periods_are_periods(tmp_path):
    months = pd.DataFrame({"month": pd.period_range("2020-01", periods=2, freq="M")})
    months.to_parquet(tmp_path / "data.parquet")
    table = Table(tmp_path / "data.parquet")
    cells = table.read().month
    assert list(map(as_text, cells)) == ["2020-01", "2020-02"]
    assert read_dates(cells, table.style)[0].tolist() == [18262, 18293]


def test_utf8_with_a_stray_byte_is_not_garbled_in_silence(tmp_path):
    path = written(tmp_path, "a,not\nKöln,x\n".encode() + b"caf\xe9,y\n")
    with pytest.warns(InputWarning, match="as in 'K[^ö]+ln,x'.*--encoding"):
        read_table(path)


def test_pandas_can_store_a_table_that_was_read_and_keeps_its_decimal_mark(tmp_path):
    read_table(written(tmp_path, "a;b\n1,234;x\n"), decimal=",").to_parquet(tmp_path / "a.parquet")
    frame = pd.read_parquet(tmp_path / "a.parquet")
    assert read_numbers(frame.a, style_of(frame)).tolist() == [1.234]


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_a_file_whose_cells_take_too_much_memory_is_refused(tmp_path, monkeypatch, suffix):
    """Ten columns of 100 texts of 100 letters take 100 kB, and some more for their bookkeeping."""
    frame, path = pd.DataFrame([["x" * 100] * 10] * 100).add_prefix("c"), tmp_path / f"a.{suffix}"
    if suffix == "jsonl":
        frame.to_json(path, orient="records", lines=True)
    else:
        getattr(frame, f"to_{suffix}")(path, index=False)
    monkeypatch.setitem(limits.LIMITS, "bytes of a file's cells", 200_000)
    assert read_table(path).shape == (100, 10)
    monkeypatch.setitem(limits.LIMITS, "bytes of a file's cells", 100_000)
    with pytest.raises(InputError, match="GB of memory, which is the limit"):
        read_table(path)
    assert sum(map(len, Table(path).chunks())) == 100


@pytest.mark.parametrize("last_name", ["z", "c0"])
def test_a_parquet_file_is_the_same_whole_and_in_chunks(tmp_path, last_name):
    names = [*(f"c{n}" for n in range(19)), last_name]
    columns = [[n, n + 100, None if n % 2 else 0] for n in range(20)]
    pyarrow.parquet.write_table(pyarrow.table(columns, names), tmp_path / "a.parquet")
    whole = read_table(tmp_path / "a.parquet")
    assert whole.loc[1].tolist() == list(range(20))
    pd.testing.assert_frame_equal(whole, pd.concat(Table(tmp_path / "a.parquet").chunks()))
