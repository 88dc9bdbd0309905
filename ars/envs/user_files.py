"""The user's own source files behind an environment, so that an edit in the middle of a run is noticed."""

from __future__ import annotations

import contextlib
import hashlib
import os
import site
import sys
import sysconfig
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ars.envs.naming import EnvSource, names_code, names_file, names_robot
from ars.envs.wrappers import layers

_LIBRARIES = (*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib"))
_NOT_THE_USERS = tuple(os.path.join(folder, "") for folder in (*_LIBRARIES, str(Path(__file__).parents[1])))


def checksums(source: EnvSource, env: Any, modules_before: set[str]) -> dict[str, str]:
    """By path: the modules that building it imported, those of its classes, and a robot's file."""
    objects = [*layers(env), getattr(env, "unwrapped", env)]
    modules = {kind.__module__ for one in objects for kind in type(one).__mro__} | sys.modules.keys() - modules_before
    # A script's classes travel by value, so its file does not matter.
    paths = [getattr(sys.modules.get(name), "__dict__", {}).get("__file__") for name in modules - {"__main__"}]
    if source.name and names_robot(source.name):
        paths.append(os.path.join(source.workdir, os.path.expanduser(source.name)))
    found = {}
    for path in sorted(path for path in paths if isinstance(path, str) and not path.startswith(_NOT_THE_USERS)):
        with contextlib.suppress(OSError):
            found[os.path.abspath(path)] = hashlib.sha256(Path(path).read_bytes()).hexdigest()[:16]
    return found


def edited(before: Mapping[str, str], after: Mapping[str, str]) -> str:
    """The files that have changed, as a phrase."""
    return " and ".join(path for path in before if after.get(path, before[path]) != before[path])


def other_copy(name: Any, workdir: str, run_folder: Path) -> Path | None:
    """A file that the name would mean from here or from around the run's folder, and that is not the one in use."""
    if not (isinstance(name, str) and (names_code(name) or names_robot(name))):
        return None
    origin = name if names_robot(name) else name.rpartition(":")[0]
    module = origin.replace(".", "/")
    for relative in [origin] if names_file(name) else [f"{module}.py", f"{module}/__init__.py"]:
        if not os.path.isfile(used := Path(workdir, relative)):
            continue
        for folder in (*run_folder.resolve().parents, Path.cwd()):
            if os.path.isfile(candidate := folder / relative):
                return None if candidate.samefile(used) else candidate
    return None
