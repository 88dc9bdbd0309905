"""A procedure as a plain list of operations on numbers, with no memory and no branches, for code in other languages."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from ars.compiler.ir import Node, Storage, Type, walk
from ars.compiler.memory import Slots

_MOST_OPERATIONS = 20_000


class Untraceable(Exception):
    """The message is a clause that says why."""


class Listing:
    """Values are numbered: the items of `inputs`, the constants, and then the result of each operation."""

    def __init__(self, inputs: list[Storage], unknowns: dict[Storage, str], allowed: Collection[str]) -> None:
        self._allowed = allowed
        self._inputs, self._unknowns = [(array, item) for array in inputs for item in range(array.size)], unknowns
        self._memory: dict[tuple[Storage, int], Any] = {place: n for n, place in enumerate(self._inputs)}
        self._operations: list[tuple[str, list[Any]]] = []

    def of(self, body: list[Node], outputs: list[Slots]) -> tuple[Any, list[float], list[tuple[str, list[int]]]]:
        """The numbers of each output's items, the constants and the operations."""
        values: dict[int, Any] = {}
        for node in walk(body):  # A branch is taken always, since it changes nothing where its condition fails.
            operands = [float(arg.detail) if arg.op == "const" else values[arg.id] for arg in node.args]
            values[node.id] = self._value(node, operands)
        results = [[self._memory[one.storage, item] for item in range(len(one))] for one in outputs]
        first, needed = len(self._inputs), {value for values in results for value in values if type(value) is not float}
        for number in reversed(range(len(self._operations))):
            if first + number in needed:
                needed.update(value for value in self._operations[number][1] if type(value) is not float)
        for reason in sorted(value for value in needed if isinstance(value, str)):
            raise Untraceable(reason)
        kept = sorted(number for number in needed if number >= first)
        if len(kept) > _MOST_OPERATIONS:
            raise Untraceable(f"it takes over {_MOST_OPERATIONS:,} operations")
        used = [*results, *(self._operations[number - first][1] for number in kept)]
        constants = list(dict.fromkeys(repr(value) for values in used for value in values if type(value) is float))
        numbers = {key: number for number, key in enumerate([*range(first), *constants, *kept])}
        numbered = [[numbers[repr(value) if type(value) is float else value] for value in values] for values in used]
        names = [self._operations[number - first][0] for number in kept]
        return (
            numbered[: len(results)],
            list(map(float, constants)),
            list(zip(names, numbered[len(results) :], strict=True)),
        )

    def _value(self, node: Node, operands: list[Any]) -> Any:
        """An int numbers an input or an operation, a float is a constant, and a text says why it is unknown."""
        if node.op in self._allowed:
            return self._add(node.op, *operands)
        if node.op in ("cast", "any"):
            return operands[0]
        if node.op == "if" and not node.blocks[1]:
            return None
        if node.op == "gather":
            picked = self._load(node.detail[0], 0)
            for item in range(1, min(node.detail[0].size, _MOST_OPERATIONS)):
                picked = self._add(
                    "select", self._add("le", float(item), operands[0]), self._load(node.detail[0], item), picked
                )
            return picked
        if node.op in ("load", "store") and type(operands[0]) is float:
            array, item = node.detail[0], node.detail[1] + int(operands[0])
            if node.op == "load":
                return self._load(array, item)
            self._memory[array, item] = operands[1]
            return None
        raise Untraceable("it draws random numbers, or has a loop whose length varies")

    def _add(self, name: str, *operands: Any) -> Any:
        """The interpreter keeps a product with zero, in case the other is NaN. Here the caller looks for those."""
        is_zero = [type(operand) is float and operand == 0 for operand in operands]
        if name in ("mul", "fma") and any(is_zero[:2]):
            return operands[2] if name == "fma" else 0.0
        if name in ("add", "sub") and is_zero[1]:
            return operands[0]
        if name == "add" and is_zero[0]:
            return operands[1]
        self._operations.append((name, list(operands)))
        return len(self._inputs) + len(self._operations) - 1

    def _load(self, array: Storage, item: int) -> Any:
        if array in self._unknowns:
            return self._unknowns[array]
        if (array, item) in self._memory or array.initial is None:
            return self._memory.get((array, item), 0.0)
        return float(bool(array.initial[item]) if array.type is Type.MASK else array.initial[item])
