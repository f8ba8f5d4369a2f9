"""The default learner: features of its own, labels pooled over similar rows, and a student."""

from typing import TYPE_CHECKING

import lazy_loader

if TYPE_CHECKING:
    from cll_jax.auto.recipe import VERSION as VERSION
    from cll_jax.auto.recipe import Learner as Learner

# A stored model needs parts of this package to predict, and should not wait for the learner.
__getattr__, __dir__, __all__ = lazy_loader.attach(
    __name__, submod_attrs={"recipe": ["VERSION", "Learner"]}
)
