"""Large arrays in a zip archive, mapped into memory in place of being read."""

import struct
import zipfile
from typing import BinaryIO

import numpy as np
from numpy.lib import format as npy

SMALLEST = 1 << 22  # bytes
_HEADER, _ZIP64_FIELD, _ALIGNMENT = 30, 20, 64
_PADDING_FIELD = 0xD935  # as Android's zipalign marks it


def aligned_member(name: str, position: int) -> zipfile.ZipInfo:
    """A zip64 member whose content is aligned, if its header is written at `position`."""
    member, field = zipfile.ZipInfo(name), struct.Struct("<HHH")
    spare = -(position + _HEADER + len(name) + field.size + _ZIP64_FIELD) % _ALIGNMENT
    member.extra = field.pack(_PADDING_FIELD, 2 + spare, _ALIGNMENT) + bytes(spare)
    return member


def mapped_array(file: BinaryIO, member: zipfile.ZipInfo) -> np.ndarray | None:
    """None if the member is small or not aligned. Its checksum is not tested."""
    if member.file_size < SMALLEST:
        return None
    file.seek(member.header_offset + _HEADER - 4)
    start = file.seek(sum(struct.unpack("<HH", file.read(4))), 1)
    if start % _ALIGNMENT or npy.read_magic(file) != (1, 0):
        return None
    shape, is_fortran, dtype = npy.read_array_header_1_0(file)
    if dtype.hasobject:
        raise ValueError(f"{member.filename} holds Python objects")
    array = np.memmap(file, dtype, "c", offset := file.tell(), shape, "F" if is_fortran else "C")
    if offset + array.nbytes != start + member.file_size:
        raise ValueError(f"{member.filename} is not as long as its array")
    return np.asarray(array)
