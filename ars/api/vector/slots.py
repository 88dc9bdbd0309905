"""An episode in each slot of the twin. One that trips a guard goes on in a real instance until it ends."""

from __future__ import annotations

import itertools
import zlib
from collections import deque
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from ars.api.vector.base import DIVERGED
from ars.api.vector.seeding import OwnGenerators, Seeds
from ars.common.arrays import Array, Floats
from ars.common.errors import InputError, RunError
from ars.common.messages import WarnOnce, note
from ars.engines.base import AUDITED_EPISODES
from ars.engines.twin.audit import Act
from ars.engines.twin.engine import Twin
from ars.engines.twin.handover import caught_up
from ars.engines.twin.plain import PlainTask
from ars.engines.twin.stepping import SlotStepper, StepResults
from ars.engines.twin.watch import Watch
from ars.policy.batches import action_of, numbers

# A state's first columns. The observation follows, and then the twin's own.
_HEADER = ("layout", "status", "episode_steps", "given_seed", "episode_number")
_LAYOUT, _STATUS, _STEPS, _SEED, _EPISODE = range(len(_HEADER))
_PLAYING, _ENDED, _IN_PYTHON = range(3)
_HISTORY_BYTES, _BYTES_OF_AN_ARRAY = 2**28, 128


class TwinSlots:
    def __init__(self, twin: Twin, seeds: Seeds, limit: int | None, new_instance: Callable[[], PlainTask]) -> None:
        self._twin, self._seeds, self._limit, self._new_instance = twin, seeds, limit, new_instance
        self.task, self.count = twin.traced, len(seeds.given)
        self._stepper, self.watch = SlotStepper(self.task, self.count), Watch(self.task)
        self.observations = np.zeros((self.count, len(self.task.observation)))
        self.ended = np.ones(self.count, bool)
        self._steps = np.zeros(self.count, np.int64)
        self._restored = np.zeros(self.count, bool)
        # The latest calls' actions. A slot has taken the last of them, as many as its episode has steps.
        room = _HISTORY_BYTES // (8 * self.count * len(self.task.action) + _BYTES_OF_AN_ARRAY)
        self._history: deque[Floats] = deque(maxlen=max(1, min(room, limit or room)))
        self._in_python: dict[int, tuple[PlainTask, OwnGenerators]] = {}
        self._instances: list[PlainTask] = []
        self._noted: set[str] = set()
        self._warn_once = WarnOnce()

    def reset(self, starting: Array, given: Any = -1) -> None:
        seeds = self._seeds.advance(starting, given)
        for slot in [slot for slot in self._in_python if starting[slot]]:
            del self._in_python[slot]
        if self.task.real_resets is None:
            self.observations[starting], tripped = self._stepper.reset(starting, seeds, self._on_twin(~self.ended))
        else:
            with OwnGenerators():
                self.observations[starting], tripped = self._stepper.reset(starting, seeds, self._on_twin(~self.ended))
            self.watch.settle()
        self.ended[starting], self._restored[starting], self._steps[starting] = False, False, 0
        for at in np.flatnonzero(tripped).tolist():
            real, generators = self._take_instance(slot := int(np.flatnonzero(starting)[at]), tripped[at])
            with generators:
                self.observations[slot] = real.flatten(real.watched.reset(int(seeds[at])))

    def step(self, actions: Floats) -> tuple[Floats, Array, Array, Floats]:
        """The rewards, `terminated`, `truncated` and the logged terms. Slots that had ended stay as they are."""
        live = ~self.ended
        outcome = self._stepper.step(on_twin := self._on_twin(live), actions)
        if (tripped := self._stepper.tripped() * on_twin).any():
            for slot in np.flatnonzero(tripped).tolist():
                self._hand_over(slot, tripped[slot])
        for slot in self._in_python:
            if live[slot]:
                self._step_in_python(slot, actions[slot], outcome)
        self._history.append(actions)
        self._steps += live
        observations, rewards, terminated, done, terms = outcome
        if not live.all():
            idle = self.ended
            observations[idle], rewards[idle], terms[idle] = self.observations[idle], 0.0, np.nan
        truncated = done & ~terminated
        if self._limit:
            truncated |= self._steps >= self._limit
        if np.isnan(observations.max()) or np.isnan(rewards.max()):
            self._warn_once(DIVERGED)
            truncated |= np.isnan(observations).any(axis=1) | np.isnan(rewards)
        terminated &= live
        truncated &= live
        self.observations, self.ended = observations, self.ended | terminated | truncated
        return rewards, terminated, truncated, terms

    def _on_twin(self, slots: Array) -> Array:
        if self._in_python:
            slots = slots.copy()
            slots[list(self._in_python)] = False
        return slots

    def _hand_over(self, slot: int, guard: int) -> None:
        steps, reason = int(self._steps[slot]), self.task.program.reasons[guard - 1]
        obstacle = "an episode that set_state began cannot be played again"
        if not self._restored[slot]:
            obstacle = f"only the last {len(self._history):,} of its {steps:,} actions are kept to play it again"
            if steps <= len(self._history):
                earlier = [actions[slot] for actions in list(self._history)[len(self._history) - steps :]]
                real, generators = self._take_instance(slot, guard)
                with generators:
                    if caught_up(real, self._lane, int(self._seeds.present()[slot]), earlier):
                        return
                obstacle = "the same actions lead the real environment elsewhere"
        raise RunError(
            f"slot {slot} needs the environment's own step, since {reason}. But {obstacle}. "
            "Change that code so that it compiles, or use engine='gym'."
        )

    @cached_property
    def _lane(self) -> SlotStepper:
        return SlotStepper(self.task, 1)

    def _take_instance(self, slot: int, guard: int) -> tuple[PlainTask, OwnGenerators]:
        if (reason := self.task.program.reasons[guard - 1]) not in self._noted:
            self._noted.add(reason)
            note(f"An episode goes on in Python, which is right but slow, since {reason}.")
        taken = {id(real) for real, _ in self._in_python.values()}
        if (real := next((one for one in self._instances if id(one) not in taken), None)) is None:
            with OwnGenerators():
                self._instances.append(real := self._new_instance())
        self._in_python[slot] = real, OwnGenerators()
        return self._in_python[slot]

    def _step_in_python(self, slot: int, action: Floats, outcome: StepResults) -> None:
        real, generators = self._in_python[slot]
        with generators:
            *results, info = real.outcome(real.watched.step(action_of(real.actions.space, action)))
        for column, value in zip(outcome, [*results, real.terms(info, self.task.logged)], strict=True):
            column[slot] = value

    @cached_property
    def names(self) -> list[str]:
        observed = [f"observation[{item}]" for item in range(self.observations.shape[1])]
        return [*_HEADER, *observed, *self._stepper.names()]

    @cached_property
    def _layout(self) -> int:
        """It has more digits than float32 does, so a state that was rounded shows too."""
        return 2**32 + 2 * zlib.crc32(repr([type(self.task.plain.core).__name__, self.names]).encode()) + 1

    def state(self) -> Floats:
        status = np.where(self.ended, _ENDED, np.where(self._on_twin(~self.ended), _PLAYING, _IN_PYTHON))
        own = self._stepper.rows()
        own[status != _PLAYING] = 0
        header = np.full(self.count, self._layout), status, self._steps, self._seeds.given, self._seeds.episodes
        return np.column_stack([*header, self.observations, own]) + 0.0  # A zero's sign may depend on the neighbours.

    def checked(self, state: Any) -> Floats:
        """With a row for each slot."""
        rows, size = numbers(state, "the state").astype(float), len(self.names)
        if rows.shape not in ((size,), (1, size), (self.count, size)):
            raise InputError(f"the state is shaped {rows.shape}. Give ({self.count}, {size}), or one row of {size}.")
        rows = np.atleast_2d(rows)
        header, own = rows[:, : len(_HEADER)], rows[:, size - self._stepper.size :]
        if np.isnan(own).any():
            name = self.names[size - self._stepper.size + int(np.isnan(own).any(axis=0).argmax())]
            raise InputError(f"the state holds NaN, in {name}. Give numbers.")
        is_whole = (header == header.clip(0, 2**53).round()).all() and header[:, _STATUS].max() <= _IN_PYTHON
        if not (is_whole and (header[:, _LAYOUT] == self._layout).all() and self._stepper.has_sound_generators(own)):
            raise InputError(
                "the state is of another task, or its counts or generators were changed. Take it from get_state, "
                "keep it in float64, and change only the task's own numbers."
            )
        if (header[:, _STATUS] == _IN_PYTHON).any():
            raise InputError(
                f"row {header[:, _STATUS].argmax()} is of an episode that had left the twin for Python, where its "
                "state cannot be read. Give another row."
            )
        return np.broadcast_to(rows, (self.count, size))

    def restore(self, rows: Floats) -> None:
        first = len(self.names) - self._stepper.size
        self._stepper.put(rows[:, first:])
        self.observations, self.ended = rows[:, len(_HEADER) : first].copy(), rows[:, _STATUS] == _ENDED
        self._steps[:], self._seeds.given[:], self._seeds.episodes[:] = rows[:, [_STEPS, _SEED, _EPISODE]].T
        self._restored[:] = True
        self._in_python.clear()

    def audit(self, most_steps: int) -> str:
        """How the twin differs from the real step under the actions of the longest episodes, if it does."""
        slots, history = np.argsort(-self._steps, kind="stable")[:AUDITED_EPISODES], list(self._history)
        remaining, space = iter(slots.tolist()), self.task.plain.actions.space

        def new_actor() -> Act:
            first = max(0, len(history) - self._steps[slot := next(remaining)])
            calls = itertools.cycle(history[first:] + history[:first])
            return lambda _: action_of(space, next(calls)[slot])

        with OwnGenerators():
            seeds = self._seeds.present()[slots].tolist()
            found = self._twin.audit_actors(new_actor, seeds, min(len(history), most_steps)) if history else ""
        self.watch.settle()
        return found

    def close(self) -> None:
        while self._instances:
            getattr(self._instances.pop().env, "close", lambda: None)()
