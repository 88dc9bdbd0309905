"""From an `MjModel` to the model that is traced. Nothing here is written for one robot."""

from __future__ import annotations

import itertools
from typing import Any

import mujoco
import numpy as np

from ars.physics.model import Body, Joint, JointKind, Model, Unmodelled
from ars.physics.mujoco import probes
from ars.physics.mujoco.model import Actuator, Fluid, Geom, Limit, MujocoModel, Pair, Range, Softness, Spring
from ars.physics.mujoco.support import MOST_PAIRS, name_of, refuse_unmodelled
from ars.physics.vectors import ZERO, Matrix, constant, quaternion_rotation

_JOINT_KINDS = (JointKind.FREE, JointKind.BALL, JointKind.SLIDE, JointKind.HINGE)  # In mjtJoint's order.
_PLANE, _SPHERE, _CAPSULE = (int(getattr(mujoco.mjtGeom, f"mjGEOM_{name}")) for name in ("PLANE", "SPHERE", "CAPSULE"))
_AFFINE = 1  # In mjtGain and mjtBias.


def read_model(m: Any) -> MujocoModel:
    """Raises `Unmodelled` for anything that would change the dynamics and is left out."""
    refuse_unmodelled(m)
    joints = [_joint(m, number) for number in range(m.njnt)]
    bodies = tuple(_body(m, number, joints) for number in range(m.nbody))
    limited = [] if _disabled(m, "CONSTRAINT", "LIMIT") else np.flatnonzero(m.jnt_limited)
    runge_kutta = m.opt.integrator == mujoco.mjtIntegrator.mjINT_RK4
    return MujocoModel(
        tree=Model(bodies, ZERO if _disabled(m, "GRAVITY") else constant(m.opt.gravity)),
        timestep=m.opt.timestep,
        runge_kutta=runge_kutta,
        implicit_damping=not _disabled(m, "EULERDAMP"),
        munthe_kaas=runge_kutta and m.nq > m.nv and probes.uses_munthe_kaas(),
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
        pairs=() if _disabled(m, "CONSTRAINT", "CONTACT") else _pairs(m),
    )


def _disabled(m: Any, *flags: str) -> bool:
    return any(m.opt.disableflags & int(getattr(mujoco.mjtDisableBit, f"mjDSBL_{flag}")) for flag in flags)


def _range(bounds: Any) -> Range:
    return float(bounds[0]), float(bounds[1])


def _rotation(quaternion: Any) -> Matrix:
    return constant(quaternion_rotation(constant(quaternion)))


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
        _rotation(m.body_quat[number]),
        tuple(joints[first : first + m.body_jntnum[number]]),
        float(m.body_mass[number]),
        constant(m.body_ipos[number]),
        m.body_inertia[number].astype(object),
        _rotation(m.body_iquat[number]),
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
    clamps = m.actuator_ctrllimited[number] and not _disabled(m, "CLAMPCTRL")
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
    softness = _softness(m, name, m.jnt_solref[number], m.jnt_solimp[number], m.dof_invweight0[joint.dof])
    return Limit(joint, (low, high), margin, softness)


def _softness(m: Any, name: str, solref: Any, solimp: Any, inverse_mass: float) -> Softness:
    first, last, _, midpoint, _ = np.clip(solimp, mujoco.mjMINIMP, mujoco.mjMAXIMP).tolist()
    (time_constant, damping_ratio), width, power = solref.tolist(), float(solimp[2]), max(1.0, float(solimp[4]))
    if (time_constant > 0) != (damping_ratio > 0):
        raise Unmodelled(f"{name} has a solref of mixed signs")
    if time_constant > 0:
        if not _disabled(m, "REFSAFE"):
            time_constant = max(time_constant, 2 * m.opt.timestep)
        stiffness, damping = 1 / (last * time_constant * damping_ratio) ** 2, 2 / (last * time_constant)
    else:  # It gives the stiffness and the damping directly, as negative numbers.
        stiffness, damping = -time_constant / last**2, -damping_ratio / last
    if width <= mujoco.mjMINVAL:
        first = last = (first + last) / 2
    if inverse_mass <= mujoco.mjMINVAL:
        raise Unmodelled(f"{name} acts on something that MuJoCo takes as infinitely heavy")
    return Softness(
        stiffness, damping, first, last, 1 / max(width, mujoco.mjMINVAL), midpoint, power, float(inverse_mass)
    )


def _pairs(m: Any) -> tuple[Pair, ...]:
    active = np.flatnonzero(m.geom_contype | m.geom_conaffinity)
    # MuJoCo puts the simpler shape first.
    ordered = sorted(active.tolist(), key=lambda geom: m.geom_type[geom])
    candidates = (pair for pair in itertools.combinations(ordered, 2) if _can_touch(m, *pair))
    numbers = list(itertools.islice(candidates, MOST_PAIRS + 1))
    geoms = {number: _geom(m, number) for number in sorted(set(itertools.chain(*numbers)))}
    if len(numbers) > MOST_PAIRS:
        raise Unmodelled(f"more than {MOST_PAIRS:,} pairs of geoms can touch")
    _refuse_parallel_capsules(m, numbers)
    return tuple(_pair(m, one, other, geoms) for one, other in numbers)


def _can_touch(m: Any, one: int, other: int) -> bool:
    low, high = sorted(m.geom_bodyid[[one, other]].tolist())
    first, second = m.body_weldid[low], m.body_weldid[high]
    adjacent = first == m.body_weldid[m.body_parentid[second]] or second == m.body_weldid[m.body_parentid[first]]
    return bool(
        (m.geom_contype[one] & m.geom_conaffinity[other] or m.geom_contype[other] & m.geom_conaffinity[one])
        and first != second
        and not (adjacent and first and second and not _disabled(m, "FILTERPARENT"))
        and (low << 16) + high not in m.exclude_signature
    )


def _geom(m: Any, number: int) -> Geom:
    kind, (radius, half_length, _) = int(m.geom_type[number]), m.geom_size[number].tolist()
    if kind not in (_PLANE, _SPHERE, _CAPSULE):
        shape = mujoco.mjtGeom(kind).name.removeprefix("mjGEOM_").lower().replace("hfield", "height field")
        raise Unmodelled(f"{name_of(m, 'geom', number)} is {'an' if shape[0] == 'e' else 'a'} {shape}")
    axis = ZERO if kind == _SPHERE else _rotation(m.geom_quat[number])[:, 2]
    body, position = int(m.geom_bodyid[number]), constant(m.geom_pos[number])
    return Geom(body, position, axis, kind == _PLANE, radius, half_length if kind == _CAPSULE else 0.0)


def _refuse_parallel_capsules(m: Any, pairs: list[tuple[int, int]]) -> None:
    """Parallel capsules touch at two points. That is a fleeting case, unless their joints keep them so."""
    data = mujoco.MjData(m)
    mujoco.mj_integratePos(m, data.qpos, np.random.default_rng(0).uniform(0.2, 1.0, m.nv), 1.0)
    mujoco.mj_kinematics(m, data)
    axes = data.geom_xmat[:, 2::3]
    for one, other in pairs:
        if m.geom_type[one] == _CAPSULE and abs(axes[one] @ axes[other]) > 1 - 1e-12:
            raise Unmodelled(f"{name_of(m, 'geom', one)} and {name_of(m, 'geom', other)} are always parallel")


def _pair(m: Any, one: int, other: int, geoms: dict[int, Geom]) -> Pair:
    """The geom of higher priority decides. Between equals, the stronger contact does, and softness is mixed."""
    both, name = [one, other], f"the contact of {name_of(m, 'geom', one)} and {name_of(m, 'geom', other)}"
    deciding = [geom for geom in both if m.geom_priority[geom] == m.geom_priority[both].max()]
    dimension, friction = m.geom_condim[deciding].max(), max(float(m.geom_friction[deciding, 0].max()), mujoco.mjMINMU)
    if dimension > 3:
        raise Unmodelled(f"{name} has a condim of {dimension}")
    if dimension == 3 and m.opt.cone == mujoco.mjtCone.mjCONE_ELLIPTIC:
        raise Unmodelled("friction cones are elliptic")
    shares = getattr(m, "geom_solmix", np.zeros(m.ngeom))[deciding]  # Later releases have no such weights.
    shares = shares if shares.any() else None
    solref, solimp = (np.average(field[deciding], 0, shares) for field in (m.geom_solref, m.geom_solimp))
    if (m.geom_solref[deciding, 0] <= 0).any():
        solref = m.geom_solref[deciding].min(axis=0)
    inverse_mass = m.body_invweight0[m.geom_bodyid[both], 0].sum()
    if dimension == 3:  # Of each of the pyramid's four edges.
        inverse_mass *= (1 + friction**2) * 2 * friction**2 / m.opt.impratio
    margin = float((sum if probes.margins_add() else max)(m.geom_margin[both]))
    softness = _softness(m, name, solref, solimp, inverse_mass)
    return Pair(geoms[one], geoms[other], margin, friction if dimension == 3 else 0.0, softness)
