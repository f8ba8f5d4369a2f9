"""Noise beyond one matrix: a matrix for each example, functions, and the built-in kinds."""

import functools
import json

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cll_jax as cll
from cll_jax.sweeps.plan import Plan

K, ROWS = 4, 600
TO_NEXT = np.roll(np.eye(K), 1, axis=1)


@pytest.fixture
def small(blobs):
    return {"dataset": blobs, "model": "linear", "epochs": 3}


@pytest.fixture
def y(blobs):
    return blobs["y_train"]


def specs(settings, **more):
    return list(Plan([settings | more]).specs.values())


def labels_of(settings, **more):
    (spec,) = specs(settings, **more)
    return spec.kind.labels(spec.settings)


def told(settings, **more):
    (spec,) = specs(settings, assume="true", **more)
    return spec.kind.simulation.assumptions(spec.settings).t_hat


def every_third_moves():
    return np.where((np.arange(ROWS) % 3 == 0)[:, None, None], TO_NEXT, np.eye(K))


def shift(labels, by=1):
    return (labels + by) % K


def test_each_example_is_labelled_by_its_own_matrices(small, y, tmp_path):
    stack, moved = every_third_moves(), np.arange(ROWS) % 3 == 0
    assert_array_equal(
        labels_of(small, transition=TO_NEXT, noise=stack).argmax(1), shift(y, 1 + moved)
    )
    np.save(tmp_path / "t.npy", stack @ TO_NEXT)
    both = {"transition": tmp_path / "t.npy", "noise": stack, "train_size": 300}
    assert_array_equal(labels_of(small, **both).argmax(1), shift(y, 1 + 2 * moved)[:300])
    (spec,) = specs(small, noise=stack)
    assert spec.described["noise_rate"] == pytest.approx(1 / 3, abs=1e-6)
    assert_allclose(
        told(small, transition=TO_NEXT, noise=stack), TO_NEXT @ (2 * np.eye(K) + TO_NEXT) / 3
    )


def test_every_form_of_one_noise_draws_the_same_labels(small):
    matrix = np.asarray(cll.symmetric_noise(K, 0.25))
    expected = labels_of(small, noise_rate=0.25, labels_per_example=2)
    for form in (
        {"noise": np.broadcast_to(matrix, (ROWS, K, K))},
        {"noise": cll.symmetric_noise, "noise_rate": 0.25},
        {"noise": "cll_jax:symmetric_noise", "noise_rate": 0.25},
        {"noise": functools.partial(cll.symmetric_noise, noise_rate=0.25)},
        {"noise": lambda x: np.tile(matrix, (len(x), 1, 1))},
    ):
        assert_array_equal(labels_of(small, **form, labels_per_example=2), expected)


def test_without_mistakes_every_noise_gives_the_clean_labels(small, y):
    clean = labels_of(small, transition="random")
    for form in ({"noise": "instance"}, {"human_labels": y}, {"noise": lambda labels: labels}):
        assert_array_equal(labels_of(small, transition="random", **form), clean)


def test_a_stack_of_any_other_length_is_a_sweep(small):
    stack = np.stack([cll.symmetric_noise(K, rate) for rate in (0.1, 0.2)])
    assert [spec.described["noise_rate"] for spec in specs(small, noise=stack)] == [0.1, 0.2]
    with pytest.warns(cll.InputWarning, match="Each of the 102 matrices .* would be 600"):
        assert len(specs(small, noise=np.tile(stack, (51, 1, 1)))) == 2


def test_a_function_gets_what_it_names_and_may_return_any_form_of_labels(small, blobs, y):
    seen = {}

    def spy(**offered):
        seen.update(offered)
        return shift(offered["labels"])

    clean = labels_of(small, labels_per_example=2)
    noisy = labels_of(small, noise=spy, noise_rate=0.3, labels_per_example=2)
    assert_array_equal(noisy, np.roll(clean, 1, axis=1))
    assert_array_equal(seen["x"], blobs["x_train"])
    assert_array_equal(seen["y"], y)
    assert (seen["num_classes"], seen["noise_rate"]) == (K, 0.3)
    assert_array_equal(labels_of(small, noise=lambda y: 1 - np.eye(K)[y]), 1 - np.eye(K)[y])
    assert_array_equal(labels_of(small, noise=lambda y: np.where(y, 0, -1))[:, 0], y > 0)


def test_a_functions_key_follows_the_seed_and_not_the_rate(small):
    def flip(key, labels, noise_rate):
        return np.where(jax.random.uniform(key, labels.shape) < noise_rate, shift(labels), labels)

    runs = specs(small, noise=flip, noise_rate=[0, 0.2, 0.4], seed=[0, 1])
    drawn = np.reshape([run.kind.labels(run.settings).argmax(1) for run in runs], (3, 2, ROWS))
    few, many = drawn[1:] != drawn[:1]
    assert (few <= many).all() and (few[0] != few[1]).any()
    assert_allclose([few.mean(), many.mean()], [0.2, 0.4], atol=0.04)


def test_different_noises_never_share_an_id(small, y):
    def by(table):
        return lambda labels: table[labels]

    stack = every_third_moves()
    forms = [
        *({"noise": by(np.roll(np.arange(K), step))} for step in (1, 2)),
        *({"noise": each} for each in (stack, stack[::-1], "symmetric", "instance", "candidates")),
        *({"human_labels": np.where(np.arange(ROWS) == row, shift(y), y)} for row in (0, 1)),
        *({"transition": each @ TO_NEXT} for each in (stack, stack[::-1])),
        {"candidate_rate": 0.2},
    ]
    ids = [specs(small, **form)[0].id for form in forms]
    assert len(set(ids)) == len(forms)
    assert ids == [specs(small, **form)[0].id for form in forms]


def test_a_folder_resumes_its_noise_and_refuses_a_changed_one(small, y, tmp_path):
    np.save(tmp_path / "noise.npy", every_third_moves())
    settings = small | {"out": tmp_path / "out", "noise_rate": 0.2, "human_labels": y}
    settings["noise"] = [tmp_path / "noise.npy", shift, "instance", "candidates", "human"]
    first = cll.sweep(**settings)
    assert [run.noise_rate for run in first] == [0.333333, None, 0.2, 0.2, 0]
    assert [run.candidate_rate for run in first] == [None, None, None, 0.5, None]
    stored = json.loads((tmp_path / "out/results.json").read_text())["runs"]
    assert stored == [run.record for run in cll.sweep(**settings)] == [run.record for run in first]
    assert len(first.plot("noise_rate").axes) == 4
    np.save(tmp_path / "noise.npy", every_third_moves()[::-1])
    with pytest.raises(cll.InputError, match="a file or your own code has changed"):
        cll.sweep(**settings)


def test_each_row_is_labelled_as_one_of_its_people_saw_it(small, y):
    people = np.column_stack([y, y, shift(y), np.full(ROWS, -1)])
    people[0] = -1
    (spec,) = specs(small, human_labels=people, labels_per_example=K - 1)
    labels = spec.kind.labels(spec.settings)
    assert not labels[0].any()
    offsets = (labels[1:].argmin(1) - y[1:]) % K
    assert set(offsets) == {0, 1} and offsets.mean() == pytest.approx(1 / 3, abs=0.05)
    assert (spec.described["noise"], spec.described["noise_rate"]) == ("human", 0.333333)
    expected = (2 * np.eye(K) + TO_NEXT) / 3 @ (1 - np.eye(K)) / 3
    assert_allclose(told(small, human_labels=people), expected)


def test_the_real_people_of_cifar10n(real_data):
    classes = np.load(real_data("cifar10.npz"))["y_train"]
    x = np.arange(len(classes))
    data = {"x_train": x, "y_train": classes, "x_test": x[:10], "y_test": classes[:10]}
    (spec,) = specs({"dataset": data}, human_labels=real_data("crowd/cifar10n.npz"))
    # Wei et al. (2022) give 17.23%, 18.12% and 17.64% for the three sets.
    assert spec.described["noise_rate"] == pytest.approx(0.1766, abs=1e-4)
    assert spec.kind.labels(spec.settings)[x, classes].mean() == pytest.approx(0.1766 / 9, abs=2e-3)


@pytest.mark.parametrize(
    "form",
    [
        {"noise": "instance", "noise_rate": 0.6, "transition": "random"},
        {"candidate_rate": 0.1, "noise_rate": 0.5},
    ],
)
def test_the_oracles_matrix_is_how_often_the_labels_occur(form):
    x, y = np.random.default_rng(0).normal(size=(30_000, 2)), np.arange(30_000) % 3
    data = {"dataset": {"x_train": x, "y_train": y, "x_test": x[:3], "y_test": y[:3]}}
    counts = np.eye(3)[y].T @ labels_of(data, **form)
    assert_allclose(told(data, **form), counts / counts.sum(1, keepdims=True), atol=0.015)


def test_a_mask_of_labels_is_used_whole(small, y):
    mask = (np.random.default_rng(0).random((ROWS, K)) < 0.5) & (np.eye(K)[y] == 0)
    (spec,) = specs(small, labels_file=mask)
    assert_array_equal(spec.kind.labels(spec.settings), mask)
    assert spec.described["labels_per_example"] is None


def test_labels_of_the_wrong_kind_are_refused_and_of_the_wrong_order_doubted(small, y):
    with pytest.raises(cll.InputError, match="rules out the true class in 100%"):
        specs(small, labels_file=y)
    with pytest.warns(cll.InputWarning, match="in the order of"):
        specs(small, human_labels=np.random.default_rng(0).permutation(y))


def broken_stack():
    stack = every_third_moves()
    stack[7, 2] = 0.5
    return stack


def symmetric(labels):
    return labels


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"noise": broken_stack()}, "noise of example 7 is not stochastic: row 2 sums to 2"),
        ({"transition": np.ones((ROWS, 3, 3)) / 3}, r"needs \[n, 4, 4\]"),
        ({"noise": np.zeros((0, K, K))}, "matrices for 0 rows"),
        ({"human_labels": np.arange(ROWS) // 500 - 1, "train_size": 99}, "all 99 training rows"),
        ({"assume": every_third_moves()}, r"assumes one \[K, K\] matrix"),
        ({"noise": shift, "noise_rate": 0.1}, "leave out noise_rate"),
        ({"noise": shift, "assume": "true"}, "no true matrix"),
        ({"noise": lambda images: images}, "may take key, x, y, .* 'images'"),
        ({"noise": lambda labels: None}, "returned a NoneType"),
        ({"noise": lambda labels: labels[1:]}, r"has shape \[599\]"),
        ({"noise": lambda y: np.full((len(y), K), 0.25)}, "mask of 0 and 1"),
        ({"noise": lambda y: y + 1}, "Row 3 has label 4"),
        ({"noise": [lambda y: y, lambda y: -y]}, "both called <lambda>"),
        ({"noise": symmetric}, "is a built-in noise"),
        ({"noise": "no_such_module:flip"}, "Cannot import"),
        ({"noise": "human"}, "needs human_labels"),
        ({"noise": "symmetric", "candidate_rate": 0.2}, "only for the noise candidates"),
        ({"noise": "candidates", "transition": "random"}, "leave out transition"),
        ({"noise": "candidates", "labels_per_example": 2}, "leave out labels_per_example"),
        ({"noise": "instance", "labels_file": np.zeros(ROWS)}, "are not drawn"),
    ],
)
def test_a_noise_that_cannot_be_used_is_refused(small, settings, message):
    with pytest.raises(cll.InputError, match=message):
        specs(small, **settings)


def test_the_command_takes_a_function_and_check_says_that_it_cannot(cli, tmp_path):
    (tmp_path / "my_noise.py").write_text("def to_zero(labels):\n    return 0 * labels\n")
    flags = ["--noise=my_noise:to_zero,instance", "--noise_rate=0.2", "--model=linear"]
    status, output, errors = cli("run", *flags, "--epochs=1", "--train_size=100", "--out=out")
    assert status == 0, errors
    assert "my_noise:to_zero" in output and "instance" in output
    assert cli("report", "out")[0] == 0
    status, _, errors = cli("check", "--noise=instance")
    assert status == 2 and "no matrix without a data set" in errors
