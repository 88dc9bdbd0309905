"""Calling a C library from a program, for one lane at a time."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from ars.compiler.ir import REALS, Node, Type
from ars.compiler.memory import Slots
from ars.compiler.tracer import Scalar, as_node, current_trace, is_traced

if TYPE_CHECKING:
    from ars.compiler.machine import Machine


def on_each_machine(prepare: Callable[[Machine], object]) -> None:
    """`prepare` gives a new machine its addresses, which thus stay out of the code. The machine keeps its result."""
    current_trace().program.preparations.append(prepare)


def call_c(address: Scalar, lane: Scalar, arguments: list[Scalar], reads: list[Slots], result: Type) -> Scalar:
    """An index is passed as an integer or a pointer, and a real as this lane's double. The result is either kind.

    The function may use only external arrays. If its result is unused, the call goes, with the stores to `reads`.
    """
    trace, operands = current_trace(), []
    for value in address, lane, *arguments:
        is_real = value.type in REALS if is_traced(value) else isinstance(value, float)
        operands.append(as_node(value, Type.DOUBLE if is_real else Type.INDEX))
    node = trace.append("foreign", result, tuple(operands), [slots.storage for slots in reads])
    trace.branch()
    return node


def interpreted(node: Node, address: int, lane: int, *arguments: Any) -> Any:
    kinds = [ctypes.c_double if argument.type in REALS else ctypes.c_int64 for argument in node.args[2:]]
    function = ctypes.CFUNCTYPE(ctypes.c_double if node.type in REALS else ctypes.c_int, *kinds)(int(address))
    return function(*(value[lane] if np.ndim(value) else int(value) for value in arguments))
