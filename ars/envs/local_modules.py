"""The user's own modules, as opposed to libraries: what they import, and the source that this process runs."""

from __future__ import annotations

import ast
import contextlib
import os
import site
import sys
import sysconfig
import warnings
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache
from importlib.machinery import PathFinder
from importlib.util import resolve_name
from pathlib import Path
from typing import Any

_LIBRARIES = (*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib"))
_NOT_THE_USERS = tuple(os.path.join(folder, "") for folder in (*_LIBRARIES, str(Path(__file__).parents[1])))
_NEVER_ON_IMPORT = ("__name__ == '__main__'", "TYPE_CHECKING", "typing.TYPE_CHECKING")

# By path, a module's spec, which a reload replaces, and its source. An edit on the disk changes no loaded module.
_running: dict[str, tuple[Any, bytes]] = {}
# By the folders that were searched, the modules in them that an environment's name brought in.
_imported: dict[tuple[str, ...], set[str]] = {}
_holds = 0


def is_local(path: str) -> bool:
    return not path.startswith(_NOT_THE_USERS) and not any(path.startswith(_installed_in(own)) for own in sys.path)


@lru_cache(maxsize=256)
def _installed_in(folder: str) -> tuple[str, ...]:
    """The packages that an installer put in a folder of the import path, as `pip install --target` does."""
    if not os.path.isabs(folder) or os.path.join(folder, "").startswith(_NOT_THE_USERS):
        return ()
    records = (path.read_text("utf-8", "replace") for path in Path(folder).glob("*.dist-info/RECORD"))
    names = {line.partition("/")[0] for record in records for line in record.splitlines() if "/" in line}
    return tuple(os.path.join(folder, name, "") for name in names)


def local_file(module: str) -> str | None:
    """The file of a loaded module of the user's. A script's classes travel by value, so its file does not count."""
    path = getattr(sys.modules.get(module), "__dict__", {}).get("__file__")
    return os.path.abspath(path) if module != "__main__" and isinstance(path, str) and is_local(path) else None


def sources(modules: Iterable[str], new: Collection[str]) -> dict[str, bytes]:
    """By path: the local ones among these, and all that they import, even inside a function that has not run yet.

    `new` are those that building the environment has imported.
    """
    found: dict[str, bytes] = {}
    waiting, seen = [*modules, *new], {""}
    while waiting:
        if (name := waiting.pop()) in seen:
            continue
        seen.add(name)
        waiting.append(parent := name.rpartition(".")[0])
        if path := local_file(name) if name in sys.modules else _unloaded_file(name):
            with contextlib.suppress(OSError):
                found[path] = source = _source(name, path)
                if name in new or name not in sys.modules:
                    for inside in filter(path.startswith, _imported):
                        _imported[inside].add(name)
                package = name if Path(path).stem == "__init__" else parent
                for imported in mentions(source)[0] if path.endswith(".py") else ():
                    with contextlib.suppress(ImportError):
                        waiting.append(resolve_name(imported, package))
    return found


@lru_cache(maxsize=1024)
def mentions(source: bytes) -> tuple[frozenset[str], frozenset[str]]:
    """The modules that a source may import, and the strings in it."""
    modules: set[str] = set()
    strings: set[str] = set()
    with contextlib.suppress(SyntaxError, ValueError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        nodes: list[ast.AST] = [ast.parse(source)]
        while nodes:
            node = nodes.pop()
            if isinstance(node, ast.Import):
                modules.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                start = "." * node.level + (f"{node.module}." if node.module else "")
                modules.update(start + alias.name for alias in node.names)
            elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                strings.add(node.value)
            skipped = isinstance(node, ast.If) and ast.unparse(node.test) in _NEVER_ON_IMPORT
            nodes += node.orelse if skipped and isinstance(node, ast.If) else ast.iter_child_nodes(node)
    return frozenset(modules), frozenset(strings)


@contextlib.contextmanager
def noting_imports(folders: list[str]) -> Iterator[None]:
    """Around the import of an environment from these folders."""
    before, inside = sys.modules.copy(), tuple(os.path.join(os.path.abspath(folder), "") for folder in folders)
    try:
        yield
    finally:
        for name in sys.modules.keys() - before.keys() if len(sys.modules) != len(before) else ():
            if (path := local_file(name)) and path.startswith(inside):
                with contextlib.suppress(OSError):
                    _running.pop(path, None)
                    _source(name, path)
                    _imported.setdefault(inside, set()).add(name)


def forget_outdated(folders: list[str]) -> None:
    """Let this process import what a new one would: a file as it is now, and from these folders, not from others."""
    for searched, names in [] if _holds else list(_imported.items()):
        if any(_is_outdated(name, folders) for name in names):
            for name in _imported.pop(searched):
                sys.modules.pop(name, None)


@contextlib.contextmanager
def holding_modules() -> Iterator[None]:
    """Meanwhile, no module is forgotten, so an edit does not reach this process."""
    global _holds
    _holds += 1
    try:
        yield
    finally:
        _holds -= 1


def _is_outdated(name: str, folders: list[str]) -> bool:
    if (path := local_file(name)) is None:
        return False
    here = None if "." in name else PathFinder.find_spec(name, folders)
    try:
        is_shadowed = here is not None and here.origin is not None and not os.path.samefile(here.origin, path)
        return is_shadowed or _source(name, path) != Path(path).read_bytes()
    except OSError:
        return True


def _source(name: str, path: str) -> bytes:
    spec = getattr(sys.modules.get(name), "__spec__", None)
    known, source = _running.get(path, (False, b""))
    if spec is None or not (known is spec or known is None):  # None: it was read ahead of its import.
        source = Path(path).read_bytes()
    _running[path] = spec, source
    return source


def _unloaded_file(name: str) -> str | None:
    """Where an import would find it. Nothing is run."""
    top, *rest = name.split(".")
    if top in sys.builtin_module_names or (spec := PathFinder.find_spec(top)) is None:
        return None
    stems = [Path(folder, *rest) for folder in spec.submodule_search_locations or ()]
    paths = [f"{stem}{end}" for stem in stems for end in ("/__init__.py", ".py")] if rest else [spec.origin or ""]
    return next((os.path.abspath(path) for path in paths if is_local(path) and os.path.isfile(path)), None)
