"""Python's operators, truth and comparisons."""

from __future__ import annotations

import ast
import enum
import math
import operator
from collections import deque
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ars.compiler.python import selections, sequences
from ars.compiler.python.arrays import ufuncs
from ars.compiler.python.arrays.array import PYTHON_NUMBERS, Number, TracedArray, number, truth_of, view
from ars.compiler.python.arrays.items import check_exact, converted
from ars.compiler.python.classes import special_method
from ars.compiler.python.heap import CONTAINERS, MISSING, Item
from ars.compiler.python.natives import as_number, call_pure, has_traced, is_constant, natively, plainly, traced
from ars.compiler.python.paths import run
from ars.compiler.python.refusals import Refusal
from ars.compiler.python.shapes import is_same, maker_of
from ars.compiler.python.values import (
    ARRAYS,
    Choice,
    Selection,
    Unknown,
    cases,
    class_of,
    for_reading,
    is_array,
    item_of,
    kind_of,
)
from ars.compiler.tracer import invert, is_traced


class Operator(NamedTuple):
    name: str  # As in its special method.
    ufunc: Any
    reflected: str = ""


BINARY = {
    ast.Add: Operator("add", np.add),
    ast.Sub: Operator("sub", np.subtract),
    ast.Mult: Operator("mul", np.multiply),
    ast.Div: Operator("truediv", np.divide),
    ast.FloorDiv: Operator("floordiv", np.floor_divide),
    ast.Mod: Operator("mod", np.remainder),
    ast.Pow: Operator("pow", np.power),
    ast.MatMult: Operator("matmul", np.matmul),
    ast.BitAnd: Operator("and", np.bitwise_and),
    ast.BitOr: Operator("or", np.bitwise_or),
    ast.BitXor: Operator("xor", np.bitwise_xor),
    ast.LShift: Operator("lshift", np.left_shift),
    ast.RShift: Operator("rshift", np.right_shift),
    ast.Lt: Operator("lt", np.less, "gt"),
    ast.LtE: Operator("le", np.less_equal, "ge"),
    ast.Gt: Operator("gt", np.greater, "lt"),
    ast.GtE: Operator("ge", np.greater_equal, "le"),
    ast.Eq: Operator("eq", np.equal, "eq"),
    ast.NotEq: Operator("ne", np.not_equal, "ne"),
}
UNARY = {
    ast.USub: Operator("neg", np.negative),
    ast.UAdd: Operator("pos", np.positive),
    ast.Invert: Operator("invert", np.invert),
}
ABSOLUTE, EQUAL = Operator("abs", np.absolute), BINARY[ast.Eq]
_BOOL, _INTEGER, _FLOAT = map(np.dtype, PYTHON_NUMBERS)
_SEQUENCES = (list, tuple, deque)
# The operators of containers, by the container's class and the operator's name. `library/` fills this.
ON_CONTAINERS: dict[tuple[type, str], Any] = {}


def truth(value: Any) -> Item:
    if type(value) is Number:
        return truth_of(value.item)
    if type(value) is Choice:
        return item_of(run().each_case(value, lambda case: boolean(truth(case))))
    if type(value) is Unknown:
        return run().unknown_truth(value)
    if type(value) is Selection:
        return truth(value.by_count())
    if is_array(value):
        if value.size != 1:
            run().throw(ValueError("the truth of an array of several items is ambiguous"))
        return truth(as_number(for_reading(value)))
    if method := special_method(value, "bool") or special_method(value, "len"):
        return truth(run().call(method, value))
    return truth(run().call(len, value)) if isinstance(value, CONTAINERS) else natively(bool, value)


def boolean(item: Item) -> Any:
    return number(item, bool)


def is_identical(a: Any, b: Any) -> Any:
    if type(a) is Unknown or type(b) is Unknown:
        return a if type(a) is Unknown else b
    mask: Item = False
    for first_mask, first in cases(a):
        for second_mask, second in cases(b):
            mask = mask | (first_mask & second_mask & _is_identical(first, second))
    return boolean(mask)


def _is_identical(a: Any, b: Any) -> Item:
    if type(a) is Number or type(b) is Number:
        if class_of(a) is not class_of(b):
            return False
        if class_of(a) not in (bool, np.bool_, int):
            raise Refusal("compares numbers with `is`. Use ==")
        return truth(binary(EQUAL, a, b))
    if a is not b and (maker := maker_of(a)) and maker == maker_of(b):
        cells = [[view(side).memory] if is_array(side) else run().cells.get(id(side), {}).values() for side in (a, b)]
        if any(cell in run().copies for own in cells for cell in own):
            raise Refusal("asks whether an object that is replaced during steps `is` another. Compare their contents")
    return a is b or (not is_array(a) and is_same(a, b))


def unary(op: Operator, value: Any) -> Any:
    if type(value) is Selection:
        return selections.item_by_item(partial(unary, op), value)
    if type(value := for_reading(value)) is Choice:
        return run().each_case(value, partial(unary, op))
    if type(value) is Unknown:
        return value
    if type(value) is Number and value.kind in PYTHON_NUMBERS:
        kind = float if value.kind is float else int
        return number(
            ufuncs.on_items(op.ufunc, *[np.dtype(kind)] * 2, converted(None, np.dtype(kind), value.item)), kind
        )
    if isinstance(value, TracedArray):
        return traced(op.ufunc, value)
    if method := special_method(value, op.name):
        return run().call(method, value)
    return call_pure(getattr(operator, f"__{op.name}__"), value)


def binary(op: Operator, a: Any, b: Any) -> Any:
    is_picked = Selection in (type(a), type(b)) and op.name != "matmul"
    if is_picked and Choice in (type(a), type(b)):
        return run().each_case(a, lambda first: run().each_case(b, partial(binary, op, first)))
    if is_picked and (result := selections.item_by_item(partial(binary, op), a, b)) is not MISSING:
        return result
    a, b = for_reading(a), for_reading(b)
    if type(a) is Unknown or type(b) is Unknown:
        return a if type(a) is Unknown else b
    if type(a) is Choice:
        return run().each_case(a, lambda case: binary(op, case, b))
    if type(b) is Choice:
        return run().each_case(b, partial(binary, op, a))
    plain = getattr(operator, f"__{op.name}__")
    if type(a) is Number or type(b) is Number:
        a, b = (int(side) if isinstance(side, int) and isinstance(side, enum.Enum) else side for side in (a, b))
    first, second = kind_of(a), kind_of(b)
    if first and second:
        if type(a) is not Number and type(b) is not Number:
            return natively(plain, a, b)
        is_python = first in PYTHON_NUMBERS and second in PYTHON_NUMBERS
        return _on_python_numbers(op, a, b) if is_python else traced(op.ufunc, a, b)
    for owner, other, name in (a, b, op.name), (b, a, op.reflected or f"r{op.name}"):
        if (method := special_method(owner, name)) and (
            result := run().call(method, owner, other)
        ) is not NotImplemented:
            return result
    if op.name == "ne" and (special_method(a, "eq") or special_method(b, "eq")):
        return boolean(invert(truth(binary(EQUAL, a, b))))
    is_repeat = op.name == "mul" and class_of(a if first else b) is int and isinstance(b if first else a, _SEQUENCES)
    is_numeric = all(isinstance(side, (*ARRAYS, *_SEQUENCES, *PYTHON_NUMBERS, np.number, np.bool_)) for side in (a, b))
    if is_numeric and not is_repeat and (is_array(a) or is_array(b) or (first or second or int) not in PYTHON_NUMBERS):
        return plainly((a, b), lambda pair: traced(op.ufunc, *pair) if has_traced(pair) else natively(plain, *pair))
    return _on_objects(op, a, b)


def _on_objects(op: Operator, a: Any, b: Any) -> Any:
    if op.name == "mul" and kind_of(a):
        a, b = b, a
    kinds = [next((kind for kind in (tuple, *CONTAINERS) if isinstance(side, kind)), None) for side in (a, b)]
    if kinds[0] and (kinds[0] is kinds[1] or op.name == "mul"):
        if op.name == "ne":
            return boolean(invert(truth(binary(EQUAL, a, b))))
        if function := ON_CONTAINERS.get((kinds[0], op.name)):
            return run().call(function, a, b)
    if op.name in ("eq", "ne") and not all(is_constant(side) or isinstance(side, np.ndarray) for side in (a, b)):
        if is_array(a) or is_array(b):
            return np.full((a if is_array(a) else b).shape, op.name == "ne")
        return (a is b) == (op.name == "eq")
    if isinstance(a, str) and op.name == "mod":
        return call_pure(operator.mod, a, b)
    if type(a) is Number or type(b) is Number:
        other = b if type(a) is Number else a
        if type(other) is int:  # It is beyond 2**53.
            if not op.reflected:
                check_exact(other)
            return (
                binary(op, *(float(side) if side is other else side for side in (a, b)))
                if op.reflected
                else _on_python_numbers(op, a, b)
            )
        if other is None or (isinstance(other, (str, *_SEQUENCES, dict)) and op.name != "mul"):
            run().throw(TypeError(f"{op.name} is not defined for {class_of(a).__name__} and {class_of(b).__name__}"))
    return call_pure(getattr(operator, f"__{op.name}__"), a, b)


def _on_python_numbers(op: Operator, a: Any, b: Any) -> Any:
    kinds, paths = {class_of(a), class_of(b)}, run()
    common = _FLOAT if float in kinds or op.name == "truediv" else _INTEGER
    if kinds == {bool} and op.ufunc in ufuncs.LOGIC:
        common = _BOOL
    if op.name == "pow" and type(b) is not Number and b < 0:
        common = _FLOAT
    if op.name == "matmul" or (common == _FLOAT and op.name in ("and", "or", "xor", "lshift", "rshift")):
        paths.throw(TypeError(f"{op.name} is not defined for these numbers"))
    x, y = (
        converted(np.dtype(class_of(side)), common, item_of(side)) if type(side) is Number else side for side in (a, b)
    )
    if op.name in ("truediv", "floordiv", "mod"):
        paths.raise_if(y == 0, ZeroDivisionError("division by zero"))
    result = _BOOL if op.reflected else common
    if op.name == "pow" and common == _FLOAT:
        paths.raise_if((x == 0) & (y < 0), ZeroDivisionError("0.0 cannot be raised to a negative power"))
        paths.refuse_if((x < 0) & (y != ufuncs.UFUNCS[np.floor](y)), "makes a complex number. Keep the base positive")
    item = ufuncs.on_items(op.ufunc, common, result, x, y)
    if op.name == "pow" and common == _FLOAT:
        paths.raise_if((abs(item) == math.inf) & (abs(x) < math.inf) & (abs(y) < math.inf), OverflowError("too large"))
    return number(item, {_BOOL: bool, _INTEGER: int, _FLOAT: float}[result])


def in_place(op: Operator, a: Any, b: Any) -> Any:
    """The value of `a` after `a += b`."""
    if any(type(case) is Selection for _, case in cases(a)):
        raise Refusal(selections.CHANGES_A_SELECTION)
    if type(a) is Choice and any(maker_of(case) for _, case in a.cases):
        return run().each_case(a, lambda case: in_place(op, case, b))
    if is_array(a):
        if type(result := binary(op, a, b)) is not Unknown:
            run().each_case(result, partial(_check_cast, a))
        run().call(operator.setitem, a, ..., result)
        return a
    if method := special_method(a, f"i{op.name}"):
        return run().call(method, a, b)
    if isinstance(a, list | deque) and op.name == "add":
        run().call(list.extend, a, b)
    elif isinstance(a, CONTAINERS):
        sequences.fill(a, sequences.contents_of(binary(op, a, b)))
    else:
        return binary(op, a, b)
    return a


def _check_cast(array: Any, result: Any) -> None:
    if not np.can_cast(result.dtype, array.dtype, "same_kind"):
        run().throw(TypeError(f"cannot cast {result.dtype} to {array.dtype} in place"))


def is_present(value: Any) -> Item:
    """The mask of the lanes in which a name or a key has a value."""
    if type(value) is Unknown:
        return True
    absent = [mask for mask, case in cases(value) if case is MISSING]
    return invert(absent[0]) if absent else True


def if_present(value: Any, otherwise: Any) -> Any:
    """The value, or where it is missing, what `otherwise` gives."""
    if not is_traced(present := is_present(value)):
        return value if present else otherwise()
    others = tuple(pair for pair in value.cases if pair[1] is not MISSING)
    return run().branch(present, lambda: Choice(others) if len(others) > 1 else others[0][1], otherwise)
