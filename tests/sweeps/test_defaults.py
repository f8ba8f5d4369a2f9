"""What a sweep assumes unless it is told, and what it gives for a paper."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import confusion_matrix

import cll_jax as cll
from cll_jax.maths.evidence import unequal_shares

UNIFORM = (1 - np.eye(10)) / 9
QUICK = {"model": "linear", "epochs": 10, "learning_rate": 0.02}


@pytest.mark.parametrize("rows", [300, 1400, 45_000])
@pytest.mark.parametrize("rate", [0, 0.2, 0.6])
def test_equal_classes_stay_equal(rows, rate):
    labels = UNIFORM.mean(0) @ np.asarray(cll.symmetric_noise(10, rate), float)
    for counts in np.random.default_rng(0).multinomial(rows, labels / labels.sum(), 50):
        assert unequal_shares(counts, UNIFORM) is None


def test_labels_that_no_shares_explain_give_none():
    assert unequal_shares(np.array([20_000] + [3000] * 9), UNIFORM) is None


def test_unequal_classes_are_found_from_the_labels():
    rng, shares = np.random.default_rng(0), np.array([10, 3, 1, 1]) / 15
    y = rng.choice(4, 14_000, p=shares)
    x = (1.5 * np.eye(4)[y] + rng.normal(size=(len(y), 4))).astype(np.float32)
    data = {"x_train": x[2000:], "y_train": y[2000:], "x_test": x[:2000], "y_test": y[:2000]}
    found, told, equal = (
        cll.sweep(dataset=data, class_shares=given, **QUICK)[0]
        for given in (None, tuple(shares), (0.25,) * 4)
    )
    assert_allclose(found.estimated_shares, shares, atol=0.03)
    assert told.estimated_shares is None
    assert equal.test_accuracy + 0.04 < found.test_accuracy > told.test_accuracy - 0.02


def test_the_named_transition_is_assumed_but_never_its_noise():
    settings = QUICK | {"method": "forward", "transition": "strong"}
    (named,) = cll.sweep(**settings)
    oracle, uniform, measured = cll.sweep(**settings, assume=["true", "uniform", "measured"])
    assert named.history == oracle.history
    assert min(named.test_accuracy, measured.test_accuracy) > uniform.test_accuracy + 0.3
    assert [run.saw_true_labels for run in (named, uniform, measured)] == [False, False, True]
    noisy = cll.sweep(**settings, noise_rate=0.3, assume=[None, "true"])
    assert noisy[0].assume == "strong" and noisy[0].history != noisy[1].history


def test_a_measured_matrix_is_counted_from_the_true_classes(blobs):
    (run,) = cll.sweep(dataset=blobs, model="linear", epochs=1, noise_rate=0.2, assume="measured")
    counts = confusion_matrix(blobs["y_train"], run.labels.argmax(1), normalize="true")
    (told,) = cll.sweep(dataset=blobs, model="linear", epochs=1, noise_rate=0.2, assume=counts)
    assert_allclose(run.predict_proba(), told.predict_proba(), atol=1e-6)
    assert "true labels" in cll.Results([run]).to_latex()


def test_an_edited_helper_trains_again_and_the_old_results_are_kept(tmp_path, monkeypatch):
    def method(logits):
        return helpers.penalty(jax.nn.softmax(logits))

    helpers = type("helpers", (), {"penalty": staticmethod(jnp.square)})
    settings, epochs = QUICK | {"method": method, "out": tmp_path}, []
    before = cll.sweep(**settings)[0].history
    assert cll.sweep(**settings, on_epoch=lambda *given: epochs.append(given))[0].history == before
    assert not epochs
    helpers.penalty = staticmethod(jnp.negative)
    assert cll.sweep(**settings)[0].test_accuracy < 0.1 < before["test_accuracy"][-1]
    (kept,) = tmp_path.glob("code-*")
    assert cll.Results.load(kept)[0].history == before


def test_the_slope_in_the_noise_rate_at_zero_is_its_limit():
    """The label 0 has the chance q + η(1/2 − 3q/2), with q = 1/4."""

    def loss(rate):
        t = cll.complementary_matrix(3) @ cll.symmetric_noise(3, rate)
        return cll.forward_correction(cll.losses.cce, jnp.log(jnp.array([[0.5, 0.3, 0.2]])), t)[
            0, 0
        ]

    assert_allclose([jax.grad(loss)(rate) for rate in (0.0, 1e-6)], -0.5, rtol=1e-4)


def test_from_a_folder_to_a_table(tmp_path, blobs):
    settings = {"dataset": blobs, "model": "linear", "epochs": 2, "seed": [0, 1, 2]}
    backwards = cll.Method("backwards", lambda logits, labels, *_: -jnp.mean(logits * labels))
    results = cll.sweep(**settings, method=["scl_nl", backwards], learning_rate=0.1, out=tmp_path)
    run, loaded = results[0], cll.Results.load(tmp_path)
    assert_allclose(run.predict_proba(), run.predict_proba(blobs["x_test"]))
    predicted = run.predict_proba().argmax(1)
    assert (run.confusion_matrix() == confusion_matrix(blobs["y_test"], predicted)).all()
    assert [each.record for each in loaded] == [each.record for each in results]
    percents = [100 * each.test_accuracy for each in results if each.method == "scl_nl"]
    (line,) = (line for line in loaded.to_latex().splitlines() if "textbf" in line)
    assert f"{np.mean(percents):.2f}" in line and f"{np.std(percents, ddof=1):.2f}" in line
    with pytest.raises(cll.InputError, match="repeat the call of sweep"):
        loaded[0].predict_proba()


def test_lines_that_coincide_differ_in_colour_dashes_and_marks():
    runs = cll.sweep(model="linear", epochs=2, method=["scl_nl", "scl_exp", "forward", "backward"])
    lines = runs.plot().axes[0].lines
    for look in ("color", "linestyle", "marker", "linewidth"):
        assert len({getattr(line, f"get_{look}")() for line in lines}) == 4
