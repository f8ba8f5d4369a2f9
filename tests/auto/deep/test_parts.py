"""The deep student's parts, with hand-made probabilities and no training."""

import dataclasses
import types

import jax
import numpy as np
import pytest
from scipy.special import log_softmax, softmax

from cll_jax.auto.calibration import fit_inverse_temperature
from cll_jax.auto.deep import recipe, views
from cll_jax.auto.deep.checkpoints import Checkpoint, in_cache
from cll_jax.auto.deep.network import whitening
from cll_jax.auto.deep.targets import SELF_TRAINING, Teaching, likely_shares, method, targets_of
from cll_jax.auto.deep.training import Budget
from cll_jax.auto.label_models.contract import LabelFit
from cll_jax.auto.tuning import TUNING
from cll_jax.classifier.assessment import assess
from cll_jax.inputs.rows import Rows
from cll_jax.labels.statements import Labels
from cll_jax.methods import Assumptions, Context
from cll_jax.training.choices import Choices

UNIFORM = (1 - np.eye(4)) / 3
CHOICES = Choices(Assumptions.of(UNIFORM), 0)


def label_fit():
    """Labels that follow the uniform matrix."""
    model = types.SimpleNamespace(
        tuning=TUNING,
        observe=lambda labels: labels.counts,
        log_evidence=lambda params, counts, *_: np.log(counts @ UNIFORM + 1e-9),
        hidden_errors=lambda labels: 0.0,
    )
    return LabelFit((model,), [((),)])


def calibrated(rows, seed=0):
    """Log-probabilities, and classes that are drawn from them."""
    generator = np.random.default_rng(seed)
    log_p = log_softmax(2 * generator.normal(size=(rows, 4)), axis=1)
    return log_p, (log_p + generator.gumbel(size=log_p.shape)).argmax(1)


@pytest.mark.parametrize(
    ("shape", "sides"),
    [((8, 8), (16, 16)), ((28, 28), (32, 32)), ((480, 640), (24, 40)), ((5, 400), (16, 288))],
)
def test_images_of_any_size_get_sides_that_the_network_can_halve(shape, sides):
    network = Budget.of((1000, *shape, 7), CHOICES).network
    assert (network.rows, network.columns) == sides


def test_an_accelerator_gets_a_wider_network_and_more_epochs(monkeypatch):
    on_cpu = Budget.of((50_000, 32, 32, 3), CHOICES)
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    on_gpu = Budget.of((50_000, 32, 32, 3), CHOICES)
    assert on_gpu.network.channels > on_cpu.network.channels
    assert on_gpu.epochs > on_cpu.epochs
    assert Budget.of((50_000, 32, 32, 3), dataclasses.replace(CHOICES, epochs=7)).epochs == 7


def test_whitened_patches_are_uncorrelated_and_blank_images_do_no_harm():
    images = np.random.default_rng(0).random((3000, 4, 4, 2)).cumsum(1) / 4
    fixed = whitening(images)
    components = np.einsum("nhwc,hwcd->nd", images - fixed["centre"], fixed["filters"])
    covariance = components.T @ components / 3000
    np.testing.assert_allclose(covariance, np.diag(np.diag(covariance)), atol=1e-5)
    # The damping keeps the weakest a little below 1.
    np.testing.assert_allclose(np.diag(covariance), 0.9, atol=0.1)
    assert np.isfinite(whitening(np.ones((5, 8, 8, 1)))["filters"]).all()


@pytest.mark.parametrize("mirror", [False, True])
def test_a_view_is_mirrored_only_if_that_is_allowed(mirror):
    brighter_right = np.tile(np.float32(np.linspace(0, 1, 20))[None, :, None], (12, 1, 5))
    keys = jax.random.split(jax.random.key(0), 200)
    changes = SELF_TRAINING.changes
    seen = jax.jit(jax.vmap(lambda key: views.view(key, brighter_right, mirror, changes)))(keys)
    seen = np.asarray(seen)
    turned = seen[:, :, :10].mean((1, 2, 3)) > seen[:, :, 10:].mean((1, 2, 3))
    assert turned.mean() == pytest.approx(0.5 * mirror, abs=0.1 * mirror)


@pytest.mark.parametrize(("axis", "keeps"), [(1, True), (2, False)])
def test_mirroring_is_refused_where_left_and_right_tell_the_classes_apart(axis, keeps):
    images = np.zeros((100, 8, 8, 1))
    halves = np.moveaxis(images, axis, 1)
    halves[::2, :4], halves[1::2, 4:] = 1, 1

    def log_probabilities(inputs):
        x = np.moveaxis(inputs[np.arange(len(inputs))], axis, 1)
        return log_softmax(x.reshape(len(x), 2, -1).sum(2), axis=1)

    predictor = types.SimpleNamespace(log_probabilities=log_probabilities)
    assert views.mirroring_keeps_classes(predictor, Rows(images.shape, images.__getitem__)) == keeps


def test_targets_obey_the_labels_and_the_shares_and_follow_the_output():
    beliefs = np.float32(np.exp(calibrated(400)[0]))
    evidence = np.zeros_like(beliefs)
    evidence[:100, 0] = -30
    shares, weights = np.array([0.1, 0.2, 0.3, 0.4]), np.linspace(0.5, 1.5, 400)
    teaching = Teaching(beliefs, evidence, weights, shares)
    memory = teaching.first_memory(still_steps=1)
    taught = np.asarray(targets_of(teaching.lesson, evidence, memory))
    np.testing.assert_allclose(np.average(taught, 0, weights), shares, atol=0.005)
    np.testing.assert_allclose(taught.sum(1), 1, rtol=1e-5)
    assert taught[:100, 0].max() < 1e-6

    context, sure = Context(None, state=memory), np.tile([0.0, 50, 0, 0], (400, 1))
    for moved in (0, 0.6):
        context = context._replace(
            state=method(False, SELF_TRAINING).after_step(sure, evidence, weights, context)
        )
        np.testing.assert_allclose(
            context.state.rows[0], (1 - moved) * beliefs + moved * sure / 50, atol=1e-6
        )


@pytest.mark.parametrize(
    ("confidence", "chance", "copies"), [(0.9, 0.6, True), (0.6, 0.6, False), (0.9, 0.1, False)]
)
def test_only_sure_beliefs_beside_weak_labels_are_copied(confidence, chance, copies):
    beliefs = np.float32([[confidence, 1 - confidence], [1 - confidence, confidence]])
    evidence = np.log(np.float32([[1, chance], [chance, 1]]))
    teaching = Teaching(beliefs, evidence, np.ones(2), np.full(2, 0.5))
    memory = teaching.first_memory(still_steps=0)
    swayed = memory._replace(rows=(beliefs[::-1], beliefs))
    by_bayes = confidence / (confidence + (1 - confidence) * chance)
    taught = targets_of(teaching.lesson, evidence, swayed)[0, 0]
    assert (taught == pytest.approx(by_bayes, abs=1e-4)) == copies


@pytest.mark.parametrize("truth", [[0.25] * 4, [0.55, 0.15, 0.15, 0.15]])
def test_an_unsure_models_shares_count_only_if_the_labels_bear_them_out(truth, draw_labels):
    classes = np.random.default_rng(0).choice(4, 5000, p=truth)
    evidence = np.log(draw_labels(classes, UNIFORM, 1).counts @ UNIFORM + 1e-9)
    beliefs = np.tile([0.55, 0.15, 0.15, 0.15], (5000, 1))
    shares = likely_shares(beliefs, evidence, np.ones(5000), np.full(4, 0.25))
    np.testing.assert_allclose(shares, truth, atol=0.1)


@pytest.mark.parametrize(
    ("rows", "held_out"), [(2, 1), (1000, 200), (20_000, 2500), (80_000, 4000)]
)
def test_how_many_rows_are_held_out(rows, held_out):
    labels = Labels.from_counts(np.arange(4), np.eye(4)[np.arange(rows) % 4])
    assert len(recipe.held_out_rows(labels, 0)) == held_out


def test_groups_are_held_out_whole_and_their_labels_are_gone():
    counts = np.eye(4)[np.arange(300) % 4] * (np.arange(300) < 240)[:, None]
    labels = Labels.from_counts(np.arange(4), counts)
    labels = dataclasses.replace(labels, groups=np.arange(300) // 3)
    rows = recipe.held_out_rows(labels, 0)
    seen = recipe.without_labels_of(rows, labels)
    assert len(seen) == 300
    assert sorted([*rows, *seen.labelled_rows]) == list(range(240))
    assert not set(labels.groups[rows]) & set(labels.groups[seen.labelled_rows])


def test_a_worse_model_is_found_out_and_an_equal_one_is_not(draw_labels):
    log_p, classes = calibrated(2000)
    losses = label_fit().losses(draw_labels(classes, UNIFORM, 1))
    right, unrelated = losses(log_p), losses(calibrated(2000, seed=5)[0])
    assert recipe.is_clearly_worse(unrelated, right)
    assert not recipe.is_clearly_worse(right, unrelated)
    assert not recipe.is_clearly_worse(right, right)


def test_labels_and_the_ordinary_student_each_find_a_known_temperature(draw_labels):
    log_p, classes = calibrated(20_000)
    labels = draw_labels(classes, UNIFORM, 1)
    factor = fit_inverse_temperature(2 * log_p, labels, label_fit(), 0.6, TUNING)
    assert factor == pytest.approx(0.5, abs=0.04)

    # Each piece of evidence is the class's mean plus noise, so these posteriors are exact.
    first, second = 1.2 * np.eye(4)[classes] + np.random.default_rng(2).normal(size=(2, 20_000, 4))
    ordinary, better = softmax(1.2 * first, axis=1), 1.2 * (first + second)
    assert recipe.expected_inverse_temperature(2 * better, ordinary) == pytest.approx(0.5, abs=0.05)


def test_a_report_is_measured_by_the_held_out_rows_and_counts_all_the_labels(draw_labels):
    classes = np.arange(2000) % 4
    labels, rows = draw_labels(classes, UNIFORM), np.arange(1, 2000, 5)
    predictions = classes[rows].copy()
    predictions[:10] = labels.counts[rows[:10]].argmax(1)
    report = assess(np.eye(4)[predictions], labels, UNIFORM, "a model", rows=rows)
    assert report.accuracy.value == pytest.approx(1 - 3 * 10 / 400)
    assert (report.labelled_rows, sum(report.label_counts)) == (2000, 2000)
    assert [suspect.row for suspect in report.suspects] == rows[:10].tolist()
    assert "400 of the 2,000 labelled rows" in report.assumption


def test_a_damaged_or_foreign_checkpoint_is_not_resumed(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("CLL_JAX_CACHE", str(tmp_path))
    path = tmp_path / "checkpoints" / "name.npz"
    with pytest.raises(KeyboardInterrupt), in_cache("name") as checkpoint:
        checkpoint.only_for("a").save({"x": np.arange(100)})
        raise KeyboardInterrupt
    stored = Checkpoint(dict(np.load(path)), print)
    assert stored.only_for("a").stored["x"].sum() == 4950
    assert stored.only_for("b").stored is None

    path.write_bytes(path.read_bytes()[:-30])
    with in_cache("name") as checkpoint:
        assert checkpoint.stored is None
    assert "damaged" in caplog.text
    assert not path.exists()


def test_a_view_without_a_crop_moves_whole_pixels():
    stripes = np.tile(np.float32([0.3, 0.7])[:, None], (32, 16, 1))
    view = jax.vmap(lambda key: views.view(key, stripes, True, views.Changes(cutout=0)))
    for seen in np.asarray(view(jax.random.split(jax.random.key(0), 20))):
        assert np.ptp(seen) > 0.2 and np.ptp(seen[seen > seen.mean()]) < 1e-4
