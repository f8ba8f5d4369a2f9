"""`auto` as a whole."""

import zipfile
from pathlib import Path

import jax
import numpy as np
import pytest
from sklearn.datasets import load_digits

import cll_jax
from cll_jax import ComplementaryClassifier
from cll_jax.auto import recipe

UNIFORM = (1 - np.eye(4)) / 3
# Written by release 0.1.0. Never regenerate it: every later release has to open it.
STORED = Path(__file__).parents[1] / "files" / "format-2-images.cll"


def clusters(rows, seed, shares=(0.25,) * 4, apart=5.0):
    generator = np.random.default_rng(seed)
    y = generator.choice(4, rows, p=shares)
    return apart * np.eye(4, 8)[y] + generator.normal(size=(rows, 8)), y


def drawn(y, matrix=UNIFORM, seed=0):
    return (matrix.cumsum(1)[y] < np.random.default_rng([seed, 1]).random((len(y), 1))).sum(1)


def accuracy(clf, x, y):
    return np.mean(clf.predict(x) == y)


def test_a_class_that_biased_labels_hide_is_found():
    # Class 3 is named least often on classes 0 and 1 too, so the rarest label would pick it.
    matrix = np.array([[6, 46, 46, 2], [46, 6, 46, 2], [30, 30, 5, 35], [33, 33, 33, 1]]) / 100
    x, y = clusters(1000, 0)
    clf = ComplementaryClassifier().fit(x, drawn(y, matrix))
    assert accuracy(clf, *clusters(1000, 1)) > 0.97
    assert clf.report_.bias and np.abs(np.array(clf.report_.matrix) - matrix).max() < 0.1


def test_a_rare_class_is_predicted_at_its_own_share_and_with_honest_probabilities():
    shares = (0.5, 0.3, 0.15, 0.05)
    x, y = clusters(1000, 0, shares, apart=3)
    clf = ComplementaryClassifier().fit(x, drawn(y, 0.8 * UNIFORM + 0.05))
    x, y = clusters(4000, 1, shares, apart=3)
    bayes = (3 * x[:, :4] + np.log(shares)).argmax(1)
    assert 0.03 < np.mean(clf.predict(x) == 3) < 0.08
    assert accuracy(clf, x, y) > np.mean(bayes == y) - 0.03
    assert clf.predict_proba(x).max(1).mean() == pytest.approx(accuracy(clf, x, y), abs=0.05)


def test_unlabelled_rows_fill_the_gaps_between_a_few_true_labels():
    generator = np.random.default_rng(0)
    y, along = np.arange(1000) % 4, np.linspace(0, 1, 1000)
    angle = np.pi * (y / 2 + 1.5 * along)
    arms = (1 + along)[:, None] * np.stack([np.cos(angle), np.sin(angle)], 1)
    x = np.pad(arms + 0.01 * generator.normal(size=arms.shape), ((0, 0), (0, 6)))
    marked = np.arange(1000) % 340 // 4 == 40
    alone = ComplementaryClassifier().fit(x[marked], None, known=y[marked])
    together = ComplementaryClassifier(range(4)).fit(x, None, known=np.where(marked, y, -1))
    assert accuracy(alone, x, y) < 0.6 and accuracy(together, x, y) > 0.85


@pytest.mark.filterwarnings("ignore:The labels of")
def test_more_labels_of_either_kind_do_better():
    (x, y), test = clusters(150, 0, apart=2), clusters(4000, 1, apart=2)
    labels = np.stack([drawn(y, 0.5 * UNIFORM + 0.125, seed) for seed in range(8)], 1)
    given = [(labels[:, :1],), (labels,), (labels, y)]
    one, eight, true = (accuracy(ComplementaryClassifier().fit(x, *own), *test) for own in given)
    assert one < eight - 0.02 and eight < true + 0.01


def test_saying_a_label_again_changes_nothing():
    x, y = clusters(300, 0)
    once, often = (np.repeat(drawn(y)[:, None], times, 1) for times in (1, 30))
    expected = ComplementaryClassifier().fit(x, once).predict_proba(x)
    assert np.array_equal(ComplementaryClassifier().fit(x, often).predict_proba(x), expected)
    assert np.mean(expected.argmax(1) == y) > 0.98


def test_trees_take_over_where_neighbours_say_little_and_stay_in_the_file(tmp_path):
    generator = np.random.default_rng(0)
    x = generator.normal(size=(3000, 8))
    y = (x[:, 0] * x[:, 1] > 0) + 2 * (x[:, 2] * x[:, 3] > 0)
    clf = ComplementaryClassifier().fit(x[:1000], [np.delete(range(4), own) for own in y[:1000]])
    assert "mostly by boosted trees" in clf.report_.model
    assert accuracy(clf, x[1000:], y[1000:]) > 0.85
    clf.save(tmp_path / "trees.cll")
    assert np.load(tmp_path / "trees.cll")["weights/params/trees/values"].shape[::2] == (4, 8)
    loaded = cll_jax.load(tmp_path / "trees.cll")
    assert np.array_equal(loaded.predict_proba(x), clf.predict_proba(x))
    edited = dict(np.load(tmp_path / "trees.cll"))
    edited["weights/params/trees/columns"] += 100
    with zipfile.ZipFile(tmp_path / "edited.cll", "w") as archive:
        archive.writestr("model.json", edited.pop("model.json"))
        for name, values in edited.items():
            with archive.open(f"{name}.npy", "w") as member:
                np.save(member, values)
    with pytest.raises(cll_jax.InputError, match="its trees do not fit its features"):
        cll_jax.load(tmp_path / "edited.cll")


def test_a_table_compiles_nothing(caplog):
    x, y = clusters(211, 0)
    with jax.log_compiles():
        clf = ComplementaryClassifier().fit(x[:, :7], drawn(y))
        assert accuracy(clf, x[:, :7], y) > 0.95 and not caplog.records
        jax.jit(lambda values: values + 1)(y)
    assert "Compiling" in caplog.text


@pytest.mark.parametrize("idle_columns", [0, 100])
def test_labels_that_say_nothing_are_never_reported_as_learned(idle_columns):
    """Among many columns, some match the labels by chance."""
    for seed in range(4):
        x, y = clusters(200, seed)
        x = np.hstack([x, np.random.default_rng([seed, 2]).normal(size=(200, idle_columns))])
        report = ComplementaryClassifier().fit(x, drawn(y, np.full((4, 4), 0.25), seed)).report_
        assert not report.learned and report.accuracy_bound.low < 0.25


def test_rows_beyond_the_graphs_room_are_still_judged(monkeypatch):
    monkeypatch.setattr(recipe, "_MOST_VALUES", 300 * 4 * 6)
    x, y = clusters(1000, 0)
    clf = ComplementaryClassifier(range(4)).fit(x, np.where(np.arange(1000) < 600, drawn(y), -1))
    assert accuracy(clf, x, y) > 0.98 and clf.report_.labelled_rows == 600


def test_identical_rows_get_the_class_that_is_never_ruled_out():
    clf = ComplementaryClassifier(range(4)).fit(np.ones((40, 8)), np.arange(40) % 3)
    assert clf.predict(np.ones((1, 8)))[0] == 3 and not clf.report_.learned


def test_inputs_that_say_nothing_leave_the_commonest_class():
    x, y = clusters(1000, 0, (0.85, 0.05, 0.05, 0.05), apart=0)
    not_y = (y + np.random.default_rng(5).integers(1, 4, 1000)) % 4
    assert accuracy(ComplementaryClassifier().fit(x, not_y), x, y) > 0.8


def test_two_rows_are_enough_to_fit():
    clf = ComplementaryClassifier(model="linear").fit(np.eye(2), ["b", "a"])
    assert clf.predict(np.eye(2)).tolist() == ["a", "b"] and not clf.report_.learned


def test_digits_from_noisy_labels_and_back_from_their_file(tmp_path):
    digits = load_digits(n_class=4)
    x, y = digits.images, digits.target
    clf = ComplementaryClassifier().fit(x[:500], drawn(y[:500], 0.6 * UNIFORM + 0.1))
    assert accuracy(clf, x[500:], y[500:]) > 0.9
    clf.save(tmp_path / "digits.cll")
    loaded = cll_jax.load(tmp_path / "digits.cll")
    assert np.array_equal(loaded.predict_proba(x), clf.predict_proba(x))


def test_a_stored_network_for_colour_images_predicts_what_it_always_did():
    images = np.uint8(np.arange(3 * 12 * 12 * 3).reshape(3, 12, 12, 3) ** 2 % 251)
    expected = [[0.66805, 0.33195], [0.68581, 0.31419], [0.56922, 0.43078]]
    assert np.allclose(cll_jax.load(STORED).predict_proba(images), expected, atol=1e-4)
