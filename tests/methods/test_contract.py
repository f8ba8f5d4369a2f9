"""What every entry of the registry has to satisfy."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose

import cll_jax as cll
from cll_jax.methods import Assumptions, Context, get_loss
from cll_jax.methods.registry import BASE_LOSSES, METHODS

T_HAT = np.array([[0, 0.7, 0.3], [0.4, 0, 0.6], [0.5, 0.5, 0]])
PAPERS = ("backward_ga", "backward", "forward")
CASES = [
    (name, loss)
    for name, method in METHODS.items()
    for loss in method.losses or (BASE_LOSSES if name in PAPERS else [method.default_loss])
]
every_method = pytest.mark.parametrize(("name", "loss"), CASES)


def context(name, loss, t_hat, logits):
    told = jax.tree.map(jnp.asarray, Assumptions.of(t_hat))
    views = (0.5 * logits,) * (len(METHODS[name].views) - 1)
    return Context(told, loss and get_loss(loss), METHODS[name].init(told), 100, views)


@every_method
def test_transformations_agree_and_gradients_are_right_and_finite(name, loss):
    def objective(logits, labels, weights):
        # With no views: POCR's target has no gradient by design, and has a test of its own.
        given = context(name, loss, T_HAT, logits)._replace(view_logits=())
        return jnp.sum(METHODS[name].objective(logits, labels, weights, given))

    rng = np.random.default_rng(0)
    logits, weights = rng.normal(size=(6, 3)).astype(np.float32), np.array([1, 2, 1, 0, 1, 1.0])
    labels = np.array([[1, 0, 0], [0, 1, 1], [0, 1, 0], [0, 0, 1], [0, 0, 0], [1, 1, 1]], np.uint8)
    compiled = jax.jit(jax.value_and_grad(objective))
    value, gradient = compiled(logits, labels, weights)
    assert_allclose(objective(jnp.asarray(logits), labels, weights), value, rtol=1e-5, atol=1e-6)
    assert not gradient[3].any()  # a weight of 0

    steps = 3e-3 * np.eye(18, dtype=np.float32).reshape(18, 6, 3)
    points = np.concatenate([logits[None], logits + steps, logits - steps])
    values = jax.jit(jax.vmap(objective, (0, None, None)))(points, labels, weights)
    assert_allclose(values[0], value, rtol=1e-5, atol=1e-6)
    assert_allclose((values[1:19] - values[19:]) / 6e-3, gradient.ravel(), atol=5e-4, rtol=1e-2)

    def with_views(logits, labels):
        given = context(name, loss, T_HAT, logits)
        return jnp.sum(METHODS[name].objective(logits, labels, jnp.ones(1), given))

    # A batch of one row, with each label in turn and with none, so most classes are absent.
    extreme = jax.jit(jax.vmap(jax.value_and_grad(with_views), (None, 0)))
    for row in ([1000.0, 0, -1000], [30.0, 30, -30]):
        results = extreme(np.array([row]), np.eye(4, 3)[:, None])
        assert all(np.isfinite(result).all() for result in results)


@every_method
def test_learns_an_easy_problem(name, loss):
    method, t_bar = METHODS[name], np.asarray(cll.complementary_matrix(4))
    rng = np.random.default_rng(0)
    y = np.arange(600) % 4
    x = (np.eye(4)[y] + 0.1 * rng.normal(size=(600, 4))).astype(np.float32)
    labels = np.eye(4)[y if method.supervised else (y + rng.integers(1, 4, 600)) % 4]
    tx = cll.gradient_ascent(optax.adam(0.05)) if method.ascends else optax.adam(0.05)

    def objective(w):
        terms = method.objective(x @ w, labels, jnp.ones(600), context(name, loss, t_bar, x @ w))
        return cll.ascent_objective(terms) if method.ascends else jnp.sum(terms), terms

    def step(_, carry):
        grads, terms = jax.grad(objective, has_aux=True)(carry[0])
        updates, state = tx.update(grads, carry[1], class_risks=terms)
        return carry[0] + updates, state

    @jax.jit
    def fitted_scores(w):
        w, _ = jax.lax.fori_loop(0, 60, step, (w, tx.init(w)))
        return method.decode(x @ w, context(name, loss, t_bar, x @ w))

    assert np.mean(np.argmax(fitted_scores(np.zeros((4, 4), np.float32)), 1) == y) > 0.95
