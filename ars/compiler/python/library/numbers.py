"""Conversions of numbers, and the math module, with the exceptions that Python raises."""

from __future__ import annotations

import ast
import math
import operator
import sys
from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np

from ars.compiler import functions as fn
from ars.compiler.python.arrays import ufuncs
from ars.compiler.python.arrays.array import Number, TracedArray, lift, number, sample, varies
from ars.compiler.python.arrays.items import converted
from ars.compiler.python.classes import special_method
from ars.compiler.python.heap import Item
from ars.compiler.python.library.builtins import by_case
from ars.compiler.python.library.registry import primitive, stands_for, written_for
from ars.compiler.python.natives import as_number, call_pure, has_traced, natively, plainly, traced
from ars.compiler.python.operators import BINARY, binary
from ars.compiler.python.paths import run
from ars.compiler.python.values import Selection, for_reading, item_of, kind_of
from ars.compiler.tracer import fma, invert, operation, where

_FLOAT, _INTEGER = np.dtype(float), np.dtype(int)
# These cannot raise for a finite argument.
_SAFE = {"sin": np.sin, "cos": np.cos, "tan": np.tan, "tanh": np.tanh, "atan": np.arctan, "atan2": np.arctan2}
_SAFE |= {"fabs": np.fabs, "copysign": np.copysign, "degrees": np.degrees, "radians": np.radians, "asinh": np.arcsinh}
_SAFE |= {"isnan": np.isnan, "isinf": np.isinf, "isfinite": np.isfinite, "cbrt": np.cbrt}
_WITH_A_DOMAIN: dict[str, Any] = {"sqrt": np.sqrt, "log": np.log, "log2": np.log2, "log10": np.log10, "log1p": np.log1p}
_WITH_A_DOMAIN |= {"asin": np.arcsin, "acos": np.arccos, "acosh": np.arccosh, "atanh": np.arctanh, "fmod": np.fmod}
_OVERFLOWING = {"exp": np.exp, "expm1": np.expm1, "exp2": np.exp2, "sinh": np.sinh, "cosh": np.cosh, "pow": np.power}


def _convert(kind: Any, name: str, value: Any = 0, *more: Any) -> Any:
    def one(value: Any) -> Any:
        if method := special_method(value, name):
            return run().call(method, value)
        if type(value) is Selection:
            return _convert(kind, name, value.by_count())
        if not isinstance(value := for_reading(value), TracedArray):
            return natively(kind, value, *more)
        result = type(natively(kind, sample(value)))  # NumPy says whether an array may be converted.
        value = as_number(value)
        if type(value) is not Number:
            return kind(value)
        if result is int and value.dtype.kind == "f":
            run().raise_if(value.item != value.item, ValueError("cannot convert NaN to an integer"))
        if result is int and value.dtype.kind != "f":
            return number(converted(None, _INTEGER, value.item), int)
        return number(converted(value.dtype, np.dtype(result), value.item), result)

    return by_case(one)(for_reading(value))


def _numpy_scalar(kind: type, value: Any = 0) -> Any:
    def one(plain: tuple[Any]) -> Any:
        if not has_traced(plain):
            return natively(kind, *plain)
        array = lift(plain[0]).astype(kind)
        return as_number(array) if not array.shape else array

    return plainly((value,), one)


def _math(function: Any, ufunc: Any, *args: Any) -> Any:
    def of_floats(plain: tuple[Any, ...]) -> Any:
        if not has_traced(plain):
            return natively(function, *plain)
        items, paths = list(map(item_of, plain)), run()
        is_test = function.__name__.startswith("is")
        result = ufuncs.on_items(ufunc, _FLOAT, np.dtype(bool) if is_test else _FLOAT, *items)
        if function.__name__ not in _SAFE:
            given: Item = True
            for item in items:
                given = given & (abs(item) < math.inf)
            infinite, domain = given & (abs(result) == math.inf), ValueError("math domain error")
            is_pole = items[0] == 0 if function is math.pow else function.__name__ in _WITH_A_DOMAIN
            paths.raise_if(
                (infinite & is_pole) | ((result != result) & (items[0] == items[0]) & (items[-1] == items[-1])), domain
            )
            paths.raise_if(infinite & invert(is_pole), OverflowError("math range error"))
        return number(result, bool if is_test else float)

    return plainly(tuple(run().call(float, arg) for arg in args), of_floats)


def _whole(function: Any, ufunc: Any, value: Any) -> Any:
    def one(case: Any) -> Any:
        if not varies(case):
            return call_pure(function, case)
        case = as_number(case)
        return run().call(int, traced(ufunc, case) if case.dtype.kind == "f" else case)

    return by_case(one)(for_reading(value))


@stands_for(round)
@by_case
def _round(value: Any, digits: Any = None) -> Any:
    if digits is None or not varies(value):
        return _whole(round, np.rint, value) if digits is None else call_pure(round, value, digits)
    if kind_of(value) is not float:
        rounded = traced(np.round, value, digits)
        return number(item_of(rounded), value.kind)
    # Python rounds the exact product, where NumPy rounds one that is rounded already.
    scale = 10.0 ** abs(digits)
    if digits < 0:
        return number(ufuncs.multiply(fn.rint(ufuncs.divide(value.item, scale)), scale), float)
    scaled = ufuncs.multiply(value.item, scale)
    lost, below = fma(value.item, scale, -scaled), fn.floor(scaled)
    tie = (ufuncs.subtract(scaled, below) == 0.5) & (lost != 0)
    whole = where(tie, where(lost > 0, below + 1, below), fn.rint(scaled))
    return number(ufuncs.divide(whole, scale), float)


@primitive
def bit_length(value: Any) -> Any:
    size = abs(item_of(value))
    return number(where(size > 0, operation("exponent", size.type, size) + 1, 0.0), int)


@written_for(math.log)
def _logarithm(x: float, base: float | None = None) -> float:
    return _natural_log(x) if base is None else _natural_log(x) / _natural_log(base)


@primitive
def _natural_log(x: Any) -> Any:
    return _math(math.log, np.log, x)


@written_for(math.hypot)
def _hypot(*coordinates: float) -> float:
    return math.sqrt(sum(float(x) * float(x) for x in coordinates))


@written_for(math.dist)
def _distance(p: Iterable[float], q: Iterable[float]) -> float:
    return math.hypot(*[float(a) - float(b) for a, b in zip(p, q, strict=True)])


@written_for(math.isclose)
def _is_close(a: float, b: float, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> bool:
    a, b = float(a), float(b)
    return a == b or (
        math.isfinite(a) and math.isfinite(b) and abs(a - b) <= max(rel_tol * max(abs(a), abs(b)), abs_tol)
    )


@written_for(math.fsum)
def _sum_of_floats(values: Iterable[float]) -> float:
    total = lost = 0.0
    for value in map(float, values):
        added = total + value
        lost += (total - added) + value if abs(total) >= abs(value) else (value - added) + total
        total = added
    return total + lost if math.isfinite(total) else total


@written_for(math.prod)
def _product(values: Iterable[Any], start: Any = 1) -> Any:
    for value in values:
        start = start * value
    return start


@written_for(sum)
def _sum(values: Iterable[Any], start: Any = 0) -> Any:
    lost = 0.0
    for value in values:
        added = start + value
        if _COMPENSATES and type(value) is float and type(start) is float:
            lost += (start - added) + value if abs(start) >= abs(value) else (value - added) + start
        start = added
    return start + lost if _COMPENSATES and type(start) is float and math.isfinite(lost) else start


@written_for(math.remainder)
def _remainder(x: float, y: float) -> float:
    return float(x) - float(y) * round(float(x) / float(y))


@written_for(divmod)
def _divmod(a: Any, b: Any) -> tuple[Any, Any]:
    return a // b, a % b


_COMPENSATES = sys.version_info >= (3, 12)  # Since then, `sum` keeps track of what adding floats loses.
stands_for(pow)(partial(binary, BINARY[ast.Pow]))
stands_for(float)(partial(_convert, float, "float"))
stands_for(int)(partial(_convert, int, "int"))
stands_for(operator.index)(partial(_convert, operator.index, "index"))
for _code in "?bBhHiIlLqQfd":
    stands_for(np.dtype(_code).type)(partial(_numpy_scalar, np.dtype(_code).type))
for _name, _ufunc in (_SAFE | _WITH_A_DOMAIN | _OVERFLOWING).items():
    if _name != "log" and hasattr(math, _name):
        stands_for(getattr(math, _name))(partial(_math, getattr(math, _name), _ufunc))
for _function, _ufunc in (math.floor, np.floor), (math.ceil, np.ceil), (math.trunc, np.trunc):
    stands_for(_function)(partial(_whole, _function, _ufunc))
