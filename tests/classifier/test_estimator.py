import pickle

import flax.linen as nn
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone

import cll_jax
from cll_jax import ComplementaryClassifier, InputError
from cll_jax._base.notices import InputWarning
from cll_jax.classifier import learner
from cll_jax.labels.statements import Labels
from cll_jax.training import crossfit

NAMES = np.array(["cat", "dog", "eel", "fox"])


def quick(**settings):
    """The default learner and its default network, with less searching and training."""
    return ComplementaryClassifier(**{"weight_decay": 0.003, "folds": 3, "epochs": 30} | settings)


@pytest.fixture(scope="module")
def quickly_fitted(data):
    return quick().fit(data[0], NAMES[data[1]])


def test_the_default_learns_and_its_report_is_right(fitted, data):
    *_, x_test, y_test = data
    accuracy = np.mean(fitted.predict(x_test) == NAMES[y_test])
    assert accuracy > 0.98
    assert 0.9 < fitted.report_.accuracy_bound.low <= accuracy
    assert fitted.report_.warnings == []
    probabilities = fitted.predict_proba(x_test)
    assert np.allclose(probabilities.sum(1), 1)
    assert (fitted.classes_[probabilities.argmax(1)] == fitted.predict(x_test)).all()


def test_the_default_picks_a_network_where_no_line_separates_the_classes():
    generator = np.random.default_rng(0)
    x = np.pad(generator.normal(size=(1000, 2)), ((0, 0), (0, 6)))
    y = (x[:, 0] * x[:, 1] > 0) + 2 * (np.abs(x[:, 0]) > 0.7)
    clf = ComplementaryClassifier().fit(x, (y + generator.integers(1, 4, 1000)) % 4)
    assert np.mean(clf.predict(x) == y) > 0.8


def test_memorised_labels_do_not_flatter_the_report():
    generator = np.random.default_rng(0)
    x, labels = generator.normal(size=(60, 8)), generator.integers(4, size=60)
    clf = ComplementaryClassifier(weight_decay=0).fit(x, labels)
    assert clf.score(x, labels) > 0.8
    assert not clf.report_.learned and "too few labels" in str(clf.report_)


def test_the_suspects_are_the_labels_that_were_made_wrong(data, blobs):
    x, not_y = data[0], data[1].copy()
    not_y[[5, 77, 300]] = blobs["y_train"][[5, 77, 300]]
    not_y[:3] = -1
    report = quick(classes=range(4)).fit(x, not_y).report_
    assert {suspect.row for suspect in report.suspects[:3]} == {5, 77, 300}


def test_a_method_without_fitted_noise_takes_the_rows_own_labels_as_right(data):
    x = data[2][:4]
    clf = quick(method="forward", model="linear", epochs=30).fit(data[0], NAMES[data[1]])
    plain = clf.predict_proba(x)
    given = clf.predict_proba(x, ["cat", None, ["cat", "dog", "eel"], None], [None] * 3 + ["dog"])
    assert np.allclose(given[0], [0, *plain[0, 1:] / plain[0, 1:].sum()])
    assert np.allclose(given[1:], [plain[1], [0, 0, 0, 1], [0, 1, 0, 0]])
    assert clf.report_.sources == ()


def test_a_strong_prediction_overrules_a_wrong_label_and_a_weak_one_gives_way(
    fitted, data, tmp_path
):
    cat, dog = data[2][:2]
    line = np.linspace(cat, dog, 201)
    x = line[[0, np.abs(fitted.predict_proba(line)[:, 0] - 0.6).argmin()]]
    assert fitted.predict(x).tolist() == ["cat", "cat"]
    assert fitted.predict(x, not_labels=["cat", "cat"]).tolist() == ["cat", "dog"]
    fitted.save(tmp_path / "m.cll")
    for again in (cll_jax.load(tmp_path / "m.cll"), pickle.loads(pickle.dumps(fitted))):
        assert np.array_equal(*(m.predict_proba(x, ["cat", "cat"]) for m in (fitted, again)))
        assert again.report_ == fitted.report_


def test_the_descriptions_of_the_classes_are_enough_for_texts(tmp_path):
    words = np.array([["goal", "match", "team", "score"], ["bank", "loan", "money", "rate"]])
    generator, y = np.random.default_rng(0), np.arange(200) % 2
    texts = [" ".join(generator.choice(words[label], 6)) for label in y]
    (file := tmp_path / "classes.csv").write_text("class,description\nb,a match\na,a bank loan\n")
    clf = quick(class_descriptions=file, encoder="tfidf").fit(texts, None)
    assert clf.predict(["team score", "money rate"]).tolist() == ["b", "a"]
    assert clf.report_.accuracy is None and "Accuracy:     not measured" in str(clf.report_)
    file.unlink()
    clf.save(tmp_path / "m.cll")
    again = cll_jax.load(tmp_path / "m.cll")
    assert again.class_descriptions == {"b": "a match", "a": "a bank loan"}


def test_numbers_cannot_be_learned_from_the_names_of_the_classes(data):
    with pytest.raises(InputError, match=r"No row has a label.* texts or pictures"):
        quick(classes=NAMES).fit(data[0], None)
    with pytest.warns(InputWarning, match="descriptions of the classes are not used"):
        quick(class_descriptions=dict.fromkeys(range(4), "a text")).fit(*data[:2])


def test_noise_that_is_written_twice_is_not_taken_for_learning():
    generator = np.random.default_rng(0)
    x, labels = generator.normal(size=(300, 8)), generator.integers(4, size=300)
    report = quick().fit(np.vstack([x, x]), np.tile(labels, 2)).report_
    assert report.accuracy is None and report.accuracy_bound.low < 0.25 and not report.learned


def test_the_columns_that_matter_are_those_that_decide_the_class():
    generator = np.random.default_rng(0)
    table = pd.DataFrame(generator.normal(size=(600, 2)), columns=["z", "a"])
    table["kind"] = generator.choice(["p", "q", "r"], 600)
    y = 2 * (table.z > 0) + (table.kind == "q")
    effects = quick().fit(table, None, known=y).report_.column_effects
    # Two random rows differ in the sign of z half of the time, and in being q with 2·(1/3)·(2/3).
    assert dict(effects) == pytest.approx({"z": 1 / 2, "kind": 4 / 9, "a": 0}, abs=0.08)
    assert effects[-1].name == "a"


def test_the_score_against_a_hand_calculation(fitted, data):
    x = data[2][:4]
    assert fitted.predict(x).tolist() == NAMES.tolist()
    labels = ["cat", ["cat", "eel"], None, "dog"]
    assert fitted.score(x, labels) == pytest.approx(1 - 3 * 1 / 4)
    assert fitted.score(x, labels, sample_weight=[1, 2, 5, 7]) == pytest.approx(1 - 3 * 1 / 12)


@pytest.mark.parametrize("classes", [[10, 20, 30, 40], ["z", "NA", "007", "a/b c"], [3, "x", 0, 1]])
def test_predictions_are_in_the_declared_vocabulary_and_order(data, classes):
    x, not_y, x_test, y_test = data
    clf = quick(classes=classes).fit(x, [classes[label] for label in not_y])
    assert clf.classes_.tolist() == classes
    assert clf.predict(x_test[:8]).tolist() == [classes[index] for index in y_test[:8]]


def test_a_class_that_is_never_named_is_learned_if_declared(data, blobs):
    x, y = data[0], blobs["y_train"]
    others = [[name for name in NAMES[:3] if name != NAMES[true]] for true in y]
    assert (quick(classes=NAMES).fit(x, others).predict(x[y == 3]) == "fox").mean() > 0.95


def test_forms_of_inputs_and_labels_give_one_model(quickly_fitted, data):
    x, not_y, x_test, _ = data
    expected = quickly_fitted.predict_proba(x_test)
    for labels in (np.eye(4, dtype=bool)[not_y], [{label} for label in not_y]):
        assert np.array_equal(quick().fit(x.tolist(), labels).predict_proba(x_test), expected)
    from_table = quick().fit(pd.DataFrame(x).add_prefix("x"), not_y)
    assert np.allclose(from_table.predict_proba(x_test), expected, atol=1e-4)


def test_sparse_matrices_and_streamed_inputs(data, monkeypatch):
    x, not_y, x_test, y_test = data
    resident = quick(weight_decay=1e-3, epochs=40).fit(sparse.csc_array(x), not_y)
    assert np.mean(resident.predict(sparse.csr_matrix(x_test)) == y_test) > 0.95
    monkeypatch.setattr(crossfit, "_RESIDENT_BYTES", 0)
    streamed = clone(resident).fit(sparse.csc_array(x), not_y)
    assert np.allclose(streamed.predict_proba(x_test), resident.predict_proba(x_test), atol=1e-4)


def test_images():
    generator, y = np.random.default_rng(0), np.arange(300) % 4
    images = (generator.integers(60, size=(300, 4, 4)) + 190 * np.eye(4)[y][..., None]).astype(
        "uint8"
    )
    clf = quick().fit(images, (y + generator.integers(1, 4, 300)) % 4)
    assert np.mean(clf.predict(images) == y) > 0.95
    with pytest.raises(InputError, match="X has 4 × 3 × 1 features"):
        clf.predict(images[:, :, :3])


def test_weight_0_drops_a_row_and_a_heavy_row_outvotes_light_ones(data, blobs):
    x, not_y, x_test, y_test = data
    doubled, labels = np.vstack([x[:300], x[:300]]), np.append(not_y[:300], blobs["y_train"][:300])
    dropped = quick().fit(doubled, labels, sample_weight=np.repeat([1, 0], 300))
    alone = quick().fit(x[:300], not_y[:300])
    assert np.array_equal(dropped.predict_proba(x_test), alone.predict_proba(x_test))
    outvoted = quick().fit(doubled, labels, sample_weight=np.repeat([50, 1], 300))
    assert np.mean(outvoted.predict(x_test) == y_test) > 0.95
    assert np.mean(quick().fit(doubled, labels).predict(x_test) == y_test) < 0.5


@pytest.mark.parametrize("method", ["auto", "backward_ga", "supervised"])
def test_true_labels_alone_are_enough(data, blobs, method):
    x, _, x_test, y_test = data
    known = [y if row < 40 else None for row, y in enumerate(blobs["y_train"])]
    clf = quick(method=method, epochs=None).fit(x, None, known=known)
    assert np.mean(clf.predict(x_test) == y_test) > 0.9
    assert clf.report_.accuracy_bound is None and clf.report_.known_accuracy.value > 0.85


@pytest.mark.parametrize("method", ["auto", "mcl_log"])
def test_contradictions_are_kept_as_noise_with_one_warning(data, method):
    x, not_y, x_test, y_test = data
    labels, known = [[label] for label in not_y], [None] * len(x)
    labels[7], known[9] = [0, 1, 2, 3], not_y[9]
    with pytest.warns(InputWarning, match="labels of 2 rows .* first in row 7") as caught:
        clf = quick(method=method, epochs=None).fit(x, labels, known)
    assert len(caught) == 1 and np.mean(clf.predict(x_test) == y_test) > 0.95


def test_a_given_matrix_undoes_bias_in_the_order_of_the_classes(data, blobs):
    x, _, x_test, y_test = data
    t = np.array([np.roll([0.3, 0.0, 0.6, 0.1], k) for k in range(4)])
    labels = NAMES[(blobs["y_train"] + np.random.default_rng(0).choice(4, 600, p=t[0])) % 4]
    named = pd.DataFrame(t, NAMES, NAMES).iloc[[2, 0, 3, 1], ::-1]
    given, uniform = quick(transition=named).fit(x, labels), quick().fit(x, labels)
    assert np.allclose(given.transition_, t)
    assert np.mean(given.predict(x_test) == NAMES[y_test]) > 0.95 and given.report_.bias is None
    assert np.mean(uniform.predict(x_test) == NAMES[y_test]) < 0.2 and uniform.report_.bias


def test_a_matrix_without_not_labels_is_said_to_be_unused(data):
    with pytest.warns(InputWarning, match="matrix is not used"):
        quick(transition=(1 - np.eye(4)) / 3).fit(data[0], None, NAMES[data[1]])


def test_given_class_shares_set_the_mean_probabilities(data):
    clf = quick(class_shares={3: 0.1, 0: 0.4, 1: 0.3, 2: 0.2}).fit(*data[:2])
    assert clf.predict_proba(data[0]).mean(0) == pytest.approx([0.4, 0.3, 0.2, 0.1], abs=0.01)


class Normed(nn.Module):
    @nn.compact
    def __call__(self, x, train):
        x = nn.BatchNorm(use_running_average=not train, momentum=0.9)(nn.Dense(16)(x))
        return nn.Dense(4)(nn.Dropout(0.2, deterministic=not train)(nn.relu(x)))


def test_a_users_module_trains_and_loads_only_when_given_again(data, tmp_path):
    x, not_y, x_test, y_test = data
    clf = quick(model=Normed()).fit(x, not_y)
    assert np.mean(clf.predict(x_test) == y_test) > 0.9
    clf.save(path := tmp_path / "own.cll")
    assert np.abs(np.load(path)["weights/collections/batch_stats/BatchNorm_0/mean"]).max() > 0
    again = cll_jax.load(path, model=Normed)
    assert np.array_equal(again.predict_proba(x_test), clf.predict_proba(x_test))
    with pytest.raises(InputError, match="your own module, Normed, but no code"):
        cll_jax.load(path)
    with pytest.raises(InputError, match="does not fit the weights of Normed"):
        cll_jax.load(path, model="linear")


def test_a_methods_own_parameters_and_decoder_are_used_and_kept(data, tmp_path):
    x, not_y, x_test, y_test = data
    clf = quick(method="cpe_t", model="linear", epochs=None).fit(x, not_y)
    assert np.mean(clf.predict(x_test) == y_test) > 0.9
    clf.save(tmp_path / "m.cll")
    for again in (cll_jax.load(tmp_path / "m.cll"), pickle.loads(pickle.dumps(clf))):
        assert np.array_equal(again.predict_proba(x_test), clf.predict_proba(x_test))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"classes": [1, 2, 3, 4]}, "label 0 in row"),
        ({"method": "atuo"}, "Did you mean 'auto'"),
        ({"loss": "mae"}, "auto takes no loss"),
        ({"method": "scl_nl", "loss": "mae"}, "takes no loss"),
        ({"method": "exclusion", "loss": "sl"}, "cannot use the loss sl"),
        ({"method": "pocr"}, "needs images"),
        ({"method": "supervised"}, "none are known"),
        ({"model": "forest"}, "Unknown model"),
        ({"transition": np.full((4, 4), 0.25)}, "singular"),
        ({"transition": 0.3 * (1 - np.eye(4))}, "row 0 sums to 0.9"),
        ({"transition": (1 - np.eye(3)) / 2}, "for 3 classes, but there are 4"),
        ({"class_shares": [0.5, 0.5]}, "Expected 4 class shares"),
        ({"class_shares": {0: 0.5, 9: 0.5}}, "class_shares names '0', '9'"),
        ({"class_shares": 0.5}, "class_shares must be a list or a mapping"),
        ({"epochs": 0}, "epochs must be"),
        ({"learning_rate": "fast"}, "learning_rate must be"),
        ({"folds": 1}, "folds must be"),
        ({"random_state": -1}, "random_state must be"),
    ],
)
def test_bad_settings_are_refused_before_anything_compiles(data, monkeypatch, settings, message):
    monkeypatch.delattr(learner.CrossFit, "train")
    with pytest.raises(InputError, match=message):
        quick(**settings).fit(*data[:2])


def test_divergence_is_reported_and_leaves_the_fitted_model(data):
    clf = quick().fit(*data[:2])
    before = clf.predict_proba(data[2])
    with pytest.raises(InputError, match="diverged"):
        clf.set_params(learning_rate=1e38).fit(*data[:2])
    assert np.array_equal(clf.predict_proba(data[2]), before)


def test_a_random_matrix_is_taken_as_unknown_and_is_not_drawn(data, quickly_fitted, tmp_path):
    x, not_y, x_test, _ = data
    with pytest.warns(InputWarning, match="'random' does not say which matrix"):
        clf = quick(transition="random").fit(x, NAMES[not_y])
    assert np.allclose(clf.transition_, (1 - np.eye(4)) / 3)
    assert np.array_equal(clf.predict_proba(x_test), quickly_fitted.predict_proba(x_test))
    clf.save(tmp_path / "m.cll")
    assert cll_jax.load(tmp_path / "m.cll").transition == "random"


def test_every_guess_about_a_column_can_be_overruled(data, tmp_path):
    x, not_y = data[:2]
    table = pd.DataFrame(x[:, :4]).add_prefix("x")
    table = table.assign(id=np.arange(600), postcode=np.arange(600) % 3, leak=not_y)
    clf = quick(numbers="id", categories=["postcode"], ignore=("leak",)).fit(table, not_y)
    assert [column.kind for column in clf.columns_[4:]] == ["number", "category", "left out"]
    clf.save(tmp_path / "m.cll")
    again = cll_jax.load(tmp_path / "m.cll")
    assert (again.numbers, again.categories, again.ignore) == ("id", ["postcode"], ["leak"])
    assert np.array_equal(again.predict(table.drop(columns="leak")), clf.predict(table))


def test_evaluate_against_a_hand_calculation(fitted, data):
    x = pd.DataFrame(data[2][:6], index=list("uvwxyz"))
    assert fitted.predict(x).tolist() == ["cat", "dog", "eel", "fox", "cat", "dog"]
    not_labels = [None, "cat", "eel", None, None, "fox"]
    known = [None, "dog", None, "dog", "cat", "cat"]
    report = fitted.evaluate(x, not_labels, known, sample_weight=[1, 1, 1, 3, 1, 1])
    assert (report.rows, report.labelled_rows) == (6, 5)
    assert report.wrong_label_bound.value == pytest.approx(1 / 3)
    assert report.known_accuracy.value == pytest.approx(2 / 6)
    assert [suspect[:2] for suspect in report.suspects] == [(2, "eel")]
    assert report.class_scores == (
        ("cat", 2, 1 / 2, 1),
        ("dog", 2, 1 / 4, 1 / 2),
        ("eel", 0, None, None),
        ("fox", 0, None, 0),
    )
    assert fitted.report_.rows == 600
    with pytest.raises(InputError, match="No row has a label"):
        fitted.evaluate(x, [None] * 6)


def test_labels_that_were_read_already_are_taken_wherever_labels_are(quickly_fitted, data):
    x, not_y, x_test, _ = data
    labels = Labels.from_counts(NAMES, np.eye(4)[not_y])
    clf = quick().fit(x, labels)
    assert np.array_equal(clf.predict_proba(x_test), quickly_fitted.predict_proba(x_test))
    assert np.array_equal(clf.predict_proba(x, labels), clf.predict_proba(x, NAMES[not_y]))
    assert clf.score(x, labels) == clf.score(x, NAMES[not_y])
    assert clf.evaluate(-x, labels) == clf.evaluate(-x, NAMES[not_y])


def test_the_columns_that_labels_were_read_from_are_never_inputs(data):
    table = pd.DataFrame(data[0]).add_prefix("x").assign(no=NAMES[data[1]], weight=data[1] + 1.5)
    labels = cll_jax.read_labels(table, not_column="no", weight_column="weight")
    clf = quick(ignore="no").fit(table, labels)
    used = [column.name for column in clf.columns_ if column.kind != "left out"]
    assert used == [f"x{index}" for index in range(8)]
    with pytest.raises(InputError, match="'weight' holds labels, weights or ids"):
        quick(numbers="weight").fit(table, labels)
