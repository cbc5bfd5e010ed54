"""Steel meshes in walls, roofs and floors, as watertight sheets of inductive edges.

A bonded square mesh carries the surface current K, with E = L ∂K/∂t and L its inductance per square. Each
edge of a sheet stands for a strip of some width and length, and so has the inductance L × length / width.

A wall is the staircase of the nodes whose dual cells its outline passes through. Each horizontal edge takes
the true length of wall between its two nodes. An upright edge takes the wall's length in its dual cell,
unless the wall only clips a corner of that. Such an edge would face one side of the wall alone, and carry
that side's current without passing its voltage to the other. So it stays open, and its two neighbours, which
face both sides, take its share. No face then joins an edge inside the sheet to one outside it.
"""

from typing import NamedTuple

import numpy as np
import shapely

from daskem.fdtd.geometry.scene import Scene
from daskem.fdtd.geometry.solids import Solids
from daskem.fdtd.grid.yee import Axis, Grid, Region
from daskem.fdtd.ragged import expand

INWARDS = 1e-3
"""How far inside a building, in m, an opening is looked for."""
FACING = 0.2
"""A wall faces an axis if the tangent of the angle to it is less. Beyond that its many steps even out."""
STRAIGHT = 1.1
"""A stretch of wall that is longer than this many times its chord has a corner."""


class SheetEdges(NamedTuple):
    """Edges of the grid. One may occur several times, and its values then add up."""

    node: np.ndarray
    """Each one's lower end, over (edge, 3)."""
    axis: np.ndarray
    value: np.ndarray
    """The reciprocal of its inductance, in 1/H."""

    @classmethod
    def joined(cls, parts: list["SheetEdges"]) -> "SheetEdges":
        empty = cls(np.zeros((0, 3), np.intp), np.zeros(0, np.intp), np.zeros(0))
        return cls(*map(np.concatenate, zip(empty, *parts, strict=True)))

    def take(self, which: np.ndarray) -> "SheetEdges":
        return SheetEdges(*(field[which] for field in self))


class _Staircase(NamedTuple):
    """A closed ring of an outline on the grid. Step n leads from node n − 1 to node n."""

    node: np.ndarray
    """Over (node, 2)."""
    width: np.ndarray
    """The length of wall in m that each node's upright edges stand for."""
    length: np.ndarray
    """That which each step stands for."""
    at_nodes: np.ndarray
    """A point just inside the true wall, in m over (node, 2)."""
    at_steps: np.ndarray

    @property
    def steps(self) -> tuple[np.ndarray, np.ndarray]:
        """Each step's lower node and its axis."""
        before = np.roll(self.node, 1, axis=0)[: len(self.length)]
        return np.minimum(before, self.node[: len(before)]), (before[:, 0] == self.node[: len(before), 0]) * 1


def reinforcement_edges(scene: Scene, grid: Grid, region: Region) -> SheetEdges:
    """The inductive edges that start in a region, in an order that does not depend on the region."""
    solids, found = scene.solids, list[SheetEdges]()
    reinforced = np.flatnonzero(solids.reinforcement)
    west, south, east, north = shapely.bounds(solids.outline[reinforced]).reshape(-1, 4).T
    i0, i1, j0, j1 = (
        *nearest_node(grid.x, np.array([west, east])),
        *nearest_node(grid.y, np.array([south, north])),
    )
    for n in reinforced[(i0 < region.i1) & (region.i0 <= i1) & (j0 < region.j1) & (region.j0 <= j1)]:
        edges, points = _shell(scene, grid, n, region)
        found.append(edges.take(~_is_cut(scene, grid, n, points)))
    return SheetEdges.joined(found)


def nearest_node(line: Axis, at: np.ndarray) -> np.ndarray:
    """The index of the node nearest to each coordinate in m.

    They are rounded, so that a wall midway between two nodes goes to one of them all along.
    """
    return np.searchsorted(line.centres.round(9), np.round(at, 9))


def sheet_planes(solids: Solids, axis: int) -> np.ndarray:
    """The coordinates in m of the middles of the reinforced walls or roofs that face an axis, largest first.

    With a node there, a wall's staircase lies as much outside it as inside, at any angle.
    """
    solids = solids.take(solids.reinforcement > 0)
    if axis == 2:
        places, areas = np.r_[solids.top, solids.bottom], np.tile(shapely.area(solids.outline), 2)
    else:
        parts, solid = shapely.get_parts(solids.outline, return_index=True)
        rings, part = shapely.get_rings(parts, return_index=True)
        points, ring = shapely.get_coordinates(rings, return_index=True)
        sides = np.abs(np.diff(points, axis=0))
        facing = np.flatnonzero((np.diff(ring) == 0) & (sides[:, axis] < FACING * sides[:, 1 - axis]))
        places = (points[facing, axis] + points[facing + 1, axis]) / 2
        areas = sides[facing, 1 - axis] * (solids.top - solids.bottom)[solid[part[ring[facing]]]]
    places, which = np.unique(places.round(9), return_inverse=True)
    return places[np.argsort(-np.bincount(which, areas), kind="stable")]


def _shell(scene: Scene, grid: Grid, solid: int, region: Region) -> tuple[SheetEdges, np.ndarray]:
    """One building's edges in a region, and the point of the true mesh that each stands for, in m."""
    solids, z = scene.solids, grid.z
    outline, bottom, top = solids.outline[solid], solids.bottom[solid], solids.top[solid]
    floor, roof = nearest_node(z, np.array([bottom, top]))
    if bottom <= scene.ground_height(*shapely.get_coordinates(outline).T).max():
        floor = np.searchsorted(z.nodes, bottom + 1e-9) - 1  # so that it touches the ground
    levels, parts, points = np.arange(floor, roof + 1), [], []

    def add(plan: np.ndarray, axis: np.ndarray, k: np.ndarray, squares: np.ndarray, at: np.ndarray) -> None:
        """Edges over (place in the plan, level), each as wide as so many times its length."""
        place, level = np.nonzero((squares > 0) & region.holds(*plan.T)[:, None])
        value = squares[place, level] / solids.reinforcement[solid]
        parts.append(SheetEdges(np.c_[plan[place], k[level]], axis[place], value))
        heights = np.where(axis[place] == 2, z.centres.take(k[level], mode="clip"), z.nodes[k[level]])
        heights = np.where((axis[place] < 2) & (k[level] == roof), top, heights)
        points.append(np.c_[at[place], heights.clip(bottom + INWARDS, top - INWARDS)])

    rings = shapely.get_rings(shapely.get_parts(shapely.orient_polygons(outline)))
    stairs = [_staircase(grid, shapely.get_coordinates(ring)) for ring in rings]
    heights = np.diff(np.r_[z.nodes[floor], z.centres[floor:roof], z.nodes[roof]])
    for stair in stairs:
        upright = np.full(len(stair.node), 2)
        add(stair.node, upright, levels[:-1], np.outer(stair.width, 1 / z.sizes[floor:roof]), stair.at_nodes)
        add(*stair.steps, levels, np.outer(1 / stair.length, heights), stair.at_steps)

    cells = _enclosed_cells(stairs, region)
    sizes = np.c_[grid.x.sizes[cells[:, 0]], grid.y.sizes[cells[:, 1]]]
    for axis, side in np.ndindex(2, 2):
        plan = cells + side * np.array([axis, 1 - axis])
        at = (
            np.c_[grid.x.nodes[plan[:, 0]], grid.y.nodes[plan[:, 1]]] + sizes * np.array([1 - axis, axis]) / 2
        )
        squares = np.outer(sizes[:, 1 - axis] / sizes[:, axis] / 2, [1, 1])
        add(plan, np.full(len(plan), axis), np.array([floor, roof]), squares, at)
    return SheetEdges.joined(parts), np.concatenate(points)


def _staircase(grid: Grid, corners: np.ndarray) -> _Staircase:
    """From a ring's corners in m, with the first repeated and the building on their left."""
    arc = np.r_[0, np.cumsum(np.linalg.norm(np.diff(corners, axis=0), axis=1))]

    def point(along: np.ndarray) -> np.ndarray:
        return np.column_stack([np.interp(along % arc[-1], arc, at) for at in corners.T])

    def inside(along: np.ndarray) -> np.ndarray:
        return point(along) + (point(along + INWARDS / 2) - point(along - INWARDS / 2)) @ [[0, 1], [-1, 0]]

    first, crossings, moves = [], [], []
    for axis, (line, at) in enumerate(zip(grid.axes, corners.T, strict=False)):
        node = nearest_node(line, at)
        side, cell = expand(np.minimum(node[:-1], node[1:]), np.maximum(node[:-1], node[1:]))
        share = ((line.centres[cell] - at[side]) / np.diff(at)[side]).clip(0, 1)
        first.append(node[0])
        crossings.append(arc[side] + share * np.diff(arc)[side])
        moves.append(np.outer(np.sign(np.diff(node))[side], [1 - axis, axis]))
    order = np.argsort(np.concatenate(crossings), kind="stable")
    if not len(order):
        return _Staircase(np.array([first]), arc[-1:], np.zeros(0), corners[:1], np.zeros((0, 2)))
    entries, nodes = np.concatenate(crossings)[order], first + np.cumsum(np.concatenate(moves)[order], axis=0)
    # A corner that pokes into a dual cell, and leaves it the same way, would be a fin that no current passes.
    is_fin = (np.roll(nodes, 1, axis=0) == np.roll(nodes, -1, axis=0)).all(axis=1)
    is_fin &= ~np.roll(is_fin, 1) & ~np.roll(is_fin, 2)
    entries, nodes = (each[~is_fin & ~np.roll(is_fin, 1)] for each in (entries, nodes))
    exits = np.r_[entries[1:], entries[0] + arc[-1]]
    stretch = exits - entries

    centres = np.c_[grid.x.nodes[nodes[:, 0]], grid.y.nodes[nodes[:, 1]]]
    tails, heads = point(entries) - centres, point(exits) - centres
    is_open = ((tails * heads > 1e-12).all(axis=1)) & (
        stretch <= STRAIGHT * np.linalg.norm(heads - tails, axis=1) + 1e-9
    )
    is_open &= (np.roll(nodes, 1, axis=0) != np.roll(nodes, -1, axis=0)).all(axis=1)
    is_open &= ~np.roll(is_open, 1)
    passed = stretch * is_open / 2
    # A wall through the corner of a dual cell still needs the edges there.
    least = 1e-6 * min(grid.x.sizes.min(), grid.y.sizes.min())
    width = np.maximum(stretch + np.roll(passed, 1) + np.roll(passed, -1), least) * ~is_open
    length = np.maximum((stretch + np.roll(stretch, 1)) / 2, least)
    return _Staircase(nodes, width, length, inside(entries + stretch / 2), inside(entries))


def _enclosed_cells(stairs: list[_Staircase], region: Region) -> np.ndarray:
    """The (i, j) of the cells that touch a region and lie within an odd number of the rings."""
    northward = np.concatenate([node[axis == 1] for node, axis in (stair.steps for stair in stairs)])
    northward = northward[np.lexsort(northward.T)]
    starts, stops = (northward[n::2, 0].clip(region.i0 - 1, region.i1) for n in (0, 1))
    run, i = expand(starts, stops)
    return np.c_[i, northward[::2, 1][run]]


def _is_cut(scene: Scene, grid: Grid, solid: int, points: np.ndarray) -> np.ndarray:
    """Which points of a building's mesh later solids remove.

    An insulator, such as a window, removes all that it covers. Another reinforced building removes what is
    more than a cell inside it, so that the two meshes are sure to meet.
    """
    solids, is_cut = scene.solids, np.zeros(len(points), bool)
    for n in (
        solid + 1 + np.flatnonzero(shapely.intersects(solids.outline[solid + 1 :], solids.outline[solid]))
    ):
        outline, bottom, top = solids.outline[n], solids.bottom[n], solids.top[n]
        if solids.reinforcement[n]:
            west, south, east, north = outline.bounds
            spans = zip(grid.axes, (west, south, bottom), (east, north, top), strict=True)
            dx, dy, dz = (_largest_cell(*span) for span in spans)
            outline, bottom, top = outline.buffer(-np.hypot(dx, dy)), bottom + dz, top - dz
        elif scene.materials.sigma[solids.material[n]] or _is_reinforced_room(solids, int(n)):
            continue
        within = np.flatnonzero((bottom + 1e-6 < points[:, 2]) & (points[:, 2] < top - 1e-6))
        is_cut[within] |= shapely.contains_xy(outline.buffer(-1e-6), *points[within, :2].T)
    return is_cut


def _largest_cell(line: Axis, low: float, high: float) -> float:
    first, last = nearest_node(line, np.array([low, high]))
    return float(line.sizes[max(first - 1, 0) : last + 1].max())


def _is_reinforced_room(solids: Solids, n: int) -> bool:
    """Whether a solid lies wholly inside the one before it, and that is reinforced."""
    is_between = solids.bottom[n - 1] < solids.bottom[n] and solids.top[n] < solids.top[n - 1]
    return bool(
        solids.reinforcement[n - 1]
        and is_between
        and solids.outline[n - 1].contains_properly(solids.outline[n])
    )
