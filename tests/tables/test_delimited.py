import csv
import random

import pandas as pd
import pytest

from cll_jax import InputError
from cll_jax.tables import Table, read_table, source

PIECES = [
    ",", ";", "\t", "|", '"', '""', "'", "\\", "\n", "\r\n", "\r", " ", ", ", '" ', "```",
    "\n```py", "#", "sep=;", "'=", "=1+1", "-", "NA", "007", "1,5", "Total", "é", "Łódź", "猫",
    "😀", "\x1a", "\x0c", "\u2028", "~{", "+AGE-", "word", "two words", '{"a": [1]}', "<b>",
]  # fmt: skip


def written(tmp_path, text, name="data.csv"):
    (tmp_path / name).write_bytes(text.encode())
    return tmp_path / name


def awkward_table(generator):
    def cell():
        return "".join(generator.choices(PIECES, k=generator.randint(0, 4)))

    names = [generator.choice(["id", "free text", "BMI"])]
    names += generator.sample(["not", "größe", "size, cm", "a|b"], generator.randint(0, 3))
    rows = [[cell() for _ in names] for _ in range(generator.choice([1, 2, 5, 30]))]
    # Empty rows and a last row of totals are left out on purpose, and have tests of their own.
    rows = [row for row in rows if "".join(row).strip()]
    return names, [*rows, ["end", *(cell() for _ in names[1:])]]


@pytest.mark.filterwarnings("ignore:The quotes")
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize("delimiter", ",;\t|")
def test_awkward_text_from_a_standard_writer_reads_back_cell_for_cell(
    tmp_path, monkeypatch, delimiter, quoting
):
    for seed in range(30):
        generator = random.Random(f"{seed}{delimiter}{quoting}")
        names, rows = awkward_table(generator)
        # Only a file of several chunks reaches Arrow's parser.
        monkeypatch.setattr(source, "_CHUNK_ROWS", generator.choice([2, 100]))
        encoding = generator.choice(["utf-8", "utf-8", "utf-8-sig", "utf-16"])
        with (tmp_path / "data.csv").open("w", encoding=encoding, newline="") as file:
            csv.writer(file, delimiter=delimiter, quoting=quoting).writerows([names, *rows])
        frame = Table(tmp_path / "data.csv", names[:1] if seed % 2 else []).read()
        assert [list(frame), *frame.to_numpy().tolist()] == [names, *rows], seed


def test_code_fences_are_text(tmp_path):
    text = 'text,not\n"See:\n```python\nx = 1\n```",a\n```rm``` failed,b\n'
    frame = read_table(written(tmp_path, text))
    assert frame.text.tolist() == ["See:\n```python\nx = 1\n```", "```rm``` failed"]


def unquoted_tsv(tmp_path, changes):
    rows = [[changes.get(row, f"ticket {row}"), f"class {row % 3}"] for row in range(1, 161)]
    lines = "".join(f"{text}\t{label}\n" for text, label in [["text", "not"], *rows])
    return written(tmp_path, lines, "data.tsv"), rows


@pytest.mark.parametrize(
    "changes",
    [
        {11: '"Urgent, it broke', 91: 'the 15" screen'},
        {11: '"Urgent, it broke'},
        {11: '"Urgent" she said', 12: '"a', 13: '"b'},
    ],
)
def test_stray_quotes_in_an_unquoted_tsv_are_text(tmp_path, changes):
    path, rows = unquoted_tsv(tmp_path, changes)
    frame = read_table(path)
    assert frame.to_numpy().tolist() == rows
    assert frame.index.tolist() == list(range(2, 162))


def test_stray_quotes_that_happen_to_pair_are_refused_with_their_lines(tmp_path):
    with pytest.raises(InputError, match=r"line 12 and line 92 .* 81 rows"):
        read_table(unquoted_tsv(tmp_path, {11: '"Urgent', 91: 'a screen of 15"'})[0])
    with pytest.raises(InputError, match=r"line 12 and line 13 .* 2 rows"):
        read_table(unquoted_tsv(tmp_path, {11: '"Urgent', 12: 'a screen of 15"'})[0])


def test_a_stray_quote_in_a_csv_file_names_its_line(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "_CHUNK_ROWS", 1)
    with pytest.raises(InputError, match=r"Line 3 .* opens a quote"):
        read_table(written(tmp_path, 'a,b\n"x, y",1\n"Hi" she said,2\nz,3\n'))


@pytest.mark.parametrize("expected", [["x"], []])
@pytest.mark.parametrize(
    "cells", [["a|b", "c", "d|e|f", "g"], ["hi, you", "no", "a, b, c"], ["a b", "c d"], ["1", "2"]]
)
def test_a_file_of_one_column_is_not_split(tmp_path, cells, expected):
    frame = Table(written(tmp_path, "\n".join(["x", *cells])), expected).read()
    assert frame.x.tolist() == cells


@pytest.mark.parametrize(
    "odd_lines",
    [
        [], [""], [",,"], ["1,2"], ['"a', 'b",2,3'], ["\ufeffa,2,3"], ["Total,9,9"],
        ["Total,9,9", "", ""],
    ],
)  # fmt: skip
def test_where_chunks_end_changes_nothing(tmp_path, monkeypatch, recwarn, odd_lines):
    rows = [f'{row},"x, ""y""",' if row % 2 else f"NA, é ,{row}" for row in range(6)]
    for position in range(3, 7):
        lines = ["a,b,c", *rows[:position], *odd_lines, *rows[position:]]
        path = written(tmp_path, "\r\n".join(lines))
        whole = read_table(path)
        with monkeypatch.context() as patch:
            patch.setattr(source, "_CHUNK_ROWS", 2)
            pd.testing.assert_frame_equal(read_table(path), whole, check_index_type=False)
