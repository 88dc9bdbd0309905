"""How high the ground is under a point, in NumPy that the twin compiles."""

from __future__ import annotations

from pathlib import Path
from typing import Any, NamedTuple

import mujoco
import numpy as np

from ars.common.arrays import Floats
from ars.tasks.robot import scene
from ars.tasks.robot.files import compiled

_HFIELD = int(mujoco.mjtGeom.mjGEOM_HFIELD)
_MOST_SAMPLES = 400  # Along each side of the map of other shapes.
_HEADROOM = 2.0  # In hip heights.
_ABYSS = -1e3  # The height where there is nothing to stand on.


class HeightMap(NamedTuple):
    heights: Floats  # Flat, with a row for each y.
    columns: int
    rows: int
    corner: Floats
    cell: Floats

    def height(self, x: Any, y: Any) -> Any:
        across, along = (x - self.corner[0]) / self.cell[0], (y - self.corner[1]) / self.cell[1]
        column, row = np.clip(np.floor(across), 0, self.columns - 2), np.clip(np.floor(along), 0, self.rows - 2)
        across, along, first = across - column, along - row, np.nan_to_num(row * self.columns + column).astype(int)
        # A cell is two triangles, which share the diagonal from its first corner, as in MuJoCo.
        third = first + np.where(across > along, 1, self.columns)
        start, side, end = self.heights[first], self.heights[third], self.heights[first + self.columns + 1]
        heights = start + np.maximum(across, along) * (side - start) + np.minimum(across, along) * (end - side)
        within = (across >= 0) & (across <= 1) & (along >= 0) & (along <= 1)
        return np.where(within, heights, _ABYSS)


class Ground(NamedTuple):
    planes: list[tuple[float, float, float]]  # Each one's height at the origin, and its slopes along x and y.
    maps: list[HeightMap]

    def height(self, points: Any, below: Any) -> Any:
        """For each row of `points`. Whatever is higher than `below` is overhead, and no ground."""
        x, y = points[:, 0], points[:, 1]
        heights = np.full(len(points), _ABYSS)
        for level, along_x, along_y in self.planes:
            heights = np.maximum(heights, level + along_x * x + along_y * y)
        for one in self.maps:
            mapped = one.height(x, y)
            heights = np.where(mapped < below, np.maximum(heights, mapped), heights)
        return heights


LEVEL = Ground([(0.0, 0.0, 0.0)], [])


def ground_of(model: Any, hips: float) -> Ground:
    """From the geoms that are fixed to the world. Shapes other than planes and height fields are mapped by rays."""
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    planes, maps, others = [], [], []
    for geom in fixed_geoms(model):
        place, normal = data.geom_xpos[geom], data.geom_xmat[geom, 2::3]
        if model.geom_type[geom] == scene.PLANE:
            if normal[2] > 0.5:
                level, along_x, along_y = (np.array([place @ normal, -normal[0], -normal[1]]) / normal[2]).tolist()
                planes.append((level, along_x, along_y))
        elif model.geom_type[geom] == _HFIELD and np.allclose(data.geom_xmat[geom], np.eye(3).ravel()):
            field = model.hfield(model.geom_dataid[geom])
            (rows, columns), size = field.data.shape, field.size
            heights = place[2] + size[2] * field.data.astype(float).ravel()
            maps.append(HeightMap(heights, columns, rows, place[:2] - size[:2], 2 * size[:2] / [columns - 1, rows - 1]))
        else:
            others.append(geom)
    level = Ground(planes, maps).height(np.zeros((1, 3)), np.inf)[0]
    for geom in sorted(others, key=lambda geom: bounds(model, data, geom)[0, 2]):
        if _covers_the_origin(box := bounds(model, data, geom)):
            if box[0, 2] > level + _HEADROOM * hips:  # A roof.
                others.remove(geom)
            else:
                level = max(level, box[1, 2])
    return Ground(planes, maps + ([_sampled(model, data, others, hips / 8)] if others else []))


def _covers_the_origin(box: Floats) -> bool:
    return bool((box[0, :2] < 0).all() and (box[1, :2] > 0).all())


def floor_level(spec: Any, path: Path) -> float | None:
    """Where to put a floor that is clear of the file's own ground. None unless there is some at the origin."""
    if any(geom.type == scene.PLANE for geom in spec.geoms) or len(spec.geoms) == len(
        scene.base_of(spec).find_all("geom")
    ):
        return None
    data = mujoco.MjData(model := compiled(spec, path))
    mujoco.mj_kinematics(model, data)
    boxes = [bounds(model, data, geom) for geom in fixed_geoms(model)]
    return min((min(0.0, float(box[0, 2])) for box in boxes if _covers_the_origin(box)), default=None)


def fixed_geoms(model: Any) -> list[int]:
    return np.flatnonzero(scene.contact_geoms(model) & (model.body_weldid[model.geom_bodyid] == 0)).tolist()


def bounds(model: Any, data: Any, geom: int) -> Floats:
    """The lowest and the highest corner of a box around it."""
    turn = data.geom_xmat[geom].reshape(3, 3)
    middle, half = data.geom_xpos[geom] + turn @ model.geom_aabb[geom, :3], np.abs(turn) @ model.geom_aabb[geom, 3:]
    return np.array([middle - half, middle + half])


def _sampled(model: Any, data: Any, geoms: list[int], cell: float) -> HeightMap:
    boxes = np.array([bounds(model, data, geom) for geom in geoms])
    low, high = boxes[:, 0].min(axis=0), boxes[:, 1].max(axis=0)
    counts = np.ceil((high - low)[:2] / cell).astype(int).clip(1, _MOST_SAMPLES) + 1
    xs, ys = (np.linspace(low[axis] + 1e-6, high[axis] - 1e-6, counts[axis]) for axis in (0, 1))
    heights, down = np.full((len(ys), len(xs)), low[2]), np.array([0.0, 0.0, -1.0])
    for geom, (least, most) in zip(geoms, boxes, strict=True):
        shape = data.geom_xpos[geom], data.geom_xmat[geom], model.geom_size[geom]
        kind, top = int(model.geom_type[geom]), most[2] + 1
        cast = {_HFIELD: mujoco.mj_rayHfield, int(mujoco.mjtGeom.mjGEOM_MESH): mujoco.mj_rayMesh}.get(kind)
        for row in np.flatnonzero((ys >= least[1]) & (ys <= most[1])):
            for column in np.flatnonzero((xs >= least[0]) & (xs <= most[0])):
                start = np.array([xs[column], ys[row], top])
                drop = cast(model, data, geom, start, down) if cast else mujoco.mju_rayGeom(*shape, start, down, kind)
                if drop >= 0:
                    heights[row, column] = max(heights[row, column], top - drop)
    return HeightMap(
        heights.ravel(), len(xs), len(ys), np.array([xs[0], ys[0]]), np.array([xs[1] - xs[0], ys[1] - ys[0]])
    )
