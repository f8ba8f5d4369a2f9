"""How far the classes' names go with no label at all."""

import functools
import sys
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from sklearn.metrics.pairwise import cosine_similarity

import cll_jax
from cll_jax.cli.main import guarded
from cll_jax.inputs.embedded import EmbeddingPreprocessor, in_words
from cll_jax.inputs.preprocessing import fit_preprocessor
from cll_jax.sweeps.records import Record
from experiments.data import TEXT_ENCODER, Data, Split
from experiments.tables import markdown, percent
from experiments.trials import Part, Results, Trial, part_flags, run_parts

# The rows, the names of their true classes, and the encoder.
Sample = tuple[pd.Series | np.ndarray, np.ndarray, str]

_PICTURE_ENCODER, _PICTURES = "google/siglip-base-patch16-224", 1000
_WAYS = ("plain cosine", "first guess", "fitted")
_CIFAR_CLASSES = "airplane automobile bird cat deer dog frog horse ship truck"


def _texts(split: Split) -> Sample:
    return split.x_train.text, split.y_train, TEXT_ENCODER


def _pictures(data: Data) -> Sample:
    whole = data.images("cifar10")
    truth = np.array(_CIFAR_CLASSES.split())[whole.y_test[:_PICTURES]]
    return whole.x_test[:_PICTURES], truth, _PICTURE_ENCODER


SAMPLES: dict[str, Callable[[Data], Sample]] = {
    "banking77": lambda data: _texts(data.published("text/banking77")),
    "hwu64": lambda data: _texts(data.published("text/hwu64")),
    "ag_news": lambda data: _texts(data.news()),
    "trec": lambda data: _texts(data.published("rules/trec")),
    "cifar10": _pictures,
}


def accuracies(x: pd.Series | np.ndarray, truth: np.ndarray, encoder: str) -> list[float]:
    """Of the nearest name by the plain cosine and by the first guess, and of a fit to that."""
    classes = np.unique(truth)
    preprocessor, inputs = fit_preprocessor(x, encoder=encoder)
    assert isinstance(preprocessor, EmbeddingPreprocessor)
    (embedding,) = preprocessor.embeddings
    vectors = inputs[np.arange(len(inputs))] * embedding.spread + embedding.centre
    names = embedding.encoder.embed_descriptions([in_words(name) for name in classes])
    first_guess = preprocessor.first_guess(inputs, classes.tolist())
    assert first_guess is not None
    scores = (
        cosine_similarity(vectors, names),
        first_guess,
        cll_jax.ComplementaryClassifier(classes, encoder=encoder).fit(x, None).predict_proba(x),
    )
    return [float(np.mean(classes[np.argmax(each, axis=1)] == truth)) for each in scores]


def _measure(name: str, data: Data) -> Record:
    x, truth, encoder = SAMPLES[name](data)
    figures = dict(zip(_WAYS, accuracies(x, truth, encoder), strict=True))
    return {"rows": len(truth), "classes": len(set(truth))} | figures


def table(results: Results) -> str:
    runs = ((name, results[name].to_dict("records")[0]) for name in SAMPLES if name in results)
    rows = (
        [name, f"{run['rows']:,}", str(run["classes"]), *(percent(run[way]) for way in _WAYS)]
        for name, run in runs
    )
    return markdown(["data", "rows", "classes", *_WAYS], rows)


def main(arguments: Sequence[str]) -> None:
    def trials(data: Data, name: str) -> list[Trial]:
        return [Trial({}, functools.partial(_measure, name, data))]

    values = part_flags("class_names", __doc__, SAMPLES, "rows").parse(arguments)
    parts = {name: Part(functools.partial(trials, name=name), 1) for name in SAMPLES}
    print(table(run_parts(parts, values, "rows")))


if __name__ == "__main__":
    sys.exit(guarded(main, None))
