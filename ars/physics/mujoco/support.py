"""Refusing every model that would move otherwise here than in MuJoCo.

It is an allow-list. A field that is neither read nor known to be harmless must have the value that it has in a plain
model, so a feature of a later MuJoCo is refused too.
"""

from __future__ import annotations

import re
from functools import cache
from typing import Any

import mujoco
import numpy as np

from ars.physics.model import Unmodelled
from ars.physics.mujoco.model import Integrator

MOST_DOFS, MOST_BODIES = 64, 128  # Beyond these, compiling would take minutes.
_LEAST_ITERATIONS, _LOOSEST_TOLERANCE = 20, 1e-6  # Below these, MuJoCo's solver stops well short of its answer.

# Read by `reading.py`, which refuses the values that it cannot model.
_READ = re.compile(
    r"""n(q|v|u|body|jnt|geom|exclude|pair|actuator|out) | qpos0 | qpos_spring | exclude_signature
    | body_(parentid|weldid|jntadr|jntnum|pos|quat|ipos|iquat|mass|inertia|invweight0)
    | jnt_(type|qposadr|dofadr|pos|axis|limited|range|margin|solref|solimp|stiffness|actfrclimited|actfrcrange)
    | dof_(armature|damping|invweight0|frictionloss|solref|solimp)
    | pair_(geom1|geom2|dim|friction|margin|solref|solimp)
    | geom_(type|bodyid|pos|quat|size|contype|conaffinity|condim|priority|solmix|solref|solimp|friction|margin)
    | actuator_(trnid|gear|gaintype|gainprm|biastype|biasprm|ctrllimited|ctrlrange|forcelimited|forcerange)
    | opt\.(timestep|gravity|wind|density|viscosity|impratio|integrator|cone|disableflags|enableflags)
    | opt\.(solver|iterations|tolerance)""",
    re.VERBOSE,
)
# For drawing, naming, sensing or MuJoCo's own bookkeeping, or only the parameters of something that must be off.
_HARMLESS = re.compile(
    r"""n?(mesh|skin|hfield|tex|mat|light|cam|site|sensor|key|name|numeric|text|tuple|bvh|oct|tree|user|wrap|path).*
    | .*(_user|_group|_rgba|_matid|_sameframe|_treeid|_colind|_rowadr|_rownnz)
    | vis | stat | signature | opt | map[DM]2[DM] | D_diag | efmC_perm
    | n([BCDM]|Jmom|Jten|arena|buffer|conmax|jmax|polygonmax|tendon)
    | body_(rootid|dofadr|dofnum|geomadr|geomnum|bvhadr|bvhnum|simple|subtreemass|margin|contype|conaffinity)
    | jnt_bodyid | dof_(bodyid|jntid|parentid|Madr|M0|simplenum|length) | pair_signature
    | geom_(aabb|rbound|dataid|castshadow) | actuator_(acc0|length0|lengthrange|ctrlspec|ctrladr|outadr|dynprm|actrange)
    | tendon_(adr|num|type|width|range|margin|length0|lengthspring|invweight0|treenum|sol(ref|imp)_(lim|fri))
    | opt\.(magnetic|jacobian|o_.*|(ls|ccd|sdf|mpr)_.*|noslip_tolerance|sleep_tolerance|apirate)""",
    re.VERBOSE,
)
_FLAGS = {
    "disableflags": (
        mujoco.mjtDisableBit,
        "CONSTRAINT LIMIT CONTACT GRAVITY CLAMPCTRL FILTERPARENT REFSAFE EULERDAMP"
        " EQUALITY FRICTIONLOSS WARMSTART SENSOR MIDPHASE AUTORESET NATIVECCD ISLAND MULTICCD",
    ),
    "enableflags": (mujoco.mjtEnableBit, "ENERGY FWDINV ISLAND MULTICCD"),
}
_COUNTS = {
    "neq": "equality constraints",
    "nflex": "flexible bodies",
    "nmocap": "mocap bodies",
    "nplugin": "plugins",
    "na": "actuators with a state of their own",
}
_FEATURES = {
    "body_gravcomp": "gravity compensation",
    "geom_fluid": "the ellipsoid fluid model",
    "actuator_trntype": "a transmission other than a joint",
}
_ELEMENTS = {name: name for name in ("body", "geom", "pair", "actuator", "tendon")} | {"jnt": "joint", "dof": "joint"}
_PLAIN_MODEL = """
<mujoco>
  <worldbody><geom name="a" size="1"/><body><joint name="hinge"/><geom name="b" size="1"/></body></worldbody>
  <contact><pair geom1="a" geom2="b"/></contact>
  <tendon><fixed><joint joint="hinge" coef="1"/></fixed></tendon>
  <actuator><motor joint="hinge"/></actuator>
</mujoco>"""


def refuse_unmodelled(model: Any) -> None:
    for count, feature in _COUNTS.items():
        if getattr(model, count):
            raise Unmodelled(f"the model has {feature}")
    if model.nv > MOST_DOFS or model.nbody > MOST_BODIES or not model.nv:
        raise Unmodelled(
            f"the model has {model.nv} degrees of freedom and {model.nbody} bodies, and the limits are 1 to "
            f"{MOST_DOFS} and {MOST_BODIES}"
        )
    _refuse_options(model.opt)
    if integrator_of(model.opt) == Integrator.IMPLICIT_FAST.value:
        _refuse_implicit_terms(model)
    fields, plain = _fields(model), _plain_fields()
    # Arrays first, since they can name the element.
    for name in sorted(fields, key=lambda name: not isinstance(fields[name], np.ndarray)):
        if not (_READ.fullmatch(name) or _HARMLESS.fullmatch(name)):
            _refuse_if_unusual(model, name, fields[name], plain.get(name))


def name_of(model: Any, element: str, number: int) -> str:
    name = getattr(model, element)(number).name
    return f"{element} `{name}`" if name else f"{element} {number}"


def integrator_of(options: Any) -> str:
    return mujoco.mjtIntegrator(options.integrator).name.removeprefix("mjINT_").lower()


def _refuse_implicit_terms(model: Any) -> None:
    """`implicitfast` is modelled where only joints and servos damp."""
    if model.opt.density or model.opt.viscosity:
        raise Unmodelled("the integrator is implicitfast, in a fluid")
    for body in model.jnt_bodyid[model.jnt_type == int(mujoco.mjtJoint.mjJNT_FREE)]:
        if np.count_nonzero(model.body_rootid[model.dof_bodyid] == model.body_rootid[body]) == 6:
            raise Unmodelled(f"the integrator is implicitfast, and {name_of(model, 'body', body)} is a lone free body")


def _refuse_options(options: Any) -> None:
    for field, (bits, allowed) in _FLAGS.items():
        for name, bit in bits.__members__.items():
            prefix, _, flag = name.partition("_")
            if flag and getattr(options, field) & int(bit) and flag not in allowed.split():
                raise Unmodelled(f"the flag `{flag.lower()}` is {'disabled' if prefix == 'mjDSBL' else 'enabled'}")
    if (integrator := integrator_of(options)) not in [known.value for known in Integrator]:
        raise Unmodelled(f"the integrator is {integrator}")
    if options.iterations < _LEAST_ITERATIONS or options.tolerance > _LOOSEST_TOLERANCE:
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
    elif np.size(value) and not np.array_equal(value, plain):
        raise Unmodelled(f"the model sets `{name}`")
