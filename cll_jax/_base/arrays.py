"""Named arrays in a zip archive, as model files and checkpoints hold them.

Each array is the member `NAME.npy`, so `numpy.load` opens the archive too. Nothing is pickled.
"""

import zipfile
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

# A file holds these, and beside them a description as JSON data.
Arrays = dict[str, np.ndarray]
Json = dict[str, Any]
_SUFFIX = ".npy"


def write_arrays(archive: zipfile.ZipFile, arrays: Mapping[str, ArrayLike]) -> None:
    """Adds the arrays to an open archive. The same arrays always give the same bytes."""
    for name, value in arrays.items():
        array = np.asarray(value)
        if array.dtype.kind == "V":
            # NumPy's format has no bfloat16 or other narrow floats, and float32 holds them exactly.
            array = array.astype(np.float32)
        # A ZipInfo made by hand has a fixed date.
        with archive.open(zipfile.ZipInfo(name + _SUFFIX), "w", force_zip64=True) as member:
            np.lib.format.write_array(member, array, allow_pickle=False)


def read_arrays(archive: zipfile.ZipFile) -> Arrays:
    """Reads every array of an open archive, and verifies its checksum.

    Damage can show as nearly any error of zipfile or NumPy, which the caller has to word.
    """
    arrays = {}
    for name in archive.namelist():
        if name.endswith(_SUFFIX):
            with archive.open(name) as member:
                array = np.lib.format.read_array(member, allow_pickle=False)
                # zipfile compares the checksum only once the member's end is reached.
                member.read()
            arrays[name.removesuffix(_SUFFIX)] = array
    return arrays
