"""The handler that lives in each worker: an environment, its engine, and jobs turned into episodes."""

from __future__ import annotations

import math
import warnings
from dataclasses import dataclass, field, replace
from typing import Any

from ars.engines.base import Engine, Unsupported
from ars.engines.loop import LoopEngine
from ars.engines.selection import (
    GENERIC,
    TWIN,
    VECTOR,
    Candidates,
    Choice,
    Needs,
    fast_engine,
    for_scoring,
    for_training,
)
from ars.envs.building import BuiltEnv, build_env
from ars.envs.calls import apply_calls, replay_calls
from ars.envs.contract import GymSimulator, is_vector, read_spaces
from ars.envs.divergence import watching_for_divergence
from ars.envs.naming import EnvSource, is_simulator
from ars.envs.shaping import Shaping
from ars.envs.terms import step_with_terms
from ars.errors import InputError
from ars.policy import spaces
from ars.policy.actions import ActionMap
from ars.policy.signals import described_io
from ars.rollout.episodes import Episodes
from ars.rollout.jobs import STOCK_TERMS, Jobs, Rollout

DEFAULT_EPISODE_LENGTH = 1000

# A chunk's parameters and noise are expanded this many numbers at a time.
_NUMBERS_AT_ONCE = 2**19
_NUMBERS_AT_ONCE_FOR_LANES = 2**22  # Lanes idle at the end of each call, so their calls are larger.


@dataclass(frozen=True)
class WorkerSpec:
    """What a worker is built from. A field with the name of a run setting gets that setting's value."""

    source: EnvSource
    env_kwargs: dict[str, Any] = field(default_factory=dict)
    eval_env_kwargs: dict[str, Any] = field(default_factory=dict)
    episode_length: int | None = None
    engine: str = "auto"  # As the flag.
    log_info: tuple[str, ...] = ()
    term_keys: tuple[str, ...] = ()  # Weighted in the learning reward.
    shaping: Shaping | None = None
    precision: str | None = None
    eval_engine: str | None = None  # None is the one that trains.
    recorded_engine: str | None = None  # A run keeps to the engine that it has used so far.
    scoring: bool = False  # Nothing is trained, so `engine` means what it does in `ars eval`.
    python_policy: bool = False  # A user's controller, which the twin cannot run.
    calls: tuple[str, ...] = ()  # What `Trainer.call` has done to the environment, in order.
    wrapper: tuple[Any, ...] | None = None
    num_envs: int | None = None

    def build(self, kwargs: dict[str, Any], vector: bool = False) -> BuiltEnv:
        """A single environment, unless `vector` allows the other kind."""
        if vector:
            return build_env(self.source, kwargs, self.episode_length, self.wrapper or (), self.num_envs)
        return build_env(self.source, kwargs, self.episode_length, self.wrapper or ()).single()


@dataclass(frozen=True)
class WorkerReport:
    """What a worker reports once it is built."""

    observations: spaces.Space
    actions: spaces.Space
    step_limit: int | None
    eval_step_limit: int | None
    engine: Choice
    eval_engine: Choice
    notes: dict[str, str] = field(default_factory=dict)  # What was guessed about a robot, by topic.
    preset_task: str | None = None  # The task whose preset suits it.
    io: dict[str, Any] | None = None  # From the environment's `describe_io`.


class EpisodeRunner:
    def __init__(self, spec: WorkerSpec) -> None:
        # A non-finite episode is counted and warned of once, by the trainer.
        warnings.filterwarnings("ignore", category=RuntimeWarning, module=r"ars\.")
        self._spec = spec
        self._scoring: dict[str, _EnvWithEngine] = {}
        candidates = for_training(spec.engine, spec.precision, spec.recorded_engine)
        if spec.scoring:
            candidates = for_scoring(spec.engine, spec.precision)
        self._training = self._evaluation = training = _EnvWithEngine(spec, candidates, f"--engine {spec.engine}")
        name = training.choice.name
        if spec.eval_env_kwargs or spec.eval_engine not in (None, name, spec.engine):
            asked = f"--eval-engine {spec.eval_engine}" if spec.eval_engine else f"--engine {spec.engine}"
            candidates = for_training(
                spec.eval_engine or spec.engine, spec.precision, None if spec.eval_engine else name
            )
            self._evaluation = _EnvWithEngine(spec, candidates, asked, evaluation=True)
        evaluation = self._evaluation
        if list(map(spaces.label, training.spaces)) != list(map(spaces.label, evaluation.spaces)):
            found, needed = (" -> ".join(map(spaces.label, env.spaces)) for env in (evaluation, training))
            raise InputError(
                f"--eval-env-kwargs changes the spaces from {needed} to {found}. "
                "Put that argument in --env-kwargs, so that training has it too."
            )
        ActionMap(training.spaces[1])  # Refuses an action space that no policy can serve.
        limits, core = (
            (training.built.step_limit, evaluation.built.step_limit),
            getattr(training.built.env, "unwrapped", None),
        )
        own: dict[str, Any] = {"preset_task": training.built.task} | (core._report() if is_simulator(core) else {})
        io = described_io(training.built.env, *training.spaces)
        self.report = WorkerReport(*training.spaces, *limits, training.choice, evaluation.choice, io=io, **own)

    def __call__(self, rollout: Rollout, jobs: Jobs) -> Episodes:
        env = self._env_for(rollout)
        engine, width = env.engine_for(rollout), env.choice.width
        numbers_per_job = max(1, rollout.policy.params.size)
        if rollout.exploration is not None:
            numbers_per_job += rollout.horizon * rollout.policy.network.outputs
        at_once = _NUMBERS_AT_ONCE if width == 1 else _NUMBERS_AT_ONCE_FOR_LANES
        calls = math.ceil(len(jobs) * numbers_per_job / at_once)
        stride = width * math.ceil(len(jobs) / (calls * width))
        parts = [jobs] if calls == 1 else (jobs[start : start + stride] for start in range(0, len(jobs), stride))
        episodes = Episodes.joined(
            [engine.run(rollout, part.params(rollout), part.seeds, part.output_noise(rollout)) for part in parts]
        )
        episodes.mark_nonfinite()
        return episodes

    @property
    def call_result(self) -> Any:
        return self._training.call_result

    def call(self, calls: tuple[str, ...]) -> bool:
        """Make these further calls. False, with nothing done, if an engine has copied the environment's constants."""
        if any(env.choice.name not in (GENERIC, VECTOR) for env in self._envs()):
            return False
        for env in self._envs():
            env.call_result = apply_calls(env.built.env, calls)
        self._spec = replace(self._spec, calls=self._spec.calls + calls)
        return True

    def close(self) -> None:
        for env in self._envs():
            env.built.close()

    def _envs(self) -> list[_EnvWithEngine]:
        return list(dict.fromkeys([self._training, self._evaluation, *self._scoring.values()]))

    def _env_for(self, rollout: Rollout) -> _EnvWithEngine:
        if not rollout.evaluation:
            return self._training
        if (name := other_engine(rollout, self.report)) is None:
            return self._evaluation
        if name not in self._scoring:  # Most workers never need it, or only once the run has ended.
            candidates = for_scoring("auto" if name == VECTOR else name, self._spec.precision if name == TWIN else None)
            candidates = replace(candidates, vector=False)  # Its jobs do not come in blocks.
            self._scoring[name] = _EnvWithEngine(self._spec, candidates, f"--engine {name}", evaluation=True)
        return self._scoring[name]


def other_engine(rollout: Rollout, report: WorkerReport) -> str | None:
    """The engine that a rollout is to be scored on, or None if that is the one that evaluates."""
    if (rollout.scored_on == TWIN) == (report.eval_engine.name == TWIN):
        return None
    return rollout.scored_on


class _EnvWithEngine:
    """An environment with the engine that plays it."""

    def __init__(self, spec: WorkerSpec, candidates: Candidates, asked: str, evaluation: bool = False) -> None:
        kwargs = spec.env_kwargs | spec.eval_env_kwargs if evaluation else spec.env_kwargs
        self.built = spec.build(kwargs, candidates.vector)
        self.call_result = replay_calls(self.built.env, spec.calls)
        self.spaces = read_spaces(self.built.env)
        self._spec, self._observations = spec, self.spaces[0]
        needs = Needs(spec.log_info, spec.term_keys, spec.shaping is not None, python_policy=spec.python_policy)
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

    def engine_for(self, rollout: Rollout) -> Engine:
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
    return bool(set(STOCK_TERMS) & {*spec.log_info, *spec.term_keys})


def _generic_engine(spec: WorkerSpec, built: BuiltEnv, observations: spaces.Space) -> Engine:
    simulator = GymSimulator(built.env)
    if _wants_stock_terms(spec):
        simulator.step = step_with_terms(built.env) or simulator.step
    return LoopEngine(watching_for_divergence(simulator, built.env), observations, spec.log_info, spec.shaping)
