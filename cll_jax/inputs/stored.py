"""A preprocessor as a model file holds it: JSON data and plain arrays."""

import dataclasses
import re
from collections.abc import Mapping, Sequence

import numpy as np

from cll_jax._base.arrays import Arrays, Json
from cll_jax._base.errors import InputError
from cll_jax.inputs.arrays import ArrayPreprocessor
from cll_jax.inputs.columns import Column
from cll_jax.inputs.embedded import Embedding, EmbeddingPreprocessor
from cll_jax.inputs.encoders import checkpoints, tfidf
from cll_jax.inputs.encoders.devices import FLOAT32, PRECISIONS
from cll_jax.inputs.encoders.pretrained import Pretrained
from cll_jax.inputs.encoders.recipes import PictureRecipe, TextRecipe
from cll_jax.inputs.frames import TablePreprocessor
from cll_jax.inputs.pixels import SIDES, PixelPreprocessor
from cll_jax.inputs.preprocessing import Preprocessor

# Only an exact revision will do. A branch or a tag could move, and the predictions with it.
_REVISION = re.compile(rf"[0-9a-f]{{40}}|{checkpoints.FOLDER_REVISION}[0-9a-f]{{16}}")
_MAX_SIDE = 2048


def describe_preprocessor(preprocessor: Preprocessor) -> tuple[Json, Arrays]:
    """Returns the model file's `inputs`, and the arrays that go with them."""
    if isinstance(preprocessor, TablePreprocessor):
        columns = [dataclasses.asdict(column) for column in preprocessor.columns]
        return {"kind": "table", "columns": columns}, {}
    if isinstance(preprocessor, PixelPreprocessor):
        description, _ = describe_preprocessor(TablePreprocessor(preprocessor.columns))
        return description | {"pixels": preprocessor.side}, {}
    if isinstance(preprocessor, ArrayPreprocessor):
        arrays = {"centre": preprocessor.centre, "spread": preprocessor.spread}
        if preprocessor.projection is not None:
            arrays["projection"] = preprocessor.projection
        if preprocessor.code_limits is not None:
            arrays["code_limits"] = preprocessor.code_limits
        awkward = [dataclasses.asdict(column) for column in preprocessor.awkward]
        return {
            "kind": "array",
            "shape": list(preprocessor.input_shape),
            "awkward": awkward,
        }, arrays
    description, arrays = describe_preprocessor(preprocessor.base)
    description["embeddings"] = []
    for index, embedding in enumerate(preprocessor.embeddings):
        entry, entry_arrays = _describe_embedding(embedding, f"embeddings/{index}/")
        description["embeddings"].append(entry)
        arrays |= entry_arrays
    return description, arrays


def rebuild_preprocessor(
    description: Json, arrays: Arrays, folders: Sequence[str] = ()
) -> Preprocessor:
    """Makes the preprocessor that `describe_preprocessor` described.

    Args:
        description: the model file's `inputs`.
        arrays: the model file's arrays.
        folders: where encoders have moved to. Each replaces the folder that had the same files.

    Raises:
        InputError: a folder is no copy of an encoder that the model used.
        KeyError, TypeError, ValueError: the description is damaged.
    """
    base: ArrayPreprocessor | TablePreprocessor
    if description["kind"] == "table":
        base = TablePreprocessor(tuple(map(_rebuild_column, description["columns"])))
    else:
        base = _rebuild_array_preprocessor(description, arrays)
    if "pixels" in description:
        if description["pixels"] not in SIDES:
            raise ValueError("its pictures have an impossible size")
        return PixelPreprocessor(base.columns, int(description["pixels"]))
    entries = description.get("embeddings", ())
    moved = _folders_by_revision(folders, entries)
    embeddings = tuple(
        _rebuild_embedding(entry, arrays, f"embeddings/{index}/", moved)
        for index, entry in enumerate(entries)
    )
    return EmbeddingPreprocessor(base, embeddings) if embeddings else base


def _rebuild_column(fields: Json) -> Column:
    column = Column(**_with_tuples(fields))
    if len(column.knots) != len(column.levels) or len(column.knots) == 1:
        raise ValueError(f"the knots of column {column.name!r} do not fit its levels")
    if {len(column.code_limits), len(column.fences)} - {0, 2}:
        raise ValueError(f"column {column.name!r} has limits or fences that are no pair")
    for rising in (column.codes, column.fences, column.knots):
        if (np.diff(np.array(rising, float)) <= 0).any():
            raise ValueError(f"the codes, fences or knots of {column.name!r} are out of order")
    return column


def _rebuild_array_preprocessor(description: Json, arrays: Arrays) -> ArrayPreprocessor:
    shape, limits = tuple(description["shape"]), arrays.get("code_limits")
    awkward = tuple(map(_rebuild_column, description.get("awkward", ())))
    fits_limits = limits is None or limits.shape == (2, *shape)
    if not (fits_limits and all(int(column.name) in range(shape[0]) for column in awkward)):
        raise ValueError("its codes or curves do not fit its columns")
    return ArrayPreprocessor(
        shape, arrays["centre"], arrays["spread"], arrays.get("projection"), awkward, limits
    )


def _describe_embedding(embedding: Embedding, prefix: str) -> tuple[Json, Arrays]:
    encoder = embedding.encoder
    entry: Json = {"column": embedding.column, "spread": embedding.spread}
    arrays = {f"{prefix}centre": embedding.centre}
    if isinstance(encoder, Pretrained):
        entry |= {"encoder": encoder.name, "revision": encoder.revision, "side": encoder.side}
        if encoder.files is not None:
            entry["files"] = encoder.files
        if encoder.recipe is not None:
            entry["recipe"] = dataclasses.asdict(encoder.recipe)
        if encoder.precision != FLOAT32:
            entry["precision"] = encoder.precision
    else:
        entry |= {
            "encoder": tfidf.NAME,
            "terms": list(encoder.terms),
            "any_script": encoder.any_script,
        }
        arrays |= {f"{prefix}idf": encoder.idf, f"{prefix}projection": encoder.projection}
    return entry, arrays


def _rebuild_embedding(
    entry: Json, arrays: Arrays, prefix: str, moved: Mapping[str, str]
) -> Embedding:
    centre = arrays[f"{prefix}centre"]
    encoder: Pretrained | tfidf.Tfidf
    if "terms" in entry:
        terms = tuple(entry["terms"])
        idf, projection = arrays[f"{prefix}idf"], arrays[f"{prefix}projection"]
        if idf.shape != (len(terms),) or projection.shape != (len(terms), len(centre)):
            raise ValueError("its TF-IDF arrays do not fit its words")
        encoder = tfidf.Tfidf(terms, idf, projection, bool(entry.get("any_script")))
    else:
        encoder = _rebuild_pretrained(entry, moved)
    return Embedding(entry["column"], encoder, centre, float(entry["spread"]))


def _rebuild_pretrained(entry: Json, moved: Mapping[str, str]) -> Pretrained:
    revision, side = entry["revision"], entry["side"]
    if not _REVISION.fullmatch(revision):
        raise ValueError("its encoder has no exact revision")
    if side is not None and side not in range(1, _MAX_SIDE):
        raise ValueError("its pictures have an impossible size")
    if (precision := entry.get("precision", FLOAT32)) not in PRECISIONS:
        raise ValueError("its encoder has an unknown precision")
    recipe_type = TextRecipe if side is None else PictureRecipe
    recipe = recipe_type(**_with_tuples(entry["recipe"])) if "recipe" in entry else None
    name, files = str(entry["encoder"]), entry.get("files")
    for copied in moved.keys() & {revision, files}:
        name, revision = moved[copied], copied
    return Pretrained(name, revision, side, recipe, precision, files)


def _folders_by_revision(folders: Sequence[str], entries: Sequence[Json]) -> dict[str, str]:
    revisions = {entry.get(key) for entry in entries for key in ("revision", "files")}
    moved = {}
    for folder in folders:
        checkpoint = checkpoints.locate(folder)
        if checkpoint.revision not in revisions:
            raise InputError(f"{folder} is not a copy of an encoder's folder that the model used.")
        moved[checkpoint.revision] = checkpoint.name
    return moved


def _with_tuples(fields: Json) -> Json:
    """JSON has only lists, and a frozen dataclass holds tuples."""
    return {
        key: tuple(value) if isinstance(value, list) else value for key, value in fields.items()
    }
