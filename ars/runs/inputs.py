"""The files that a command reads, which its output must not replace."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ars.common.destinations import holds_run
from ars.common.errors import InputError
from ars.envs.model_files import parts_of
from ars.envs.naming import names_robot
from ars.envs.user_files import is_file
from ars.policy.statistics import STATISTICS_SETTINGS
from ars.runs.folder import CONFIG
from ars.runs.manifest import read_manifest


def files_behind(*given: Any) -> Iterator[Path]:
    """Of paths, runs, their folders, and settings. Nothing is read until it is asked for."""
    for item in given:
        if isinstance(item, str | os.PathLike):
            yield (path := Path(os.path.expanduser(item)))
            if names_robot(str(path)):
                yield from map(Path, parts_of(str(path)))
            for folder in filter(holds_run, (path, path.parent)):
                with contextlib.suppress(InputError):  # The command itself reports that, if it matters.
                    yield from _of_run(read_manifest(folder / CONFIG).as_json())
        elif isinstance(config := getattr(item, "config", None), Mapping):
            yield from _of_run(config)
        elif isinstance(item, Mapping):
            yield from files_behind(
                *(value for value in item.values() if isinstance(value, str | os.PathLike | Mapping))
            )


def _of_run(config: Mapping[str, Any]) -> Iterator[Path]:
    yield from map(Path, filter(is_file, config.get("checksums", ())))
    for name in ("policy", "controller", "algo", *STATISTICS_SETTINGS):
        if isinstance(value := config.get(name), str) and os.path.isabs(value):
            yield Path(value.rpartition(":")[0] if ".py:" in value else value)
