"""The twin of an `ars.Simulator`: its own methods, traced."""

from __future__ import annotations

import math
import random
from collections.abc import Mapping
from typing import Any

import numpy as np

from ars.arrays import Floats, Ints
from ars.compiler.arrays import KEEPS_STATE, TracedArray, lift, typed
from ars.compiler.functions import floor
from ars.compiler.ir import Type
from ars.compiler.memory import Slots
from ars.compiler.stand_ins import DRAWS, fingerprint
from ars.compiler.tracer import Scalar, cast, is_traced
from ars.compiler.ufuncs import MOST_OPERATIONS, add, check_length
from ars.compiler.user_code import Untraceable, UserCode
from ars.engines.base import Unsupported
from ars.engines.twin.starts import drawn_starts
from ars.engines.twin.task import Transition
from ars.envs.contract import GymSimulator
from ars.physics.vectors import Vector
from ars.tasks.noise import Noise, drawn_words
from ars.tasks.simulator import Simulator, action_dtype

_TRIAL_SEEDS = range(8)
_OWN_ATTRIBUTES = {"state", "random", "_noise", "_steps", "_np_random", "_np_random_seed"}


class _TracedNoise(Noise):
    drawn = False

    def _array(self, items: list[Scalar], shape: tuple[int, ...]) -> Any:
        self.drawn = True
        return typed(np.array(items, object).reshape(shape), float)

    def _next(self) -> Scalar:
        check_length()
        return super()._next()

    def _remainder(self, product: Scalar, modulus: float) -> Scalar:
        """The half keeps the quotient clear of whole numbers, however it is rounded."""
        return product - modulus * floor((product + 0.5) / modulus)


class SimulatorTask:
    _base: type[Simulator] = Simulator
    _place_for_code = "initial_state or dynamics"
    _set_at_start = "reads what initial_state sets for each episode. Make it a part of the state"

    def __init__(self, simulator: Simulator) -> None:
        for name in ("reset", "step"):
            if getattr(getattr(simulator, name), "__func__", None) is not getattr(self._base, name):
                owner = type(simulator).__name__
                raise Unsupported(f"{owner} has a {name} of its own. Move that code to {self._place_for_code}")
        self._simulator, self._plain, self._noise = simulator, GymSimulator(simulator), _TracedNoise([])
        set_at_start, self._needs_seeding = self._try_starts(), False
        space, self._words = simulator.action_space, Slots(2, Type.DOUBLE)
        self.action_size = math.prod(space.shape or ())
        self.start_size = self._allocate() + 2

        # Whatever the methods make on first use is then made of plain numbers.
        with np.errstate(all="ignore"):
            simulator.step(space.sample())
        refused = dict.fromkeys(set_at_start, self._set_at_start) | {"state": KEEPS_STATE, "np_random": DRAWS}
        noise = {"random": self._noise} if simulator.random is simulator._noise else {}
        self._code = UserCode(simulator, refused, **noise)

    def _allocate(self) -> int:
        """Make the state's arrays, and say how many numbers it starts from."""
        self._shape = self._simulator.state.shape
        if (size := self._simulator.state.size) > MOST_OPERATIONS:
            raise Unsupported(f"the state has {size:,} numbers, and it compiles at most {MOST_OPERATIONS:,}")
        self._state = Slots(size)
        return size

    def _try_starts(self) -> set[str]:
        """The attributes that `initial_state` changes."""
        simulator, seen = self._simulator, []
        for seed in _TRIAL_SEEDS:
            self._plain.reset(seed)
            seen.append({name: fingerprint(value) for name, value in vars(simulator).items()})
        names = {name for prints in seen for name in prints if prints[name] != seen[0].get(name)}
        return names - _OWN_ATTRIBUTES - {"action_space", "observation_space"}

    def starts(self, seeds: Ints) -> Floats:
        rows = np.ones((len(seeds), self.start_size))
        if len(seeds) and not self._needs_seeding:
            before = _other_generators(self._simulator)
            drawn = drawn_starts(seeds, self._draw)
            rows[:, : drawn.shape[1]] = drawn
            # Seeding the global generators takes longer than a short episode, so it waits until one is drawn from.
            self._needs_seeding = before != _other_generators(self._simulator)
        if self._needs_seeding:
            for row, seed in zip(rows, seeds.tolist(), strict=True):
                self._plain.reset(seed)
                row[:-2], row[-2:] = self._present_start(), self._simulator._noise.first_words
        return rows

    def _draw(self, rng: np.random.Generator) -> Any:
        self._simulator._np_random = rng
        state = self._new_start(rng)
        return np.concatenate([state, drawn_words(rng)]) if self._noise.drawn else state

    def _new_start(self, rng: np.random.Generator) -> Floats:
        return self._sized(self._simulator.initial_state(rng))

    def _present_start(self) -> Floats:
        return self._sized(self._simulator.state)

    def _sized(self, state: Any) -> Any:
        if (flat := np.array(state, float).ravel()).size != len(self._state):
            raise self._simulator._wrong("initial_state", f"{flat.size} numbers", f"{len(self._state)} every time")
        return flat

    def reset(self, start: Vector, lanes: Scalar) -> Vector:
        self._noise.words = list(start[-2:])
        state = typed(start[:-2].reshape(self._shape), float)
        observation = self._observe(state)
        self._state.write(state.items.flat, only=lanes)
        self._words.write(self._noise.words, only=lanes)
        return observation

    def step(self, action: Vector) -> Transition:
        space, self._noise.words = self._simulator.action_space, list(self._words.read())
        state = TracedArray(self._state.read().reshape(self._shape), float)
        given = TracedArray(action.reshape(space.shape or ()), action_dtype(space))
        following = self._numbers(self._call("dynamics", state, given)).reshape(self._shape)
        transition = self._outcome(state, given, following)
        self._state.write(following.items.flat)
        return transition

    def _outcome(self, state: Any, given: TracedArray, following: Any) -> Transition:
        reward, terms = self._call("reward", state, given, following), {}
        if isinstance(reward, Mapping):
            terms = {name: self._numbers(term).items.item() for name, term in reward.items()}
            total: Scalar = 0.0
            for term in terms.values():
                total = add(total, term)
        else:
            total = self._numbers(reward).items.item()
        ended = lift(self._call("terminated", following)).items.item()
        observation = self._observe(following)
        self._words.write(self._noise.words)
        return Transition(observation, total, terms, cast(ended, Type.MASK) if is_traced(ended) else bool(ended))

    def state_of(self, env: Any) -> list[tuple[Slots, Floats]]:
        return [(self._state, np.array(env.state, float).ravel()), (self._words, np.array(env._noise.words))]

    def _observe(self, state: Any) -> Vector:
        observation = self._numbers(self._call("observe", state))
        return self._numbers(observation.astype(self._simulator.observation_space.dtype)).items.ravel()

    def _call(self, method: str, *arguments: Any) -> Any:
        copies = (TracedArray(a.items.copy(), a.dtype) if isinstance(a, TracedArray) else a for a in arguments)
        try:
            return self._code.call(method, *copies)
        except Untraceable as reason:
            raise Unsupported(str(reason)) from None

    @staticmethod
    def _numbers(result: Any) -> TracedArray:
        return lift(lift(result).astype(float))


def _other_generators(simulator: Simulator) -> Any:
    spaces = simulator.action_space, simulator.observation_space
    _, key, *rest = np.random.get_state()
    return random.getstate(), np.asarray(key).tobytes(), rest, [space.np_random.bit_generator.state for space in spaces]
