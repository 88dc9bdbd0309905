"""An instance of the environment in a worker, with the engine that plays it."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from ars.common.arrays import Floats, Ints
from ars.common.chatter import silenced
from ars.common.errors import InputError
from ars.engines.base import Engine, Unsupported
from ars.engines.loop import LoopEngine
from ars.engines.selection import (
    GYM,
    TWIN,
    VECTOR,
    Candidates,
    EngineChoice,
    Needs,
    fast_engine,
)
from ars.envs.building import BuiltEnv
from ars.envs.calls import apply_calls, replay_calls
from ars.envs.carried import ResetWatch
from ars.envs.contents import EnvSnapshot, Place, alike
from ars.envs.contract import GymSimulator, is_vector, read_spaces
from ars.envs.divergence import watching_for_divergence
from ars.envs.naming import is_simulator
from ars.envs.terms import step_with_terms
from ars.envs.wrappers import layers
from ars.policy import spaces
from ars.rollout.episodes import Episodes
from ars.rollout.jobs import STOCK_TERMS, Rollout
from ars.rollout.measures import Measures
from ars.workers.leaky import BULLET, bullet_clients, disconnect, is_in_sight, leaky_simulator
from ars.workers.spec import WorkerSpec

_STOCK_PACKAGES = ("gymnasium.", "ars.", "pybullet_envs_gymnasium.")


class EnvWithEngine:
    """An environment with the engine that plays it. Where state leaks, each episode gets a fresh instance."""

    built: BuiltEnv
    engine: Engine
    _is_open: bool

    def __init__(
        self, spec: WorkerSpec, candidates: Candidates, asked: str, evaluation: bool = False, folder: str = ""
    ) -> None:
        """`folder` is where the process's first instance was built, if this is not that one."""
        self.folder = folder
        kwargs = spec.env_kwargs | spec.eval_env_kwargs if evaluation else spec.env_kwargs
        self._spec, self._kwargs, self._calls = spec, kwargs, spec.calls
        if spec.left_twin:
            candidates = replace(candidates, names=tuple(name for name in candidates.names if name != TWIN))
        self._vector = candidates.vector and not spec.fresh_env
        self._renews = bool(spec.fresh_env or spec.leaks)
        self._kept: list[str] = []  # Once an instance has something to lose, it is no longer replaced.
        self._clients: set[int] = set()  # Its own connections to PyBullet.
        self._build()
        self.spaces = read_spaces(self.built.env)
        self._observations = self.spaces[0]
        needs = Needs(spec.log_info, spec.term_keys, spec.shaping is not None, spec.python_policy, self._renews)
        reason = ""
        if not is_vector(self.built.env):
            try:
                with self._noting_clients():
                    self.engine, self.choice = fast_engine(self.built, candidates, needs, self._before_trial)
                return
            except Unsupported as refusal:
                if GYM not in candidates.names:
                    raise InputError(f"{asked} is not possible: {refusal}. Use {asked.split()[0]} auto.") from None
                reason = str(refusal)
        remark = self._renew_if_leaky() if spec.fresh_env is None and not spec.leaks else ""
        choice = self._start_own_engine()
        self.choice = replace(choice, reason="; ".join(filter(None, [reason, choice.reason, remark])))

    @property
    def is_stock(self) -> bool:
        """Whether none of it is the user's code, so that two instances are known to share nothing."""
        env = self.built.env
        core = getattr(env, "unwrapped", env)
        origin = self.built.entry_point or (type(core).__module__ if is_simulator(core) else "")
        return all(
            name.startswith(_STOCK_PACKAGES) for name in [origin, *(type(one).__module__ for one in layers(env))]
        )

    def run(self, rollout: Rollout, params: Floats, seeds: Ints, noise: Floats | None) -> Episodes:
        if not self._renews or self._kept:
            return self._engine_for(rollout).run(rollout, params, seeds, noise)
        episodes, width = [], self.choice.width
        for rows in (slice(start, start + width) for start in range(0, len(seeds), width)):
            if not self._kept:
                self.close()
                with silenced():  # What a build prints has been shown once.
                    self._build()
                self._start_own_engine()
            own_noise = None if noise is None else noise[rows]
            with self._noting_clients():
                episodes.append(self._engine_for(rollout).run(rollout, params[rows], seeds[rows], own_noise))
            self._kept = [] if self._spec.fresh_env else self.kept_state()
            self.rest()
        return Episodes.joined(episodes)

    def kept_state(self) -> list[str]:
        """What a fresh instance would erase, although it may be kept on purpose."""
        if not is_in_sight(self.built.env):
            return ["the state in its own processes"]
        return self._kept or (self._watch.kept() if self._is_open else [])

    def call(self, calls: tuple[str, ...]) -> None:
        done, self._calls = len(self._calls), self._calls + calls
        if self._is_open:
            self.call_result = apply_calls(self.built.env, self._calls, self._spec.shared_before_calls, done)
            if self.choice.name == TWIN:
                self.engine.refresh()  # type: ignore[attr-defined]
        else:
            self._build()
        self.rest()

    def take_turns(self) -> None:
        """From now on, exist only for the length of an episode."""
        self._renews = self.choice.name in (GYM, VECTOR)
        self.rest()

    def rest(self) -> None:
        """Close an instance that no episode will use."""
        if self._renews and not self._kept:
            self.close()

    def close(self) -> None:
        if self._is_open:
            self._is_open = False
            self.built.close()
            if self._renews:  # Its finalizers must run before the next one is built.
                self.built, self._watch = replace(self.built, env=None), ResetWatch(None)
                vars(self).pop("engine", None)
                disconnect(self._clients)

    def _build(self) -> None:
        self._spec.load()  # A connection that the module opens is not the instance's.
        with contextlib.suppress(FileNotFoundError):  # A constructor may change the folder by a relative path.
            self.folder = self.folder or os.getcwd()
            os.chdir(self.folder)
        self._clients = set()
        with self._noting_clients():
            self.built, self._is_open = self._spec.build(self._kwargs, self._vector), True
            self.call_result = replay_calls(self.built.env, self._calls, self._spec.shared_before_calls)
        self._watch = ResetWatch(self.built.env)

    def _before_trial(self) -> Callable[[], BuiltEnv]:
        return partial(self._after_trial, self._state_at_reset())

    def _after_trial(self, before: dict[Place, list[Any]] | None) -> BuiltEnv:
        """An instance whose counts and statistics have seen no trial. A build may be slow, so only a mark costs one."""
        if leaky_simulator(self.built.env) is None:
            after = None if before is None else self._state_at_reset()
            if not (before and after and all(alike(value, before.get(place, [])) for place, value in after.items())):
                self.close()
                self._build()
        return self.built

    def _state_at_reset(self) -> dict[Place, list[Any]] | None:
        """None where a new instance is the simpler way: a stock one is quick, and the twin may lighten a Simulator."""
        env = self.built.env
        if not (self.is_stock or is_simulator(getattr(env, "unwrapped", env))):
            with contextlib.suppress(Exception):  # Training meets it again, and reports it in full.
                GymSimulator(env).reset(0)
                return EnvSnapshot(env).values
        return None

    @contextlib.contextmanager
    def _noting_clients(self) -> Iterator[None]:
        others = bullet_clients()
        try:
            yield
        finally:
            self._clients |= bullet_clients() - others

    def _renew_if_leaky(self) -> str:
        """What to tell the user, if its simulator is of a kind that needs fresh instances."""
        if (simulator := leaky_simulator(self.built.env)) is None or not is_in_sight(self.built.env):
            return ""
        if simulator == BULLET and not self._connects_anew():
            self._kept = ["a connection to PyBullet that its instances share"]
            return ""
        self._renews = True
        return f"a fresh instance for each episode, since {simulator} lets state through a reset"

    def _connects_anew(self) -> bool:
        """Whether each instance has a simulation of its own. Another would load its bodies into the same one."""
        self._reset_once()
        if not self._clients:
            return False
        self._renews = True
        self.close()
        self._renews = False
        try:
            self._build()
            self._reset_once()
        except sys.modules["pybullet"].error:  # Only its first instance connects.
            sys.modules["pybullet"].connect(sys.modules["pybullet"].DIRECT)
            self._build()
            return False
        return True

    def _reset_once(self) -> None:
        with self._noting_clients():
            GymSimulator(self.built.env).reset(0)

    def _start_own_engine(self) -> EngineChoice:
        """The engine that calls the environment's own `step`."""
        spec, env, on_reset = self._spec, self.built.env, self._watch.after_reset
        if not is_vector(env):
            simulator = GymSimulator(env, on_reset)
            if _wants_stock_terms(spec):
                simulator.step = step_with_terms(env) or simulator.step
            watched = watching_for_divergence(simulator, env)
            self.engine = LoopEngine(watched, self._observations, spec.log_info, spec.shaping)
            return EngineChoice(GYM, "")
        from ars.engines.vector.engine import VectorEngine
        from ars.envs.slots import VectorSlots

        slots = VectorSlots(env, _wants_stock_terms(spec), on_reset)
        self.engine = VectorEngine(slots, spec.log_info, spec.shaping)
        seeding = (
            "a seed for each slot" if slots.seeds_each else "one seed for all slots, so a pair starts from two states"
        )
        return EngineChoice(VECTOR, f"{type(getattr(env, 'unwrapped', env)).__name__}, with {seeding}", slots.count)

    def _engine_for(self, rollout: Rollout) -> Engine:
        """A saved policy may number the characters of a Text observation in another order."""
        if self.choice.name == VECTOR:  # It looks at each policy's.
            return self.engine
        if (observations := spaces.numbered_as(self.spaces[0], rollout.policy.observations)) != self._observations:
            self._observations = observations
            self._start_own_engine()
        return self.engine


def _wants_stock_terms(spec: WorkerSpec) -> bool:
    return bool(set(STOCK_TERMS) & {*Measures(spec.log_info).named, *spec.term_keys})
