"""An exported model, which ONNX Runtime runs. `predict.py` is a thin shell round it."""

import argparse
import dataclasses
import functools
import json
import os
import sys
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import onnxruntime

from cll_jax._base import checks
from cll_jax._base.arrays import Arrays, read_arrays
from cll_jax._base.errors import InputError
from cll_jax._base.files import check_format
from cll_jax._base.notices import OnProgress, counted, quietly
from cll_jax.inputs.embedded import EmbeddingPreprocessor
from cll_jax.inputs.encoders import inference
from cll_jax.inputs.encoders.pretrained import Item, Pretrained
from cll_jax.inputs.encoders.recipes import PictureRecipe, TextRecipe
from cll_jax.inputs.preprocessing import Preprocessor, as_inputs
from cll_jax.inputs.rows import Rows
from cll_jax.inputs.stored import rebuild_preprocessor
from cll_jax.serving.guards import Guards, Reach
from cll_jax.serving.predictions import check_pictures, needed_columns, write_predictions
from cll_jax.tables import Options, Table, table_format

FORMAT = 1
DESCRIPTION, ARRAYS, NETWORK = "model.json", "arrays.npz", "network.onnx"
# Each is formatted with the number of its embedding.
ENCODER, TOKENIZER = "encoder-{}.onnx", "tokenizer-{}.json"
_READING_OPTIONS = ("sheet", "encoding", "decimal", "date_order")
_BAD_INPUT = 2


class OnnxNetwork:
    """A graph with one output. If its batch has a fixed size, rows are cut and padded to that."""

    def __init__(self, path: Path) -> None:
        self._session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
        self.shapes = {each.name: each.shape for each in self._session.get_inputs()}

    def run(self, inputs: Arrays) -> np.ndarray:
        name, (size, *_) = next(iter(self.shapes.items()))
        count = len(inputs[name])
        size = size if isinstance(size, int) else count
        outputs = []
        for start in range(0, count, size):
            rows = np.resize(np.arange(start, min(start + size, count)), size)
            outputs += self._session.run(None, {name: inputs[name][rows] for name in self.shapes})
        return np.concatenate(outputs)[:count]


@dataclasses.dataclass(frozen=True)
class ExportedEncoder(Pretrained):
    """A pretrained encoder as files of the folder. It keeps no cache, so it writes nothing."""

    folder: Path = Path()
    number: int = 0

    @functools.cached_property
    def _network(self) -> OnnxNetwork:
        return OnnxNetwork(self.folder / ENCODER.format(self.number))

    @functools.cached_property
    def _tokenize(self) -> inference.Tokenize:
        from tokenizers import Tokenizer

        tokenizer = Tokenizer.from_file(str(self.folder / TOKENIZER.format(self.number)))
        has_windows = isinstance(self.recipe, TextRecipe) and self.recipe.windows

        def tokenize(texts: Sequence[str]) -> tuple[Arrays, np.ndarray]:
            by_text = [[e, *e.overflowing * has_windows] for e in tokenizer.encode_batch(texts)]
            fields = {
                "input_ids": "ids",
                inference.MASK: "attention_mask",
                "token_type_ids": "type_ids",
            }
            tokens = {
                name: np.array(
                    [getattr(each, field) for some in by_text for each in some], np.int64
                )
                for name, field in fields.items()
            }
            return tokens, np.repeat(np.arange(len(texts)), list(map(len, by_text)))

        return tokenize

    def _vectors(
        self, items: dict[bytes, Item], on_progress: OnProgress
    ) -> Iterator[tuple[bytes, np.ndarray]]:
        for keys, vectors in self._in_batches(items, on_progress):
            yield from zip(keys, vectors, strict=True)

    def _compute(self, inputs: Sequence) -> np.ndarray:
        if isinstance(self.recipe, PictureRecipe):
            return inference.embed_pictures(self._network.run, self.recipe, inputs)
        return inference.embed_texts(self._network.run, self._tokenize, inputs)


class ExportedModel:
    """The model in the folder `model` of an export. Several threads may predict at once.

    Attributes:
        classes: The `[K]` classes, in the order of the probabilities.
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        folder = Path(folder)
        description = json.loads((folder / DESCRIPTION).read_bytes())
        check_format(description, FORMAT, folder)
        with zipfile.ZipFile(folder / ARRAYS) as archive:
            arrays = read_arrays(archive)
        self.classes = np.array(description["classes"], object)
        self.preprocessor = _with_encoders_in(
            folder, rebuild_preprocessor(description["inputs"], arrays)
        )
        reach = Reach.stored(arrays, self.preprocessor.example_shape)
        self._guards = Guards(**description["guards"], reach=reach)
        self._network = OnnxNetwork(folder / NETWORK)

    def predict_proba(self, rows: object) -> np.ndarray:
        """`[n, K]` probabilities, for a DataFrame, a list of dicts or of texts, or an array."""
        try:
            x = as_inputs(rows)
            inputs = self.preprocessor.transform(x)
        except ModuleNotFoundError as error:
            if str(error.name).partition(".")[0] != "sklearn":
                raise
            # Only what is no sound array gets as far as scikit-learn, which would word the fault.
            raise InputError(
                "Give some rows in the form that the model was fitted on: a table, a list of "
                "texts, or an array of finite numbers."
            ) from None
        log_p = self.log_probabilities(inputs)
        return np.exp(self._guards.applied(log_p, x, inputs, self.preprocessor.columns))

    def predict(self, rows: object) -> np.ndarray:
        """Each row's likeliest class."""
        return self.classes[self.predict_proba(rows).argmax(1)]

    def log_probabilities(self, inputs: Rows) -> np.ndarray:
        """`[n, K]`, by the network alone."""
        ((name, (size, *_)),) = self._network.shapes.items()
        batches = np.split(np.arange(len(inputs)), range(size, len(inputs), size))
        parts = [self._network.run({name: inputs[rows].astype(np.float32)}) for rows in batches]
        logits = np.concatenate(parts, dtype=float)
        logits -= logits.max(1, keepdims=True)
        return logits - np.log(np.exp(logits).sum(1, keepdims=True))

    def main(self, arguments: Sequence[str] | None = None) -> int:
        """Runs `predict.py IN OUT`, and gives its exit status."""
        parser = argparse.ArgumentParser(description="Adds a prediction to each row of a table.")
        parser.add_argument("table", help="a CSV, TSV, Parquet, Excel or JSON file")
        parser.add_argument("out", help="the file to write")
        for name in ("min_confidence", *_READING_OPTIONS):
            parser.add_argument(f"--{name}", help="as for cll-jax predict")
        values = vars(parser.parse_args(arguments))
        with warnings.catch_warnings():
            warnings.showwarning = lambda text, *_: _note(f"warning: {text}")
            try:
                rows = self._predict_file(values)
            except (InputError, OSError) as error:
                _note(f"error: {error}")
                return _BAD_INPUT
        _note(f"Wrote {counted(rows, 'row')} to {values['out']}.")
        return 0

    def _predict_file(self, values: dict[str, str]) -> int:
        out, columns = Path(values["out"]).expanduser(), self.preprocessor.columns
        table_format(out)
        least = values["min_confidence"]
        threshold = None if least is None else checks.CHANCE("min_confidence", least)
        options = Options.parse(**{name: values[name] for name in _READING_OPTIONS})
        needed = needed_columns(columns, "The model")
        table = Table(values["table"], needed, dataclasses.replace(options, keeps_empty_rows=True))
        table.header.require(needed)
        if out.exists() and out.samefile(table.path):
            raise InputError(f"Writing {out} would overwrite the rows. Choose another name.")
        check_pictures(columns, table, quietly)
        return int(write_predictions(out, table, self.classes, self.predict_proba, threshold).sum())


def _with_encoders_in(folder: Path, preprocessor: Preprocessor) -> Preprocessor:
    if not isinstance(preprocessor, EmbeddingPreprocessor):
        return preprocessor
    embeddings = list(preprocessor.embeddings)
    for number, embedding in enumerate(embeddings):
        if isinstance(embedding.encoder, Pretrained):
            # Columns that share an encoder share its files.
            first = preprocessor.encoders.index(embedding.encoder)
            encoder = ExportedEncoder(**vars(embedding.encoder), folder=folder, number=first)
            embeddings[number] = dataclasses.replace(embedding, encoder=encoder)
    return dataclasses.replace(preprocessor, embeddings=tuple(embeddings))


def _note(text: str) -> None:
    sys.stderr.write(f"{text}\n")
