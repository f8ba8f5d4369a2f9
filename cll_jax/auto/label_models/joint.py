"""All the label models together, with their fitted parameters."""

import dataclasses
import functools
import operator
from collections.abc import Sequence

import chex
import jax
import numpy as np

from cll_jax.auto.label_models.contract import LabelModel
from cll_jax.labels.statements import Labels
from cll_jax.training.padding import pad_rows, padded_size

# The most values in one call, which bounds the device's memory for any number of rows.
_BATCH_VALUES = 2**22


@dataclasses.dataclass(frozen=True)
class LabelFit:
    """Label models, and their parameters without each fold and, last, on all rows."""

    models: tuple[LabelModel, ...]
    params: Sequence[tuple[chex.ArrayTree, ...]]

    def with_noise(self, rate: float) -> "LabelFit":
        """The same fit, with `rate` in place of every fitted share of random statements."""
        params = [
            tuple(m.with_noise(p, rate) for m, p in zip(self.models, fold, strict=True))
            for fold in self.params
        ]
        return LabelFit(self.models, params)

    def log_evidence(self, labels: Labels, fold: int = -1) -> np.ndarray:
        """[n, K] log P(all that was said | class), with the tuning's floor on the noise."""
        observed = [model.observe(labels) for model in self.models]
        evidence = np.empty((len(labels), len(labels.classes)), np.float32)
        size = padded_size(min(len(labels), _BATCH_VALUES // len(labels.classes)))
        floor = self.models[0].tuning.noise_floor
        for start in range(0, len(labels), size):
            rows = slice(start, start + size)
            batch = [pad_rows(values[rows], size) for values in observed]
            result = _compiled_evidence(self.models, self.params[fold], batch, floor)
            evidence[rows] = np.asarray(result)[: len(labels) - start]
        return evidence


@jax.default_matmul_precision("highest")
def total_log_evidence(
    models: Sequence[LabelModel],
    params: Sequence[chex.ArrayTree],
    observed: Sequence[jax.Array],
    noise_floor: float = 0.0,
) -> jax.Array:
    """[n, K] log P(all that was said | class). Given the class, the kinds are independent."""
    terms = zip(models, params, observed, strict=True)
    return functools.reduce(
        operator.add, (model.log_evidence(p, said, noise_floor) for model, p, said in terms)
    )


_compiled_evidence = jax.jit(total_log_evidence, static_argnums=3)
