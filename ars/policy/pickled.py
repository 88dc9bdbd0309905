"""Reading the numbers in a pickle, without importing or calling anything that it names."""

from __future__ import annotations

import contextlib
import io
import math
import pickle
import pickletools
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from ars.common.arrays import Floats
from ars.policy.npy import Unreadable

_NUMPY = {"numpy.ndarray", "numpy.dtype", "_codecs.encode"} | {
    f"numpy.{core}.multiarray.{name}" for core in ("core", "_core") for name in ("_reconstruct", "scalar")
}


class Inert:
    """Stands in for every class and function that a pickle names, and only notes what it is given.

    Even NumPy's own constructors would allocate any size that a file asks for, and trust a dtype's flags on pointers.
    """

    name: str
    arguments: tuple[Any, ...]
    entries: dict[Any, Any]
    state: Any = None

    def __new__(cls, *arguments: Any, **keywords: Any) -> Inert:
        self = super().__new__(cls)
        self.arguments, self.entries = arguments, {}
        return self

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None:
        self.entries[key] = value

    def append(self, item: Any) -> None:
        self.entries[len(self.entries)] = item


class _Unpickler(pickle.Unpickler):
    allowed: Collection[str] | None = None

    def find_class(self, module: str, name: str) -> Any:
        if self.allowed is not None and f"{module}.{name}" not in self.allowed:
            raise Unreadable(f"its pickle calls {module}.{name}, and only NumPy arrays are allowed")
        return type("Inert", (Inert,), {"name": f"{module}.{name}"})

    def persistent_load(self, key: Any) -> Any:
        return key


@contextlib.contextmanager
def unreadable_unless(expected: str) -> Iterator[None]:
    """A damaged pickle can raise nearly anything, and so can picking through what it held."""
    try:
        yield
    except Unreadable:
        raise
    except Exception as error:
        raise Unreadable(f"it does not hold {expected} ({type(error).__name__}: {error!s:.120})") from None


def unpickle(content: bytes, allowed: Collection[str] | None = None) -> Any:
    """Plain containers and numbers, with an `Inert` for every other object."""
    for opcode, argument, _ in pickletools.genops(content):
        # The unpickler would grow its memo table to any index that it is told.
        if opcode.name.endswith("PUT") and int(argument or 0) > len(content):
            raise ValueError("a memo index is out of range")
    unpickler = _Unpickler(io.BytesIO(content), encoding="latin1")
    unpickler.allowed = allowed
    return unpickler.load()


def unpickle_arrays(content: bytes) -> list[Floats]:
    """The members of a pickled one-dimensional array of objects."""
    with unreadable_unless("a pickle of plain arrays"):
        members = unpickle(content, _NUMPY).state[-1]
        if not isinstance(members, list) or len(members) > 16:
            raise ValueError("it is not a short list of arrays")
        return [numbers_of(member) for member in members]


def numbers_of(member: Any) -> Floats:
    """A number, or what was a NumPy scalar or array."""
    if isinstance(member, int | float):
        return np.array(float(member))
    if member.name.endswith(".scalar"):
        shape, fortran_order, (dtype, data) = (), False, member.arguments
    elif member.name.endswith("._frombuffer"):
        data, dtype, shape, order = member.arguments
        fortran_order = order == "F"
    else:
        _, shape, dtype, fortran_order, data = member.state
    if isinstance(data, Inert):  # Protocol 2 has bytes as a call that encodes text.
        data = data.arguments[0]
    kind = dtype_of(dtype)
    raw = data.encode("latin1") if isinstance(data, str) else data
    if kind.kind not in "fiu" or len(raw) != math.prod(shape) * kind.itemsize:
        raise ValueError("an array is not plain numbers")
    return np.frombuffer(raw, kind).reshape(shape, order="F" if fortran_order else "C").astype(np.float64)


def dtype_of(member: Inert) -> np.dtype[Any]:
    return np.dtype(str(member.arguments[0])).newbyteorder(member.state[1])
