"""Checking a file that the user asked for, before the work that fills it. Every output goes through `destination`."""

import ast
import contextlib
import os
import re
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from ars.common.errors import InputError
from ars.common.files import MODEL_SUFFIXES, user_path

_RUN_MARKS = ("config.json", "metrics.jsonl", "state.npz", "state.previous.npz")
_RUN_FILES = re.compile(
    r"(config|mlflow|wandb)\.json|metrics\.jsonl|state(\.previous)?\.npz|(policy|best|(best-until|set-aside)-\d+)\.npy|\.lock"
    r"|snapshots/policy-\d+\.npy|videos/iteration-\d+\.mp4|tensorboard/events\..*"
)
_SWEEP_FILES = re.compile(r"(sweep|best_config)\.json|\.sweep\.lock")
_SEARCH_FILES = re.compile(r"search\.(json|npz)|metrics\.jsonl|x\.npy|\.lock")
_EXPORTED = b'"""A control policy exported by ars-toolkit.'


def holds_run(path: Path) -> bool:
    # A config.json alone may be the user's own, and so may a state.npz.
    return sum(os.path.exists(path / name) for name in _RUN_MARKS) > 1


def destination(value: Any, flag: str, suffixes: Collection[str] = (), inputs: Iterable[Path] = ()) -> Path:
    """Never a file of a run, a sweep or a search, the user's code or model, or one of the command's `inputs`."""
    path = user_path(value, flag)
    if os.path.isdir(path):
        raise InputError(f"{flag} {path} is a folder. Name a file.")
    if os.path.exists(path) and not os.path.isfile(path):  # Writing replaces it, which a device must be spared.
        raise InputError(f"{flag} {path} is not a regular file. Name one.")
    if suffixes and path.suffix.lower() not in suffixes:
        raise InputError(f"{flag} {path} must end in {' or '.join(suffixes)}. Rename it.")
    if not os.path.isdir(path.parent):
        raise InputError(f"the folder of {flag} {path} does not exist. Make it first.")
    if loss := _owned(path) or _source(path, inputs):
        raise InputError(f"{flag} {path} would replace {loss}. Choose another name.")
    if not os.access(path.parent, os.W_OK):
        raise InputError(f"the folder of {flag} {path} is not writable. Choose another.")
    return path


def _owned(path: Path) -> str | None:
    """Even a file that is not there yet, since its run would read it as its own, or write over it."""
    for whole in (Path(os.path.realpath(path.parent), path.name), Path(os.path.realpath(path))):
        for folder in whole.parents[:2]:
            name = whole.relative_to(folder).as_posix()
            if _RUN_FILES.fullmatch(name) and holds_run(folder):
                return "one of that run's own files"
            if _SWEEP_FILES.fullmatch(name) and _is_record(folder / "sweep.json"):
                return "one of that sweep's own files"
            if _SEARCH_FILES.fullmatch(name) and _is_record(folder / "search.json"):
                return "one of that search's own files"
    return None


def _is_record(path: Path) -> bool:
    """As opposed to a table that the user gave the same name."""
    with contextlib.suppress(OSError), open(path, "rb") as file:
        return file.read(100).lstrip(b"{ \r\n").startswith(b'"format_version"')
    return False


def _source(path: Path, inputs: Iterable[Path]) -> str | None:
    if not (os.path.exists(path) and os.path.getsize(path)):
        return None
    if any(os.path.exists(one) and os.path.samefile(one, path) for one in inputs):
        return "the policy itself, or a file that it or its task is read from"
    # A policy file does not say where its task's files are, so these are spared whoever uses them.
    if path.suffix.lower() in (*MODEL_SUFFIXES, ".stl", ".obj", ".msh"):
        return "a model's file"
    return "Python code that is not an exported policy" if path.suffix.lower() == ".py" and _is_code(path) else None


def _is_code(path: Path) -> bool:
    with contextlib.suppress(OSError, SyntaxError, ValueError):
        content = path.read_bytes()
        return not content.startswith(_EXPORTED) and not all(
            isinstance(one, ast.Expr) for one in ast.parse(content).body
        )
    return True  # It may be in the middle of an edit.
