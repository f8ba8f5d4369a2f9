"""The models of how labels arise. A new one is a file, and an entry below."""

from cll_jax.auto.label_models.answers import Answers
from cll_jax.auto.label_models.by_class import ByClass
from cll_jax.auto.label_models.by_source import BySource
from cll_jax.auto.label_models.contract import LabelModel
from cll_jax.auto.label_models.named import Certain, Known, Named
from cll_jax.auto.label_models.sets import CandidateSets, Rules
from cll_jax.auto.label_models.suggestions import Suggestions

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
