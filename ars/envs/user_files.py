"""A task's identity: checksums of the user's code and models behind it. Its plain arguments are among the settings."""

from __future__ import annotations

import contextlib
import hashlib
import os
import sys
from collections.abc import Iterable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from ars.common.files import is_json
from ars.envs.fingerprint import Fingerprint
from ars.envs.local_modules import is_local, mentions, sources
from ars.envs.model_files import models_named, parts_of
from ars.envs.naming import EnvSource, names_robot
from ars.envs.wrappers import Wrapper, layers

# By path, or for an object that has no file, by a name in angle brackets.
Checksums = dict[str, str]

_PYTHON = "Python {}.{}".format(*sys.version_info)  # Each version has its own bytecode.


def checksums(
    source: EnvSource, env: Any, modules_before: set[str], arguments: Mapping[str, Any], wrapper: Iterable[Any] | None
) -> Checksums:
    """Of the environment's modules, the local ones that they import, its models, and what was given as objects."""
    core, maker = getattr(env, "unwrapped", env), source.load()
    wrappers = list(wrapper or ())
    is_registered = not callable(maker)
    own = Fingerprint([maker.entry_point, maker.kwargs, maker.max_episode_steps] if is_registered else maker)
    objects = {f"the argument {name}": Fingerprint(value) for name, value in arguments.items() if not is_json(value)}
    if unnamed := [one for one in wrappers if not isinstance(one, str)]:
        objects["the wrapper"] = Fingerprint(unnamed)
    named = Fingerprint([Wrapper.load(one, source.workdir).maker for one in wrappers])
    reached = [own, named, Fingerprint(dict(arguments)), *objects.values()]

    modules = {kind.__module__ for one in (*layers(env), core) for kind in type(one).__mro__}
    modules |= {name for one in reached for name in one.modules} | source.modules()
    code = sources(modules, sys.modules.keys() - modules_before)

    folders = [os.getcwd(), source.workdir or os.getcwd()]
    # A Robot and Gymnasium's MujocoEnv keep their model's path.
    paths = [value for value in getattr(core, "__dict__", {}).values() if isinstance(value, str | Path)]
    texts = {*map(str, paths), *(text for one in reached for text in one.strings)}
    models = models_named(texts | ({str(source.name)} if names_robot(source.name) else set()), folders)
    for path, text in code.items():
        models |= models_named(mentions(text)[1] if path.endswith(".py") else (), [os.path.dirname(path), *folders])

    found = {path: _digest(text) for path, text in code.items()}
    for path in filter(is_local, {part for model in filter(is_local, models) for part in parts_of(model)}):
        with contextlib.suppress(OSError):
            status = os.stat(path)
            found[path] = _file_digest(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    if source.name is None or (is_registered and (found or own.has_own_code)):
        objects["the environment"] = own
    return dict(sorted(found.items())) | {f"<{name}, {_PYTHON}>": one.checksum for name, one in objects.items()}


def of_function(function: Any) -> Checksums:
    own = Fingerprint(function)
    found = {path: _digest(text) for path, text in sources(own.modules, ()).items()}
    return found | {f"<the function, {_PYTHON}>": own.checksum}


def differences(before: Mapping[str, str], after: Mapping[str, str]) -> list[str]:
    """The entries of `after` that make it another task. Folders do not count, so that a copy is the same task.

    Nor does an entry that only one side has: a new file takes an edit to another, and earlier releases listed fewer.
    """
    old, new = ({(os.path.basename(path), value) for path, value in one.items()} for one in (before, after))
    replaced, added = {name for name, _ in old - new}, new - old
    return [
        path
        for path, value in after.items()
        if before.get(path, value) != value or ((name := os.path.basename(path)) in replaced and (name, value) in added)
    ]


def edited(before: Mapping[str, str], after: Mapping[str, str]) -> str:
    """What has changed, as a phrase. It is empty for the same task."""
    return " and ".join(path if is_file(path) else title(path) for path in differences(before, after))


def is_file(entry: str) -> bool:
    return not entry.startswith("<")


def title(entry: str) -> str:
    return os.path.basename(entry) if is_file(entry) else entry[1:].rpartition(",")[0]


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


@lru_cache(maxsize=4096)
def _file_digest(path: str, *version: int) -> str:
    """A schedule may build the environment again in each iteration, and meshes are large."""
    return _digest(Path(path).read_bytes())
