"""What a robot's file often lacks: a free base, a floor, a light and a camera."""

from __future__ import annotations

from typing import Any

import mujoco
import numpy as np

from ars.common.arrays import Floats
from ars.common.errors import InputError

FREE, BALL, SLIDE, HINGE = range(4)  # As in mjtJoint.
PLANE = int(mujoco.mjtGeom.mjGEOM_PLANE)
CAMERA = "track"
_EVERYTHING = 2**31 - 1
_INHERITED = (
    "gear", "gaintype", "gainprm", "biastype", "biasprm", "dyntype", "actlimited", "actrange", "inheritrange",
    "armature", "damping", "delay", "nsample",
)  # fmt: skip
_CORNERS = np.array([(x, y, z) for x in (-1, 1) for y in (-1, 1) for z in (-1, 1)])
_RIMS = np.array([(np.cos(a), np.sin(a), z) for a in np.arange(16) * np.pi / 8 for z in (-1, 1)])


def base_of(spec: Any) -> Any:
    """The world's child that carries the most joints."""
    if not (bodies := spec.worldbody.bodies):
        raise InputError("the model has no bodies. Give a file with a robot in it.")
    return max(bodies, key=lambda body: len(body.find_all("joint")))


def free(spec: Any) -> bool:
    """Let the base move, and say whether it could not before."""
    if (base := base_of(spec)).joints:
        return False
    base.add_freejoint()
    for key in spec.keys:
        if len(key.qpos):
            key.qpos, key.qvel = [*base.pos, *base.quat, *key.qpos], []
    return True


def plain_actuator(spec: Any, joint: str) -> Any:
    """A motor whose control is the joint's torque, whatever the file's defaults say."""
    other = mujoco.MjSpec()
    plain = other.add_actuator()
    fields = {name: getattr(plain, name) for name in _INHERITED if hasattr(plain, name)}
    actuator = spec.add_actuator(name=joint, target=joint, trntype=mujoco.mjtTrn.mjTRN_JOINT)
    for name, value in fields.items():
        setattr(actuator, name, value)
    return actuator


def add_floor(spec: Any, level: float = 0.0) -> bool:
    """Say whether there was none."""
    if any(geom.type == PLANE for geom in spec.geoms):
        return False
    spec.add_texture(
        name="ars_floor",
        type=mujoco.mjtTexture.mjTEXTURE_2D,
        builtin=mujoco.mjtBuiltin.mjBUILTIN_CHECKER,
        rgb1=[0.8, 0.82, 0.85],
        rgb2=[0.66, 0.69, 0.74],
        width=64,
        height=64,
    )
    material = spec.add_material(name="ars_floor", texuniform=True, texrepeat=[4, 4], reflectance=0)
    material.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = "ars_floor"
    # A file's defaults are meant for its robot.
    spec.worldbody.add_geom(
        name="ars_floor" if any(geom.name == "floor" for geom in spec.geoms) else "floor",
        type=PLANE,
        size=[0, 0, 0.05],
        pos=[0, 0, level],
        material="ars_floor",
        rgba=[1, 1, 1, 1],
        group=0,
        contype=_EVERYTHING,
        conaffinity=_EVERYTHING,
        condim=3,
    )
    return True


def add_view(spec: Any) -> None:
    """A light, and a camera that follows the base. `aim_camera` places it once the robot's size is known."""
    if not any(light.parent.name == "world" and light.dir[2] < 0 for light in spec.lights) or not spec.lights:
        spec.worldbody.add_light(pos=[0.5, -1, 4], dir=[-0.12, 0.25, -1], diffuse=[0.5] * 3, ambient=[0.2] * 3)
    if not any(camera.name == CAMERA for camera in spec.cameras):
        base_of(spec).add_camera(name=CAMERA, mode=mujoco.mjtCamLight.mjCAMLIGHT_TRACKCOM, fovy=45)


def aim_camera(model: Any, data: Any) -> None:
    """From the front right and a little above, far enough to see the whole robot."""
    camera = model.camera(CAMERA).id
    if model.cam_pos[camera].any():  # The file's own.
        return
    base = model.cam_bodyid[camera]
    own = model.body_rootid[model.geom_bodyid] == base
    reach = np.linalg.norm(data.geom_xpos[own] - data.subtree_com[base], axis=1) + model.geom_rbound[own]
    back, right = np.array([0.4, -0.866, 0.3]), np.array([0.908, 0.419, 0.0])
    model.cam_poscom0[camera] = 2.8 * reach.max(initial=0.05) * back
    model.cam_mat0[camera] = np.array([right, np.cross(back, right), back]).T.ravel()


def contact_geoms(model: Any) -> Any:
    """A mask of the geoms that can touch something."""
    mask = (model.geom_contype | model.geom_conaffinity) != 0
    mask[model.pair_geom1] = mask[model.pair_geom2] = True
    return mask


def outline(model: Any, data: Any, geoms: Any) -> tuple[Floats, Floats]:
    """Centres in the world and radii, of spheres whose hull is about that of these geoms."""
    centres, radii = [np.zeros((0, 3))], []
    for geom in geoms:
        points, radius = _own_outline(model, geom)
        centres.append(data.geom_xpos[geom] + points @ data.geom_xmat[geom].reshape(3, 3).T)
        radii += [radius] * len(points)
    return np.concatenate(centres), np.array(radii)


def _own_outline(model: Any, geom: int) -> tuple[Floats, float]:
    size, kinds = model.geom_size[geom], mujoco.mjtGeom
    match kinds(model.geom_type[geom]):
        case kinds.mjGEOM_SPHERE:
            return np.zeros((1, 3)), size[0]
        case kinds.mjGEOM_CAPSULE:
            return np.array([[0, 0, size[1]], [0, 0, -size[1]]]), size[0]
        case kinds.mjGEOM_ELLIPSOID:
            return np.concatenate([np.eye(3), -np.eye(3)]) * (size - size.min()), size.min()
        case kinds.mjGEOM_CYLINDER:
            return _RIMS * size[[0, 0, 1]], 0.0
        case kinds.mjGEOM_MESH:
            mesh = model.geom_dataid[geom]
            return model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]], 0.0
    return _CORNERS * size, 0.0


def height_above_floor(model: Any, data: Any, base: int) -> float:
    """Of the robot's lowest point."""
    own = np.flatnonzero(contact_geoms(model) & (model.body_rootid[model.geom_bodyid] == base))
    centres, radii = outline(model, data, own)
    return float((centres[:, 2] - radii).min(initial=data.xpos[base, 2])) - floor_height(model, data)


def floor_height(model: Any, data: Any) -> float:
    level = (model.geom_type == PLANE) & (data.geom_xmat[:, 8] > 0.9)
    return float(data.geom_xpos[level, 2].max()) if level.any() else 0.0


def is_alone_on_a_floor(model: Any) -> bool:
    """Whether all that can touch is one plane and one tree of bodies."""
    geoms = contact_geoms(model)
    planes = model.geom_type[geoms] == PLANE
    roots = set(model.body_rootid[model.geom_bodyid[geoms][~planes]].tolist())
    return planes.sum() == 1 and len(roots) == 1 and 0 not in roots


def keep_floor_contacts_only(model: Any) -> None:
    """Geoms then touch the floor as before, and nothing else."""
    floor = (model.geom_type == PLANE) & contact_geoms(model)
    touches = (
        model.geom_contype & model.geom_conaffinity[floor] | model.geom_conaffinity & model.geom_contype[floor]
    ) != 0
    model.geom_contype, model.geom_conaffinity = floor, touches & ~floor
    model.body_contype[:] = model.body_conaffinity[:] = 1
