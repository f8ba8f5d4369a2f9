"""What each part of `auto` adds: the accuracy that is lost when it is left out.

Parts are kept or dropped by these figures, so they are always judged on training rows.
"""

import contextlib
import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import Any
from unittest import mock

import jax
import numpy as np
import pandas as pd
from sklearn.ensemble import ExtraTreesClassifier

import cll_jax
from cll_jax import auto
from cll_jax._base.notices import quietly
from cll_jax.auto.candidates import CANDIDATES
from cll_jax.auto.features import image_features
from cll_jax.auto.label_models import ByClass, Rules
from cll_jax.auto.tuning import TUNING
from cll_jax.inputs.column_kinds import ColumnKinds
from cll_jax.inputs.preprocessing import as_inputs, fit_preprocessor
from cll_jax.labels.statements import Labels
from cll_jax.methods import Assumptions
from cll_jax.sweeps.records import Record
from cll_jax.training.choices import Choices
from experiments.auto.accuracy import ELEVEN, spoiled_pendigits
from experiments.data import Data, Split, not_labels
from experiments.label_sources import CASES, LabelledSplit, some_rejections
from experiments.tables import markdown, spread
from experiments.trials import Trial

WHOLE = "nothing"

# These parts are left out by a change to the tuning.
_TUNED: dict[str, dict[str, Any]] = {
    # Every later candidate starts from the pooled labels, so their shortest walk has to stay.
    "longer walks": {"walk_weights": ((2, 1.0),)},
    "vote's loose hold": {"vote_loose_hold": 1.0},
    "averaging of forests": {"most_kept_rounds": 0},
    "sharper targets": {"target_sharpness": 1.0},
    "student's deafness to poor sources": {"first_hand_reliability": -1.0},
    "each class's own noise": {"class_noise_slope": 0.0},
    "test for bias": {"bias_alarm": 0.0},
    "weight on rare labels": {"largest_correction": 1.0},
    "cap on a rule's worth": {"rule_worth": 1e9},
    "trust in silence": {"suggestion_trust": 0.0},
}
# These have no number in the tuning, so one attribute is replaced.
_PATCHED: dict[str, tuple[object, str, object]] = {
    "gradient histograms": (image_features, "_HISTOGRAM_WEIGHT", 0.0),
    "learned filters": (image_features, "_FILTERS", 0),
    "trees' fixed noise": (ByClass, "with_noise", lambda self, params, rate: params),
    "student's deafness to rules": (Rules, "beside_teacher", lambda self: self),
}

_WALKS = ("longer walks", "vote")
_TREES = ("trees", "relevant")
_FORESTS = ("averaging of forests", "trees' fixed noise")
_STRONG = ("linear", "spread", "sharper targets")
_BIAS = ("each class's own noise", "test for bias", "weight on rare labels")
_DEAF = "student's deafness to poor sources"
# Each of the sources of labels, with its name in the table and the parts that it uses.
_SOURCES = {
    "music": ("Music", (*_WALKS, *_TREES, *_STRONG, _DEAF)),
    "lost": ("Lost", (*_WALKS, *_TREES, *_STRONG)),
    "news_answers": ("AG News, answers", (*_WALKS, *_STRONG, "first guess", _DEAF)),
    "news_rules": ("AG News, rules", ("cap on a rule's worth", "student's deafness to rules")),
    "trec_rules": ("TREC, rules", _STRONG),
    "banking_silence": ("Banking77, suggestions", ("spread", "trust in silence")),
}
_TABLE_ROWS, _PICTURES = 2_000, 10_000
# With this share of its other classes, the first is 85% of AG News.
_RARE_SHARE = 0.06


def ablation(data: Data) -> Iterator[Trial]:
    """Each part is left out of the cases that use it. The labels are simulated unless named."""
    data, seed = dataclasses.replace(data, split="dev"), data.seed

    def trials(
        case: str, name: str, fit: LabelledSplit, parts: Sequence[str], **read: Any
    ) -> Iterator[Trial]:
        for part in (WHOLE, *parts):
            measure = functools.partial(without, part, fit, seed, **read)
            yield Trial({"case": case, "data": name, "without": part}, measure)

    for name in ELEVEN:
        split = data.fixed(*data.table(name)).training_on(slice(_TABLE_ROWS))
        yield from trials("tables, sym 0.2", name, noisy(split, 0.2, seed), _WALKS + _TREES)
        few = _few_known(split, seed, share=0.05)
        yield from trials("tables, 5% true", name, few, (*_TREES, "linear", "spread"))

    split = spoiled_pendigits(data, "50 columns of noise")
    yield from trials("50 columns of noise", "pendigits", noisy(split, 0, seed), _TREES)
    split = data.fixed(*data.table("pendigits"))
    for name in ("clcifar10", "clmin10"):
        matrix = np.loadtxt(data.path(f"cl_labels/{name}_human_transition.csv"), delimiter=",")
        biased = _drawn(split, matrix / matrix.sum(1, keepdims=True), seed)
        yield from trials("people's bias", name, biased, ("vote", *_FORESTS, *_BIAS))
    paired = cll_jax.complementary_matrix(10) @ cll_jax.asymmetric_noise(10, 0.4)
    yield from trials("asym 0.4", "pendigits", _drawn(split, paired, seed), _BIAS)
    silent = _suggested(data.fixed(*data.table("letter")), seed)
    yield from trials("letter, suggestions", "letter", silent, ("trust in silence",))

    frame, y = data.table("ag_news", "text")
    texts = noisy(data.fixed(frame[["text"]], y), 0, seed)
    yield from trials("AG News, TF-IDF", "ag_news", texts, _WALKS, encoder="tfidf")
    rows = np.flatnonzero((y == 0) | (np.random.default_rng(seed).random(len(y)) < _RARE_SHARE))
    lopsided = noisy(data.at_random(frame[["text"]].iloc[rows], y[rows]), 0.2, seed)
    sizes = ("vote's loose hold", "weight on rare labels")
    yield from trials("AG News, one common class", "ag_news", lopsided, sizes, encoder="tfidf")
    for name in ("fashion_mnist", "cifar10"):
        pictures = noisy(data.images(name).training_on(slice(_PICTURES)), 0, seed)
        maps = ("gradient histograms", "learned filters") if name == "cifar10" else ()
        yield from trials("pictures", name, pictures, _WALKS + maps)
    for name, (case, parts) in _SOURCES.items():
        for fold, fit in enumerate(CASES[name].fits(data)[:3]):
            indices = np.array([list(fit.labels.classes).index(each) for each in fit.y_test])
            read = {"encoder": fit.reading.get("encoder")}
            yield from trials(case, f"{name} {fold}", fit._replace(y_test=indices), parts, **read)


def without(part: str, fit: LabelledSplit, seed: int, encoder: str | None = None) -> Record:
    """The accuracy of a learner that lacks one part, and its mean confidence."""
    kinds = ColumnKinds(text_column="text" if encoder else None)
    preprocessor, inputs = fit_preprocessor(as_inputs(fit.x), kinds, encoder=encoder)
    classes = list(fit.labels.classes)
    learner = auto.Learner(
        inputs,
        dataclasses.replace(TUNING, **_TUNED.get(part, {})),
        [candidate for candidate in CANDIDATES if candidate.name != part],
        preprocessor.first_guess(inputs, classes),
    )
    choices = Choices(Assumptions.of(cll_jax.complementary_matrix(len(classes))), seed)
    with contextlib.ExitStack() as stack:
        if part in _PATCHED:
            stack.enter_context(mock.patch.object(*_PATCHED[part]))
            # A compiled program would keep the attribute's other value.
            stack.callback(jax.clear_caches)
            jax.clear_caches()
        student = learner.learn(fit.labels, choices, quietly).predictor
        log_p = student.log_probabilities(preprocessor.transform(as_inputs(fit.x_test)))
    confidence = float(np.exp(log_p.max(1)).mean())
    return {"accuracy": np.mean(log_p.argmax(1) == fit.y_test), "confidence": confidence}


def noisy(split: Split, rate: float, seed: int) -> LabelledSplit:
    return _fit(split, np.eye(len(split.classes))[not_labels(split, rate, seed)])


def _drawn(split: Split, transition: Any, seed: int) -> LabelledSplit:
    labels = cll_jax.sample_labels(jax.random.key(seed), split.y_train, transition)
    return _fit(split, np.eye(len(split.classes))[np.asarray(labels)])


def _suggested(split: Split, seed: int) -> LabelledSplit:
    """Half of the rows teach a forest, whose suggestions for the rest get no reaction if right."""
    first, rest = (split.training_on(slice(start, None, 2)) for start in (0, 1))
    suggested = ExtraTreesClassifier(30, random_state=seed).fit(*first[:2]).predict(rest.x_train)
    answers = some_rejections(suggested == rest.y_train, np.random.default_rng(seed))
    log = pd.DataFrame({"id": range(len(suggested)), "class": suggested, "answer": answers})
    labels = cll_jax.read_labels(rest.x_train.to_numpy(), suggestions=log, classes=split.classes)
    return LabelledSplit(rest.x_train, labels, split.x_test, split.y_test)


def _few_known(split: Split, seed: int, share: float) -> LabelledSplit:
    y = split.y_train
    known = np.where(np.random.default_rng(seed).random(len(y)) < share, y, -1)
    return _fit(split, np.zeros((len(y), len(split.classes))), known)


def _fit(split: Split, counts: np.ndarray, known: np.ndarray | None = None) -> LabelledSplit:
    labels = Labels.from_counts(np.arange(len(split.classes)), counts, known)
    return LabelledSplit(split.x_train, labels, split.x_test, split.y_test)


def losses(runs: pd.DataFrame) -> pd.DataFrame:
    """The runs that lack a part, each with the points that it loses to the whole learner."""
    keys = ["case", "data", "seed"]
    whole = runs[runs.without == WHOLE].set_index(keys).accuracy.rename("whole")
    paired = runs[runs.without != WHOLE].join(whole, keys)
    return paired.assign(loss=100 * (paired.whole - paired.accuracy))


def table(runs: pd.DataFrame) -> str:
    """For each part, its mean loss with the standard error, and the case that needs it most."""
    rows = []
    for part, own in losses(runs).groupby("without", sort=False):
        by_case = own.groupby("case").loss.mean()
        mean = spread(own.loss / 100, pd.Series.sem)
        rows.append([str(part), str(len(own)), mean, f"{by_case.max():.1f}: {by_case.idxmax()}"])
    return markdown(["without", "fits", "points lost", "most in"], rows)
