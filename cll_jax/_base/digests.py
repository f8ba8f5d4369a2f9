"""Short hashes of settings, data and rows. Stored files hold them, so they must never change."""

import hashlib
import json

import numpy as np


def digest(*values: object) -> str:
    """Sixteen hex digits for JSON data, which may hold arrays."""
    text = json.dumps(values, sort_keys=True, default=_array_digest)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def hash64(value: str | bytes) -> int:
    """A 64-bit hash of a text or of bytes."""
    content = value.encode(errors="replace") if isinstance(value, str) else value
    return int.from_bytes(hashlib.blake2b(content, digest_size=8).digest())


def scrambled(numbers: np.ndarray) -> np.ndarray:
    """A 64-bit hash of each unsigned 64-bit number, by the finaliser of SplitMix64."""
    numbers = numbers + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        numbers = (numbers ^ numbers >> np.uint64(shift)) * np.uint64(factor)
    return numbers ^ numbers >> np.uint64(31)


def _array_digest(array: np.ndarray) -> list[object]:
    contents = hashlib.sha256(np.ascontiguousarray(array).data).hexdigest()
    return [array.dtype.name, array.shape, contents]
