"""What a URDF means to other simulators, where MuJoCo would read it in another way."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import mujoco
import numpy as np

from ars.common.errors import InputError
from ars.tasks.robot.assets import SHOWN_GROUPS, collides

_WATER = 1000.0  # kg/m^3
_SLIGHT = 1e-4  # A mended moment is at least this share of the greatest, and clears the triangle inequality by it.


class UrdfLimits(NamedTuple):
    """What MuJoCo does not read of the joints, by their names."""

    speeds: dict[str, float]
    locked: dict[str, float]  # Where both limits are.


def urdf_spec(root: ElementTree.Element, path: Path) -> Any:
    for element in root.iter():
        if "xacro}" in element.tag or element.tag.startswith("xacro:") or "${" in "".join(element.attrib.values()):
            raise InputError(f"{path} has xacro macros. Expand them first: xacro {path.name} > robot.urdf")
    compiler = _child(_child(root, "mujoco"), "compiler")
    # By default MuJoCo drops a URDF's looks, and the links that do not move.
    kept = {"discardvisual": "false", "fusestatic": "false", "strippath": "false", "balanceinertia": "true"}
    # Other simulators take a link without a mass.
    compiler.attrib = kept | {"boundmass": "1e-6", "boundinertia": "1e-12"} | compiler.attrib
    spec = mujoco.MjSpec.from_string(ElementTree.tostring(root, encoding="unicode"))
    spec.modelfiledir = f"{path.parent}/"
    for geom in spec.geoms:
        if not (geom.size[0] or geom.meshname or collides(geom, spec)):  # A way to hide a link.
            spec.delete(geom)
    for body in spec.bodies:
        if not all(collides(geom, spec) for geom in body.geoms):
            for geom in body.geoms:
                geom.group = SHOWN_GROUPS if collides(geom, spec) else geom.group
    return spec


def mend_masses(spec: Any, notes: dict[str, str]) -> None:
    """A link with no <inertial> weighs nothing, unless a moving part would then have no mass at all."""
    parts: dict[str, list[Any]] = {}
    for body in spec.bodies[1:]:
        top = body
        while not top.joints and top.parent.name != "world":
            top = top.parent
        parts.setdefault(top.name, []).append(body)
    invented, mended = [], []
    for bodies in parts.values():
        weighed = [body for body in bodies if body.explicitinertial and body.mass > 0]
        for body in bodies:
            for geom in body.geoms:
                geom.density = _WATER if not weighed and collides(geom, spec) else 0.0
            if not weighed and any(geom.density for geom in body.geoms):
                body.explicitinertial, body.fullinertia[0], body.ipos[0] = False, math.nan, math.nan
                invented.append(body.name)
        mended += [body.name for body in weighed if _mend_inertia(body, is_alone=len(weighed) == 1)]
    if invented:
        notes["masses"] = f"none in the file for {', '.join(invented)}, so their contact shapes are as dense as water"
    if mended:
        notes["inertias"] = f"those of {', '.join(mended)} fit no real body, so each is now the nearest that does"


def _mend_inertia(body: Any, is_alone: bool) -> bool:
    if math.isnan(body.fullinertia[0]):
        return False
    moments, axes = np.linalg.eigh(body.fullinertia[[[0, 3, 4], [3, 1, 5], [4, 5, 2]]])
    if moments[0] > 0 and moments[0] + moments[1] >= moments[2] * (1 - 1e-9):
        return False
    if moments[2] <= 0:
        if not is_alone and not moments.any():  # A point mass on another link.
            return False
        moments[:] = 0.4 * body.mass * (3 * body.mass / (4 * math.pi * _WATER)) ** (2 / 3)  # A ball of water.
    moments = moments.clip(_SLIGHT * moments[2])
    moments += np.array([1, 1, -1]) * max(0.0, moments[2] * (1 + _SLIGHT) - moments[0] - moments[1]) / 3
    body.fullinertia = (axes * moments @ axes.T)[[0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2]]
    return True


def joint_limits(root: ElementTree.Element) -> UrdfLimits:
    speeds, locked, moving = {}, {}, root.findall("joint[limit]")
    for joint in moving:
        name, limit = joint.get("name", ""), _child(joint, "limit")
        low, high, speed, effort = (_number(limit.get(key)) for key in ("lower", "upper", "velocity", "effort"))
        if speed > 0:
            speeds[name] = speed
        # CAD exporters write four zeros where nothing was entered.
        if low == high and joint.get("type") in ("revolute", "prismatic") and (low or speed or effort):
            locked[name] = low
    return UrdfLimits(speeds, locked if len(locked) < len(moving) else {})


def _number(text: str | None) -> float:
    try:
        return float(text or "")
    except ValueError:
        return math.nan


def _child(parent: ElementTree.Element, tag: str) -> ElementTree.Element:
    found = parent.find(tag)
    return ElementTree.SubElement(parent, tag) if found is None else found
