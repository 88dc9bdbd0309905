"""Reading numbers from `.npy` content, text and archives, without trusting what a header claims."""

from __future__ import annotations

import contextlib
import io
import math
import re
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.lib import format as npy_format

from ars.common.arrays import Array, Floats
from ars.common.files import decode_text
from ars.common.limits import MAX_POLICY_FILE_BYTES

MAGIC = npy_format.MAGIC_PREFIX


class Unreadable(Exception):
    """The content is not what it should be. The message is a clause."""


def read_header(stream: io.BytesIO) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    try:
        old = npy_format.read_magic(stream) == (1, 0)
        return (npy_format.read_array_header_1_0 if old else npy_format.read_array_header_2_0)(stream)
    except (ValueError, TypeError, SyntaxError, OverflowError, RecursionError, tokenize.TokenError):
        raise Unreadable("its header is cut short or damaged") from None


def parse_npy(content: bytes) -> Array:
    """A view of the array in `content`. Nothing is allocated, and nothing is unpickled."""
    stream = io.BytesIO(content)
    shape, fortran_order, dtype = read_header(stream)
    if dtype.hasobject:
        raise Unreadable("it holds pickled Python objects, which could run code")
    claimed, present = math.prod(shape) * dtype.itemsize, len(content) - stream.tell()
    if claimed > present:
        raise Unreadable(f"it is cut short: its header claims {claimed:,} bytes, and it has {present:,}")
    try:
        flat = np.frombuffer(content, dtype, math.prod(shape), stream.tell())
        return flat.reshape(shape, order="F" if fortran_order else "C")
    except (ValueError, OverflowError):
        raise Unreadable("its header is damaged") from None


def parse_numbers(content: bytes) -> Floats:
    """A vector or a table, from a `.npy` file or from text."""
    array = parse_npy(content) if content.startswith(MAGIC) else _parse_text(content)
    if array.dtype.kind not in "fiu" or array.ndim not in (1, 2):
        raise Unreadable(f"it holds an array of {array.dtype} and shape {array.shape}, not a matrix")
    if array.size == 0:
        raise Unreadable("it is empty")
    return np.array(array, np.float64, order="C")


def finite(array: Floats) -> Floats:
    if array.size == 0:
        raise Unreadable("it is empty")
    if not np.isfinite(array).all():
        raise Unreadable("it holds NaN or infinity")
    return array


def _parse_text(content: bytes) -> Floats:
    try:
        text = decode_text(content)
    except ValueError as reason:
        raise Unreadable(f"it is no .npy file, and {reason}") from None
    rows = []
    for number, line in enumerate(text.split("\n"), start=1):
        line = line.partition("#")[0]
        if re.search(r"\d,\d", line) and re.search(r'\d"?[\s;]+"?[-+]?\d|"[-+]?\d+,\d+"', line):
            raise Unreadable(f"line {number} seems to have decimal commas, where it needs points")
        try:
            if row := [float(word) for word in re.split(r'[\s,;"\[\]]+', line) if word]:
                rows.append(row)
        except ValueError:
            raise Unreadable(f"it is no .npy file, and line {number} is not numbers ({line!r:.40})") from None
    if len({len(row) for row in rows}) > 1:
        raise Unreadable("its lines have different lengths")
    return np.array(rows)


class Archive:
    """A zip file, from which no more is unpacked in all than a policy file may hold."""

    def __init__(self, content: bytes) -> None:
        with _unzipping():
            self._file = zipfile.ZipFile(io.BytesIO(content))
        self.names = self._file.namelist()
        self._unpacked = 0

    def read(self, name: str) -> bytes:
        with _unzipping():
            self._unpacked += self._file.getinfo(name).file_size
            if self._unpacked > MAX_POLICY_FILE_BYTES:
                raise Unreadable(f"it claims to unpack to {self._unpacked:,} bytes")
            return self._file.read(name)


@contextlib.contextmanager
def _unzipping() -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError, OSError, KeyError):
        raise Unreadable("the archive is cut short or damaged") from None
