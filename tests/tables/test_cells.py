import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cll_jax import InputError
from cll_jax._base.notices import InputWarning
from cll_jax.tables.cells import Style, read_dates, read_numbers


def numbers(*cells, **style):
    return read_numbers(pd.Series(cells, name="x", dtype=object), Style(**style)).tolist()


def dates(*cells, **style):
    days, _ = read_dates(pd.Series(cells, name="x", dtype=object), Style(**style))
    return [str(datetime.datetime(1970, 1, 1) + datetime.timedelta(day))[:16] for day in days]


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("1,234.5", 1234.5), ("1.234,5", 1234.5), ("1\xa0234,5", 1234.5), ("1'234.5", 1234.5),
        ("12,34,567", 1234567), ("0,125", 0.125), ("−3", -3), ("3-", -3), ("(3)", -3),
        ("$1,200.00", 1200), ("12,5 €", 12.5), ("12.5%", 0.125), ("1E-2", 0.01), (" １２ ", 12),
    ],
)  # fmt: skip
def test_numbers_as_people_write_them(cell, value):
    assert numbers(cell) == [value]


@given(st.lists(st.integers(-(10**11), 10**11), min_size=1, max_size=5), st.booleans())
def test_grouped_numbers_round_trip(cents, european):
    texts = [f"{value / 100:,.2f}" for value in cents]
    if european:
        texts = [text.translate(str.maketrans(".,", ",.")) for text in texts]
    assert numbers(*texts) == [value / 100 for value in cents]


def test_an_ambiguous_number_follows_its_column_then_its_file():
    assert numbers("1,234", "2,5", decimal=".") == [1.234, 2.5]
    assert numbers("1,234", "2.5") == [1234, 2.5]
    assert numbers("1.234", decimal=",") == [1234]
    assert numbers("1.234") == [1.234]
    with pytest.raises(InputError, match=r"'1,234' in column 'x' \(row 1\) could be 1234 or 1.234"):
        numbers("7", "1,234")
    with pytest.raises(InputError, match="--decimal"):
        numbers("1.234", delimiter=";")


@pytest.mark.filterwarnings("error")
def test_gaps_are_missing_in_silence_and_other_words_with_a_warning():
    assert np.isnan(numbers("", "NA", "n/a", "?", "#DIV/0!", None, decimal=".")).all()
    with pytest.warns(InputWarning, match=r"'about 3' in column 'x' \(row 1\) is not a number"):
        assert np.isnan(numbers("1", "about 3")).tolist() == [False, True]
    with pytest.raises(InputError, match="nor are most"):
        numbers(*"abcdefg")


@pytest.mark.parametrize(
    "cell",
    [
        "2024-01-31", "2024/1/31", "31/01/2024", "1/31/2024", "31.01.2024", "31.01.24", "1/31/24",
        "31 Jan 2024", "January 31, 2024", "31-Jan-24", "2024-01-31T01:00:00+01:00", "45322",
        datetime.date(2024, 1, 31), datetime.datetime(2024, 1, 31),
    ],
)  # fmt: skip
def test_dates_as_people_write_them(cell):
    assert dates(cell) == ["2024-01-31 00:00"]


def test_an_ambiguous_date_follows_its_column_then_its_file():
    assert dates("01/02/2024 18:30", "13/02/2024")[0] == "2024-02-01 18:30"
    assert dates("01/02/2024 6:30 PM", day_first=False) == ["2024-01-02 18:30"]
    with pytest.raises(InputError, match=r"'01/02/2024'.*--date_order"):
        dates("01/02/2024")
    with pytest.raises(InputError, match="mixes day-first and month-first"):
        dates("13/01/2024", "01/13/2024")


@pytest.mark.parametrize("delimiter", [",", ";"])
@pytest.mark.parametrize("decimal", [".", ",", None])
def test_a_cell_means_the_same_whether_or_not_its_column_is_plain(decimal, delimiter):
    def last(*cells):
        try:
            return str(numbers(*cells, decimal=decimal, delimiter=delimiter)[-1])
        except InputError:
            return "refused"

    for cell in ["7", " -7 ", "+7", "1.234", "1,234", "0.5", "0,5", ".5", "5.", "1e3", "N/A", "-"]:
        assert last("1", cell) == last("$1", cell), cell
