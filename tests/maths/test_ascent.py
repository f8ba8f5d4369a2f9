import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

import cll_jax as cll

T_HAT = np.array([[0, 0.7, 0.3], [0.4, 0, 0.6], [0.5, 0.5, 0]])
T_INV, SHARES = np.linalg.inv(T_HAT), T_HAT.mean(0)
RATE = 0.1


def batches():
    rng = np.random.default_rng(1)
    for _ in range(80):
        y = rng.integers(3, size=24)
        yield 3 * np.eye(3, 5)[y] + rng.normal(size=(24, 5)), [rng.choice(3, p=T_HAT[k]) for k in y]


def algorithm_1(adam, beta, gamma):
    """A linear model with MAE, in float64 and with the gradient worked out by hand."""
    rate = RATE if adam else 10 * RATE
    w, m, v, ascents = np.zeros((5, 3)), 0, 0, 0
    for step, (x, labels) in enumerate(batches(), start=1):
        p = softmax(x @ w, axis=1)
        share_of_row = (SHARES / np.maximum(np.bincount(labels, minlength=3), 1))[labels]
        factors = share_of_row[:, None] * T_INV[labels]
        risks = (factors * (2 - 2 * p)).sum(0)
        ascend = risks.min() < -beta
        by_p = -2 * factors * (-1.0 * (risks < -beta) if ascend else 1)
        g = x.T @ (p * (by_p - (p * by_p).sum(1, keepdims=True)))
        m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
        direction = m / (1 - 0.9**step) / (np.sqrt(v / (1 - 0.999**step)) + 1e-8) if adam else g
        w -= rate * (gamma if ascend else 1) * direction
        ascents += ascend
    return w, ascents


@pytest.mark.parametrize(("beta", "gamma"), [(0.0, 1.0), (0.0, 0.3), (0.02, 2.0)])
@pytest.mark.parametrize("adam", [True, False])
def test_many_steps_of_both_kinds_follow_algorithm_1(adam, beta, gamma):
    inner = optax.adam(RATE) if adam else optax.sgd(10 * RATE)
    tx = optax.chain(optax.identity(), cll.gradient_ascent(inner, beta, gamma))

    @jax.jit
    def step(w, state, x, labels):
        def objective(w):
            risks = cll.class_risks(cll.losses.mae(x @ w), labels, T_INV, SHARES)
            return cll.ascent_objective(risks, beta), risks

        grads, risks = jax.grad(objective, has_aux=True)(w)
        updates, state = tx.update(grads, state, w, class_risks=risks, unknown=1)
        return optax.apply_updates(w, updates), state

    w = jnp.zeros((5, 3))
    state = tx.init(w)
    for x, labels in batches():
        w, state = step(w, state, x, np.array(labels))
    expected, ascents = algorithm_1(adam, beta, gamma)
    assert 10 < ascents < 70
    assert_allclose(w, expected, atol=2e-3)  # float32 over 80 steps; one step moves w by 0.1


@pytest.mark.parametrize(
    ("risks", "beta", "value", "gradient"),
    [
        ([0.3, 0.2], 0.0, 0.5, [1, 1]),
        ([0.3, -0.2], 0.0, -0.2, [0, 1]),
        ([0.3, -0.2], 0.1, -0.3, [0, 1]),
        ([0.3, -0.05], 0.1, 0.25, [1, 1]),
        ([0.3, 0.0], 0.0, 0.3, [1, 1]),  # the tie descends
        ([0.0, -0.2], 0.0, -0.2, [0, 1]),
    ],
)
def test_objective_is_not_negated_and_only_offenders_ascend(risks, beta, value, gradient):
    actual, slope = jax.value_and_grad(cll.ascent_objective)(jnp.array(risks), beta)
    assert actual == pytest.approx(value)
    assert_allclose(slope, gradient)


def test_gamma_can_be_vmapped_and_scales_adams_step():
    def first_step(gamma):
        tx = cll.gradient_ascent(optax.adam(0.1), gamma=gamma)
        return tx.update(jnp.array(5.0), tx.init(0.0), class_risks=jnp.array([-1.0, 1]))[0]

    assert_allclose(jax.vmap(first_step)(jnp.array([1, 0.1])), [0.1, 0.01], rtol=1e-4)


def test_misuse_is_named():
    with pytest.raises(TypeError, match="class_risks"):
        cll.gradient_ascent(optax.sgd(1)).update(1.0, ())
    with pytest.raises(cll.InputError, match="beta"):
        cll.gradient_ascent(optax.sgd(1), beta=-1)


@pytest.mark.parametrize("risks", [(-1.0, 1.0), (1.0, -1.0)])
def test_accumulated_gradients_each_keep_their_sign(risks):
    optimizer = cll.gradient_ascent(optax.MultiSteps(optax.sgd(1.0), 2))
    state = optimizer.init(jnp.zeros(1))
    for gradient, risk in zip((1.0, 3.0), risks, strict=True):
        step, state = optimizer.update(jnp.array([gradient]), state, class_risks=jnp.array([risk]))
    assert_allclose(step, -(risks[0] + 3 * risks[1]) / 2)


def test_an_accumulation_that_would_take_a_wrong_step_is_refused():
    with pytest.raises(cll.InputError, match="Put it inside"):
        optax.MultiSteps(cll.gradient_ascent(optax.sgd(1.0)), 2).init(jnp.zeros(1))
    with pytest.raises(cll.InputError, match="Leave gamma at 1"):
        cll.gradient_ascent(optax.MultiSteps(optax.sgd(1.0), 2), gamma=0.1).init(jnp.zeros(1))
    with pytest.raises(cll.InputError, match="Leave gamma at 1"):
        cll.sweep(model="linear", optimizer=optax.MultiSteps(optax.sgd(1.0), 2), gamma=[1, 0.1])
