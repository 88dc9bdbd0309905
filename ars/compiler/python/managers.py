"""`with`, for a generator under `contextlib.contextmanager`. The block runs where that yields."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from ars.compiler.python.iteration import Generator, iterate
from ars.compiler.python.paths import Arrival, run
from ars.compiler.python.values import item_of

_HELPER = contextlib.contextmanager(iter).__code__
_NOT_ONCE = "enters a context manager that does not yield exactly once. Give it one `yield`"


@dataclass(frozen=True, eq=False)
class Manager:
    generator: Generator


class Block:
    """The body of a `with`. What it raises is raised at the `yield`, so the generator's handlers stay in force."""

    def __init__(self, body: Callable[[Any], Any]) -> None:
        self._body = body
        self.exits: list[Arrival] = []  # By `return`, `break` or `continue`, which wait until the generator has ended.
        self.outcome = run().local("a block's end", -1)  # Then 0, or the number of its exit from 1.

    def __call__(self, entered: Any) -> None:
        paths = run()
        paths.refuse_if(item_of(paths.get(self.outcome)) >= 0, _NOT_ONCE)
        paths.set(self.outcome, 0)
        start, waiting = paths.here(), len(paths.pending)
        ends = paths.attempt([partial(self._body, entered)])
        for arrival in paths.arrived(None, waiting):
            if arrival.target is not None and arrival.target.catches:
                paths.pending.append(arrival)
            else:
                self.exits.append(arrival)
                paths.resume(arrival)
                paths.set(self.outcome, len(self.exits))
                ends.append(paths.here())
        paths.reunite(ends, start, waiting)


def manager_function(function: Any) -> Callable[..., Manager] | None:
    if getattr(function, "__code__", None) is not _HELPER or hasattr(function, "__self__"):
        return None
    return lambda *args, **options: Manager(run().call(function.__wrapped__, *args, **options))


def within(manager: Manager, body: Callable[[Any], Any]) -> None:
    """`body` is given what the generator yields."""
    paths, block = run(), Block(body)
    iterate(manager.generator, block)
    outcome = item_of(paths.get(block.outcome))
    paths.refuse_if(outcome < 0, _NOT_ONCE)
    for number, (_, _, value, _, target) in enumerate(block.exits, 1):
        assert target is not None
        paths.branch(outcome == number, partial(paths.leave, target, value))
