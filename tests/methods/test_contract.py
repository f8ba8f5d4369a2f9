"""What every entry of the registry has to satisfy."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cll_jax as cll
from cll_jax.maths.counts import NO_LABEL, label_counts
from cll_jax.methods import Assumptions, Context, MethodState, TrainingSet, get_loss
from cll_jax.methods.registry import BASE_LOSSES, METHODS

T_HAT = np.array([[0, 0.7, 0.3], [0.4, 0, 0.6], [0.5, 0.5, 0]])
PAPERS = ("backward_ga", "backward", "forward")
SUBTRACT_LOSSES = ("backward_ga", "backward", "nn", "mcl_unbiased")
CASES = [
    (name, loss)
    for name, method in METHODS.items()
    for loss in method.losses or (BASE_LOSSES if name in PAPERS else [method.default_loss])
]
# Every set of labels that a row of three classes can have.
ROW_LABELS = np.array([[0, -1], [1, -1], [2, -1], [0, 1], [0, 2], [1, 2], [-1, -1]])
every_method = pytest.mark.parametrize(("name", "loss"), CASES)


def context(name, loss, t_hat, logits):
    method, state = METHODS[name], MethodState()
    assumptions = Assumptions.of(t_hat)._replace(hyperparameters=method.hyperparameters)
    if method.after_step:
        blank = np.zeros(logits.shape)
        state = method.start(TrainingSet(blank, blank[:, 0] + 1, assumptions, 0, lambda: blank))
    assumptions, state = jax.tree.map(jnp.asarray, (assumptions, state))
    views = (0.5 * logits,) * (len(method.views) - 1)
    return Context(
        assumptions, loss and get_loss(loss), method.init(assumptions), 100, views, state
    )


@every_method
def test_transformations_agree_and_gradients_are_right(name, loss):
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


@functools.cache
def one_row(name, loss):
    """Compiles the value and gradient for a batch of one row, with each of `ROW_LABELS` in turn.

    A second row has no weight and a logit of −inf, and must change nothing.
    """

    def objective(row, labels):
        logits = jnp.stack([row, jnp.array([0, -jnp.inf, 1])])
        labels = label_counts(jnp.stack([labels, jnp.array([0, NO_LABEL])]), 3)
        given = context(name, loss, T_HAT, logits)
        return jnp.sum(METHODS[name].objective(logits, labels, jnp.array([1.0, 0]), given))

    compiled = jax.jit(jax.vmap(jax.value_and_grad(objective), (None, 0)))
    return lambda row, labels=ROW_LABELS: jax.device_get(compiled(np.float32(row), labels))


@every_method
def test_huge_logits_and_absent_classes_stay_finite(name, loss):
    for row in ([1000, 0, -1000], [30, 30, -30]):
        assert all(np.isfinite(result).all() for result in one_row(name, loss)(row))


@every_method
def test_a_logit_of_minus_infinity_is_the_limit_of_low_ones(name, loss):
    """T̂ has zeros too, so the last row makes a label impossible."""
    evaluate = one_row(name, loss)
    for row in ([1, 0, -np.inf], [-np.inf, 0, 2], [0, -np.inf, -np.inf]):
        values, gradients = evaluate(row)
        limits, limit_gradients = evaluate(np.maximum(row, -1e3))
        has_limit = np.isclose(limits, evaluate(np.maximum(row, -1e6))[0], atol=1e-3)
        if name in SUBTRACT_LOSSES and loss in ("cce", "sl"):
            # Equal low logits may cancel there, but inf − inf has no value.
            has_limit &= ~np.isnan(values)
        assert_array_equal(np.isfinite(values), has_limit)
        assert_allclose(values[has_limit], limits[has_limit], atol=1e-4)
        assert np.isfinite(gradients[has_limit]).all()
        if np.isinf(row).sum() == 1:
            assert_allclose(gradients[has_limit], limit_gradients[has_limit], atol=1e-4)


@every_method
def test_a_traced_label_that_is_no_class_gives_nan(name, loss):
    values, _ = one_row(name, loss)([1, 0, -1], np.where(ROW_LABELS == 2, 3, ROW_LABELS))
    assert_array_equal(np.isnan(values), (ROW_LABELS == 2).any(1))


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
