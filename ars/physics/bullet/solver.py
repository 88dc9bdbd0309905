"""Projected Gauss-Seidel, from no impulse, for a fixed number of sweeps. Bullet's answer is not the converged one."""

from __future__ import annotations

import math

from ars.compiler.control import otherwise, repeat, when
from ars.compiler.functions import clip, maximum, sqrt
from ars.compiler.ir import Type
from ars.compiler.memory import Slots, variables
from ars.compiler.queues import Queue
from ars.compiler.tracer import Scalar, fma, is_zero, where
from ars.physics.bullet.constraints import ContactRows, Row
from ars.physics.vectors import Vector, zeros

_SETTLED = math.sqrt(1e-7)  # A sweep that changes no row's velocity by more than this is the last.
_MOST_LIMIT_IMPULSE = 100.0


def solve(nv: int, sweeps: int, limits: list[Queue[Row]], contacts: list[Queue[ContactRows]]) -> Vector:
    """The whitened sum of all impulses."""
    solver = _Solver(nv, [*limits, *contacts])
    odd = variables([0], Type.INDEX)
    for _ in repeat(sweeps, lambda: solver.residual[0] > _SETTLED):
        solver.begin_sweep()
        with when(odd[0] == 1) as forwards:
            solver.sweep_limits(limits)
        with otherwise(forwards):
            solver.sweep_limits(limits[::-1])
        odd[0] = 1 - odd[0]
        for queue in contacts:
            solver.sweep_normals(queue)
        for queue in contacts:
            solver.sweep_friction(queue)
    return solver.total.read()


class _Solver:
    def __init__(self, nv: int, queues: list[Queue[Row] | Queue[ContactRows]]) -> None:
        # For each row or contact: the impulse along it, then those along a contact's two tangents.
        self._impulses = {queue: [Slots(queue.capacity, temporary=True) for _ in range(3)] for queue in queues}
        for queue, columns in self._impulses.items():
            for place in repeat(queue.count):
                for column in columns:
                    column[place] = 0.0
        self.total, self.residual = variables(zeros(nv)), variables([math.inf])

    def begin_sweep(self) -> None:
        self._live = self.residual[0] > _SETTLED  # A lane that has settled stays as it is while the others go on.
        self.residual[0] = 0.0

    def sweep_limits(self, queues: list[Queue[Row]]) -> None:
        for queue in queues:
            impulses = self._impulses[queue][0]
            for place, row in queue.items():
                wanted = clip(self._unbounded(row, impulses[place]), 0.0, _MOST_LIMIT_IMPULSE)
                self._note(self._apply(row, impulses, place, wanted))

    def sweep_normals(self, queue: Queue[ContactRows]) -> None:
        impulses = self._impulses[queue][0]
        for place, rows in queue.items():
            wanted = maximum(self._unbounded(rows.normal, impulses[place]), 0.0)
            change = self._apply(rows.normal, impulses, place, wanted)
            # In a plane, the empty sideways row gives Bullet a residual of 0 / 0, so it never settles.
            self._note(change if len(rows.tangents) == 2 else where(rows.normal.mass > 0, math.inf, 0.0))

    def sweep_friction(self, queue: Queue[ContactRows]) -> None:
        normal, *sideways = self._impulses[queue]
        for place, rows in queue.items():
            most, tangents = rows.friction * normal[place], list(zip(rows.tangents, sideways, strict=False))
            wanted = [self._unbounded(row, impulses[place]) for row, impulses in tangents]
            if len(wanted) == 1:
                self._apply(*tangents[0], place, clip(wanted[0], -most, most))
                continue
            size = sqrt(wanted[0] * wanted[0] + wanted[1] * wanted[1])
            onto_cone = where(self._live & (size > most), most / size, 1.0)
            self._note(sum(self._apply(*t, place, w * onto_cone) for t, w in zip(tangents, wanted, strict=True)))

    def _unbounded(self, row: Row, impulse: Scalar) -> Scalar:
        """The impulse that would meet the row's target."""
        halves = [row.target, 0.0]  # Two sums run side by side, since each row waits for the one before.
        used = [dof for dof, entry in enumerate(row.direction) if not is_zero(entry)]
        for turn, dof in enumerate(used):
            halves[turn % 2] = fma(-row.direction[dof], self.total[dof], halves[turn % 2])
        return fma(halves[0] + halves[1], where(self._live, row.mass, 0.0), impulse)

    def _apply(self, row: Row, impulses: Slots, place: Scalar, impulse: Scalar) -> Scalar:
        """Set a row's impulse, and return the change in its velocity."""
        change, impulses[place] = fma(-1.0, impulses[place], impulse), impulse
        for dof, entry in enumerate(row.direction):
            self.total[dof] = fma(entry, change, self.total[dof])
        return change * row.mobility

    def _note(self, change: Scalar) -> None:
        self.residual[0] = maximum(self.residual[0], abs(change))
