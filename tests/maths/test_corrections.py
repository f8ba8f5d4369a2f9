import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

import cll_jax as cll
from cll_jax import losses

T_HAT = np.array([[0, 0.7, 0.3], [0.4, 0, 0.6], [0.5, 0.5, 0]])
T_INV = np.linalg.inv(T_HAT)
W = T_INV.sum(0)
SHARES = np.array([0.2, 0.5, 0.3])
LOGITS = jnp.array([[2, 0, -1], [0, 1, 0], [-1, 0.5, 2], [1, 1, 0]])
LABELS = np.array([1, 1, 0, 2])

LOSSES = {name: getattr(losses, name) for name in losses.__all__}
LOSSES["wmae"] = functools.partial(losses.wmae, weights=W)
# From their definitions, for one probability vector and the indicator e of the class.
REFERENCE = {
    "cce": lambda p, e: -np.log(p @ e),
    "mae": lambda p, e: np.abs(p - e).sum(),
    "wmae": lambda p, e: np.abs(p - e).sum() / (W @ e),
    "gce": lambda p, e: (1 - (p @ e) ** 0.7) / 0.7,
    "sl": lambda p, e: -0.01 * np.log(p @ e) - p @ np.where(e == 1, 0, -4),
    "mse": lambda p, e: ((p - e) ** 2).sum(),
}


def reference(name, rows):
    return np.array([[REFERENCE[name](p, e) for e in np.eye(3)] for p in rows])


@pytest.mark.parametrize("name", LOSSES)
def test_losses_and_corrections_match_their_definitions(name):
    p = softmax(np.asarray(LOGITS, float), axis=1)
    assert_allclose(LOSSES[name](LOGITS), reference(name, p), atol=1e-6)
    assert_allclose(jax.vmap(LOSSES[name])(LOGITS), reference(name, p), atol=1e-6)
    forward = cll.forward_correction(LOSSES[name], LOGITS, T_HAT)
    assert_allclose(forward, reference(name, p @ T_HAT), atol=1e-6)
    # Averaged over the labels of each class, the backward loss is the ordinary one.
    backward = np.asarray(cll.backward_correction(LOSSES[name](LOGITS), T_INV))
    assert_allclose(backward @ T_HAT.T, reference(name, p), atol=1e-5)


@pytest.mark.parametrize("name", ["cce", "mae", "gce", "mse"])
def test_exclusion_loss_is_the_ordinary_loss_of_one_minus_p(name):
    p = softmax(np.asarray(LOGITS, float), axis=1)
    assert_allclose(cll.exclusion_loss(LOGITS, name), reference(name, 1 - p), atol=1e-6)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("cce", [-0.050601, 0.150742, 0.020375]),
        ("mae", [0.354277, 0.268774, -0.004135]),
        ("wmae", [0.478274, 0.207340, -0.004294]),
        ("gce", [0.166554, 0.145003, -0.008033]),
        ("sl", [0.708048, 0.539056, -0.008067]),
    ],
)
def test_class_risks_give_the_check_values(name, expected):
    for risks in (cll.class_risks, jax.jit(cll.class_risks)):
        assert_allclose(risks(LOSSES[name](LOGITS), LABELS, T_INV, SHARES), expected, atol=2e-6)


def test_skewed_labels_match_a_hand_calculation():
    labels = np.array([0] * 7 + [1] * 2 + [2])
    per_class = np.array([[1.0, 2, 3]] * 7 + [[4, 5, 6], [6, 7, 8], [2, 0, 1]])
    # r_k = Σ_j π_j m_jk − 2 π_k m_kk, with the means (1, 2, 3), (5, 6, 7) and (2, 0, 1).
    expected = [1.9 - 2 * 0.7 * 1, 2.6 - 2 * 0.2 * 6, 3.6 - 2 * 0.1 * 1]
    risks = cll.class_risks(per_class, labels, 1 - 2 * np.eye(3), [0.7, 0.2, 0.1])
    assert_allclose(risks, expected, atol=1e-6)


# Each list sums to 4, so that the repeated rows need no new compiling.
@pytest.mark.parametrize("weights", [[2, 1, 0, 1], [0, 0, 3, 1], [1, 3, 0, 0], [0, 0, 0, 4]])
def test_a_weight_is_the_same_as_repeating_or_dropping_the_row(weights):
    per_class, rows = np.asarray(losses.cce(LOGITS)), np.repeat(np.arange(4), weights)
    weighted = cll.class_risks(per_class, LABELS, T_INV, SHARES, weights=weights)
    repeated = cll.class_risks(per_class[rows], LABELS[rows], T_INV, SHARES)
    assert_allclose(weighted, repeated, atol=1e-6)
    mean = cll.label_mean(per_class, LABELS, weights=weights)
    assert mean == pytest.approx(per_class[rows, LABELS[rows]].mean(), abs=1e-6)


@pytest.mark.parametrize("dtype", [bool, int, float])
def test_a_mask_equals_its_rows_taken_one_label_at_a_time(dtype):
    mask = np.array([[0, 1, 1], [0, 0, 0], [1, 0, 0], [0, 0, 1]], dtype)
    per_class, (rows, labels) = np.asarray(losses.mae(LOGITS)), np.nonzero(mask)
    expected = cll.class_risks(per_class[rows], labels, T_INV, SHARES)
    assert_allclose(cll.class_risks(per_class, mask, T_INV, SHARES), expected, atol=1e-6)


def test_an_absent_label_adds_nothing():
    risks = cll.class_risks(jnp.ones((2, 3)), [1, -1], T_INV, SHARES)
    assert_allclose(risks, SHARES[1] * T_INV[1], atol=1e-6)


def test_sums_and_counts_are_reduced_over_devices():
    per_class = losses.cce(LOGITS)
    risks = functools.partial(cll.class_risks, t_inv=T_INV, label_shares=SHARES)
    split = jax.pmap(functools.partial(risks, axis_name="d"), "d")
    for on_device in split(per_class.reshape(2, 2, 3), LABELS.reshape(2, 2)):
        assert_allclose(on_device, risks(per_class, LABELS), atol=1e-6)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"labels": [0, -1, -2, -3]}, "Row 2 has label -2"),
        ({"labels": [0, 1, 2, 3]}, "Row 3 has label 3"),
        ({"labels": LABELS, "weights": [1, -1, 1, 1]}, "Row 1 has weight -1"),
        ({"labels": LABELS, "weights": [0, 0, 0, 0]}, "All row weights are zero"),
    ],
)
def test_bad_labels_and_weights_are_refused(arguments, message):
    with pytest.raises(cll.InputError, match=message):
        cll.class_risks(LOGITS, t_inv=T_INV, label_shares=SHARES, **arguments)


def test_a_confidently_wrong_row_keeps_its_loss_and_its_gradient():
    logits = jnp.array([1000.0, 0, -1000])
    value, gradient = jax.value_and_grad(lambda g: cll.exclusion_loss(g, "cce")[0])(logits)
    assert value == 1000
    assert_allclose(gradient, [1, -1, 0])
    value, gradient = jax.value_and_grad(lambda g: cll.forward_correction(losses.cce, g, T_HAT)[0])(
        logits
    )
    assert value == pytest.approx(1000 - np.log(0.4))
    assert_allclose(gradient, [1, -1, 0], atol=1e-4)
