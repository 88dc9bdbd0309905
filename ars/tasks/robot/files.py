"""Reading an MJCF or URDF file as its authors leave it, into an `MjSpec`."""

from __future__ import annotations

from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import mujoco

from ars.common.errors import InputError

_MESH_FORMATS = (".stl", ".obj", ".msh")
_SHOWN_GROUPS = 3  # MuJoCo draws the geoms of groups below this.
_FOLDERS_UP = 4  # How far above the file a ROS package may begin.


def read_spec(path: Path, notes: dict[str, str]) -> Any:
    """What has to be left out is entered in `notes`."""
    try:
        root = ElementTree.parse(path).getroot()
    except OSError as error:
        raise InputError(f"the robot's file {path} cannot be read ({error.strerror}). Check the path.") from None
    except (ElementTree.ParseError, ValueError, LookupError):
        root = None  # MuJoCo's parser allows more, and says what it does not.
    if root is not None and root.tag not in ("mujoco", "robot"):
        raise InputError(f"{path} starts with <{root.tag}>. Give a whole MJCF (<mujoco>) or URDF (<robot>) file.")
    try:
        spec = mujoco.MjSpec.from_file(str(path)) if root is None else _parsed(root, path)
    except ValueError as error:
        raise _refusal(path, error) from None
    _find_assets(spec, path, notes)
    return spec


def compiled(spec: Any, path: Path) -> Any:
    try:
        return spec.compile()
    except ValueError as error:
        raise _refusal(path, error) from None


def collides(geom: Any, spec: Any) -> bool:
    paired = any(geom.name in (pair.geomname1, pair.geomname2) for pair in spec.pairs)
    return bool(geom.contype or geom.conaffinity or paired)


def _refusal(path: Path, error: Exception) -> InputError:
    reason = "; ".join(str(error).removeprefix("Error: ").strip().splitlines()[:2])
    return InputError(f"MuJoCo cannot load {path}: {reason.rstrip('.')}. Mend the file there.")


def _parsed(root: ElementTree.Element, path: Path) -> Any:
    if root.tag == "robot":
        if any("xacro}" in element.tag or "${" in "".join(element.attrib.values()) for element in root.iter()):
            raise InputError(f"{path} has xacro macros. Expand them first: xacro {path.name} > robot.urdf")
        compiler = _child(_child(root, "mujoco"), "compiler")
        # By default MuJoCo drops a URDF's looks, and the links that do not move.
        kept = {"discardvisual": "false", "fusestatic": "false", "strippath": "false", "balanceinertia": "true"}
        # Other simulators take a link without a mass.
        compiler.attrib = kept | {"boundmass": "1e-6", "boundinertia": "1e-12"} | compiler.attrib
    elif root.find(".//include") is not None or root.find("asset/model") is not None:
        return mujoco.MjSpec.from_file(str(path))  # Only so does it know where to look for other files.
    spec = mujoco.MjSpec.from_string(ElementTree.tostring(root, encoding="unicode"))
    spec.modelfiledir = f"{path.parent}/"
    if root.tag == "robot":
        for geom in spec.geoms:
            if not (geom.size[0] or geom.meshname or collides(geom, spec)):  # A way to hide a link.
                spec.delete(geom)
        for body in spec.bodies:
            if not all(collides(geom, spec) for geom in body.geoms):
                for geom in body.geoms:
                    geom.group = _SHOWN_GROUPS if collides(geom, spec) else geom.group
    return spec


def _child(parent: ElementTree.Element, tag: str) -> ElementTree.Element:
    found = parent.find(tag)
    return ElementTree.SubElement(parent, tag) if found is None else found


def _find_assets(spec: Any, path: Path, notes: dict[str, str]) -> None:
    lost = {}
    for mesh in spec.meshes:
        if mesh.file:
            found = _located(mesh.file, path.parent, spec.meshdir)
            if found and found.suffix.lower() in _MESH_FORMATS:
                mesh.file = str(found)
            else:
                lost[mesh.name] = f"{mesh.file} is {'not STL or OBJ' if found else 'missing'}"
    for geom in spec.geoms:
        if geom.meshname in lost:
            if collides(geom, spec) or _gives_mass(geom):
                raise InputError(
                    f"{path}: the mesh {lost[geom.meshname]}, and body `{geom.parent.name}` takes its "
                    f"{'contacts' if collides(geom, spec) else 'mass'} from it. Put it beside the file, as STL or OBJ."
                )
            spec.delete(geom)
    for mesh in spec.meshes:
        if mesh.name in lost:
            spec.delete(mesh)
    if lost:
        for geom in spec.geoms:
            if collides(geom, spec) and geom.group >= _SHOWN_GROUPS:
                geom.group = 0
        notes["meshes"] = (
            f"{len(lost)} left out, which are only for looks ({next(iter(lost.values()))}); "
            "videos show the contact shapes"
        )
    for texture in spec.textures:
        if texture.file and (found := _located(texture.file, path.parent, spec.texturedir)):
            texture.file = str(found)
        elif texture.file:
            notes["textures"] = f"{texture.file} is missing, so it is drawn grey"
            texture.file, texture.builtin, texture.width, texture.height = "", mujoco.mjtBuiltin.mjBUILTIN_FLAT, 8, 8
    spec.strippath = False


def _gives_mass(geom: Any) -> bool:
    return not geom.parent.explicitinertial and geom.mass != 0 and (geom.density > 0 or geom.mass > 0)


def _located(name: str, folder: Path, subfolder: str) -> Path | None:
    """A `package://` path starts at a package, which is somewhere above the file and may have been renamed."""
    scheme, _, rest = name.replace("\\", "/").rpartition("://")
    given = Path(rest)
    places = [folder / subfolder / given, folder / given]
    if scheme == "package":
        for above in [folder, *folder.parents][:_FOLDERS_UP]:
            places += [above / given, above.joinpath(*given.parts[1:])]
    places += [folder / subfolder / given.name, folder / given.name]
    return next((place for place in places if place.is_file()), None)
