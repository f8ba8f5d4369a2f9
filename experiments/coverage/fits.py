"""Real fits of the default learner, whose intervals are compared with the accuracy on new rows."""

from collections.abc import Iterator

import numpy as np
from sklearn.datasets import load_digits

import cll_jax
from cll_jax.labels.statements import Labels, Origin
from experiments.coverage import worlds

_TRAINING_ROWS = 1200
_CLASSES = 10
# Noise costs nothing, so there are enough new rows to know its accuracy to a tenth of a point.
_NOISE_ROWS = 100_000


def fits(seed: int) -> Iterator[tuple[str, cll_jax.Report, float]]:
    """Yields what was fitted, its report, and its accuracy on rows that it has not seen."""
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
    yield 'digits, rejections as "not" labels', *fit(digits, world.labels(log.where(~log.yes)))
