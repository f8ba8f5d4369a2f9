"""The baseline methods as plain functions, for a training step of your own.

`sweep` and the estimator train with the same code. They work under `jit`, `vmap` and
`grad`, and come in three shapes:

| functions | give | the batch's loss is |
| --- | --- | --- |
| `pc`, `ova`, `scl_nl`, `scl_exp`, `dm`, `op`, `op_w`, `cpe` | `[..., K]` | `label_mean` |
| `mcl_unbiased`, `mcl_mae`, `mcl_exp`, `mcl_log`, `pocr` | `[batch]` | the mean |
| `nn`, `scarce` | `[K]` | the sum |

The other methods are `backward_correction`, `forward_correction`, `exclusion_loss`, and
`class_risks` with `gradient_ascent`.
"""

from cll_jax.methods.binary import ova, pc, scarce
from cll_jax.methods.corrected import nn
from cll_jax.methods.cpe import cpe, cpe_scores
from cll_jax.methods.multiple import mcl_exp, mcl_log, mcl_mae, mcl_unbiased
from cll_jax.methods.pocr import pocr
from cll_jax.methods.surrogate import dm, op, op_w, scl_exp, scl_nl

__all__ = [
    "cpe",
    "cpe_scores",
    "dm",
    "mcl_exp",
    "mcl_log",
    "mcl_mae",
    "mcl_unbiased",
    "nn",
    "op",
    "op_w",
    "ova",
    "pc",
    "pocr",
    "scarce",
    "scl_exp",
    "scl_nl",
]
