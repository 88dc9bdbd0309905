"""The walking task's arguments. Whatever is None is worked out from the robot."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ars.common.errors import InputError, did_you_mean
from ars.common.options import Options, Setting, option, read_float, read_items, read_weights, settings_of
from ars.tasks.robot.ranges import Range, read_range
from ars.tasks.versions import LATEST

TERRAINS = ("flat", "slopes", "rough", "steps", "mixed")


def _read_pose(value: Any) -> str | tuple[float, ...] | dict[str, float]:
    try:
        if isinstance(value, Mapping) or (isinstance(value, str) and "=" in value):
            return read_weights(value)
        return tuple(map(read_float, read_items(value)))
    except ValueError:
        if isinstance(value, str) and not {"=", ","} & set(value):
            return value
        raise ValueError("a keyframe's name, the joints' angles, or pairs such as *knee*=-1.5,*hip*=0.8") from None


def _read_angles(value: Any) -> tuple[float, ...]:
    if len(items := read_items(value)) != 3:
        raise ValueError("three angles in degrees, such as 90,0,0")
    return tuple(map(read_float, items))


def _read_hold(value: Any) -> Range:
    if (bounds := read_range(value))[0] <= 0:
        raise ValueError("above 0")
    return bounds


@dataclass(frozen=True)
class Arguments(Options):
    forward: Range | None = option(None, "The commanded forward speed, in m/s.", read=read_range)
    sideways: Range | None = option(None, "The commanded speed to the left, in m/s.", read=read_range)
    turn: Range | None = option(None, "The commanded rate of turn to the left, in rad/s.", read=read_range)
    hold: Range = option((1.5, 4.0), "Seconds before the next command is drawn.", read=_read_hold)
    rest: bool | None = option(None, "Told zero, stop stepping (default: if it stands on its servos).")
    weights: dict[str, float] = option({}, "Factors on the reward's terms, such as gait=2,effort=0.")

    terrain: str = option("flat", "The ground: flat, slopes, rough, steps or mixed.", choices=TERRAINS)
    roughness: float = option(1.0, "A factor on the terrain's heights.", least=0, most=4)
    curriculum: bool = option(True, "Start a quarter of the episodes on gentler terrain.")

    pose: Any | None = option(
        None, "The stance: a keyframe, an angle for each joint, or pairs such as *knee*=-1.5.", read=_read_pose
    )
    orientation: Any | None = option(
        None, "Degrees about x, y and z that turn the robot until x is forward and z is up.", read=_read_angles
    )
    feet: tuple[str, ...] = option((), "The bodies, geoms or sites that it walks on.")
    kp: float | None = option(None, "Every servo's stiffness, in N m/rad.", above=0)
    kd: float | None = option(None, "Every servo's damping, in N m s/rad.", least=0)
    torque: float | None = option(None, "Every servo's greatest torque, in N m.", above=0)
    armature: float | None = option(None, "Every driven joint's rotor inertia, in kg m^2.", least=0)
    action_range: float | None = option(None, "How far a target may be from the stance, in rad.", above=0)
    rate: float = option(50.0, "The control rate, in Hz.", least=5, most=2000)
    timestep: float | None = option(None, "The longest step of the physics, in seconds.", least=1e-4)
    frequency: float | None = option(
        None, "The gait's strides in a second (default: it rises with the speed).", above=0
    )
    lift: float | None = option(None, "How high a foot should swing, in m.", above=0)
    self_contact: bool = option(True, "Let the twin model the robot's contacts with itself, where it can.")
    light: bool | None = option(
        None, "Let the twin train on a lighter model (default: for two legs, terrain or mesh feet, but no subclass)."
    )

    randomize: bool = option(False, "Give each of the next seven a range that suits the robot.")
    friction: Range | None = option(None, "The coefficient of friction on the floor.", read=read_range)
    mass: Range | None = option(None, "A factor on every body's mass and inertia.", read=read_range)
    payload: Range | None = option(None, "Kilograms on the base.", read=read_range)
    strength: Range | None = option(None, "A factor on the servos' gains.", read=read_range)
    delay: Range | None = option(None, "Seconds before an action reaches the servos.", read=read_range)
    push: Range | None = option(None, "The change of speed from a shove every 3 seconds, in m/s.", read=read_range)
    noise: float | None = option(None, "Sensor noise, where 1 is that of cheap sensors.", least=0)

    task_version: int = option(LATEST, "1 is the task of release 0.1.0, for its policies.", least=1, most=LATEST)

    def check(self) -> None:
        if self.task_version == 1 and (self.terrain != "flat" or self.rest or self.light):
            raise InputError("version 1 of the walking task has no `terrain`, `rest` or `light`. Train a new policy.")


class _Argument(Setting):
    @property
    def flag(self) -> str:
        return f"the environment argument {self.name}"


def read_arguments(given: Mapping[str, Any]) -> Arguments:
    known = settings_of(Arguments)
    for name, value in given.items():
        if name not in known:
            hint = did_you_mean(name, known) or f" It takes: {', '.join(known)}."
            raise InputError(f"the walking task has no argument {name!r}.{hint}")
        _Argument(**vars(known[name])).checked(value)
    return Arguments(**given)
