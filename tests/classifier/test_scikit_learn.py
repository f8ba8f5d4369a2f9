"""The estimator in scikit-learn's searches, pipelines and checks."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

import cll_jax
from cll_jax import ComplementaryClassifier, InputError, complementary_scorer

NAMES = np.array(["cat", "dog", "eel", "fox"])


def quick(**settings):
    """The default learner and its default network, with less searching and training."""
    return ComplementaryClassifier(**{"weight_decay": 0.003, "folds": 3, "epochs": 30} | settings)


class WithY(ComplementaryClassifier):
    def score(self, X, y):
        return super().score(X, y)


@pytest.fixture
def routing():
    with sklearn.config_context(enable_metadata_routing=True):
        yield


def test_metadata_is_routed_through_a_pipeline_and_cross_validation(routing, data, blobs):
    x, not_y, x_test, y_test = data
    known = np.where(np.arange(600) % 9, None, blobs["y_train"])
    # Every other label names the true class, so only the right weights give a good score.
    weights = 1.0 * (np.arange(600) // 4 % 2)
    labels = np.where(weights > 0, not_y, blobs["y_train"])
    clf = quick().set_fit_request(known=True, sample_weight=True)
    clf.set_score_request(sample_weight=True).set_predict_request(not_labels=True)
    pipeline = make_pipeline(StandardScaler().set_fit_request(sample_weight=False), clf)
    metadata = {"known": known, "sample_weight": weights}
    assert cross_val_score(pipeline, x, labels, cv=KFold(2), params=metadata).min() > 0.85

    pipeline.fit(x, labels, **metadata)
    assert sum(clf.report_.known_counts) == np.count_nonzero(weights[::9])
    assert np.mean(pipeline.predict(x_test) == y_test) > 0.9
    routed = pipeline.predict(x_test, not_labels=y_test)
    assert np.array_equal(routed, clf.predict(pipeline[0].transform(x_test), not_labels=y_test))
    assert np.mean(routed == y_test) < np.mean(pipeline.predict(x_test) == y_test)


def test_a_subclass_with_other_arguments_can_be_routed_to(routing):
    requests = WithY().set_fit_request(known=True).get_metadata_routing()
    assert requests.fit.requests["known"] is True and requests.score.requests == {}


def test_cross_validated_probabilities_take_a_mask(data, blobs):
    x, not_y, y = data[0], data[1], blobs["y_train"]
    mask = np.eye(4, dtype=bool)[not_y] & (np.arange(600) % 5 > 0)[:, None]
    known = np.where(np.arange(600) % 9, None, NAMES[y])
    probabilities = cross_val_predict(
        quick(classes=NAMES), x, mask, cv=KFold(2), method="predict_proba", params={"known": known}
    )
    assert probabilities.shape == (600, 4) and np.mean(probabilities.argmax(1) == y) > 0.95


@pytest.mark.parametrize("names_are_in", ["classes", "known"])
def test_labels_that_scikit_learn_has_numbered_get_a_message(data, blobs, names_are_in):
    clf = quick(classes=NAMES if names_are_in == "classes" else None)
    params = {"known": NAMES[blobs["y_train"]]} if names_are_in == "known" else None
    with pytest.raises(InputError, match=r"as cross_val_predict does .* boolean mask"):
        cross_val_predict(clf, data[0], NAMES[data[1]], method="predict_proba", params=params)


def test_feature_names_are_set_only_if_all_are_text(data, tmp_path):
    table, clf = pd.DataFrame(data[0]), quick()
    clf.fit(table.add_prefix("x"), data[1])
    assert clf.feature_names_in_.tolist() == [f"x{index}" for index in range(8)]
    clf.fit(table, data[1]).save(tmp_path / "m.cll")
    for unnamed in (clf, cll_jax.load(tmp_path / "m.cll")):
        assert unnamed.n_features_in_ == 8 and not hasattr(unnamed, "feature_names_in_")


def test_a_grid_search_picks_the_better_model_and_accuracy_would_not(data):
    x, not_y, x_test, y_test = data
    grid = {"complementaryclassifier__learning_rate": [1e-7, 0.03]}
    scoring = {"right": complementary_scorer, "wrong": "accuracy"}
    search = GridSearchCV(
        make_pipeline(StandardScaler(), quick(method="forward")),
        grid,
        scoring=scoring,
        refit="right",
        cv=2,
    )
    ranks = search.fit(x, NAMES[not_y]).cv_results_
    assert ranks["rank_test_right"].tolist() == [2, 1]
    assert ranks["rank_test_wrong"].tolist() == [1, 2]
    assert np.mean(search.predict(x_test) == NAMES[y_test]) > 0.95


def test_cross_validation_with_label_sets_known_labels_and_masks(data, blobs):
    x, not_y = data[:2]
    sets = [[label] if row % 3 else [] for row, label in enumerate(not_y)]
    known = np.where(np.arange(600) % 9, None, blobs["y_train"])
    assert cross_val_score(quick(), x, sets, cv=KFold(2), params={"known": known}).min() > 0.9
    assert cross_val_score(quick(), x, np.eye(4, dtype=bool)[not_y], cv=2).min() > 0.9


NAMED_Y = (
    "It needs the labels to be named y. They are `not_labels`, since they are not the classes."
)
SHUFFLED = "Repeated rows fall into other batches and folds, so the fit is equal only on average."
CANNOT_APPLY = {
    "check_fit_score_takes_y": NAMED_Y,
    "check_n_features_in_after_fitting": NAMED_Y,
    "check_sample_weight_equivalence_on_dense_data": SHUFFLED,
    "check_sample_weight_equivalence_on_sparse_data": SHUFFLED,
    "check_supervised_y_2d": "An [n, 1] y is a list of one label for each row, and no mistake.",
}


# Most checks are of the interface, which all methods share, and a plain method compiles far less.
PLAIN = {"method": "forward", "model": "linear", "epochs": 30, "folds": 2}


@pytest.mark.filterwarnings("ignore")
@estimator_checks.parametrize_with_checks(
    [ComplementaryClassifier(**PLAIN)], expected_failed_checks=lambda _: CANNOT_APPLY
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_fit2d_1sample,
        estimator_checks.check_fit2d_1feature,
        estimator_checks.check_classifiers_one_label_sample_weights,
        estimator_checks.check_fit_idempotent,
    ],
)
def test_the_default_method_passes_the_checks_that_depend_on_the_learner(check):
    check("ComplementaryClassifier", quick(folds=2))


def test_the_check_that_needs_only_the_name_y_passes_with_it():
    clf = WithY(**PLAIN)
    estimator_checks.check_n_features_in_after_fitting("WithY", clf)
