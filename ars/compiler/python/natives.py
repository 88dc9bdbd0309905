"""Calls of code that has no effects and is not interpreted: run as it is on constants, or traced by `arrays/`."""

from __future__ import annotations

import enum
import re
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial, reduce
from pathlib import PurePath
from types import ModuleType, UnionType
from typing import Any

import numpy as np

from ars.compiler.python.arrays import linalg, routines, statistics  # noqa: F401  They fill the table that `apply` reads.
from ars.compiler.python.arrays.array import Number, TracedArray, apply, number, varies
from ars.compiler.python.arrays.items import converted, select
from ars.compiler.python.heap import CONTAINERS, MISSING
from ars.compiler.python.paths import Gone, run
from ars.compiler.python.refusals import Refusal, TooLong
from ars.compiler.python.sequences import contents_of, with_items
from ars.compiler.python.values import (
    Choice,
    ListTail,
    Selection,
    Unknown,
    class_of,
    for_reading,
    item_of,
    kind_of,
    merge,
)

# Functions of these packages give results that depend on their arguments alone, and change nothing.
_PURE_HOMES = (
    *("math", "cmath", "operator", "_operator", "numpy", "pandas", "re", "string", "statistics", "fractions", "typing"),
    *("scipy.special", "scipy.linalg", "scipy.interpolate", "scipy.spatial", "scipy.signal", "scipy.constants"),
    *("bisect", "_bisect", "posixpath", "packaging"),
)
_IMPURE_HOMES = ("numpy.random", "numpy.lib._npyio", "numpy.lib.npyio", "pandas.io")
CONSTANTS = (
    *(str, bytes, int, float, complex, range, frozenset, type(None), type(...), type, enum.Enum, PurePath, re.Pattern),
    *(np.generic, np.dtype, ModuleType, BaseException, UnionType),
)


def is_pure_home(home: Any) -> bool:
    def within(packages: tuple[str, ...]) -> bool:
        return isinstance(home, str) and f"{home}.".startswith(tuple(f"{package}." for package in packages))

    return within(_PURE_HOMES) and not within(_IMPURE_HOMES)


def is_constant(value: Any) -> bool:
    """Whether it never changes, as far as compiled code is concerned."""
    if isinstance(value, np.ndarray):
        return False
    is_enum = hasattr(type(value), "__members__")  # Be it a C library's.
    return isinstance(value, CONSTANTS) or is_enum or is_pure_home(type(value).__module__)


class _NotPlain(Exception):
    """Carries the value that is in the way."""


def plainly(values: Any, function: Callable[[Any], Any]) -> Any:
    """`function` of a tuple of values with plain copies of their containers, for each case of the choices in them."""

    def attempt(chosen: dict[int, Any]) -> Any:
        try:
            plain = _plain(values, chosen, is_argument=True)
        except _NotPlain as stop:
            value, *kept = stop.args
        else:
            return function(plain)
        if type(value) is Unknown:
            return value
        key = id(kept[0] if kept else value)
        if type(value) is ListTail:
            return with_items(value, lambda items: attempt(chosen | {key: items}))
        return run().each_case(value, lambda case: attempt(chosen | {key: case}))

    return attempt({})


def _plain(value: Any, chosen: dict[int, Any], is_argument: bool = False) -> Any:
    if id(value) in chosen and type(value) in (Choice, Selection):
        return _plain(chosen[id(value)], chosen)
    if type(read := for_reading(value)) in (Choice, Unknown):
        raise _NotPlain(read, value)
    if isinstance(read, TracedArray | np.ndarray) or is_constant(read):
        return read
    if isinstance(read, slice):
        return slice(*(_plain(end, chosen) for end in (read.start, read.stop, read.step)))
    if not isinstance(read, (tuple, *CONTAINERS)):
        raise Refusal(f"hands a {type(read).__name__} to code that is not compiled. Give it numbers and arrays")
    if type(contents := contents_of(read)) is Unknown or (type(contents) is ListTail and id(contents) not in chosen):
        raise _NotPlain(contents)
    if isinstance(contents, dict):
        pairs = ((key, _plain(part, chosen)) for key, part in contents.items() if part is not MISSING)
        return {key: part for key, part in pairs if part is not MISSING}
    items = chosen[id(contents)] if type(contents) is ListTail else contents
    if not is_argument:
        items = _with_one_dtype(items, read, chosen)
    kind = list if isinstance(read, list | deque) else set if isinstance(read, set) else tuple
    return kind(_plain(item, chosen) for item in items)


def _with_one_dtype(items: tuple[Any, ...], holder: Any, chosen: dict[int, Any]) -> Any:
    """Numbers of several classes make one array, so only its dtype need be a choice, and not each of theirs."""
    mixed = [type(item) is Choice and all(kind_of(case) for _, case in item.cases) for item in items]
    if not any(mixed):
        return items
    if id(holder) not in chosen:
        dtype: Any = reduce(np.promote_types, filter(None, map(kind_of, items)), np.dtype(bool))
        for item in (item for item, is_mixed in zip(items, mixed, strict=True) if is_mixed):
            dtype = run().each_case(dtype, partial(_promoted, item))
        if type(dtype) is Choice:
            raise _NotPlain(dtype, holder)
        chosen[id(holder)] = dtype
    return [as_one(item, chosen[id(holder)]) if is_mixed else item for item, is_mixed in zip(items, mixed, strict=True)]


def _promoted(choice: Choice, dtype: np.dtype[Any]) -> Any:
    (_, result), *others = ((mask, np.promote_types(dtype, class_of(case))) for mask, case in choice.cases)
    for mask, other in others:
        result = merge(mask, other, result)
    return result


def as_one(choice: Choice, dtype: np.dtype[Any]) -> Any:
    """A choice of numbers, as one of this dtype."""
    items = [(mask, converted(None, dtype, item_of(case))) for mask, case in choice.cases]
    item = items[0][1]
    for mask, other in items[1:]:
        item = select(dtype, mask, other, item)
    return number(item, dtype.type)


def natively(function: Any, /, *args: Any, **options: Any) -> Any:
    """With plain arguments. What it raises, the interpreted code raises."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            result = function(*args, **options)
            if isinstance(result, Iterator):
                result = tuple(result)
    except (Refusal, Gone):
        raise
    except Exception as error:
        if "read-only" in str(error):
            raise Refusal(f"changes an array through {_name(function)}. Assign to its items instead") from None
        run().throw(error)
    return adopted(result)


def adopted(result: Any) -> Any:
    """Note what a call has made."""
    if isinstance(result, np.ndarray) and result.dtype != object:
        run().memory_of(result, fresh=True)
    elif isinstance(result, (tuple, *CONTAINERS)) and id(result) not in run().cells:
        for part in result.values() if isinstance(result, dict) else result:
            adopted(part)
        return result if isinstance(result, tuple) else run().made(result)
    return result


def _name(function: Any) -> str:
    return getattr(function, "__name__", type(function).__name__)


def has_traced(value: Any) -> bool:
    if isinstance(value, list | tuple | set | dict):
        return any(map(has_traced, value.values() if isinstance(value, dict) else value))
    return isinstance(value, TracedArray) or (isinstance(value, slice) and varies(value))


def call_pure(function: Any, /, *args: Any, **options: Any) -> Any:
    def with_plain(plain: tuple[Any, ...]) -> Any:
        given, named = plain[: len(args)], dict(zip(options, plain[len(args) :], strict=True))
        writes = "out" in named or (isinstance(function, np.ufunc) and len(given) > function.nin)
        if not (writes or has_traced(plain)):
            return natively(function, *given, **named)
        return traced(function, *given, is_vital=writes, **named)

    return plainly((*args, *options.values()), with_plain)


def traced(function: Any, /, *args: Any, is_vital: bool = False, **options: Any) -> Any:
    """Through `arrays/`. What that cannot do gives an unknown, unless the call has an effect."""
    try:
        if not (getattr(function, "__module__", None) or "numpy").startswith("numpy") and varies(
            (args, [*options.values()])
        ):
            raise Refusal(f"calls {_name(function)}, which is not compiled. Write it with NumPy or the math module")
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return adopted(apply(function, *args, **options))
    except (TooLong, Gone):
        raise
    except Refusal as refusal:
        reason = refusal.args[0]
    except Exception as error:
        reason = f"calls {_name(function)} in a way that is not compiled ({error}). Give it the usual arguments"
    if is_vital:
        raise Refusal(reason)
    return run().give_up(reason)


def as_number(value: Any) -> Any:
    """An array of one item as that number."""
    return value if type(value) is Number or kind_of(value) else value.reshape(-1)[0]
