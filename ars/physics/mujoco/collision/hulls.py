"""A mesh's convex hull, as tables of the points that MuJoCo would put on a plane."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from ars.common.arrays import Floats
from ars.physics.mujoco.collision.types import Hull


def hull_vertices(m: Any, mesh: int) -> list[int]:
    """Their numbers within the mesh."""
    if m.mesh_graphadr[mesh] < 0:
        return list(range(m.mesh_vertnum[mesh]))
    graph = m.mesh_graph[m.mesh_graphadr[mesh] :]  # Two counts, where each vertex's edges are, and then its number.
    return sorted(graph[2 + graph[0] :][: graph[0]].tolist())


def hull_points(m: Any, mesh: int) -> Floats:
    return np.array(m.mesh_vert[m.mesh_vertadr[mesh] :][hull_vertices(m, mesh)], float)


def read_hull(m: Any, mesh: int) -> Hull:
    first, first_polygon = int(m.mesh_vertadr[mesh]), int(m.mesh_polyadr[mesh])
    points, vertices = m.mesh_vert[first : first + m.mesh_vertnum[mesh]].astype(float), hull_vertices(m, mesh)
    first_faces, normals, corners = [0], [], []
    for vertex in vertices:
        polygons = m.mesh_polymap[m.mesh_polymapadr[first + vertex] :][: m.mesh_polymapnum[first + vertex]]
        for polygon in (first_polygon + polygons).tolist():
            ring = m.mesh_polyvert[m.mesh_polyvertadr[polygon] :][: m.mesh_polyvertnum[polygon]].tolist()
            start = ring.index(vertex) if vertex in ring else 0  # It may lie within a face that MuJoCo has merged.
            ring = ring[start:] + ring[:start]
            four = [ring[n] for n in _four_of(points[ring].tolist())] if len(ring) > 4 else ring
            normals.append(m.mesh_polynormal[polygon])
            corners.append([vertex, *four[1:], vertex][:4])
        if not len(polygons):
            normals.append(np.zeros(3))
            corners.append([vertex] * 4)
        first_faces.append(len(corners))
    return Hull(points[vertices], np.array(first_faces), np.array(normals), points[np.array(corners)].reshape(-1, 12))


def _four_of(ring: list[list[float]]) -> list[int]:
    """The first corner of a polygon and three more, each moved on for as long as their area grows, the last first."""
    chosen = [0, 1, 2, 3]

    def area(corners: list[int]) -> float:
        a, b, c, d = (ring[corner] for corner in corners)
        (x, y, z), (u, v, w) = map(operator.sub, a, c), map(operator.sub, b, d)
        return math.hypot(y * w - z * v, z * u - x * w, x * v - y * u)

    def move_on(which: int) -> bool:
        moved = [(corner + (n == which)) % len(ring) for n, corner in enumerate(chosen)]
        if grows := area(moved) > area(chosen):
            chosen[:] = moved
        return grows

    while move_on(3):
        for which in (2, 1):
            while move_on(which):
                pass
    return chosen
