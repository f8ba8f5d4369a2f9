import jax
import pytest

from cll_jax import ComplementaryClassifier, InputError
from cll_jax.classifier import estimator
from cll_jax.training.predictor import Predictor


def failing(message):
    def fail(*arguments):
        raise jax.errors.JaxRuntimeError(message)

    return fail


def test_a_device_without_memory_is_worded(fitted, data, monkeypatch):
    x, not_y = data[0], fitted.classes_[data[1]]
    exhausted = failing("RESOURCE_EXHAUSTED: Out of memory allocating 8 bytes.\nBuffers: ...")
    monkeypatch.setattr(estimator, "learn", exhausted)
    monkeypatch.setattr(Predictor, "log_probabilities", exhausted)
    for call in (ComplementaryClassifier().fit, fitted.predict, fitted.evaluate):
        with pytest.raises(InputError, match="The device ran out of memory"):
            call(x, not_y)
    monkeypatch.setattr(estimator, "learn", failing("INTERNAL: something else"))
    with pytest.raises(jax.errors.JaxRuntimeError):
        ComplementaryClassifier().fit(x, not_y)
