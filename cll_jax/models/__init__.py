"""The papers' networks, as Flax linen modules.

Each maps a batch of inputs to `[batch, K]` logits. Give one as the `model` of `sweep` or of
`ComplementaryClassifier`, by its name or as an instance. All start from PyTorch's default
initialisation, under which the published figures reproduce.
"""

from cll_jax.models.building import MODELS as MODELS
from cll_jax.models.building import build_model as build_model
from cll_jax.models.networks import CNN, MLP, ExclusionNet, Linear, PreActResNet18

__all__ = ["CNN", "MLP", "ExclusionNet", "Linear", "PreActResNet18"]
