"""What a user's code finds under its names while it is traced.

NumPy hands most calls with a traced array over to it, but not `np.array([x, y])`, and `np.zeros(3)` cannot take a
traced item. So NumPy's own names stand for versions that make traced arrays, and so do arrays of constants.
"""

from __future__ import annotations

import copy
import random
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import is_dataclass
from functools import partial
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from ars.compiler import linalg, routines  # noqa: F401  They fill the table that `apply` reads.
from ars.compiler.arrays import KEEPS_STATE, TracedArray, apply, lift, lifted, mapped, varies
from ars.compiler.tracer import TraceError

DRAWS = "draws from a generator that is not traced. Use self.random.normal or self.random.uniform"
_READS_CLOCK = "reads the clock. Keep the time in the state"
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
_CONTAINERS = (list, tuple, deque, set)
_DEEPEST = 5


class _Numpy:
    """One of NumPy's modules or functions."""

    def __init__(self, original: Any) -> None:
        self._original = original

    def __getattr__(self, name: str) -> Any:
        if isinstance(self._original, np.ufunc) and callable(method := getattr(self._original, name)):
            return partial(apply, method)
        return stand_in(getattr(self._original, name))

    def __call__(self, *args: Any, **options: Any) -> Any:
        return apply(self._original, *args, **options)

    def __eq__(self, other: object) -> bool:
        return self._original is (other._original if isinstance(other, _Numpy) else other)

    def __hash__(self) -> int:
        return hash(self._original)


class _ScalarType:
    """Such as `np.float32`. NumPy takes anything with a `dtype` for that dtype."""

    def __init__(self, kind: type) -> None:
        self.dtype = np.dtype(kind)

    def __call__(self, value: Any = 0) -> Any:
        return lift(value).astype(self.dtype) if varies(value) else lifted(self.dtype.type(value))

    def __instancecheck__(self, value: Any) -> bool:
        return isinstance(value, self.dtype.type)


class _Joiner:
    """`np.r_` or `np.c_`."""

    def __init__(self, original: Any) -> None:
        self._original, self._join = original, np.hstack if original is np.r_ else np.column_stack

    def __getitem__(self, parts: Any) -> Any:
        parts = parts if isinstance(parts, tuple) else (parts,)
        return apply(self._join, parts) if varies(parts) else lifted(self._original[mapped(TracedArray.plain, parts)])


class _Refused:
    def __init__(self, refusal: str) -> None:
        self._refusal = refusal

    def __call__(self, *args: Any, **options: Any) -> Any:
        raise TraceError(self._refusal)

    __getattr__ = __iter__ = __next__ = __call__


def is_numpy(value: Any) -> bool:
    return value is np or type(value) in (np.ufunc, _Numpy)


def stand_in(value: Any, depth: int = 0) -> Any:
    """What can change is copied, so that a trace leaves nothing behind in the user's objects."""
    if isinstance(value, ModuleType):
        home = value.__name__
    else:
        home = getattr(value, "__module__", None) or "" if callable(value) else ""
    if (
        home.startswith("numpy.random")
        or home == "random"
        or isinstance(getattr(value, "__self__", value), _GENERATORS)
    ):
        return _Refused(DRAWS)
    if value is time or home == "time":
        return _Refused(_READS_CLOCK)
    if isinstance(value, Iterator):
        return _Refused(KEEPS_STATE)
    if value is np.r_ or value is np.c_:
        return _Joiner(value)
    if isinstance(value, type):
        is_number = value in np.sctypeDict.values() and np.dtype(value).kind in "biuf"
        return _ScalarType(value) if is_number else value
    if isinstance(value, np.ufunc) or home.partition(".")[0] == "numpy":
        return _Numpy(value)
    if isinstance(value, np.ndarray) and isinstance(array := lifted(value), TracedArray):
        array.items.flags.writeable = False
        return array
    if isinstance(value, ModuleType) or callable(value):
        return value
    if depth < _DEEPEST and (holder := _with_stand_ins(value, partial(stand_in, depth=depth + 1))) is not None:
        return holder
    try:
        return copy.deepcopy(value)
    except Exception:  # Such as a lock.
        return value


def _with_stand_ins(value: Any, replace: Callable[[Any], Any]) -> Any:
    """A copy of one of the usual holders of parameters, or None for anything else."""
    if type(value) is dict:
        return {key: replace(part) for key, part in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(replace, value))
    if (is_dataclass(value) or isinstance(value, SimpleNamespace)) and hasattr(value, "__dict__"):
        vars(holder := copy.copy(value)).update(_with_stand_ins(vars(value), replace))
        return holder
    return None


def fingerprint(value: Any, depth: int = 0) -> Any:
    """Something that compares equal for as long as `value` and what it holds stay as they are."""
    if isinstance(value, np.ndarray):
        return value.tobytes()
    if isinstance(value, int | float | str | np.generic):
        return repr(value)
    if isinstance(value, np.random.Generator):
        return repr(value.bit_generator.state)
    if depth < _DEEPEST and not isinstance(value, ModuleType | type | TracedArray | _Refused | _Numpy):
        parts = value if isinstance(value, (dict, *_CONTAINERS)) else getattr(value, "__dict__", None)
        if parts is not None:
            # Not a dict's items, which are new tuples each time.
            flat = [*parts, *parts.values()] if isinstance(parts, dict) else parts
            return [fingerprint(part, depth + 1) for part in flat]
    return id(value)
