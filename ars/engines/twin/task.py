"""An environment's reset and step as two procedures of a program."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from ars.common.arrays import Floats, Ints
from ars.compiler.control import procedure
from ars.compiler.deferred import fill_deferred
from ars.compiler.guards import guard, tripped_guard
from ars.compiler.ir import Block, Program, Type, walk
from ars.compiler.memory import Slots
from ars.compiler.python import sequences
from ars.compiler.python.arrays.array import Number, number, typed
from ars.compiler.python.arrays.items import EXACT_INTEGERS
from ars.compiler.python.carrying import Carrier
from ars.compiler.python.heap import Cell, Item
from ars.compiler.python.interpreter import Interpreter
from ars.compiler.python.mappings import new_dict
from ars.compiler.python.natives import as_one
from ars.compiler.python.operators import truth
from ars.compiler.python.paths import Again, Gone, Lessons
from ars.compiler.python.reading import is_code
from ars.compiler.python.real import Constants
from ars.compiler.python.refusals import Refusal
from ars.compiler.python.shapes import Fixed
from ars.compiler.python.values import Choice, Unknown, cases, for_reading, item_of
from ars.compiler.summands import summands
from ars.compiler.target import chosen_target
from ars.compiler.tracer import current_trace, tracing
from ars.engines.base import Unsupported
from ars.engines.twin.bullet_library import BulletLibrary
from ars.engines.twin.library import Library
from ars.engines.twin.plain import PlainTask
from ars.engines.twin.real_resets import RealResets
from ars.engines.twin.reward_parts import RewardParts
from ars.engines.twin.state import StateLayout
from ars.envs.divergence import DEEPLY, held_by
from ars.physics.model import Unmodelled
from ars.policy import spaces

_MOST_TRIES = 8


class _Outliving(Unsupported):
    """An episode depends on earlier ones, so that running its reset in Python would not help."""


class _InStep(Unsupported):
    """The step is what cannot be compiled."""


class TracedTask:
    """`reset` begins an episode in the `starting` lanes, from `start`. `step` goes on in the `playing` ones."""

    state: StateLayout
    real_resets: RealResets | None = None
    reset_refusal = ""  # Why it has those.
    reward_parts = RewardParts({})  # Among `summands`. They are found by playing, once it is compiled.

    def __init__(self, plain: PlainTask, real: Type, width: int, lessons: Lessons, traces_reset: bool) -> None:
        self.plain = plain
        with tracing(Program(real, width)) as self.program:
            self.starting, self.playing = Slots(1, Type.MASK), Slots(1, Type.MASK)
            self.action = Slots(spaces.item_count(plain.actions.space))
            self.observation = Slots(spaces.flat_size(plain.observations))
            self.reward, self.terminated, self.done = Slots(1, Type.DOUBLE), Slots(1, Type.MASK), Slots(1, Type.MASK)
            self.tripped = tripped_guard()
            self.reset, self.step = procedure(lambda: None), procedure(lambda: None)
            self.interpreter = run = Interpreter(lessons)
            run.keeps_real_objects = traces_reset
            with run.running(), np.errstate(all="ignore"):
                self._trace(traces_reset)
        self._refuse_unknowns()
        read = run.real.read.items()  # A real reset changes the others, so they are looked at after each.
        self._constants = Constants({cell: held for cell, held in read if traces_reset or is_code(cell, Fixed(held))})

    @property
    def has_physics(self) -> bool:
        return any(library.is_used for library in self.libraries)

    def starts(self, seeds: Ints) -> Floats:
        """For each seed, the row of `start`."""
        if len(seeds) and (least := seeds.min()) < 0:
            raise ValueError(f"a seed must not be negative, but one is {least}")
        return seeds[:, None].astype(float) if self.real_resets is None else self.real_resets.rows(seeds)

    def changed_constant(self) -> str:
        """The name of one that is no longer as it was compiled in, if any."""
        with self.interpreter.running():
            return str(self._constants.changed() or "")

    def name_of(self, cell: Cell) -> str:
        with self.interpreter.running():
            return str(cell)

    def _trace(self, traces_reset: bool) -> None:
        run, trace = self.interpreter, current_trace()
        self.libraries: list[Library] = [BulletLibrary(run, self.plain.core, self.playing)]
        if sys.modules.get("mujoco"):
            from ars.engines.twin.mujoco_library import MujocoLibrary

            self.libraries.append(MujocoLibrary(run, self.plain.core, self.playing))
        with trace.inside(self.reset.body):
            self.tripped.write([0.0], only=(starting := self.starting[0]))
            if traces_reset:
                self._trace_reset(starting)
        after_reset, carrier = run.snapshot(), Carrier(run, procedure=True)
        real_resets = None if traces_reset else RealResets(self.plain, run, carrier)
        while True:
            try:
                is_settled = self._trace_step(carrier)
            except Refusal as refusal:
                raise _InStep(str(refusal)) from None
            if is_settled and (real_resets is None or real_resets.fit_the_shapes()):
                break
        if traces_reset and run.real.learn([*after_reset.items(), *carrier.written.items()]):
            raise Again
        with trace.inside(self.reset.body):
            if real_resets is None:
                carrier.store_first_values(starting)
        for library in self.libraries:
            library.prepare()
        self.reset.body[:0] = run.real.prologue
        fill_deferred(self.program)
        self.state = StateLayout(self.program, run, carrier, thorough=not traces_reset)
        if real_resets is not None:
            with trace.inside(self.reset.body):
                self.start = real_resets.trace(self.state, self.observation, starting)
            self.real_resets = real_resets
        with trace.inside(first := Block()):
            for library in self.libraries:
                library.begin_episode(self.starting[0])
        self.reset.body[:0] = first

    def _trace_reset(self, starting: Item) -> None:
        run, self.start = self.interpreter, Slots(1, Type.DOUBLE)
        run.lanes, run.guards_refusals = starting, False  # Python's own reset is better than a guard.
        guard(starting & (self.start[0] >= EXACT_INTEGERS), "its seed is beyond 2**53")
        observation = self._called(self.plain.reset, Number(self.start[0], int))
        self.observation.write(self._items(observation, len(self.observation)), only=starting)
        run.guards_refusals = True

    def _trace_step(self, carrier: Carrier) -> bool:
        """One pass. False if it needs another."""
        run, self.step.body = self.interpreter, []
        run.discount(0)
        with carrier.one_pass(self.step.body):
            run.lanes, run.mask, run.facts = self.playing[0], True, {}
            for library in self.libraries:
                library.begin_step(run.lanes)
            action = _action(self.plain.actions.space, iter(self.action.read()))
            observation, reward, terminated, done, info = self._called(self.plain.step, action)
            self.logged = list(dict.fromkeys([*self.plain.measures.named, *self._globbed(info)]))
            terms = sequences.contents_of(self._called(self.plain.terms, info, tuple(self.logged)))
            self.terms = Slots(len(terms), Type.DOUBLE)
            results = [(self.terms, list(map(self._item, terms))), (self.reward, [self._item(reward)])]
            results += [(self.terminated, [truth(terminated)]), (self.done, [truth(done)])]
            results.append((self.observation, self._items(observation, len(self.observation))))
            if not carrier.settle():
                return False
            for slots, items in results:
                slots.write(items)
            parts = summands(self._item(reward))
            self.summands = Slots(len(parts), Type.DOUBLE)
            self.summands.write(parts)
            carrier.store_written(True)
        return True

    def _called(self, function: Any, *args: Any) -> Any:
        try:
            result = self.interpreter.call(function, *args)
            for library in self.libraries:
                library.end_call()
            return result
        except Gone:
            raise Unsupported(self.interpreter.last_reason) from None

    def _globbed(self, info: Any) -> Iterator[str]:
        for _, case in cases(info) if self.plain.measures.globs else ():
            if type(contents := sequences.contents_of(case) if isinstance(case, dict) else case) is Unknown:
                raise Unsupported(contents.reason)
            for key in contents if isinstance(contents, dict) else ():
                if any(measure.matches(key) for measure in self.plain.measures.globs):
                    yield key

    def _item(self, value: Any) -> Item:
        if type(value) is Unknown:
            return self.interpreter.unknown(value.reason)
        return item_of(as_one(value, np.dtype(float)) if type(value) is Choice else value)

    def _items(self, array: Any, size: int) -> Any:
        self.interpreter.check_length(size)
        if type(array := for_reading(array)) is Unknown:
            return [self._item(array)] * size
        return array.tolist() if isinstance(array, np.ndarray) else array.items.tolist()

    def _refuse_unknowns(self) -> None:
        run, lessons = self.interpreter, self.interpreter.lessons
        loads = (node for one in self.program.procedures for node in walk(one.body) if node.op == "load")
        reasons = list(dict.fromkeys(run.unknowns[node.detail[0]] for node in loads if node.detail[0] in run.unknowns))
        outliving = {lesson.reason for lesson in lessons.outliving.values()}
        for reason in reasons:
            if reason in outliving:
                raise _Outliving(reason)
        if guarded := run.in_a_branch.intersection(reasons) - lessons.guarded:
            lessons.guarded |= guarded
            raise Again
        for reason in reasons:
            raise Unsupported(reason)


def _action(space: spaces.Space, items: Iterator[Item]) -> Any:
    """What `ActionMap.decoder` gives."""
    if (parts := spaces.keyed_parts(space)) is not None:
        actions = {key: _action(part, items) for key, part in parts}
        return new_dict(actions) if space["type"] == "Dict" else tuple(actions.values())
    own = np.array([next(items) for _ in range(spaces.item_count(space))], object)
    array = typed(own, space["dtype"])
    if space["type"] == "Discrete":
        return number(array.items[0], int if array.dtype == np.int64 else array.dtype.type)
    return array.reshape(space["shape"])


def _is_bullet(plain: PlainTask) -> bool:
    return hasattr(plain.core, "physicsClientId")


def default_precision(plain: PlainTask) -> str:
    """Single for rigid bodies, where it doubles the lanes and contacts matter more than the last digits."""
    mujoco = sys.modules.get("mujoco")
    has_physics = _is_bullet(plain) or (mujoco and held_by(plain.core, mujoco.MjData, DEEPLY))
    return "single" if has_physics else "double"


def traced_task(
    plain: PlainTask,
    precision: str | None = None,
    width: int | None = None,
    reset_refusal: str = "",
) -> TracedTask:
    """By default, in the precision that suits the task and at the width that suits the CPU.

    `reset_refusal` is a reason to leave its resets to Python.
    """
    plain.warm_up()
    real = Type(precision or default_precision(plain))
    width = width or chosen_target().width(real)
    try:
        if reset_refusal:
            raise Unsupported(reset_refusal)
        return _settled(plain, real, width, traces_reset=True)
    except (_Outliving, Unmodelled) as refusal:
        raise Unsupported(str(refusal)) from None
    except (Refusal, Unsupported) as refusal:
        first = refusal
    if _is_bullet(plain):  # A port's state cannot be read from a real reset.
        raise Unsupported(str(first))
    try:
        task = _settled(plain, real, width, traces_reset=False)
    except RealResets.Unfit as refusal:
        further = "" if isinstance(first, _InStep) else f". Nor can its reset run in Python, since {refusal}"
        raise Unsupported(f"{first}{further}") from None
    except (Refusal, Unsupported, Unmodelled) as refusal:
        raise Unsupported(str(first if isinstance(first, _InStep) else refusal)) from None
    task.reset_refusal = str(first)
    return task


def _settled(plain: PlainTask, real: Type, width: int, traces_reset: bool) -> TracedTask:
    lessons = Lessons()
    for _ in range(_MOST_TRIES):
        with contextlib.suppress(Again):
            return TracedTask(plain, real, width, lessons, traces_reset)
    raise _Outliving(list(lessons.outliving.values())[-1].reason if lessons.outliving else min(lessons.guarded))
