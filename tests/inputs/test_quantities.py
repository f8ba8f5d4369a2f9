"""Codes, outliers and long tails, in a table and in an array."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest

from cll_jax import InputError
from cll_jax._base.notices import InputWarning
from cll_jax.inputs.column_kinds import ColumnKinds
from cll_jax.inputs.columns import fit_quantity
from cll_jax.inputs.preprocessing import fit_preprocessor
from cll_jax.inputs.stored import describe_preprocessor, rebuild_preprocessor

pytestmark = pytest.mark.filterwarnings("error")

ROWS = 2000
NORMAL, OTHER = np.random.default_rng(0).normal(size=(2, ROWS))
PERCENT = np.random.default_rng(1).integers(101, size=ROWS).astype(float)
ORDINARY = {
    "normal": NORMAL,
    "percent": PERCENT,
    "yes or no": 1.0 * (NORMAL > 1),
    "signs": np.sign(NORMAL.round()),
    "scores": PERCENT % 5 + 1,
    "mostly zero": np.where(OTHER > 1, np.exp(NORMAL), 0),
    "log-normal": np.exp(2 * NORMAL),
}


def spoilt(values, share, replacements):
    """The first cells are replaced, by each replacement in turn."""
    count = round(share * len(values))
    return np.concatenate([np.resize(replacements, count), values[count:]])


def found(values):
    return fit_quantity("x", np.sort(values), at_face_value=False)[0]


@pytest.fixture(params=["table", "array"])
def form(request):
    if request.param == "table":
        return lambda values: pd.DataFrame({0: values})
    return lambda values: np.asarray(values)[:, None]


def fitted(x, **kinds):
    with warnings.catch_warnings(action="ignore", category=InputWarning):
        return fit_preprocessor(x, ColumnKinds(**kinds))[0]


def inputs(preprocessor, x):
    return preprocessor.transform(x)[np.arange(len(x))]


@pytest.mark.parametrize("share", [0.001, 0.02, 0.4])
@pytest.mark.parametrize("name", ORDINARY)
def test_codes_are_found_in_any_column(name, share):
    for codes in [(-999,), (999_999,), (-9999, 999_999), (-999, -998), (2**31 - 1,)]:
        assert found(spoilt(ORDINARY[name], share, codes)).codes == codes


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        (spoilt(50_000 + 9000 * NORMAL, 0.001, -1), (-1,)),
        (spoilt(PERCENT, 0.1, -1), (-1,)),
        (spoilt(PERCENT, 0.3, [-9, -8, -1, 999]), (-9, -8, -1, 999)),
        (spoilt(PERCENT % 5 + 1, 0.05, 99), (99,)),
        (spoilt(PERCENT, 0.05, 123_456), (123_456,)),
        (spoilt(spoilt(PERCENT, 0.06, 1e5 * OTHER), 0.02, -999), (-999,)),
    ],
)
def test_less_obvious_codes_are_found(values, codes):
    assert found(values).codes == codes


@pytest.mark.parametrize(
    "values",
    [
        *ORDINARY.values(),
        np.minimum(800 + 200 * NORMAL, 999).round(),
        np.minimum(np.exp(5 + NORMAL), 999).round(),
        spoilt(np.exp(4 + 1.5 * NORMAL).round(), 0.05, 999),
        spoilt(1000 + NORMAL, 0.05, 0),
        spoilt(PERCENT, 0.05, 9990 + np.arange(20)),
        (25 + 8 * NORMAL).round(),
        PERCENT - 3,
        np.resize([9.0, 19, 99], ROWS),
        np.resize([0.0, 999], ROWS),
        np.exp(6 * NORMAL),
    ],
)
def test_caps_zeros_clusters_and_tails_are_real(values):
    column = found(values)
    assert (column.codes, column.fences) == ((), ())


def test_a_code_is_read_as_a_gap_is(form):
    coded = form(spoilt(PERCENT, 0.1, [-999, 9999]))
    with pytest.warns(InputWarning, match="-999 in column '0'; 9999 in column '0'") as caught:
        preprocessor, _ = fit_preprocessor(coded)
    assert len(caught) == 1
    real = PERCENT[200:]
    expected = np.column_stack([(real - real.mean()) / real.std(), 0 * real])
    assert np.allclose(inputs(preprocessor, coded)[200:], expected, atol=0.01)
    assert inputs(preprocessor, form([-999, 9999, np.nan])).tolist() == [[0, 1]] * 3


def test_a_code_is_still_itself_in_float32(form):
    preprocessor = fitted(form(spoilt(NORMAL, 0.1, -999.9)))
    assert inputs(preprocessor, form(np.float32([-999.9]))).tolist() == [[0, 1]]


def test_a_new_code_is_missing_with_a_warning_but_a_large_value_is_not(form):
    preprocessor = fitted(form(NORMAL))
    with pytest.warns(InputWarning, match="new to the model: -999 in column '0'"):
        assert inputs(preprocessor, form([-999, 99, 1234])).tolist() == [[0], [6], [6]]


def test_numbers_overrules_codes_without_flattening_the_column(form):
    x = form(spoilt(PERCENT, 0.05, -999))
    preprocessor, _ = fit_preprocessor(x, ColumnKinds(numbers=0))
    (read,) = inputs(preprocessor, form([-9999, -999, 0, 100])).T
    assert (np.diff(read) > 0).all() and read[3] - read[2] > 3


def test_an_array_has_only_positions_in_numbers():
    with pytest.raises(InputError, match=r"'age', '3' in numbers.*0 to 2"):
        fit_preprocessor(np.eye(3), ColumnKinds(numbers=["age", 3]))


def test_a_module_of_ones_own_keeps_its_width():
    x = spoilt(PERCENT, 0.05, -999)[:, None]
    assert fit_preprocessor(x, may_project=False)[1].shape == x.shape


@pytest.mark.parametrize("share", [0.02, 0.05])
@pytest.mark.parametrize("size", [1e5, 1e12, 1e40])
def test_wild_values_get_an_input_of_their_own_and_keep_their_order(form, share, size):
    count = round(share * ROWS)
    values = spoilt(NORMAL, share, size * OTHER)
    usual, wild = inputs(fitted(form(values)), form(values)).T
    assert np.allclose(usual[count:], NORMAL[count:], atol=0.1) and not wild[count:].any()
    assert not usual[:count].any()
    assert (np.diff(wild[np.argsort(values[:count])]) >= 0).all()
    assert len(np.unique(wild)) > 0.9 * count


@pytest.mark.parametrize(
    "values",
    [
        np.exp(2 * NORMAL),
        np.exp(4 * NORMAL),
        -np.exp(2 * NORMAL),
        1e9 + np.exp(2 * NORMAL),
        NORMAL / OTHER,
        ORDINARY["mostly zero"],
        spoilt(NORMAL, 0.002, [2e6, 2e9, -3e29, 2e12]),
        spoilt(NORMAL, 0.3, 1e6 + OTHER),
    ],
)
def test_tails_keep_their_order_and_flatten_nothing(form, values):
    (read,) = inputs(fitted(form(values)), form(np.unique(values))).T
    assert (np.diff(read) >= 0).all() and np.abs(read).max() <= 6
    assert len(np.unique(read)) > 0.99 * len(read)
    assert read[len(read) // 2] - read[len(read) // 20] > 0.1


def test_a_log_normal_column_becomes_its_logarithm(form):
    x = form(np.exp(2 * NORMAL))
    assert np.corrcoef(inputs(fitted(x), x)[:, 0], NORMAL)[0, 1] > 0.99


def test_the_notes_say_what_was_found_and_done():
    table = pd.DataFrame(
        {
            "plain": PERCENT,
            "coded": spoilt(PERCENT, 0.03, [-999, 9999, np.nan]),
            "wild": spoilt(PERCENT, 0.02, 1e6 * OTHER),
            "one": spoilt(PERCENT, 0.0005, 4321),
            "log": np.exp(2 * NORMAL),
            "tail": -np.exp(NORMAL),
        }
    )
    notes = [column.note for column in fitted(table).columns]
    assert notes[:2] == [
        "0 to 100",
        "0 to 100, 20 missing; -999 and 9999 read as missing in 40 cells",
    ]
    assert [note.split("; ")[1] for note in notes[2:]] == [
        "40 wild outliers set apart",
        "1 outlier pulled in",
        "a long tail, read on a log scale",
        "a long tail, read as ranks",
    ]


def test_all_of_it_is_stored_and_an_older_file_has_none_of_it(form):
    x = form(spoilt(spoilt(np.exp(NORMAL), 0.06, 1e7 * OTHER), 0.02, -999))
    preprocessor = fitted(x)
    description, arrays = describe_preprocessor(preprocessor)
    description = json.loads(json.dumps(description, allow_nan=False))
    again = inputs(rebuild_preprocessor(description, arrays), x)
    assert again.shape == (ROWS, 3) and np.array_equal(again, inputs(preprocessor, x))

    (column,) = description.get("columns") or description["awkward"]
    column["knots"].reverse()
    with pytest.raises(ValueError, match="out of order"):
        rebuild_preprocessor(description, arrays)

    column = {"name": "0", "kind": "number", "note": "", "centre": 1.0, "spread": 2.0}
    arrays = {"centre": np.array([1.0]), "spread": np.array([2.0])}
    for old in ({"kind": "table", "columns": [column]}, {"kind": "array", "shape": [1]}):
        assert inputs(rebuild_preprocessor(old, arrays), form([-999, 5])).tolist() == [[-6], [2]]


@pytest.mark.parametrize("seed", range(10))
def test_any_numbers_give_finite_inputs_that_do_not_depend_on_other_rows(form, seed):
    generator = np.random.default_rng(seed)
    pool = [0, 1, -1, 99, -999, 1e-300, 1e308, -3e298, np.nan, *NORMAL[: 5 * seed]]
    x = form(
        np.append(generator.choice(pool, 60, p=generator.dirichlet([0.2] * len(pool))), [2, 3])
    )
    preprocessor = fitted(x)
    read = inputs(preprocessor, x)
    assert np.abs(read).max() <= 6
    assert np.array_equal(inputs(preprocessor, x[:3]), read[:3])
    json.dumps(describe_preprocessor(preprocessor)[0], allow_nan=False)
