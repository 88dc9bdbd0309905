"""A `Firmware` as assignments, in C or in Python."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from ars.policy.firmware import Firmware

# Each operation in C, and then in Python.
_EXPRESSIONS = {
    "add": ("{} + {}",) * 2,
    "sub": ("{} - {}",) * 2,
    "mul": ("{} * {}",) * 2,
    "div": ("{} / {}", "np.divide({}, {})"),
    "fma": ("{} * {} + {}",) * 2,
    "neg": ("-{}",) * 2,
    "abs": ("fabsf({})", "abs({})"),
    "sqrt": ("sqrtf({})", "np.sqrt({})"),
    "floor": ("floorf({})", "np.floor({})"),
    "rint": ("rintf({})", "np.rint({})"),
    "pow2": ("exp2f({})", "np.exp2({})"),
    "exponent": ("logbf({})", "np.frexp({})[1] - 1.0"),
    "lt": ("{} < {} ? 1.0f : 0.0f", "float({} < {})"),
    "le": ("{} <= {} ? 1.0f : 0.0f", "float({} <= {})"),
    "eq": ("{} == {} ? 1.0f : 0.0f", "float({} == {})"),
    "and": ("{} * {}",) * 2,
    "or": ("fmaxf({}, {})", "max({}, {})"),
    "xor": ("fabsf({} - {})", "abs({} - {})"),
    "not": ("1.0f - {}", "1.0 - {}"),
    "select": ("{} > 0.0f ? {} : {}", "{1} if {0} else {2}"),
}
C, PYTHON = 0, 1


class Code(NamedTuple):
    names: list[str]  # Of each value, by its number.
    observing: list[str]  # The assignments before the policy acts...
    controlling: list[str]  # ...and those after.


def control_code(firmware: Firmware, language: int, arrays: Mapping[str, str], literal: Callable[[float], str]) -> Code:
    """`arrays` has the inputs that go by another name than their own."""
    names = [f"{arrays.get(part, part)}[{item}]" for part, size in firmware.inputs.items() for item in range(size)]
    names += [f"(-{literal(-value)})" if value < 0 else literal(abs(value)) for value in firmware.constants]
    first = len(names)
    names += [f"x{number}" for number in range(len(firmware.operations))]

    def assignments(numbers: Iterable[int]) -> list[str]:
        operations = ((names[number], *firmware.operations[number - first]) for number in numbers if number >= first)
        return [
            f"{name} = {_EXPRESSIONS[operation][language].format(*(names[operand] for operand in operands))}"
            for name, operation, operands in operations
        ]

    before = firmware.needed_for([*firmware.observation, firmware.fault])
    after = sorted({*firmware.needed_for([*firmware.targets, *firmware.next_memory])} - {*before})
    return Code(names, assignments(before), assignments(after))
