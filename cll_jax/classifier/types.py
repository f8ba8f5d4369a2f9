"""The forms in which the classifier takes its arguments."""

import os
from collections.abc import Callable, Sequence
from typing import TypeAlias

import flax.linen as nn
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from cll_jax.labels.statements import Labels

FileName: TypeAlias = str | os.PathLike[str]

# An array, images, a sparse matrix, a table, or a list of texts or of pictures' files.
Inputs: TypeAlias = ArrayLike | sparse.sparray | sparse.spmatrix | pd.DataFrame | Sequence[FileName]

# An entry for each row, a mask of rows by classes, or labels that have been read already.
LabelsLike: TypeAlias = Labels | ArrayLike | pd.DataFrame | Sequence[object]

# A built-in name or "module:Class", a Flax module, or a class or function that makes one. An NNX
# module is among the callables.
ModelLike: TypeAlias = str | nn.Module | Callable[..., object]
