"""`ars check`, `plot` and `compare`."""

from __future__ import annotations

import shlex
from typing import Any

from ars.api.check import Findings, check_env, training_time
from ars.cli.parser import Parser, add_setting
from ars.common.chatter import stdout_to_stderr
from ars.common.files import to_json
from ars.common.messages import note
from ars.common.options import flag, settings_of
from ars.comparison.api import AGAINST, compare
from ars.comparison.scores import EPISODES, TARGET
from ars.comparison.tables import as_json
from ars.config.plan import limits_of, worker_spec
from ars.config.settings import Settings
from ars.envs.naming import find_env
from ars.policy.spaces import flat_size, label
from ars.runs.request import new_request
from ars.viewing.plotting import METRIC, X, plot
from ars.workers.spec import DEFAULT_EPISODE_LENGTH

_DEFAULT_OUT = "curves.png"


def configure_check(parser: Parser) -> None:
    parser.usage = "ars check ENV [options]"
    shared = settings_of(Settings)
    parser.add_argument("env", metavar="ENV", help=shared["env"].option.help)
    for name in ("env_kwargs", "wrapper", "num_envs", "fresh_env", "episode_length", "episode_timeout"):
        add_setting(parser, shared[name])
    parser.epilog = "Exits with 0 if the environment can be trained on, even if it does not repeat under a seed."


def run_check(arguments: dict[str, Any]) -> int:
    settings = Settings(**arguments)
    findings = check_env(worker_spec(settings, find_env(settings.env), "auto"), limits_of(settings))
    report = findings.report
    speeds = (f"{speed:,.0f} steps/s on the {name} engine" for name, speed in findings.steps_per_second.items())
    no_limit = f"none, so training cuts episodes at {settings.episode_length or DEFAULT_EPISODE_LENGTH:,}"
    lines = {
        "environment": settings.env,
        "observations": f"{label(report.observations)}, {flat_size(report.observations)} inputs",
        "actions": f"{label(report.actions)}, {flat_size(report.actions)} outputs",
        "step limit": f"{report.step_limit:,}" if report.step_limit else no_limit,
        "speed": f"{', '.join(speeds)} (one worker)",
        "repeats": f"on a fresh instance: {_yes(findings.repeats_on_fresh_instance)}; "
        f"on a used one: {_yes(findings.repeats_on_used_instance)}",
        "engine": findings.engine,
    }
    for name, text in (*lines.items(), *report.notes.items()):
        print(f"{name:14}{text}")
    if any("=" in text for text in report.notes.values()):
        print("To override a guess, give the argument in its brackets: --env-arg KEY=VALUE")
    for remark in _remarks(findings):
        print(f"{'note':14}{remark}")
    if 2 * findings.nonfinite_episodes > findings.episodes:
        print("Not fit to train on: in most episodes the simulation diverged, or gave NaN or infinity.")
        return 1
    given = {name: to_json(value) if isinstance(value, dict) else value for name, value in arguments.items()}
    repeated = {name: value if isinstance(value, list) else [value] for name, value in given.items() if name != "env"}
    flags = [word for name, values in repeated.items() for value in values for word in (flag(name), value)]
    flags = [str(word) for word in flags if word is not True]
    estimate = training_time(findings, new_request(None, None, arguments).as_built(report).plan)
    time = _as_comment(*estimate) if estimate else ""
    print(f"Fit to train on: ars train {shlex.join([str(settings.env), *flags])}{time}")
    return 0


def _as_comment(seconds: float, workers: int) -> str:
    time = f"{seconds:.0f} s" if seconds < 100 else f"{seconds / 60:,.0f} minutes"
    return f"  # About {time}, on {workers} worker{'s' * (workers > 1)}."


def _yes(fact: bool) -> str:
    return "yes" if fact else "NO"


def _remarks(findings: Findings) -> list[str]:
    remarks = []
    if not findings.repeats_on_fresh_instance:
        remarks.append(
            "A seed does not repeat an episode, so runs cannot be reproduced. "
            "Draw random numbers from self.np_random, not from a clock or an unseeded generator, "
            "and sort any set of strings that the environment goes through."
        )
    elif not findings.repeats_on_used_instance:
        remarks.append(
            "An episode depends on those before it. Training gives each one a fresh instance, which is slower, unless "
            "that would erase state that is kept on purpose. To keep one instance, clear all of its state in reset()."
        )
    elif not findings.seed_matters:
        remarks.append("Three seeds gave the same first observation, so the policy may learn only that start.")
    if findings.nonfinite_episodes:
        remarks.append(
            f"{findings.nonfinite_episodes} of {findings.episodes} episodes diverged, or had NaN or infinity."
        )
    if not findings.reward_varies:
        remarks.append("The reward never varied under random actions, so a search may need a larger --noise.")
    return remarks


def configure_plot(parser: Parser) -> None:
    parser.usage = "ars plot RUN... [options]"
    parser.add_argument("runs", metavar="RUN", nargs="+", help="Run folders, or folders of them. They may be running.")
    parser.add_argument("--out", metavar="FILE", help=f"A .png, .svg, .pdf or .jpg. [{_DEFAULT_OUT}]")
    add_setting(parser, X)
    add_setting(parser, METRIC)
    parser.add_argument("--csv", metavar="FILE", help="Write the curves as a table; without --out, only that.")
    parser.epilog = "Runs that differ only in seed become a median, with a band between the quartiles."


def run_plot(arguments: dict[str, Any]) -> None:
    if "csv" not in arguments:
        arguments.setdefault("out", _DEFAULT_OUT)
    plot(**arguments)
    for name in ("out", "csv"):
        if name in arguments:
            print(f"Wrote {arguments[name]}")


def configure_compare(parser: Parser) -> None:
    parser.usage = "ars compare DIR... [options]"
    parser.add_argument("runs", metavar="DIR", nargs="+", help="Sweeps, run folders, or folders of them.")
    parser.add_argument("--out", metavar="FILE", help="Also write the table as .txt, .csv, .md, .tex or .json.")
    parser.add_argument("--json", action="store_true", help="Print a JSON list, with an object for each group.")
    add_setting(parser, TARGET, "--threshold")
    add_setting(parser, AGAINST)
    add_setting(parser, EPISODES)
    shared = settings_of(Settings)
    add_setting(parser, shared["log_info"], help="Add a column for this value from `info`, as in `ars eval`.")
    add_setting(parser, shared["env"], help="The environment to score on (default: each run's own).")
    add_setting(parser, shared["workers"])
    parser.epilog = "Runs that differ only in seed are a group. A run's score is its last policy's, on fresh episodes."


def run_compare(arguments: dict[str, Any]) -> None:
    wants_json = arguments.pop("json", False)
    with stdout_to_stderr():  # With --workers 0, the environment prints in this process.
        comparison = compare(**arguments)
    print(as_json(comparison).rstrip() if wants_json else comparison)
    if "out" in arguments:
        note(f"Wrote {arguments['out']}")
