"""Presets: one TOML file for each algorithm, beside this one.

A table is named `[preset.Task]`, where Task is an id without its version. It is laid over `[preset.default]`.
"""

import re
from functools import cache
from importlib import resources
from typing import Any

from ars.training.config_file import parse_toml


def preset_values(algo: str, preset: str, env: object) -> tuple[dict[str, Any], str]:
    """The preset's settings for this environment, and how to name them to the user."""
    if preset == "none":
        return {}, "none"
    tables = preset_tables(algo)[preset]
    task = re.sub(r"-v\d+$", "", env.strip()) if isinstance(env, str) else None
    if task in tables:
        return tables["default"] | tables[task], f"{preset} (for {task})"
    return dict(tables["default"]), f"{preset} (general)"


@cache
def preset_tables(algo: str) -> dict[str, Any]:
    return parse_toml(resources.files(__name__).joinpath(f"{algo}.toml").read_text(encoding="utf-8"))
