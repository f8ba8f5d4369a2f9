"""Short hashes that tell one run's settings and data from another's."""

import hashlib
import json

import numpy as np


def digest(*values: object) -> str:
    """Sixteen hex digits for JSON data, which may hold arrays."""
    text = json.dumps(values, sort_keys=True, default=_array_digest)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _array_digest(array: np.ndarray) -> list[object]:
    contents = hashlib.sha256(np.ascontiguousarray(array).data).hexdigest()
    return [array.dtype.name, array.shape, contents]
