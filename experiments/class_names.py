"""`python -m experiments.class_names`: how far the classes' names go with no label at all."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics.pairwise import cosine_similarity

import cll_jax
from cll_jax._base.errors import InputError, unknown_name
from cll_jax.cli.main import guarded
from cll_jax.cli.shared import runtime
from cll_jax.cli.shared.flags import Flags
from cll_jax.datasets import load_dataset
from cll_jax.inputs.class_names import in_words
from cll_jax.inputs.embedded import EmbeddingPreprocessor
from cll_jax.inputs.preprocessing import fit_preprocessor
from experiments.label_sources.data import Data, Parts
from experiments.shared import TEXT_ENCODER, markdown

# The rows, the names of their true classes, and the encoder.
Sample = tuple[pd.Series | np.ndarray, np.ndarray, str]

_PICTURE_ENCODER, _PICTURES = "google/siglip-base-patch16-224", 1000
_CIFAR_CLASSES = "airplane automobile bird cat deer dog frog horse ship truck"


def _texts(parts: Parts) -> Sample:
    return parts.train.text, parts.train.label.to_numpy(), TEXT_ENCODER


def _pictures(data: Data) -> Sample:
    whole = load_dataset("cifar10", data.folder)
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


def main(arguments: Sequence[str]) -> None:
    flags = Flags("python -m experiments.class_names [flags]", __doc__)
    flags.add("data_dir", "The folder with the data; docs/results/encoders.md names its files.")
    flags.add("rows", "The data sets to measure.", ",".join(SAMPLES))
    values = flags.parse(arguments)
    names = values["rows"].split(",")
    if unknown := [name for name in names if name not in SAMPLES]:
        raise unknown_name("row", unknown[0], SAMPLES)
    if values["data_dir"] is None:
        raise InputError("Give --data_dir. docs/results/encoders.md names the files that it needs.")
    runtime.start_jax()
    data, rows = Data(Path(values["data_dir"]).expanduser()), []
    for name in names:
        x, truth, encoder = SAMPLES[name](data)
        figures = (f"{100 * share:.1f}" for share in accuracies(x, truth, encoder))
        rows.append([name, f"{len(truth):,}", str(len(set(truth))), *figures])
    print(markdown(["data", "rows", "classes", "plain cosine", "first guess", "fitted"], rows))


if __name__ == "__main__":
    sys.exit(guarded(main, None))
