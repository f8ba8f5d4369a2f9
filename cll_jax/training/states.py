"""A stacked training state as a checkpoint's named arrays, and back."""

import jax
import numpy as np

from cll_jax._base.arrays import Arrays
from cll_jax._base.errors import InputError
from cll_jax.training.step import State


def state_arrays(state: State) -> Arrays:
    """The leaves of a stacked state, named by their paths."""
    return {jax.tree_util.keystr(path): leaf for path, leaf in jax.tree.leaves_with_path(state)}


def restored(blank: State, arrays: Arrays) -> State:
    """The stacked state in a checkpoint's arrays. `blank` is the state of one run."""

    def stored_leaf(path: jax.tree_util.KeyPath, like: jax.Array) -> np.ndarray:
        name = jax.tree_util.keystr(path)
        if name not in arrays or arrays[name].shape[1:] != like.shape:
            raise InputError(f"The checkpoint does not fit the model at {name}.")
        return arrays[name].astype(like.dtype, copy=False)

    return jax.tree.map_with_path(stored_leaf, blank)
