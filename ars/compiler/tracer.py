"""Traced values: arithmetic on them is recorded as IR, and Python numbers are constants.

Zeros and ones fold away and equal expressions are shared, which makes a planar robot planar and a sparse matrix
sparse. The tracer also chooses every fused multiply-add, so that the bits do not depend on the CPU.
"""

from __future__ import annotations

import contextlib
import contextvars
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar, Union, final, overload

import numpy as np

from ars.compiler.ir import REALS, Block, Node, Program, Storage, Type
from ars.compiler.liveness import remove_dead_code

if TYPE_CHECKING:
    from typing_extensions import TypeIs

Scalar: TypeAlias = Union["Value", float]  # What is not traced is a constant, and may also be an int or a bool.
Mask: TypeAlias = Union["Value", bool]

_NUMBERS = (float, int, np.floating, np.integer, np.bool_)


class TraceError(TypeError):
    """The code asked something of a traced value that only a running program could answer."""


class Trace:
    """A program while it is being recorded."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.block: Block | None = None
        self.enclosing: list[Block] = []  # The blocks that are open, ending with `block`.
        self.count = 0
        self.first_in_run = 0  # Nodes from here on follow one another without a branch.
        self.known: dict[tuple[Any, ...], Value] = {}  # The expressions in scope.
        self.constants: dict[tuple[Type, str], Value] = {}
        self.in_memory: dict[Storage, dict[tuple[int, int], Scalar]] = {}  # What a load would give.

    def append(self, op: str, type: Type, args: tuple[Value, ...], detail: Any = None) -> Value:
        assert self.block is not None, "traced code belongs in a procedure"
        self.count += 1
        node = Value(self.count, op, type, args, detail)
        self.block.append(node)
        return node

    @contextlib.contextmanager
    def inside(self, block: Block) -> Iterator[None]:
        outer, expressions = self.block, len(self.known)
        self.block = block
        self.enclosing.append(block)
        self.branch()
        try:
            yield
        finally:
            self.forget(expressions)
            self.block = outer
            self.enclosing.pop()

    def forget(self, expressions: int) -> None:
        """Keep only this many of the expressions in scope."""
        while len(self.known) > expressions:
            self.known.popitem()
        self.branch()

    def branch(self) -> None:
        self.in_memory.clear()
        self.first_in_run = self.count + 1


_current: contextvars.ContextVar[Trace] = contextvars.ContextVar("trace")
current_trace = _current.get


def current_block() -> Block | None:
    trace = _current.get(None)
    return trace.block if trace else None


def in_scope(block: Block | None) -> bool:
    """Whether the values that were traced in this block can still be used."""
    return block is None or any(block is other for other in current_trace().enclosing)


@contextlib.contextmanager
def tracing(program: Program) -> Iterator[Program]:
    """Arrays and procedures that are made in here belong to `program`."""
    token = _current.set(Trace(program))
    try:
        yield program
    finally:
        _current.reset(token)
    remove_dead_code(program)


_Result = TypeVar("_Result")


def _binary(function: Callable[[Any, Any], _Result], swapped: bool = False) -> Callable[[Value, Scalar], _Result]:
    def method(self: Value, other: Any) -> Any:
        if type(other) is not Value:
            if not isinstance(other, _NUMBERS):
                return NotImplemented  # An array then applies the operation to each of its items.
            if isinstance(other, np.generic):
                other = other.item()
        return function(other, self) if swapped else function(self, other)

    return method


def is_traced(value: object) -> TypeIs[Value]:
    return type(value) is Value


def is_zero(value: Scalar) -> bool:
    """Whether it is known to be zero before the program runs."""
    return type(value) is not Value and value == 0


def as_node(value: Scalar, kind: Type) -> Value:
    """`value` as an operand of this type."""
    if type(value) is Value:
        return cast(value, kind)
    trace = current_trace()
    plain = float(value) if kind in REALS else int(value)
    if kind is Type.SINGLE:
        with np.errstate(over="ignore"):
            plain = float(np.float32(plain))
    if (node := trace.constants.get(key := (kind, repr(plain)))) is None:
        trace.count += 1
        node = trace.constants[key] = Value(trace.count, "const", kind, (), plain)
    return node


def operation(op: str, operands: Type, *values: Scalar, result: Type | None = None) -> Value:
    """The node for a pure operation on values of one type. It is recorded only if no equal one is in scope."""
    return _shared(op, result or operands, tuple([as_node(value, operands) for value in values]))


def _shared(op: str, kind: Type, args: tuple[Value, ...]) -> Value:
    trace = current_trace()
    key = (op, kind, *[arg.id for arg in args])
    if (node := trace.known.get(key)) is None:
        node = trace.known[key] = trace.append(op, kind, args)
    return node


def number_type(*values: Scalar) -> Type:
    """The type that arithmetic on these is done in: the widest among them. A mask counts as 0 or 1."""
    types = [value.type for value in values if type(value) is Value]
    if Type.DOUBLE in types:
        return Type.DOUBLE
    if Type.SINGLE in types:
        return Type.SINGLE
    if Type.INDEX in types and not any(isinstance(value, float) for value in values):
        return Type.INDEX
    return current_trace().program.real


@overload
def cast(value: Value, kind: Type) -> Value: ...
@overload
def cast(value: Scalar, kind: Type) -> Scalar: ...
def cast(value: Scalar, kind: Type) -> Scalar:
    if type(value) is not Value or value.type is kind:
        return value
    if value.type in (Type.MASK, Type.FLAG) and kind is not Type.MASK:
        return _shared("select", kind, (value, as_node(1, kind), as_node(0, kind)))
    if value.type is Type.FLAG:
        return cast(value, current_trace().program.real) > 0
    if kind is Type.MASK:
        return value != 0
    if kind not in REALS:
        raise TraceError("a value that differs between lanes cannot be an index")
    if value.op == "cast" and value.args[0].type is Type.SINGLE and kind is Type.SINGLE:
        return value.args[0]
    return _shared("cast", kind, (value,))


def real(value: Scalar) -> Scalar:
    """In the program's own precision."""
    return cast(value, current_trace().program.real) if type(value) is Value else value


def double(value: Scalar) -> Scalar:
    return cast(value, Type.DOUBLE)


def negative(value: Scalar) -> Scalar:
    if type(value) is not Value:
        return -value
    if value.op == "neg":
        return value.args[0]
    kind = number_type(value)
    return operation("sub", kind, 0, value) if kind is Type.INDEX else operation("neg", kind, value)


def _unsigned(value: Scalar) -> tuple[Any, bool]:
    """The value without its minus sign, and whether it had one. Signs are moved outwards, where they cancel."""
    if type(value) is not Value:
        return abs(value), value < 0
    return (value.args[0], True) if value.op == "neg" else (value, False)


def add(a: Scalar, b: Scalar) -> Scalar:
    if type(a) is not Value or (type(b) is Value and b.id < a.id):
        a, b = b, a
    if type(a) is not Value:
        return a + b
    kind = number_type(a, b)
    if is_zero(b):
        return cast(a, kind)
    if kind is Type.INDEX:
        if type(b) is not Value and a.op == "add" and a.args[1].op == "const":
            return add(a.args[0], a.args[1].detail + b)
        return operation("add", kind, a, b)
    (x, x_minus), (y, y_minus) = _unsigned(a), _unsigned(b)
    if x is y and x_minus != y_minus:
        return 0.0
    first = current_trace().first_in_run
    for product, minus, rest in ((y, y_minus, a), (x, x_minus, b)):
        if type(product) is Value and product.op == "mul" and product.type is kind and product.id >= first:
            left, right = product.args
            return operation("fma", kind, negative(left) if minus else left, right, rest)
    if x_minus == y_minus:
        total = operation("add", kind, x, y)
        return negative(total) if x_minus else total
    return operation("sub", kind, y, x) if x_minus else operation("sub", kind, x, y)


def subtract(a: Scalar, b: Scalar) -> Scalar:
    return add(a, negative(b))


def multiply(a: Scalar, b: Scalar) -> Scalar:
    if type(a) is not Value:
        a, b = b, a
    if type(a) is not Value:
        return a * b
    if is_zero(b):
        return 0.0 if a.type is not Type.INDEX else 0
    kind = number_type(a, b)
    if kind is Type.INDEX:
        return a if type(b) is not Value and b == 1 else operation("mul", kind, a, b)
    (x, x_minus), (y, y_minus) = _unsigned(a), _unsigned(b)
    if type(y) is Value:
        product: Scalar = operation("mul", kind, *((x, y) if x.id < y.id else (y, x)))
    else:
        product = cast(x, kind) if y == 1 else operation("mul", kind, x, y)
    return negative(product) if x_minus != y_minus else product


def divide(a: Scalar, b: Scalar) -> Scalar:
    if type(b) is not Value:
        return multiply(a, 1 / b if b else math.copysign(math.inf, b))
    if is_zero(a):
        return 0.0
    kind = number_type(a, b, 1.0)
    return operation("div", kind, a, b)


def fma(a: Scalar, b: Scalar, c: Scalar) -> Scalar:
    """a * b + c with one rounding, whatever else c is made of."""
    if is_zero(a) or is_zero(b) or is_zero(c) or not (is_traced(a) or is_traced(b)):
        return add(multiply(a, b), c)
    return operation("fma", number_type(a, b, c), a, b, c)


def _comparison(op: str) -> Callable[[Scalar, Scalar], Value]:
    def compare(a: Scalar, b: Scalar) -> Value:
        kind = number_type(a, b)
        return operation(op, kind, a, b, result=Type.FLAG if kind is Type.INDEX else Type.MASK)

    return compare


_less, _at_most, _equal = map(_comparison, ("lt", "le", "eq"))


def _logic(op: str) -> Callable[[Value, Scalar], Mask]:
    def combine(a: Value, b: Scalar) -> Mask:
        if type(b) is Value:
            return operation(op, Type.FLAG if a.type is b.type is Type.FLAG else Type.MASK, a, b)
        if op == "xor":
            return invert(a) if b else a
        return a if bool(b) == (op == "and") else bool(b)

    return combine


@overload
def invert(condition: Value) -> Value: ...
@overload
def invert(condition: Scalar) -> Mask: ...
def invert(condition: Scalar) -> Mask:
    """Logical not. Python's `~` would turn a constant True into -2."""
    if type(condition) is not Value:
        return not condition
    if condition.op == "not":
        return condition.args[0]
    return operation("not", Type.FLAG if condition.type is Type.FLAG else Type.MASK, condition)


def where(condition: Scalar, a: Scalar, b: Scalar) -> Scalar:
    """`a` in the lanes where the condition holds and `b` in the others. What is not chosen leaves no trace."""
    if type(condition) is not Value:
        return a if condition else b
    if a is b or (type(a) is not Value and type(b) is not Value and a == b):
        return a
    if _is_truth(a) and _is_truth(b):
        return (condition & a) | (~condition & b)
    if condition.op == "not":
        condition, a, b = condition.args[0], b, a
    if condition.type is Type.FLAG:
        kind = Type.INDEX if isinstance(a, int) and isinstance(b, int) else number_type(a, b)
    else:
        condition, kind = cast(condition, Type.MASK), number_type(a, b, 1.0)
    return _shared("select", kind, (condition, as_node(a, kind), as_node(b, kind)))


def _is_truth(value: Scalar) -> bool:
    return value.type in (Type.MASK, Type.FLAG) if type(value) is Value else isinstance(value, bool | np.bool_)


def absolute(value: Scalar) -> Scalar:
    if type(value) is not Value:
        return abs(value)
    return operation("abs", number_type(value, 1.0), _unsigned(value)[0])


def any_lane(mask: Scalar) -> Scalar:
    """A flag that says whether the mask holds in any lane."""
    if type(mask) is not Value or mask.type is Type.FLAG:
        return mask
    return operation("any", Type.MASK, mask, result=Type.FLAG)


def in_lane(mask: Scalar, lane: Scalar) -> Scalar:
    """A flag that says whether the mask holds in this lane."""
    if type(mask) is not Value:
        return mask
    return _shared("lane", Type.FLAG, (as_node(mask, Type.MASK), as_node(lane, Type.INDEX)))


@final
class Value(Node):
    """A number, a mask, an index or a flag that is known only when the program runs."""

    __slots__ = ()
    args: Sequence[Value]
    __hash__ = Node.__hash__

    __add__ = __radd__ = _binary(add)
    __sub__, __rsub__ = _binary(subtract), _binary(subtract, swapped=True)
    __mul__ = __rmul__ = _binary(multiply)
    __truediv__, __rtruediv__ = _binary(divide), _binary(divide, swapped=True)
    __lt__, __gt__ = _binary(_less), _binary(_less, swapped=True)
    __le__, __ge__ = _binary(_at_most), _binary(_at_most, swapped=True)
    __eq__: Any = _binary(_equal)
    __ne__: Any = _binary(lambda a, b: invert(operator.eq(a, b)))
    __and__ = __rand__ = _binary(_logic("and"))
    __or__ = __ror__ = _binary(_logic("or"))
    __xor__ = __rxor__ = _binary(_logic("xor"))
    __neg__, __abs__, __invert__ = negative, absolute, invert

    def __pos__(self) -> Value:
        return self

    def __bool__(self) -> bool:
        raise TraceError("a traced value has no single truth, since it differs between episodes")

    def __float__(self) -> float:
        raise TraceError("a traced value is not one number, since it differs between episodes")

    def __repr__(self) -> str:
        return f"<traced {self.type.value} {self.op}>"
