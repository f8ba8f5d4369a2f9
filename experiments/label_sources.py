"""The default learner on labels as they really arise: answers, suggestions, rules and more."""

import functools
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import cll_jax
from cll_jax.cli.main import guarded
from cll_jax.inputs.preprocessing import fit_preprocessor
from cll_jax.labels.sheets import SIMULATED
from cll_jax.sweeps.records import Record
from experiments.data import TEXT_ENCODER, Data, Split
from experiments.tables import markdown, percent, spread
from experiments.trials import Part, Results, Trial, part_flags, run_parts

_ONE_ANNOTATOR, _FOUR_ANNOTATORS = (0.2,), (0.02, 0.08, 0.15, 0.5)
SPAMMER = f"{SIMULATED} 4"
_NEWS_ROWS, _QUESTIONS, _SUGGESTIONS = 2000, 1200, 3000
_NOTICED = 0.6


class LabelledSplit(NamedTuple):
    """What is fitted, and what it is judged by. Neither table holds anything but inputs."""

    x: pd.DataFrame
    labels: cll_jax.Labels
    x_test: pd.DataFrame
    y_test: np.ndarray

    @classmethod
    def of(cls, split: Split, **sources: Any) -> "LabelledSplit":
        """Reads the labels beside the inputs alone, so that no true class reaches the learner."""
        x, x_test = (p.filter(regex=r"^(text|feature\d+)$") for p in (split.x_train, split.x_test))
        labels = cll_jax.read_labels(_with_ids(x), classes=split.classes, **sources)
        return cls(x, labels, x_test, split.y_test)

    @property
    def reading(self) -> dict[str, Any]:
        """The classifier's arguments that say how to read the rows."""
        return {"text_column": "text", "encoder": TEXT_ENCODER} if "text" in self.x else {}


def news_answers(data: Data, flip_rates: Sequence[float]) -> list[LabelledSplit]:
    """Random questions, shared between annotators who each flip some of their answers."""
    split = data.news()
    rows = pd.Series(range(len(split.y_train))).sample(_NEWS_ROWS, random_state=data.seed)
    split = split.training_on(rows.to_numpy())
    sheet = cll_jax.simulate_labels(
        split.y_train,
        kind="answers",
        X=_with_ids(split.x_train),
        coverage=_QUESTIONS / _NEWS_ROWS,
        annotators=flip_rates,
        seed=data.seed,
    )
    return [LabelledSplit.of(split, answers=sheet)]


def banking_suggestions(data: Data, accepts: bool) -> list[LabelledSplit]:
    """A log in which each suggestion is the class whose name is nearest to the text."""
    split, generator = data.published("text/banking77"), np.random.default_rng(data.seed)
    preprocessor, inputs = fit_preprocessor(split.x_train.text, encoder=TEXT_ENCODER)
    cosines = preprocessor.first_guess(inputs, split.classes)
    assert cosines is not None
    suggestions = np.array(split.classes)[cosines.argmax(1)]
    suggested = split.x_train.assign(suggestion=suggestions, label=split.y_train)
    shown = suggested.sample(_SUGGESTIONS, random_state=generator)
    is_right = shown.suggestion == shown.label
    answers = np.where(is_right, "yes", "no") if accepts else some_rejections(is_right, generator)
    log = pd.DataFrame({"id": shown.index, "class": shown.suggestion, "answer": answers})
    return [LabelledSplit.of(split, suggestions=log)]


def some_rejections(is_right: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """The reactions of people who reject 60% of the wrong suggestions, and ignore all others."""
    return np.where(~is_right & (generator.random(len(is_right)) < _NOTICED), "no", "")


def rules(split: Split) -> list[LabelledSplit]:
    return [LabelledSplit.of(split, rules=split.x_train.filter(like="rule_"))]


def music(data: Data) -> list[LabelledSplit]:
    """Each worker named a genre for some of the songs."""
    split = data.published("crowd/music_genre")
    sheet = data.csv("crowd/music_genre_answers").rename(columns={"row": "id"})
    return [LabelledSplit.of(split, answers=sheet[sheet.id.isin(split.x_train.index)])]


def candidate_sets(data: Data, name: str) -> list[LabelledSplit]:
    arrays = data.arrays(f"candidates/{name}")
    mask, x = arrays["candidates"], pd.DataFrame(arrays["x"]).add_prefix("feature")
    # Lost has two classes that are candidates, but are the true class of no row.
    return [
        LabelledSplit.of(
            split._replace(classes=range(mask.shape[1])), candidates=mask[split.x_train.index]
        )
        for split in data.folds(x, arrays["y_true"])
    ]


def _with_ids(table: pd.DataFrame) -> pd.DataFrame:
    return table.copy().reset_index(names="id")


class LabelSource(NamedTuple):
    """A row of the manual's table."""

    title: str
    fits: Callable[[Data], list[LabelledSplit]]

    def trials(self, data: Data) -> Iterator[Trial]:
        for fold, fit in enumerate(self.fits(data)):
            yield Trial({"fold": fold}, functools.partial(judge, fit, data.seed))


CASES = {
    "news_answers": LabelSource(
        "AG News, 1,200 random questions, 20% of answers flipped",
        functools.partial(news_answers, flip_rates=_ONE_ANNOTATOR),
    ),
    "news_annotators": LabelSource(
        "AG News, as many questions, four annotators, one a spammer",
        functools.partial(news_answers, flip_rates=_FOUR_ANNOTATORS),
    ),
    "banking_suggestions": LabelSource(
        "Banking77, 3,000 suggestions, accepted or rejected",
        functools.partial(banking_suggestions, accepts=True),
    ),
    "banking_silence": LabelSource(
        "Banking77, as many suggestions, no reaction but to 60% of the wrong ones",
        functools.partial(banking_suggestions, accepts=False),
    ),
    "news_rules": LabelSource("AG News, 11 rules", lambda data: rules(data.news())),
    "trec_rules": LabelSource("TREC, 16 rules", lambda data: rules(data.published("rules/trec"))),
    "music": LabelSource("Music, 44 crowd workers", music),
    "lost": LabelSource("Lost, candidate sets", functools.partial(candidate_sets, name="lost")),
    "msrcv2": LabelSource(
        "MSRCv2, candidate sets", functools.partial(candidate_sets, name="msrcv2")
    ),
    "banking_names": LabelSource(
        "Banking77, no labels but the class names",
        lambda data: [LabelledSplit.of(data.published("text/banking77"))],
    ),
}


def judge(fit: LabelledSplit, seed: int) -> Record:
    """Fits with the defaults, and sets what the report says beside what the held-out rows show."""
    classifier = cll_jax.ComplementaryClassifier(random_state=seed, **fit.reading)
    start = time.process_time()
    report = classifier.fit(fit.x, fit.labels).report_
    seconds = time.process_time() - start
    probabilities = classifier.predict_proba(fit.x_test)
    claim = report.accuracy
    record = {
        "accuracy": np.mean(classifier.classes_[probabilities.argmax(1)] == fit.y_test),
        "confidence": float(probabilities.max(1).mean()),
        "reported": claim and claim.value,
        "reported_low": claim and claim.low,
        "reported_high": claim and claim.high,
        "processor_seconds": round(seconds),
    }
    if SPAMMER in fit.labels.sources:
        named = [source.name for source in report.sources if source.spammer]
        record["names_spammer"] = named == [SPAMMER]
    return record


def table(results: Results) -> str:
    """The manual's table, for the cases that have been measured."""
    header = ["labels", "fits", "accuracy", "confidence", "the report says", "spammer named"]
    measured = (name for name in CASES if name in results)
    return markdown(header, ([CASES[name].title, *_cells(results[name])] for name in measured))


def _cells(runs: pd.DataFrame) -> list[str]:
    seeds = runs.groupby("seed")[["accuracy", "confidence"]].mean()
    named = f"{runs.names_spammer.sum()} of {len(runs)}" if "names_spammer" in runs else "–"
    confidence = percent(seeds.confidence.mean())
    return [str(len(runs)), spread(seeds.accuracy), confidence, _claim(runs), named]


def _claim(runs: pd.DataFrame) -> str:
    """The mean of the reports' accuracy lines, over the runs that have one."""
    claims = runs[["reported", "reported_low", "reported_high"]].dropna()
    if claims.empty:
        return "not measured"
    text = "{} ({} to {})".format(*map(percent, claims.mean()))
    return text if len(claims) == len(runs) else f"{text}, in {len(claims)} of {len(runs)}"


def main(arguments: Sequence[str]) -> None:
    values = part_flags("label_sources", __doc__, CASES, "rows").parse(arguments)
    parts = {name: Part(case.trials) for name, case in CASES.items()}
    print(table(run_parts(parts, values, "rows")))


if __name__ == "__main__":
    sys.exit(guarded(main, None))
