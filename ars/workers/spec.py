"""What a worker is built from, and what it reports once it is built."""

from __future__ import annotations

import random
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ars.engines.selection import (
    Choice,
)
from ars.envs.building import BuiltEnv, build_env
from ars.envs.naming import EnvSource
from ars.envs.shaping import Shaping
from ars.policy import spaces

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
    fresh_env: bool = False

    def build(self, kwargs: dict[str, Any], vector: bool = False) -> BuiltEnv:
        """A single environment, unless `vector` allows the other kind."""
        # What a module or a constructor draws from the global generators is then the same in every worker.
        _seed_globals()
        self.source.load()
        _seed_globals()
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
    checksums: dict[str, str] = field(default_factory=dict)  # Of the user's files behind it.
    shares_world: bool = False  # The evaluation's instance disturbs the training's.


def _seed_globals() -> None:
    random.seed(0)
    np.random.seed(0)
