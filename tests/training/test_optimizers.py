"""Users' optimisers and schedules, against a plain optax loop."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose

import cll_jax as cll
from cll_jax.sweeps.plan import Plan
from cll_jax.sweeps.report.sweep_report import SweepReport

TARGET = np.array([1.0, -2.0], np.float32)
FALLING = optax.linear_schedule(0.2, 0.05, 5)


def bowl(point):
    return jnp.sum((point - TARGET) ** 2 * jnp.array([1, 3]))


# Its loss depends on its own parameters alone, so a loop without data gives the same steps.
BOWL = cll.Method(
    "bowl",
    lambda logits, labels, weights, context: bowl(context.params),
    init=lambda assumptions: jnp.zeros(2),
    decode=lambda logits, context: 0 * logits + jnp.append(context.params, jnp.zeros(2))[None],
)


def after_six_steps(optimizer):
    optimizer, point = optax.with_extra_args_support(optimizer), jnp.zeros(2)
    state = optimizer.init(point)
    for _ in range(6):
        gradient = 2 * (point - TARGET) * jnp.array([1, 3])
        updates, state = optimizer.update(gradient, state, point, value=bowl(point))
        point += updates
    return point


@pytest.fixture
def common(blobs):
    return {"dataset": blobs, "model": "linear", "method": BOWL, "epochs": 2, "batch_size": 180}


@pytest.mark.parametrize(
    ("settings", "plain"),
    [
        ({"optimizer": optax.adamw, "schedule": FALLING}, optax.adamw(FALLING)),
        ({"optimizer": optax.polyak_sgd(0.4)}, optax.polyak_sgd(0.4)),
    ],
)
def test_a_sweep_takes_the_steps_of_a_plain_loop(common, settings, plain):
    (run,) = cll.sweep(**common, **settings)
    assert_allclose(run.method_params, after_six_steps(plain), rtol=1e-4)
    assert run.learning_rate is None
    assert "that of the optimiser" in SweepReport([run.record]).caption("Bold")


def test_the_estimator_takes_them_too(blobs, tmp_path):
    clf = cll.ComplementaryClassifier(
        method=BOWL, model="linear", optimizer="optax:adamw", schedule=FALLING, precision="bfloat16"
    ).set_params(epochs=2, batch_size=200, folds=2)
    clf.fit(blobs["x_train"], blobs["y_train"]).save(tmp_path / "m.cll")
    again = cll.load(tmp_path / "m.cll", method=BOWL)
    log_p = np.log(again.predict_proba(blobs["x_test"][:1])[0])
    assert_allclose(log_p[:2] - log_p[2], after_six_steps(optax.adamw(FALLING)), rtol=1e-4)
    assert (again.optimizer, again.schedule, again.precision) == ("custom", "custom", "bfloat16")


def test_a_line_search_finds_the_minimum_with_the_decay(common):
    (run,) = cll.sweep(**common | {"epochs": 5}, optimizer=optax.lbfgs(), weight_decay=2)
    assert_allclose(run.method_params, [1 / 2, -2 * 3 / 4], atol=1e-2)


def test_one_with_a_random_key_resumes_and_another_is_refused(common, tmp_path):
    def run(eta=0.01, **more):
        (only,) = cll.sweep(**common, optimizer=optax.noisy_sgd(0.1, eta, key=0), **more)
        return only

    def stop(run, figures):
        if figures["epoch"] == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(out=tmp_path, checkpoint_seconds=0, on_epoch=stop)
    with pytest.raises(cll.InputError, match="optimizer=optimizer "):
        run(0.02, out=tmp_path)
    epochs = []
    resumed = run(out=tmp_path, on_epoch=lambda run, figures: epochs.append(figures["epoch"]))
    assert epochs == [2]
    assert resumed.history == run().history


def test_ids_and_names_follow_what_is_computed(common):
    def runs(**settings):
        specs = Plan([common | settings]).specs.values()
        return [(s.id, s.described["optimizer"], s.described["schedule"]) for s in specs]

    def late(step):
        return optax.piecewise_constant_schedule(0.1, {step: 0.1})

    def optimizers():
        ready = [optax.adam(late(10**6)), optax.adam(late(10**6 + 1)), optax.adam(0.1, eps=2e-8)]
        ready.append(optax.MultiSteps(optax.adam(0.1), 2))
        lambdas = [lambda rate, b=b: optax.adam(rate, b) for b in (0.8, 0.7)]
        return ["adam", optax.lion, functools.partial(optax.lion, b1=0.8), *ready, *lambdas]

    first = runs(optimizer=optimizers())
    assert first == runs(optimizer=optimizers())
    assert len({name for _, name, _ in first}) == 9
    assert [name for _, name, _ in first[:3]] == ["adam", "lion", "lion(b1=0.8)"]
    assert len({name for *_, name in runs(schedule=[late(3), late(4), late(3)])}) == 2
    assert len(runs(optimizer=["sgd", optax.adam(0.1)], learning_rate=[0.1, 0.2])) == 3


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"optimizer": "adamw"}, "module:attribute"),
        ({"optimizer": optax.adam(0.1), "learning_rate": 0.1}, "a rate of its own"),
        ({"schedule": FALLING, "learning_rate": 0.1}, "leave out learning_rate"),
        ({"optimizer": "math:pi"}, "not an optax optimiser"),
        ({"optimizer": optax.inject_hyperparams(optax.adam)}, "keeps its rate in its state"),
        ({"optimizer": lambda rate: optax.sgd(float(rate))}, "needs a plain number"),
        ({"schedule": optax.cosine_decay_schedule}, "must be a JAX function"),
        ({"schedule": lambda step: 0.25 - 0.125 * step}, "step 3 the learning rate -0.125"),
        ({"precision": "float16"}, "Unknown precision"),
    ],
)
def test_a_mistake_is_named(blobs, settings, message):
    common = {"method": "forward", "model": "linear", "epochs": 2, **settings}
    with pytest.raises(cll.InputError, match=message):
        cll.sweep(dataset=blobs, **common)
    with pytest.raises(cll.InputError, match=message):
        cll.ComplementaryClassifier(**common).fit(blobs["x_train"], blobs["y_train"])


def test_auto_refuses_them(blobs):
    with pytest.raises(cll.InputError, match="auto chooses its own precision"):
        cll.ComplementaryClassifier(precision="bfloat16").fit(blobs["x_train"], blobs["y_train"])


@pytest.mark.parametrize("axes", [None, optax.contrib.MuonDimensionNumbers(1, 0)])
def test_muon_knows_which_axis_of_a_kernel_is_the_input(axes):
    """Its step has singular values of about √max(1, out/in), which is 1 for 64 inputs."""

    def muon(rate):
        by_leaf = axes and (
            lambda tree: jax.tree.map(lambda a: axes if a.ndim == 2 else None, tree)
        )
        return optax.contrib.muon(rate, muon_weight_dimension_numbers=by_leaf)

    one_step = {"model": "linear", "epochs": 1, "batch_size": 2000, "schedule": "constant"}
    still, moved = cll.sweep(optimizer=muon, learning_rate=[1e-12, 1], weight_decay=0, **one_step)
    step = moved.params["Dense_0"]["kernel"] - still.params["Dense_0"]["kernel"]
    assert 0.7 < np.linalg.norm(step, 2) < 1.3
