"""A trial in which the servos hold the stance, and the ranges of an episode's physics, which depend on it."""

from __future__ import annotations

import copy
from typing import Any, NamedTuple

import mujoco
import numpy as np

from ars.common.errors import InputError
from ars.tasks.robot.ranges import Range
from ars.tasks.walking import terrain
from ars.tasks.walking.arguments import Arguments
from ars.tasks.walking.design import Design, range_text
from ars.tasks.walking.legs import posed
from ars.tasks.walking.servos import rounded

_SECONDS = 3.0


class Trial(NamedTuple):
    friction: float  # Under the feet.
    stands: bool
    verdict: str


def hold_the_stance(model: Any, design: Design) -> Trial:
    """On the floor, if there is a terrain."""
    ground, places, feet = design.ground, design.places, [leg.body for leg in design.legs]
    if design.start_range:
        model, ground = copy.copy(model), ground._replace(maps=[])
        model.geom(terrain.NAME).pos[2] -= 100 * design.height
        model.geom(terrain.NAME).sameframe = 0
    data, base, friction = posed(model, places.qpos), model.body_rootid[feet[0]], None
    data.qpos[places.root + 2] += ground.height(design.foot_places, np.inf).max()
    data.ctrl, data.act = places.held, places.held[model.actuator_actadr >= 0]
    start = data.qpos[places.root + 2]
    while data.time < _SECONDS and not data.warning.number.any():
        mujoco.mj_step(model, data)
        pairs = model.body_weldid[model.geom_bodyid[data.contact.geom]]
        on_floor = pairs.min(axis=1) == 0
        if friction is None and on_floor.any():
            friction = float(data.contact.friction[on_floor, 0].max())
    if friction is None:
        raise InputError("the robot never touches the floor. Check its geoms' contype and conaffinity.")
    down = sorted(set(pairs[on_floor].max(axis=1).tolist()) - set(feet))
    sag, upright = start - data.xpos[base, 2], design.axes[2] @ data.xmat[base, 6:]
    if data.warning.number.any():
        return Trial(friction, False, "NO: the simulation blows up. Try a shorter `timestep`, or a lower `kp`")
    if upright < 0.9 or down or sag > design.height / 3:
        how = "falls over" if upright < 0.9 or not down else f"sinks onto `{model.body(down[0]).name}`"
        advice = "Try another `pose` or `orientation`, or a higher `kp` or `torque`"
        return Trial(
            friction,
            False,
            f"NO: holding the stance, it {how}. {advice}. A robot that has to balance may still learn to",
        )
    return Trial(friction, True, f"yes: holding the stance for {_SECONDS:g} s, it sinks by {max(sag, 0) * 1e3:.0f} mm")


def varied(design: Design, friction: float, arguments: Arguments, notes: dict[str, str]) -> dict[str, Range]:
    """The ranges for `Robot.randomize`."""
    usual = {
        "friction": (0.35, 1.25),
        "mass": (0.9, 1.1),
        "payload": (0.0, rounded(design.mass / 4)),
        "strength": (0.85, 1.15),
        "delay": (design.delay, design.delay + min(0.02, 1 / arguments.rate)),
    }
    own = usual if arguments.randomize else {"delay": (design.delay, design.delay)} if design.delay else {}
    ranges = {name: bounds for name in usual if (bounds := getattr(arguments, name) or own.get(name))}
    shown = ranges | {"push": design.push, "noise": (design.noise, design.noise)}
    listed = ", ".join(f"{name} {range_text(bounds)}" for name, bounds in shown.items() if bounds[1])
    notes["randomized"] = f"{listed or 'nothing'} [randomize=true, {'=, '.join([*usual, 'push', 'noise'])}=]"
    if bounds := ranges.get("friction"):
        if bounds[0] <= 0:
            raise InputError(f"the environment argument friction must be above 0, not {range_text(bounds)}.")
        ranges["friction"] = bounds[0] / friction, bounds[1] / friction
    notes["floor"] += f", with a friction of {friction:g} [friction=]"
    return ranges
