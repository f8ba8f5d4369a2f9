"""How labels arise. Each kind of statement has one model, and their log-evidence adds up."""

from cll_jax.auto.label_models.by_class import ByClass
from cll_jax.auto.label_models.contract import LabelModel
from cll_jax.auto.label_models.known_class import KnownClass

LABEL_MODELS: tuple[type[LabelModel], ...] = (ByClass, KnownClass)
