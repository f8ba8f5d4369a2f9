"""The rows that questions can be about: their ids, their first labels, and their inputs."""

import dataclasses
import functools
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from cll_jax._base.digests import digest
from cll_jax._base.notices import OnProgress, quietly
from cll_jax.classifier.copies import Copies
from cll_jax.classifier.fitted import HeldOutPredictor
from cll_jax.classifier.intervals import QUICK
from cll_jax.classifier.label_checks import without_label_columns
from cll_jax.classifier.learner import first_guess
from cll_jax.inputs.arrays import Inputs
from cll_jax.inputs.column_kinds import IGNORED, ColumnKinds
from cll_jax.inputs.encoders.choice import EncoderNames, encoder_names
from cll_jax.inputs.preprocessing import Preprocessor, fit_preprocessor, without_bad_pictures
from cll_jax.inputs.rows import Rows
from cll_jax.labels.class_changes import ClassMap
from cll_jax.labels.descriptions import class_texts
from cll_jax.labels.fingerprints import row_fingerprints, row_hashes
from cll_jax.labels.groups import first_in_use, with_groups_joined
from cll_jax.labels.ids import RowIndex, id_keys
from cll_jax.labels.mentions import with_other_reopened
from cll_jax.labels.statements import Labels
from cll_jax.labels.vocabulary import Vocabulary
from cll_jax.questions.quick_model import QuickModel, Space
from cll_jax.questions.tuning import TUNING
from cll_jax.tables.names import as_text

if TYPE_CHECKING:
    from cll_jax.classifier.estimator import ComplementaryClassifier

# A classifier's probabilities count as at least this, so that answers can overrule it.
_LEAST_CHANCE = 1e-4
# Of the cached properties, a pickle holds the first, and the second depend on the classes.
_PICKLED = ("space", "model", "grouped", "copy_of")
_OF_CLASSES = ("labels", "texts", "grouped", "first_guess", "model")


@dataclasses.dataclass(frozen=True, eq=False)
class Pool:
    """n rows. Whatever is slow, such as embedding them, waits until it is needed.

    Attributes:
        x: The rows, from `as_inputs`.
        labels: What was said of them before any question.
        texts: A text for each class, from which a first guess may be made.
        shown: The columns that sheets show.
        classifier: One that was fitted earlier. It may lack the classes that were added since.
        class_map: The present names of the classes that sheets call otherwise.
    """

    x: Inputs
    labels: Labels
    id_column: Hashable | None
    kinds: ColumnKinds
    encoder: EncoderNames
    texts: list[str]
    shown: list[Hashable]
    classifier: "ComplementaryClassifier | None"
    on_embedding: OnProgress
    class_map: ClassMap = dataclasses.field(default_factory=ClassMap)

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds no callback and no inputs, which are made again if needed."""
        kept = [*(field.name for field in dataclasses.fields(self)), *_PICKLED]
        return {name: value for name, value in vars(self).items() if name in kept} | {
            "on_embedding": quietly
        }

    def with_classes(self, classes: np.ndarray) -> "Pool":
        """The same rows, once classes have been added at the end or taken away there."""
        size = min(len(classes), len(self.texts))
        if size == len(classes) == len(self.texts):
            return self
        said = with_other_reopened(
            self.labels.statements,
            classes,
            lambda at: np.tile(np.arange(len(classes)) < size, (len(at), 1)),
        )
        pool = dataclasses.replace(
            self,
            labels=dataclasses.replace(self.labels, classes=classes, statements=said),
            texts=[*self.texts[:size], *class_texts(classes, {})[size:]],
        )
        vars(pool).update({k: v for k, v in list(vars(self).items()) if k not in _OF_CLASSES})
        return pool

    @functools.cached_property
    def table(self) -> pd.DataFrame:
        """The rows' columns. An array has none."""
        if isinstance(self.x, pd.DataFrame):
            return self.x
        return pd.DataFrame(index=range(len(self.labels)))

    @functools.cached_property
    def index(self) -> RowIndex:
        return RowIndex.of(self.table, self.id_column, by_position=self.table is not self.x)

    @functools.cached_property
    def fingerprints(self) -> np.ndarray | None:
        """They leave out the columns that neither the model nor the people read."""
        unread = [name for name in self._of_kind(IGNORED) if name not in self.shown]
        return row_fingerprints(self.table, [*self.labels.columns, *unread])

    @functools.cached_property
    def answered_row(self) -> np.ndarray:
        """For each row, the one that gets the answers about its id."""
        return first_in_use(self.index.first, self.labels.weights)

    @functools.cached_property
    def askable(self) -> np.ndarray:
        """An [n] mask of the rows that have some weight, and that an id refers to."""
        return (self.answered_row == np.arange(len(self.labels))) & (self.labels.weights > 0)

    @functools.cached_property
    def looks(self) -> np.ndarray:
        """[n] numbers that are equal for rows whose texts and pictures, or else all cells, are."""
        if isinstance(self.x, pd.Series):
            return row_hashes(self.x.to_frame("item"), ["item"])
        if embedded := self._of_kind("text", "image"):
            return row_hashes(self.table, embedded)
        rows = self.fingerprints
        return np.arange(len(self.labels)) if rows is None else pd.factorize(rows)[0]

    @functools.cached_property
    def reserved(self) -> np.ndarray:
        """An [n] mask of a random sample that is kept for audits.

        Informative questions take the hard rows, so what they leave is no fair sample. The rows
        alone decide this one, so that every round keeps the same, whatever its seed and their
        order.
        """
        keys = id_keys(self.index.ids).to_numpy(object)
        if self.id_column is None and self.fingerprints is not None:
            turns = pd.Series(self.fingerprints).groupby(self.fingerprints).cumcount()
            keys = self.fingerprints + turns.astype(str).to_numpy(object)
        draws = pd.util.hash_array(keys) / 2.0**64
        share = min(TUNING.reserved_share, TUNING.most_reserved / self.askable.sum())
        return self.askable & (draws < share)

    @functools.cached_property
    def readable(self) -> tuple[Inputs, np.ndarray]:
        """The rows without the pictures that cannot be read, and an [n] mask of the sound rows."""
        kinds = self.kinds
        if self.classifier is not None and not kinds.given and isinstance(self.x, pd.DataFrame):
            kinds = ColumnKinds(
                image_column=[c.name for c in self.classifier.columns_ if c.kind == "image"]
            )
        return without_bad_pictures(self.x, kinds, np.arange(0), self.on_embedding)

    @functools.cached_property
    def prepared(self) -> tuple[Preprocessor, Rows]:
        """The preprocessor and the inputs, as the classifier would make them."""
        x, is_sound = self.readable
        if isinstance(x, pd.DataFrame):
            x = without_label_columns(x, self.labels, self.kinds)
        kept = is_sound & (self.labels.weights > 0)
        return fit_preprocessor(
            x, self.kinds, encoder=self.encoder, kept=kept, on_progress=self.on_embedding
        )

    @functools.cached_property
    def copy_of(self) -> np.ndarray:
        """For each row, the first of its copies and near-copies, as `fit` will find them."""
        kept = np.flatnonzero(self.readable[1] & (self.labels.weights > 0))
        first = np.arange(len(self.labels))
        first[kept] = kept[Copies(self.prepared[1].select(kept)).first]
        return first

    @functools.cached_property
    def grouped(self) -> Labels:
        """The first labels, with those copies in one group each."""
        return with_groups_joined(self.labels, self.copy_of)

    @functools.cached_property
    def quick_mark(self) -> str:
        """The quick model's mark, which is another if it reads or starts from something else."""
        ignored = sorted(map(as_text, self._of_kind(IGNORED)))
        start = self.classifier and self.classifier._fitted.mark
        return QUICK + digest(ignored, encoder_names(self.encoder), start)[:6]

    @functools.cached_property
    def held_out_predictor(self) -> HeldOutPredictor:
        assert self.classifier is not None
        return HeldOutPredictor(self.classifier._fitted, self.readable[0], self.on_embedding)

    @functools.cached_property
    def first_guess(self) -> np.ndarray | None:
        """[n, K], how like the classes' texts the rows are, if their encoder can say."""
        preprocessor, inputs = self.prepared
        return first_guess(preprocessor, inputs, self.labels.classes, self.texts)

    @functools.cached_property
    def space(self) -> Space:
        return Space.of(self.prepared[1])

    @functools.cached_property
    def model(self) -> QuickModel:
        inputs = self.prepared[1]
        guesses = [] if self.first_guess is None else [TUNING.name_scale * self.first_guess]
        if self.classifier is not None:
            log_p = np.log(self.classify(np.arange(len(inputs)), self.labels)[0] + _LEAST_CHANCE)
            guesses.append(log_p / TUNING.sharpening)
        shape = len(guesses), len(inputs), len(self.texts)
        return QuickModel(self.space, np.array(guesses, np.float32).reshape(shape))

    def classify(self, rows: np.ndarray, labels: Labels) -> tuple[np.ndarray, Labels]:
        """The results of `HeldOutPredictor.predict`, with the classes in the labels' order."""
        assert self.classifier is not None
        fair, labels = self.held_out_predictor.predict(rows, labels)
        order = list(map(Vocabulary(self.classifier.classes_).index, self.labels.classes))
        # A class that the classifier lacks has the index −1, and so the column that is added.
        return np.pad(fair.probabilities, ((0, 0), (0, 1)))[:, order], labels

    def _of_kind(self, *kinds: str) -> list[Hashable]:
        declared = self.kinds.resolve(self.table) if self.table is self.x else {}
        return [name for name in self.table.columns if declared.get(as_text(name)) in kinds]
