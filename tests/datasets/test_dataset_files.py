import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cll_jax as cll
from cll_jax.datasets import dataset, load_dataset
from cll_jax.datasets.label_files import LabelTable


def test_a_large_uncompressed_file_is_mapped_and_streams(tmp_path, blobs, monkeypatch):
    monkeypatch.setattr(dataset, "MAP_ABOVE_BYTES", 5000)
    np.savez(tmp_path / "big.npz", **blobs)
    assert isinstance(dataset.read_npz(tmp_path / "big.npz")["x_train"], np.memmap)
    settings = {"model": "linear", "epochs": 3}
    (mapped,) = cll.sweep(dataset=tmp_path / "big.npz", memory_gb=4e-5, **settings)
    (loaded,) = cll.sweep(dataset=blobs, **settings)
    assert_allclose(mapped.history["train_loss"], loaded.history["train_loss"], rtol=1e-5)


def test_big_endian_inputs_get_the_machines_order(blobs):
    data = load_dataset(blobs | {"x_train": blobs["x_train"].astype(">f4")})
    assert data.fingerprint == load_dataset(blobs).fingerprint


def test_classes_may_be_names_and_tables_are_standardised():
    x = np.array([[1, 7], [5, 7]], np.uint8)
    data = load_dataset(
        {"x_train": x, "y_train": ["eel", "cat"], "x_test": x, "y_test": ["cat"] * 2}
    )
    assert (data.y_train.tolist(), data.y_test.tolist()) == ([1, 0], [0, 0])
    assert_allclose(data.scaling, [[3, 7], [0.5, 1]])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y_test": None}, "lacks y_test"),
        ({"y_train": np.zeros(600), "y_test": np.zeros(200)}, "at least 2 classes"),
        ({"y_train": -np.arange(600)}, "row 1 of y_train is -1"),
        ({"y_test": np.full(200, 9)}, "which y_train lacks"),
        ({"y_train": np.arange(5)}, "each of 600 rows"),
        ({"x_test": np.full((200, 8), np.nan)}, "row 0 of x_test is not finite"),
        ({"x_test": np.zeros((200, 3))}, "test examples"),
        ({"x_train": np.array([None] * 600)}, "Python objects"),
    ],
)
def test_a_bad_npz_is_refused(tmp_path, blobs, change, message):
    arrays = {name: array for name, array in (blobs | change).items() if array is not None}
    np.savez(tmp_path / "bad.npz", **arrays)
    with pytest.raises(cll.InputError, match=message):
        load_dataset(str(tmp_path / "bad.npz"))


def read_labels(source, num_classes, per_row):
    return LabelTable.read(source, "labels_file", num_classes).counts(per_row)


def test_labels_in_text_may_be_ragged_and_repeat(tmp_path):
    (tmp_path / "labels.csv").write_text("first,second\n2,2\n0,\n-1,-1\n1,0\n")
    counts = read_labels(str(tmp_path / "labels.csv"), 3, 2)
    assert_array_equal(counts, [[0, 0, 2], [1, 0, 0], [0, 0, 0], [1, 1, 0]])
    with pytest.raises(cll.InputError, match="Row 0 has label 2"):
        read_labels(str(tmp_path / "labels.csv"), 2, 1)


@pytest.mark.parametrize(
    "labels",
    [np.array([[2, 1], [0, -1], [-1, -1]]), [[2, 1], [0], []], [(2, 1), 0, None]],
)
def test_labels_may_be_an_array_or_ragged_lists(labels):
    assert_array_equal(read_labels(labels, 3, 2), [[0, 1, 1], [1, 0, 0], [0, 0, 0]])


def test_the_first_column_of_labels_can_be_asked_for(tmp_path):
    np.savez(tmp_path / "nine.npz", labels=[0, 1], cl_labels=[[1] + [2] * 8, [2] + [0] * 8])
    assert_array_equal(read_labels(tmp_path / "nine.npz", 3, 1), [[0, 1, 0], [0, 0, 1]])


@pytest.mark.parametrize("labels", [["cat", "dog"], np.zeros((2, 2, 2)), [], [[[0]]]])
def test_an_array_that_is_not_of_class_numbers_is_refused(labels):
    with pytest.raises(cll.InputError, match="class numbers"):
        read_labels(labels, 3, 1)


def test_labels_may_be_a_mask_in_any_form(tmp_path):
    mask = np.array([[0, 1, 1], [1, 0, 0], [0, 0, 0]], bool)
    np.savetxt(tmp_path / "mask.csv", mask, "%d", ",", header="cat,dog,fox", comments="")
    np.savez(tmp_path / "sets.npz", x=np.zeros(3), candidates=~mask, y_true=[0, 1, 2])
    for source in (mask, mask.tolist(), 1.0 * mask, tmp_path / "mask.csv", tmp_path / "sets.npz"):
        assert_array_equal(read_labels(source, 3, 1), mask)
    # With two classes, 0 and 1 are class numbers, and only booleans are a mask.
    assert_array_equal(read_labels([[1, 1], [0, 1]], 2, 2), [[0, 2], [1, 1]])
    assert_array_equal(read_labels([[True, False]], 2, 1), [[1, 0]])


@pytest.mark.parametrize(
    "text",
    [
        ",0,1\n0,True,False\n1,False,True\n2,True,True\n",
        "cat;dog\r\nTRUE;FALSE\r\nFALSE;TRUE\r\nTRUE;TRUE\r\n",
        "true false\nfalse true\ntrue true",
    ],
)
def test_a_mask_may_be_saved_as_true_and_false(tmp_path, text):
    (path := tmp_path / "mask.csv").write_text(text)
    assert_array_equal(read_labels(path, 2, 1), [[1, 0], [0, 1], [1, 1]])
    path.write_text("a,b\ntrue,false\nmaybe,true\nfalse,true\n")
    with pytest.raises(cll.InputError, match="true and false, but its row 1 is not"):
        read_labels(path, 2, 1)


@pytest.mark.parametrize(
    ("labels", "per_row", "message"),
    [
        (np.eye(4) > 0, 1, "mask with 4 columns, but needs one for each of the 3"),
        (np.eye(3)[:, :2], 1, "mask with 2 columns"),
        ([[0, 1, 1], [1, None, 0]], 1, "row 1 has an empty cell"),
        (np.eye(3) > 0, 2, "leave out labels_per_example"),
        (np.eye(3) > 1, 1, "holds no labels"),
        ("CIFAR-10_human.pt", 1, "is a pickle"),
    ],
)
def test_a_mask_that_cannot_be_used_is_refused(labels, per_row, message):
    with pytest.raises(cll.InputError, match=message):
        read_labels(labels, 3, per_row)


def test_real_labels(real_data):
    path = real_data("cl_labels/aclcifar10_vlm.npz")
    counts = read_labels(str(path), 10, 9)
    wrong = counts[range(50_000), np.load(path)["ord_labels"]].sum() / counts.sum()
    assert wrong == pytest.approx(0.00229, abs=1e-5)
