"""A user's pictures and texts, alone or beside other columns, as a network's inputs."""

import dataclasses
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from cll_jax._base.errors import InputError
from cll_jax._base.notices import counted, listed, warn
from cll_jax._base.progress import Progress, quietly
from cll_jax.inputs.columns import Column
from cll_jax.inputs.encoders import checkpoints, tfidf
from cll_jax.inputs.encoders.checkpoints import Checkpoint
from cll_jax.inputs.encoders.embedding import Embedding
from cll_jax.inputs.encoders.picture_files import find_pictures
from cll_jax.inputs.encoders.pictures import array_pictures, pixel_range
from cll_jax.inputs.encoders.pretrained import DEFAULTS, Pretrained
from cll_jax.inputs.preprocessing import ArrayEncoder, Encoder, TableEncoder
from cll_jax.inputs.rows import Rows
from cll_jax.tables.cells import Style, style_of
from cll_jax.tables.names import Header, as_text, names_pictures

_NOUNS = {"image": "picture", "text": "text"}


@dataclasses.dataclass(frozen=True)
class EmbeddingEncoder:
    """The inputs are those of a table's other columns, and then the `embeddings` in order.

    For an array of images, `base` only says which values are black and white.
    """

    base: Encoder
    embeddings: tuple[Embedding, ...]

    @property
    def num_columns(self) -> int:
        return self.base.num_columns

    @property
    def example_shape(self) -> tuple[int, ...]:
        return (sum(width for _, width in self._blocks),)

    def encode(self, x: Any, on_progress: Progress = quietly) -> Rows:
        if isinstance(self.base, ArrayEncoder):
            items = [array_pictures(x, float(self.base.centre), float(self.base.spread))]
        else:
            x = self._as_table(x, self.base)
            items = _items(x, {e.column: e.kind for e in self.embeddings}, on_progress)
        pairs = zip(self.embeddings, items, strict=True)
        return self.join(x, [embedding.encode(own, on_progress) for embedding, own in pairs])

    def join(self, x: Any, blocks: list[np.ndarray]) -> Rows:
        """The inputs, given the embeddings' blocks."""
        parts: list[Any] = [self.base.encode(x), *blocks] if self._other_width else [*blocks]
        return Rows(
            (len(blocks[0]), *self.example_shape),
            lambda rows: np.concatenate([part[rows] for part in parts], axis=1),
            self._blocks,
        )

    @property
    def _other_width(self) -> int:
        return self.base.example_shape[0] if isinstance(self.base, TableEncoder) else 0

    @property
    def _blocks(self) -> tuple[tuple[str, int], ...]:
        embedded = tuple(("embedding", len(embedding.centre)) for embedding in self.embeddings)
        return (("columns", self._other_width), *embedded) if self._other_width else embedded

    def _as_table(self, x: Any, base: TableEncoder) -> pd.DataFrame:
        needed = [column.name for column in base.columns if column.kind != "left out"]
        if isinstance(x, pd.Series) and len(needed) == 1:
            return x.to_frame(needed[0])
        if not isinstance(x, pd.DataFrame):
            raise InputError(f"X must be a table with the model's columns: {listed(needed)}.")
        return x


def fit_embeddings(
    x: Any, kept: np.ndarray, settings: Mapping[str, Any], on_progress: Progress = quietly
) -> tuple[EmbeddingEncoder, Rows] | None:
    """The encoder and the inputs of `x`, or None if there are no pictures or texts to embed.

    `settings` are the estimator's parameters, and only the rows `kept` shape the preprocessing.
    """
    names = encoder_names(settings["encoder"])
    named = {kind: _as_list(settings[f"{kind}_column"]) for kind in _NOUNS}
    if isinstance(x, pd.Series):
        kind = next((kind for kind in named if named[kind]), None) or _kind_of(x)
        name = next(iter(named[kind]), kind if x.name is None else x.name)
        x, named = x.to_frame(as_text(name)), {kind: [name]}
    if isinstance(x, pd.DataFrame) and any(named.values()):
        return _fit_table(x, kept, named, names, on_progress)
    if any(named.values()):
        raise InputError("image_column and text_column name columns, so X must be a DataFrame.")
    if not names:
        return None
    if isinstance(x, pd.DataFrame):
        flag = "--" if style_of(x).source else ""
        raise InputError(f"Say what the encoder reads: {flag}image_column or {flag}text_column.")
    low, span = pixel_range(x) if x.ndim == 4 else (0, 1)
    pictures = array_pictures(x, low, span)
    model = _model("image", _find_encoders(names, {"image"})["image"], pictures, "")
    embedding, block = Embedding.fit(None, model, pictures, kept, on_progress)
    base = ArrayEncoder(x.shape[1:], np.array(low, np.float64), np.array(span, np.float64))
    encoder = EmbeddingEncoder(base, (embedding,))
    return encoder, encoder.join(x, [block])


def encoder_names(encoder: Any) -> list[str]:
    """The names and folders in the parameter `encoder`."""
    if isinstance(encoder, str) and not os.path.isdir(os.path.expanduser(encoder)):
        return [name.strip() for name in encoder.split(",") if name.strip()]
    names = _as_list(encoder)
    if not all(isinstance(name, str | os.PathLike) for name in names):
        raise InputError(f"encoder must be a model's name or folder, or tfidf; got {encoder!r}.")
    return [os.fspath(name) for name in names]


def _fit_table(
    x: pd.DataFrame,
    kept: np.ndarray,
    named: dict[str, list[Any]],
    encoders: list[str],
    on_progress: Progress,
) -> tuple[EmbeddingEncoder, Rows]:
    header = Header(x.columns, style_of(x).source or "X")
    pairs = [(column, kind) for kind, own in named.items() for column in header.require(own)]
    kinds = dict(pairs)
    if len(kinds) < len(pairs):
        raise InputError("A column is named twice among the image and text columns.")
    # Whatever can be refused is, before the long work.
    found = _find_encoders(encoders, set(kinds.values()))
    others = TableEncoder.fit(x.drop(columns=list(kinds))[kept], may_be_empty=True)
    items = dict(zip(kinds, _items(x, kinds, on_progress), strict=True))
    models = {}
    for column, kind in kinds.items():
        sample = [item for item, keep in zip(items[column], kept, strict=True) if item and keep]
        if not sample:
            raise InputError(f"Column {column!r} is empty, so it has no {_NOUNS[kind]}s.")
        models[column] = _model(kind, found[kind], sample, column)

    columns = {column.name: column for column in others.columns}
    embeddings, blocks = [], []
    for column, model in models.items():
        name = as_text(column)
        embedding, block = Embedding.fit(name, model, items[column], kept, on_progress)
        gaps = sum(item is None for item in items[column])
        note = f"{model}, {gaps:,} missing" if gaps else str(model)
        columns[name] = Column(name, kinds[column], note)
        embeddings.append(embedding)
        blocks.append(block)
    base = TableEncoder(tuple(columns[as_text(column)] for column in x.columns))
    encoder = EmbeddingEncoder(base, tuple(embeddings))
    return encoder, encoder.join(x, blocks)


def _find_encoders(names: list[str], kinds: set[str]) -> dict[str, Checkpoint | None]:
    """An encoder for each kind of input, where None is TF-IDF."""
    found: dict[str, Checkpoint | None] = {}
    for name in names:
        checkpoint = None if name.casefold() == tfidf.NAME else checkpoints.locate(name)
        kind = checkpoint.kind if checkpoint else "text"
        if kind not in kinds:
            raise InputError(f"The encoder {name} reads {_NOUNS[kind]}s, and none are given.")
        if kind in found:
            raise InputError(f"Give one encoder for {_NOUNS[kind]}s, not {listed(names)}.")
        found[kind] = checkpoint
    for kind in sorted(kinds - set(found)):
        falls_back = kind == "text" and not checkpoints.is_installed()
        found[kind] = None if falls_back else checkpoints.locate(DEFAULTS[kind])
        if falls_back:
            warn(f"Texts are read by TF-IDF. For a pretrained encoder, {checkpoints.INSTALL}.")
    return found


def _model(
    kind: str, found: Checkpoint | None, sample: list[Any], column: str
) -> Pretrained | tfidf.Tfidf:
    if found is None:
        return tfidf.Tfidf.fit(sample, column)
    if kind == "image":
        return Pretrained.for_pictures(found, sample)
    return Pretrained(found.name, found.revision)


def _items(x: pd.DataFrame, kinds: dict[Any, str], on_progress: Progress) -> list[list[Any]]:
    """Each column's pictures or texts, with None for an empty cell."""
    style = style_of(x)
    columns = [x[name] for name in Header(x.columns, style.source or "X").require(kinds)]
    pairs = list(zip(columns, kinds.values(), strict=True))
    files = iter(find_pictures([c for c, kind in pairs if kind == "image"], style, on_progress))
    items = [next(files) if kind == "image" else _texts(cells) for cells, kind in pairs]
    for (cells, kind), own in zip(pairs, items, strict=True):
        _warn_of_gaps(cells, own, _NOUNS[kind], style)
    return items


def _texts(cells: pd.Series) -> list[Any]:
    # A tokenizer refuses half of a surrogate pair, as a cut-off emoji in JSON leaves.
    texts = (as_text(cell).encode(errors="replace").decode() for cell in cells.tolist())
    return [text.strip() or None for text in texts]


def _warn_of_gaps(cells: pd.Series, items: list[Any], noun: str, style: Style) -> None:
    if gaps := [index for index, item in zip(cells.index, items, strict=True) if item is None]:
        warn(
            f"Column {cells.name!r} is empty in {counted(len(gaps), 'row')}, first in "
            f"{style.place(gaps[0])}. An average {noun} stands in."
        )


def _kind_of(cells: pd.Series) -> str:
    return "image" if names_pictures(cells.tolist()) else "text"


def _as_list(value: Any) -> list[Any]:
    if value is None:
        return []
    return list(value) if isinstance(value, list | tuple | np.ndarray | pd.Index) else [value]
