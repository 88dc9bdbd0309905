"""The cells of a sweep: one resolved setting for each combination of a grid's values."""

from __future__ import annotations

import hashlib
import re
from dataclasses import dataclass
from typing import Any

from ars.algorithms import ALGORITHMS
from ars.common.errors import InputError
from ars.common.messages import note
from ars.common.options import Additions, flag, settings_of
from ars.config.grid import ENV_ARGUMENT, Axes, combinations, env_arguments, label_of, refuse_fixed_arguments, shown
from ars.config.plan import checked_values, known_settings
from ars.config.settings import Settings
from ars.runs.request import new_request
from ars.sweeps.baseline import MAY_DIFFER, SWEEPS_OWN, Baseline, Probe

_LONGEST_FOLDER = 120


@dataclass(frozen=True)
class GridCell:
    point: dict[str, Any]  # Its checked value on each axis that applies to it.
    folder: str  # Inside the sweep's.
    baseline: Baseline


def cells_of(axes: Axes, keywords: dict[str, Any]) -> list[GridCell]:
    """Every combination, checked before anything runs. `keywords` are those of `train`, with `env` and `algo`."""
    _refuse_unfit_axes(axes, keywords)
    others = _of_other_algorithms(axes, keywords)
    cells: dict[str, GridCell] = {}
    probe = Probe()
    for combination in combinations(axes):
        unused = others.get(shown(combination.get("algo")), set())
        point = {name: value for name, value in combination.items() if name not in unused}
        shared = {name: value for name, value in keywords.items() if name not in unused}
        try:
            point = _checked(point, shared)
            if (name := _folder_name(point)) not in cells:
                own = _with_point(shared, point)
                baseline = Baseline(None, own.pop("algo", None), own, name, probe)
                cells[name] = GridCell(point, name, baseline)
            elif cells[name].point != point:
                raise InputError("two different values go by that name. Rename one.")
        except InputError as error:
            raise InputError(f"for {label_of(point)}: {error}") from None
    return list(cells.values())


def _refuse_unfit_axes(axes: Axes, keywords: dict[str, Any]) -> None:
    for name in axes:
        if name in ("seed", "seeds"):
            raise InputError("seeds do not go in --grid. Give them as --seeds 0-9.")
        if name in (*SWEEPS_OWN, *MAY_DIFFER):
            raise InputError(f"{name} cannot be in --grid, since it holds for the whole sweep. Give {flag(name)}.")
        if keywords.get(name) is not None:
            raise InputError(f"{name} is in --grid, and also fixed as {shown(keywords[name]):.80}. Keep one.")
    refuse_fixed_arguments(axes, settings_of(Settings)["env_kwargs"].checked(keywords.get("env_kwargs")))


def _of_other_algorithms(axes: Axes, keywords: dict[str, Any]) -> dict[str, set[str]]:
    """For each algorithm in the grid, the given settings that only others in it have."""
    algos = [algo for algo in axes.get("algo", ()) if isinstance(algo, str) and algo in ALGORITHMS]
    unused: dict[str, set[str]] = {algo: set() for algo in algos}
    for name in [*keywords, *axes]:
        if 0 < len(lacking := [algo for algo in unused if name not in known_settings(algo)]) < len(unused):
            note(f"{flag(name)} is left out for {' and '.join(lacking)}, which has no such setting.")
            for algo in lacking:
                unused[algo].add(name)
    return unused


def _checked(point: dict[str, Any], shared: dict[str, Any]) -> dict[str, Any]:
    """In their own types, so that 0.10 and 0.1 are one cell."""
    names = [name for name in point if not name.startswith(ENV_ARGUMENT) and name not in ("algo", "config")]
    own = _with_point(shared, point)
    algo = new_request(None, own.pop("algo", None), own).plan.settings.algo
    return point | checked_values({name: point[name] for name in names}, algo)


def _with_point(shared: dict[str, Any], point: dict[str, Any]) -> dict[str, Any]:
    own = shared | {name: value for name, value in point.items() if not name.startswith(ENV_ARGUMENT)}
    if arguments := env_arguments(point):
        fixed = own.get("env_kwargs")
        fixed = Additions() if fixed is None else settings_of(Settings)["env_kwargs"].checked(fixed)
        own["env_kwargs"] = type(fixed)(fixed | arguments)
    return own


def _folder_name(point: dict[str, Any]) -> str:
    """The same whatever the order of the axes. Where a value cannot be spelled out, a hash tells it from others."""
    full = ",".join(f"{name}={shown(point[name])}" for name in sorted(point))
    plain = re.sub(r"[^\w=,.+-]+", "-", full, flags=re.ASCII)[:_LONGEST_FOLDER]
    if plain == full:
        return plain
    return f"{plain.rstrip('-')}-{hashlib.sha256(full.encode(errors='backslashreplace')).hexdigest()[:8]}"
