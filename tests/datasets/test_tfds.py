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
        features = {
            "pixels": self._feature(),
            "digit": tfds.features.ClassLabel(num_classes=10),
            "parity": tfds.features.ClassLabel(num_classes=2),
        }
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
            yield row, {"pixels": x[row], "digit": y[row], "parity": y[row] % 2}


class PngDigits(SmallDigits):
    """Encoding these images needs TensorFlow."""

    def _feature(self):
        return tfds.features.Image(shape=(8, 8, 1))


class AnySizeDigits(SmallDigits):
    def _feature(self):
        return tfds.features.Image(shape=(None, None, 1))

    def _split_generators(self, dl_manager):
        raise AssertionError("The download has begun.")


def prepare(builder, folder, file_format):
    config = tfds.download.DownloadConfig(try_download_gcs=False)
    builder(data_dir=folder, file_format=file_format).download_and_prepare(download_config=config)


def assert_reads_back(name, folder):
    data = load_dataset(f"tfds:{name}", folder)
    assert_array_equal(data.x_train, DIGITS.x_train[:ROWS])
    assert_array_equal(data.y_test, DIGITS.y_test[:ROWS])


def hide(monkeypatch, package):
    find = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util,
        "find_spec",
        lambda name, *rest: None if name == package else find(name, *rest),
    )


@pytest.fixture
def without_tensorflow(monkeypatch):
    hide(monkeypatch, "tensorflow")


@pytest.fixture(autouse=True)
def own_folders(monkeypatch, tmp_path):
    monkeypatch.setenv("CLL_JAX_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(tfds.core.constants, "DATA_DIR", str(tmp_path / "shared"))


def test_a_prepared_set_needs_no_tensorflow(tmp_path, without_tensorflow):
    pytest.importorskip("array_record")
    folder = tmp_path / "shared"
    prepare(SmallDigits, folder, "array_record")
    assert_reads_back("small_digits", folder)
    assert_reads_back("small_digits", None)  # It is tfds's own folder, too.
    name = "tfds:small_digits#parity"
    assert_array_equal(load_dataset(name).y_train, DIGITS.y_train[:ROWS] % 2)
    (run,) = cll.sweep(dataset=name, data_dir=folder, model="linear", epochs=1)
    assert run.dataset == name


def test_a_set_that_cannot_be_used_is_refused_before_the_download():
    with pytest.raises(cll.InputError, match="no fixed shape, so it was not downloaded"):
        load_dataset("tfds:any_size_digits")
    with pytest.raises(cll.InputError, match=r"no classes named 'pixels'.*digit, parity"):
        load_dataset("tfds:small_digits#pixels")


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
def test_without_array_record_a_set_is_prepared_as_tfrecords_in_the_cache(tmp_path, monkeypatch):
    pytest.importorskip("tensorflow")
    hide(monkeypatch, "array_record")
    assert_reads_back("png_digits", None)
    assert list(tmp_path.glob("cache/tfds/png_digits/*/*.tfrecord-*"))
    assert not (tmp_path / "shared").exists()
