"""A user's whole `Method`, in sweeps, in the estimator and from the command line."""

import json
import pickle
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cll_jax as cll
from cll_jax.sweeps.plan import Plan

TRACES = []


def revealing(logits, labels, weights, context):
    """Its value shows all that it was given, and only its own parameter has a gradient."""
    TRACES.append(logits.shape)
    told = context.assumptions.t_hat[0, 1] + context.hyperparameters["tau"] * context.epoch
    return told + (-labels).sum(1).mean() + (context.params - context.hyperparameters["gamma"]) ** 2


def at_zero(assumptions):
    return jnp.zeros(())


def reversed_scl(logits, labels, weights, context):
    per_label = cll.baselines.scl_nl(-logits + context.params["bias"][None])
    return cll.label_mean(per_label, labels, weights=weights)


def no_bias(assumptions):
    return {"bias": jnp.zeros(len(assumptions.t_hat))}


def reverse(logits, context):
    return context.hyperparameters["sharpness"] * (context.params["bias"][None] - logits)


REVEALING = cll.Method("revealing", revealing, init=at_zero, hyperparameters={"tau": 0, "gamma": 2})
REVERSED = cll.Method(
    "reversed", reversed_scl, init=no_bias, decode=reverse, hyperparameters={"sharpness": 1}
)


def test_it_sees_everything_and_new_values_compile_nothing(blobs):
    common = {"dataset": blobs, "model": "linear", "epochs": 3, "batch_size": 540}
    common |= {"method": REVEALING, "optimizer": "sgd", "learning_rate": 0.25}
    results = cll.sweep(**common, hyperparameters={"tau": [10, 20]})
    for run, tau in zip(results, (10, 20), strict=True):
        # Each epoch is one step, which halves the parameter's distance from 2.
        expected = 1 / 3 + tau * np.arange(3) - 1 + np.array([4, 1, 0.25])
        assert_allclose(run.history["train_loss"], expected, rtol=1e-5)
        assert run.method_params == pytest.approx(1.75)
    frame = results.to_frame()
    assert frame[["tau", "method_gamma"]].values.tolist() == [[10, 2], [20, 2]]
    assert frame["gamma"].isna().all()
    traces = len(TRACES)
    again = cll.sweep(**common, hyperparameters={"gamma": np.array([4, 8])})
    assert [run.method_params for run in again] == pytest.approx([3.5, 7])
    assert len(TRACES) == traces


def test_other_methods_run_once_and_a_default_is_the_same_run(blobs):
    def ids(**settings):
        return list(Plan([{"dataset": blobs, **settings}]).specs)

    mixed = ids(method=["scl_nl", REVEALING], hyperparameters="tau=0,1,gamma=2,3")
    assert len(mixed) == 5
    assert mixed[:2] == ids(method="scl_nl") + ids(method=REVEALING)
    changed = cll.Method("reversed", reversed_scl, init=no_bias, hyperparameters={"sharpness": 1})
    assert ids(method=changed) != ids(method=REVERSED)


def test_the_command_sweeps_them_into_columns(cli):
    Path("own_method.py").write_text(f"from {__name__} import REVERSED\n")
    flags = ["--method=own_method:REVERSED", "--hyperparameters=sharpness=1,-1", "--model=linear"]
    status, output, errors = cli("run", *flags, "--epochs=8", "--learning_rate=0.05", "--out=o")
    assert status == 0, errors
    right, wrong = json.loads(Path("o/results.json").read_text())["runs"]
    assert (right["sharpness"], wrong["sharpness"]) == (1, -1) and "sharpness" in output
    assert right["test_accuracy"] > 0.4 > 0.1 > wrong["test_accuracy"]


def test_the_estimator_keeps_its_decode(blobs, tmp_path, monkeypatch, request):
    monkeypatch.syspath_prepend(request.config.rootpath)
    x, y, x_test = blobs["x_train"], blobs["y_train"], blobs["x_test"]
    not_y = (y + np.random.default_rng(0).integers(1, 4, len(y))) % 4
    clf = cll.ComplementaryClassifier(
        method=REVERSED, hyperparameters={"sharpness": 3}, model="linear", folds=2, epochs=100
    )
    expected = clf.fit(x, not_y).predict_proba(x_test)
    assert np.mean(expected.argmax(1) == blobs["y_test"]) > 0.9
    clf.save(path := tmp_path / "m.cll")
    pickled = pickle.dumps(clf)
    assert b"cll_jax.methods" not in pickled
    for again in (cll.load(path, method=REVERSED), pickle.loads(pickled)):
        assert_array_equal(again.predict_proba(x_test), expected)
        assert (again.method, again.hyperparameters) == (REVERSED, {"sharpness": 3})
    for method, message in ((None, "Give it again"), (REVEALING, "does not fit")):
        with pytest.raises(cll.InputError, match=message):
            cll.load(path, method=method)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"hyperparameters": {"tau": 1}}, "No method that was chosen"),
        ({"method": REVEALING, "hyperparameters": {"tua": 1}}, "Did you mean 'tau'"),
        ({"method": REVEALING, "hyperparameters": {"tau": "big"}}, "tau must be a number"),
        ({"method": REVEALING, "hyperparameters": {"tau": []}}, "empty list"),
        ({"method": REVEALING, "hyperparameters": "1,2"}, "written as tau=0.5"),
        ({"method": cll.Method("forward", revealing)}, "is a built-in method"),
        ({"method": cll.Method("rows", lambda logits, *_: logits[:, 0])}, r"float32\[256\]"),
        ({"method": cll.Method("up", lambda g, *_: g.sum(), ascends=True)}, "each of the 4"),
        ({"method": cll.Method("bare", lambda g, y, w, c: c.base_loss(g))}, "default_loss"),
    ],
)
def test_a_mistake_is_named(blobs, settings, message):
    with pytest.raises(cll.InputError, match=message):
        cll.sweep(dataset=blobs, model="linear", epochs=1, **settings)
