"""A walker whose step is one compiled call. It gives the same bytes as the one in Python."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
import pybullet

from ars.arrays import Array, Floats
from ars.engines.base import Unsupported
from ars.engines.bullet import library, stepping
from ars.engines.bullet.stepping import ENDED, REFUSED
from ars.engines.bullet.walker import Walker
from ars.engines.bullet.world import Step
from ars.engines.compiled.arithmetic import keeps_float32
from ars.policy.actions import ActionMap

_NO_ACTION = np.empty(0)
_CHECKED_STEPS = 40  # Enough for every walker to land.


class CompiledWalker:
    """Plays in `walker`'s simulation. An observation is valid until the next step or reset."""

    def __init__(self, walker: Walker) -> None:
        config: Any = numba.config
        if config.DISABLE_JIT:
            raise Unsupported("NUMBA_DISABLE_JIT is set")
        self._pose = walker.pose
        self._robot = _robot(walker)
        self._address = self._robot.ctypes.data
        self._observation = self._robot["observation"][0, : walker.observation_size]
        self._advance = stepping.advance.compiled_for(self._address, _NO_ACTION)
        if _short_episode(self, len(walker.gains), np.float64) != _short_episode(walker, len(walker.gains), np.float32):
            raise Unsupported("it does not match the step in Python")

    def reset(self, seed: int) -> Array:
        self._pose(seed)
        return self.step(_NO_ACTION)[0]

    def step(self, action: Floats) -> Step:
        """It clips the action and rounds it to float32 itself."""
        alive, progress, cost, status = self._advance(self._address, action)
        if status == REFUSED:
            raise RuntimeError(f"the simulation is closed, or an action of {len(action)} numbers does not fit it")
        terms = {"alive": alive, "progress": progress, "cost": cost}
        return self._observation, alive + progress + cost, status == ENDED, False, terms

    @staticmethod
    def decoder(actions: ActionMap) -> Callable[[Floats], Floats]:
        """From a network's outputs to what `step` takes."""
        scale, offset, low, high = actions.box_range()
        unit_range = (scale == 1).all() and not offset.any() and (low == -1).all() and (high == 1).all()
        if unit_range and actions.space["dtype"] == "float32" and actions.mapping != "tanh" and not actions.bins:
            return np.asarray
        decode = actions.decoder()
        return lambda outputs: decode(outputs).astype(np.float64)


def _short_episode(simulator: Walker | CompiledWalker, joints: int, dtype: type) -> list[Any]:
    actions = np.random.default_rng(0).uniform(-1, 1, (_CHECKED_STEPS, joints)).astype(np.float32)
    seen: list[Any] = [simulator.reset(0).tolist()]
    for action in actions.astype(dtype):
        observation, *rest = simulator.step(action)
        seen.append((observation.tolist(), rest))
    return seen


def _robot(walker: Walker) -> Array:
    rules, places = walker.rules, walker.places

    def slots(joints: list[int], item: int) -> list[int]:
        """Where the joints are in Bullet's array of positions (item 3) or of velocities (item 4)."""
        return [pybullet.getJointInfo(places.body, joint, places.client)[item] for joint in joints]

    lowers, half_ranges = zip(*walker.ranges, strict=True)
    rows: dict[str, Any] = {
        "motor_slots": slots(places.motors, 4),
        "angle_slots": slots(places.joints, 3),
        "speed_slots": slots(places.joints, 4),
        "links": places.links,
        "feet": list(walker.foot_slots),
        "off_floor": [link in walker.off_floor for link in walker.foot_slots],
        "gains": walker.gains if walker.table_gains is None else walker.table_gains,
        "lowers": lowers,
        "half_ranges": half_ranges,
        "link_shares": walker.link_shares,
    }
    values = {
        **{name: library.function_address(name) for name in stepping.FUNCTIONS},
        **{name: getattr(places, name) for name in ("body", "floor", "torso")},
        **{name: getattr(rules, name) for name in ("min_height", "max_pitch", "alive_bonus", "ends_on_fall")},
        **{name: getattr(walker, name) for name in ("torso_share", "part_count", "floor_x", "floor_y", "step_seconds")},
        **dict(zip(("work_rate", "stall_rate", "limit_rate"), walker.cost_rates, strict=True)),
        **dict(zip(("target_x", "target_y"), walker.target, strict=True)),
        "handle": library.handle_address(places.client),
        "joint_count": len(places.joints),
        "foot_count": len(walker.foot_slots),
        "link_count": len(places.links),
        "nominal_height": rules.nominal_height or 0.0,
        "rounds_torques": rules.motor_table and keeps_float32(),
        "rounds_height": rules.nominal_height is not None and keeps_float32(),
        "two": 2.0,
    }
    robot = np.zeros(1, stepping.ROBOT)
    for name, value in values.items():
        robot[name] = value
    for name, row in rows.items():
        robot[name][0, : len(row)] = row  # NumPy refuses a row that is too long.
    return robot
