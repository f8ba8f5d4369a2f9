"""Methods that keep state, transform their batch or read features, and the three built-in ones."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from numpy.testing import assert_allclose, assert_array_equal

import cll_jax as cll
from cll_jax.methods import icm, plnl, proden

ASSUMED = cll.Assumptions.of((1 - np.eye(3)) / 2)
PLNL = ASSUMED._replace(hyperparameters={"warm_up": 20, "confidence": 0.99, "ramp": 100})


def test_proden_by_hand():
    p, labels = jnp.array([[0.5, 0.3, 0.2], [0.1, 0.6, 0.3]]), jnp.array([[1.0, 0, 0], [0, 0, 1]])
    weights = jnp.array([1.0, 3])
    first = proden.start(cll.TrainingSet(labels, weights, ASSUMED, 0, None))
    context = cll.Context(ASSUMED, state=first)
    by_row = -np.log([0.3 * 0.2, 0.1 * 0.6]) / 2
    assert_allclose(proden.objective(jnp.log(p), labels, weights, context), by_row @ [0.25, 0.75])
    state = proden.after_step(jnp.log(p), labels, weights, context)
    assert_allclose(state.rows, [[0, 0.6, 0.4], [1 / 7, 6 / 7, 0]], rtol=1e-6)
    loss = proden.objective(jnp.log(p), labels, jnp.array([1.0, 0]), context._replace(state=state))
    assert_allclose(loss, -0.6 * np.log(0.3) - 0.4 * np.log(0.2), rtol=1e-6)


@pytest.mark.parametrize(
    ("epoch", "history", "is_confident"),
    [
        (50, [[0, 9, 0]] * 3, True),
        (19, [[0, 9, 0]] * 3, False),
        (50, [[0, 4, 0]] * 3, False),
        (50, [[0, 9, 0], [0, 0, 9], [0, 9, 0]], False),
        (50, [[9, 0, 0]] * 3, False),
    ],
)
def test_plnl_by_hand(epoch, history, is_confident):
    p, view = np.array([0.5, 0.3, 0.2]), np.array([0.2, 0.4, 0.4])
    state = cll.MethodState((jnp.array([history], float), jnp.zeros((1, 3), bool)))
    context = cll.Context(PLNL, epoch=epoch, view_logits=(jnp.log(view[None]),) * 2, state=state)
    loss = plnl.objective(jnp.log(p[None]), jnp.array([[1.0, 0, 0]]), jnp.ones(1), context)
    # The sigmoid of log p is p / (1 + p), and p outside the label is 0.6 and 0.4.
    positive = -np.log([1 / 1.5, 0.3 / 1.3, 1 / 1.2]).mean()
    expected = -np.log(0.5) + epoch / 100 * 2 * 0.6 * np.log(0.6 / 0.4) + is_confident * positive
    assert_allclose(loss, expected, rtol=1e-5)


def test_plnl_widens_by_the_commonest_label_of_the_nearest_rows():
    """Two groups of 501 rows point apart, so that each row's neighbours are its group."""
    said = np.repeat([1, 2, 3, 0, 2, 3], [300, 150, 51, 100, 101, 300])
    logits = np.repeat([[5.0, 0, 0, 0], [0, 5, 0, 0]], 501, 0)
    state = cll.MethodState((jnp.tile(logits[:, None], (1, 3, 1)), jnp.zeros((1002, 4), bool)))
    for epoch, expected in ((18, []), (19, np.repeat([2, 1, 3, 2], [300, 201, 201, 300]))):
        context = cll.Context(PLNL, epoch=epoch, state=state)
        _, added = plnl.after_epoch(jnp.eye(4)[said], jnp.ones(1002), context).rows
        assert_array_equal(np.nonzero(added)[1], expected)


def test_icm_by_hand():
    """Rows 0 and 1 are a cluster, and row 2 is alone."""
    assumed = ASSUMED._replace(hyperparameters={"alpha": 2.0})
    context = cll.Context(assumed, state=cll.MethodState(jnp.array([7, 7, 3])))
    batch = cll.Batch(jnp.array([[1.0], [0], [5]]), jnp.eye(3), jnp.ones(3))
    x, labels, weights = icm.transform(jax.random.key(0), batch, context)
    first, second = float(x[0, 0]), float(x[1, 0])
    assert 0 < first < 1 and 0 < second < 1 and x[2, 0] == pytest.approx(5)
    losses = -np.log([0.5, 0.7, 0.8])
    expected = (first + second) * losses[0] + (2 - first - second) * losses[1] + losses[2]
    logits = jnp.log(jnp.array([[0.5, 0.3, 0.2]] * 3))
    assert_allclose(icm.objective(logits, labels, weights, context), expected / 3, rtol=1e-5)


def scl_nl(logits, labels, weights, context):
    return cll.label_mean(cll.baselines.scl_nl(logits), labels, weights=weights)


COUNTING = cll.Method(
    "counting",
    scl_nl,
    start=lambda rows: cll.MethodState(np.zeros(len(rows.labels)), {"steps": 0, "seen": 0.0}),
    after_step=lambda logits, labels, weights, context: cll.MethodState(
        context.state.rows + 1, context.state.run | {"steps": context.state.run["steps"] + 1}
    ),
    after_epoch=lambda labels, weights, context: context.state._replace(
        run=context.state.run | {"seen": context.state.run["seen"] + labels.sum()}
    ),
)


@pytest.mark.parametrize("split_batch", [False, True])
def test_each_row_and_each_run_keeps_its_own_state(blobs, split_batch):
    settings = {"model": "linear", "epochs": 3, "batch_size": 60, "validation_share": 0.2}
    for run in cll.sweep(
        dataset=blobs, method=COUNTING, seed=range(5), split_batch=split_batch, **settings
    ):
        visits, totals = run.method_state
        assert sorted(visits) == [0] * 120 + [3] * 480
        assert totals == {"steps": 24, "seen": 3 * 480}


@pytest.mark.parametrize("method", ["proden", "plnl", "icm"])
def test_a_run_is_the_same_in_a_stack_alone_split_and_resumed(method, tmp_path):
    settings = {"method": method, "model": "linear", "epochs": 4, "train_size": 400}
    settings |= {"batch_size": 40, "learning_rate": 0.02}
    if method == "plnl":
        settings["hyperparameters"] = {"warm_up": 2, "confidence": 0.2}
    stacked = cll.sweep(**settings, seed=range(5))

    def stop(share, text):
        if share > 0.6:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cll.sweep(**settings, seed=range(5), out=tmp_path, checkpoint_seconds=0, progress=stop)
    resumed = cll.sweep(**settings, seed=range(5), out=tmp_path)[4]
    jax.tree.map(assert_array_equal, resumed.method_state, stacked[4].method_state)
    assert_array_equal(resumed.predict_proba(), stacked[4].predict_proba())
    (alone,) = cll.sweep(**settings, seed=4, split_batch=True)
    assert_allclose(alone.predict_proba(), stacked[4].predict_proba(), atol=2e-3)


class Net(nnx.Module):
    def __init__(self, num_classes, rngs):
        self.hidden, self.head = nnx.Linear(8, 5, rngs=rngs), nnx.Linear(5, num_classes, rngs=rngs)

    def __call__(self, x):
        return self.head(nnx.relu(self.hidden(x)))


@pytest.mark.parametrize(("model", "width"), [("linear", 8), ("mlp", 500), (Net, 5)])
def test_the_features_are_the_inputs_of_the_last_layer(blobs, model, width):
    reading = cll.Method(
        "reading",
        scl_nl,
        reads_features=True,
        start=lambda rows: cll.MethodState(np.zeros((len(rows.labels), width + 4))),
        after_step=lambda logits, labels, weights, context: cll.MethodState(
            jnp.hstack([context.features, logits])
        ),
    )
    still = {"epochs": 1, "batch_size": 60, "learning_rate": 1e-12, "validation_share": 0}
    (run,) = cll.sweep(dataset=blobs, method=reading, model=model, **still)
    features, logits = np.split(run.method_state.rows, [width], 1)
    head = run.params[max(run.params, key=lambda name: (name == "head", name))]
    kernel = head["kernel"] if model is Net else head["kernel"].T
    assert_allclose(features @ kernel + head["bias"], logits, atol=1e-4)


def test_the_estimator_takes_them_too(blobs):
    x, y = blobs["x_train"], blobs["y_train"]
    not_labels = (y + np.random.default_rng(0).integers(1, 4, len(y))) % 4
    for method in ("proden", "icm"):
        model = cll.ComplementaryClassifier(method=method, model="linear", folds=2)
        assert np.mean(model.fit(x, not_labels).predict(blobs["x_test"]) == blobs["y_test"]) > 0.9


def test_an_augmentation_reaches_every_kind_of_method_but_no_test_row(blobs):
    def reverse(key, row):
        return row[::-1]

    reversed_rows = blobs | {"x_train": blobs["x_train"][:, ::-1]}
    settings = {"method": ["backward_ga", "proden"], "model": "linear", "epochs": 2}
    settings |= {"validation_share": 0}
    augmented = cll.sweep(dataset=blobs, augment=reverse, **settings)
    for run, other in zip(augmented, cll.sweep(dataset=reversed_rows, **settings), strict=True):
        assert run.augment == "reverse"
        assert_allclose(run.history["train_loss"], other.history["train_loss"], rtol=0.05)
    runs = cll.sweep(method="scl_nl", model="linear", epochs=1, augment=["none", "weak", "strong"])
    assert len({run.history["train_loss"][0] for run in runs}) == 3


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"augment": "weak"}, "needs images"),
        ({"augment": "wek"}, "weak"),
        ({"method": cll.Method("m", scl_nl, after_step=scl_nl)}, "needs a start"),
        ({"method": cll.Method("m", scl_nl, start=lambda rows: 0)}, "with 600 rows"),
        (
            {"method": cll.Method("m", scl_nl, start=COUNTING.start, after_step=scl_nl)},
            "The after_step of m",
        ),
    ],
)
def test_a_mistake_is_named(blobs, settings, message):
    with pytest.raises(cll.InputError, match=message):
        cll.sweep(dataset=blobs, model="linear", epochs=1, **settings)
