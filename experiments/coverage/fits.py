"""Real fits of the default learner, whose intervals are compared with the accuracy on new rows."""

import warnings
from collections.abc import Iterator

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits

import cll_jax
from cll_jax.labels.statements import Labels, Origin
from experiments.coverage import worlds

_TRAINING_ROWS = 1200
_CLASSES = 10
# Noise costs nothing, so there are enough new rows to know its accuracy to a tenth of a point.
_NOISE_ROWS = 100_000
_SMALL, _SMALL_CLASSES = 300, 4


def fits(seed: int) -> Iterator[tuple[str, cll_jax.Report | None, float]]:
    """Yields what was fitted, its report unless it was refused, and its accuracy on new rows."""
    world = worlds.World(_CLASSES, _TRAINING_ROWS, accuracy=0.5, seed=seed)
    digits, y = load_digits(return_X_y=True)
    order = world.generator.permutation(len(y))
    digits, y = digits[order], y[order]
    world.truth, y_test = y[:_TRAINING_ROWS], y[_TRAINING_ROWS:]
    noise = world.generator.normal(size=(_NOISE_ROWS, 20))

    def fit(x: np.ndarray, labels: Labels) -> tuple[cll_jax.Report, float]:
        rows = np.arange(len(labels)) % _TRAINING_ROWS
        classifier = cll_jax.ComplementaryClassifier(random_state=seed).fit(x[rows], labels)
        new = x[_TRAINING_ROWS:]
        return classifier.report_, np.mean(classifier.predict(new) == np.resize(y_test, len(new)))

    certain = worlds.known(world)
    yield (
        'noise, "not" labels, written twice',
        *fit(noise, world.labels(worlds.not_labels(world), 2)),
    )
    yield "noise, trusted classes, written twice", *fit(noise, world.labels(certain, 2))
    yield 'digits, "not" labels', *fit(digits, world.labels(worlds.not_labels(world, each=2)))
    yield "digits, 5% of answers flipped", *fit(digits, world.labels(worlds.questions(world, 0.05)))
    few = certain.where(certain.row < 100)
    yield "digits, 100 trusted classes", *fit(digits, world.labels(few))
    # A weak earlier model suggests the class of the most similar of twenty rows.
    distances = np.linalg.norm(digits[:_TRAINING_ROWS, None] - digits[:20], axis=2)
    log = world.answers(y[distances.argmin(1)], Origin.GIVEN)
    try:
        yield 'digits, rejections as "not" labels', *fit(digits, world.labels(log.where(~log.yes)))
    except cll_jax.InputError:
        yield 'digits, rejections as "not" labels', None, np.nan


def small_fits(seed: int) -> Iterator[tuple[str, cll_jax.Report, float]]:
    """Likewise for 300 rows with known classes, in which a model can learn each row by heart."""
    generator = np.random.default_rng(seed)
    y = generator.integers(_SMALL_CLASSES, size=_SMALL + _NOISE_ROWS // 10)
    x = generator.normal(size=(len(y), 8)) + 0.5 * np.eye(_SMALL_CLASSES, 8)[y]
    table = pd.DataFrame(x).add_prefix("x")
    new, rows = table[_SMALL:], table[:_SMALL]

    def fit(rows: pd.DataFrame, known: np.ndarray) -> tuple[cll_jax.ComplementaryClassifier, float]:
        classifier = cll_jax.ComplementaryClassifier(random_state=seed).fit(rows, None, known)
        later = new.assign(serial=10 * _SMALL + np.arange(len(new)))
        return classifier, np.mean(classifier.predict(later) == y[_SMALL:])

    classifier, accuracy = fit(rows, y[:_SMALL])
    sheet = cll_jax.Questioner(rows, classifier=classifier, random_state=seed).ask(200, "audit")
    sheet["answer"] = sheet["class"] == y[sheet.index]
    report = classifier.evaluate(rows, cll_jax.read_labels(rows, answers=sheet))
    yield "training rows offered for audit", report, accuracy

    copied = np.arange(_SMALL) // 4
    classifier, accuracy = fit(rows.iloc[copied] + generator.normal(0, 0.02, rows.shape), y[copied])
    yield "four near-copies of each row", classifier.report_, accuracy

    by_class = np.argsort(y[:_SMALL], kind="stable")
    counter = generator.integers(1, 6, _SMALL).cumsum()
    with warnings.catch_warnings(action="ignore", category=cll_jax.InputWarning):
        classifier, accuracy = fit(rows.iloc[by_class].assign(serial=counter), y[by_class])
    yield "sorted by class, with a counter column", classifier.report_, accuracy
