"""The plain functions give what the methods of their names train on, from labels in any form."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import cll_jax as cll
from cll_jax import baselines
from cll_jax.methods.registry import METHODS, get_loss, get_method

T_HAT = np.array([[0, 0.7, 0.3], [0.4, 0, 0.6], [0.5, 0.5, 0]])
TOLD = cll.Assumptions.of(T_HAT, [0.5, 0.3, 0.2])
LOGITS = np.random.default_rng(0).normal(size=(4, 3)).astype(np.float32)
SETS = [[0], [1, 2], [2], [1]]
COUNTS = np.array([[1, 0, 0], [0, 1, 1], [0, 0, 1], [0, 1, 0]])
TABLES = ("pc", "ova", "scl_nl", "scl_exp", "dm", "op", "op_w")
LOSS_OF = {
    **{n: lambda g, n=n: cll.label_mean(getattr(baselines, n)(g), SETS) for n in TABLES},
    "cpe_i": lambda g: cll.label_mean(baselines.cpe(g), SETS),
    "cpe_f": lambda g: cll.label_mean(baselines.cpe(g, T_HAT), SETS),
    "cpe_t": lambda g: cll.label_mean(baselines.cpe(g, 0.99 * T_HAT + 0.01 / 3), SETS),
    "mcl_unbiased": lambda g: baselines.mcl_unbiased(cll.losses.cce(g), SETS).mean(),
    "mcl_mae": lambda g: baselines.mcl_mae(g, SETS).mean(),
    "mcl_exp": lambda g: baselines.mcl_exp(g, SETS).mean(),
    "mcl_log": lambda g: baselines.mcl_log(g, SETS).mean(),
    "pocr": lambda g: baselines.pocr(g, SETS, [2 * g], 0.5).mean(),
    "scarce": lambda g: baselines.scarce(g, SETS, TOLD.class_shares).sum(),
    "nn": lambda g: baselines.nn(
        cll.class_risks(cll.losses.cce(g), SETS, TOLD.t_inv, TOLD.label_shares)
    ).sum(),
}


def test_every_other_method_is_one_of_the_papers_corrections_or_keeps_state():
    others = {"backward_ga", "backward", "forward", "exclusion", "supervised"}
    assert set(METHODS) - set(LOSS_OF) == others | {"proden", "plnl", "icm"}
    assert get_method(baselines.mcl_log) is METHODS["mcl_log"]


@pytest.mark.parametrize("name", LOSS_OF)
def test_a_function_gives_its_methods_loss(name):
    method = METHODS[name]

    @jax.jit
    def both(g):
        loss = method.default_loss and get_loss(method.default_loss)
        context = cll.Context(TOLD, loss, method.init(TOLD), 50, (2 * g,))
        return LOSS_OF[name](g), method.objective(g, COUNTS, jnp.ones(4), context).sum()

    assert_allclose(*both(LOGITS), rtol=1e-5)


def test_a_row_that_says_nothing_has_no_loss_and_no_gradient():
    mask = np.array([[0, 0, 0], [1, 1, 1], [1, 0, 0], [1, 0, 0]], bool)
    values, pull_back = jax.vjp(lambda g: baselines.mcl_log(g, mask), LOGITS)
    assert (values != 0).tolist() == pull_back(jnp.ones(4))[0].any(1).tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: baselines.mcl_log(LOGITS, [0, 1]), "logits must have shape"),
        (lambda: baselines.mcl_exp(LOGITS, [0, 1, 2, 3]), "Row 3 has label 3"),
        (lambda: baselines.pc(LOGITS, "hinge"), "Unknown binary loss"),
        (lambda: baselines.cpe(LOGITS, np.eye(4)), "t must have shape"),
        (lambda: baselines.scarce(LOGITS, SETS, [0.5, 0.5]), "class_shares must have shape"),
        (lambda: baselines.pocr(LOGITS, SETS, LOGITS), "view_logits must have shape"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(cll.InputError, match=message):
        call()
