"""Choosing a format and a file for an exported policy."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ars.common.destinations import destination
from ars.common.errors import InputError
from ars.common.files import atomic_write
from ars.common.messages import note, warn
from ars.common.options import Option, Setting
from ars.config.settings import Settings
from ars.config.signatures import showing_settings
from ars.envs.naming import EnvLike
from ars.exporters.c_header import c_header
from ars.exporters.matrix import matrix_file
from ars.exporters.onnx_graph import onnx_file
from ars.exporters.python_file import python_file
from ars.policy.controller import Controller
from ars.policy.core import Policy
from ars.policy.reading import needs_statistics
from ars.policy.statistics import STATISTICS_SETTINGS
from ars.runs.inputs import files_behind
from ars.runs.loading import PolicyLike, open_to_play, playable, single_worker, spec_for

_FORMATS = {".onnx": "onnx", ".py": "python", ".h": "c", ".npy": "matrix", ".csv": "matrix", ".txt": "matrix"}
_DEFAULT_NAMES = {"onnx": "policy.onnx", "python": "policy.py", "c": "policy.h", "matrix": "matrix.npy"}

FORMAT = Setting(
    "format",
    None,
    "str",
    True,
    Option("The format (default: by the ending of --out, else onnx).", choices=tuple(_DEFAULT_NAMES)),
)
EXPORT_SETTINGS = ("env_kwargs", "hidden", "activation", "bias", *STATISTICS_SETTINGS)


@showing_settings(EXPORT_SETTINGS)
def export(
    policy: PolicyLike,
    out: str | os.PathLike[str] | None = None,
    format: str | None = None,
    *,
    env: EnvLike | None = None,
    best: bool = False,
    **settings: Any,
) -> Path:
    """Write a policy as `onnx`, `python`, `c` or `matrix`, and return the path. By default, `out`'s ending tells which.

    Another tool's file may need `env` and the other keywords of `load`.
    """
    if unknown := settings.keys() - set(EXPORT_SETTINGS):
        raise InputError(f"export has no setting {unknown.pop()!r}. It takes {', '.join(EXPORT_SETTINGS)}.")
    path, format = _target(out, FORMAT.checked(format), files_behind(policy, env, settings))
    whole = _whole_policy(policy, env, best, Settings(engine="gym", **settings))
    if isinstance(whole.network, Controller):
        raise InputError(
            f"the policy is the controller {whole.network.name!r:.80}, whose code cannot be exported. "
            "Its parameters are ars.load(POLICY).params."
        )
    if format == "c":
        content = c_header(whole, path.stem)
    elif format == "matrix":
        content = matrix_file(whole, path.suffix.lower())
    else:
        content = onnx_file(whole) if format == "onnx" else python_file(whole)
    with atomic_write(path) as file:
        file.write(content)
    _say_what_it_gives(whole, format)
    return path


def _say_what_it_gives(policy: Policy, format: str) -> None:
    """A walking policy's network alone takes no raw sensors, and gives no targets."""
    if (io := policy.io) is None or "legend" not in io:
        return
    if format in ("c", "python"):
        if reason := io.get("no_firmware"):
            warn(f"the file has only the network, and no function from sensors to targets, since {reason}.")
        return
    note("This is only the network. A .h or .py file also has `control`, from raw sensors to servo targets.")
    if format == "onnx":
        note("The metadata `io` says what each input and output is, and how the targets follow from them.")
        return
    for label, texts in ("observation", io["inputs"]), ("output", io["outputs"]):
        for number, text in enumerate(texts):
            note(f"{label} {number}: {text}")
    for line in io["legend"]:
        note(line)


def _target(out: Any, format: str | None, inputs: Iterable[Path]) -> tuple[Path, str]:
    if out is None:
        out = _DEFAULT_NAMES[format or "onnx"]
        if os.path.exists(out):
            raise InputError(f"{out} exists. To replace it, name it with --out.")
    path = destination(out, "--out", inputs=inputs)
    implied = _FORMATS.get(path.suffix.lower())
    if format and implied and format != implied:
        raise InputError(f"--format is {format}, but {path} is named as {implied}. Change one of them.")
    if (format := format or implied) is None:
        raise InputError(f"the ending of {path} tells no format. Give --format onnx, python, c or matrix.")
    return path, format


def _whole_policy(policy: PolicyLike, env: EnvLike | None, best: bool, settings: Settings) -> Policy:
    opened = open_to_play(policy, best, settings)
    if env is None and (not isinstance(opened, Policy) or needs_statistics(opened)):
        raise InputError(
            "this file holds only weights. Give its environment with --env (env= in Python), "
            "which supplies the spaces and the episodes to estimate statistics from."
        )
    overrides = settings.env_kwargs or settings.hidden or settings.bias is not None
    if env is None and isinstance(opened, Policy) and not overrides:
        return opened
    with single_worker(spec_for(opened, env, settings)) as workers:
        return playable(opened, workers, settings)
