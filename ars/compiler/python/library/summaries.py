"""Sums, means and extremes of a list whose length varies, without a case for each length."""

from __future__ import annotations

import math
import statistics
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ars.compiler import functions as fn
from ars.compiler.python import sequences
from ars.compiler.python.arrays.array import number
from ars.compiler.python.arrays.items import converted
from ars.compiler.python.arrays.ufuncs import divide
from ars.compiler.python.heap import Item
from ars.compiler.python.library import iterators, numbers  # noqa: F401  Their stand-ins serve for all else.
from ars.compiler.python.library.registry import STAND_INS, stands_for
from ars.compiler.python.natives import call_pure
from ars.compiler.python.paths import run
from ars.compiler.python.totals import Totals
from ars.compiler.python.values import ListTail, cases, item_of, kind_of, merge, totals_of_kept

Formula = Callable[[Totals, Item], Item]
_FORMULAS: dict[Any, Formula] = {
    **dict.fromkeys([sum, np.sum, math.fsum], lambda totals, count: totals.total),
    **dict.fromkeys([max, np.max, np.amax], lambda totals, count: totals.most),
    **dict.fromkeys([min, np.min, np.amin], lambda totals, count: totals.least),
    **dict.fromkeys([np.mean, np.average, statistics.fmean], lambda totals, count: divide(totals.total, count)),
    np.var: lambda totals, count: divide(totals.squares, count),
    np.std: lambda totals, count: fn.sqrt(divide(totals.squares, count)),
}
_IN_PYTHON = (sum, max, min, math.fsum, statistics.fmean)  # These go through a list whose items are all kept.


def _summary(function: Any, usual: Callable[..., Any], *args: Any, **options: Any) -> Any:
    window = sequences.contents_of(args[0]) if len(args) == 1 and type(args[0]) in (list, deque) else None
    if options or type(window) is not ListTail or (function in _IN_PYTHON and not window.totals):
        return usual(*args, **options)
    kinds = {kind_of(case) for item in window.items for _, case in cases(item)}
    if not kinds or None in kinds or not (window.totals or type(sequences.whole(window)) is ListTail):
        return usual(*args)
    totals, count = window.totals or totals_of_kept(window), item_of(window.length)
    assert totals is not None
    kind = type(function([kind(1) for kind in sorted(filter(None, kinds), key=lambda own: own is not float)]))
    item = _FORMULAS[function](totals, count)
    if function in (max, min):
        run().refuse_if(item != item, "takes the largest or smallest of a long list that holds NaN")
        kind = np.result_type(*kinds).type if len(kinds) > 1 and kind is not float else kind
    value = number(converted(None, np.dtype(kind), item), kind)
    if function in (sum, np.sum):
        return merge(count == 0, function([]), value)
    return run().branch(count == 0, partial(usual, sequences.new_list()), lambda: value)


for _function in _FORMULAS:
    stands_for(_function)(partial(_summary, _function, STAND_INS.get(id(_function), partial(call_pure, _function))))
