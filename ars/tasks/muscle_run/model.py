"""Loading OpenSim and the runner's model file, without a word or a log file from either."""

from __future__ import annotations

import functools
import os
from importlib import metadata
from pathlib import Path
from typing import Any

from ars.common.chatter import silenced
from ars.common.errors import InputError, import_extra, install_hint

_MODEL = "osim/models/gait9dof18musc.osim"


@functools.cache
def load_opensim() -> Any:
    # The import overwrites LD_LIBRARY_PATH for a visualizer that we never start, and workers would inherit that.
    saved = {name: os.environ.get(name) for name in ("PATH", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH")}
    try:
        with silenced():
            opensim = import_extra("opensim", "opensim", "MuscleRun (Python 3.11 to 3.13)")
            opensim.Logger.setLevelString("Off")
            opensim.Logger.removeFileSink()
    finally:
        for name, value in saved.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
    return opensim


def find_model(model_path: str | os.PathLike[str] | None) -> Path:
    """The given file, or osim-rl's. That package is never imported: its code does not run on today's OpenSim."""
    if model_path is not None:
        if not isinstance(model_path, str | os.PathLike) or not os.path.isfile(os.path.expanduser(model_path)):
            raise InputError(f"model_path {model_path!r} is not a file. Give the path of gait9dof18musc.osim.")
        return Path(model_path).expanduser()
    for distribution in metadata.distributions(name="osim-rl"):
        if (path := Path(str(distribution.locate_file(_MODEL)))).is_file():
            return path
    raise InputError(
        f"MuscleRun needs the file {_MODEL} of the osim-rl package, and it is not installed: "
        f"{install_hint('opensim')}, or give a copy as model_path in --env-kwargs."
    )


def read_model(path: Path) -> Any:
    opensim = load_opensim()
    try:
        with silenced():
            return opensim.Model(str(path))
    except RuntimeError as error:
        raise unfit_model(path, error) from None


def unfit_model(path: Path, cause: object) -> InputError:
    reason = " ".join(str(cause).split())
    return InputError(f"{path} is not the runner's model ({reason:.300}). Give osim-rl's gait9dof18musc.osim.")
