"""Learning from noisy complementary labels: labels that say which class an example is not."""

import importlib
from typing import TYPE_CHECKING, Any

from cll_jax import losses, theory
from cll_jax.ascent import ascent_objective, gradient_ascent
from cll_jax.corrections import (
    backward_correction,
    class_risks,
    exclusion_loss,
    forward_correction,
    label_mean,
)
from cll_jax.errors import InputError
from cll_jax.labels import sample_label_sets, sample_labels
from cll_jax.transition import (
    asymmetric_noise,
    complementary_matrix,
    implied_label_shares,
    inverse,
    perturbed_matrix,
    random_matrix,
    symmetric_noise,
    weight_vector,
)

if TYPE_CHECKING:
    from cll_jax.estimator import ComplementaryClassifier, complementary_scorer, load
    from cll_jax.methods import register_loss, register_method
    from cll_jax.runs import sweep
    from cll_jax.training.devices import use_all_cores

__version__ = "0.1.0"

# Loaded on first use, so that the maths does not wait for Flax, pandas or scikit-learn.
_LAZY = {
    "ComplementaryClassifier": "cll_jax.estimator",
    "complementary_scorer": "cll_jax.estimator",
    "load": "cll_jax.estimator",
    "register_loss": "cll_jax.methods",
    "register_method": "cll_jax.methods",
    "sweep": "cll_jax.runs",
    "use_all_cores": "cll_jax.training.devices",
}

__all__ = [
    "ComplementaryClassifier",
    "InputError",
    "ascent_objective",
    "asymmetric_noise",
    "backward_correction",
    "class_risks",
    "complementary_matrix",
    "complementary_scorer",
    "exclusion_loss",
    "forward_correction",
    "gradient_ascent",
    "implied_label_shares",
    "inverse",
    "label_mean",
    "load",
    "losses",
    "perturbed_matrix",
    "random_matrix",
    "register_loss",
    "register_method",
    "sample_label_sets",
    "sample_labels",
    "sweep",
    "symmetric_noise",
    "theory",
    "use_all_cores",
    "weight_vector",
]


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'cll_jax' has no attribute {name!r}")
    return getattr(importlib.import_module(_LAZY[name]), name)


def __dir__() -> list[str]:
    return __all__
