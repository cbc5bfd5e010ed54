"""Vertical prisms: buildings, and regions of other ground."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import shapely
from numpy.typing import DTypeLike

from daskem.fdtd.grid.yee import Axis, Grid
from daskem.fdtd.ragged import changes, expand
from daskem.geodata.terrain import Surface

ON_A_NODE = 1e-6
"""A surface within this fraction of a cell of a node counts as passing through it."""
TOUCHING = 1e-6
"""Solids that are this near, in m, touch."""


class Solids(NamedTuple):
    """Prisms in local metres, one for each item of every array. Later ones win where they overlap."""

    outline: np.ndarray
    """Valid shapely polygons or multipolygons."""
    name: np.ndarray
    material: np.ndarray
    """An index into the scene's materials."""
    bottom: np.ndarray
    top: np.ndarray
    bottom_follows: np.ndarray
    """Whether `bottom` is measured from the ground at each point, and not from z = 0."""
    top_follows: np.ndarray
    """The same for `top`. It holds for patches of ground, and for no building."""
    reinforcement: np.ndarray
    """The inductance in H per square of a steel mesh in its surface, or 0 for none."""

    @classmethod
    def joined(cls, groups: Sequence["Solids"]) -> "Solids":
        text = np.dtypes.StringDType()
        kinds: tuple[DTypeLike, ...] = (object, text, np.int64, float, float, bool, bool, float)
        return cls(
            *(
                np.concatenate([np.empty(0, kind), *(np.asarray(group[n], kind) for group in groups)])
                for n, kind in enumerate(kinds)
            )
        )

    def take(self, which: np.ndarray) -> "Solids":
        return Solids(*(field[which] for field in self))


def hollowed(solids: Solids, wall: np.ndarray, surface: Surface) -> Solids:
    """Each solid with a `wall` thickness in m is followed by its room: a solid of air, with the same name.

    On terrain its floor, and that of a reinforced one, is level, at the lowest ground round the walls. A
    building too small for a room stays solid.
    """
    if surface.heights.any():
        has_floor = (wall > 0) | (solids.reinforcement > 0)
        sunk = np.flatnonzero(has_floor & solids.bottom_follows)
        spacing = (2 * surface.half_size / surface.heights.shape).min()
        points, solid = shapely.get_coordinates(
            shapely.segmentize(solids.outline[sunk], spacing), return_index=True
        )
        solids = solids._replace(
            bottom=solids.bottom.astype(float), bottom_follows=solids.bottom_follows & ~has_floor
        )
        solids.bottom[sunk] = np.inf
        np.minimum.at(solids.bottom, sunk[solid], surface.height(*points.T))
    which = np.flatnonzero((wall > 0) & (solids.top - solids.bottom > 2 * wall))
    rooms, wall = solids.take(which), wall[which]
    outline = shapely.buffer(rooms.outline, -wall, join_style="mitre")
    rooms = rooms._replace(
        outline=outline,
        material=0 * which,
        bottom=rooms.bottom + wall,
        top=rooms.top - wall,
        reinforcement=0 * wall,
    )
    kept = ~shapely.is_empty(outline)
    order = np.argsort(np.r_[np.arange(len(solids.top)), which[kept]], kind="stable")
    return Solids.joined([solids, rooms.take(kept)]).take(order)


def last_solids(
    solids: Solids, outlines: shapely.STRtree, x: np.ndarray, y: np.ndarray, z: np.ndarray, ground: np.ndarray
) -> np.ndarray:
    """The index of the last solid that holds each point, or −1. `ground` is its z there, and all are in m."""
    # Points that follow one another up a vertical line share one search.
    first = np.r_[np.flatnonzero(changes(x, y)), len(x)]
    line, solid = outlines.query(shapely.points(x[first[:-1]], y[first[:-1]]))
    holds = shapely.intersects_xy(solids.outline[solid], x[first[line]], y[first[line]])
    line, solid = line[holds], solid[holds]
    pair, point = expand(first[line], first[line + 1])
    solid, height, base = solid[pair], z[point], ground[point]
    holds = (solids.bottom[solid] + solids.bottom_follows[solid] * base <= height) & (
        height < solids.top[solid] + solids.top_follows[solid] * base
    )
    last = np.full(len(x), -1)
    np.maximum.at(last, point[holds], solid[holds])
    return last


def centres(outlines: np.ndarray) -> np.ndarray:
    """Each outline's centroid as (x, y), or a point well inside where the centroid is not."""
    points = shapely.centroid(outlines)
    outside = ~shapely.intersects(outlines, points)
    points[outside] = shapely.point_on_surface(outlines[outside])
    return shapely.get_coordinates(points)


def shifts_to_nodes(solids: Solids, grid: Grid) -> np.ndarray:
    """The shift in m, over (solid, axis), that brings each solid onto its nearest node.

    It is zero unless the solid lies wholly between nodes.
    """
    west, south, east, north = shapely.bounds(solids.outline).T
    i, columns = _nodes_within(grid.x, west, east)
    j, rows = _nodes_within(grid.y, south, north)
    off_x, off_y = columns == 0, rows == 0

    doubtful = np.flatnonzero(~off_x & ~off_y & (columns * rows <= 4))
    for step in range(4):
        di, dj = np.divmod(step % (columns * rows)[doubtful], rows[doubtful])
        node = shapely.points(grid.x.nodes[i[doubtful] + di], grid.y.nodes[j[doubtful] + dj])
        doubtful = doubtful[~shapely.dwithin(solids.outline[doubtful], node, ON_A_NODE * grid.x.sizes.min())]
    off_x[doubtful] = off_y[doubtful] = True

    shifts = np.zeros((len(west), 3))
    off = off_x | off_y
    x, y = centres(solids.outline[off]).T
    shifts[off, 0] = _to_nearest(grid.x, x) * off_x[off]
    shifts[off, 1] = _to_nearest(grid.y, y) * off_y[off]
    off_z = ~solids.bottom_follows & (_nodes_within(grid.z, solids.bottom, solids.top)[1] == 0)
    shifts[off_z, 2] = _to_nearest(grid.z, (solids.bottom + solids.top)[off_z] / 2)
    return shifts


def are_sheets(solids: Solids, grid: Grid) -> np.ndarray:
    """Which buildings span three cells' centres in two directions. The ground counts as one under them."""
    west, south, east, north = shapely.bounds(solids.outline).reshape(-1, 4).T
    x, y, z = (
        np.searchsorted(axis.centres, high) - np.searchsorted(axis.centres, low)
        for axis, low, high in zip(
            grid.axes, (west, south, solids.bottom), (east, north, solids.top), strict=True
        )
    )
    return (np.sum([x >= 3, y >= 3, z + solids.bottom_follows >= 3], axis=0) >= 2) & ~solids.top_follows


def _nodes_within(axis: Axis, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first node in each range, and how many there are."""
    margin = ON_A_NODE * axis.sizes.min()
    first = np.searchsorted(axis.nodes, low - margin)
    return first, np.searchsorted(axis.nodes, high + margin) - first


def _to_nearest(axis: Axis, at: np.ndarray) -> np.ndarray:
    """The signed distance in m from each coordinate to its nearest node."""
    return axis.nodes[np.searchsorted(axis.centres, at)] - at
