"""The trials of `auto`'s test accuracy. Only the vision-language model's labels are real."""

import dataclasses
import functools
import itertools
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegressionCV

import cll_jax
from cll_jax import auto
from cll_jax._base.notices import quietly
from cll_jax.auto.features.representation import features_of, represent
from cll_jax.inputs.column_kinds import ColumnKinds
from cll_jax.inputs.preprocessing import fit_preprocessor
from cll_jax.inputs.rows import Rows
from cll_jax.labels.statements import Labels
from cll_jax.methods import Assumptions
from cll_jax.sweeps.records import Record
from cll_jax.training.choices import Choices
from cll_jax.training.devices import available_cores
from experiments.data import IMAGE_ENCODER, TEXT_ENCODER, Data, Split, not_labels
from experiments.trials import Trial, in_new_process, peak_bytes

NOISE: dict[str, dict[str, Any]] = {
    "sym 0": {"noise_rate": 0.0},
    "sym 0.2": {"noise_rate": 0.2},
    "sym 0.6": {"noise_rate": 0.6},
    "asym 0.4": {"noise": "asymmetric", "noise_rate": 0.4},
}
RATES = {"sym 0": 0.0, "sym 0.2": 0.2}
BASELINES = ("forward", "backward_ga", "scl_nl")
SMALL_TABLES = ("penguins", "penguins-raw", "yeast", "soybean", "rules", "pendigits")
ELEVEN = (
    *("ann_thyroid", "cardiotocography", "covertype_15k", "dry_bean", "krkopt", "satimage"),
    *("segment", "shuttle", "steel_plates", "texture", "wine_quality_white"),
)
# Each run of effort high is a data set and a kind of labels.
DEEP_RUNS = [
    (name, labels) for name in ("cifar10", "fashion_mnist") for labels in ("sym 0", "sym 0.6")
]

_ENCODED_ROWS, _SPOILED_ROWS = 20_000, 4_000
# The runs on unequal classes keep this share of each class. The rarest is then 4% of the rows.
_KEPT = np.array([1, 0.2, 0.7, 0.3, 0.5, 1, 0.2, 0.7, 0.3, 0.5])

Spoil = Callable[[pd.DataFrame, np.random.Generator], pd.DataFrame]
SPOILED: dict[str, Spoil] = {
    "as it is": lambda x, _: x,
    "log-normal": lambda x, _: np.exp(2 * (x - x.mean()) / x.std()),
    "2% of cells 999999": lambda x, generator: x.mask(generator.random(x.shape) < 0.02, 999_999),
    "2% of cells −999": lambda x, generator: x.mask(generator.random(x.shape) < 0.02, -999),
    "50 columns of noise": lambda x, generator: x.assign(
        **{f"noise{index}": generator.normal(size=len(x)) for index in range(50)}
    ),
}


def noises(data: Data) -> dict[str, dict[str, Any]]:
    """The settings of `sweep` for each kind of simulated labels."""
    human = str(data.path("cl_labels/clcifar10_human_transition.csv"))
    return NOISE | {"human": {"transition": human, "assume": "uniform"}}


def scratch(data: Data, name: str) -> Iterator[Trial]:
    """One data set under every kind of labels, with no pretrained model."""
    if name in SMALL_TABLES:
        frame, y = data.table(name)
        source: Any = dataclasses.replace(data, seed=0).at_random(frame.to_numpy(), y).as_dataset()
    else:
        source = data.benchmark(name)
    yield from _swept(data, name, noises(data), dataset=source)


def pretrained(data: Data) -> Iterator[Trial]:
    """CIFAR-10 through DINOv2, with its classes as they are and thinned unequally."""
    kinds = noises(data)
    real = {"model": {"labels_file": str(data.path("cl_labels/aclcifar10_vlm.npz"))}}
    if data.split != "test":
        real = {}  # That file is in the order of all the training rows.
    first = {"dataset": data.benchmark("cifar10"), "train_size": _ENCODED_ROWS}
    yield from _swept(data, "cifar10", kinds | real, encoder=IMAGE_ENCODER, **first)

    thinned = data.images("cifar10").training_on(slice(_ENCODED_ROWS)).as_dataset()
    generator = np.random.default_rng(0)
    for part in ("train", "test"):
        kept = generator.random(len(thinned[f"y_{part}"])) < _KEPT[thinned[f"y_{part}"]]
        thinned |= {name: thinned[name][kept] for name in (f"x_{part}", f"y_{part}")}
    kinds = {labels: kinds[labels] for labels in ("sym 0", "sym 0.6", "human")}
    yield from _swept(data, "cifar10, unequal", kinds, dataset=thinned, encoder=IMAGE_ENCODER)


def text(data: Data) -> Iterator[Trial]:
    """AG News with one clean label a text, beside a linear model that has the true labels."""
    frame, y = data.table("ag_news", "text")
    split = data.at_random(frame[["text"]], y)
    not_y = (
        split.y_train + np.random.default_rng(data.seed).integers(1, 4, len(split.y_train))
    ) % 4

    def with_true_labels(encoder: str) -> Record:
        dense = _dense(split, ColumnKinds(text_column="text"), encoder=encoder)
        linear = LogisticRegressionCV(Cs=np.logspace(-4, 0, 5), max_iter=500)
        return {"accuracy": linear.fit(*dense[:2]).score(dense.x_test, dense.y_test)}

    for encoder in (TEXT_ENCODER, "tfidf"):
        key = {"data": f"ag_news, {encoder}", "labels": "sym 0"}
        yield Trial(key | {"method": "true labels"}, functools.partial(with_true_labels, encoder))
        fit = functools.partial(_fit, split, not_y, data.seed, text_column="text", encoder=encoder)
        yield Trial(key | {"method": "auto"}, fit)


def small_tables(data: Data, methods: tuple[str, ...]) -> Iterator[Trial]:
    """Small and odd tables, on which all methods get the same splits and labels."""

    def measure(split: Split, labels: str, method: str) -> Record:
        settings = {"dataset": _dense(split).as_dataset(), "seed": data.seed, **NOISE[labels]}
        if method != "auto":
            return _sweep(method=method, evaluate_every=5, **settings)
        (drawn,) = cll_jax.sweep(epochs=1, **settings)
        return _fit(split, drawn.labels > 0, data.seed)

    for name in SMALL_TABLES:
        split = data.at_random(*data.table(name))
        for labels, method in itertools.product(RATES, methods):
            key = {"data": name, "labels": labels, "method": method}
            yield Trial(key, functools.partial(measure, split, labels, method))


def eleven(data: Data) -> Iterator[Trial]:
    """The seeds share a split, and differ in their labels."""
    for name in ELEVEN:
        split = data.fixed(*data.table(name))
        for labels, rate in RATES.items():
            fit = functools.partial(_fit, split, not_labels(split, rate, data.seed), data.seed)
            yield Trial({"data": name, "labels": labels}, fit)


def spoiled(data: Data) -> Iterator[Trial]:
    for how in SPOILED:
        split = spoiled_pendigits(data, how)
        fit = functools.partial(_fit, split, not_labels(split, 0, data.seed), data.seed)
        yield Trial({"data": how, "labels": "sym 0"}, fit)


def spoiled_pendigits(data: Data, how: str) -> Split:
    frame, y = data.table("pendigits")
    split = data.fixed(SPOILED[how](frame, np.random.default_rng([data.seed, 1])), y)
    return split.training_on(slice(_SPOILED_ROWS))


def causes(data: Data) -> Iterator[Trial]:
    """At noise 0.6: the features without pooling, and the pooling on raw pixels."""
    noisy = {"seed": data.seed, **NOISE["sym 0.6"]}

    def on_features(split: Split, method: str) -> Record:
        found = represent(_scaled(split.x_train, split.x_train.shape))
        assert found.fixed is not None
        test = features_of(_scaled(split.x_test, split.x_test.shape), found.fixed)
        # As one channel they share a scale; standardising each would blow up the weakest.
        split = split._replace(
            x_train=found.features[..., None, None], x_test=test[..., None, None]
        )
        return _sweep(dataset=split.as_dataset(), method=method, epochs=20, **noisy)

    def on_pixels(split: Split) -> Record:
        (drawn,) = cll_jax.sweep(dataset=split.as_dataset(), epochs=1, **noisy)
        train, test = (_scaled(x, (len(x), x[0].size)) for x in (split.x_train, split.x_test))
        choices = Choices(Assumptions.of(cll_jax.complementary_matrix(10)), data.seed)
        labels = Labels.from_counts(np.arange(10), drawn.labels > 0)
        student = auto.Learner(train).learn(labels, choices, quietly).predictor
        return {"accuracy": np.mean(student.log_probabilities(test).argmax(1) == split.y_test)}

    for name in ("mnist", "fashion_mnist"):
        split = data.images(name)
        for method in ("forward", "backward_ga"):
            key = {"data": f"{name}, features", "method": method}
            yield Trial(key, functools.partial(on_features, split, method))
        yield Trial(
            {"data": f"{name}, pixels", "method": "auto"}, functools.partial(on_pixels, split)
        )


def deep(data: Data) -> Iterator[Trial]:
    """It takes about two hours of one core."""

    def measure(name: str, labels: str) -> Record:
        started = time.process_time()
        settings: dict[str, Any] = {"seed": data.seed, **NOISE[labels]}
        (run,) = cll_jax.sweep(
            dataset=data.benchmark(name), data_dir=data.folder, effort="high", **settings
        )
        cost = {"cpu_seconds": time.process_time() - started, "cores": available_cores()}
        return {"accuracy": run.test_accuracy, "chosen": run.chosen} | cost

    for run in DEEP_RUNS:
        yield Trial({"data": run[0], "labels": run[1]}, functools.partial(measure, *run))


def cost(data: Data) -> Iterator[Trial]:
    """Processor time and memory, each in a new process with nothing compiled yet."""
    for job, copies in {
        "a table of 43,500 rows": 0,
        "60,000 images": 1,
        "600,000 images": 10,
    }.items():
        yield Trial({"job": job}, functools.partial(in_new_process, _cost, data, copies))


def _cost(data: Data, copies: int) -> Record:
    """Fits shuttle, or copies of MNIST that are each moved by up to two pixels."""
    cll_jax.use_all_cores()
    split = data.images("mnist") if copies else data.at_random(*data.table("shuttle"))
    if copies:
        shifts = sorted(np.ndindex(5, 5), key=lambda at: (at[0] - 2) ** 2 + (at[1] - 2) ** 2)
        moved = (np.roll(split.x_train, (i - 2, j - 2), (1, 2)) for i, j in shifts[:copies])
        split = split._replace(
            x_train=np.concatenate([*moved]), y_train=np.tile(split.y_train, copies)
        )
    started = time.process_time()
    accuracy = _fit(split, not_labels(split, 0, data.seed), data.seed)["accuracy"]
    seconds = time.process_time() - started
    return {"seconds": seconds, "peak_gb": peak_bytes() / 1e9, "accuracy": accuracy}


def _swept(data: Data, name: str, kinds: dict[str, Any], **shared: Any) -> Iterator[Trial]:
    shared |= {"method": "auto", "data_dir": data.folder, "seed": data.seed}
    for labels, noise in kinds.items():
        yield Trial({"data": name, "labels": labels}, functools.partial(_sweep, **shared, **noise))


def _sweep(**settings: Any) -> Record:
    (run,) = cll_jax.sweep(**settings)
    record: Record = {"method": run.method, "accuracy": run.test_accuracy or 0.0}
    if run.method != "auto":
        record["stopped_early"] = run.test_accuracy_at_best_validation or 0.0
    return record


def _fit(split: Split, labels: np.ndarray, seed: int, **reading: Any) -> Record:
    classifier = cll_jax.ComplementaryClassifier(split.classes, random_state=seed, **reading)
    # The codes that were planted in a spoiled table are reported, as they should be.
    with warnings.catch_warnings(action="ignore"):
        probabilities = classifier.fit(split.x_train, labels).predict_proba(split.x_test)
    bound = classifier.report_.accuracy_bound
    return {
        "accuracy": np.mean(probabilities.argmax(1) == split.y_test),
        "confidence": float(probabilities.max(1).mean()),
        "commonest": np.mean(split.y_test == np.bincount(split.y_train).argmax()),
        "bound": bound and bound.value,
        "bound_low": bound and bound.low,
    }


def _dense(split: Split, *kinds: ColumnKinds, **reading: Any) -> Split:
    """The split as a network's inputs."""
    preprocessor, train = fit_preprocessor(split.x_train, *kinds, **reading)
    test = preprocessor.transform(split.x_test)
    return split._replace(x_train=train[np.arange(len(train))], x_test=test[np.arange(len(test))])


def _scaled(images: np.ndarray, shape: tuple[int, ...]) -> Rows:
    blocks = (("embedding", shape[1]),) if len(shape) == 2 else ()
    return Rows(shape, lambda rows: images[rows] / np.float32(255), blocks)
