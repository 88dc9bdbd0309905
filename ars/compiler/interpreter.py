"""The IR's meaning, in NumPy. Compiled code gives the same bits, so this serves for tests and debugging."""

from __future__ import annotations

import ctypes
import ctypes.util
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from ars.compiler import foreign, streams
from ars.compiler.ir import Block, Node, Procedure, Type
from ars.compiler.machine import Machine


@cache
def _c_fma(dtype: np.dtype[Any]) -> Any:
    """NumPy has no fused multiply-add, and C's is exact everywhere."""
    name, number = ("fmaf", ctypes.c_float) if dtype == np.float32 else ("fma", ctypes.c_double)
    function = ctypes.CFUNCTYPE(number, number, number, number)((name, ctypes.CDLL(ctypes.util.find_library("m"))))
    return np.frompyfunc(function, 3, 1)


def _pow2(exponent: Any) -> Any:
    """2 to a whole power within the normal range. Adding the constant leaves the biased exponent in the low bits."""
    info = np.finfo(exponent.dtype)
    biased = exponent + exponent.dtype.type(2**info.nmant + info.maxexp - 1)
    return (biased.view(f"u{exponent.itemsize}") << info.nmant).view(exponent.dtype)


def _exponent(x: Any) -> Any:
    """The floor of log2 of a positive normal number."""
    info = np.finfo(x.dtype)
    return (x.view(f"u{x.itemsize}") >> info.nmant).astype(x.dtype) - (info.maxexp - 1)


_PURE: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "fma": lambda a, b, c: _c_fma(a.dtype)(a, b, c).astype(a.dtype),
    "neg": np.negative,
    "abs": np.abs,
    "sqrt": np.sqrt,
    "floor": np.floor,
    "rint": np.rint,
    "pow2": _pow2,
    "exponent": _exponent,
    "lt": np.less,
    "le": np.less_equal,
    "eq": np.equal,
    "and": np.logical_and,
    "or": np.logical_or,
    "xor": np.logical_xor,
    "not": np.logical_not,
    "select": np.where,
    "any": np.any,
    "lane": lambda mask, lane: mask[lane],
}


class ReferenceMachine(Machine):
    def run(self, procedure: Procedure) -> None:
        with np.errstate(all="ignore"):
            self._execute(procedure.body, {})

    def _execute(self, block: Block, values: dict[int, Any]) -> bool:
        """False if the block is a loop's test, and fails."""
        for node in block:
            args = [self._typed(arg.detail, arg.type) if arg.op == "const" else values[arg.id] for arg in node.args]
            if node.op in _PURE:
                values[node.id] = _PURE[node.op](*args)
            elif node.op == "cast":
                values[node.id] = self._typed(args[0], node.type)
            elif node.op == "load":
                items, index = self._locate(node, args[0])
                values[node.id] = self._typed(items[index] < 0 if node.type is Type.MASK else items[index], node.type)
            elif node.op == "gather":
                values[node.id] = self._gather(node, args[0])
            elif node.op == "draw":
                values[node.id] = self._typed(self._draw(node, *args), node.type)
            elif node.op == "foreign":
                values[node.id] = self._typed(foreign.interpreted(node, *args), node.type)
            elif node.op == "store":
                self._store(node, *args)
            elif node.op == "if":
                self._execute(node.blocks[0 if args[0] else 1], values)
            elif node.op == "loop":
                for values[node.id] in range(int(args[0])):
                    if not self._execute(node.blocks[0], values):
                        break
                    self._execute(node.blocks[1], values)
            elif node.op == "while":
                return bool(args[0])
            else:
                self._execute(node.detail.body, {})
        return True

    def _typed(self, value: Any, kind: Type) -> Any:
        dtype = np.dtype(bool) if kind in (Type.MASK, Type.FLAG) else self.program.dtype(kind)
        return dtype.type(value) if kind in (Type.INDEX, Type.FLAG) else np.full(self.program.width, value, dtype)

    def _locate(self, node: Node, base: int) -> tuple[Any, int]:
        array, offset = node.detail
        items, index = self._view(array), int(base) + offset
        if not 0 <= index < len(items):
            raise IndexError(f"item {index} of an array of {len(items)}")
        return items, index

    def _gather(self, node: Node, positions: Any) -> Any:
        items = self._view(node.detail[0])
        rows = np.minimum(np.where(positions > 0, positions, 0), len(items) - 1).astype(int)
        return items[rows] if items.ndim == 1 else items[rows, np.arange(self.program.width)]

    def _draw(self, node: Node, lane: int, *parameters: Any) -> float:
        array, name = node.detail
        state = self._view(array).reshape(self.program.width, -1)[lane]
        return streams.function(name)(state.ctypes.data, *(values[lane] for values in parameters))

    def _store(self, node: Node, base: int, value: Any, lane: int | None = None) -> None:
        items, index = self._locate(node, base)
        if node.args[1].type is Type.MASK:
            value = -value.astype(items.dtype)
        if lane is None:
            items[index] = value
        elif node.detail[0].uniform:
            items[index] = value[lane]
        else:
            items[index, lane] = value[lane]
