"""A plan is a run's checked settings and its algorithm. What the workers need is derived from it here."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

from ars.algorithms import ALGORITHMS
from ars.algorithms.base import Algorithm
from ars.common.errors import InputError, did_you_mean
from ars.common.limits import MAX_BATCH_BYTES, MAX_EPISODES_PER_BATCH
from ars.common.options import Setting, flag, settings_of
from ars.config.algorithm_choice import build_algorithm, class_of, label_of, refuse_clashes
from ars.config.settings import Settings
from ars.envs.naming import EnvSource
from ars.envs.shaping import SHAPINGS
from ars.policy.network import Network
from ars.pool.scheduler import Limits
from ars.rollout.jobs import TRACED_TERMS, LearningReward
from ars.workers.spec import WorkerSpec

# Stock tasks that pay for staying upright, on which a policy can score without travelling.
_WALKERS_WITH_BONUS = re.compile(r"((Hopper|Walker2[dD]|Ant|Humanoid)(BulletEnv)?|HalfCheetahBulletEnv)-v\d+")
PROGRESS_ONLY = LearningReward({"alive": 0.0, "cost": 0.0})


_PYTHON_ONLY = {name for name, setting in settings_of(Settings).items() if setting.option.python_only}
_COPIED_TO_WORKERS = {one.name for one in fields(WorkerSpec)} & settings_of(Settings).keys()
# A change to one of these needs new worker processes...
PROCESS_SETTINGS = {"env", "workers", "ray_address"}
# ...and a change to one of these may need a new environment in each.
WORKER_SETTINGS = _COPIED_TO_WORKERS | {"reward_weights"}


@dataclass(frozen=True)
class Plan:
    settings: Settings
    algorithm: Algorithm
    given: frozenset[str]  # The settings that the user chose, as opposed to a preset or a default.
    preset_name: str = ""  # For the user. Only a new run has one.
    needs_twin: bool = False  # The preset's table is the twin's, whose budget would take hours on another engine.
    shrinking: frozenset[str] = frozenset()  # The algorithm's settings that `fitted_to_width` has yet to scale.
    tunes: bool = False  # A new run's settings are still to be fitted to its task.
    tuned: dict[str, Any] = field(default_factory=dict)  # The settings that the run chose for itself.

    def values(self) -> dict[str, Any]:
        return self.settings.values() | self.algorithm.values()

    def saved_values(self) -> dict[str, Any]:
        return {name: value for name, value in self.values().items() if name not in _PYTHON_ONLY}


def known_settings(algo: str) -> dict[str, Setting]:
    refuse_clashes(algo, {*settings_of(Settings), "config"})
    return settings_of(Settings) | settings_of(class_of(algo))


def checked_values(values: Mapping[str, Any], algo: str, origin: str = "") -> dict[str, Any]:
    """Each value in its own type. `origin` names the file that they came from, if any."""
    known = known_settings(algo)
    try:
        for name in values.keys() - known.keys():
            if owners := [other for other in ALGORITHMS if name in known_settings(other)]:
                raise InputError(
                    f"{flag(name)} is a setting of --algo {' and '.join(owners)}, not of {label_of(algo)}. "
                    "Leave it out."
                )
            hint = did_you_mean(name, known) or " `ars train --help` lists them."
            raise InputError(f"there is no setting {name!r}.{hint}")
        return {name: known[name].checked(value) for name, value in values.items()}
    except InputError as error:
        raise InputError(f"in {origin}: {error}" if origin else str(error)) from None


def plan_of(values: Mapping[str, Any], given: Collection[str]) -> Plan:
    settings = Settings(**{name: values[name] for name in settings_of(Settings) if name in values})
    algorithm = build_algorithm(settings.algo, dict(values))
    if settings.aggregate != "mean" and not algorithm.black_box:
        raise InputError(f"--algo {settings.algo} learns from each episode's steps, so it has no use for --aggregate.")
    return Plan(settings, algorithm, frozenset(given))


def has_alive_bonus(settings: Settings) -> bool:
    return isinstance(settings.env, str) and _WALKERS_WITH_BONUS.fullmatch(settings.env) is not None


def worker_spec(
    settings: Settings, source: EnvSource, engine: str, recorded: str | None = None, precision: str | None = None
) -> WorkerSpec:
    """What the workers are built from. `recorded` and `precision` are what the run has used so far."""
    terms = {*settings.reward_weights, *(PROGRESS_ONLY.weights if has_alive_bonus(settings) else ())}
    terms -= {*TRACED_TERMS}  # The twin always has those.
    values = {name: getattr(settings, name) for name in _COPIED_TO_WORKERS}
    values |= {"engine": engine, "precision": settings.precision or precision}
    values["python_policy"] = settings.controller is not None
    if isinstance(settings.shaping, str):
        values["shaping"] = SHAPINGS[settings.shaping]
    if settings.wrapper and not source.workdir:  # The run must remember where they were named from.
        source = replace(source, workdir=os.getcwd())
    return WorkerSpec(source, term_keys=tuple(sorted(terms)), recorded_engine=recorded, **values)


def limits_of(settings: Settings) -> Limits:
    return Limits(settings.episode_timeout, settings.recycle_every, settings.worker_memory)


def refuse_oversized(plan: Plan, network: Network | None = None) -> None:
    together = 1 if "starts" in plan.tuned else plan.settings.starts  # In a tuning run they take turns.
    episodes = plan.algorithm.batch_size() * plan.settings.episodes_per_direction * together
    if episodes > MAX_EPISODES_PER_BATCH:
        raise InputError(
            f"a batch would have {episodes:,} episodes, and the limit is {MAX_EPISODES_PER_BATCH:,}. "
            f"Lower {'--starts, ' * (together > 1)}--directions or --episodes-per-direction."
        )
    if network is not None:
        # Each episode sends up to a small delta, and brings back two statistics for each input.
        size = 8 * max(episodes, plan.settings.eval_episodes) * (2 * network.inputs + min(network.size, 1024))
        if size > MAX_BATCH_BYTES:
            raise InputError(
                f"a batch would take {size / 2**30:,.1f} GiB, and the limit is {MAX_BATCH_BYTES // 2**30}. "
                "Lower --directions or --eval-episodes, or use a smaller observation."
            )
