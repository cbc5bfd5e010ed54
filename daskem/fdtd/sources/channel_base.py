"""The channel's base: the surface that a strike lands on, and how its current passes into the mesh."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import shapely
from numpy.typing import ArrayLike

from daskem.analytic.legs import Leg, Point, Waveform
from daskem.constants import EPS0
from daskem.fdtd.geometry.cut_cells import CutCells
from daskem.fdtd.geometry.reinforcement import nearest_node, reinforcement_edges
from daskem.fdtd.geometry.scene import Scene
from daskem.fdtd.geometry.solids import TOUCHING, Solids
from daskem.fdtd.grid.places import CORNERS, STEPS
from daskem.fdtd.grid.yee import Grid, Region
from daskem.fdtd.sources.deposition import NEGLIGIBLE, cell_crossings, edge_densities
from daskem.fdtd.sources.waveforms import Excitation, RunningMeans

SLOWEST_RELAXATION = 1e-6
"""ε/σ in s, above which a building would store a stroke's charge and not carry it away."""
REACH = 2
"""How many cells to the side a conducting node is looked for."""


class Landing(NamedTuple):
    """Where a strike to a point of the plan lands, as z in m. With no building, both are the ground's."""

    roof: float
    """The highest surface."""
    earthed: float
    """The highest surface that conducts to the ground."""


class _Piece(NamedTuple):
    """A prism of conductor in one piece, with its ends as z in m."""

    outline: shapely.Geometry
    bottom: float
    top: float

    def touches(self, other: "_Piece") -> bool:
        return max(self.bottom, other.bottom) <= min(self.top, other.top) + TOUCHING and bool(
            shapely.dwithin(self.outline, other.outline, TOUCHING)
        )


def landing(scene: Scene, x: float, y: float) -> Landing:
    buildings, ground = scene.buildings, float(scene.ground_height(x, y))
    here = np.flatnonzero(shapely.intersects_xy(buildings.outline, x, y))
    bottoms = buildings.bottom[here] + ground * buildings.bottom_follows[here]
    levels = np.unique(np.r_[ground, bottoms, buildings.top[here]].clip(ground))
    roof = ground
    for level in levels[:0:-1].tolist():
        # Later solids cut earlier ones.
        for solid in here[(bottoms < level) & (level <= buildings.top[here])][-1:]:
            if buildings.material[solid] or buildings.reinforcement[solid]:
                roof = max(roof, level)
                if _is_earthed(scene, buildings, solid, _Piece(shapely.Point(x, y), level, level)):
                    return Landing(roof, level)
    return Landing(roof, ground)


def _carries_current(scene: Scene, solids: Solids) -> np.ndarray:
    materials = scene.materials
    relaxes = materials.sigma * SLOWEST_RELAXATION >= EPS0 * materials.eps_r
    return relaxes[solids.material] | (solids.reinforcement > 0)


def _is_earthed(scene: Scene, buildings: Solids, solid: int, struck: _Piece) -> bool:
    """Whether a chain of touching, conducting pieces leads from a solid's point to the ground."""
    carries = _carries_current(scene, buildings)
    if not carries[solid]:
        return False
    buildings = buildings._replace(bottom=np.where(buildings.bottom_follows, -np.inf, buildings.bottom))
    # A solid is cut into pieces when the chain first touches it.
    uncut, waiting, reached = carries.copy(), list[_Piece](), [struck]
    while reached:
        piece = reached.pop()
        if piece.bottom <= scene.ground_height(*shapely.get_coordinates(piece.outline).T).max() + TOUCHING:
            return True
        level = np.flatnonzero(
            uncut & (buildings.bottom <= piece.top + TOUCHING) & (piece.bottom - TOUCHING <= buildings.top)
        )
        for touched in level[shapely.dwithin(buildings.outline[level], piece.outline, TOUCHING)]:
            uncut[touched] = False
            waiting += _pieces(buildings, carries, touched)
        joins = [piece.touches(other) for other in waiting]
        reached += [other for other, is_joined in zip(waiting, joins, strict=True) if is_joined]
        waiting = [other for other, is_joined in zip(waiting, joins, strict=True) if not is_joined]
    return False


def _pieces(buildings: Solids, carries: np.ndarray, solid: int) -> Iterator[_Piece]:
    """What is left of a solid once later insulators, air among them, have cut it."""
    outline, bottom, top = buildings.outline[solid], buildings.bottom[solid], buildings.top[solid]
    later = solid + np.flatnonzero(~carries[solid:])
    cuts = buildings.take(later[shapely.intersects(buildings.outline[later], outline)])
    for low, high in pairwise(np.unique(np.r_[bottom, top, cuts.bottom, cuts.top].clip(bottom, top))):
        removed = shapely.union_all(cuts.outline[(cuts.bottom <= low) & (high <= cuts.top)])
        for part in shapely.get_parts(shapely.difference(outline, removed)):
            if not part.is_empty:
                yield _Piece(part, low, high)


class ChannelBase:
    """The nodes round a point on a surface, and which of them can take a current away.

    A current that starts at the point draws its charge from the eight nodes of that cell, by trilinear
    weights. At a node in the air, that would leave a charge which is not real.
    """

    def __init__(self, scene: Scene, grid: Grid, point: Point) -> None:
        self._grid, self._point = grid, point
        cell = [
            int(np.searchsorted(axis.nodes[1:-1], at, "right"))
            for axis, at in zip(grid.axes, point, strict=True)
        ]
        region = Region(cell[0], cell[0] + 2, cell[1], cell[1] + 2).grown(REACH).overlap(grid.columns)
        self._origin = np.array([region.i0, region.j0, 0])
        self._conducts = conducting_nodes(scene, grid, region)
        if on_reinforced_roof(scene, *point) and (steel := steel_nodes(scene, grid, region)).any():
            # Current that entered the concrete instead could pass under the steel, through the room.
            level = int(nearest_node(grid.z, np.array(point[2])))
            self._point, self._conducts = (*point[:2], float(grid.z.nodes[level])), steel
            cell[2] = min(level, grid.z.cells - 1)
        self._corners = CORNERS + cell

    @property
    def point(self) -> Point:
        """The point, raised to the level above it if a thin roof is meshed there.

        Otherwise the channel would start inside the room below.
        """
        x, y, _ = self._point
        below, above = self._conducts[*(self._corners - self._origin).T].reshape(4, 2).T
        is_under = above & ~below & (self._weights(self._point)[::2] > NEGLIGIBLE)
        return (x, y, float(self._grid.z.nodes[self._corners[1, 2]])) if is_under.any() else self._point

    def feed(self, current: Waveform) -> list[Excitation]:
        """A current that leaves the point, led to each of those nodes from the nearest that conducts."""
        grid, conducting, groups = self._grid, np.argwhere(self._conducts) + self._origin, []
        for corner, weight in zip(self._corners, self._weights(self.point), strict=True):
            if weight <= NEGLIGIBLE or self._conducts[*(corner - self._origin)]:
                continue
            # Of nodes that are equally near, the first is the lowest.
            nearest = conducting[np.lexsort((conducting[:, 2], ((conducting - corner) ** 2).sum(axis=1)))[0]]
            link = Leg(self._position(nearest), self._position(corner), current)
            points = link.points(cell_crossings(link, grid, link.length))
            entries = edge_densities(grid, points[:-1], points[1:])
            entries["amplitude"] *= weight
            entries["wave"] = 0
            groups.append(entries)
        return [(np.concatenate(groups), RunningMeans(current, (0.0,), grid.dt), 1)] if groups else []

    def _position(self, node: np.ndarray) -> Point:
        x, y, z = (float(axis.nodes[n]) for axis, n in zip(self._grid.axes, node, strict=True))
        return x, y, z

    def _weights(self, point: Point) -> np.ndarray:
        low, high = np.array([self._position(self._corners[n]) for n in (0, -1)])
        place = ((point - low) / (high - low)).clip(0, 1)
        return np.where(self._corners > self._corners[0], place, 1 - place).prod(axis=1)


def on_reinforced_roof(scene: Scene, x: ArrayLike, y: ArrayLike, z: ArrayLike) -> np.ndarray:
    """Whether points in m are on the roof of a building with a steel mesh."""
    solids, found = scene.solids.take(scene.solids.reinforcement > 0), np.zeros(np.shape(x), bool)
    for outline, top in zip(solids.outline, solids.top, strict=True):
        if (is_level := np.abs(z - top) < TOUCHING).any():
            found |= is_level & shapely.intersects_xy(outline, x, y)
    return found


def steel_nodes(scene: Scene, grid: Grid, region: Region) -> np.ndarray:
    """Over (i, j, k), the nodes of steel meshes."""
    nodes = np.zeros((*region.shape, len(grid.z.nodes)), bool)
    starts, axis, _ = reinforcement_edges(scene, grid, region.grown(1))
    ends = np.r_[starts, starts + STEPS[axis]]
    nodes[*(ends[region.holds(*ends.T[:2])] - (region.i0, region.j0, 0)).T] = True
    return nodes


def conducting_nodes(scene: Scene, grid: Grid, region: Region) -> np.ndarray:
    """Over (i, j, k), the nodes that are in the ground, or in a building that carries current."""
    x, y = grid.x.nodes[region.i0 : region.i1], grid.y.nodes[region.j0 : region.j1]
    near = shapely.box(x[0], y[0], x[-1], y[-1]).buffer(max(np.ptp(x), np.ptp(y)))
    solids = scene.solids.take(shapely.intersects(scene.solids.outline, near))
    solids = solids._replace(
        material=solids.material * (solids.top_follows | _carries_current(scene, solids))
    )
    cuts = CutCells(replace(scene, solids=solids), grid).in_region(region)
    nodes = cuts.material[cuts.profile] > 0
    # A wall thinner than a cell holds no node, but has edges that conduct.
    for axis in range(3):
        edges = np.moveaxis(cuts.open_length[cuts.profile, axis] == 0, axis, 0)[:-1]
        along = np.moveaxis(nodes, axis, 0)
        along[:-1] |= edges
        along[1:] |= edges
    nodes[..., 0] = True  # the conductor that closes the grid
    return nodes
