"""What the twin needs of a task, and the compiled form that the episode loop calls."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from ars.arrays import Floats, Ints
from ars.compiler.control import procedure
from ars.compiler.ir import Program, Type
from ars.compiler.memory import Slots
from ars.compiler.target import chosen_target
from ars.compiler.tracer import Scalar, tracing
from ars.engines.base import Unsupported
from ars.engines.twin.catalogue import entry_for
from ars.physics.model import Unmodelled
from ars.physics.vectors import Vector


class Transition(NamedTuple):
    observation: Vector
    reward: Scalar
    terms: dict[str, Scalar]  # What a learning reward can weight and a run can log, `STOCK_TERMS` among them.
    terminated: Scalar


class Task(Protocol):
    """It is made while a program is traced, and keeps its state in that program's arrays."""

    start_size: int
    action_size: int

    def starts(self, seeds: Ints) -> Floats:
        """In plain NumPy: for each seed, the numbers that the environment's `reset(seed)` draws."""

    def reset(self, start: Vector, lanes: Scalar) -> Vector:
        """Begin an episode in these lanes, and give its observation. An idle lane is given a start of NaN."""

    def step(self, action: Vector) -> Transition:
        """The action is flat, and a discrete one comes as a float."""

    def state_of(self, env: Any) -> Sequence[tuple[Slots, Floats]]:
        """The values that would put the task's arrays in the state that the environment is in."""


class TracedTask:
    """A task's two procedures, and the arrays through which they are called."""

    def __init__(self, make: Callable[[], Task], real: Type, width: int) -> None:
        with tracing(Program(real, width)) as self.program:
            self.task = make()
            self.start, self.starting = Slots(self.task.start_size, Type.DOUBLE), Slots(1, Type.MASK)
            self.action = Slots(self.task.action_size)
            self.reward, self.terminated = Slots(1, Type.DOUBLE), Slots(1, Type.MASK)
            self.reset = procedure(self._reset)
            self.step = procedure(self._step)

    def _reset(self) -> None:
        observation = self.task.reset(self.start.read(), self.starting[0])
        self.observation = Slots(len(observation))
        self.observation.write(observation, only=self.starting[0])

    def _step(self) -> None:
        observation, self.reward[0], terms, self.terminated[0] = self.task.step(self.action.read())
        self.observation.write(observation)
        self.term_names, self.terms = tuple(terms), Slots(len(terms), Type.DOUBLE)
        self.terms.write(terms.values())


def traced_task(env: Any, precision: str | None = None, width: int | None = None) -> TracedTask:
    """By default, in the precision that suits the task and at the width that suits the CPU."""
    entry = entry_for(env)
    real = Type(precision or entry.precision)
    try:
        return TracedTask(lambda: entry.make(env), real, width or chosen_target().width(real))
    except Unmodelled as reason:
        raise Unsupported(str(reason)) from None
