"""From a task's description to an engine."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

from ars.arrays import Array, Floats, Ints
from ars.engines.base import Unsupported
from ars.engines.compiled.arithmetic import keeps_float32
from ars.engines.compiled.engine import CompiledEngine
from ars.engines.compiled.task import Task
from ars.engines.mujoco import stepping
from ars.engines.mujoco.description import UNBOUNDED, Description, Range
from ars.engines.mujoco.library import Handlers, function_address
from ars.rollout.episodes import Episodes
from ars.rollout.jobs import Rollout

_FUNCTIONS = ("mj_resetData", "mj_forward", "mj_step", "mj_rnePostConstraint")
_FRAME_SECONDS = 1e-4


class MujocoEngine:
    def __init__(self, env: Any, data: Any, description: Description) -> None:
        if (sum(part.values.size for part in description.observation),) != env.observation_space.shape:
            raise Unsupported("it does not match the installed environment (the observation's size differs)")
        tables = _tables(description)
        self._kept_alive = env.model, data, tables  # The world holds only their addresses.
        self._handlers = Handlers()
        task = Task(
            world=_world(env, data, description, tables),
            starts=partial(_starts, env.init_qpos.copy(), env.init_qvel.copy(), description),
            reset=stepping.reset,
            step=stepping.step,
            step_seconds=env.frame_skip * _FRAME_SECONDS,
        )
        self._engine = CompiledEngine(task, env)

    def run(self, rollout: Rollout, params: Floats, seeds: Ints, noise: Floats | None) -> Episodes:
        with self._handlers.installed():
            return self._engine.run(rollout, params, seeds, noise)


def _starts(qpos: Floats, qvel: Floats, description: Description, seeds: Ints) -> Floats:
    """Each seed's positions and velocities. Next to MuJoCo's steps, NumPy's own generator is cheap."""
    scale, noise = description.reset_noise, {}
    for seed in set(seeds.tolist()):
        rng = np.random.default_rng(seed)
        if description.normal_velocities:
            positions = rng.uniform(-scale, scale, len(qpos))
            noise[seed] = np.concatenate([positions, scale * rng.standard_normal(len(qvel))])
        else:
            noise[seed] = rng.uniform(-scale, scale, len(qpos) + len(qvel))
    return np.concatenate([qpos, qvel]) + np.array([noise[seed] for seed in seeds.tolist()])


def _tables(description: Description) -> dict[str, Array]:
    progress = description.progress
    points = zip(progress.points, progress.masses, strict=True) if progress else ()
    spans = {
        "observed": [_span(part.values, part.clip, part.function) for part in description.observation],
        "conditions": [_span(part.values, part.bounds) for part in description.alive.conditions],
        "penalties": [
            _span(part.values, part.clip, weight=part.weight, target=part.target, limits=part.limits)
            for part in description.penalties
        ],
        "points": [_span(point[:1], weight=mass) for point, mass in points],
    }
    return {name: np.array(rows, stepping.SPAN) for name, rows in spans.items()}


def _span(
    values: Floats,
    bounds: Range = UNBOUNDED,
    function: int = 0,
    weight: float = 0.0,
    target: float = 0.0,
    limits: Range = UNBOUNDED,
) -> tuple[float, ...]:
    if values.dtype != np.float64 or not values.flags.c_contiguous:
        raise Unsupported("it reads MuJoCo's data only as contiguous float64")
    return values.ctypes.data, values.size, function, *_closed(bounds), weight, target, *_closed(limits)


def _closed(bounds: Any) -> Range:
    """To NumPy's clip, None is no bound."""
    low, high = bounds
    return -math.inf if low is None else low, math.inf if high is None else high


def _world(env: Any, data: Any, description: Description, tables: dict[str, Array]) -> Array:
    progress, alive = description.progress, description.alive
    readers: list[Any] = [*description.observation, *description.penalties, *alive.conditions]
    fields = {
        **{name: function_address(name) for name in _FUNCTIONS},
        **{name: getattr(data, name).ctypes.data for name in ("qpos", "qvel", "ctrl")},
        **{name: getattr(env.model, name) for name in ("nq", "nv", "nu")},
        **{name: table.ctypes.data for name, table in tables.items()},
        **{f"{name}_count": len(table) for name, table in tables.items()},
        "model": env.model._address,
        "data": data._address,
        "frame_skip": env.frame_skip,
        "dt": env.dt,
        "reads_contact_forces": any(np.shares_memory(part.values, data.cfrc_ext) for part in readers),
        "progress_weight": progress.weight if progress else 0.0,
        "mass": np.sum(progress.masses) if progress else 1.0,
        "bonus": alive.bonus,
        "terminates": alive.terminates,
        "always_paid": alive.always_paid,
        "action_cost": description.action_cost,
        "action_cost_is_float32": keeps_float32(description.action_cost),
    }
    return np.array([tuple(fields[name] for name in stepping.WORLD.names or ())], stepping.WORLD)
