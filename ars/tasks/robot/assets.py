"""Finding the meshes, textures and height fields of a robot's file. What is only for looks never stops it."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from ars.common.errors import InputError

SHOWN_GROUPS = 3  # MuJoCo draws the geoms of groups below this.
_MESH_FORMATS = (".stl", ".obj", ".msh")
_FOLDERS_UP = 4  # How far above the file a ROS package may begin.
_TEXT_STL = re.compile(rb"\s*solid[^\n]*\s+facet\s+normal")
_VERTEX = re.compile(rb"vertex\s+(\S+)\s+(\S+)\s+(\S+)")


def collides(geom: Any, spec: Any) -> bool:
    paired = any(geom.name in (pair.geomname1, pair.geomname2) for pair in spec.pairs)
    return bool(geom.contype or geom.conaffinity or paired)


def find_assets(spec: Any, path: Path, notes: dict[str, str]) -> None:
    for texture in spec.textures:
        if texture.file and (found := _located(texture.file, path.parent, spec.texturedir)):
            texture.file = str(found)
        elif texture.file:
            notes["textures"] = f"{texture.file} is missing, so it is drawn grey"
            texture.file, texture.builtin, texture.width, texture.height = "", mujoco.mjtBuiltin.mjBUILTIN_FLAT, 8, 8
    for field in spec.hfields:
        if field.file and (found := _located(field.file, path.parent, spec.meshdir)):
            field.file = str(found)
    spec.strippath = False
    lost = {mesh.name: problem for mesh in spec.meshes if mesh.file and (problem := _find(mesh, path, spec.meshdir))}
    _leave_out(spec, lost, path)
    try:
        spec.copy().compile()  # A spec whose compilation has failed raises that error again when it is read.
    except ValueError:  # Any other cause is reported by the next compilation.
        needed = {geom.meshname for geom in spec.geoms if collides(geom, spec) or _gives_mass(geom)}
        refused = {mesh.name: problem for mesh in spec.meshes if mesh.name not in needed and (problem := _fault(mesh))}
        _leave_out(spec, refused, path)
        lost |= refused
    if lost:
        for geom in spec.geoms:
            if collides(geom, spec) and geom.group >= SHOWN_GROUPS:
                geom.group = 0
        notes["meshes"] = (
            f"{len(lost)} left out, which are only for looks ({next(iter(lost.values()))}); "
            "videos show the contact shapes"
        )


def _find(mesh: Any, path: Path, subfolder: str) -> str:
    """Point the mesh at its file, or say why that cannot be used."""
    found = _located(mesh.file, path.parent, subfolder)
    if not found or found.suffix.lower() not in _MESH_FORMATS:
        return f"{mesh.file} is {'not STL or OBJ' if found else 'missing'}"
    mesh.file = str(found)
    with found.open("rb") as file:
        if found.suffix.lower() != ".stl" or not _TEXT_STL.match(start := file.read(512)):
            return ""
        try:  # MuJoCo reads only binary STL.
            corners = np.array(_VERTEX.findall(start + file.read()), float)
        except ValueError:
            return f"{mesh.file} has a vertex that is not three numbers"
    vertices, faces = np.unique(corners, axis=0, return_inverse=True)
    mesh.file, mesh.uservert, mesh.userface = "", vertices.ravel(), faces.ravel()
    return ""


def _fault(mesh: Any) -> str:
    """Why MuJoCo refuses this mesh on its own, if it does."""
    spec = mujoco.MjSpec()
    fields = {name: getattr(mesh, name) for name in ("file", "scale", "inertia", "uservert", "userface")}
    spec.add_mesh(name="alone", **fields)
    spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_MESH, meshname="alone", contype=0, conaffinity=0)
    try:
        spec.compile()
    except ValueError as error:
        return f"MuJoCo refuses {mesh.name}: {str(error).removeprefix('Error: ').splitlines()[0]:.100}"
    return ""


def _leave_out(spec: Any, lost: dict[str, str], path: Path) -> None:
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
