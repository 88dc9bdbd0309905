"""A traced number as the sum that it was computed from."""

from __future__ import annotations

from collections import defaultdict

from ars.compiler.ir import REALS
from ars.compiler.tracer import Scalar, Value, double, is_traced, where

_MOST_SUMMANDS, _MOST_NESTED = 256, 300

# Each summand's factor, by the nodes whose product it is. The empty product is the constant.
_Sum = dict[tuple[Value, ...], float]


def summands(value: Scalar) -> list[Scalar]:
    """They add up to `value`, but for rounding. Constant factors are multiplied out, and so are branches."""
    if not is_traced(value):
        return [value]
    return [_product(nodes) * factor for nodes, factor in _Splitter().split(value, 0).items() if factor]


def _product(nodes: tuple[Value, ...]) -> Scalar:
    result: Scalar = 1.0
    for node in nodes:
        result = result * double(node)
    return result


def _added(*sums: tuple[float, _Sum]) -> _Sum:
    total: _Sum = defaultdict(float)
    for scale, one in sums:
        for nodes, factor in one.items():
            total[nodes] += scale * factor
    return total


class _Splitter:
    def __init__(self) -> None:
        self._known: dict[int, _Sum] = {}

    def split(self, node: Value, depth: int) -> _Sum:
        if node.id not in self._known:
            found = self._split(node, depth + 1) if depth < _MOST_NESTED else None
            self._known[node.id] = found if found is not None and len(found) <= _MOST_SUMMANDS else {(node,): 1.0}
        return self._known[node.id]

    def _split(self, node: Value, depth: int) -> _Sum | None:
        op, args = node.op, node.args
        if op == "const":
            return {(): node.detail}
        if node.type not in REALS:
            return None
        if op == "cast" and args[0].type in REALS:
            return self.split(args[0], depth)
        if op == "neg":
            return _added((-1, self.split(args[0], depth)))
        if op in ("add", "sub"):
            return _added((1, self.split(args[0], depth)), (1 if op == "add" else -1, self.split(args[1], depth)))
        if op == "mul":
            return self._times(args[0], args[1], depth)
        if op == "fma":
            return _added((1, self._times(args[0], args[1], depth)), (1, self.split(args[2], depth)))
        return self._either(args[0], args[1], args[2], depth) if op == "select" else None

    def _times(self, a: Value, b: Value, depth: int) -> _Sum:
        for constant, other in ((a, b), (b, a)):
            if constant.op == "const":
                return _added((constant.detail, self.split(other, depth)))
        return {(a, b): 1.0}

    def _either(self, condition: Value, a: Value, b: Value, depth: int) -> _Sum | None:
        """What both arms share holds in any case, and each of the rest in its own arm."""
        one, other = self.split(a, depth), self.split(b, depth)
        if len(one) == len(other) == 1:
            return None
        result: _Sum = defaultdict(float)
        for nodes in {**one, **other}:
            x, y = one.get(nodes, 0.0), other.get(nodes, 0.0)
            if x == y:
                result[nodes] += x
            elif is_traced(chosen := where(condition, _product(nodes) * x, _product(nodes) * y)):
                result[(chosen,)] += 1.0
        return result
