"""A run's score on fresh episodes of the stock environment, and the return that counts as solving its task."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ars.api.evaluate import Evaluator
from ars.common.errors import InputError, RunError, did_you_mean
from ars.common.limits import MAX_EPISODES_PER_BATCH
from ars.common.messages import note
from ars.common.options import Option, Setting, read_float, read_items
from ars.config.settings import Settings
from ars.envs.naming import find_env
from ars.envs.user_files import Checksums, differences, edited
from ars.runs.collection import LoggedRun

Measures = dict[str, float | None]
_DEFAULT_EPISODES = 100  # As in a sweep, so that its scores and ours are alike.
_EVERY_TASK = ""


def _read_targets(value: Any) -> dict[str, float]:
    try:
        if isinstance(value, Mapping):
            return {str(env): read_float(target) for env, target in value.items()}
        words = (word for item in read_items(value) for word in read_items(item))
        pairs = (word.rpartition("=")[::2] if isinstance(word, str) else (_EVERY_TASK, word) for word in words)
        return {env: read_float(target) for env, target in pairs}
    except ValueError:
        raise ValueError("a number, or one for each environment, such as Hopper-v5=3000") from None


EPISODES = Setting(
    "episodes",
    None,
    "int",
    True,
    Option(
        f"Score each run on this many episodes (default: as its sweep did, else {_DEFAULT_EPISODES}).",
        least=1,
        most=MAX_EPISODES_PER_BATCH,
    ),
)
TARGET = Setting(
    "target",
    None,
    "tuple[str, ...]",
    True,
    Option(
        "Time the runs to this return (default: their own target, else the environment's threshold). May be repeated.",
        metavar="[ENV=]X",
        read=_read_targets,
    ),
)


@dataclass(frozen=True)
class RunScore:
    mean: float
    info: Measures
    checksums: Checksums  # Of the task as it was scored, which may have been edited since the run trained.


def scores_of(groups: list[list[LoggedRun]], episodes: int | None, settings: Settings) -> list[list[RunScore]]:
    """Each group's are on one task. A score that a sweep has measured is used again, where that allows it."""
    as_in_sweep = episodes is None and not settings.log_info and settings.env is None
    runs, seeds = [run for group in groups for run in group], range(episodes or _DEFAULT_EPISODES)
    kept = {id(run): RunScore(run.score, {}, run.checksums) for run in runs if as_in_sweep and run.score is not None}
    if unscored := len(runs) - len(kept):
        note(f"Scoring {unscored:,} of {len(runs):,} runs on {len(seeds):,} fresh episodes each (--episodes).")

    def played(run: LoggedRun) -> RunScore:
        try:
            evaluation = evaluator.play(run.origin, settings.env, seeds)
        except (InputError, RunError) as error:
            raise type(error)(f"for {run.title}: {error}") from None
        return RunScore(evaluation.mean, evaluation.info, evaluator.checksums)

    results = []
    with Evaluator(settings) as evaluator:
        for group in groups:
            scores = [kept.get(id(run)) or played(run) for run in group]
            if any(differences(scores[0].checksums, score.checksums) for score in scores):
                scores = [played(run) if id(run) in kept else score for run, score in zip(group, scores, strict=True)]
            for run, score in zip(group, scores, strict=True):
                if files := edited(scores[0].checksums, score.checksums):
                    raise InputError(
                        f"{group[0].title} and {run.title} trained on one task, but their copies of {files} now "
                        "differ. Give --env to score them on one."
                    )
            results.append(scores)
    return results


def refuse_unknown_tasks(targets: dict[str, float], envs: list[str]) -> None:
    for env in targets.keys() - {_EVERY_TASK, *envs}:
        known = ", ".join(dict.fromkeys(filter(None, envs)))
        raise InputError(f"--target names {env}, on which no run trained.{did_you_mean(env, envs)} There are: {known}.")


def target_of(runs: list[LoggedRun], targets: dict[str, float]) -> float | None:
    """For the runs on one task: the given one, else the one that they were all given, else the environment's."""
    env = runs[0].settings()["env"]
    own = {run.config.get("target") if run.target is None else run.target for run in runs}
    candidates = [targets.get(env), targets.get(_EVERY_TASK), *(own if len(own) == 1 else ())]
    candidates += [run.threshold for run in runs]
    return next((target for target in candidates if target is not None), _registered_threshold(env))


def _registered_threshold(env: str | None) -> float | None:
    try:
        return getattr(find_env(env).maker, "reward_threshold", None)
    except InputError:  # A scored run can be compared where its environment is missing.
        return None
