"""Guards: compiled code does the common case, and notes the lanes that meet another."""

from __future__ import annotations

from ars.compiler.memory import Slots
from ars.compiler.tracer import Scalar, current_trace, is_traced, where


def guard(tripped: Scalar, reason: str) -> None:
    """In these lanes the results are not to be used. `reason` is a clause that says what happened."""
    if not is_traced(tripped) and not tripped:
        return
    reasons, first = current_trace().program.reasons, tripped_guard()
    if reason not in reasons:
        reasons.append(reason)
    first[0] = where(tripped & (first[0] == 0), reasons.index(reason) + 1.0, first[0])


def tripped_guard() -> Slots:
    """In each lane 0, or the first guard that it tripped, counting from 1 in `Program.reasons`. Callers clear it."""
    program = current_trace().program
    if program.tripped is None:
        program.tripped = Slots(1)
    return program.tripped
