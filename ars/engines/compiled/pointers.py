"""Raw pointers and calls by address, for compiled code.

Addresses are passed as data: numba cannot cache code that has one built in. Indexing a pointer also
skips the test for a negative index, which would keep a loop from being vectorised.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

Pointer = Any  # To float64 values. It is indexed like an array.
POINTER = types.CPointer(types.float64)


def _at(typing: Any, base: Any, offset: Any) -> Any:
    """A pointer `offset` floats into a contiguous array, or past a pointer or an address."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start = arguments[0]
        if isinstance(base, types.Array):
            start = context.make_array(base)(context, builder, start).data
        elif isinstance(base, types.Integer):
            start = builder.inttoptr(start, context.get_value_type(POINTER))
        return builder.gep(start, [arguments[1]])

    return POINTER(base, types.intp), generate


def _record_at(typing: Any, address: Any, row: Any, dtype: Any) -> Any:
    """A row of the structured array of this dtype that starts at `address`."""
    record = dtype.dtype

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        table = builder.inttoptr(arguments[0], context.get_value_type(record))
        return builder.gep(table, [arguments[1]])

    return record(types.intp, types.intp, dtype), generate


def _void_pointer(typing: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(types.voidptr))

    return types.voidptr(types.intp), generate


def _call(typing: Any, address: Any, inputs: Any) -> Any:
    """Call the C function at `address` with a tuple. The result has a meaning only if it returns a pointer."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = [builder.extract_value(arguments[1], index) for index in range(len(inputs))]
        function_type = ir.FunctionType(context.get_value_type(types.intp), [value.type for value in values])
        return builder.call(builder.inttoptr(arguments[0], function_type.as_pointer()), values)

    return types.intp(types.intp, inputs), generate


at: Any = intrinsic(_at)
record_at: Any = intrinsic(_record_at)
void_pointer: Any = intrinsic(_void_pointer)
call: Any = intrinsic(_call)
