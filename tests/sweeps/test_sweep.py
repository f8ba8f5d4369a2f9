import json

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

import cll_jax as cll
from cll_jax.sweeps.plan import Plan
from cll_jax.training import hardware, optimizers, protocols
from cll_jax.training.protocols import learning_rates, training_defaults


@pytest.fixture
def small(blobs):
    return {"dataset": blobs, "model": "linear", "epochs": 3}


def assert_same_params(first, second, **tolerance):
    jax.tree.map(lambda a, b: assert_allclose(a, b, **tolerance), first.params, second.params)


def test_the_loop_is_algorithm_1_with_decay_and_a_schedule(small):
    settings = {"optimizer": "sgd", "learning_rate": 4, "weight_decay": 0.01, "gamma": 0.5}
    settings |= small | {"batch_size": 100, "schedule": "halve_each_quarter", "epochs": 4}
    plan = Plan([settings])
    trainer = plan.epoch_runs.trainer(plan.settings(plan.chunks()[0]))
    job, start = trainer.jobs[0], trainer.state().params["model"]["Dense_0"]
    w = np.column_stack([start["kernel"][0], start["bias"][0]]).astype(float)
    x = small["dataset"]["x_train"].astype(float)
    x, ascents = np.column_stack([(x - x.mean(0)) / x.std(0), np.ones(len(x))]), []
    for epoch in range(4):
        for rows in job.epoch(epoch, 100).rows:
            p, mask = softmax(x[rows] @ w.T, axis=1), job.task.labels[rows]
            factors = (mask / mask.sum(0) / 4) @ (1 - 3 * np.eye(4))
            risks = (factors * (2 - 2 * p)).sum(0)
            ascents.append(risks.min() < 0)
            by_p = -2 * factors * (-1.0 * (risks < 0) if ascents[-1] else 1)
            gradient = (p * (by_p - (p * by_p).sum(1, keepdims=True))).T @ x[rows]
            w -= 4 / 2**epoch * (0.5 if ascents[-1] else 1) * (gradient + 0.01 * w)
    (run,) = cll.sweep(**settings)
    assert 0 < run.ascent_share == pytest.approx(np.mean(ascents), abs=1e-5)
    assert_allclose(run.params["Dense_0"]["kernel"], w[:, :-1], atol=1e-4)
    held_out = job.validation_rows
    losses, mask = 2 - 2 * softmax(x[held_out] @ w.T, axis=1), job.task.labels[held_out]
    expected = ((mask / mask.sum(0) / 4) @ (1 - 3 * np.eye(4)) * losses).sum()
    assert run.validation_loss == pytest.approx(expected, abs=1e-4)
    assert run.validation_hit_rate == pytest.approx(mask[range(60), losses.argmin(1)].mean())
    # Under uniform labels of four classes, label k has the chance (1 − pₖ)/3.
    assert run.validation_brier == pytest.approx(((losses / 6 - mask) ** 2).sum(1).mean(), abs=1e-5)


def test_an_epoch_covers_every_training_row_and_no_held_out_one(small):
    plan = Plan([small])
    job = plan.epoch_runs.job(next(iter(plan.specs.values())).settings)
    assert len(job.validation_rows) == 60
    assert set(job.epoch(0, 256).rows.ravel()) == set(range(600)) - set(job.validation_rows)
    assert (job.epoch(0, 256).rows != job.epoch(1, 256).rows).any()


@pytest.mark.parametrize("vectorised", [True, False])
def test_a_run_is_the_same_alone_and_in_a_sweep(small, vectorised, monkeypatch):
    monkeypatch.setattr(hardware, "_vectorises", lambda size: vectorised)
    results = cll.sweep(**small, noise_rate=[0, 0.2, 0.4], seed=[0, 1, 2])  # 9 runs on 4 devices
    (alone,) = cll.sweep(**small, noise_rate=0.4, seed=1)
    assert results[7].id == alone.id
    assert_array_equal(results[7].labels, alone.labels)
    assert_same_params(results[7], alone, atol=1e-6)
    frame = results.to_frame()
    assert frame[["noise_rate", "seed"]].drop_duplicates().shape == (9, 2)
    assert len(results.plot().axes) == 3


def test_new_values_compile_nothing(small):
    traces = []

    def counted(logits):
        traces.append(1)
        return cll.losses.mae(logits)

    cll.sweep(**small, loss=counted, noise_rate=[0, 0.1], seed=[0, 1, 2])
    assert len(traces) == 2  # the step and the validation
    new = {"learning_rate": 0.02, "beta": 0.1, "gamma": 0.5, "weight_decay": 1e-3, "epochs": 2}
    new |= {
        "noise": "asymmetric",
        "noise_pairs": [(0, 1)],
        "transition": "random",
        "assume": "true",
    }
    cll.sweep(**small | new, loss=counted, noise_rate=[0.2, 0.3, 0.4], seed=[5, 6])
    assert len(traces) == 2


def test_a_diverged_run_has_no_accuracy_and_spoils_nothing(small, tmp_path):
    rates = [0.1, 1e30, 0.2, 0.3, 0.4]
    settings = small | {"optimizer": "sgd", "weight_decay": 0.01}
    sound, diverged, *_ = cll.sweep(**settings, learning_rate=rates, out=tmp_path)
    assert (diverged.diverged, diverged.diverged_at_epoch, diverged.test_accuracy) == (
        True,
        1,
        None,
    )
    assert_same_params(sound, cll.sweep(**settings, learning_rate=0.1)[0], atol=1e-6)
    assert "NaN" not in (tmp_path / "results.json").read_text()


def test_little_memory_means_chunks_and_streaming_with_the_same_results(small):
    settings = small | {"seed": range(5), "batch_size": 32}
    tight = Plan([settings], execution=hardware.Execution(memory_gb=4e-5))
    assert (len(tight.chunks()), tight.epoch_runs.train_feed.resident) == (2, False)
    for streamed, resident in zip(
        cll.sweep(**settings, memory_gb=4e-5), cll.sweep(**settings), strict=True
    ):
        assert_same_params(streamed, resident, atol=1e-6)
        assert streamed.history["test_accuracy"] == resident.history["test_accuracy"]


def test_scoring_less_often_changes_no_final_figure(small):
    often, rarely = (cll.sweep(**small | {"epochs": 20}, evaluate_every=n)[0] for n in (1, 8))
    assert rarely.history["epoch"] == [8, 16, 19, 20]
    for name in ("test_accuracy", "test_accuracy_last_tenth", "validation_loss", "ascent_share"):
        assert rarely[name] == often[name]
    history = often.history
    assert often.test_accuracy_last_tenth == pytest.approx(np.mean(history["test_accuracy"][-2:]))
    best = np.argmin(history["validation_loss"])
    assert often.test_accuracy_at_best_validation == history["test_accuracy"][best]
    assert np.mean(often.per_class_accuracy) == pytest.approx(often.test_accuracy)


def test_test_labels_do_not_reach_the_learner(small):
    shuffled = small["dataset"] | {"y_test": np.roll(small["dataset"]["y_test"], 1)}
    honest, misled = cll.sweep(**small)[0], cll.sweep(**small | {"dataset": shuffled})[0]
    assert_same_params(honest, misled, rtol=0)
    assert honest.best_validation_epoch == misled.best_validation_epoch


def test_asymmetric_noise_needs_the_implied_label_shares(caplog):
    """With the observed shares one class's risk starts negative, and training only ascends."""
    rng = np.random.default_rng(0)
    y = np.arange(12_000) % 10
    x = (np.eye(10)[y] + 0.1 * rng.normal(size=(12_000, 10))).astype(np.float32)
    data = {"x_train": x, "y_train": y, "x_test": x[:500], "y_test": y[:500]}
    settings = {"model": "linear", "epochs": 10, "learning_rate": 0.01, "noise": "asymmetric"}
    implied, observed = cll.sweep(
        dataset=data, noise_rate=0.4, label_shares=["implied", "observed"], **settings
    )
    assert implied.test_accuracy > 0.95
    assert observed.test_accuracy < 0.5
    assert observed.ascent_share > 0.9
    assert "imply a share of -0." in caplog.text


def test_pairs_that_make_no_sense_are_skipped_and_repeats_dropped(small, caplog):
    plan = Plan([small | {"method": "exclusion,scl_nl", "loss": "sl,mae", "beta": [0, 1]}])
    runs = [(spec.described["method"], spec.described["loss"]) for spec in plan.specs.values()]
    assert runs == [("exclusion", "mae"), ("scl_nl", None)]
    assert "exclusion cannot use the loss sl" in caplog.text


def test_two_classes_several_labels_and_the_supervised_ceiling(small):
    data = small["dataset"] | {name: small["dataset"][name] % 2 for name in ("y_train", "y_test")}
    common = small | {"learning_rate": 0.1, "epochs": 10}
    assert cll.sweep(**common | {"dataset": data})[0].test_accuracy > 0.95
    three, ceiling = cll.sweep(**common, method=["forward", "supervised"], labels_per_example=3)
    assert_array_equal(three.labels, 1 - np.eye(4)[small["dataset"]["y_train"]])
    assert min(three.test_accuracy, ceiling.test_accuracy) > 0.95
    assert three.ascent_share is None


def test_labels_from_a_file_are_the_ones_used(small, tmp_path):
    labels = (small["dataset"]["y_train"][:, None] + [[1, 1, 2]]) % 4
    np.savez(tmp_path / "real.npz", cl_labels=labels, ord_labels=labels[:, 0])
    (run,) = cll.sweep(**small, labels_file=tmp_path / "real.npz", labels_per_example=2)
    assert_array_equal(run.labels, 2 * np.eye(4)[labels[:, 0]])
    assert json.dumps(run.record)


def test_an_array_of_labels_is_used_and_known_by_its_contents(small, tmp_path):
    labels = (small["dataset"]["y_train"] + 1) % 4
    (run,) = cll.sweep(**small, labels_file=labels, out=tmp_path)
    assert_array_equal(run.labels, np.eye(4)[labels])
    assert json.loads((tmp_path / "results.json").read_text())["runs"] == [run.record]
    assert list(Plan([small | {"labels_file": labels.tolist()}]).specs) == [run.id]
    assert list(Plan([small | {"labels_file": labels[::-1]}]).specs) != [run.id]
    with pytest.raises(cll.InputError, match="labels_file has labels for 10 rows"):
        cll.sweep(**small, labels_file=labels[:10])


def test_a_noise_matrix_changes_the_labels_as_it_says(small, tmp_path):
    to_next = np.roll(np.eye(4), 1, axis=1)
    (clean,) = cll.sweep(**small, transition=to_next)
    (noisy,) = cll.sweep(**small, transition=to_next, noise=to_next, out=tmp_path)
    assert_array_equal(clean.labels.argmax(1), (small["dataset"]["y_train"] + 1) % 4)
    assert_array_equal(noisy.labels.argmax(1), (small["dataset"]["y_train"] + 2) % 4)
    assert json.loads((tmp_path / "results.json").read_text())["runs"] == [noisy.record]
    assert list(Plan([small | {"transition": to_next, "noise": to_next.tolist()}]).specs) == [
        noisy.id
    ]


def test_a_noise_matrix_brings_its_own_rate(small):
    matrix = cll.symmetric_noise(4, 0.3)
    plan = Plan([small | {"noise": ["symmetric", matrix], "noise_rate": [0.1, 0.3]}])
    specs = list(plan.specs.values())
    assert [spec.described["noise_rate"] for spec in specs] == [0.1, 0.3, 0.3]
    assert_array_equal(*(spec.kind.labels(spec.settings) for spec in specs[1:]))
    with pytest.raises(cll.InputError, match="leave out noise_rate"):
        cll.sweep(**small, noise=matrix, noise_rate=0.1)
    with pytest.raises(cll.InputError, match=r"row 0 sums to 2"):
        cll.sweep(**small, noise=2 * np.eye(4))


def test_a_run_predicts_through_its_methods_decoder(small):
    """With this biased matrix, the raw logits of cpe_i would point at the complementary label."""
    t = 0.9 * np.roll(np.eye(4), 1, axis=1) + 0.1 * (1 - np.eye(4)) / 3
    settings = small | {"method": "cpe_i", "transition": t, "assume": t, "learning_rate": 0.1}
    (run,) = cll.sweep(**settings)
    predictions = run.predict(small["dataset"]["x_test"])
    assert np.mean(predictions == small["dataset"]["y_test"]) == run.test_accuracy > 0.9


def test_every_named_optimizer_can_be_built():
    assert tuple(optimizers._NAMED) == protocols.OPTIMIZERS


def test_the_papers_presets():
    cifar = training_defaults(None, "cifar10", (50_000, 32, 32, 3))
    names = ("model", "optimizer", "learning_rate", "epochs", "batch_size", "sl_alpha")
    assert [cifar[name] for name in names] == ["cnn", "adam", 1e-3, 300, 256, 0.1]
    rates = protocols.learning_rates(cifar["schedule"], 1e-3, 300)
    assert rates.tolist() == pytest.approx([1e-3] * 225 + [1e-4] * 75)
    assert training_defaults("ishiguro", "cifar10", (50_000, 32, 32, 3))["schedule"] == "constant"
    assert training_defaults(None, "cifar10", (50_000, 32, 32, 3), "mlp")["learning_rate"] == 1e-4
    assert training_defaults(None, "own", (90_000, 28, 28, 1), "cnn")["learning_rate"] == 1e-3
    assert training_defaults(None, "digits", (1437, 8, 8, 1))["learning_rate"] == 3e-3
    exclusion, pocr = (
        training_defaults(name, "mnist", (9, 28, 28, 1)) for name in ("exclusion", "pocr")
    )
    rates = learning_rates(exclusion["schedule"], 1, exclusion["epochs"])
    assert_allclose(rates, np.repeat([1, 0.5, 0.25, 0.125], 50))
    rates = learning_rates(pocr["schedule"], pocr["learning_rate"], pocr["epochs"])
    assert_allclose(rates, np.repeat([0.1, 0.01, 0.001], [100, 50, 50]))
