"""The rule that picks informative questions.

A row is worth its chance of being misjudged, divided by the number of questions that it should
take to find its class, times its density. Each "no" shortens the search, so a typical row is
followed until it has its class. That is how classes are found when nothing hints at them.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cll_jax.questions.space import Space
from cll_jax.questions.tuning import Tuning

# A question is asked at most this often: once, and for a second opinion.
MOST_ASKS = 2


class Plans(NamedTuple):
    """How the search for the class of each of m rows would go on.

    Attributes:
        worth: [m], what a question about the row is worth; 0 if there is none to ask.
        classes: [m, K], the classes in the order in which to ask about them.
        counts: [m], how many of those to ask about in one round.
    """

    worth: np.ndarray
    classes: np.ndarray
    counts: np.ndarray


def plan(
    posterior: np.ndarray, asks: np.ndarray, density: np.ndarray, naming: float, tuning: Tuning
) -> Plans:
    """Plans the questions about m rows.

    Args:
        posterior: [m, K], each row's chances given all labels.
        asks: [m, K], how often each question has been answered.
        density: [m], how typical each row is.
        naming: The chance that people name the right class in place of a "no", which ends a search.
        tuning: The numbers.
    """
    novelty = np.where(asks < MOST_ASKS, tuning.repeat_worth**asks, 0).astype(np.float32)
    open_chances = posterior * novelty
    classes = np.argsort(-open_chances, axis=1)
    chances = np.take_along_axis(posterior, classes, 1)
    unnamed = (1 - naming) ** np.arange(chances.shape[1], dtype=np.float32)
    steps = chances @ unnamed.cumsum()
    # A class that is likely, but cannot be asked about again, leaves nothing to gain.
    within_reach = open_chances.max(1) / posterior.max(1)
    worth = (1 - posterior.max(1)) * within_reach / steps * density**tuning.density_power
    is_new = np.take_along_axis(asks, classes, 1) == 0
    is_needed = (1 - chances.cumsum(1)) * unnamed > 1 - tuning.reach
    further = np.logical_and.accumulate(is_new & is_needed, axis=1)
    return Plans(worth, classes, np.maximum(further.sum(1), 1))


def pick(
    rows: np.ndarray, plans: Plans, recent: np.ndarray, space: Space, tuning: Tuning
) -> Iterator[tuple[int, int]]:
    """Yields the row and the class of each question, the best first.

    Rows are picked greedily, and each pick lowers the worth of similar rows. So do the `recent`
    rows, which have been asked about since the model was fitted.
    """
    features = space.features[rows]

    def left_by(others: np.ndarray) -> np.ndarray:
        similarity = np.clip(features @ space.features[others].T, 0, 0.99)
        similarity[rows[:, None] == others] = 0
        return np.log1p(-(similarity**tuning.similarity_power)).sum(1)

    with np.errstate(divide="ignore"):
        log_worth = np.log(plans.worth) + left_by(recent)
    while np.isfinite(log_worth.max(initial=-np.inf)):
        best = log_worth.argmax()
        for label in plans.classes[best, : plans.counts[best]]:
            yield int(rows[best]), int(label)
        log_worth += left_by(rows[[best]])
        log_worth[best] = -np.inf
