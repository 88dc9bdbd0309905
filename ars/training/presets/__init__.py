"""Presets: one TOML file for each algorithm, beside this one.

A table is named `[preset.Task]`, where Task is an id without its version. It is laid over `[preset.default]`.
"""

import re
from functools import cache
from importlib import resources
from typing import Any

from ars.training.config_file import parse_toml

# Lists the settings of a `default` table that are meant for a small network, and shrink for a wider one.
_SHRINKING = "shrink_with_width"


def preset_values(algo: str, preset: str, env: object) -> tuple[dict[str, Any], str]:
    """The preset's settings for this environment, and how to name them to the user."""
    if preset == "none":
        return {}, "none"
    tables, task = preset_tables(algo)[preset], _task(env)
    general = {name: value for name, value in tables["default"].items() if name != _SHRINKING}
    if task == "default" or task not in tables:
        return general, f"{preset} (general)"
    return general | tables[task], f"{preset} (for {task})"


def shrinking_settings(algo: str, preset: str, env: object) -> set[str]:
    if preset == "none":
        return set()
    tables = preset_tables(algo)[preset]
    return set(tables["default"].get(_SHRINKING, ())) - tables.get(_task(env), {}).keys()


def _task(env: object) -> str | None:
    return re.sub(r"-v\d+$", "", env) if isinstance(env, str) else None


@cache
def preset_tables(algo: str) -> dict[str, Any]:
    return parse_toml(resources.files(__name__).joinpath(f"{algo}.toml").read_text(encoding="utf-8"))
