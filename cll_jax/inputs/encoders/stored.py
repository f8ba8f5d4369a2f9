"""Embeddings as a model file holds them: JSON data and plain arrays."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from cll_jax._base.errors import InputError
from cll_jax.inputs.encoders import checkpoints, tfidf
from cll_jax.inputs.encoders.embedding import Embedding
from cll_jax.inputs.encoders.pretrained import Pretrained

# A branch or a tag could move, and with it the predictions.
_REVISION = re.compile(rf"[0-9a-f]{{40}}|{checkpoints.FOLDER_REVISION}[0-9a-f]{{16}}")
_LARGEST_SIDE = 2048


def describe_embeddings(
    embeddings: Sequence[Embedding],
) -> tuple[list[dict[str, Any]], dict[str, np.ndarray]]:
    entries = []
    arrays: dict[str, np.ndarray] = {}
    for index, embedding in enumerate(embeddings):
        model, own = embedding.model, {"centre": embedding.centre}
        entry: dict[str, Any] = {"column": embedding.column, "spread": embedding.spread}
        if isinstance(model, Pretrained):
            entry |= {"encoder": model.name, "revision": model.revision, "side": model.side}
        else:
            entry |= {"encoder": tfidf.NAME, "terms": list(model.terms)}
            own |= {"idf": model.idf, "projection": model.projection}
        entries.append(entry)
        arrays |= {f"embeddings/{index}/{name}": array for name, array in own.items()}
    return entries, arrays


def rebuild_embeddings(
    entries: Sequence[dict[str, Any]], arrays: dict[str, np.ndarray], folders: Sequence[str]
) -> tuple[Embedding, ...]:
    """The reverse. Each of the `folders` replaces the one that had the same files."""
    moved = {}
    for folder in folders:
        found = checkpoints.locate(folder)
        if all(entry.get("revision") != found.revision for entry in entries):
            raise InputError(f"{folder} is not a copy of an encoder's folder that the model used.")
        moved[found.revision] = found.name
    embeddings = []
    for index, entry in enumerate(entries):
        prefix = f"embeddings/{index}/"
        centre = arrays[f"{prefix}centre"]
        model: Pretrained | tfidf.Tfidf
        if "terms" in entry:
            terms = tuple(entry["terms"])
            model = tfidf.Tfidf(terms, arrays[f"{prefix}idf"], arrays[f"{prefix}projection"])
            if (*model.idf.shape, *model.projection.shape) != (len(terms), len(terms), len(centre)):
                raise ValueError("its TF-IDF arrays do not fit its words")
        else:
            revision, side = entry["revision"], entry["side"]
            if not _REVISION.fullmatch(revision) or side not in (None, *range(1, _LARGEST_SIDE)):
                raise ValueError("its encoder has no exact revision, or an impossible size")
            model = Pretrained(moved.get(revision, str(entry["encoder"])), revision, side)
        embeddings.append(Embedding(entry["column"], model, centre, float(entry["spread"])))
    return tuple(embeddings)
