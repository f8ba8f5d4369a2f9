"""Each baseline against a known value or an identity."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax

import cll_jax as cll
from cll_jax.methods import Assumptions, Context, get_loss, get_method

G = np.array([2.0, 1, 0, -1])
P = softmax(G)
UNIFORM = Assumptions.of((1 - np.eye(4)) / 3)


def value(name, loss=None, labels=((0, 1, 0, 0),), logits=(G,), assumptions=UNIFORM, **extra):
    method = get_method(name)
    context = Context(assumptions, loss and get_loss(loss), method.init(assumptions), **extra)
    logits, labels = jnp.asarray(np.array(logits)), jnp.array(labels)
    return float(jnp.sum(method.objective(logits, labels, jnp.ones(len(labels)), context)))


@pytest.mark.parametrize(
    ("name", "loss", "expected"),
    [
        ("pc", "sigmoid", 1.880797),
        ("pc", "ramp", 2),
        ("ova", "sigmoid", 1.181146),
        ("backward", "cce", 3.440190),
        ("mcl_unbiased", "cce", 3.440190),
        ("forward", "cce", 1.368956),
        ("cpe_f", None, 1.368956),
        ("cpe_i", None, -np.log(P[1])),
        ("cpe_t", None, -np.log(0.99 * (1 - P[1]) / 3 + 0.0025)),
        ("scl_nl", None, 0.270344),
        ("scl_exp", None, 1.267293),
        ("dm", None, 1.755893),
        ("op", None, 2.440190),
        ("op_w", None, 2.44177e-6),
        ("mcl_mae", None, 1.421297),
        ("mcl_unbiased", "mae", 1.421297),
        ("mcl_exp", None, 2.797265),
        ("mcl_log", None, 1.622062),
    ],
)
def test_check_values(name, loss, expected):
    assert value(name, loss) == pytest.approx(expected, rel=5e-6)


def test_pc_and_ova_are_unbiased_after_their_constants():
    others = np.eye(4)[1:]
    mean = {n: np.mean([value(n, "sigmoid", [label]) for label in others]) for n in ("pc", "ova")}
    assert 3 * mean["pc"] - 6 + 3 == pytest.approx(expit(G[1:] - G[0]).sum(), abs=1e-5)
    assert 3 * mean["ova"] - 2 == pytest.approx(expit(-G[0]) + expit(G[1:]).mean(), abs=1e-5)


@pytest.mark.parametrize("size", [1, 2, 3])
def test_mcl_is_unbiased_over_all_sets(size):
    masks = [np.eye(4)[list(s)].sum(0) for s in itertools.combinations((1, 2, 3), size)]
    actual = value("mcl_unbiased", "cce", masks, [G] * len(masks))
    assert actual == pytest.approx(-np.log(P[0]), abs=1e-5)


def test_the_infinite_loss_of_a_class_that_is_ruled_out_does_no_harm():
    logits = [[1, 0, 0, -np.inf]]
    losses = np.log(np.e + 2) - np.array([1, 0, 0])
    assert value("mcl_unbiased", "cce", [[0, 1, 1, 1]], logits) == pytest.approx(losses[0])
    # Class 3's risk is −inf and is clipped. Each other class's is a quarter of its loss.
    assert value("nn", "cce", [[0, 0, 0, 1]], logits) == pytest.approx(losses.sum() / 4)


def test_nn_clips_each_true_class():
    assumptions = Assumptions.of([[0, 0.7, 0.3], [0.4, 0, 0.6], [0.5, 0.5, 0]])
    assumptions = assumptions._replace(label_shares=np.array([0.2, 0.5, 0.3]))
    logits = [[2, 0, -1], [0, 1, 0], [-1, 0.5, 2], [1, 1, 0]]
    actual = value("nn", "cce", np.eye(3)[[1, 1, 0, 2]], logits, assumptions)
    assert actual == pytest.approx(0.150742 + 0.020375, abs=2e-6)


def test_scarce_uses_the_class_shares():
    shares, rng = np.array([0.4, 0.3, 0.2, 0.1]), np.random.default_rng(0)
    logits, labels = rng.normal(size=(5, 4)), np.eye(4)[[0, 0, 1, 2, 1]]
    labels[0, 2] = 1
    expected = np.logaddexp(0, -logits[:, 3]).mean()  # no row says "not 3"
    for k in range(3):
        marked = logits[labels[:, k] == 1, k]
        positive = np.logaddexp(0, -logits[:, k]).mean()
        positive -= (1 - shares[k]) * np.logaddexp(0, -marked).mean()
        expected += abs(positive) + (1 - shares[k]) * np.logaddexp(0, marked).mean()
    assumptions = Assumptions.of(UNIFORM.t_hat, shares)
    assert value("scarce", None, labels, logits, assumptions) == pytest.approx(expected, abs=1e-5)


def test_cpe_i_predicts_the_least_likely_label():
    scores = get_method("cpe_i").decode(jnp.array([[0.5, 0.4, -1, 0.6]]), Context(UNIFORM))
    assert scores.argmax() == 2


def test_cpe_t_can_learn_that_labels_are_noisy():
    method = get_method("cpe_t")

    def objective(params):
        context = Context(UNIFORM, params=params)
        return method.objective(jnp.array([G]), jnp.eye(4)[:1], jnp.ones(1), context)

    assert jax.grad(objective)(method.init(UNIFORM))[0, 0] < 0


@pytest.mark.parametrize(("epoch", "weight"), [(0, 0), (50, 0.5), (160, 1)])
def test_pocr_ramps_in_its_consistency(epoch, weight):
    target, views = softmax(G[[0, 2]]), np.array([[[0, 1, 2, 3.0]], [[1, 0, 0, 1.0]]])
    divergence = sum(target @ np.log(target / softmax(view[0])[[0, 2]]) for view in views)
    actual = value("pocr", None, [[0, 1, 0, 1]], epoch=epoch, view_logits=tuple(views))
    assert actual == pytest.approx(-np.log(1 - P[[1, 3]]).sum() + weight * divergence, abs=1e-5)


def test_pocrs_target_has_no_gradient():
    def gradient(views):
        context = Context(UNIFORM, epoch=100, view_logits=views)
        return jax.grad(get_method("pocr").objective)(
            jnp.array([G]), jnp.eye(4)[1:2], jnp.ones(1), context
        )

    assert_allclose(gradient((jnp.zeros((1, 4)),)), gradient(()))


def test_a_registered_loss_and_method_sweep_beside_the_built_in_ones(blobs):
    @cll.register_loss
    def own_mae(logits):
        return 2 - 2 * jax.nn.softmax(logits)

    @cll.register_method
    def own_exp(logits):
        return jnp.exp(jax.nn.softmax(logits))

    common = {"dataset": blobs, "model": "linear", "epochs": 3}
    for choices in ({"loss": ["mae", "own_mae"]}, {"method": ["scl_exp", own_exp]}):
        built_in, registered = cll.sweep(**common, **choices)
        assert_allclose(registered.history["train_loss"], built_in.history["train_loss"], rtol=1e-5)
    assert registered.method == "own_exp"


def test_a_wrong_shape_or_a_taken_name_is_refused(blobs):
    with pytest.raises(cll.InputError, match="one loss for every class"):
        cll.sweep(dataset=blobs, model="linear", epochs=1, loss=lambda logits: logits.sum(-1))
    with pytest.raises(cll.InputError, match="built-in"):
        cll.register_loss(cll.losses.mae)
    with pytest.raises(cll.InputError, match="takes a function"):
        cll.register_method("a name")
