"""`auto` on labels other than complementary ones. The shapes are those of test_recipe.py."""

import numpy as np
import pandas as pd
import pytest

import cll_jax
from cll_jax import ComplementaryClassifier, InputWarning, Labels

CLASSES = np.arange(4)


def clusters(rows, seed):
    generator = np.random.default_rng(seed)
    y = generator.integers(4, size=rows)
    return 4 * np.eye(4, 8)[y] + generator.normal(size=(rows, 8)), y


def accuracy(clf):
    x, y = clusters(2000, 1)
    return np.mean(clf.predict(x) == y)


def test_a_spammer_is_found_and_flipped_answers_do_no_harm():
    (x, y), generator = clusters(1000, 0), np.random.default_rng(2)
    asked, who = generator.integers(4, size=1000), np.arange(1000) % 2
    yes = (asked == y) ^ (generator.random(1000) < np.array([0.1, 0.5])[who])
    sheet = pd.DataFrame({"id": range(1000), "class": asked, "answer": yes, "annotator": who})
    clf = ComplementaryClassifier().fit(x, cll_jax.read_labels(x, classes=CLASSES, answers=sheet))
    careful, spammer = clf.report_.sources
    assert accuracy(clf) > 0.98 and spammer.spammer and not careful.spammer
    assert careful.reliability == pytest.approx(0.8, abs=0.08)


def test_complaints_alone_improve_on_the_model_that_made_the_suggestions():
    (x, y), generator = clusters(1000, 0), np.random.default_rng(2)
    suggested = (x[:, :4] + 3 * x[:, 4:]).argmax(1)
    rejected = (suggested != y) & (generator.random(1000) < 0.6)
    log = pd.DataFrame(
        {"id": range(1000), "class": suggested, "answer": np.where(rejected, "no", "")}
    )
    labels = cll_jax.read_labels(x, classes=CLASSES, suggestions=log)
    assert np.mean(suggested == y) < 0.7
    assert accuracy(ComplementaryClassifier().fit(x, labels)) > 0.97
    with pytest.warns(InputWarning, match=f"leaves out {np.sum(~rejected)} labels"):
        ComplementaryClassifier(method="forward", epochs=1).fit(x, labels)


def test_a_wrong_rule_is_found_and_not_copied():
    x, _ = clusters(1000, 0)
    others = [np.delete(CLASSES, own).tolist() for own in CLASSES]
    rules = {f"is {k}": [others[k] if row[k] > 4 else None for row in x] for k in CLASSES}
    rules["wrong"] = [others[0] if row[7] > 1.3 else None for row in x]
    clf = ComplementaryClassifier().fit(x, cll_jax.read_labels(x, classes=CLASSES, rules=rules))
    *sound, wrong = (source.reliability for source in clf.report_.sources)
    assert accuracy(clf) > 0.97 and wrong < 0.4 and min(sound) > 0.9


def test_names_count_for_less_as_labels_accumulate_and_for_nothing_if_they_mislead(pose):
    x, y = clusters(600, 0)

    def names_share(guess, labelled):
        known = np.where(np.arange(600) < labelled, y, -1)
        labels = Labels.from_counts(CLASSES, np.zeros((600, 4)), known)
        return 1 - pose(x, labels, first_guess=np.float32(guess)).label_share

    # The names are worth four labels for each class, and a label is worth 0.9 for its noise.
    assert names_share(x[:, :4], 0) == 1
    assert names_share(x[:, :4], 16) == pytest.approx(4 / (4 + 4 * 0.9), abs=0.02)
    assert names_share(x[:, :4], 600) < 0.03
    assert names_share(x[:, 4:], 60) < 0.01


def test_a_model_with_ranked_columns_comes_back_from_its_file(tmp_path):
    x, y = clusters(1000, 0)
    skewed = np.exp(2 * x)
    clf = ComplementaryClassifier().fit(skewed[:600], None, known=y[:600])
    assert np.mean(clf.predict(skewed[600:]) == y[600:]) > 0.9
    clf.save(tmp_path / "model.cll")
    loaded = cll_jax.load(tmp_path / "model.cll")
    assert np.array_equal(loaded.predict_proba(skewed), clf.predict_proba(skewed))
