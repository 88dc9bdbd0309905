"""Loops whose number of turns differs between lanes. They stay loops in the program."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from ars.compiler.control import repeat
from ars.compiler.ir import Block, Type
from ars.compiler.memory import Slots
from ars.compiler.python.carrying import Carrier
from ars.compiler.python.heap import Cell
from ars.compiler.python.paths import Arrival, Gone, JumpTarget, run
from ars.compiler.python.refusals import Refusal
from ars.compiler.python.values import item_of
from ars.compiler.tracer import current_trace

MOST_TURNS = 100_000


def loop(turn: Callable[[], None]) -> None:
    """Repeat `turn` until every lane has left it for some target. None goes on from here."""
    paths = run()
    start, lanes, waiting = paths.here(), paths.lanes, len(paths.pending)
    # Each way out is a number, and what a lane takes along waits in a cell.
    way, targets = paths.local("the way out of a loop", 0), dict[JumpTarget, Cell]()
    era, active = paths.era, paths.active
    carrier, going = Carrier(paths, procedure=False), Slots(1, Type.MASK, temporary=True)

    def noting(arrival: Arrival) -> None:
        assert arrival.target is not None
        paths.resume(arrival)
        if arrival.target not in targets:
            targets[arrival.target] = cell = paths.local("what leaves a loop")
            cell.born = era
        paths.set(way, list(targets).index(arrival.target) + 1)
        paths.set(targets[arrival.target], arrival.value)

    settled = False
    try:
        while not settled:
            body: Block = []
            count = paths.operations()
            with carrier.one_pass(body):
                paths.lanes, paths.mask, paths.facts = going[0], True, start.facts
                within = paths.here()
                arrivals = paths.attempt([turn])
                arrivals[:0] = paths.attempt(partial(noting, arrival) for arrival in paths.arrived(None, waiting))
                paths.reunite(arrivals, within, waiting)
                if settled := carrier.settle():
                    stays = item_of(paths.get(way)) == 0
                    carrier.store_written(paths.lanes)
                    going[0] = paths.lanes & stays & paths.untripped()
                else:
                    paths.discount(count)
    except Gone:  # Every lane trips a guard in its first turn, and the body that holds those guards is dropped.
        paths.lanes = lanes
        paths.trip(start.mask, paths.last_reason)
        raise
    finally:
        paths.lanes = lanes
        paths.resume(start)
    if not targets:
        raise Refusal("never leaves its loop. Give it a way out")
    carrier.store_first_values(True)
    going[0] = active
    for _ in repeat(MOST_TURNS, lambda: going[0]):
        current_trace().block.extend(body)  # type: ignore[union-attr]
    paths.trip(going[0], f"{paths.place()} takes over {MOST_TURNS:,} turns of a loop")
    carrier.end_loop()
    taken = item_of(paths.get(way))
    arms = [
        (taken == number, partial(paths.leave, target, paths.get(cell)))
        for number, (target, cell) in enumerate(targets.items(), 1)
    ]
    paths.first_of(arms)
    raise Gone
