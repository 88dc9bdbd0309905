"""Reading `.npy` content without trusting what its header claims."""

from __future__ import annotations

import io
import math
import tokenize
from typing import Any

import numpy as np
from numpy.lib import format as npy_format

from ars.arrays import Array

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
