import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from cll_jax import InputError
from cll_jax._base import limits
from cll_jax.datasets import load_dataset
from cll_jax.inputs.preprocessing import as_inputs, fit_preprocessor
from cll_jax.inputs.stored import rebuild_preprocessor


def encoded(train, new=None):
    preprocessor, _ = fit_preprocessor(as_inputs(train))
    rows = preprocessor.transform(as_inputs(train if new is None else new))
    return rows[np.arange(len(rows))]


def test_a_matrix_is_standardised_whatever_its_scale():
    x = np.array([[1, 1e300, 5], [3, 3e300, 5], [np.nan, np.nan, np.nan]])
    assert np.allclose(encoded(x), [[-1, -1, 0], [1, 1, 0], [0, 0, 0]])


def test_one_wild_value_does_not_flatten_the_rest():
    x = np.append(np.tile([0.0, 2.0], 200), 987_654)[:, None]
    assert encoded(x)[[0, 1, -1], 0] == pytest.approx([-1, 1, 1.93], abs=0.01)


def test_images_come_to_lie_between_0_and_1():
    images = np.array([[[0, 51], [102, 204]]], np.uint8)
    assert encoded(images).shape == (1, 2, 2, 1)
    assert encoded(images).ravel() == pytest.approx([0, 0.2, 0.4, 0.8])
    assert encoded(images / 204 * 2 - 1).ravel() == pytest.approx([0, 0.25, 0.5, 1])


@pytest.mark.parametrize("brightest", [1, 16, 17, 255])
def test_bytes_are_divided_by_255_whatever_they_hold(brightest):
    images = np.array([[[0, brightest]], [[1, 0]]], np.uint8)
    expected = images[..., None] / 255
    assert np.allclose(encoded(images), expected)
    data = load_dataset({"x_train": images, "y_train": [0, 1], "x_test": images, "y_test": [0, 1]})
    shift, scale = data.scaling
    assert np.allclose((data.x_train - shift) * scale, expected)
    assert np.allclose(data.rows(data.x_train)[[0, 1]], expected)


def test_images_on_another_scale_than_in_training_are_refused():
    images = np.array([[[0, 255]], [[51, 0]]], np.uint8)
    for train, new in ((images, images / 255), (images / 255, images)):
        with pytest.raises(InputError, match="Give both on one scale"):
            encoded(train, new)
        with pytest.raises(InputError, match="brightest pixel of x_test"):
            load_dataset({"x_train": train, "y_train": [0, 1], "x_test": new, "y_test": [0, 1]})
    with warnings.catch_warnings(action="error"):
        assert np.array_equal(encoded(images, images.astype(float)), encoded(images))
        assert encoded(images, images // 255).max() == pytest.approx(1 / 255)


def test_a_stored_model_keeps_its_own_pixel_scale():
    arrays = {"centre": np.array(0.0), "spread": np.array(16.0)}
    stored = rebuild_preprocessor({"kind": "array", "shape": [1, 2, 1]}, arrays)
    assert stored.transform(as_inputs(np.uint8([[[4, 16]]])))[0].ravel().tolist() == [0.25, 1]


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
