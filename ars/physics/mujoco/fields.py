"""The fields of `MjModel` that the physics reads, under MuJoCo's names and in its shapes."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeAlias

from ars.common.arrays import Floats, Ints
from ars.physics.vectors import Matrix, Vector

if TYPE_CHECKING:
    from ars.compiler.tracer import Scalar

Names: TypeAlias = list[str]  # Members of one of MuJoCo's enums, in lower case and without their prefix.


class Option:
    timestep: float
    disableactuator: int
    noslip_iterations: int
    impratio: Scalar
    density: Scalar
    viscosity: Scalar
    gravity: Vector
    wind: Vector
    magnetic: Vector
    integrator: str
    cone: str


class Fields:
    """The annotations say what is read. A `Scalar`, `Vector` or `Matrix` may differ by lane: see `Model.replace`."""

    nq: int
    nv: int
    nu: int
    na: int
    nbody: int
    njnt: int
    ngeom: int
    nsite: int
    npair: int
    ntendon: int
    neq: int
    nmocap: int
    nsensor: int
    qpos0: Vector
    qpos_spring: Vector

    body_parentid: Ints
    body_rootid: Ints
    body_mocapid: Ints
    body_jntadr: Ints
    body_jntnum: Ints
    body_sameframe: Ints
    body_pos: Matrix
    body_quat: Matrix
    body_ipos: Matrix
    body_iquat: Matrix
    body_mass: Vector
    body_subtreemass: Vector
    body_inertia: Matrix
    body_invweight0: Matrix
    body_gravcomp: Vector

    jnt_type: Names
    jnt_qposadr: Ints
    jnt_dofadr: Ints
    jnt_bodyid: Ints
    jnt_actuatorid: Ints
    jnt_limited: Ints
    jnt_actfrclimited: Ints
    jnt_actgravcomp: Ints
    jnt_pos: Matrix
    jnt_axis: Matrix
    jnt_stiffness: Vector
    jnt_stiffnesspoly: Matrix
    jnt_range: Matrix
    jnt_actfrcrange: Matrix
    jnt_margin: Vector
    jnt_solref: Matrix
    jnt_solimp: Matrix

    dof_bodyid: Ints
    dof_jntid: Ints
    dof_simplenum: Ints
    dof_armature: Vector
    dof_damping: Vector
    dof_dampingpoly: Matrix
    dof_frictionloss: Vector
    dof_solref: Matrix
    dof_solimp: Matrix
    dof_invweight0: Vector
    dof_M0: Vector

    geom_type: Names
    geom_bodyid: Ints
    geom_priority: Ints
    geom_sameframe: Ints
    geom_pos: Matrix
    geom_quat: Matrix
    geom_size: Matrix
    geom_friction: Matrix
    pair_geom1: Ints
    pair_geom2: Ints
    pair_friction: Matrix

    site_type: Names
    site_bodyid: Ints
    site_sameframe: Ints
    site_pos: Matrix
    site_quat: Matrix
    site_size: Matrix

    eq_type: Names
    eq_objtype: Names
    eq_obj1id: Ints
    eq_obj2id: Ints
    eq_active0: Ints
    eq_solref: Matrix
    eq_solimp: Matrix
    eq_data: Matrix

    tendon_adr: Ints
    tendon_num: Ints
    tendon_actuatorid: Ints
    tendon_limited: Ints
    tendon_actfrclimited: Ints
    tendon_range: Matrix
    tendon_actfrcrange: Matrix
    tendon_margin: Vector
    tendon_stiffness: Vector
    tendon_damping: Vector
    tendon_stiffnesspoly: Matrix
    tendon_dampingpoly: Matrix
    tendon_frictionloss: Vector
    tendon_lengthspring: Matrix
    tendon_length0: Vector
    tendon_invweight0: Vector
    tendon_solref_lim: Matrix
    tendon_solimp_lim: Matrix
    tendon_solref_fri: Matrix
    tendon_solimp_fri: Matrix
    wrap_type: Names
    wrap_objid: Ints
    wrap_prm: Vector

    actuator_trntype: Names
    actuator_dyntype: Names
    actuator_gaintype: Names
    actuator_biastype: Names
    actuator_trnid: Ints
    actuator_actadr: Ints
    actuator_ctrllimited: Ints
    actuator_forcelimited: Ints
    actuator_actlimited: Ints
    actuator_actearly: Ints
    actuator_group: Ints
    actuator_dynprm: Matrix
    actuator_gainprm: Matrix
    actuator_biasprm: Matrix
    actuator_ctrlrange: Matrix
    actuator_forcerange: Matrix
    actuator_actrange: Matrix
    actuator_gear: Matrix
    actuator_cranklength: Vector
    actuator_damping: Vector
    actuator_dampingpoly: Matrix
    actuator_armature: Vector
    actuator_acc0: Vector
    actuator_lengthrange: Matrix

    sensor_type: Names
    sensor_datatype: Names
    sensor_objtype: Names
    sensor_reftype: Names
    sensor_objid: Ints
    sensor_refid: Ints
    sensor_intprm: Ints
    sensor_dim: Ints
    sensor_adr: Ints
    sensor_cutoff: Floats


def kinds_of(owner: Fields | Option) -> dict[str, str]:
    """Each field's annotation, as text."""
    return (Option if isinstance(owner, Option) else Fields).__annotations__
