"""The theorems, by enumerating every prediction on a grid over the simplex of three classes."""

import itertools

import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import cll_jax as cll
from cll_jax import theory

T_HAT = np.array([[0, 0.7, 0.3], [0.4, 0, 0.6], [0.5, 0.5, 0]])
T_BAR = (1 - np.eye(3)) / 2
GRID = np.array([p for p in itertools.product(range(31), repeat=3) if sum(p) == 30]) / 30
BOUNDED = ("mae", "wmae", "gce", "mse")


def weights(t_hat):
    return np.linalg.inv(t_hat).sum(0)


def symmetric(rate):
    return (1 - rate) * np.eye(3) + rate * T_BAR


def table(loss, t_hat):
    """ℓ(k, p) at every point of the grid, in float64."""
    return {
        "mae": 2 - 2 * GRID,
        "wmae": (2 - 2 * GRID) / weights(t_hat),
        "gce": (1 - GRID**0.7) / 0.7,
        "mse": ((GRID[:, None] - np.eye(3)) ** 2).sum(-1),
    }[loss]


def gap(loss, t_hat, t, posteriors):
    """R̃(f*) − R̃(f̃*) over equally likely inputs; f is free at each, so each is minimised alone."""
    clean = table(loss, t_hat) @ posteriors.T
    noisy = table(loss, t_hat) @ np.linalg.inv(t_hat).T @ t.T @ posteriors.T
    return np.mean(noisy[clean.argmin(0), range(len(posteriors))] - noisy.min(0))


@pytest.mark.parametrize("name", ["cce", "mae", "gce", "sl", "mse"])
def test_lemma_1_and_the_risk_identity(name):
    rng = np.random.default_rng(0)
    per_class = getattr(cll.losses, name)(jnp.asarray(rng.normal(size=(6, 3))))
    y, values = np.array([0, 0, 0, 1, 1, 2]), np.asarray(per_class, float)
    weighted = values @ weights(T_HAT)
    assert_allclose(cll.backward_correction(per_class, cll.inverse(T_HAT)).sum(1), weighted, 1e-5)
    expected = (1 - 3 * 0.4 / 2) * values[range(6), y].mean() + 0.4 / 2 * weighted.mean()
    actual = theory.noisy_risk(per_class, y, T_HAT, T_HAT @ symmetric(0.4))
    assert actual == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("t_hat", [T_HAT, T_BAR])
@pytest.mark.parametrize("loss", BOUNDED)
def test_c1_and_c2_enclose_the_weighted_sum(loss, t_hat):
    sums = table(loss, t_hat) @ weights(t_hat)
    low, high = theory.loss_bounds(loss, weights(t_hat))
    assert low - 1e-5 <= sums.min()
    assert high == pytest.approx(sums.max(), abs=1e-5)
    if loss != "gce" or t_hat is T_BAR:  # GCE's lower bound is loose for unequal weights
        assert low == pytest.approx(sums.min(), abs=2e-3)


@given(st.sampled_from(BOUNDED), st.floats(0, 0.65), st.integers(0, 999))
def test_theorems_1_and_3_bound_the_gap(loss, rate, seed):
    t, posteriors = T_HAT @ symmetric(rate), np.random.default_rng(seed).dirichlet([1] * 3, 20)
    conditions = theory.check(T_HAT, t, loss)
    assert conditions.symmetric_shift == pytest.approx(rate, abs=1e-5)
    assert gap(loss, T_HAT, t, posteriors) <= conditions.verdicts["ishiguro_3"].gap + 1e-6
    assert conditions.verdicts["ishiguro_1"].holds == (loss == "wmae")
    if loss == "wmae":
        assert gap(loss, T_HAT, t, posteriors) == pytest.approx(0, abs=1e-12)


@given(st.sampled_from(BOUNDED), st.floats(0, 0.6), st.integers(0, 999))
def test_theorems_2_and_4_bound_the_gap(loss, mix, seed):
    t = (1 - mix) * T_HAT + mix * np.random.default_rng(seed).dirichlet([1] * 3, 3)
    verdicts = theory.check(T_HAT, t, loss).verdicts
    assume(verdicts["ishiguro_4"].holds)
    assert gap(loss, T_HAT, t, np.eye(3)) <= verdicts["ishiguro_4"].gap + 1e-6
    if loss == "wmae":
        assert verdicts["ishiguro_2"].holds
        assert gap(loss, T_HAT, t, np.eye(3)) == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize(
    ("loss", "t", "posteriors", "theorem", "cause"),
    [
        ("mae", T_HAT @ symmetric(0.6), np.eye(3), "ishiguro_1", "not weighted symmetric"),
        ("wmae", T_HAT @ symmetric(0.8), np.eye(3), "ishiguro_1", "not below 0.6667"),
        ("wmae", T_HAT[[1, 0, 2]], np.eye(3), "ishiguro_2", "not dominant"),
        ("wmae", T_HAT[[1, 0, 2]], np.eye(3), "ishiguro_1", "not symmetric"),
    ],
)
def test_a_broken_condition_is_named_and_the_minimiser_moves(loss, t, posteriors, theorem, cause):
    verdict = theory.check(T_HAT, t, loss).verdicts[theorem]
    assert cause in verdict.failures[0]
    assert verdict.gap is None
    assert gap(loss, T_HAT, t, posteriors) > 0.01


def test_corollary_1():
    t = np.array([[0.1, 0.5, 0.4], [0.3, 0.2, 0.5], [0.6, 0.4, 0]])
    shares = np.array([0.5, 0.3, 0.2])
    conditions = theory.check(T_BAR, t, "gce", class_shares=shares)
    factor = shares @ (1 - 2 * np.diag(t))
    assert conditions.verdicts["ishiguro_4"].gap == pytest.approx(
        factor * (3**0.3 - 1) / 0.7, rel=1e-5
    )
    t[1] = [0.2, 0.2, 0.6]  # T_ii < T_ij no longer holds
    assert "[1, 0]" in theory.check(T_BAR, t, "gce").verdicts["ishiguro_4"].failures[0]


def test_a_shift_may_be_negative():
    conditions = theory.check(T_BAR @ symmetric(0.2), T_BAR, "mae")
    assert conditions.symmetric_shift == pytest.approx(-0.2 / 0.7, abs=1e-5)
    assert conditions.verdicts["ishiguro_1"].holds


def test_unbounded_losses_and_negative_weights_have_no_theorem():
    assert theory.check(T_BAR, T_BAR, "cce").verdicts["ishiguro_3"].failures == (
        "cce is unbounded",
    )
    lopsided = [[0.9, 0.1], [0.7, 0.3]]
    assert (
        "weight 0 is -2"
        in theory.check(lopsided, lopsided, "mae").verdicts["ishiguro_1"].failures[0]
    )


@pytest.mark.parametrize("loss", ["cce", "mae", "gce", "mse"])
def test_exclusion_theorem_1_says_when_the_true_class_is_the_minimiser(loss):
    biased = np.array([[0, 0.95, 0.05], [0.5, 0, 0.5], [0.3, 0.7, 0]])
    values = np.asarray(cll.exclusion_loss(jnp.log(GRID + 1e-9), loss))
    is_exact = (GRID[(values @ biased.T).argmin(0)] == np.eye(3)).all()
    verdicts = theory.check(T_BAR, biased, loss).verdicts
    assert verdicts["exclusion_1"].holds == is_exact == (loss != "mse")
    assert not verdicts["exclusion_2"].holds


@pytest.mark.parametrize("loss", ["cce", "mae", "gce"])
def test_exclusion_theorem_2_says_when_the_risk_is_affine_in_the_clean_one(loss):
    noisy = np.asarray(cll.exclusion_loss(jnp.log(GRID + 1e-9), loss)) @ T_BAR[0]
    is_affine = np.corrcoef(noisy, 2 - 2 * GRID[:, 0])[0, 1] > 1 - 1e-6
    assert theory.check(T_BAR, T_BAR, loss).verdicts["exclusion_2"].holds == is_affine
    assert not theory.check(T_BAR, T_BAR @ symmetric(0.1), loss).verdicts["exclusion_2"].holds


def test_the_search_finds_the_exact_bounds_of_a_users_loss():
    """MSE's weighted sum is greatest at a corner, and least inside."""
    t_hat = cll.perturbed_matrix()
    t = t_hat @ cll.symmetric_noise(10, 0.2)
    exact = theory.check(t_hat, t, "mse")
    found = theory.check(t_hat, t, lambda logits: cll.losses.mse(logits))
    assert found.bounds == pytest.approx(exact.bounds, rel=1e-5)
    assert not found.verdicts["ishiguro_1"].holds
    verdict = found.verdicts["ishiguro_3"]
    assert verdict.gap == pytest.approx(exact.verdicts["ishiguro_3"].gap, rel=1e-3)
    assert "search" in verdict.assumes and exact.verdicts["ishiguro_3"].assumes is None


def test_a_users_loss_is_found_symmetric_unbounded_or_faulty():
    @cll.register_loss
    def normalised(logits):  # Its sum over the classes is 1,000 by construction.
        return 1000 * cll.losses.cce(logits) / cll.losses.cce(logits).sum(-1, keepdims=True)

    t = cll.complementary_matrix(4)
    verdicts = theory.check(t, t, "normalised").verdicts
    assert verdicts["ishiguro_1"].holds and not verdicts["exclusion_2"].holds
    for unbounded in (cll.losses.cce, lambda g: jnp.log1p(cll.losses.cce(g))):
        assert theory.check(t, t, unbounded).bounds is None
    with pytest.raises(cll.InputError, match="NaN"):
        theory.check(t, t, jnp.log)
