"""The models of how labels arise. A new one is a class, and an entry below."""

from cll_jax.auto.label_models.by_class import ByClass
from cll_jax.auto.label_models.by_source import BySource
from cll_jax.auto.label_models.contract import LabelModel
from cll_jax.auto.label_models.sources import (
    Answers,
    CandidateSets,
    Certain,
    Known,
    Named,
    Rules,
    Suggestions,
)

BY_SOURCE: tuple[type[BySource], ...] = (
    Answers,
    Named,
    Known,
    Certain,
    Suggestions,
    Rules,
    CandidateSets,
)
LABEL_MODELS: tuple[type[LabelModel], ...] = (ByClass, *BY_SOURCE)
