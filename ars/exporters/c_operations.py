"""A policy's operations as C statements on float arrays."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ars.common.arrays import Array, Floats
from ars.exporters.singles import inner_bounds, singles
from ars.policy.operations import Layer


@dataclass(frozen=True)
class Vector:
    size: int
    item: Callable[[str], str]  # From an index to an expression.
    array: str | None = None  # Its name, if it is in memory.


def array(name: str, size: int) -> Vector:
    return Vector(size, lambda i: f"{name}[{i}]", name)


def literal(value: float) -> str:
    return f"{singles(value)!s}f"  # NumPy prints the fewest digits that give this float32 back.


class COperations:
    """They add up to the body of the function `act`, the constants that it reads, and the fields of its state."""

    def __init__(self, prefix: str, params: Floats) -> None:
        self._prefix, self._params = prefix, params
        self.constants: list[str] = []
        self.statements: list[str] = []
        self.memory: dict[str, int] = {}
        self.constant_floats = self.stack_floats = 0
        self._layers = 0

    def constant(self, name: str, values: Any, kind: str = "float") -> Vector:
        flat, name = np.ravel(values), f"{self._prefix}_{name}"
        items = ", ".join(map(literal if kind == "float" else str, flat))
        lines = textwrap.fill(items, 116, initial_indent="    ", subsequent_indent="    ", break_on_hyphens=False)
        definition = f"static const {kind} {name}[{flat.size}] = {{\n{lines}\n}};"
        if definition not in self.constants:
            self.constants.append(definition)
            self.constant_floats += flat.size
        return array(name, flat.size)

    def local(self, size: int) -> Vector:
        name = f"v{sum(line.startswith('float ') for line in self.statements)}"
        self.statements.append(f"float {name}[{size}];")
        self.stack_floats += size
        return array(name, size)

    def copy(self, source: Vector, target: Vector, count: int, to: int = 0) -> None:
        place = target.item(f"{to} + i" if to else "i")
        self.statements.append(f"for (long i = 0; i < {count}; ++i) {place} = {source.item('i')};")

    def stored(self, x: Vector) -> Vector:
        if x.array is not None:
            return x
        self.copy(x, local := self.local(x.size), x.size)
        return local

    def dense(self, layer: Layer, x: Vector) -> Vector:
        x, (matrix, bias), self._layers = self.stored(x), layer.weights(self._params), self._layers + 1
        weights, y = self.constant(f"weights{self._layers}", matrix), self.local(layer.units)
        first = "0.0f" if bias is None else self.constant(f"bias{self._layers}", bias).item("i")
        self.statements += [
            f"for (long i = 0; i < {layer.units}; ++i) {{",
            f"    float sum = {first};",
            f"    for (long j = 0; j < {x.size}; ++j) sum += {weights.item(f'i * {x.size} + j')} * {x.item('j')};",
            f"    {y.item('i')} = sum;",
            "}",
        ]
        return y

    def tanh(self, x: Vector) -> Vector:
        return Vector(x.size, lambda i: f"tanhf({x.item(i)})")

    def relu(self, x: Vector) -> Vector:
        return Vector(x.size, lambda i: f"fmaxf({x.item(i)}, 0.0f)")

    def join(self, first: Vector, second: Vector) -> Vector:
        joined = self.local(first.size + second.size)
        self.copy(first, joined, first.size)
        self.copy(second, joined, second.size, first.size)
        return joined

    def recall(self, name: str, size: int, at_start: Vector | Floats) -> Vector:
        first = at_start if isinstance(at_start, Vector) else self.constant(f"{name}0", at_start)
        self.memory[name], kept = size, array(f"state->{name}", size)
        self.statements.append("if (!state->started) {")
        self.copy(
            first if first.size == size else Vector(size, lambda i: first.item(f"{i} % {first.size}")), kept, size
        )
        self.statements[-1:] = [f"    {self.statements[-1]}", "}"]
        return kept

    def remember(self, name: str, size: int, x: Vector) -> Vector:
        x = self.stored(x)  # An expression may read what is about to be replaced.
        self.copy(x, array(f"state->{name}", size), size)
        return x

    def blend(self, old: Vector, new: Vector, weight: float) -> Vector:
        new = self.stored(new)
        return Vector(
            new.size, lambda i: f"({literal(weight)} * {old.item(i)} + {literal(1 - weight)} * {new.item(i)})"
        )

    def rescale(self, x: Vector, scale: Floats | None, offset: Floats | None) -> Vector:
        for sign, name, values in (("*", "scale", scale), ("+", "offset", offset)):
            if values is not None:
                x = _combined(x, sign, self.constant(name, values))
        return x

    def clip(self, x: Vector, low: Floats, high: Floats) -> Vector:
        least, most = map(self.constant, ("low", "high"), inner_bounds(low, high))
        return Vector(x.size, lambda i: f"fminf(fmaxf({x.item(i)}, {least.item(i)}), {most.item(i)})")

    def round(self, x: Vector) -> Vector:
        return Vector(x.size, lambda i: f"rintf({x.item(i)})")

    def positive(self, x: Vector) -> Vector:
        return Vector(x.size, lambda i: f"({x.item(i)} > 0.0f ? 1.0f : 0.0f)")

    def pick(self, x: Vector, edges: Sequence[int], choices: Array) -> Vector:
        x, y = self.stored(x), self.local(len(edges) - 1)
        edge, values = self.constant("edges", edges, "long").item, self.constant("choices", choices.astype(float))
        self.statements += [
            f"for (long i = 0; i < {y.size}; ++i) {{",
            f"    long best = {edge('i')};",
            f"    for (long j = best + 1; j < {edge('i + 1')}; ++j) {{",
            f"        if ({x.item('j')} > {x.item('best')}) best = j;",
            "    }",
            f"    {y.item('i')} = {values.item('best')};",
            "}",
        ]
        return y


def _combined(left: Vector, sign: str, right: Vector) -> Vector:
    return Vector(left.size, lambda i: f"({left.item(i)} {sign} {right.item(i)})")
