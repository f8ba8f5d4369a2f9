import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from cll_jax import InputError
from cll_jax._base import limits
from cll_jax.inputs.preprocessing import as_inputs, fit_encoder

pytestmark = pytest.mark.filterwarnings("ignore:Left out")


def encoded(train, new=None):
    rows = fit_encoder(as_inputs(train)).encode(as_inputs(train if new is None else new))
    return rows[np.arange(len(rows))]


def test_a_table_against_a_hand_calculation():
    train = pd.DataFrame({"size": [1, 3, None], "colour": ["red", "Blue ", None]})
    new = pd.DataFrame({" SIZE": [4, None], "extra": 0, "Colour": ["BLUE", "green"]})
    # colour: missing, blue, red; size: (x − 2)/1, and whether it is missing.
    assert encoded(train).tolist() == [[0, 0, 1, -1, 0], [0, 1, 0, 1, 0], [1, 0, 0, 0, 1]]
    assert encoded(train, new).tolist() == [[0, 1, 0, 2, 0], [0, 0, 0, 0, 1]]
    with pytest.raises(InputError, match=r"no column 'size'. Did you mean 'sizes'"):
        encoded(train, train.rename(columns={"size": "sizes"}))


def test_each_column_is_recognised():
    generator = np.random.default_rng(0)
    some = generator.integers(100, 100_000, 40)
    columns = {
        "counter": (np.arange(40) + 7, "left out"),
        "customerId": (some, "left out"),
        "code": ([f"A{value}x" for value in some], "left out"),
        "comment": ([f"seen on day {value}" for value in some], "left out"),
        "constant": ("same", "left out"),
        "blank": (None, "left out"),
        "nested": ([[1, 2]] * 40, "left out"),
        "income": (some, "number"),
        "number of rooms": (some % 30, "number"),
        "price": ([f"{value:,}.50" for value in some], "number"),
        "weight": ([f"{value} kg" for value in some], "number"),
        "wait": (pd.to_timedelta(some, "s"), "number"),
        "day": ([f"2024-03-{value % 28 + 1:02}" for value in some], "date"),
        "moment": (pd.to_datetime(some, unit="h", utc=True), "date"),
        "store_id": (some % 3, "category"),
        "grade": (pd.Categorical(some), "category"),
        "paid": (some % 2 == 0, "category"),
        "nullable": (pd.array([True, None, False, True] * 10), "category"),
    }
    frame = pd.DataFrame({name: values for name, (values, _) in columns.items()})
    with pytest.warns(UserWarning, match=r"Left out 7 .*'counter' \(an identifier\)"):
        encoder = fit_encoder(frame)
    assert {c.name: c.kind for c in encoder.columns} == {n: k for n, (_, k) in columns.items()}
    assert np.allclose(encoded(frame[["weight"]]), encoded(frame[["income"]]))


def test_a_table_of_identifiers_is_refused():
    with pytest.raises(InputError, match=r"No column is left.*'id' \(an identifier\)"):
        encoded(pd.DataFrame({"id": range(30)}))


def test_a_matrix_is_standardised_whatever_its_scale():
    x = np.array([[1, 1e300, 5], [3, 3e300, 5], [np.nan, np.nan, np.nan]])
    assert np.allclose(encoded(x), [[-1, -1, 0], [1, 1, 0], [0, 0, 0]])


def test_one_wild_value_does_not_flatten_the_rest():
    x = np.append(np.tile([0.0, 2.0], 200), 999_999)[:, None]
    assert encoded(x)[[0, 1, -1], 0] == pytest.approx([-1, 1, 6], abs=0.01)


def test_images_come_to_lie_between_0_and_1():
    images = np.array([[[0, 51], [102, 204]]], np.uint8)
    assert encoded(images).shape == (1, 2, 2, 1)
    assert encoded(images).ravel() == pytest.approx([0, 0.2, 0.4, 0.8])
    assert encoded(images / 204 * 2 - 1).ravel() == pytest.approx([0, 0.25, 0.5, 1])


def test_sparse_columns_are_scaled_and_wide_ones_projected():
    x = sparse.coo_matrix([[0, 4, 0], [-2, 1, 0]])
    assert encoded(x).tolist() == encoded(x, x.toarray()).tolist() == [[0, 1, 0], [-1, 0.25, 0]]
    wide = sparse.random(20, 50_000, 0.001, "csr", random_state=0)
    inputs, dense = encoded(wide), wide.toarray()
    assert inputs.shape == (20, 20)
    ratios = [
        np.linalg.norm(inputs[0] - inputs[i]) / np.linalg.norm(dense[0] - dense[i]) for i in (1, 2)
    ]
    assert ratios[0] == pytest.approx(ratios[1], rel=1e-3)


@pytest.mark.parametrize(
    ("x", "message"),
    [
        ([1.0, 2.0], "Expected 2D array"),
        ([[1.0, np.inf]], "infinity"),
        (np.zeros((2, 1, 1, 1, 1)), "X must be"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "several columns named 'a'"),
        (pd.DataFrame({"a": []}), "no rows"),
        (sparse.csr_array((2, limits.LIMITS["features"] + 1)), "limit is 2,000,000"),
    ],
)
def test_bad_inputs_are_refused(x, message):
    with pytest.raises(InputError, match=message):
        encoded(x)
