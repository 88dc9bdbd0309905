"""Presets: one TOML file for each algorithm, beside this one.

A table is named `[preset.Task]`, where Task is an id without its version. It is laid over `[preset.default]`.
A run that trains on the twin takes `[preset.Task.twin]` in its place, if there is one. A task with no
table takes `[preset.default.twin]`.
`--preset ID` borrows that task's table under `auto`.
"""

import re
from functools import cache
from importlib import resources
from typing import Any

from ars.common.errors import InputError, did_you_mean
from ars.config.files import parse_toml
from ars.engines.selection import TWIN
from ars.envs.naming import is_registered, names_robot
from ars.tasks import WALKING

# Lists the settings of a `default` table that are meant for a small network, and shrink for a wider one.
_SHRINKING = "shrink_with_width"
_NAMES = ("auto", "paper", "none")


def preset_values(algo: str | None, preset: str, env: object, on_twin: bool = False) -> tuple[dict[str, Any], str]:
    """The preset's settings for this environment, and how to name them to the user. A user's algorithm has none."""
    if algo is None and preset not in ("auto", "none"):
        raise InputError(f"your own algorithm has no --preset {preset}. Leave that out.")
    if algo is None or preset == "none":
        return {}, "none"
    if preset not in _NAMES:
        values, name = preset_values(algo, "auto", _borrowed(algo, preset), on_twin)
        return {key: value for key, value in values.items() if key != "target"}, name  # That is the other's score.
    general = {
        name: value for name, value in preset_tables(algo)[preset]["default"].items() if name not in (_SHRINKING, TWIN)
    }
    own, scope = _own_table(algo, preset, env, on_twin)
    return general | own, f"{preset} ({scope})"


def is_general(algo: str | None, preset: str, env: object, on_twin: bool) -> bool:
    """Whether it is `auto` with no table for the task, under which a search may tune itself."""
    if algo is None or preset in ("none", "paper"):
        return False
    return _own_table(algo, "auto", env if preset == "auto" else preset, on_twin)[1].startswith("general")


def shrinking_settings(algo: str | None, preset: str, env: object, on_twin: bool = False) -> set[str]:
    if algo is None or preset == "none":
        return set()
    if preset not in _NAMES:
        preset, env = "auto", _borrowed(algo, preset)
    own, _ = _own_table(algo, preset, env, on_twin)
    return set(preset_tables(algo)[preset]["default"].get(_SHRINKING, ())) - own.keys()


def _borrowed(algo: str, env_id: str) -> str:
    tasks = sorted(preset_tables(algo)["auto"].keys() - {"default"})
    if _task(env_id) not in tasks and not is_registered(env_id):  # Any other task's preset is the general one.
        known = f" With --algo {algo}, these have one: {', '.join(tasks) or 'none'}."
        hint = did_you_mean(_task(env_id) or "", [*_NAMES, *tasks])
        raise InputError(
            f"--preset must be one of {', '.join(_NAMES)} or a task's id, not {env_id!r:.80}.{hint}{known}"
        )
    return env_id


def _own_table(algo: str, preset: str, env: object, on_twin: bool) -> tuple[dict[str, Any], str]:
    task = _task(env)
    table = {} if task == "default" else dict(preset_tables(algo)[preset].get(task, {}))
    for_twin = table.pop(TWIN, None)
    if on_twin and for_twin is not None:
        return for_twin, f"for {task} on the twin"
    if on_twin and not table and (for_twin := preset_tables(algo)[preset]["default"].get(TWIN)):
        return for_twin, "general, on the twin"
    return table, f"for {task}" if table else "general"


def _task(env: object) -> str | None:
    if names_robot(env):
        return WALKING
    return re.sub(r"-v\d+$", "", env) if isinstance(env, str) else None


@cache
def preset_tables(algo: str) -> dict[str, Any]:
    return parse_toml(resources.files(__name__).joinpath(f"{algo}.toml").read_text(encoding="utf-8"))
