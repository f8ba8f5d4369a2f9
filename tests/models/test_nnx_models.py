"""NNX models, against NNX's own way of calling them."""

import functools
import pickle

import jax
import numpy as np
import pytest
from flax import nnx
from numpy.testing import assert_allclose, assert_array_equal

import cll_jax as cll
from cll_jax.models import build_model
from cll_jax.models.adapter import Network
from cll_jax.sweeps.plan import Plan


class Net(nnx.Module):
    def __init__(self, num_classes, input_shape, *, rngs, rate=0.3):
        self.layers = nnx.Sequential(
            nnx.Linear(input_shape[0], 16, rngs=rngs),
            nnx.BatchNorm(16, momentum=0.9, rngs=rngs),
            nnx.Dropout(rate, rngs=rngs),
        )
        self.head = nnx.Linear(16, num_classes, rngs=rngs)
        self.shift = jax.numpy.full((1, 1), 5.0)  # It is a plain array, and no variable.

    def __call__(self, x):
        hidden = nnx.relu(self.layers(x + self.shift))
        self.seen = nnx.Intermediate(hidden)
        return self.head(hidden)


def instance(seed=0, **options):
    return Net(4, (8,), rngs=nnx.Rngs(seed), **options)


def test_a_training_call_gives_what_nnx_gives_and_leaves_the_instance_alone(blobs):
    model, x, key = instance(rate=0.0), blobs["x_train"][:32], jax.random.key(0)
    network = Network(build_model(model, 4))
    logits, collections = jax.jit(network.train)(*network.init(key, x), x, key)
    assert not model.layers.layers[1].mean[...].any()
    assert_allclose(logits, model(x), atol=1e-4)
    statistics = collections["state"]["layers"]["layers"][1]
    assert_allclose(statistics["mean"], model.layers.layers[1].mean[...], atol=1e-5)


def test_dropout_follows_the_key_and_is_off_in_prediction(blobs):
    network, x = Network(build_model(Net, 4)), blobs["x_train"][:32]
    variables = jax.jit(network.init)(jax.random.key(0), x)
    first, again, other = (
        jax.jit(network.train)(*variables, x, jax.random.key(seed))[0] for seed in (1, 1, 2)
    )
    assert_array_equal(first, again)
    assert np.abs(first - other).max() > 0.1
    model = instance()
    nnx.update(model, variables[0], variables[1]["state"])
    model.eval()
    assert_allclose(jax.jit(network.predict)(*variables, x), model(x), atol=1e-4)


def test_a_class_starts_each_seed_anew_and_its_weights_go_back_into_nnx(blobs):
    runs = cll.sweep(dataset=blobs, model=Net, seed=[0, 1], epochs=30, batch_size=64)
    assert np.abs(runs[0].params["head"]["kernel"] - runs[1].params["head"]["kernel"]).max() > 0.3
    model = instance()
    nnx.update(model, runs[0].params, runs[0].variables["state"])
    model.eval()
    assert runs[0].test_accuracy > 0.9
    scaled = runs[0]._spec.kind.inputs(blobs["x_test"])[np.arange(200)]
    assert_array_equal(model(scaled).argmax(1), runs[0].predict(blobs["x_test"]))


def test_an_interrupted_run_resumes_with_its_statistics(blobs, tmp_path):
    settings = {"dataset": blobs, "model": Net, "epochs": 4}

    def stop(share, text):
        if share > 0.4:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cll.sweep(**settings, out=tmp_path, checkpoint_seconds=0, progress=stop)
    trained = []
    (resumed,) = cll.sweep(**settings, out=tmp_path, progress=lambda *told: trained.append(told))
    (unbroken,) = cll.sweep(**settings)
    assert len(trained) == 3
    jax.tree.map(assert_array_equal, resumed.variables, unbroken.variables)


def test_a_sweep_knows_an_instance_by_its_weights(blobs):
    def ids(*models):
        return list(Plan([{"dataset": blobs, "model": models}]).specs)

    three = ids(instance(), instance(1), instance(rate=0.1))
    assert len(three) == 3 and ids(instance()) == three[:1]


def test_instances_are_equal_only_with_the_same_weights_and_layers():
    networks = [Network(build_model(m, 4)) for m in (instance(), instance(1), instance(rate=0.1))]
    assert [Network(build_model(instance(), 4)) == other for other in networks] == [1, 0, 0]


@pytest.mark.parametrize(("method", "make"), [("auto", lambda: Net), ("forward", instance)])
def test_the_estimator_fits_saves_and_pickles_one(
    method, make, blobs, tmp_path, monkeypatch, request
):
    monkeypatch.syspath_prepend(request.config.rootpath)
    x, y = blobs["x_train"], blobs["y_train"]
    not_y = (y + np.random.default_rng(0).integers(1, 4, len(y))) % 4
    clf = cll.ComplementaryClassifier(
        method=method, model=make(), folds=2, epochs=40, learning_rate=0.02
    )
    expected = clf.fit(x, not_y).predict_proba(blobs["x_test"])
    assert np.mean(expected.argmax(1) == blobs["y_test"]) > 0.9
    clf.save(tmp_path / "m.cll")
    pickled = pickle.dumps(clf)
    assert b"cll_jax.models" not in pickled
    for again in (cll.load(tmp_path / "m.cll", model=instance(7)), pickle.loads(pickled)):
        assert_array_equal(again.predict_proba(blobs["x_test"]), expected)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (nnx.Linear, "missing a required argument: 'out_features'"),
        (functools.partial(nnx.Linear, 5), r"fails on a batch of shape \(256, 8\)"),
    ],
)
def test_an_unfit_one_is_refused(blobs, model, message):
    with pytest.raises(cll.InputError, match=message):
        cll.sweep(dataset=blobs, model=model)
