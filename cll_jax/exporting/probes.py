"""Made-up rows for a model, on which its export has to agree with it."""

import io

import numpy as np
import pandas as pd
from PIL import Image

from cll_jax.inputs.arrays import ArrayPreprocessor, Inputs
from cll_jax.inputs.columns import Column
from cll_jax.inputs.embedded import EmbeddingPreprocessor
from cll_jax.inputs.encoders.pretrained import Pretrained
from cll_jax.inputs.preprocessing import Preprocessor

# A pretrained encoder takes far longer for a row than all the rest.
_ROWS, _EMBEDDED_ROWS = 200, 8
_MOST_VALUES = 2**20
_WORDS = ("the", "order", "was", "not", "what", "I", "paid", "for,", "café", "42?", "注文")
# The longest text takes several windows.
_MOST_WORDS = 700


def probe_rows(preprocessor: Preprocessor) -> Inputs:
    """Rows in the form that the model was fitted on, which spread as its own did."""
    generator, encoders = np.random.default_rng(0), preprocessor.encoders
    count = _EMBEDDED_ROWS if any(isinstance(each, Pretrained) for each in encoders) else _ROWS
    base = preprocessor.base if isinstance(preprocessor, EmbeddingPreprocessor) else preprocessor
    if isinstance(base, ArrayPreprocessor):
        shape = (int(np.clip(_MOST_VALUES // base.num_columns, 2, count)), *base.input_shape)
        if base.projection is not None:
            return (generator.random(shape) < 0.01).astype(np.float32)
        draws = generator.random(shape) if len(shape) > 2 else generator.normal(size=shape)
        return base.centre + base.spread * draws
    words = [*_WORDS, *(term for each in encoders for term in getattr(each, "terms", ()))]
    columns = (column for column in preprocessor.columns if column.kind != "left out")
    return pd.DataFrame({c.name: _cells(c, count, words, generator) for c in columns})


def _cells(column: Column, count: int, words: list[str], generator: np.random.Generator) -> object:
    if column.kind == "category":
        return generator.choice(column.categories, count)
    if column.kind == "text":
        lengths = np.geomspace(1, _MOST_WORDS, count).astype(int).tolist()
        return [" ".join(words[i] for i in generator.integers(len(words), size=n)) for n in lengths]
    if column.kind == "image":
        return [{"bytes": _picture(generator), "path": None} for _ in range(count)]
    numbers = column.centre + column.spread * generator.normal(size=count)
    if column.knots:
        numbers = np.quantile(column.knots, generator.random(count))
    if column.kind == "date":
        return np.datetime64("1970-01-01", "s") + numbers.astype("timedelta64[D]")
    return numbers


def _picture(generator: np.random.Generator) -> bytes:
    blotches = Image.fromarray(generator.integers(256, size=(6, 6, 3), dtype=np.uint8))
    file = io.BytesIO()
    blotches.resize(tuple(generator.integers(40, 120, 2).tolist())).save(file, "PNG")
    return file.getvalue()
