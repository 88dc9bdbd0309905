"""What a worker is built from, and what it reports once it is built."""

from __future__ import annotations

import random
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ars.engines.selection import EngineChoice
from ars.envs.building import BuiltEnv, build_env
from ars.envs.naming import EnvSource
from ars.envs.shaping import Shaping
from ars.envs.terms import keep_former_terms
from ars.policy import spaces
from ars.tasks.versions import building

DEFAULT_EPISODE_LENGTH = 1000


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
    task_version: int | None = None
    fresh_env: bool | None = None  # None gives fresh instances where state is known to leak.
    leaks: bool = False  # A check has found that it does.
    former_terms: bool = False  # The reward's terms mean what they did when an older run was recorded.
    left_twin: bool = False  # It failed an audit, or replayed most episodes.
    shared_before_calls: dict[Any, Any] = field(default_factory=dict, compare=False)  # Each process's own notes.
    cures: dict[str, Any] = field(default_factory=dict)  # The fields that the run has set, and not its user.

    def cured(self, cures: dict[str, Any]) -> WorkerSpec:
        """With these values for its fields, which a checkpoint records so that a resume has them too."""
        return replace(self, **cures, cures=self.cures | cures)

    def load(self) -> None:
        """Run the user's module. What it or a constructor draws from the global generators is alike in every worker."""
        _seed_globals()
        self.source.load()

    def build(self, kwargs: dict[str, Any], vector: bool = False) -> BuiltEnv:
        """A single environment, unless `vector` allows the other kind."""
        self.load()
        _seed_globals()
        with building(self.task_version):
            built = build_env(
                self.source, kwargs, self.episode_length, self.wrapper or (), self.num_envs if vector else None
            )
        if self.former_terms:
            keep_former_terms(getattr(built.env, "unwrapped", built.env))
        return built if vector else built.single()


@dataclass(frozen=True)
class WorkerReport:
    """What a worker reports once it is built."""

    observations: spaces.Space
    actions: spaces.Space
    step_limit: int | None
    eval_step_limit: int | None
    engine: EngineChoice
    eval_engine: EngineChoice
    notes: dict[str, str] = field(default_factory=dict)  # What was guessed about a robot, by topic.
    preset_task: str | None = None  # The task whose preset suits it.
    task_version: int | None = None  # Only a robot's task has several.
    io: dict[str, Any] | None = None  # From the environment's `describe_io`.
    checksums: dict[str, str] = field(default_factory=dict)  # Of the user's files behind it.


def _seed_globals() -> None:
    random.seed(0)
    np.random.seed(0)
