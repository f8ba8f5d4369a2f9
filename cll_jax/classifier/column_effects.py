"""Which columns a model relies on, found by shuffling each in turn. It needs no labels."""

import numpy as np

from cll_jax.classifier.figures import ColumnEffect
from cll_jax.inputs.embedded import EmbeddingPreprocessor
from cll_jax.inputs.frames import TablePreprocessor
from cll_jax.inputs.preprocessing import Preprocessor
from cll_jax.inputs.rows import Rows
from cll_jax.training.predictor import Predictor

_ROWS = 512
# Each column costs a pass over those rows, and in a wider table no single one matters much.
_MOST_COLUMNS = 200
# A column is decisive if shuffling it changes this much of what shuffling whole rows would.
_DECISIVE = 0.8


def column_effects(
    preprocessor: Preprocessor, predictor: Predictor, inputs: Rows
) -> tuple[ColumnEffect, ...]:
    """The share of a sample's predictions that change with each column, the largest first.

    It is empty for an array, and for a table of one column or of very many.
    """
    widths = _widths(preprocessor)
    if not 1 < len(widths) <= _MOST_COLUMNS:
        return ()
    x = inputs[np.random.default_rng(0).permutation(len(inputs))[:_ROWS]]

    def predict(values: np.ndarray) -> np.ndarray:
        return predictor.log_probabilities(Rows(values.shape, values.__getitem__)).argmax(1)

    before, effects = predict(x), []
    for (name, width), end in zip(widths.items(), np.cumsum(list(widths.values())), strict=True):
        shuffled = x.copy()
        # The rows are in a random order, so each can take the cell of the one before it.
        shuffled[:, end - width : end] = np.roll(x[:, end - width : end], 1, axis=0)
        effects.append(ColumnEffect(name, float(np.mean(predict(shuffled) != before))))
    return tuple(sorted(effects, key=lambda effect: -effect.changed))


def decisive_columns(
    effects: tuple[ColumnEffect, ...], preprocessor: Preprocessor, predictions: tuple[int, ...]
) -> tuple[str, ...]:
    """The plain columns that alone nearly give the class, given the counts of the predictions."""
    shares = np.divide(predictions, max(sum(predictions), 1))
    plain = {c.name for c in preprocessor.columns if c.kind not in ("image", "text")}
    least = max(_DECISIVE * (1 - shares @ shares), 1 / _ROWS)
    # Where a second column matters too, the first does not decide alone.
    is_alone = len(effects) > 1 and effects[1].changed < (1 - _DECISIVE) * effects[0].changed
    return tuple(name for name, changed in effects[:is_alone] if name in plain and changed >= least)


def _widths(preprocessor: Preprocessor) -> dict[str, int]:
    """How many inputs each column sets, in the order of the inputs."""
    if isinstance(preprocessor, EmbeddingPreprocessor):
        embedded = {str(each.column): each.width for each in preprocessor.embeddings}
        return _widths(preprocessor.base) | embedded
    if isinstance(preprocessor, TablePreprocessor):
        return {column.name: column.width for column in preprocessor.used}
    return {}
