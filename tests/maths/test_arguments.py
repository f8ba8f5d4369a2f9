"""What every public function of the maths does with plain Python input, good and bad."""

import inspect

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cll_jax as cll
from cll_jax import losses, theory

KEY = jax.random.key(0)
T = [[0, 0.7, 0.3], [0.4, 0, 0.6], [0.5, 0.5, 0]]
T_INV = np.linalg.inv(T).tolist()
TABLE = [[2, 0, -1], [0, 1, 5]]
SHARES = [0.2, 0.5, 0.3]
LABELLED = {"labels": [1, 0], "weights": [1, 3]}

CALLS = {
    cll.complementary_matrix: {"num_classes": 3},
    cll.perturbed_matrix: {},
    cll.random_matrix: {"key": KEY, "num_classes": 3},
    cll.symmetric_noise: {"num_classes": 3, "noise_rate": 0.2},
    cll.asymmetric_noise: {"num_classes": 3, "noise_rate": 0.2, "pairs": [[0, 1]]},
    cll.inverse: {"t_hat": T},
    cll.weight_vector: {"t_hat": T},
    cll.implied_label_shares: {"t_hat": T, "class_shares": SHARES},
    cll.sample_labels: {"key": KEY, "classes": [0, 2], "transition": T},
    cll.sample_label_sets: {"key": KEY, "classes": [0, 2], "transition": T, "count": 2},
    cll.backward_correction: {"per_class": TABLE, "t_inv": T_INV},
    cll.forward_correction: {"loss": losses.cce, "logits": TABLE, "t_hat": T},
    cll.exclusion_loss: {"logits": TABLE, "loss": "gce", "q": 1},
    cll.label_mean: {"per_label": TABLE, **LABELLED},
    cll.class_risks: {"per_class": TABLE, "t_inv": T_INV, "label_shares": SHARES, **LABELLED},
    cll.ascent_objective: {"risks": [1, 0, -2], "beta": 1},
    cll.gradient_ascent: {"optimizer": optax.sgd(1), "beta": 0, "gamma": 1},
    losses.cce: {"logits": TABLE},
    losses.mae: {"logits": TABLE},
    losses.mse: {"logits": TABLE},
    losses.wmae: {"logits": TABLE, "weights": [1, 2, 3]},
    losses.gce: {"logits": TABLE, "q": 1},
    losses.sl: {"logits": TABLE, "alpha": 1, "a": -4},
    theory.noisy_risk: {"per_class": TABLE, "classes": [0, 2], "t_hat": T, "t": T},
    theory.loss_bounds: {"loss": "gce", "weights": [1, 1, 1], "q": 1},
    theory.dominance_margins: {"t_hat": T, "t": T},
    theory.symmetric_shift: {"t_hat": T, "t": T},
    theory.check: {"t_hat": T, "t": T, "loss": "gce", "q": 1, "class_shares": SHARES},
}
ON_THE_HOST = (theory.symmetric_shift, theory.check, cll.gradient_ascent)


def by_name(functions):
    return pytest.mark.parametrize("function", functions, ids=lambda function: function.__name__)


def test_every_public_function_of_the_maths_is_listed():
    public = [getattr(module, name) for module in (cll, losses, theory) for name in module.__all__]
    modules = ("cll_jax.maths", "cll_jax.losses", "cll_jax.theory")
    assert set(CALLS) == {
        value
        for value in public
        if inspect.isfunction(value) and value.__module__.startswith(modules)
    }


@by_name([function for function in CALLS if function not in ON_THE_HOST])
def test_lists_give_what_arrays_give_and_may_be_traced(function):
    arguments = CALLS[function]
    lists = {name: x for name, x in arguments.items() if isinstance(x, list) and name != "pairs"}
    arrays = {name: np.array(value, np.float32) for name, value in lists.items()}
    expected = function(**arguments | arrays)
    assert_array_equal(function(**arguments), expected)
    traced = jax.jit(lambda lists: function(**arguments | lists))(lists)
    assert_allclose(traced, expected, atol=1e-5)


@by_name(CALLS)
def test_an_argument_that_is_no_array_is_refused_with_a_message(function):
    for name in CALLS[function]:
        for bad in ("text", ["x", "y"], [[[1], [1, 2]], [1]], {"a": 1}):
            with pytest.raises(cll.InputError):
                function(**CALLS[function] | {name: bad})


@pytest.mark.parametrize(
    ("function", "change", "message"),
    [
        (losses.cce, {"logits": 1.0}, "a value for each class"),
        (cll.ascent_objective, {"risks": []}, "a value for each class"),
        (losses.wmae, {"weights": [1, 2]}, r"weights has shape \[2\]"),
        (losses.gce, {"q": [0.5, 0.7]}, r"q has shape \[2\]"),
        (cll.complementary_matrix, {"num_classes": 2.5}, "num_classes must be an integer"),
        (cll.symmetric_noise, {"noise_rate": [0.1, 0.2]}, "must be a single number"),
        (cll.asymmetric_noise, {"pairs": (0, 1)}, "list of pairs"),
        (cll.sample_labels, {"key": 0}, "random key"),
        (cll.sample_labels, {"classes": 0}, r"classes must have shape \[any\]"),
        (cll.backward_correction, {"t_inv": np.eye(2)}, r"t_inv must have shape \[any, 3\]"),
        (cll.forward_correction, {"t_hat": np.eye(2)}, r"t_hat must have shape \[3, any\]"),
        (cll.class_risks, {"label_shares": [0.5, 0.5]}, r"label_shares must have shape \[3\]"),
        (cll.label_mean, {"labels": [0], "weights": None}, "2 rows, but labels has 1"),
        (cll.label_mean, {"weights": [1]}, r"weights must have shape \[2\]"),
        (cll.label_mean, {"labels": [[0, 3], [1]]}, "Row 0 has label 3"),
        (cll.label_mean, {"labels": [[0], [1, 1]]}, "Row 1 has label 1 twice"),
        (cll.label_mean, {"labels": [[0, -1, -1], [1, 2, -1]]}, "at most 2 columns"),
        (cll.label_mean, {"labels": np.eye(2, dtype=bool)}, r"must have shape \[any, 3\]"),
        (cll.label_mean, {"per_label": np.eye(2, 4), "labels": np.eye(2, 3)}, "with 4 columns"),
        (theory.noisy_risk, {"classes": [0, 3]}, "Row 1 has class 3"),
        (theory.noisy_risk, {"classes": [0, 1, 2]}, r"classes has shape \[3\]"),
        (theory.dominance_margins, {"t": np.eye(2)}, r"t must have shape \[3, 3\]"),
    ],
)
def test_the_message_names_the_cause(function, change, message):
    with pytest.raises(cll.InputError, match=message):
        function(**CALLS[function] | change)


def test_bfloat16_logits_keep_their_type():
    logits = jnp.zeros((2, 3), jnp.bfloat16)
    for function in (losses.gce, losses.sl, cll.exclusion_loss):
        assert jax.eval_shape(function, logits).dtype == jnp.bfloat16


SETS = [[0], [], [1, 2]]
PER_LABEL = [[1.0, 2, 4], [8, 16, 32], [64, 128, 256]]


@pytest.mark.parametrize(
    "labels",
    [
        SETS,
        [{0}, set(), {2, 1}],
        (0, -1, (1, 2)),
        [np.array(row, int) for row in SETS],
        pd.Series(SETS),
        np.array([[0, -1], [-1, -1], [1, 2]]),
    ],
    ids=["lists", "sets", "mixed", "arrays", "series", "padded"],
)
def test_sets_of_labels_are_read_as_their_mask(labels):
    assert cll.label_mean(PER_LABEL, labels) == pytest.approx((1 + 128 + 256) / 3)
    mask = [[1, 0, 0], [0, 0, 0], [0, 1, 1]]
    assert_array_equal(
        cll.class_risks(PER_LABEL, labels, T_INV, SHARES),
        cll.class_risks(PER_LABEL, mask, T_INV, SHARES),
    )


def test_sets_of_labels_may_be_traced():
    assert jax.jit(cll.label_mean)(PER_LABEL, SETS) == pytest.approx((1 + 128 + 256) / 3)


@jax.jit
def both_losses(labels):
    risks = cll.class_risks(TABLE, labels, T_INV, SHARES)
    return jnp.array([cll.label_mean(TABLE, labels), cll.ascent_objective(risks), *risks])


@pytest.mark.parametrize(
    "labels",
    [
        np.array([0, 3]),
        np.array([0, -2]),
        np.array([3, 3]),
        np.array([0, 0.5]),
        np.array([0, np.nan]),
        np.array([0, 255], np.uint8),
        np.array([[0, 1], [3, -1]]),
        np.array([[0, 1], [2, 2]]),
        np.array([[0, 1, 0], [2, 1, -1]]),
    ],
    ids=str,
)
def test_a_traced_label_that_is_no_class_gives_nan(labels):
    assert np.isnan(both_losses(labels)).all()


def test_a_traced_row_without_a_label_is_left_out():
    assert_allclose(both_losses(np.array([0, -1]))[0], TABLE[0][0])
    assert not both_losses(np.array([-1, -1])).any()


@pytest.mark.parametrize("bad_class", [-1, 3])
def test_a_traced_class_out_of_range_gets_no_plausible_label(bad_class):
    classes, t = np.array([0, bad_class]), np.array(T)
    assert np.isnan(both_losses(jax.jit(cll.sample_labels)(KEY, classes, t))).all()
    mask = jax.jit(cll.sample_label_sets, static_argnums=3)(KEY, classes, t, 2)
    assert_array_equal(mask, [[0, 1, 1], [0, 0, 0]])
    assert np.isnan(jax.jit(theory.noisy_risk)(TABLE, classes, t, t))
