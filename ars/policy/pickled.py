"""Reading a pickle of numeric arrays, and of nothing else."""

from __future__ import annotations

import io
import math
import pickle
import pickletools
from typing import Any

import numpy as np

from ars.policy.npy import Unreadable


class _Recipe:
    """Stands in for NumPy's array and dtype constructors, and only notes what it is given.

    The real ones would allocate any size that a file asks for, and trust a dtype's flags about pointers.
    """

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments
        self.state: Any = None

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _ArrayRecipe(_Recipe):
    pass


class _ScalarRecipe(_Recipe):
    pass


def _latin1(text: str, encoding: str = "latin1") -> bytes:
    return text.encode("latin1")


_ALLOWED: dict[tuple[str, str], Any] = {
    ("numpy", "ndarray"): _Recipe,
    ("numpy", "dtype"): _Recipe,
    ("_codecs", "encode"): _latin1,
    **{(f"numpy.{core}.multiarray", "_reconstruct"): _ArrayRecipe for core in ("core", "_core")},
    **{(f"numpy.{core}.multiarray", "scalar"): _ScalarRecipe for core in ("core", "_core")},
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in _ALLOWED:
            raise Unreadable(f"its pickle calls {module}.{name}, and only NumPy arrays are allowed")
        return _ALLOWED[module, name]


def unpickle_arrays(content: bytes) -> list[np.ndarray[Any, Any]]:
    """The members, as float arrays, of a pickled one-dimensional array of objects."""
    try:
        for opcode, argument, _ in pickletools.genops(content):
            # The unpickler would grow its memo table to any index that it is told.
            if opcode.name.endswith("PUT") and int(argument or 0) > len(content):
                raise ValueError("a memo index is out of range")
        members = _Unpickler(io.BytesIO(content), encoding="latin1").load().state[-1]
        if not isinstance(members, list) or len(members) > 16:
            raise ValueError("it is not a short list of arrays")
        return [_numbers(member) for member in members]
    except Unreadable:
        raise
    except Exception as error:  # A damaged pickle can raise nearly anything.
        raise Unreadable(f"its pickle does not hold plain arrays ({error!s:.120})") from None


def _numbers(member: Any) -> np.ndarray[Any, Any]:
    if isinstance(member, int | float):
        return np.array(float(member))
    if isinstance(member, _ScalarRecipe):
        shape, fortran_order, (dtype, data) = (), False, member.arguments
    else:
        _, shape, dtype, fortran_order, data = member.state
    kind = np.dtype(str(dtype.arguments[0])).newbyteorder(dtype.state[1])
    raw = _latin1(data) if isinstance(data, str) else data
    if kind.kind not in "fiu" or len(raw) != math.prod(shape) * kind.itemsize:
        raise ValueError("an array is not plain numbers")
    return np.frombuffer(raw, kind).reshape(shape, order="F" if fortran_order else "C").astype(np.float64)
