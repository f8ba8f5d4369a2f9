"""Preprocessing of pictures and texts, alone or beside a table's other columns."""

import dataclasses
import re
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from cll_jax._base.errors import InputError
from cll_jax._base.limits import check_embedded_size
from cll_jax._base.notices import OnProgress, counted, listed, quietly, warn
from cll_jax.inputs.arrays import ArrayPreprocessor, Inputs
from cll_jax.inputs.column_kinds import header_of
from cll_jax.inputs.columns import Column
from cll_jax.inputs.encoders.choice import NOUNS, Encoder, find_checkpoints, fit_encoder
from cll_jax.inputs.encoders.pictures import array_pictures, checked_images, find_pictures
from cll_jax.inputs.encoders.pretrained import Item
from cll_jax.inputs.frames import TablePreprocessor
from cll_jax.inputs.rows import Rows
from cll_jax.inputs.scaling import check_same_range, embedding_moments
from cll_jax.tables.cells import style_of
from cll_jax.tables.names import as_text

# The centre and the spread come from an even sample of at most this many rows.
_SAMPLE_ROWS = 200_000

_SAMPLE_TEXTS = 1000

_BATCH_ROWS = 8192
# Identifiers part their words by an underscore, a hyphen, a dot or a capital letter.
_BETWEEN_WORDS = re.compile(r"[_.-]+|(?<=[a-z]{2})(?=[A-Z])")
# Encoders round differently from batch to batch, so equal texts can lie this far apart.
_ROUNDING = 1e-5


@dataclasses.dataclass(frozen=True, eq=False)
class Embedding:
    """Gives (vector − centre)/spread for each picture or text, and 0 for an empty cell.

    Attributes:
        column: the table's column that holds the items, or None for an array of images.
        encoder: makes the vectors.
        centre: the [width] mean of the training vectors.
        spread: their deviation, over all dimensions.
    """

    column: str | None
    encoder: Encoder
    centre: np.ndarray
    spread: float

    @classmethod
    def fit(
        cls,
        column: str | None,
        encoder: Encoder,
        items: Sequence[Item | None],
        kept: np.ndarray,
        on_progress: OnProgress,
    ) -> tuple["Embedding", np.ndarray]:
        """Returns the embedding, fitted to the items that are `kept`, and the block of them all."""
        vectors, present = _embed(encoder, items, on_progress)
        sample = np.flatnonzero(kept & present)
        moments = embedding_moments(vectors[sample[:: len(sample) // _SAMPLE_ROWS + 1]])
        embedding = cls(column, encoder, *moments)
        return embedding, embedding._scale_in_place(vectors, present)

    @property
    def width(self) -> int:
        return len(self.centre)

    def transform(self, items: Sequence[Item | None], on_progress: OnProgress) -> np.ndarray:
        """Returns the [n, width] block of inputs, in float32."""
        if all(item is None for item in items):
            return np.zeros((len(items), self.width), np.float32)
        return self._scale_in_place(*_embed(self.encoder, items, on_progress))

    def _scale_in_place(self, vectors: np.ndarray, present: np.ndarray) -> np.ndarray:
        vectors -= self.centre
        vectors /= self.spread
        vectors[~present] = 0
        return vectors


def width_of(encoder: Encoder, items: Sequence[Item | None]) -> int:
    """The length of the encoder's vectors, which only a vector tells."""
    return encoder.embed([next(item for item in items if item is not None)], quietly).shape[1]


def _embed(
    encoder: Encoder, items: Sequence[Item | None], on_progress: OnProgress
) -> tuple[np.ndarray, np.ndarray]:
    """Returns [n, width] vectors, and the [n] mask of those that belong to an item.

    Another item stands in for an empty cell, so that gigabytes of vectors need not be moved.
    """
    stand_in = next(item for item in items if item is not None)
    vectors = encoder.embed([stand_in if item is None else item for item in items], on_progress)
    return vectors, np.array([item is not None for item in items], bool)


@dataclasses.dataclass(frozen=True)
class EmbeddingPreprocessor:
    """Gives the inputs of a table's other columns, followed by each embedding's.

    Attributes:
        base: reads the other columns. For an array of images it only says what is black and white.
        embeddings: one for each column of pictures or texts, or one for an array of images.
    """

    base: ArrayPreprocessor | TablePreprocessor
    embeddings: tuple[Embedding, ...]

    @classmethod
    def fit_images(
        cls, x: Inputs, encoders: list[str], kept: np.ndarray, on_progress: OnProgress
    ) -> tuple["EmbeddingPreprocessor", Rows]:
        """Returns the preprocessor for an array of images, and their inputs."""
        images = checked_images(x)
        base = ArrayPreprocessor.for_images(images)
        pictures = array_pictures(images, float(base.centre), float(base.spread))
        encoder = fit_encoder(find_checkpoints(encoders, {"image"})["image"], pictures, "X")
        check_embedded_size(len(pictures), width_of(encoder, pictures))
        embedding, block = Embedding.fit(None, encoder, pictures, kept, on_progress)
        fitted = cls(base, (embedding,))
        return fitted, fitted._join(x, [block])

    @classmethod
    def fit_table(
        cls,
        frame: pd.DataFrame,
        kinds: Mapping[str, str],
        encoders: list[str],
        kept: np.ndarray,
        on_progress: OnProgress,
    ) -> tuple["EmbeddingPreprocessor", Rows]:
        """Returns the preprocessor for a table with pictures or texts, and its inputs.

        Whatever can be refused is refused before the first item is embedded, which takes long.
        """
        embedded = {name: kind for name, kind in kinds.items() if kind in NOUNS}
        texts = (
            frame[name]
            for name in header_of(frame).require(n for n in embedded if embedded[n] == "text")
        )
        sample = [
            as_text(text)
            for cells in texts
            for text in cells.iloc[:: len(frame) // _SAMPLE_TEXTS + 1]
        ]
        checkpoints = find_checkpoints(encoders, set(embedded.values()), sample)
        other_columns = frame.drop(columns=header_of(frame).require(embedded))
        others = TablePreprocessor.fit(other_columns[kept], kinds, may_be_empty=True)
        items = _read_items(frame, embedded, on_progress, kept)
        encoder_of = {}
        for name, kind in embedded.items():
            present = [item for item, keep in zip(items[name], kept, strict=True) if item and keep]
            if not present:
                raise InputError(f"Column {name!r} is empty, so it has no {NOUNS[kind]}s.")
            encoder_of[name] = fit_encoder(checkpoints[kind], present, name)

        widths = (width_of(encoder, items[name]) for name, encoder in encoder_of.items())
        check_embedded_size(len(frame), sum(widths))

        columns = {column.name: column for column in others.columns}
        embeddings, blocks = [], []
        for name, encoder in encoder_of.items():
            embedding, block = Embedding.fit(name, encoder, items[name], kept, on_progress)
            embeddings.append(embedding)
            blocks.append(block)
            gaps = sum(item is None for item in items[name])
            note = f"{encoder}, {gaps:,} missing" if gaps else str(encoder)
            columns[name] = Column(name, embedded[name], note)
        base = TablePreprocessor(tuple(columns[as_text(name)] for name in frame.columns))
        fitted = cls(base, tuple(embeddings))
        return fitted, fitted._join(frame, blocks)

    @property
    def columns(self) -> tuple[Column, ...]:
        return self.base.columns

    @property
    def encoders(self) -> tuple[Encoder, ...]:
        return tuple(embedding.encoder for embedding in self.embeddings)

    @property
    def num_columns(self) -> int:
        return self.base.num_columns

    @property
    def example_shape(self) -> tuple[int, ...]:
        """The shape of one row of the network's inputs."""
        return (self._other_width + sum(embedding.width for embedding in self.embeddings),)

    def transform(self, x: Inputs, on_progress: OnProgress = quietly) -> Rows:
        """Embeds all the pictures and texts, and returns the network's inputs."""
        items: list[Sequence[Item | None]]
        if isinstance(self.base, ArrayPreprocessor):
            black, span = float(self.base.centre), float(self.base.spread)
            images = checked_images(x)
            if images.dtype != np.uint8:  # An encoder gets bytes as they are.
                check_same_range(images, black, span, "X")
            items = [array_pictures(images, black, span)]
        else:
            x = self._as_table(x)
            kinds = {str(each.column): each.encoder.kind for each in self.embeddings}
            items = list(_read_items(x, kinds, on_progress).values())
        blocks = [
            embedding.transform(column, on_progress)
            for embedding, column in zip(self.embeddings, items, strict=True)
        ]
        return self._join(x, blocks)

    def first_guess(self, inputs: Rows, descriptions: Sequence[str]) -> np.ndarray | None:
        """Compares each row with what the classes are called, which takes no label.

        Args:
            inputs: n rows that this preprocessor made.
            descriptions: the name of each of the K classes, or a text that describes it.

        Returns:
            [n, K] float32 cosines, averaged over the pictures and texts that a row has, or None
            if no encoder can tell the descriptions apart.
        """
        texts = [in_words(description) for description in descriptions]
        directions, start = [], self._other_width
        for embedding in self.embeddings:
            if (vectors := class_directions(embedding.encoder, texts)) is not None:
                directions.append((slice(start, start + embedding.width), vectors))
            start += embedding.width
        return mean_cosines(inputs, directions) if directions else None

    @property
    def _other_width(self) -> int:
        return self.base.example_shape[0] if isinstance(self.base, TablePreprocessor) else 0

    def _join(self, x: Inputs, blocks: list[np.ndarray]) -> Rows:
        """Puts the inputs of the other columns, if there are any, before the embeddings' blocks."""
        parts: list[Rows | np.ndarray] = [*blocks]
        layout = [("embedding", embedding.width) for embedding in self.embeddings]
        if self._other_width:
            parts.insert(0, self.base.transform(x))
            layout.insert(0, ("columns", self._other_width))
        return Rows(
            (len(blocks[0]), *self.example_shape),
            lambda rows: np.concatenate([part[rows] for part in parts], axis=1),
            tuple(layout),
        )

    def _as_table(self, x: Inputs) -> pd.DataFrame:
        """A plain list will do for a model that reads only one column."""
        needed = [column.name for column in self.columns if column.kind != "left out"]
        if isinstance(x, pd.Series) and len(needed) == 1:
            return x.to_frame(needed[0])
        if not isinstance(x, pd.DataFrame):
            raise InputError(f"X must be a table with the model's columns: {listed(needed)}.")
        return x


def _read_items(
    frame: pd.DataFrame,
    kinds: Mapping[str, str],
    on_progress: OnProgress,
    kept: np.ndarray | bool = True,
) -> dict[str, Sequence[Item | None]]:
    """Returns each named column's pictures or texts, with None for an empty cell."""
    style = style_of(frame)
    spellings = header_of(frame).require(kinds)
    cells = {name: frame[spelling] for name, spelling in zip(kinds, spellings, strict=True)}
    # All the columns' files are checked together, so that one message lists every bad one.
    image_columns = [name for name, kind in kinds.items() if kind == "image"]
    files = find_pictures([cells[name] for name in image_columns], style, on_progress)
    pictures = dict(zip(image_columns, files, strict=True))
    items: dict[str, Sequence[Item | None]] = {}
    for name, kind in kinds.items():
        items[name] = pictures[name] if kind == "image" else _read_texts(cells[name])
        gaps = frame.index[np.array([item is None for item in items[name]]) & kept]
        if len(gaps):
            warn(
                f"Column {name!r} is empty in {counted(len(gaps), 'row')}, first in "
                f"{style.place(gaps[0])}. An average {NOUNS[kind]} stands in."
            )
    return items


def _read_texts(cells: pd.Series) -> list[str | None]:
    return [as_text(cell).strip() or None for cell in cells.tolist()]


def in_words(description: str) -> str:
    """Spells out a name such as `card_arrival` or `CardArrival`. A phrase stays as it is."""
    text = as_text(description).strip()
    return text if " " in text else _BETWEEN_WORDS.sub(" ", text).strip()


def class_directions(encoder: Encoder, texts: Sequence[str]) -> np.ndarray | None:
    """Returns [K, width] unit vectors, each from the mean of the classes' texts towards one.

    What all the texts share, such as being short or being about banking, says nothing about any
    class. The result is None if the encoder reads no text, or finds no difference between these.
    """
    vectors = encoder.embed_descriptions(texts)
    if vectors is None:
        return None
    centred = vectors - vectors.mean(0)
    return _unit(centred) if np.abs(centred).max() > _ROUNDING else None


def mean_cosines(inputs: Rows, directions: Sequence[tuple[slice, np.ndarray]]) -> np.ndarray:
    """Returns the [n, K] cosines between rows and classes, averaged over some blocks of the rows.

    Args:
        inputs: n rows, whose blocks are centred. An empty cell's block is 0, and does not count.
        directions: for each block, its place in a row and the classes' unit vectors there.
    """
    cosines = []
    for rows in np.array_split(np.arange(len(inputs)), len(inputs) // _BATCH_ROWS + 1):
        batch = inputs[rows]
        total = np.sum([_unit(batch[:, block]) @ vectors.T for block, vectors in directions], 0)
        filled = np.sum([batch[:, block].any(1) for block, _ in directions], 0)
        cosines.append(total / np.maximum(filled, 1)[:, None])
    return np.concatenate(cosines, dtype=np.float32)


def _unit(vectors: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors / np.where(lengths > 0, lengths, 1)
