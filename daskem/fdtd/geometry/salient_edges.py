"""Finds the salient edges of conducting buildings: upright corners, and the rims of roofs and undersides."""

from typing import NamedTuple

import numpy as np
import shapely

from daskem.fdtd.geometry.cut_cells import CutCells
from daskem.fdtd.geometry.rooms import find_rooms
from daskem.fdtd.geometry.scene import Scene
from daskem.fdtd.geometry.solids import Solids
from daskem.fdtd.grid.places import cell_sizes
from daskem.fdtd.grid.yee import Grid
from daskem.fdtd.ragged import expand
from daskem.threads import last_result

LEAST_TURN = np.radians(20)
"""A corner at which the outline turns by less has too weak a singularity to matter."""
NARROWEST_FACE = 2
"""In cells. Beside a narrower face the field is not that of a wedge, even in the nearest cell."""
UP = np.array([0.0, 0, 1])


class Wedges(NamedTuple):
    """Straight salient edges. Vectors are over (wedge, 3), and lengths in m."""

    start: np.ndarray
    end: np.ndarray
    outwards: np.ndarray
    """The unit vector square to the edge that halves the angle outside it."""
    half_angle: np.ndarray
    """From `outwards` to either face, in radians: 3π/4 at a right-angled edge."""
    material: np.ndarray

    def take(self, which: np.ndarray) -> "Wedges":
        return Wedges(*(field[which] for field in self))

    @property
    def along(self) -> np.ndarray:
        span = self.end - self.start
        return span / np.linalg.norm(span, axis=1, keepdims=True)


@last_result
def salient_edges(scene: Scene, grid: Grid) -> Wedges:
    """The stretches of buildings' edges that have conductor within and air without, in a fixed order."""
    rooms, cells = find_rooms(scene, grid), CutCells(scene, grid)
    solids = _with_openings(Solids.joined([rooms.envelopes, rooms.solids]))
    west, south, east, north = shapely.bounds(solids.outline).T
    cell = cell_sizes(grid, np.c_[(west + east) / 2, (south + north) / 2, solids.top])[:, :2].max(axis=1)
    width = NARROWEST_FACE * cell
    is_wide = (shapely.area(solids.outline) >= width**2) & (scene.materials.sigma[solids.material] > 0)
    solids, cell = solids.take(is_wide & ~solids.top_follows), cell[is_wide & ~solids.top_follows]

    # Maps split straight walls at many points.
    polygons, solid = shapely.get_parts(shapely.simplify(solids.outline, cell / 20), return_index=True)
    rings, polygon = shapely.get_rings(shapely.normalize(polygons), return_index=True)
    points, ring = shapely.get_coordinates(rings, return_index=True)
    side = np.flatnonzero(ring[1:] == ring[:-1])
    tail, head, ring = points[side], points[side + 1], ring[side]
    solids = solids.take(solid[polygon][ring])
    following = np.where(np.diff(ring, append=-1) == 0, np.arange(len(ring)) + 1, np.searchsorted(ring, ring))

    # A normalised ring has the solid on its right.
    heading = (head - tail) @ np.array([1, 1j])
    heading /= np.abs(heading)
    turn = np.angle(heading / heading[following])
    normal, bisector = (
        np.c_[-way.imag, way.real, 0 * turn] for way in (heading, heading / np.exp(0.5j * turn))
    )
    bottom, top = solids.bottom + solids.bottom_follows * cells.surface(*head.T), solids.top
    square, material = np.full(len(turn), 3 * np.pi / 4), solids.material
    groups = [
        Wedges(np.c_[head, bottom], np.c_[head, top], bisector, (np.pi + turn) / 2, material).take(
            (turn > LEAST_TURN) & (top > bottom)
        ),
        Wedges(np.c_[tail, top], np.c_[head, top], (normal + UP) / np.sqrt(2), square, material),
        Wedges(np.c_[tail, bottom], np.c_[head, bottom], (normal - UP) / np.sqrt(2), square, material).take(
            ~solids.bottom_follows
        ),
    ]
    return _exposed(Wedges(*map(np.concatenate, zip(*groups, strict=True))), cells)


def _with_openings(solids: Solids) -> Solids:
    """Each solid that later solids of air break through is replaced by the prisms that are left of it."""
    voids = np.flatnonzero((solids.material == 0) & ~solids.top_follows)
    if not len(voids):
        return solids
    void, solid = shapely.STRtree(solids.outline).query(solids.outline[voids], "intersects")
    void, bottom, top = voids[void], np.where(solids.bottom_follows, -np.inf, solids.bottom), solids.top
    is_cut = (void > solid) & (solids.material[solid] > 0) & ~solids.top_follows[solid]
    is_cut &= (bottom[void] < top[solid]) & (top[void] > bottom[solid])
    void, solid = void[is_cut], solid[is_cut]
    # A closed room adds no edge outdoors.
    is_room = shapely.contains_properly(solids.outline[solid], solids.outline[void]) & (
        top[void] < top[solid]
    )
    is_room &= solids.bottom_follows[solid] | (bottom[void] > bottom[solid])
    void, solid = void[~is_room], solid[~is_room]

    parts = [solids.take(np.setdiff1d(np.arange(len(top)), solid))]
    for each in np.unique(solid):
        cuts = void[solid == each]
        levels = np.unique(
            np.r_[bottom[each], top[each], bottom[cuts], top[cuts]].clip(bottom[each], top[each])
        )
        low, high = levels[:-1], levels[1:]
        openings = [
            shapely.union_all(solids.outline[cuts[(bottom[cuts] <= z) & (z < top[cuts])]]) for z in low
        ]
        left = solids.take(np.full(len(low), each))._replace(
            outline=shapely.difference(solids.outline[each], openings),
            bottom=np.where(np.isinf(low), solids.bottom[each], low),
            top=high,
            bottom_follows=np.isinf(low),
        )
        parts.append(left.take(~shapely.is_empty(left.outline)))
    return Solids.joined(parts)


def _exposed(wedges: Wedges, cells: CutCells) -> Wedges:
    """The parts of edges that no other solid hides, tested about once a cell."""
    grid, span = cells.grid, wedges.end - wedges.start
    counts = np.ceil(np.linalg.norm(span / cell_sizes(grid, wedges.end), axis=1)).astype(int)
    wedge, n = expand(0 * counts, counts)
    step = (span / counts[:, None])[wedge]
    middle, parts = wedges.start[wedge] + (n[:, None] + 0.5) * step, wedges.take(wedge)
    across, sizes = np.cross(wedges.along, wedges.outwards)[wedge], cell_sizes(grid, middle)

    def towards(angle: np.ndarray, distance: float) -> np.ndarray:
        way = np.cos(angle)[:, None] * parts.outwards + np.sin(angle)[:, None] * across
        return middle + distance * way / np.linalg.norm(way / sizes, axis=1, keepdims=True)

    sigma, is_exposed = cells.scene.materials.sigma, np.ones(len(wedge), bool)
    for sign in -1, 1:
        is_exposed &= cells.material_at(towards(sign * (parts.half_angle - 0.3), 0.9)) == 0
        within = towards(sign * (parts.half_angle + 0.1), NARROWEST_FACE - 0.1)
        is_exposed &= (sigma[cells.material_at(within)] > 0) | cells.indoors(within)
    joined = is_exposed[1:] & is_exposed[:-1] & (wedge[1:] == wedge[:-1])
    first, last = (
        np.flatnonzero(is_exposed & ~flags) for flags in (np.append(False, joined), np.append(joined, False))
    )
    return parts.take(first)._replace(start=(middle - step / 2)[first], end=(middle + step / 2)[last])
