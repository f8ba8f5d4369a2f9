"""TRANSITIONAL: the earlier names, until their last user has switched."""

from typing import Any

from cll_jax.inputs import stored
from cll_jax.inputs.embedded import EmbeddingPreprocessor
from cll_jax.inputs.frames import TablePreprocessor


def describe_embeddings(embeddings: Any) -> Any:
    whole = EmbeddingPreprocessor(TablePreprocessor(()), embeddings)
    description, arrays = stored.describe_preprocessor(whole)
    return description["embeddings"], arrays


def rebuild_embeddings(entries: Any, arrays: Any, folders: Any) -> Any:
    description = {"kind": "table", "columns": [], "embeddings": entries}
    return getattr(stored.rebuild_preprocessor(description, arrays, folders), "embeddings", ())
