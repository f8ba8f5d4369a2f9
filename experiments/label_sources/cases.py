"""Each kind of labels, as a function from the data to what is fitted and what it is judged by."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import cll_jax
from cll_jax.inputs.preprocessing import fit_preprocessor
from cll_jax.labels.sheets import SIMULATED
from experiments.label_sources.data import Data, Parts
from experiments.shared import TEXT_ENCODER

_ONE_ANNOTATOR, _FOUR_ANNOTATORS = (0.2,), (0.02, 0.08, 0.15, 0.5)
SPAMMER = f"{SIMULATED} 4"
_NEWS_ROWS, _QUESTIONS, _SUGGESTIONS = 2000, 1200, 3000
_NOTICED = 0.6


class Trial(NamedTuple):
    """One fit. Neither table holds anything but inputs."""

    x: pd.DataFrame
    labels: cll_jax.Labels
    x_test: pd.DataFrame
    y_test: np.ndarray


def news_answers(data: Data, flip_rates: Sequence[float]) -> list[Trial]:
    """Random questions, shared between annotators who each flip some of their answers."""
    parts = data.news()
    train = parts.train.sample(_NEWS_ROWS, random_state=data.seed)
    sheet = cll_jax.simulate_labels(
        train.label,
        kind="answers",
        X=_with_ids(train),
        coverage=_QUESTIONS / _NEWS_ROWS,
        annotators=flip_rates,
        seed=data.seed,
    )
    return [_trial(parts._replace(train=train), answers=sheet)]


def banking_suggestions(data: Data, accepts: bool) -> list[Trial]:
    """A log in which each suggestion is the class whose name is nearest to the text."""
    parts, generator = data.published("text/banking77"), np.random.default_rng(data.seed)
    preprocessor, inputs = fit_preprocessor(parts.train.text, encoder=TEXT_ENCODER)
    cosines = preprocessor.first_guess(inputs, parts.classes)
    assert cosines is not None
    suggested = parts.train.assign(suggestion=np.array(parts.classes)[cosines.argmax(1)])
    shown = suggested.sample(_SUGGESTIONS, random_state=generator)
    is_right = shown.suggestion == shown.label
    if accepts:
        answers = np.where(is_right, "yes", "no")
    else:
        answers = np.where(~is_right & (generator.random(len(shown)) < _NOTICED), "no", "")
    log = pd.DataFrame({"id": shown.index, "class": shown.suggestion, "answer": answers})
    return [_trial(parts, suggestions=log)]


def news_rules(data: Data) -> list[Trial]:
    return _rules(data.news())


def trec_rules(data: Data) -> list[Trial]:
    return _rules(data.published("rules/trec"))


def music(data: Data) -> list[Trial]:
    """Each worker named a genre for some of the songs."""
    parts = data.published("crowd/music_genre")
    sheet = data.table("crowd/music_genre_answers.csv").rename(columns={"row": "id"})
    return [_trial(parts, answers=sheet[sheet.id.isin(parts.train.index)])]


def candidate_sets(data: Data, name: str) -> list[Trial]:
    arrays = data.arrays(f"candidates/{name}.npz")
    table = pd.DataFrame(arrays["x"]).add_prefix("feature").assign(label=arrays["y_true"])
    mask = arrays["candidates"]
    # Lost has two classes that are candidates, but are the true class of no row.
    classes = range(mask.shape[1])
    return [
        _trial(parts, classes=classes, candidates=mask[parts.train.index])
        for parts in data.folds(table)
    ]


def banking_names(data: Data) -> list[Trial]:
    return [_trial(data.published("text/banking77"))]


def _rules(parts: Parts) -> list[Trial]:
    return [_trial(parts, rules=parts.train.filter(like="rule_"))]


def _trial(parts: Parts, **sources: Any) -> Trial:
    """Reads the labels beside the inputs alone, so that no true class can reach the learner."""
    x, x_test = (part.filter(regex=r"^(text|feature\d+)$") for part in parts)
    sources.setdefault("classes", parts.classes)
    labels = cll_jax.read_labels(_with_ids(x), **sources)
    return Trial(x, labels, x_test, parts.held_out.label.to_numpy())


def _with_ids(table: pd.DataFrame) -> pd.DataFrame:
    return table.copy().reset_index(names="id")


class Case(NamedTuple):
    """A row of the manual's table."""

    title: str
    trials: Callable[[Data], list[Trial]]


CASES = {
    "news_answers": Case(
        "AG News, 1,200 random questions, 20% of answers flipped",
        functools.partial(news_answers, flip_rates=_ONE_ANNOTATOR),
    ),
    "news_annotators": Case(
        "AG News, as many questions, four annotators, one a spammer",
        functools.partial(news_answers, flip_rates=_FOUR_ANNOTATORS),
    ),
    "banking_suggestions": Case(
        "Banking77, 3,000 suggestions, accepted or rejected",
        functools.partial(banking_suggestions, accepts=True),
    ),
    "banking_silence": Case(
        "Banking77, as many suggestions, no reaction but to 60% of the wrong ones",
        functools.partial(banking_suggestions, accepts=False),
    ),
    "news_rules": Case("AG News, 11 rules", news_rules),
    "trec_rules": Case("TREC, 16 rules", trec_rules),
    "music": Case("Music, 44 crowd workers", music),
    "lost": Case("Lost, candidate sets", functools.partial(candidate_sets, name="lost")),
    "msrcv2": Case("MSRCv2, candidate sets", functools.partial(candidate_sets, name="msrcv2")),
    "banking_names": Case("Banking77, no labels but the class names", banking_names),
}
