"""What the user is told before a run starts or goes on."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from ars.common.messages import note, warn
from ars.common.options import flag
from ars.config.algorithm_choice import label_of
from ars.config.plan import Plan
from ars.config.settings import Settings
from ars.engines.selection import ENGINES, TWIN, VECTOR
from ars.envs.naming import EnvSource
from ars.envs.user_files import edited
from ars.policy import spaces
from ars.runs.manifest import Manifest
from ars.workers.group import WorkerGroup

_ANNOUNCED_NOTES = (
    "actuators",
    "integrator",
    "solver",
    "commands",
    "terrain",
    "stands",
)  # `ars check` prints them all.


def note_start(source: EnvSource) -> None:
    """Workers take seconds to build an environment and compile its twin, so this comes first."""
    note(f"environment  {source} (the workers are starting)")


def announce(settings: Settings, preset_name: str, workers: WorkerGroup) -> None:
    report = workers.report
    shapes = f"{spaces.label(report.observations)} -> {spaces.label(report.actions)}"
    note(f"algorithm    {label_of(settings.algo)} on {shapes}, preset {preset_name}, seed {settings.seed}")
    for topic in filter(report.notes.__contains__, _ANNOUNCED_NOTES):
        note(f"{topic:13}{report.notes[topic]}")
    engine = report.engine
    if workers.spec.recorded_engine == engine.name not in (TWIN, VECTOR) and settings.engine != engine.name:
        engine = replace(engine, reason="as so far in this run; --engine auto chooses again")
    note(f"engine       {engine}")
    if report.eval_engine.name != engine.name:
        note(f"evaluation   {report.eval_engine}")
    note_unused_precision(settings, workers)
    note(
        f"workers      {workers.count or '0 (in this process)'}"
        + (f" on Ray ({settings.ray_address})" if settings.ray_address else "")
    )
    note_step_cap(workers)


def note_unused_precision(settings: Settings, workers: WorkerGroup) -> None:
    engines = workers.report.engine.name, workers.report.eval_engine.name
    if settings.precision == "single" and TWIN not in engines:
        warn(f"--precision single has no effect: it is for the twin, and this is the {engines[0]} engine.")
    if settings.num_envs and VECTOR not in engines:
        warn(f"--num-envs has no effect: it is for the vector engine, and this is the {engines[0]} engine.")


def note_idle_slots(plan: Plan, workers: WorkerGroup) -> None:
    engine, episodes = workers.report.engine, plan.algorithm.batch_size() * plan.settings.episodes_per_direction
    if engine.name == VECTOR and episodes < engine.width:
        note(
            f"A batch of {episodes:,} episodes leaves {engine.width - episodes:,} of the {engine.width:,} slots idle. "
            "Use a larger batch, as with --directions, or fewer slots."
        )


def note_step_cap(workers: WorkerGroup) -> None:
    if not (workers.spec.episode_length or workers.report.step_limit):
        note(
            f"{workers.spec.source} declares no step limit, so an episode that has not ended by step "
            f"{workers.horizon():,} is cut there. --episode-length changes that."
        )


def warn_of_drift(before: Manifest, after: Manifest) -> None:
    drifts = [
        f"{package} {version} is now {after.versions.get(package, 'missing')}"
        for package, version in before.versions.items()
        if after.versions.get(package) != version
    ]
    if drifts:
        warn(f"the package versions have changed ({'; '.join(drifts)}), so the bytes may differ from now on.")
    if files := edited(before.checksums, after.checksums):
        note(f"The task is another: {files} changed since the run last trained. Its earlier scores are set aside.")
    if before.engine_used != after.engine_used:
        gone = "" if before.engine_used in (*ENGINES, VECTOR) else ", which this release no longer has,"
        warn(
            f"the run used the {before.engine_used} engine{gone} and goes on with {after.engine_used}, "
            "so the bytes may differ from now on."
        )


def warn_of_past_schedules(settings: Settings, changed: Collection[str], timesteps: int) -> None:
    for name, length in (("horizon_start", "horizon_timesteps"), ("reward_weights", "fade_timesteps")):
        if name in changed and getattr(settings, name) and 0 < (end := getattr(settings, length) or 0) <= timesteps:
            warn(
                f"{flag(name)} has no effect: it ends at step {end:,}, and the run is at {timesteps:,}. "
                f"Raise {flag(length)}, which counts from the run's start."
            )
