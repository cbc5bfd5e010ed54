"""Finds the rooms of a scene: the spaces that conducting walls and a roof enclose, however they were drawn.

A room is either cut out of a conductor by a later solid, as `wall` does, or left between separate walls under
a slab. Doors and windows that are cut out of its walls do not matter.
"""

from typing import NamedTuple

import numpy as np
import shapely

from daskem.fdtd.geometry.fill_fractions import gridded_solids
from daskem.fdtd.geometry.scene import Scene
from daskem.fdtd.geometry.solids import TOUCHING, Solids
from daskem.fdtd.grid.yee import Grid
from daskem.threads import last_result

CONTRAST = 100
"""A conductor is a wall against those whose σ is this many times less, as against air."""


class Rooms(NamedTuple):
    """A scene's solids as they lie on a grid, led by a solid of air for each room between separate walls."""

    solids: Solids
    wall_sigma: np.ndarray
    """For each solid that is a room, the σ in S/m of the best conductor round it. Other solids have 0."""
    envelopes: Solids
    """The prisms that separate walls make together with their roofs."""


@last_result
def find_rooms(scene: Scene, grid: Grid) -> Rooms:
    """A room counts only if it keeps a whole cell. A smaller one would be closed by a sheet inside it."""
    drawn, sigma = gridded_solids(scene, grid).solids, scene.materials.sigma
    envelopes, spaces = _between_walls(drawn.take((sigma[drawn.material] > 0) & ~drawn.top_follows))
    outer, inner = _cut_out(drawn, sigma)
    hosts, solids = Solids.joined([envelopes, drawn.take(outer)]), Solids.joined([spaces, drawn])
    room = np.r_[: len(spaces.top), inner + len(spaces.top)]
    wall_sigma, is_kept = np.zeros(len(solids.top)), _keep_a_cell(scene, grid, solids.take(room), hosts)
    np.maximum.at(wall_sigma, room[is_kept], sigma[hosts.material[is_kept]])
    return Rooms(solids, wall_sigma, envelopes)


def _cut_out(solids: Solids, sigma: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of a building, and a later and far poorer conductor that lies within its walls and roof."""
    conducts = np.where(solids.top_follows, np.nan, sigma[solids.material])
    poor = np.flatnonzero(CONTRAST * conducts < np.nanmax(conducts, initial=0))
    inner, outer = shapely.STRtree(solids.outline).query(solids.outline[poor])
    inner = poor[inner]
    is_room = (outer < inner) & (CONTRAST * conducts[inner] < conducts[outer])
    is_room &= solids.top[inner] < solids.top[outer]
    is_room &= solids.bottom_follows[outer] | (solids.bottom[outer] < solids.top[inner])
    is_room[is_room] = shapely.contains_properly(
        solids.outline[outer[is_room]], solids.outline[inner[is_room]]
    )
    return outer[is_room], inner[is_room]


def _between_walls(conductors: Solids) -> tuple[Solids, Solids]:
    """The envelope and the air of each space that some conductors close all round, under another."""
    raised = np.flatnonzero(~conductors.bottom_follows)
    roofs, walls = shapely.STRtree(conductors.outline).query(conductors.outline[raised])
    roofs, bottom = raised[roofs], np.where(conductors.bottom_follows, -np.inf, conductors.bottom)
    is_under = (bottom[walls] < bottom[roofs]) & (bottom[roofs] <= conductors.top[walls] + TOUCHING)
    roofs, walls, envelopes, spaces = roofs[is_under], walls[is_under], [], []
    for roof, first, count in zip(*np.unique(roofs, return_index=True, return_counts=True), strict=True):
        group, slab = walls[first : first + count], conductors.take(np.array([roof]))
        plan = shapely.union_all(shapely.buffer(conductors.outline[group], TOUCHING, join_style="mitre"))
        lowest = group[[bottom[group].argmin()]]
        slab = slab._replace(
            bottom=conductors.bottom[lowest], bottom_follows=conductors.bottom_follows[lowest]
        )
        for part in shapely.get_parts(plan):
            for hole in shapely.polygons(shapely.get_rings(part)[1:]):
                if slab.outline[0].covers(hole):
                    envelopes.append(slab._replace(outline=shapely.polygons([part.exterior])))
                    spaces.append(
                        slab._replace(outline=np.array([hole]), material=np.zeros(1), top=bottom[[roof]])
                    )
    return Solids.joined(envelopes), Solids.joined(spaces)


def _keep_a_cell(scene: Scene, grid: Grid, rooms: Solids, hosts: Solids) -> np.ndarray:
    """Whether a cell at the node nearest to the middle of each room lies wholly within its host."""
    circles = shapely.maximum_inscribed_circle(rooms.outline, np.sqrt(shapely.area(rooms.outline)) / 10)
    x, y = shapely.get_coordinates(shapely.get_point(circles, 0)).T
    ground = scene.ground_height(x, y)
    middle = x, y, (rooms.bottom + ground * rooms.bottom_follows + rooms.top) / 2
    # The ends of the cells before and after the node, over (end, before or after, room).
    (west, east), (south, north), (low, high) = (
        axis.nodes.take(np.searchsorted(axis.centres, at) + np.array([[[-1], [0]], [[0], [1]]]), mode="clip")
        for axis, at in zip(grid.axes, middle, strict=True)
    )
    cells = shapely.box(
        west[:, None] + TOUCHING, south + TOUCHING, east[:, None] - TOUCHING, north - TOUCHING
    )
    is_high = (hosts.bottom <= low + TOUCHING) & (high <= hosts.top + TOUCHING) & (low < high)
    return np.asarray(shapely.covers(hosts.outline, cells).any(axis=(0, 1)) & is_high.any(axis=0))
