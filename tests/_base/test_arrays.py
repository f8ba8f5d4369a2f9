import io
import zipfile

import jax.numpy as jnp
import numpy as np
import pytest

from cll_jax._base.arrays import read_arrays, write_arrays


def packed(arrays):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        write_arrays(archive, arrays)
    return buffer.getvalue()


def unpacked(data):
    return read_arrays(zipfile.ZipFile(io.BytesIO(data)))


def test_the_bytes_are_those_of_numpy_savez():
    arrays = {"meta": np.array("text"), "weights/kernel": np.arange(6.0).reshape(2, 3).T}
    reference = io.BytesIO()
    np.savez(reference, **arrays)
    assert packed(arrays) == reference.getvalue()
    np.testing.assert_equal(unpacked(packed(arrays)), arrays)


def test_bfloat16_is_kept_exactly():
    stored = unpacked(packed({"a": jnp.array([1.5, 2.0**100], jnp.bfloat16)}))["a"]
    assert (stored.dtype, stored.tolist()) == (np.float32, [1.5, 2.0**100])


def test_a_flipped_bit_is_noticed():
    data = bytearray(packed({"a": np.zeros(10_000)}))
    data[len(data) // 2] ^= 1
    with pytest.raises(zipfile.BadZipFile, match="CRC"):
        unpacked(data)


def test_objects_are_never_pickled():
    with pytest.raises(ValueError, match="pickle"):
        packed({"a": np.array([{}])})
