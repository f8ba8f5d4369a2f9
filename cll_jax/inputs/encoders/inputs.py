"""TRANSITIONAL: the earlier names, until their last user has switched."""

from typing import Any

import pandas as pd

from cll_jax._base.progress import quietly
from cll_jax.inputs.column_kinds import ColumnKinds
from cll_jax.inputs.embedded import EmbeddingPreprocessor as EmbeddingEncoder
from cll_jax.inputs.encoders.choice import encoder_names
from cll_jax.inputs.preprocessing import fit_preprocessor

__all__ = ["EmbeddingEncoder", "encoder_names", "fit_embeddings"]


def fit_embeddings(x: Any, kept: Any, settings: Any, on_progress: Any = quietly) -> Any:
    kinds = ColumnKinds(image_column=settings["image_column"], text_column=settings["text_column"])
    if not (kinds.given or encoder_names(settings["encoder"]) or isinstance(x, pd.Series)):
        return None
    return fit_preprocessor(
        x, kinds, encoder=settings["encoder"], kept=kept, on_progress=on_progress
    )
