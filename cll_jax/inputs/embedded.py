"""Preprocessing of pictures and texts, alone or beside a table's other columns."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from cll_jax._base.errors import InputError
from cll_jax._base.limits import check_embedded_size
from cll_jax._base.notices import counted, listed, warn
from cll_jax._base.progress import Progress, quietly
from cll_jax.inputs.arrays import ArrayPreprocessor, Inputs
from cll_jax.inputs.class_names import class_directions, in_words, mean_cosines
from cll_jax.inputs.column_kinds import header_of
from cll_jax.inputs.columns import Column
from cll_jax.inputs.embedding import Embedding, width_of
from cll_jax.inputs.encoders.choice import NOUNS, Encoder, find_checkpoints, fit_encoder
from cll_jax.inputs.encoders.picture_files import find_pictures
from cll_jax.inputs.encoders.pictures import array_pictures, checked_images
from cll_jax.inputs.encoders.pretrained import Item
from cll_jax.inputs.frames import TablePreprocessor
from cll_jax.inputs.rows import Rows
from cll_jax.inputs.scaling import check_same_range
from cll_jax.tables.cells import style_of
from cll_jax.tables.names import as_text

_SAMPLE_TEXTS = 1000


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
        cls, x: Inputs, encoders: list[str], kept: np.ndarray, on_progress: Progress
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
        on_progress: Progress,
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

    def transform(self, x: Inputs, on_progress: Progress = quietly) -> Rows:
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
    on_progress: Progress,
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
