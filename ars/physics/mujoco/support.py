"""Refusing every model that would move otherwise here than in MuJoCo.

It is an allow-list. A field that is neither read nor known to be harmless must have the value that it has in a plain
model, so a feature of a later MuJoCo is refused too.
"""

from __future__ import annotations

import itertools
import operator
import re
from functools import cache
from typing import Any

import mujoco
import numpy as np

from ars.compiler.tracer import is_traced
from ars.physics.model import Unmodelled
from ars.physics.mujoco.convergence import stops_early
from ars.physics.mujoco.fields import Fields, Option

MOST_DOFS, MOST_BODIES = 96, 128  # Beyond these, compiling would take minutes.

# Beside `Model`'s fields, these are read: by collision detection, or by the checks below.
_READ = re.compile(
    r"""n(exclude|actuator|out|emax|gravcomp) | flg_gravcomp | exclude_signature | body_weldid
    | pair_(dim|margin|solref|solimp) | geom_(contype|conaffinity|condim|solmix|solref|solimp|margin)
    | opt\.(disableflags|enableflags|iterations|tolerance|solver|noslip_tolerance)""",
    re.VERBOSE,
)
# For drawing, naming, sensing or MuJoCo's own bookkeeping, or only the parameters of something that must be off.
_HARMLESS = re.compile(
    r"""n?(mesh|skin|hfield|tex|mat|light|cam|site|sensor|key|name|numeric|text|tuple|bvh|oct|tree|user|path).*
    | .*(_user|_group|_rgba|_matid|_sameframe|_treeid|_colind|_rowadr|_rownnz)
    | vis | stat | signature | opt | map[DM]2[DM] | D_diag | efmC_perm
    | n([BCDM]|Jmom|Jten|arena|buffer|conmax|jmax|polygonmax|wrap)
    | body_(dofadr|dofnum|geomadr|geomnum|bvhadr|bvhnum|simple|margin|contype|conaffinity)
    | dof_(parentid|Madr|length) | pair_signature
    | geom_(aabb|rbound|dataid|castshadow) | actuator_(length0|ctrlspec|ctrladr|outadr|actnum)
    | tendon_(type|width|treenum)
    | opt\.(jacobian|o_.*|(ls|ccd|sdf|mpr)_.*|sleep_tolerance|apirate)""",
    re.VERBOSE,
)
_FLAGS = {
    "disableflags": (
        mujoco.mjtDisableBit,
        "CONSTRAINT LIMIT CONTACT GRAVITY CLAMPCTRL FILTERPARENT REFSAFE EULERDAMP SPRING DAMPER ACTUATION"
        " EQUALITY FRICTIONLOSS WARMSTART SENSOR MIDPHASE AUTORESET NATIVECCD ISLAND MULTICCD",
    ),
    "enableflags": (mujoco.mjtEnableBit, "ENERGY FWDINV ISLAND MULTICCD"),
}
_COUNTS = {"nflex": "flexible bodies", "nplugin": "plugins", "ncap": "tendons with capstan friction"}
_FEATURES = {"geom_fluid": "the ellipsoid fluid model"}
_ELEMENTS = {name: name for name in ("body", "geom", "pair", "actuator", "tendon")}
_ELEMENTS |= {"jnt": "joint", "dof": "joint", "eq": "equality"}
_ENUMS = {
    **dict.fromkeys(("geom_type", "site_type"), mujoco.mjtGeom),
    **dict.fromkeys(("eq_objtype", "sensor_objtype", "sensor_reftype"), mujoco.mjtObj),
    "jnt_type": mujoco.mjtJoint,
    "eq_type": mujoco.mjtEq,
    "wrap_type": mujoco.mjtWrap,
    "actuator_trntype": mujoco.mjtTrn,
    "actuator_dyntype": mujoco.mjtDyn,
    "actuator_gaintype": mujoco.mjtGain,
    "actuator_biastype": mujoco.mjtBias,
    "sensor_type": mujoco.mjtSensor,
    "sensor_datatype": mujoco.mjtDataType,
    "integrator": mujoco.mjtIntegrator,
    "cone": mujoco.mjtCone,
}
_KINDS = {
    "eq_type": "joint tendon connect weld",
    "actuator_trntype": "joint jointinparent tendon site slidercrank",
    "actuator_dyntype": "none integrator filter filterexact muscle",
    "actuator_gaintype": "fixed affine muscle",
    "actuator_biastype": "none affine muscle",
}
# Writing these changes nothing that is computed here.
_INERT = re.compile(
    r"""(skin|tex|mat|light|cam|key|name|numeric|text|tuple|vis|stat).* | .*_(user|rgba|matid) | sensor_noise
    | (body|jnt|geom|site|tendon)_group | tendon_width | actuator_length0""",
    re.VERBOSE,
)
_PLAIN_MODEL = """
<mujoco>
  <worldbody><geom name="a" size="1"/><body><joint name="hinge"/><geom name="b" size="1"/></body></worldbody>
  <contact><pair geom1="a" geom2="b"/></contact>
  <tendon><fixed><joint joint="hinge" coef="1"/></fixed></tendon>
  <actuator><motor joint="hinge"/></actuator>
</mujoco>"""


def refuse_unmodelled(model: Any) -> None:
    for count, feature in _COUNTS.items():
        if getattr(model, count, 0):
            raise Unmodelled(f"the model has {feature}")
    if model.nv > MOST_DOFS or model.nbody > MOST_BODIES or not model.nv:
        raise Unmodelled(
            f"the model has {model.nv} degrees of freedom and {model.nbody} bodies, and the limits are 1 to "
            f"{MOST_DOFS} and {MOST_BODIES}"
        )
    for callback in ("control", "passive", "contactfilter", "sensor"):
        if getattr(mujoco, f"get_mjcb_{callback}")() is not None:
            raise Unmodelled(f"the callback `mjcb_{callback}` is set")
    _refuse_options(model.opt)
    for field, known in _KINDS.items():
        for number, kind in enumerate(enum_name(field, item) for item in getattr(model, field)):
            if kind not in known.split():
                prefix, _, attribute = field.partition("_")
                raise Unmodelled(f"{name_of(model, _ELEMENTS[prefix], number)} has the {attribute} {kind}")
    _refuse_actuators(model)
    _refuse_tendon_paths(model)
    _refuse_older_rules(model)
    fields, plain = _fields(model), _plain_fields()
    # Arrays first, since they can name the element.
    for name in sorted(fields, key=lambda name: not isinstance(fields[name], np.ndarray)):
        is_field = name in Fields.__annotations__ or name.removeprefix("opt.") in Option.__annotations__
        if not (is_field or _READ.fullmatch(name) or _HARMLESS.fullmatch(name)):
            _refuse_if_unusual(model, name, fields[name], plain.get(name))


def name_of(model: Any, element: str, number: int) -> str:
    name = getattr(model, element)(number).name
    return f"{element} `{name}`" if name else f"{element} {number}"


def enum_name(field: str, value: Any) -> str:
    return _ENUMS[field](int(value)).name.partition("_")[2].lower()


def is_inert(name: str) -> bool:
    return bool(_INERT.fullmatch(name))


def refuse_change(model: Any, name: str, values: Any) -> None:
    """For a field that the physics takes as fixed."""
    if is_inert(name):
        return
    if any(map(is_traced, values.flat)) or not np.array_equal(values, operator.attrgetter(name)(model)):
        raise Unmodelled(f"the model's `{name}` varies")


def _refuse_actuators(model: Any) -> None:
    for number, (target, reference) in enumerate(model.actuator_trnid):
        name, kind = name_of(model, "actuator", number), enum_name("actuator_trntype", model.actuator_trntype[number])
        if model.actuator_actnum[number] != (model.actuator_dyntype[number] > 0):
            raise Unmodelled(f"{name} has {model.actuator_actnum[number]} activations")
        if kind == "tendon" and getattr(model, "actuator_armature", np.zeros(model.nu))[number]:
            raise Unmodelled(f"{name} has armature on a tendon")
        on_ball = kind.startswith("joint") and enum_name("jnt_type", model.jnt_type[target]) == "ball"
        turns_site = kind == "site" and reference >= 0 and model.actuator_gear[number, 3:].any()
        if (on_ball or turns_site) and model.actuator_biastype[number] and model.actuator_biasprm[number, 1]:
            raise Unmodelled(f"{name} is a servo on a rotation in three dimensions")


def _refuse_tendon_paths(model: Any) -> None:
    for number, (first, count) in enumerate(zip(model.tendon_adr, model.tendon_num, strict=True)):
        path = [enum_name("wrap_type", item) for item in model.wrap_type[first : first + count]]
        geoms = [kind in ("sphere", "cylinder") for kind in path]
        if unknown := set(path) - {"joint", "site", "pulley", "sphere", "cylinder"}:
            raise Unmodelled(f"{name_of(model, 'tendon', number)} has a {min(unknown)}")
        if any(one and other for one, other in itertools.pairwise(geoms)):
            raise Unmodelled(f"{name_of(model, 'tendon', number)} wraps two geoms with no site between them")


def _refuse_older_rules(model: Any) -> None:
    """Where MuJoCo has changed a rule, only the present one is modelled."""
    wraps = np.isin(model.wrap_type, [int(mujoco.mjtWrap.mjWRAP_SPHERE), int(mujoco.mjtWrap.mjWRAP_CYLINDER)])
    roots = model.body_rootid[model.dof_bodyid]
    free = model.jnt_bodyid[model.jnt_type == int(mujoco.mjtJoint.mjJNT_FREE)]
    is_implicit = enum_name("integrator", model.opt.integrator) == "implicitfast"
    lone = [body for body in free if is_implicit and sum(roots == body) == 6]
    equalities = {enum_name("eq_type", item) for item in model.eq_type}
    for feature, since, is_used in (
        ("a tendon with a side site", (4, 0), (model.wrap_prm[wraps] >= 0).any()),
        ("a connect or weld equality", (3, 14), equalities & {"connect", "weld"}),
        ("`noslip`", (4, 2), model.opt.noslip_iterations),
        ("a lone free body under implicitfast", (3, 11), lone),
        ("a free body with fixed parts under implicitfast", (4, 2), np.isin(model.body_parentid, lone).any()),
    ):
        if is_used and tuple(map(int, mujoco.__version__.split(".")[:2])) < since:
            raise Unmodelled(f"the model has {feature}, which needs MuJoCo {since[0]}.{since[1]} or later")


def _refuse_options(options: Any) -> None:
    for field, (bits, allowed) in _FLAGS.items():
        for name, bit in bits.__members__.items():
            prefix, _, flag = name.partition("_")
            if flag and getattr(options, field) & int(bit) and flag not in allowed.split():
                raise Unmodelled(f"the flag `{flag.lower()}` is {'disabled' if prefix == 'mjDSBL' else 'enabled'}")
    if (integrator := enum_name("integrator", options.integrator)) not in ("euler", "rk4", "implicitfast"):
        raise Unmodelled(f"the integrator is {integrator}")
    if stops_early(options):
        raise Unmodelled(
            f"the solver stops early ({options.iterations} iterations, a tolerance of {options.tolerance:g})"
        )


def _fields(model: Any) -> dict[str, Any]:
    return {
        prefix + name: value
        for prefix, owner in (("", model), ("opt.", model.opt))
        for name in dir(owner)
        if not name.startswith("_") and not callable(value := getattr(owner, name))
    }


@cache
def _plain_fields() -> dict[str, Any]:
    return _fields(mujoco.MjModel.from_xml_string(_PLAIN_MODEL))


def _refuse_if_unusual(model: Any, name: str, value: Any, plain: Any) -> None:
    prefix = name.partition("_")[0]
    if prefix in _ELEMENTS and np.size(plain) and np.ndim(plain):
        for row in np.flatnonzero([not np.array_equal(item, plain[-1]) for item in value]):
            element = name_of(model, _ELEMENTS[prefix], model.dof_jntid[row] if prefix == "dof" else int(row))
            raise Unmodelled(f"{element} has {_FEATURES.get(name, f'`{name.removeprefix(prefix)[1:]}` set')}")
    elif prefix == "wrap" and not np.any(value):
        return
    elif np.size(value) and not np.array_equal(value, plain):
        raise Unmodelled(f"the model sets `{name}`")
