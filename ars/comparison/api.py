"""A comparison in one call."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from statistics import median
from typing import TYPE_CHECKING, Any

import numpy as np

from ars.common.arrays import Floats
from ars.common.destinations import destination
from ars.common.errors import InputError, did_you_mean, import_extra
from ars.common.files import atomic_write
from ars.common.messages import note, warn
from ars.common.options import Option, Setting
from ars.comparison.scores import EPISODES, TARGET, Measures, refuse_unknown_tasks, scores_of, target_of
from ars.comparison.tables import FORMATS, Comparison, with_interval
from ars.config.settings import BUDGETS, Settings
from ars.envs.naming import EnvLike
from ars.envs.user_files import differences, title
from ars.runs.collection import LoggedRun, gathered
from ars.runs.grouping import RunGroup, grouped, versions_of
from ars.runs.inputs import files_behind
from ars.runs.metrics import Row

if TYPE_CHECKING:
    from ars.comparison.statistics import Estimate

AGAINST = Setting(
    "against", None, "str", True, Option("The group that the others are to beat (default: the first).", metavar="NAME")
)


@dataclass(frozen=True)
class _Scored:
    group: RunGroup
    scores: Floats  # One for each run.
    info: list[Measures]
    edits: list[str]  # What has changed in the task between the runs' training and their scores.


def compare(
    runs: Any,
    out: str | os.PathLike[str] | None = None,
    *,
    target: float | Mapping[str, float] | None = None,
    against: str | None = None,
    episodes: int | None = None,
    log_info: str | Iterable[str] = (),
    env: EnvLike | None = None,
    workers: int | None = None,
) -> Comparison:
    """A table of runs, grouped by the settings that differ. `out` saves it as .txt, .csv, .md, .tex or .json.

    `runs` is a folder of runs, a run, the result of a sweep, or a list of these. A run's score is its last policy's
    mean return on fresh episodes of the stock environment. The result's `rows` are dicts, and `print` shows it.
    `target` is the return to time the runs to: one number, or a dict with one for each environment.
    """
    targets, against, episodes = TARGET.checked(target) or {}, AGAINST.checked(against), EPISODES.checked(episodes)
    asked: dict[str, Any] = {"log_info": log_info, "env": env, "workers": workers}
    settings = Settings(**asked)
    logged = gathered(runs)
    path = None if out is None else destination(out, "--out", tuple(FORMATS), files_behind(*logged))
    import_extra("scipy.stats", "stats", "comparing runs")
    groups = grouped(_comparable(logged), also_by=BUDGETS)
    if against is not None and against not in (names := [name for g in groups for name in (g.method, g.label)]):
        known = "; ".join(dict.fromkeys(group.method for group in groups))
        raise InputError(f"--against names no group.{did_you_mean(against, names)} The groups are: {known}.")
    refuse_unknown_tasks(targets, [group.env for group in groups])

    tasks: dict[str, list[_Scored]] = {}
    results = scores_of([group.runs for group in groups], episodes, settings)
    versions = versions_of([(group.task, scores[0].checksums) for group, scores in zip(groups, results, strict=True)])
    for group, scores, version in zip(groups, results, versions, strict=True):
        group = replace(group, task=f"{group.task}, {version}") if version else group
        edits = sorted(set(map(title, differences(group.runs[0].checksums, scores[0].checksums))))
        means = np.array([score.mean for score in scores])
        tasks.setdefault(group.task, []).append(_Scored(group, means, [score.info for score in scores], edits))
    baselines = {task: _baseline(peers, against) for task, peers in tasks.items()}
    keys = sorted({key for peers in tasks.values() for own in peers for info in own.info for key in info})
    rows = []
    for task, peers in tasks.items():
        goal = target_of([run for own in peers for run in own.group.runs], targets)
        rows += [
            _row(own, baselines[task], goal, keys) | more for own, more in zip(peers, _details(peers), strict=True)
        ]
    comparison = Comparison(rows, [*_legend(rows), *_across_tasks(tasks, baselines), *_cautions(rows)])
    if path is not None:
        with atomic_write(path) as file:
            file.write(FORMATS[path.suffix.lower()](comparison).encode(errors="backslashreplace"))
    return comparison


def _comparable(runs: list[LoggedRun]) -> list[LoggedRun]:
    if 0 < (trials := sum(run.is_trial for run in runs)) < len(runs):
        note(f"{trials:,} runs of a search are left out, since they picked its winner. Its confirmation stays.")
        runs = [run for run in runs if not run.is_trial]
    if not any(run.history for run in runs):
        raise InputError(f"{runs[0].title} has not finished an iteration yet. Try again when it has.")
    for run in runs:
        if not run.history:
            warn(f"{run.title} has not finished an iteration, and is left out.")
    return [run for run in runs if run.history]


def _baseline(peers: list[_Scored], against: str | None) -> _Scored | None:
    named = [own for own in peers if against in (own.group.method, own.group.label)]
    return next(iter(peers if against is None else named), None)


def _row(own: _Scored, baseline: _Scored | None, target: float | None, keys: list[str]) -> Row:
    from ars.comparison import statistics

    group = own.group
    row: Row = {"name": group.label, "task": group.task, "runs": len(group.runs)}
    row |= _members("mean", statistics.mean(own.scores), ends="")
    row |= _members("iqm", statistics.interquartile_mean(own.scores))
    rival = None if baseline is own else baseline
    row["against"] = rival and rival.group.label
    row |= _members("p_better", statistics.improvement([(own.scores, rival.scores)]) if rival else None)
    row |= _time_to(None if own.edits else target, group.runs)
    for key in keys:
        values = np.array([value for info in own.info if (value := info.get(key)) is not None])
        row |= _members(f"info_{key}", statistics.mean(values) if values.size else None)
    return row | {
        "note": " ".join(_caveats(own, statistics.ENOUGH_RUNS)),
        "info": {key: row[f"info_{key}"] for key in keys},
    }


def _details(peers: list[_Scored]) -> Iterator[Row]:
    from ars.comparison import statistics

    labels = [own.group.label for own in peers]
    for own, chances in zip(peers, statistics.chances_to_beat([own.scores for own in peers]).tolist(), strict=True):
        yield {
            "beats": {label: chance for label, chance in zip(labels, chances, strict=True) if label != own.group.label},
            "seeds": [run.config.get("seed") for run in own.group.runs],
            "scores": own.scores.tolist(),
        }


def _members(name: str, estimate: Estimate | None, ends: str | None = None) -> Row:
    ends = f"{name}_" if ends is None else ends
    values = (None, None, None) if estimate is None else (estimate.value, estimate.low, estimate.high)
    return dict(zip((name, f"{ends}low", f"{ends}high"), values, strict=True))


def _time_to(target: float | None, runs: list[LoggedRun]) -> Row:
    """Medians in which a run that never got there is the slowest. They are None unless most runs did."""
    if target is None:
        return dict.fromkeys(("target", "reached", "steps", "seconds"))
    firsts = [next((row for row in run.rows_on_task if _meets(row, target)), None) for run in runs]
    result: Row = {"target": target, "reached": sum(row is not None for row in firsts)}
    for name, column in (("steps", "timesteps"), ("seconds", "seconds")):
        middle = median(math.inf if row is None else row[column] for row in firsts)
        result[name] = middle if math.isfinite(middle) else None
    return result


def _meets(row: Row, target: float) -> bool:
    # Where further episodes tested an evaluation, they count, and the stock simulator's above the twin's.
    score = row.get("stock_return", row.get("target_return", row.get("eval_return")))
    return score is not None and score >= target


def _caveats(own: _Scored, enough: int) -> list[str]:
    caveats, runs = [], own.group.runs
    if own.edits:
        caveats.append(f"Trained with another version of {' and '.join(own.edits)} than the one scored on.")
    if len(runs) == 1:
        caveats.append("One run gives no interval.")
    elif len(runs) < enough:
        caveats.append(f"With fewer than {enough} runs, the intervals are too narrow.")
    if len({run.config.get("seed") for run in runs}) < len(runs):
        caveats.append("Some runs share a seed, so they are not independent.")
    if unfinished := sum(not _met_budget(run) for run in runs):
        caveats.append(f"{unfinished} of {len(runs)} runs have not met their budget.")
    return caveats


def _met_budget(run: LoggedRun) -> bool:
    last = run.history[-1]
    score = last.get("target_return", last.get("eval_return"))
    reached = (last["iteration"], last["timesteps"], last["seconds"] / 60, score, last.get("idle_share"))
    pairs = zip(reached, map(run.config.get, BUDGETS), strict=True)
    return any(amount is not None and wanted is not None and amount >= wanted for amount, wanted in pairs)


def _legend(rows: list[Row]) -> list[str]:
    lines = [
        "Scores are on fresh episodes of the stock environment. In brackets are 95% bootstrap intervals over runs."
    ]
    if baselines := list(dict.fromkeys(row["against"] for row in rows if row["against"] is not None)):
        lines.append(f"P(better) is the chance that a run beats one of {' or '.join(baselines)}, on the same task.")
    if any(row["target"] is not None for row in rows):
        lines.append("Steps and seconds to the target are medians, in which a run that never got there is the slowest.")
    return lines


def _across_tasks(tasks: dict[str, list[_Scored]], baselines: dict[str, _Scored | None]) -> list[str]:
    from ars.comparison import statistics

    pairs: dict[tuple[str, str], list[tuple[Floats, Floats]]] = {}
    for task, peers in tasks.items():
        for own in peers:
            if (baseline := baselines[task]) is not None and baseline is not own:
                pairs.setdefault((own.group.method, baseline.group.method), []).append((own.scores, baseline.scores))
    lines = []
    for (method, rival), scores in pairs.items():
        if len(scores) > 1:
            chance = statistics.improvement(scores)
            shown = with_interval(chance.value, chance.low, chance.high, 2)
            lines.append(f"Averaged over {len(scores)} tasks, {method} beats {rival} with probability {shown}.")
    return lines


def _cautions(rows: list[Row]) -> list[str]:
    names: dict[str, list[str]] = {}
    for row in rows:
        names.setdefault(row["note"], []).append(row["name"])
    return [text if len(names) == 1 else f"{'; '.join(those)}: {text}" for text, those in names.items() if text]
