"""An `MjModel` as the physics reads it."""

from __future__ import annotations

import copy
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ars.compiler.tracer import is_traced, real
from ars.physics import model as rigid
from ars.physics.kinematics import Frame
from ars.physics.model import Body, Joint, JointKind, Unmodelled
from ars.physics.mujoco.fields import Fields, Option, kinds_of
from ars.physics.vectors import ZERO, Matrix, Vector, constant, quaternion_rotation

if TYPE_CHECKING:
    from ars.physics.mujoco.collision import Pair

# Code may turn these off and on. The others bear on the pairs of geoms, which are read once.
_SWITCHES = {"actuation", "clampctrl", "damper", "equality", "frictionloss", "gravity", "limit", "sensor", "spring"}


class Model(Fields):
    def __init__(self, mj_model: Any) -> None:
        """Raises `Unmodelled` for anything that would change the dynamics and is left out."""
        from ars.physics.mujoco import loading  # It imports MuJoCo.

        self.stock = loading.checked_copy(mj_model)  # For names, and for what is not read until it is needed.
        self.opt = Option()
        loading.read_fields(self, self.stock)
        loading.read_fields(self.opt, self.stock.opt)
        self.disabled: frozenset[str] = loading.disabled_flags(self.stock.opt.disableflags)
        self.pairs: tuple[Pair, ...] = loading.moving_pairs(self)
        self.replaced: frozenset[str] = frozenset()  # The fields that are no longer as in `stock`.

    def replace(self, **fields: Any) -> Model:
        """As if these fields of the `MjModel` were written, without `mj_setConst`. Their items may be traced."""
        from ars.physics.mujoco.support import refuse_change

        result = copy.copy(self)
        result.opt = copy.copy(self.opt)
        for cached in ("joints", "tree"):
            vars(result).pop(cached, None)
        for name, given in fields.items():
            owner, field = (result.opt, name[4:]) if name.startswith("opt.") else (result, name)
            values = np.array(given, object)
            if name == "opt.disableflags" and not is_traced(values.item()):
                result._disable(int(values.item()))
                continue
            if kinds_of(owner).get(field) not in ("Scalar", "Vector", "Matrix"):
                refuse_change(self.stock, name, values)
                continue
            before = np.array(getattr(owner, field), object)
            items = [real(item) if is_traced(item) else constant(item).item() for item in values.flat]
            changed = [
                is_traced(new) or is_traced(old) or new != old for new, old in zip(items, before.flat, strict=True)
            ]
            if any(changed):
                self._refuse_moved_colliders(name, np.reshape(changed, before.shape))
                if name == "wrap_prm" and {*np.compress(changed, self.wrap_type)} - {"joint", "pulley"}:
                    raise Unmodelled("`wrap_prm` varies, and changes a tendon's side site")
                setattr(owner, field, np.array(items, object).reshape(before.shape)[()])
                result.replaced |= {name}
        return result

    def _disable(self, flags: int) -> None:
        from ars.physics.mujoco.loading import disabled_flags

        earlier, self.disabled = self.disabled, disabled_flags(flags)
        for flag in sorted((earlier ^ self.disabled) - _SWITCHES - (self.disabled & {"contact", "constraint"})):
            raise Unmodelled(f"the flag `{flag}` changes")
        self.pairs = self.pairs if self.enables("contact", "constraint") else ()

    def name(self, element: str, number: int) -> str:
        """For a message, such as "joint `knee`"."""
        name = getattr(self.stock, element)(number).name
        return f"{element} `{name}`" if name else f"{element} {number}"

    def enables(self, *flags: str) -> bool:
        return self.disabled.isdisjoint(flags)

    def actuators_on(self, element: str, number: int) -> list[int]:
        """Those that drive a "joint" or a "tendon"."""
        targets = np.flatnonzero(self.actuator_trnid[:, 0] == number).tolist()
        return [actuator for actuator in targets if self.actuator_trntype[actuator].startswith(element)]

    def reflected(self, element: str, number: int, values: Vector) -> Any:
        """What a joint or a tendon feels of its actuators' damping or armature, through their gears."""
        owner = (self.jnt_actuatorid if element == "joint" else self.tendon_actuatorid)[number]
        actuators = self.actuators_on(element, number) if owner < -1 else [owner] if owner >= 0 else []
        return sum((values[own] * self.actuator_gear[own, 0] * self.actuator_gear[own, 0] for own in actuators), 0.0)

    @cached_property
    def joints(self) -> list[Joint]:
        joints = []
        for number, kind in enumerate(map(JointKind, self.jnt_type)):
            qpos, dof = int(self.jnt_qposadr[number]), int(self.jnt_dofadr[number])
            place = () if kind is JointKind.FREE else (self.jnt_axis[number], self.jnt_pos[number], self.qpos0[qpos])
            joints.append(Joint(kind, qpos, dof, *place))
        return joints

    @cached_property
    def tree(self) -> rigid.Model:
        bodies = tuple(
            Body(
                self.stock.body(number).name,
                int(self.body_parentid[number]),
                self.body_pos[number],
                rotation_of(self.body_quat[number]),
                tuple(self.joints[self.body_jntadr[number] :][: self.body_jntnum[number]]),
                self.body_mass[number],
                self.local_frame("body", number).position,
                self.body_inertia[number],
                self.local_frame("body", number).rotation,
            )
            for number in range(self.nbody)
        )
        return rigid.Model(bodies, self.opt.gravity if self.enables("gravity") else ZERO)

    def body_of(self, element: str, number: int) -> int:
        """An element is a "geom", a "site", an "xbody" for a body's own frame, or a "body" for its inertial one."""
        return int(number if element in ("body", "xbody") else getattr(self, f"{element}_bodyid")[number])

    def local_pose(self, element: str, number: int) -> tuple[Vector, Vector]:
        """An element's position and quaternion on its body.

        MuJoCo notes which frames coincide when it compiles a model, and then ignores what is written to them.
        """
        own = ZERO, constant([1, 0, 0, 0])
        if element == "xbody":
            return own
        prefix, same = "body_i" if element == "body" else f"{element}_", getattr(self, f"{element}_sameframe")[number]
        given = getattr(self, f"{prefix}pos")[number], getattr(self, f"{prefix}quat")[number]
        if not same:
            return given
        # By mjtSameFrame: as the body, as its inertial frame, and then each of those in rotation alone.
        shared = own if same % 2 else self.local_pose("body", self.body_of(element, number))
        return shared if same <= 2 else (given[0], shared[1])

    def local_frame(self, element: str, number: int) -> Frame:
        position, quaternion = self.local_pose(element, number)
        return Frame(position, rotation_of(quaternion))

    def _refuse_moved_colliders(self, field: str, changed: Any) -> None:
        """Collision detection is compiled for the geoms' shapes, and for their places on their bodies."""
        for geom in sorted({geom.id for pair in self.pairs for geom in (pair.geom1, pair.geom2)}):
            follows = self.geom_sameframe[geom] in {"body_ipos": (2,), "body_iquat": (2, 4)}.get(field, ())
            concerned = follows or field in ("geom_pos", "geom_quat", "geom_size")
            if concerned and changed[self.geom_bodyid[geom] if follows else geom].any():
                raise Unmodelled(f"`{field}` varies, and changes {self.name('geom', geom)}, which can collide")


def rotation_of(quaternion: Vector) -> Matrix:
    rotation = quaternion_rotation(quaternion)
    return rotation if any(map(is_traced, quaternion)) else constant(rotation)
