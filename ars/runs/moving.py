"""Where a run's own code and models are, once its folder has been copied or moved with its project."""

from __future__ import annotations

import filecmp
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ars.envs.naming import names_code, names_robot

NAMING_SETTINGS = {"env", "wrapper", "controller", "algo", "env_kwargs", "eval_env_kwargs"}


@dataclass(frozen=True)
class Move:
    """A run folder's place when it last trained, and now."""

    was: Path
    now: Path

    def followed(self, value: Any) -> Any:
        """The value, with each absolute path in it replaced by that of its copy, if one came along with the run."""
        if isinstance(value, dict):
            return type(value)({key: self.followed(item) for key, item in value.items()})
        if isinstance(value, list | tuple):
            return type(value)(map(self.followed, value))
        if not (isinstance(value, str) and os.path.isabs(value)):
            return value
        path, colon, rest = value.partition(":") if ".py:" in value else (value, "", "")
        copy = self._alongside(path)
        return f"{copy}{colon}{rest}" if os.path.isfile(copy) else value

    def workdir(self, recorded: str, values: Mapping[str, Any]) -> str:
        """The folder from which the relative names among the settings are to be found."""
        files = [path for path in named_files(values) if not os.path.isabs(path)]
        for folder in (self._alongside(recorded), *self.now.parents):
            if any(os.path.isfile(folder / path) for path in files):
                return str(folder)
        return recorded

    def _alongside(self, path: str) -> Path:
        whole = Path(os.path.realpath(os.path.dirname(path)), os.path.basename(path))
        return Path(os.path.normpath(self.now / os.path.relpath(whole, self.was)))


def named_files(values: Mapping[str, Any]) -> Iterator[str]:
    """The paths that a run's settings may stand for. A module may be either of two."""
    for setting in NAMING_SETTINGS:
        value = values.get(setting)
        names = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else [value]
        for name in (os.path.expanduser(name) for name in names if isinstance(name, str) and "\0" not in name):
            if names_robot(name) or (isinstance(value, dict) and os.path.isabs(name)):
                yield name
            elif ".py:" in name:
                yield name.partition(".py:")[0] + ".py"
            elif names_code(name) and not isinstance(value, dict):
                module = name.partition(":")[0].replace(".", "/")
                yield from (f"{module}.py", f"{module}/__init__.py")


def namesakes(values: Mapping[str, Any], workdir: str) -> Iterator[str]:
    """The names among the settings that stand for another content in the current folder than in `workdir`."""
    for name in named_files(values):
        if os.path.isfile(name) and os.path.isfile(used := Path(workdir, name)) and not filecmp.cmp(name, used, False):
            yield name
