"""Test accuracy of `auto`, one record a run. Only the vision-language model's labels are real."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegressionCV

import cll_jax
from cll_jax import auto
from cll_jax._base.progress import quietly
from cll_jax.auto.features.representation import features_of, represent
from cll_jax.datasets import load_dataset
from cll_jax.inputs.column_kinds import ColumnKinds
from cll_jax.inputs.preprocessing import fit_preprocessor
from cll_jax.inputs.rows import Rows
from cll_jax.labels.statements import Labels
from cll_jax.methods import Assumptions
from cll_jax.sweeps.results import Run
from cll_jax.training.choices import Choices
from experiments.auto import sources
from experiments.shared import TEXT_ENCODER

Records = Iterator[dict[str, Any]]

NOISE: dict[str, dict[str, Any]] = {
    "sym 0": {"noise_rate": 0.0},
    "sym 0.2": {"noise_rate": 0.2},
    "sym 0.6": {"noise_rate": 0.6},
    "asym 0.4": {"noise": "asymmetric", "noise_rate": 0.4},
}
BASELINES = ("forward", "backward_ga", "scl_nl")
IMAGE_ENCODER = "facebook/dinov2-small"
ENCODED_ROWS = 20_000
# The runs on unequal classes keep this share of each class. The rarest is then 4% of the rows.
_KEPT = np.array([1, 0.2, 0.7, 0.3, 0.5, 1, 0.2, 0.7, 0.3, 0.5])


def scratch(folder: Path, seeds: Sequence[int], name: str) -> Records:
    """One data set under every kind of labels, with no pretrained model."""
    data: Any = name
    if name in sources.TABLES:
        data = {k: np.asarray(v) for k, v in sources.split(*sources.table(folder, name), 0).items()}
    kinds = dict(NOISE, human={"transition": sources.human_matrix(folder)})
    yield from _runs(name, kinds, dataset=data, data_dir=folder, seed=seeds)


def pretrained(folder: Path, seeds: Sequence[int]) -> Records:
    """CIFAR-10 through DINOv2, with its classes as they are and thinned unequally."""
    real = sources.model_labels(folder)
    human = {"transition": sources.human_matrix(folder)}
    kinds = dict(NOISE, human=human, model={"labels_file": real})
    shared = {"encoder": IMAGE_ENCODER, "data_dir": folder, "seed": seeds}
    yield from _runs("cifar10", kinds, dataset="cifar10", train_size=ENCODED_ROWS, **shared)
    whole = load_dataset("cifar10", folder).head(ENCODED_ROWS)
    generator = np.random.default_rng(0)
    thinned: dict[str, np.ndarray] = {}
    for part in ("train", "test"):
        x, y = getattr(whole, f"x_{part}"), getattr(whole, f"y_{part}")
        kept = generator.random(len(y)) < _KEPT[y]
        thinned |= {f"x_{part}": x[kept], f"y_{part}": y[kept]}
    kinds = {"sym 0": NOISE["sym 0"], "sym 0.6": NOISE["sym 0.6"], "human": human}
    yield from _runs("cifar10, unequal", kinds, dataset=thinned, **shared)


def text(folder: Path, seeds: Sequence[int]) -> Records:
    """AG News with one clean label a text, beside a linear model that has the true labels."""
    texts, classes = sources.news(folder)
    for encoder in (TEXT_ENCODER, "tfidf"):
        for seed in seeds:
            data = sources.split(texts, classes, seed)
            x, y = data["x_train"], data["y_train"]
            kinds = ColumnKinds(text_column="text")
            preprocessor, rows = fit_preprocessor(x, kinds, encoder=encoder)
            linear = LogisticRegressionCV(Cs=np.logspace(-4, 0, 5), max_iter=500)
            linear.fit(_dense(rows), y)
            accuracy = linear.score(_dense(preprocessor.transform(data["x_test"])), data["y_test"])
            record = {"data": f"ag_news, {encoder}", "labels": "sym 0", "seed": seed}
            yield record | {"method": "true labels", "accuracy": accuracy}
            not_y = (y + np.random.default_rng(seed).integers(1, 4, len(y))) % 4
            learner = cll_jax.ComplementaryClassifier(
                random_state=seed, text_column="text", encoder=encoder
            ).fit(x, not_y)
            yield record | judged(learner, data)


def tables(folder: Path, seeds: Sequence[int]) -> Records:
    """Small and odd tables, on the splits and labels that `baselines` has."""
    for name, labels, seed, data, dense in _table_cases(folder, seeds):
        (drawn,) = cll_jax.sweep(dataset=dense, epochs=1, seed=seed, **NOISE[labels])
        learner = cll_jax.ComplementaryClassifier(range(drawn.labels.shape[1]), random_state=seed)
        learner.fit(data["x_train"], drawn.labels > 0)
        yield {"data": name, "labels": labels, "seed": seed} | judged(learner, data)


def baselines(folder: Path, seeds: Sequence[int]) -> Records:
    for name, labels, seed, _, dense in _table_cases(folder, seeds):
        settings: dict[str, Any] = {"method": BASELINES, "seed": seed, **NOISE[labels]}
        runs = cll_jax.sweep(dataset=dense, evaluate_every=5, **settings)
        yield from (_record(name, labels, run) for run in runs)


def _table_cases(folder: Path, seeds: Sequence[int]) -> Iterator[tuple[str, str, int, dict, dict]]:
    """Each table's split under each noise, as it is and as a network's inputs."""
    loaded = {name: sources.table(folder, name) for name in sources.TABLES}
    for seed, name in itertools.product(seeds, loaded):
        data = sources.split(*loaded[name], seed)
        preprocessor, train = fit_preprocessor(data["x_train"])
        test = preprocessor.transform(data["x_test"])
        dense = data | {"x_train": _dense(train), "x_test": _dense(test)}
        yield from ((name, labels, seed, data, dense) for labels in ("sym 0", "sym 0.2"))


def ablation(folder: Path, seeds: Sequence[int]) -> Records:
    """At noise 0.6: the features without pooling, and the pooling on raw pixels."""
    for name in ("mnist", "fashion_mnist"):
        whole = load_dataset(name, folder)
        representation = represent(_scaled(whole.x_train, whole.x_train.shape))
        assert representation.fixed is not None
        test_features = features_of(_scaled(whole.x_test, whole.x_test.shape), representation.fixed)
        # As one channel they share a scale; standardising each would blow up the weakest.
        data = {"x_train": representation.features, "x_test": test_features}
        data = {part: features[..., None, None] for part, features in data.items()}
        runs = cll_jax.sweep(
            dataset=data | {"y_train": whole.y_train, "y_test": whole.y_test},
            method=["forward", "backward_ga"],
            seed=seeds,
            epochs=20,
            **NOISE["sym 0.6"],
        )
        yield from (_record(f"{name}, features", "sym 0.6", run) for run in runs)
        train, test = (_scaled(x, (len(x), x[0].size)) for x in (whole.x_train, whole.x_test))
        assumptions = Assumptions.of(cll_jax.complementary_matrix(whole.num_classes))
        learner = auto.Learner(train)
        for run in (run for run in runs if run.method == "forward"):
            choices = Choices(assumptions, run.seed)
            labels = Labels.from_counts(np.arange(whole.num_classes), run.labels > 0)
            learned = learner.learn(labels, choices, quietly)
            right = learned.predictor.log_probabilities(test).argmax(1) == whole.y_test
            record = {"data": f"{name}, pixels", "labels": "sym 0.6", "seed": run.seed}
            yield record | {"method": "auto", "accuracy": right.mean()}


def _dense(inputs: Rows) -> np.ndarray:
    return inputs[np.arange(len(inputs))]


def _scaled(images: np.ndarray, shape: tuple[int, ...]) -> Rows:
    blocks = (("embedding", shape[1]),) if len(shape) == 2 else ()
    return Rows(shape, lambda rows: images[rows] / np.float32(255), blocks)


def _runs(name: str, kinds: dict[str, Any], **shared: Any) -> Records:
    for labels, settings in kinds.items():
        for run in cll_jax.sweep(method="auto", **shared, **settings):
            yield _record(name, labels, run)


def _record(name: str, labels: str, run: Run) -> dict[str, Any]:
    record = {"data": name, "labels": labels, "seed": run.seed, "method": run.method}
    record["accuracy"] = run.test_accuracy or 0.0
    if run.method != "auto":
        record["stopped_early"] = run.test_accuracy_at_best_validation or 0.0
    return record


def judged(learner: "cll_jax.ComplementaryClassifier", data: dict[str, Any]) -> dict[str, Any]:
    probabilities = learner.predict_proba(data["x_test"])
    bound = learner.report_.accuracy_bound
    assert bound is not None
    return {
        "method": "auto",
        "accuracy": np.mean(probabilities.argmax(1) == data["y_test"]),
        "confidence": probabilities.max(1).mean(),
        "bound": bound.value,
        "bound_low": bound.low,
    }
