"""From an `MjModel` to the model that is traced. Nothing here is written for one robot."""

from __future__ import annotations

from typing import Any

import mujoco
import numpy as np

from ars.physics.model import Body, Joint, JointKind, Model, Unmodelled
from ars.physics.mujoco import probes
from ars.physics.mujoco.collision import Pair, read_pairs
from ars.physics.mujoco.model import (
    Actuator,
    Fluid,
    FrictionLoss,
    Integrator,
    Limit,
    MujocoModel,
    Range,
    Softness,
    Spring,
)
from ars.physics.mujoco.parameters import disabled, read_softness, rotation_of
from ars.physics.mujoco.support import integrator_of, name_of, refuse_unmodelled
from ars.physics.vectors import ZERO, constant

_JOINT_KINDS = (JointKind.FREE, JointKind.BALL, JointKind.SLIDE, JointKind.HINGE)  # In mjtJoint's order.
_AFFINE = 1  # In mjtGain and mjtBias.


def read_model(m: Any, self_contact: bool = True) -> MujocoModel:
    """Raises `Unmodelled` for anything that would change the dynamics and is left out.

    Without `self_contact`, pairs of solids whose contact is not modelled are listed in `dropped` instead.
    """
    refuse_unmodelled(m)
    joints = [_joint(m, number) for number in range(m.njnt)]
    bodies = tuple(_body(m, number, joints) for number in range(m.nbody))
    limited = [] if disabled(m, "CONSTRAINT", "LIMIT") else np.flatnonzero(m.jnt_limited).tolist()
    rubbing = [] if disabled(m, "CONSTRAINT", "FRICTIONLOSS") else np.flatnonzero(m.dof_frictionloss).tolist()
    pairs, dropped = ((), ()) if disabled(m, "CONSTRAINT", "CONTACT") else read_pairs(m, self_contact)
    integrator = Integrator(integrator_of(m.opt))
    return MujocoModel(
        tree=Model(bodies, ZERO if disabled(m, "GRAVITY") else constant(m.opt.gravity)),
        timestep=m.opt.timestep,
        integrator=integrator,
        implicit_damping=not disabled(m, "EULERDAMP"),
        munthe_kaas=integrator is Integrator.RUNGE_KUTTA and m.nq > m.nv and probes.uses_munthe_kaas(),
        armature=constant(m.dof_armature),
        damping=constant(m.dof_damping),
        springs=tuple(
            Spring(joint, stiffness, constant(m.qpos_spring[joint.coordinates]))
            for joint, stiffness in zip(joints, m.jnt_stiffness.tolist(), strict=True)
            if stiffness
        ),
        actuators=tuple(_actuator(m, number, joints) for number in range(m.nu)),
        actuation_ranges={joints[j].dof: _range(m.jnt_actfrcrange[j]) for j in np.flatnonzero(m.jnt_actfrclimited)},
        fluid=Fluid(m.opt.density, m.opt.viscosity, constant(m.opt.wind)),
        limits=tuple(_limit(m, number, joints[number]) for number in limited),
        friction_losses=tuple(_friction_loss(m, dof) for dof in rubbing),
        pairs=pairs,
        pair_softness={pair: _pair_softness(m, pair) for pair in pairs},
        dropped=dropped,
        elliptic=m.opt.cone == mujoco.mjtCone.mjCONE_ELLIPTIC,
        impedance_ratio=max(m.opt.impratio, mujoco.mjMINVAL),
        simple_bodies=tuple(np.unique(m.dof_bodyid[m.dof_simplenum > 0]).tolist()),
    )


def _range(bounds: Any) -> Range:
    return float(bounds[0]), float(bounds[1])


def _joint(m: Any, number: int) -> Joint:
    kind, qpos, dof = _JOINT_KINDS[m.jnt_type[number]], int(m.jnt_qposadr[number]), int(m.jnt_dofadr[number])
    if kind is JointKind.FREE:
        return Joint(kind, qpos, dof)
    return Joint(kind, qpos, dof, constant(m.jnt_axis[number]), constant(m.jnt_pos[number]), float(m.qpos0[qpos]))


def _body(m: Any, number: int, joints: list[Joint]) -> Body:
    first = m.body_jntadr[number]
    return Body(
        m.body(number).name,
        int(m.body_parentid[number]),
        constant(m.body_pos[number]),
        rotation_of(m.body_quat[number]),
        tuple(joints[first : first + m.body_jntnum[number]]),
        float(m.body_mass[number]),
        constant(m.body_ipos[number]),
        m.body_inertia[number].astype(object),
        rotation_of(m.body_iquat[number]),
    )


def _actuator(m: Any, number: int, joints: list[Joint]) -> Actuator:
    joint, gain_type, bias_type = (
        joints[m.actuator_trnid[number, 0]],
        m.actuator_gaintype[number],
        m.actuator_biastype[number],
    )
    if len(joint.dofs) > 1:
        raise Unmodelled(f"{name_of(m, 'actuator', number)} drives a {joint.kind.value} joint")
    if max(gain_type, bias_type) > _AFFINE:
        raise Unmodelled(f"{name_of(m, 'actuator', number)} is neither a motor nor a servo")
    clamps = m.actuator_ctrllimited[number] and not disabled(m, "CLAMPCTRL")
    return Actuator(
        joint,
        float(m.actuator_gear[number, 0]),
        constant(m.actuator_gainprm[number, :3] * [1, gain_type == _AFFINE, gain_type == _AFFINE]),
        constant(m.actuator_biasprm[number, :3] * (bias_type == _AFFINE)),
        _range(m.actuator_ctrlrange[number]) if clamps else None,
        _range(m.actuator_forcerange[number]) if m.actuator_forcelimited[number] else None,
    )


def _limit(m: Any, number: int, joint: Joint) -> Limit:
    (low, high), margin, name = _range(m.jnt_range[number]), float(m.jnt_margin[number]), name_of(m, "joint", number)
    if joint.kind is not JointKind.BALL and high - low < 2 * margin:
        raise Unmodelled(f"{name} has a margin that reaches from both limits at once")
    softness = read_softness(m, name, m.jnt_solref[number], m.jnt_solimp[number], m.dof_invweight0[joint.dof])
    return Limit(joint, (low, high), margin, softness)


def _pair_softness(m: Any, pair: Pair) -> Softness:
    name = f"the contact of {name_of(m, 'geom', pair.geom1.id)} and {name_of(m, 'geom', pair.geom2.id)}"
    weight = m.body_invweight0[[pair.geom1.bodyid, pair.geom2.bodyid], 0].sum()
    return read_softness(m, name, pair.solref, pair.solimp, weight)


def _friction_loss(m: Any, dof: int) -> FrictionLoss:
    name = name_of(m, "joint", m.dof_jntid[dof])
    softness = read_softness(m, name, m.dof_solref[dof], m.dof_solimp[dof], m.dof_invweight0[dof])
    return FrictionLoss(dof, float(m.dof_frictionloss[dof]), softness)
