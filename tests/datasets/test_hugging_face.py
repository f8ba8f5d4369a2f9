"""Objects of the real `datasets` library, made in memory."""

import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

import cll_jax as cll
from cll_jax.datasets import load_dataset

pytestmark = [pytest.mark.extras, pytest.mark.filterwarnings("error::cll_jax.InputWarning")]
PIXELS = np.random.default_rng(0).integers(0, 256, (10, 4, 5, 3), np.uint8)
Y = np.arange(10) % 2


@pytest.fixture
def hf():
    return pytest.importorskip("datasets")


def splits(hf, features=None, **columns):
    rows = hf.Dataset.from_dict(columns, features and hf.Features(features))
    return hf.DatasetDict(train=rows.select(range(8)), test=rows.select([9, 8]))


def test_the_manuals_example_learns(hf):
    page = (Path(__file__).parents[2] / "docs/guide/datasets.md").read_text("utf-8")
    exec(re.search(r"```py\n(.*?)```", page, re.DOTALL)[1], names := {})
    assert names["run"].test_accuracy > 0.7


def test_pictures_keep_their_bytes_and_other_classes_stay_out(hf):
    pictures = [Image.fromarray(each) for each in PIXELS]
    pictures[1], pictures[2] = pictures[1].convert("L"), pictures[2].quantize()
    features = {"img": hf.Image(), "fine": hf.ClassLabel(10), "coarse": hf.ClassLabel(2)}
    source = splits(hf, features, img=pictures, fine=range(10), coarse=Y)
    with pytest.raises(cll.InputError, match="'fine', 'coarse' holds the class"):
        load_dataset(source)
    with pytest.warns(cll.InputWarning, match="'fine' is not used"):
        data = load_dataset(source.rename_column("coarse", "label"))
    assert data.x_train.dtype == np.uint8
    assert_array_equal(data.x_train, [picture.convert("RGB") for picture in pictures[:8]])
    assert_array_equal(data.y_test, [1, 0])


def test_grey_pictures_and_arrays_of_bytes_are_the_same_data(hf):
    grey = PIXELS[..., 0]
    forms = {
        "pictures": (hf.Image(), list(map(Image.fromarray, grey))),
        "arrays": (hf.Array2D((4, 5), "uint8"), grey),
        "lists": (hf.List(hf.List(hf.Value("uint8"))), grey.tolist()),
    }
    arrays = {"x_train": grey[:8], "y_train": Y[:8], "x_test": grey[:7:-1], "y_test": Y[:7:-1]}
    for feature, x in forms.values():
        data = load_dataset(splits(hf, {"x": feature, "kind": hf.ClassLabel(2)}, x=x, kind=Y))
        assert data.fingerprint == load_dataset(arrays).fingerprint


def test_columns_lie_side_by_side_as_the_format_shows_them(hf):
    source = splits(hf, a=range(10), b=[[0.5, True]] * 10, id=range(10), label=["no", "yes"] * 5)
    data = load_dataset(source.with_format("pandas", ["a", "b", "label"]))
    assert_array_equal(data.x_test, [[9, 0.5, 1], [8, 0.5, 1]])
    assert_array_equal(data.y_test, [1, 0])


def test_secret_test_classes_give_way_to_validation_and_then_to_train(hf):
    source = splits(hf, x=range(10), label=Y)
    secret = hf.Dataset.from_dict({"x": [0], "label": [-1]})
    data = load_dataset({"train": source["train"], "test": secret, "validation": source["test"]})
    assert_array_equal(data.x_test, [[9], [8]])
    with pytest.warns(cll.InputWarning, match="a fifth of train"):
        data = load_dataset(source["train"])
    assert sorted([*data.x_train, *data.x_test]) == list(range(8)) and len(data.x_test) == 2


def test_what_cannot_be_read_is_refused(hf):
    sound = splits(hf, x=range(10), label=Y)
    sizes = [Image.new("L", (2, 2 + (row == 3))) for row in range(10)]
    for source, message in [
        (splits(hf, text=["a"] * 10, label=Y), "'text' does not hold numbers"),
        (splits(hf, x=[[1], [1, 2]] * 5, label=Y), "'x' does not hold numbers of one shape"),
        (splits(hf, x=[1, None] * 5, label=Y), "row 1 of x_train is not finite"),
        (splits(hf, x=range(10), label=["a", None, "b", "b", "a"] * 2), "row 1 .* no class"),
        (splits(hf, x=sizes, label=Y), "Row 3 of the column 'x' has another size"),
        (splits(hf, label=Y), "no column of inputs"),
        ({"test": sound["test"]}, "needs a split named train"),
        (sound["train"].to_iterable_dataset(), "streaming"),
        (sound.with_transform(dict), "transform is not applied"),
    ]:
        with pytest.raises(cll.InputError, match=message):
            load_dataset(source)


def test_the_classifier_takes_a_data_set_as_a_table(hf):
    rows = hf.Dataset.from_dict({"size": [0.0, 0.1, 0.9, 1.0] * 10})
    classifier = cll.ComplementaryClassifier(method="forward", learning_rate=0.1)
    classifier.fit(rows, ["large", "large", "small", "small"] * 10)
    assert classifier.predict(rows.select([0, 3])).tolist() == ["small", "large"]
