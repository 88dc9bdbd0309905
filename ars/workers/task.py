"""What a worker is built from, and what it reports once it is."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from ars.engines.selection import Choice
from ars.envs.naming import EnvSource
from ars.envs.shaping import Shaping
from ars.policy.spaces import Space

DEFAULT_EPISODE_LENGTH = 1000


@dataclass(frozen=True)
class Task:
    source: EnvSource
    env_kwargs: dict[str, Any] = field(default_factory=dict)
    eval_env_kwargs: dict[str, Any] = field(default_factory=dict)
    episode_length: int | None = None
    engine: str = "auto"  # As the flag.
    info_keys: tuple[str, ...] = ()  # Logged.
    term_keys: tuple[str, ...] = ()  # Weighted in the learning reward.
    shaping: Shaping | None = None
    precision: str | None = None
    eval_engine: str | None = None  # None is the one that trains.
    recorded_engine: str | None = None  # A run keeps to the engine that it has used so far.
    scoring: bool = False  # Nothing is trained, so `engine` means what it does in `ars eval`.


@dataclass(frozen=True)
class TaskReport:
    observations: Space
    actions: Space
    step_limit: int | None
    eval_step_limit: int | None
    engine: Choice
    eval_engine: Choice
