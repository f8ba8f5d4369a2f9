"""Reading .npz files, with large uncompressed arrays mapped and not loaded."""

import struct
import zipfile
import zlib
from pathlib import Path

import numpy as np

from cll_jax._base.errors import InputError

MAP_ABOVE_BYTES = 2**28
# A member's header in a zip file ends with the lengths of the name and the extras that follow it.
_ZIP_HEADER = struct.Struct("<26xHH")


def read_npz(path: Path) -> dict[str, np.ndarray]:
    """Reads every array of the file but those of Python objects, which would need pickle."""
    try:
        with zipfile.ZipFile(path) as archive:
            arrays = {
                info.filename.removesuffix(".npy"): _read_member(path, archive, info)
                for info in archive.infolist()
                if info.filename.endswith(".npy")
            }
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError) as error:
        raise InputError(f"{path} is damaged or is not an .npz file: {error}.") from error
    for name, array in arrays.items():
        if array is None and name.startswith(("x_", "y_")):
            raise InputError(f"In {path}, {name} holds Python objects; save numbers or strings.")
    return {name: array for name, array in arrays.items() if array is not None}


def _read_member(path: Path, archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> np.ndarray | None:
    """Returns None for an array of Python objects."""
    formats = np.lib.format
    with archive.open(info) as member:
        first_version = formats.read_magic(member) == (1, 0)
        header = formats.read_array_header_1_0 if first_version else formats.read_array_header_2_0
        shape, fortran, dtype = header(member)
        if dtype.hasobject:
            return None
        if info.compress_type != zipfile.ZIP_STORED or info.file_size < MAP_ABOVE_BYTES:
            member.seek(0)
            return formats.read_array(member, allow_pickle=False)
        array_header = member.tell()
    # NumPy maps only .npy files, and zipfile does not say where a member's bytes start.
    with open(path, "rb") as file:
        file.seek(info.header_offset)
        name_bytes, extra_bytes = _ZIP_HEADER.unpack(file.read(_ZIP_HEADER.size))
        offset = file.tell() + name_bytes + extra_bytes + array_header
    return np.memmap(path, dtype, "r", offset, shape, "F" if fortran else "C")
