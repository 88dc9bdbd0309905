"""Running totals of a list of numbers. They say all about its older items that `sum`, `np.mean` or `max` asks."""

from __future__ import annotations

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from ars.compiler.ir import Type
from ars.compiler.python.arrays.items import select
from ars.compiler.python.arrays.ufuncs import add, divide, maximum, minimum, multiply, subtract
from ars.compiler.python.heap import Item
from ars.compiler.tracer import cast, is_traced

_FLOAT = np.dtype(float)


class Totals(NamedTuple):
    total: Item = 0.0
    squares: Item = 0.0  # Of the distances from the mean, by Welford's method.
    least: Item = math.inf
    most: Item = -math.inf

    def including(self, item: Item, count: Item) -> Totals:
        """`count` items came before this one."""
        item = cast(item, Type.DOUBLE) if is_traced(item) else float(item)
        divisor = select(_FLOAT, count > 0, count, 1.0)
        away = subtract(item, divide(self.total, divisor))
        squares = add(self.squares, multiply(multiply(away, away), divide(count, add(divisor, 1.0))))
        return Totals(add(self.total, item), squares, minimum(self.least, item), maximum(self.most, item))

    def where(self, condition: Item, otherwise: Totals) -> Totals:
        return Totals(*map(partial(select, _FLOAT, condition), self, otherwise))
