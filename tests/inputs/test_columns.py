"""How a table's columns are guessed, overruled and read."""

import decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from cll_jax import InputError
from cll_jax._base.notices import InputWarning
from cll_jax.inputs.column_guessing import suggested_flag
from cll_jax.inputs.column_kinds import ColumnKinds, LeftOutWarning
from cll_jax.inputs.preprocessing import fit_preprocessor

# A test that expects a warning says so, and any other warning fails it.
pytestmark = pytest.mark.filterwarnings("error")

SOME = np.random.default_rng(0).integers(100, 100_000, 40)
DAYS = pd.Series(pd.to_datetime(SOME % 900, unit="D"))


def inputs(train, new=None, **kinds):
    preprocessor, rows = fit_preprocessor(train, ColumnKinds(**kinds))
    rows = rows if new is None else preprocessor.transform(new)
    return rows[np.arange(len(rows))]


def kinds_of(frame, **kinds):
    preprocessor, _ = fit_preprocessor(frame, ColumnKinds(**kinds))
    return {column.name: column.kind for column in preprocessor.columns}


def one_column(values):
    return pd.DataFrame({"x": values})


def test_a_table_against_a_hand_calculation():
    train = pd.DataFrame({"size": [1, 3, None], "colour": ["red", "Blue ", None]})
    new = pd.DataFrame({" SIZE": [4, None], "extra": 0, "Colour": ["BLUE", "green"]})
    # colour: missing, blue, red; size: (x − 2)/1, and whether it is missing.
    assert inputs(train).tolist() == [[0, 0, 1, -1, 0], [0, 1, 0, 1, 0], [1, 0, 0, 0, 1]]
    with pytest.warns(InputWarning, match="'colour' has values that are new to the model: 'green'"):
        assert inputs(train, new).tolist() == [[0, 1, 0, 2, 0], [0, 0, 0, 0, 1]]
    with pytest.raises(InputError, match=r"no column 'size'. Did you mean 'sizes'"):
        inputs(train, train.rename(columns={"size": "sizes"}))


def test_each_column_is_recognised():
    columns = {
        "counter": (np.arange(40) + 7, "left out"),
        "customerId": (SOME, "left out"),
        "code": ([f"A{value}x" for value in SOME], "left out"),
        "comment": ([f"day {value}x" for value in SOME], "left out"),
        "constant": ("same", "left out"),
        "blank": (None, "left out"),
        "nested": ([[1, 2]] * 40, "left out"),
        "income": (SOME, "number"),
        "number of rooms": (SOME % 30, "number"),
        "price": ([f"{value:,}.50" for value in SOME], "number"),
        "weight": ([f"{value} kg" for value in SOME], "number"),
        "wait": (pd.to_timedelta(SOME, "s"), "number"),
        "day": ([f"2024-03-{value % 28 + 1:02}" for value in SOME], "date"),
        "moment": (pd.to_datetime(SOME, unit="h", utc=True), "date"),
        "store_id": (SOME % 3, "category"),
        "grade": (pd.Categorical(SOME), "category"),
        "paid": (SOME % 2 == 0, "category"),
        "nullable": (pd.array([True, None, False, True] * 10), "category"),
    }
    frame = pd.DataFrame({name: values for name, (values, _) in columns.items()})
    with pytest.warns(LeftOutWarning, match=r"Left out 7 .*'counter' \(an identifier\)"):
        assert kinds_of(frame) == {name: kind for name, (_, kind) in columns.items()}
    assert np.allclose(inputs(frame[["weight"]]), inputs(frame[["income"]]))


def test_names_that_end_like_a_serial_number_are_kept():
    frame = pd.DataFrame(
        {
            "atomic_number": SOME % 118 + 1,
            "reynolds_number": SOME.astype(float),
            "seat_row": SOME % 35,
            "music_key": [f"key{value % 14}x" for value in SOME],
        }
    )
    assert list(kinds_of(frame).values()) == ["number", "number", "number", "category"]


def test_a_table_of_identifiers_is_refused():
    with pytest.raises(InputError, match=r"No column is left.*'id' \(an identifier\)"):
        inputs(pd.DataFrame({"id": range(30)}))


def test_every_guess_can_be_overruled():
    frame = pd.DataFrame(
        {"sample_id": np.arange(40), "Post code": SOME, "day": DAYS, 7: pd.Categorical(SOME)}
    )
    kinds = {"numbers": ["sample_id", 7], "categories": "post_code", "ignore": {"day"}}
    assert list(kinds_of(frame, **kinds).values()) == ["number", "category", "left out", "number"]
    counter = inputs(frame[["sample_id"]], numbers="sample_id")
    assert np.allclose(counter[:, 0], (np.arange(40) - 19.5) / np.arange(40).std())
    # An ignored column is not needed to predict.
    assert inputs(frame, frame.drop(columns="day"), **kinds).shape == (40, 42)


@pytest.mark.parametrize(
    ("x", "kinds", "message"),
    [
        (one_column(SOME), {"numbers": "y"}, "X has no column 'y'"),
        (one_column(SOME), {"ignore": ["x", "y"]}, "X has no column 'y'"),
        (one_column(SOME), {"numbers": "x", "categories": "X"}, "in numbers and in categories"),
        (one_column(SOME), {"ignore": "x"}, r"No column is left to learn from: 'x' \(ignored\)"),
        (one_column(["a", "b"] * 20), {"numbers": "x"}, "is not a number"),
        (np.eye(3), {"categories": 0}, "X must be a DataFrame"),
    ],
)
def test_what_cannot_be_overruled_is_refused(x, kinds, message):
    with pytest.raises(InputError, match=message):
        inputs(x, **kinds)


@pytest.mark.parametrize(
    ("plain", "arrow_type"),
    [
        (pd.Series(SOME).where(SOME % 7 > 0), pa.int64()),
        (pd.Series(SOME % 2 == 0), pa.bool_()),
        (pd.Series(["a", "b", None, "c"] * 10), pa.large_string()),
        (pd.Series(pd.Categorical(SOME)), pa.dictionary(pa.int8(), pa.int64())),
        (pd.Series([decimal.Decimal(int(n)) / 100 for n in SOME]), pa.decimal128(9, 2)),
        (pd.Series(pd.to_timedelta(SOME, "s")), pa.duration("s")),
        (DAYS, pa.date32()),
        (DAYS.dt.tz_localize("UTC"), pa.timestamp("ms", "UTC")),
    ],
    ids=lambda value: "" if isinstance(value, pd.Series) else str(value),
)
def test_arrow_backed_columns_read_as_plain_ones(plain, arrow_type):
    arrow = pd.Series(pa.array(plain).cast(arrow_type), dtype=pd.ArrowDtype(arrow_type))
    expected = inputs(one_column(plain))
    assert np.array_equal(inputs(one_column(arrow)), expected)
    assert np.array_equal(inputs(one_column(plain), one_column(arrow)), expected)


@pytest.mark.parametrize(
    ("fitted", "given"),
    [
        (SOME, SOME.astype(str)),
        (SOME, pd.Categorical(SOME)),
        (SOME, pd.array(SOME, "Int64")),
        (SOME % 2, SOME % 2 == 1),
        (SOME % 2 == 1, SOME % 2),
        (SOME % 2 == 1, np.where(SOME % 2, "TRUE", "FALSE")),
        (pd.Categorical(SOME % 2), SOME % 2 == 1),
        (pd.Categorical(SOME % 5), SOME % 5 * 1.0),
        (DAYS, DAYS.dt.strftime("%Y-%m-%d")),
        (DAYS, DAYS.dt.date),
        (DAYS.dt.strftime("%Y-%m-%d"), DAYS),
        (pd.to_timedelta(SOME, "s"), pd.Series(pd.to_timedelta(SOME, "s"), dtype=object)),
    ],
)
def test_another_type_with_the_same_values_predicts_the_same(fitted, given):
    assert np.array_equal(inputs(one_column(fitted), one_column(given)), inputs(one_column(fitted)))


@pytest.mark.parametrize(
    ("fitted", "given"),
    [
        (pd.Categorical(["007", "012"] * 20), [7, 12]),
        (["yes", "no"] * 20, [True, False]),
        (pd.Categorical([f"{n:04}" for n in range(300)]), [7, 12]),
        (SOME, DAYS[:2]),
        (DAYS, [20240101, 20240102]),
    ],
)
def test_another_type_that_cannot_be_matched_warns(fitted, given):
    with pytest.warns(InputWarning, match=r"[Cc]olumn 'x'"):
        assert not inputs(one_column(fitted), one_column(given)).any()


def test_text_and_pictures_are_told_from_other_columns():
    assert suggested_flag(pd.Series([f"seen on day {n}" for n in SOME])) == "text_column"
    assert suggested_flag(pd.Series([f"photos/{n}.JPG" for n in SOME])) == "image_column"
    assert suggested_flag(pd.Series(["not at all", "very much so"] * 20)) is None
    assert suggested_flag(pd.Series([f"{n % 28 + 1} March 2024" for n in SOME])) is None
