import numpy as np
import pytest

from cll_jax import ComplementaryClassifier


@pytest.fixture(scope="session")
def data(blobs):
    """Inputs with one uniform complementary label each, and test inputs with their classes."""
    y = blobs["y_train"]
    not_y = (y + np.random.default_rng(1).integers(1, 4, len(y))) % 4
    return blobs["x_train"], not_y, blobs["x_test"], blobs["y_test"]


@pytest.fixture(scope="session")
def fitted(data):
    """The default learner with its default network, which tests must leave as it is."""
    return ComplementaryClassifier().fit(data[0], np.array(["cat", "dog", "eel", "fox"])[data[1]])
