"""An instance of the environment with the engine that plays it."""

from __future__ import annotations

from dataclasses import replace

from ars.common.arrays import Floats, Ints
from ars.common.chatter import silenced
from ars.common.errors import InputError
from ars.engines.base import Engine, Unsupported
from ars.engines.selection import GYM, TWIN, VECTOR, Candidates, EngineChoice, Needs, fast_engine
from ars.envs.contract import is_vector, read_spaces
from ars.policy import spaces
from ars.rollout.episodes import Episodes
from ars.rollout.jobs import Rollout
from ars.workers.instance import Instance
from ars.workers.leaky import PYBULLET, is_in_sight, leaky_simulator
from ars.workers.own_step import own_engine
from ars.workers.spec import WorkerSpec


class Player:
    """Where state leaks through a reset, it gives each episode a fresh instance."""

    engine: Engine

    def __init__(
        self, spec: WorkerSpec, candidates: Candidates, asked: str, evaluation: bool = False, folder: str = ""
    ) -> None:
        kwargs = spec.env_kwargs | spec.eval_env_kwargs if evaluation else spec.env_kwargs
        if spec.left_twin:
            candidates = replace(candidates, names=tuple(name for name in candidates.names if name != TWIN))
        self._spec, self._renews = spec, bool(spec.fresh_env or spec.leaks)
        self._kept: list[str] = []  # Once an instance has something to lose, it is no longer replaced.
        self.instance = instance = Instance(spec, kwargs, candidates.vector and not spec.fresh_env, folder)
        self.spaces = read_spaces(instance.env)
        self._observations = self.spaces[0]
        needs = Needs(spec.log_info, spec.term_keys, spec.shaping is not None, spec.python_policy, self._renews)
        reason = ""
        if not is_vector(instance.env):
            try:
                with instance.noting_clients():
                    self.engine, self.choice = fast_engine(instance.built, candidates, needs, instance.before_trial)
                return
            except Unsupported as refusal:
                if GYM not in candidates.names:
                    raise InputError(f"{asked} is not possible: {refusal}. Use {asked.split()[0]} auto.") from None
                reason = str(refusal)
        remark = self._renew_if_leaky() if spec.fresh_env is None and not spec.leaks else ""
        choice = self._start_own_engine()
        self.choice = replace(choice, reason="; ".join(filter(None, [reason, choice.reason, remark])))

    def run(self, rollout: Rollout, params: Floats, seeds: Ints, noise: Floats | None) -> Episodes:
        if not self._renews or self._kept:
            return self._engine_for(rollout).run(rollout, params, seeds, noise)
        episodes, width = [], self.choice.width
        for rows in (slice(start, start + width) for start in range(0, len(seeds), width)):
            if not self._kept:
                self.close()
                with silenced():  # What a build prints has been shown once.
                    self.instance.build()
                self._start_own_engine()
            own_noise = None if noise is None else noise[rows]
            with self.instance.noting_clients():
                episodes.append(self._engine_for(rollout).run(rollout, params[rows], seeds[rows], own_noise))
            self._kept = [] if self._spec.fresh_env else self.kept_state()
            self.rest()
        return Episodes.joined(episodes)

    def kept_state(self) -> list[str]:
        """What a fresh instance would erase, although it may be kept on purpose."""
        if not is_in_sight(self.instance.env):
            return ["the state in its own processes"]
        return self._kept or (self.instance.watch.kept() if self.instance.is_open else [])

    def call(self, calls: tuple[str, ...]) -> None:
        self.instance.call(calls)
        if self.choice.name == TWIN:
            self.engine.refresh()  # type: ignore[attr-defined]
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
        if self.instance.is_open:
            self.instance.close()
            if self._renews:
                vars(self).pop("engine", None)  # It holds the environment too.
                self.instance.release()

    def _renew_if_leaky(self) -> str:
        """What to tell the user, if its simulator is of a kind that needs fresh instances."""
        if (simulator := leaky_simulator(self.instance.env)) is None or not is_in_sight(self.instance.env):
            return ""
        if simulator == PYBULLET and not self.instance.connects_anew():
            self._kept = ["a connection to PyBullet that its instances share"]
            return ""
        self._renews = True
        return f"a fresh instance for each episode, since {simulator} lets state through a reset"

    def _start_own_engine(self) -> EngineChoice:
        self.engine, choice = own_engine(self.instance, self._spec, self._observations)
        return choice

    def _engine_for(self, rollout: Rollout) -> Engine:
        """A saved policy may number the characters of a Text observation in another order."""
        if self.choice.name == VECTOR:  # It looks at each policy's.
            return self.engine
        if (observations := spaces.numbered_as(self.spaces[0], rollout.policy.observations)) != self._observations:
            self._observations = observations
            self._start_own_engine()
        return self.engine
