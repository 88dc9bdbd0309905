"""An instance of the environment in a worker, with the engine that plays it."""

from __future__ import annotations

from ars.arrays import Floats, Ints
from ars.engines.base import Engine, Unsupported
from ars.engines.loop import LoopEngine
from ars.engines.selection import (
    GENERIC,
    VECTOR,
    Candidates,
    Choice,
    Needs,
    fast_engine,
)
from ars.envs.building import BuiltEnv
from ars.envs.calls import replay_calls
from ars.envs.contract import GymSimulator, is_vector, read_spaces
from ars.envs.divergence import watching_for_divergence
from ars.envs.terms import step_with_terms
from ars.errors import InputError
from ars.policy import spaces
from ars.rollout.episodes import Episodes
from ars.rollout.jobs import STOCK_TERMS, Rollout
from ars.rollout.measures import Measures
from ars.workers.spec import WorkerSpec


class EnvWithEngine:
    """An environment with the engine that plays it."""

    built: BuiltEnv
    _is_open: bool

    def __init__(self, spec: WorkerSpec, candidates: Candidates, asked: str, evaluation: bool = False) -> None:
        kwargs = spec.env_kwargs | spec.eval_env_kwargs if evaluation else spec.env_kwargs
        self._spec, self._kwargs = spec, kwargs
        self._build(vector=candidates.vector and not spec.fresh_env)
        self.spaces = read_spaces(self.built.env)
        self._observations = self.spaces[0]
        needs = Needs(spec.log_info, spec.term_keys, spec.shaping is not None, spec.python_policy, spec.fresh_env)
        try:
            if is_vector(self.built.env):
                self.engine, self.choice = _vector_engine(spec, self.built)
            else:
                self.engine, self.choice = fast_engine(self.built, candidates, needs)
        except Unsupported as reason:
            if GENERIC not in candidates.names:
                raise InputError(f"{asked} is not possible: {reason}. Use {asked.split()[0]} auto.") from None
            self.engine = _generic_engine(spec, self.built, self.spaces[0])
            self.choice = Choice(GENERIC, str(reason))

    def run(self, rollout: Rollout, params: Floats, seeds: Ints, noise: Floats | None) -> Episodes:
        if not self._spec.fresh_env:
            return self._engine_for(rollout).run(rollout, params, seeds, noise)
        episodes = []
        for row in (slice(index, index + 1) for index in range(len(seeds))):
            self.close()
            self._build(vector=False)
            self.engine = _generic_engine(self._spec, self.built, self._observations)
            own_noise = None if noise is None else noise[row]
            episodes.append(self._engine_for(rollout).run(rollout, params[row], seeds[row], own_noise))
            self.close()  # A simulator with one world is then free for the evaluation's instance.
        return Episodes.joined(episodes)

    def close(self) -> None:
        if self._is_open:
            self._is_open = False
            self.built.close()

    def _build(self, vector: bool) -> None:
        self.built, self._is_open = self._spec.build(self._kwargs, vector), True
        self.call_result = replay_calls(self.built.env, self._spec.calls)

    def _engine_for(self, rollout: Rollout) -> Engine:
        """A saved policy may number the characters of a Text observation in another order."""
        if self.choice.name == VECTOR:  # It looks at each policy's.
            return self.engine
        if (observations := spaces.numbered_as(self.spaces[0], rollout.policy.observations)) != self._observations:
            self.engine, self._observations = _generic_engine(self._spec, self.built, observations), observations
        return self.engine


def _vector_engine(spec: WorkerSpec, built: BuiltEnv) -> tuple[Engine, Choice]:
    from ars.engines.vector.engine import VectorEngine
    from ars.envs.slots import Slots

    slots = Slots(built.env, _wants_stock_terms(spec))
    seeding = "a seed for each slot" if slots.seeds_each else "one seed for all slots, so a pair starts from two states"
    reason = f"{type(getattr(built.env, 'unwrapped', built.env)).__name__}, with {seeding}"
    return VectorEngine(slots, spec.log_info, spec.shaping), Choice(VECTOR, reason, slots.count)


def _wants_stock_terms(spec: WorkerSpec) -> bool:
    return bool(set(STOCK_TERMS) & {*Measures(spec.log_info).named, *spec.term_keys})


def _generic_engine(spec: WorkerSpec, built: BuiltEnv, observations: spaces.Space) -> Engine:
    simulator = GymSimulator(built.env)
    if _wants_stock_terms(spec):
        simulator.step = step_with_terms(built.env) or simulator.step
    return LoopEngine(watching_for_divergence(simulator, built.env), observations, spec.log_info, spec.shaping)
