import importlib.util

import numpy as np
import pytest
import tensorflow_datasets as tfds
from numpy.testing import assert_array_equal

import cll_jax as cll
from cll_jax.datasets import load_dataset

DIGITS = load_dataset("digits")
ROWS = 200


class SmallDigits(tfds.core.GeneratorBasedBuilder):
    """Real digits, in a form that can be prepared without TensorFlow."""

    VERSION = tfds.core.Version("1.0.0")

    def _feature(self):
        return tfds.features.Tensor(shape=(8, 8, 1), dtype=np.uint8)

    def _info(self):
        features = {"pixels": self._feature(), "digit": tfds.features.ClassLabel(num_classes=10)}
        return tfds.core.DatasetInfo(
            builder=self,
            features=tfds.features.FeaturesDict(features),
            supervised_keys=("pixels", "digit"),
            disable_shuffling=True,
        )

    def _split_generators(self, dl_manager):
        return {split: self._generate_examples(split) for split in ("train", "test")}

    def _generate_examples(self, split):
        x, y = getattr(DIGITS, f"x_{split}"), getattr(DIGITS, f"y_{split}")
        for row in range(ROWS):
            yield row, {"pixels": x[row], "digit": y[row]}


class PngDigits(SmallDigits):
    """Encoding these images needs TensorFlow."""

    def _feature(self):
        return tfds.features.Image(shape=(8, 8, 1))


def prepare(builder, folder, file_format):
    config = tfds.download.DownloadConfig(try_download_gcs=False)
    builder(data_dir=folder, file_format=file_format).download_and_prepare(download_config=config)


def assert_reads_back(name, folder):
    data = load_dataset(f"tfds:{name}", folder)
    assert_array_equal(data.x_train, DIGITS.x_train[:ROWS])
    assert_array_equal(data.y_test, DIGITS.y_test[:ROWS])


@pytest.fixture
def without_tensorflow(monkeypatch):
    find = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util,
        "find_spec",
        lambda name, *rest: None if name == "tensorflow" else find(name, *rest),
    )


def test_a_prepared_set_needs_no_tensorflow(tmp_path, without_tensorflow):
    pytest.importorskip("array_record")
    prepare(SmallDigits, tmp_path, "array_record")
    assert_reads_back("small_digits", tmp_path)
    (run,) = cll.sweep(dataset="tfds:small_digits", data_dir=tmp_path, model="linear", epochs=1)
    assert run.dataset == "tfds:small_digits"


def test_the_missing_extra_and_an_unknown_name_are_explained(tmp_path, without_tensorflow):
    with pytest.raises(cll.InputError, match=r"needs TensorFlow.*\[tensorflow\]"):
        load_dataset("tfds:png_digits", tmp_path)
    with pytest.raises(cll.InputError, match="has no data set 'no_such_set'"):
        load_dataset("tfds:no_such_set", tmp_path)


@pytest.mark.extras
def test_tensorflow_prepares_a_set_that_is_then_read_without_it(tmp_path, spawn):
    pytest.importorskip("tensorflow")
    assert_reads_back("png_digits", tmp_path)
    script = """
from importlib.machinery import PathFinder
find = PathFinder.find_spec
PathFinder.find_spec = lambda name, *rest: None if name == "tensorflow" else find(name, *rest)
from cll_jax.datasets import load_dataset
print(load_dataset("tfds:png_digits", ".").x_train.sum())
"""
    process = spawn("-c", script)
    output, errors = process.communicate(timeout=300)
    assert output.split()[-1:] == [str(DIGITS.x_train[:ROWS].sum())], errors


@pytest.mark.extras
def test_tfrecords_are_read_with_tensorflow(tmp_path):
    pytest.importorskip("tensorflow")
    prepare(PngDigits, tmp_path, "tfrecord")
    assert_reads_back("png_digits", tmp_path)
