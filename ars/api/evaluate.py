"""Scoring a policy on the environment's own reward."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from ars.api.recording import refuse_large_recording, write_recording
from ars.common.destinations import destination
from ars.common.errors import InputError, RunError
from ars.common.files import is_json
from ars.common.limits import MAX_EPISODES_PER_BATCH
from ars.common.messages import WarnOnce, warn
from ars.common.options import Option, Setting
from ars.config.grid import ENV_ARGUMENT, combinations, env_arguments, label_of, read_grid, refuse_fixed_arguments
from ars.config.settings import Settings
from ars.config.signatures import showing_settings
from ars.engines.selection import TWIN
from ars.envs.naming import EnvLike
from ars.policy.statistics import STATISTICS_SETTINGS
from ars.pool.opening import worker_count
from ars.pool.scheduler import Limits
from ars.rollout.jobs import Jobs, Rollout
from ars.rollout.measures import Measures, missing
from ars.runs.folder import CONFIG, holds_run
from ars.runs.inputs import files_behind
from ars.runs.loading import PolicyLike, open_to_play, playable, spec_for
from ars.runs.manifest import read_manifest
from ars.training import leaks
from ars.training.startup import note_step_cap, note_unused_precision
from ars.workers.group import WorkerGroup
from ars.workers.spec import WorkerSpec

Grid = Mapping[str, Iterable[Any]] | str | list[str]

EPISODES: Setting = Setting(
    "episodes", 10, "int", False, Option("Episodes to play.", least=1, most=MAX_EPISODES_PER_BATCH)
)
SEED: Setting = Setting("seed", 0, "int", False, Option("Episode i is reset with seed + i.", least=0, most=2**62))
GRID = Setting(
    "grid",
    None,
    "Axes",
    True,
    Option("Score under each combination of arguments. May be repeated.", metavar="env.KEY=A,B", read=read_grid),
)
RECORD = Setting("record", None, "str", True, Option("Save the trajectories.", metavar="FILE.npz"))

# The training settings that also make sense for playing a saved policy.
SHARED_SETTINGS = (
    "env_kwargs", "episode_length", "engine", "precision", "workers", "episode_timeout", "hidden", "activation", "bias",
    "controller", "wrapper", "num_envs", "fresh_env", "log_info", *STATISTICS_SETTINGS,
)  # fmt: skip


@dataclass(frozen=True, repr=False)
class Evaluation:
    """The returns and lengths of some episodes, in the order of their seeds."""

    returns: list[float]  # Each episode's summed reward.
    lengths: list[int]  # Each episode's steps.
    _: KW_ONLY
    info: dict[str, float | None] = field(default_factory=dict)  # The task's own measures, from `log_info`.
    point: dict[str, Any] = field(default_factory=dict)  # Its place in a `grid`.

    @property
    def mean(self) -> float:
        """The mean return."""
        return float(np.mean(self.returns))

    @property
    def std(self) -> float:
        """The standard deviation of the returns."""
        return float(np.std(self.returns))

    def __repr__(self) -> str:
        return f"<Evaluation {self.mean:.2f} +- {self.std:.2f} over {len(self.returns)} episodes>"


@showing_settings(SHARED_SETTINGS)
def evaluate(
    policy: PolicyLike,
    env: EnvLike | None = None,
    episodes: int = EPISODES.default,
    seed: int = SEED.default,
    *,
    best: bool = False,
    grid: Grid | None = None,
    record: str | os.PathLike[str] | None = None,
    **settings: Any,
) -> Any:
    """Play `episodes` episodes, resetting the i-th with `seed + i`. The policy does not change.

    It returns an `Evaluation`. `policy` may also be any function of an observation, or an object with `act` and
    perhaps `reset`, which plays in this process unless `workers` or `episode_timeout` is given. `env` defaults to
    the policy's own. The stock simulator plays unless `engine` is "twin", or is "fast" where only the twin is.

    With `grid={"env.KEY": [A, B]}`, the result is a list with an `Evaluation` for each combination, from the same
    seeds. `record` names an .npz for the trajectories.
    """
    episodes, seed = EPISODES.checked(episodes), SEED.checked(seed)
    if unknown := settings.keys() - set(SHARED_SETTINGS):
        raise InputError(f"evaluate has no setting {unknown.pop()!r}. It takes {', '.join(SHARED_SETTINGS)}.")
    checked, axes, seeds = Settings(**settings), GRID.checked(grid), range(seed, seed + episodes)
    path = None if record is None else destination(record, "--record", (".npz",), files_behind(policy, env, settings))
    if axes is not None:
        _refuse_grid(axes, checked, path)
    with Evaluator(checked) as evaluator:
        if axes is None:
            return evaluator.play(policy, env, seeds, best, record=path)
        return [evaluator.play_at(point, policy, env, seeds, best) for point in combinations(axes)]


def _refuse_grid(axes: dict[str, list[Any]], settings: Settings, record: Path | None) -> None:
    if others := [name for name in axes if not name.startswith(ENV_ARGUMENT)]:
        raise InputError(f"in an evaluation, --grid varies the environment's arguments. Write env.{others[0]}=A,B.")
    if record is not None:
        raise InputError("--record holds one environment's episodes. Leave --grid out, and give --env-arg.")
    refuse_fixed_arguments(axes, settings.env_kwargs)


class Evaluator:
    """Scores policies one after another, on the same workers for as long as the environment allows."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._workers: WorkerGroup | None = None
        self._warn_once = WarnOnce()

    def __enter__(self) -> Evaluator:
        return self

    def __exit__(self, *error: object) -> None:
        workers, self._workers = self._workers, None
        if workers is not None:
            workers.close()

    @property
    def checksums(self) -> dict[str, str]:
        """Of the task that was last played."""
        return {} if self._workers is None else self._workers.report.checksums

    def play_at(
        self, point: dict[str, Any], policy: PolicyLike, env: EnvLike | None, seeds: range, best: bool
    ) -> Evaluation:
        """At a point of a grid."""
        try:
            return replace(self.play(policy, env, seeds, best, arguments=env_arguments(point)), point=point)
        except (InputError, RunError) as error:
            raise type(error)(f"at {label_of(point)}: {error}") from None

    def play(
        self,
        policy: PolicyLike,
        env: EnvLike | None,
        seeds: range,
        best: bool = False,
        arguments: dict[str, Any] | None = None,
        record: Path | None = None,
    ) -> Evaluation:
        settings = replace(self._settings, env_kwargs=self._settings.env_kwargs | (arguments or {}))
        opened = open_to_play(policy, best, settings)
        precision = settings.precision or (_trained_precision(policy) if settings.engine == TWIN else None)
        spec = replace(spec_for(opened, env, settings), precision=precision, scoring=True)
        spec = replace(spec, log_info=settings.log_info, fresh_env=settings.fresh_env)
        workers = self._workers_for(spec, len(seeds))
        rollout = Rollout(playable(opened, workers, settings), workers.horizon(), evaluation=True)
        if record is not None:
            refuse_large_recording(rollout := replace(rollout, record=True), len(seeds))
        played = leaks.play_without_leaks(workers, rollout, Jobs(np.array(seeds)))
        sound = played.sound
        if bad := int((~sound).sum()):
            problem = f"{bad} of {len(seeds)} episodes diverged, or had NaN or infinity in a reward or observation"
            if not played.scorable:
                raise RunError(f"{problem}, so there is no score. Fix the environment.")
            warn(f"{problem}. They are left out.")
        played = played.rows(sound)
        if record is not None:
            write_recording(record, played, np.array(seeds)[sound], rollout.policy.actions)
        info = Measures(settings.log_info).reduced(played.info)
        for key in (key for key, value in info.items() if value is None):
            self._warn_once(missing(key))
        return Evaluation(played.returns.tolist(), played.lengths.tolist(), info=info)

    def _workers_for(self, spec: WorkerSpec, episodes: int) -> WorkerGroup:
        settings, workers = self._settings, self._workers
        if workers is None or workers.spec.source != spec.source:
            self.__exit__()
            # A function may hold what cannot be pickled, or keep count of its calls.
            here = spec.python_policy and settings.workers is None and settings.episode_timeout is None
            count = 0 if here else min(worker_count(settings.workers), episodes)
            self._workers = workers = WorkerGroup(spec, count, Limits(settings.episode_timeout))
            note_step_cap(workers)
            note_unused_precision(settings, workers)
        elif not (is_json([spec.env_kwargs, workers.spec.env_kwargs]) and spec == workers.spec):
            self._workers = workers = workers.with_spec(spec)
        return workers


def _trained_precision(policy: PolicyLike) -> str | None:
    """The twin's precision in a run or its folder. A policy alone does not know it."""
    config = getattr(policy, "config", {})
    if isinstance(policy, str | os.PathLike) and holds_run(folder := Path(os.path.expanduser(policy))):
        config = read_manifest(folder / CONFIG).as_json()
    return config.get("precision_used") or None if config.get("engine_used") == TWIN else None
