"""A lighter model for the twin to train on: few joints but the legs' move, and only spheres on them collide."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from ars.tasks.robot import scene
from ars.tasks.robot.files import compiled
from ars.tasks.walking.design import Design, Places
from ars.tasks.walking.ground import fixed_geoms
from ars.tasks.walking.legs import Leg, geoms_of, posed
from ars.tasks.walking.linkage import equalities_only, equality_jacobian
from ars.tasks.walking.mending import weld
from ars.tasks.walking.terrain import CONTACT_FIELDS, PAIR_FIELDS

_SPHERE, _MESH = int(mujoco.mjtGeom.mjGEOM_SPHERE), int(mujoco.mjtGeom.mjGEOM_MESH)
_LONGEST_STEP = 1 / 22  # As a share of the time to fall.
_SWAY_RATE = 13.0  # In radians for each time to fall. Waists are slower than this, and arms faster.


def is_worth_it(model: Any, design: Design) -> bool:
    meshes = any((model.geom_type[geoms_of(model, leg.body)] == _MESH).any() for leg in design.legs)
    return len(design.legs) == 2 or bool(design.ground.maps) or meshes


def light_model(spec: Any, path: Path, design: Design, keeps_timestep: bool) -> tuple[Any, Places, str]:
    """From the whole robot's `spec`. The text says what is left out."""
    for number, geom in enumerate(spec.geoms):
        geom.name = geom.name or f"ars_geom{number}"
    for number, joint in enumerate(spec.joints):
        joint.name = joint.name or f"ars_joint{number}"
    whole, places = compiled(spec, path), design.places
    _keep_spheres_only(spec, whole, design)
    idle = _idle_joints(whole, design)
    if len(design.legs) == 2:
        idle = [joint for joint in idle if not _sways(whole, design, joint)]
    weld(spec, whole, places.qpos, idle)
    # A biped's balance is a quick feedback, which would learn to use a long step's errors.
    if not keeps_timestep and len(design.legs) > 2 and not whole.jnt_stiffness.any() and not whole.neq:
        longest = _LONGEST_STEP * design.height / design.speed
        spec.option.timestep = max(whole.opt.timestep, design.gait.dt / math.ceil(design.gait.dt / longest))
        spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
        for place in places.driven:
            # At its torque limit a servo's damping is explicit, and a joint with less inertia than this would chatter.
            if math.isfinite((servo := design.servos[place]).torque):
                joint = spec.joint(servo.name)
                joint.armature = max(joint.armature, 0.6 * servo.kd * spec.option.timestep)
    model = compiled(spec, path)
    joints_of_qpos = np.searchsorted(whole.jnt_qposadr, np.arange(whole.nq), "right") - 1
    driven = [model.joint(design.servos[place].name).id for place in places.driven]
    base = whole.body_rootid[design.legs[0].body]
    own = Places.of(
        model, places.qpos[~np.isin(joints_of_qpos, idle)], base, model.actuator_trnid[:, 0].tolist(), driven
    )
    changes = ["only spheres on the legs collide", *[f"{len(idle)} joints are welded"] * bool(idle)]
    changes += [f"a step is {model.opt.timestep * 1e3:.3g} ms"] * (model.opt.timestep != whole.opt.timestep)
    return model, own, f"on a light model, in which {', '.join(changes)}; stock MuJoCo has the whole [light=]"


def _idle_joints(model: Any, design: Design) -> list[int]:
    """Those of the robot that are in no leg, and that no equality ties to one."""
    if model.ntendon:
        return []
    base, needed = model.body_rootid[design.legs[0].body], np.zeros(model.nv, bool)
    needed[design.places.dofs] = needed[model.jnt_dofadr[np.concatenate([leg.joints for leg in design.legs])]] = True
    tied = np.abs(equality_jacobian(*equalities_only(model), design.places.qpos)) > 1e-9
    movable = (model.jnt_type != scene.FREE)[model.dof_jntid]
    for _ in range(model.neq):
        needed |= tied[(tied & needed & movable).any(axis=1)].any(axis=0)
    own = (model.body_rootid[model.jnt_bodyid] == base) & (model.jnt_type != scene.FREE)
    return sorted(set(np.flatnonzero(own).tolist()) - set(model.dof_jntid[needed].tolist()))


def _sways(model: Any, design: Design, joint: int) -> bool:
    """Whether a servo holds this joint too softly for its load. A biped's balance would set that swinging."""
    load = (model.dof_M0 - model.dof_armature)[model.jnt_dofadr[joint]]
    rate = _SWAY_RATE * design.speed / design.height
    return any(servo.joint == joint and servo.kp < load * rate**2 for servo in design.servos)


def _keep_spheres_only(spec: Any, model: Any, design: Design) -> None:
    """Each sphere meets the ground as the geom that it stands for did."""
    data, base = posed(model, design.places.qpos), model.body_rootid[design.legs[0].body]
    grounds, bodies = fixed_geoms(model), spec.bodies
    pairs = [(pair, {pair.geomname1, pair.geomname2}) for pair in spec.pairs]
    originals = {geom.name: geom for geom in spec.geoms}
    for leg in design.legs:
        for geom, centre, radius in _spheres(model, data, leg, on_terrain=bool(design.ground.maps)):
            original, body = originals[model.geom(geom).name], model.geom_bodyid[geom]
            sphere = bodies[body].add_geom(
                name=f"ars_sphere{len(spec.geoms)}",
                type=_SPHERE,
                size=[radius, 0, 0],
                fromto=[math.nan] * 6,
                pos=(centre - data.xpos[body]) @ data.xmat[body].reshape(3, 3),
                mass=0,
                **{name: getattr(original, name) for name in CONTACT_FIELDS},
            )
            sphere.meshname, sphere.contype, sphere.conaffinity = (
                "",
                int(original.contype | original.conaffinity > 0),
                0,
            )
            for ground in grounds:
                for pair, names in pairs:
                    if names == {original.name, model.geom(ground).name}:
                        fields = {name: getattr(pair, name) for name in PAIR_FIELDS}
                        spec.add_pair(geomname1=model.geom(ground).name, geomname2=sphere.name, **fields)
    for name, geom in originals.items():
        if model.geom(name).id in grounds:
            geom.conaffinity |= 1
        elif model.body_rootid[model.geom(name).bodyid[0]] == base:
            geom.contype = geom.conaffinity = 0
    for pair, _ in pairs:
        spec.delete(pair)


def _spheres(model: Any, data: Any, leg: Leg, on_terrain: bool) -> list[tuple[int, Any, float]]:
    """The geom, centre and radius of each: the corners of a flat sole, or else the tip and on terrain the shin."""
    solid = geoms_of(model, leg.body)
    outlines = [scene.outline(model, data, [geom]) for geom in solid]
    centres, radii = (np.concatenate(parts) for parts in zip(*outlines, strict=True))
    geoms, bottoms = np.repeat(solid, [len(own) for _, own in outlines]), centres[:, 2] - radii
    least = 0.02 * leg.length  # A corner is rounded to this.
    if leg.flat:
        sole = np.flatnonzero(bottoms < bottoms.min() + 0.005 * leg.length)
        spread = centres[sole, :2] / np.ptp(centres[sole, :2], axis=0).clip(0.03 * leg.length)
        chosen = sorted({sole[np.argmax(spread @ corner)] for corner in ((1, 1), (1, -1), (-1, 1), (-1, -1))})
    else:
        chosen = [bottoms.argmin()]
    spheres = [(geoms[i], centres[i] + [0, 0, 0 if radii[i] else least], radii[i] or least) for i in chosen]
    if on_terrain and not leg.flat:
        (geom, tip, radius), knee = spheres[0], data.xanchor[leg.joints[-1]]
        spheres += [(geom, tip + share * (knee - tip), min(radius, 2 * least)) for share in (0.4, 1.0)]
    return spheres
