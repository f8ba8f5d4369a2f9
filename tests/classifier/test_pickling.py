import copy
import enum
import io
import pickle
from pathlib import Path

import flax.linen as nn
import jax
import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError

import cll_jax
from cll_jax import ComplementaryClassifier, InputError

TABLE_MODEL = Path(__file__).parents[1] / "released" / "99fee89" / "penguins.cll"
NEW_PENGUINS = Path(__file__).parents[2] / "examples" / "new_penguins.csv"


class Animal(enum.Enum):
    CAT, DOG, EEL, FOX = range(4)


class OwnNetwork(nn.Module):
    @nn.compact
    def __call__(self, x):
        return nn.Dense(4)(x)


def own_method(logits):
    return jax.nn.softmax(logits)


def own_loss(logits):
    return -jax.nn.log_softmax(logits)


class Subclass(ComplementaryClassifier):
    def __init__(self, note):
        super().__init__(weight_decay=0.003, folds=3, epochs=30)
        self.note = note


def through_pickle(clf):
    """Also asserts that the pickle names no module inside the library."""

    class PublicOnly(pickle.Unpickler):
        def find_class(self, module, name):
            assert not module.startswith("cll_jax"), f"{module}.{name}"
            return super().find_class(module, name)

    return PublicOnly(io.BytesIO(pickle.dumps(clf))).load()


def through_joblib(clf):
    joblib.dump(clf, file := io.BytesIO())
    return joblib.load(io.BytesIO(file.getvalue()))


@pytest.fixture(autouse=True)
def importable(request, monkeypatch):
    """Pickle imports the package of the classes above, which pytest does not register."""
    monkeypatch.syspath_prepend(request.config.rootpath)


@pytest.mark.parametrize("duplicate", [through_pickle, through_joblib, copy.deepcopy, copy.copy])
def test_a_duplicate_is_the_same_model(fitted, data, duplicate):
    table_model = cll_jax.load(TABLE_MODEL)
    for clf, x in ((fitted, data[2]), (table_model, pd.read_csv(NEW_PENGUINS))):
        again = duplicate(clf)
        assert type(again) is ComplementaryClassifier and vars(again).keys() == vars(clf).keys()
        assert np.array_equal(again.predict_proba(x), clf.predict_proba(x))
        assert (again.report_, again.columns_) == (clf.report_, clf.columns_)
        assert again.get_params() == clf.get_params()


@pytest.mark.parametrize("model", [None, cll_jax.models.MLP, cll_jax.models.MLP(3, hidden=7)])
def test_an_unfitted_estimator_keeps_its_parameters(model):
    clf = ComplementaryClassifier({"a", "b"}, model=model, transition=Path("t.csv"), folds="bad")
    again = through_pickle(clf)
    assert again.get_params() == clf.get_params()
    with pytest.raises(NotFittedError):
        again.predict([[0]])


@pytest.mark.parametrize("code", [{"method": own_method}, {"method": "forward", "loss": own_loss}])
def test_users_code_and_classes_survive_even_when_the_parameters_have_changed(data, code):
    x, not_y, x_test, _ = data
    clf = ComplementaryClassifier(list(Animal), model=OwnNetwork(), epochs=1, folds=2, **code)
    clf.fit(x, [Animal(label) for label in not_y]).set_params(model="mlp", classes=None)
    again = through_pickle(clf)
    assert again.get_params() == clf.get_params()
    assert np.array_equal(again.predict_proba(x_test), clf.predict_proba(x_test))
    assert again.classes_.tolist() == list(Animal)
    assert again.report_ == clf.report_ and again.report_.suspects


def test_a_subclass_keeps_its_type_and_attributes(data):
    clf = Subclass("mine").fit(*data[:2])
    again = through_pickle(clf)
    assert (type(again), again.note) == (Subclass, "mine")
    assert np.array_equal(again.predict_proba(data[2]), clf.predict_proba(data[2]))


def test_a_damaged_pickle_is_refused_by_the_model_files_checksum(fitted):
    damaged = pickle.dumps(fitted).replace(b'"written_by"', b'"written_be"')
    with pytest.raises(InputError, match="The pickled model is damaged"):
        pickle.loads(damaged)
