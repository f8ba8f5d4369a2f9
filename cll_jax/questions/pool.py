"""The rows that questions can be about: their ids, their first labels, and their inputs."""

import dataclasses
import functools
from collections.abc import Hashable
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from cll_jax._base.progress import Progress
from cll_jax.classifier.label_checks import without_label_columns
from cll_jax.inputs.arrays import Inputs
from cll_jax.inputs.column_kinds import ColumnKinds
from cll_jax.inputs.encoders.choice import EncoderNames
from cll_jax.inputs.preprocessing import Preprocessor, fit_preprocessor
from cll_jax.inputs.rows import Rows
from cll_jax.labels.ids import id_keys, row_ids
from cll_jax.labels.statements import Labels
from cll_jax.labels.vocabulary import Vocabulary
from cll_jax.questions.beliefs import Model
from cll_jax.questions.space import Space
from cll_jax.questions.tuning import TUNING

if TYPE_CHECKING:
    from cll_jax.classifier.estimator import ComplementaryClassifier

# A classifier's probabilities count as at least this, so that answers can overrule it.
_LEAST_CHANCE = 1e-4


@dataclasses.dataclass(frozen=True, eq=False)
class Pool:
    """n rows. Whatever is slow, such as embedding them, waits until it is needed.

    Attributes:
        x: The rows, from `as_inputs`.
        labels: What was said of them before any question.
        texts: A text for each class, from which a first guess may be made.
        classifier: One that was fitted earlier, and has the same classes.
    """

    x: Inputs
    labels: Labels
    id_column: Hashable | None
    kinds: ColumnKinds
    encoder: EncoderNames
    texts: list[str]
    classifier: "ComplementaryClassifier | None"
    on_embedding: Progress

    @functools.cached_property
    def table(self) -> pd.DataFrame:
        """The rows' columns. An array has none."""
        if isinstance(self.x, pd.DataFrame):
            return self.x
        return pd.DataFrame(index=range(len(self.labels)))

    @functools.cached_property
    def ids(self) -> np.ndarray:
        return row_ids(self.table, self.id_column)

    @functools.cached_property
    def rows_by_key(self) -> pd.Series:
        """The row that gets the answers about each id: the first that has some weight."""
        rows = pd.Series(np.arange(len(self.ids)), id_keys(self.ids))
        rows = rows.iloc[np.argsort(self.labels.weights == 0, kind="stable")]
        return rows[~rows.index.duplicated()]

    @functools.cached_property
    def askable(self) -> np.ndarray:
        """An [n] mask of the rows that have some weight, and that an id refers to."""
        is_first = np.bincount(self.rows_by_key, minlength=len(self.ids)) > 0
        return is_first & (self.labels.weights > 0)

    @functools.cached_property
    def reserved(self) -> np.ndarray:
        """An [n] mask of a random sample that is kept for audits.

        Informative questions take the hard rows, so what they leave is no fair sample. The ids
        alone decide this one, so that every round keeps the same rows, whatever its seed.
        """
        draws = pd.util.hash_array(id_keys(self.ids).to_numpy(object)) / 2.0**64
        share = min(TUNING.reserved_share, TUNING.most_reserved / self.askable.sum())
        return self.askable & (draws < share)

    @functools.cached_property
    def prepared(self) -> tuple[Preprocessor, Rows]:
        """The preprocessor and the inputs, as the classifier would make them."""
        x = self.x
        if isinstance(x, pd.DataFrame):
            x = without_label_columns(x, self.labels, self.kinds)
        kept = self.labels.weights > 0
        return fit_preprocessor(
            x, self.kinds, encoder=self.encoder, kept=kept, on_progress=self.on_embedding
        )

    @functools.cached_property
    def model(self) -> Model:
        preprocessor, inputs = self.prepared
        guesses = []
        if (cosines := preprocessor.first_guess(inputs, self.texts)) is not None:
            guesses.append(TUNING.name_scale * cosines)
        if self.classifier is not None:
            log_p = np.log(self.classify(np.arange(len(inputs))) + _LEAST_CHANCE)
            guesses.append(log_p / TUNING.sharpening)
        shape = len(guesses), len(inputs), len(self.texts)
        return Model(Space.of(inputs), np.array(guesses, np.float32).reshape(shape))

    def classify(self, rows: np.ndarray) -> np.ndarray:
        """The classifier's [m, K] probabilities for these rows, in the order of the labels."""
        assert self.classifier is not None
        x = self.x.iloc[rows] if isinstance(self.x, pd.DataFrame | pd.Series) else self.x[rows]
        order = np.array(list(map(Vocabulary(self.classifier.classes_).find, self.labels.classes)))
        return self.classifier.predict_proba(x, on_embedding=self.on_embedding)[:, order]
