"""A scenario's wires as a network: joined where they touch, and checked against the grid."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from daskem.errors import DaskemError, ScenarioError
from daskem.fdtd.geometry.cut_cells import CutCells
from daskem.fdtd.geometry.scene import Scene
from daskem.fdtd.grid.grading import build_grid
from daskem.fdtd.grid.places import cell_sizes, in_cells
from daskem.fdtd.grid.yee import Grid
from daskem.fdtd.wires.contact import materials_round
from daskem.fdtd.wires.junctions import Approaches, approaches
from daskem.fdtd.wires.lattice import between, cut_at_planes
from daskem.fdtd.wires.polylines import Polyline, Segments, lay_out
from daskem.fdtd.wires.subdivision import subdivide
from daskem.scenario import Scenario
from daskem.scenario.domain import MOST_CELLS_ON_AN_AXIS
from daskem.scenario.messages import place, suggest

if TYPE_CHECKING:
    from scipy.spatial import KDTree

THICKEST = 0.5
"""The greatest radius, in cells."""
REACH = 0.25
"""How far from a wire's surface a point still counts as on it, in cells."""
FLATTEST = 0.6
"""The least distance between wires, as a fraction of the cells' greatest width across them."""
MOST_REPORTED = 20
TRIED_CELLS = (1, 0.8, 0.65, 0.5, 0.35)
"""Cell sizes to try for wires that are too close, as fractions of their distance.

The last always separates them: the diagonal of a cell that is stretched by a half is less than the distance.
"""


class _Clash(NamedTuple):
    """Two polylines that do not touch, but that the grid cannot tell apart."""

    distance: float
    """In m."""
    point: np.ndarray
    """Where `other` comes closest to `one`, in m."""
    one: int
    other: int


def format_point(point: np.ndarray) -> str:
    return "[{:g}, {:g}, {:g}]".format(*point.round(6) + 0)


class Place(NamedTuple):
    """A point of a wire."""

    segment: int
    fraction: float
    """Of the way from the segment's tail to its head."""
    sign: int
    """+1 if the wire runs that way, and −1 if against it."""


class Network:
    """The wires' polylines and their graph. Raises a `ScenarioError` for those that the grid cannot hold.

    `owners` gives each polyline's wire in the scenario. `members` numbers the separate conductors, such as
    the phases and poles of a line, which must either touch or keep a cell apart.
    """

    def __init__(self, scenario: Scenario, scene: Scene, grid: Grid) -> None:
        self.scenario, self.scene, self.grid = scenario, scene, grid
        self.cut_cells = CutCells(scene, grid)
        self.polylines, self.owners = lay_out(scenario, scene)
        self.numbers = {wire.name: number for number, wire in enumerate(scenario.wires)}
        self.radii = np.array([polyline.radius for polyline in self.polylines])
        members: dict[tuple[int, str], int] = {}
        keys = zip(self.owners, (polyline.member for polyline in self.polylines), strict=True)
        self.members = np.array([members.setdefault(key, len(members)) for key in keys])

        drawn = self._drawn(grid)
        if problems := list(self._too_short(drawn.polyline)):
            raise ScenarioError(problems)
        near = approaches(drawn, grid)
        problems = [
            *self._too_thick(drawn, grid),
            *self._too_low(drawn),
            *self._too_fine(drawn),
            *self._on_mur_walls(drawn),
            *self._too_close(self._clashes(drawn, near, grid)),
        ]
        if problems:
            raise ScenarioError(problems)
        self.graph, self.routes = subdivide(drawn, self.radii, near, self.cut_cells)
        if problems := list(self._too_short(self.routes.polyline)):
            raise ScenarioError(problems)
        self.segments = self.graph.segments

    def polylines_of(self, wire: str | None) -> np.ndarray:
        """Which polylines belong to a wire, or all for no name."""
        if wire is None:
            return np.ones(len(self.polylines), bool)
        if wire not in self.numbers:
            raise DaskemError(f'no wire is named "{wire}". {suggest(wire, self.numbers):.300}')
        return self.owners == self.numbers[wire]

    def label(self, polyline: int) -> str:
        where = place(self.scenario, ("wires", int(self.owners[polyline])))
        return f"{where} ({member})" if (member := self.polylines[polyline].member) else where

    @cached_property
    def _search(self) -> tuple["KDTree", float]:
        """The middles of the routes' segments in cells, and how far from one a point may be on it."""
        from scipy.spatial import KDTree

        tails, heads = in_cells(self.grid, np.stack(self.segments.take(self.routes.segment)[:2]))
        return KDTree((tails + heads) / 2), np.linalg.norm(heads - tails, axis=1).max() + 1

    def _nearest(self, point: np.ndarray, polylines: np.ndarray, reach: float) -> np.ndarray:
        """The rows of `routes` of the chosen polylines that are nearest to a point, if any is in reach."""
        (tree, widest), at = self._search, in_cells(self.grid, point)
        rows = np.array(tree.query_ball_point(at, widest, return_sorted=True), int)
        rows = rows[polylines[self.routes.polyline[rows]]]
        segment = self.routes.segment[rows]
        nearest = self.segments.take(segment).nearest(point[None])
        gaps = np.linalg.norm(in_cells(self.grid, nearest) - at, axis=1)
        within = (gaps <= reach) | (np.linalg.norm(nearest - point, axis=1) <= self.graph.radius[segment])
        return rows[within & (gaps <= gaps[within].min(initial=np.inf) + 1e-6)]

    def _place(self, row: int, point: np.ndarray) -> Place:
        tail, head, _ = self.segments.take(segment := self.routes.segment[row])
        fraction = np.dot(point - tail, head - tail) / np.dot(head - tail, head - tail)
        return Place(int(segment), float(fraction.clip(0, 1)), int(self.routes.sign[row]))

    def any_place_at(self, point: np.ndarray, reach: float = REACH) -> Place | None:
        """The place of a point on any wire, if it is within `reach` cells of one."""
        rows = self._nearest(point, self.polylines_of(None), reach)
        return self._place(rows[0], point) if len(rows) else None

    def place_at(self, point: np.ndarray, polylines: np.ndarray) -> Place:
        """The place of a point on one of the chosen polylines. At a surface it is on the outer segment."""
        rows = self._nearest(point, polylines, REACH)
        if not len(rows):
            raise DaskemError(f"{format_point(point)} is on no wire. Move it onto one.")
        polyline = self.routes.polyline[rows]
        if np.ptp(polyline):
            labels = " and ".join(dict.fromkeys(map(self.label, polyline)))
            or_else = ", or name that one with wire" if np.ptp(self.owners[polyline]) else ""
            raise DaskemError(
                f"{format_point(point)} is on a junction of {labels}. Move it along one wire{or_else}."
            )
        middles = np.mean(self.segments.take(self.routes.segment[rows])[:2], axis=0)
        is_embedded = materials_round(self.cut_cells, middles).all(axis=1)
        return self._place(int(rows[np.lexsort((-middles[:, 2].round(9), is_embedded))[0]]), point)

    def _drawn(self, grid: Grid) -> Segments:
        half_size = self.scene.surface.half_size
        return Segments.of([_extended_through_cpml(polyline, grid, half_size) for polyline in self.polylines])

    def _clashes(self, drawn: Segments, near: Approaches, grid: Grid) -> list[_Clash]:
        """One for each two conductors that are within a cell but do not touch, closest first."""
        polylines, distances = drawn.polyline[near.segments], near.distances
        touch = distances.min(axis=1) <= self.radii[polylines].sum(axis=0)
        low, high = np.sort(self.members[polylines], axis=0)
        couples = low * len(self.polylines) + high
        apart = np.flatnonzero((low != high) & ~np.isin(couples, couples[touch]))
        spans = (drawn.heads - drawn.tails)[near.segments[:, apart]]
        clashes = apart[self._cells_apart(grid, near.points[:, apart], spans).min(axis=1) < 1 - 1e-6]
        clashes = clashes[np.argsort(distances[clashes].min(axis=1), kind="stable")]
        clashes = clashes[np.sort(np.unique(couples[clashes], return_index=True)[1])]
        return [
            _Clash(distances[n].min(), near.points[1, n, distances[n].argmin()], *polylines[:, n])
            for n in clashes
        ]

    def _too_close(self, clashes: list[_Clash]) -> Iterator[str]:
        """One message for all clashes, which names the closest and a cell size that cures them all."""
        if not clashes:
            return
        distance, point, one, other = clashes[0]
        count = f", the closest of {len(clashes):,} such pairs" if len(clashes) > 1 else ""
        cell = self._separating_cell(distance)
        remedy = (
            f"Cells of {cell:g} m do: set domain.cell, or add a [[domain.refine]] round these wires. "
            "Or else join them, or move them apart."
            if cell
            else "Smaller cells cannot hold these wires either. Join them, or move them apart."
        )
        yield (
            f"{self.label(other)}: at {format_point(point)} it passes {distance:.3g} m from "
            f"{self.label(one)}{count}, too close for the cells to keep them apart. {remedy}"
        )

    def _separating_cell(self, distance: float) -> float | None:
        """A `domain.cell` in m at which no wires clash or are too thick, found by building its grid."""
        domain = self.scenario.domain
        largest = min(distance, max(self.grid.cell)) * (1 + 1e-9)
        for size in np.multiply(largest, TRIED_CELLS):
            unit = 10 ** (math.floor(math.log10(size)) - 1)
            cell = float(f"{math.floor(size / unit) * unit:.2g}")
            if max(domain.size) / cell > MOST_CELLS_ON_AN_AXIS:
                break
            finer = self.scenario.model_copy(
                update={"domain": domain.model_copy(update={"cell": (cell,) * 3})}
            )
            try:
                grid = build_grid(finer, self.scene)
                drawn = self._drawn(grid)
                is_apart = not self._clashes(drawn, approaches(drawn, grid), grid)
                if is_apart and not any(self._too_thick(drawn, grid)):
                    return cell
            except ScenarioError:  # Past a limit on size, which still smaller cells would pass too.
                break
        return None

    @staticmethod
    def _cells_apart(grid: Grid, points: np.ndarray, spans: np.ndarray) -> np.ndarray:
        """The distance in cells between points of segments, with no cell under `FLATTEST` of the widest."""
        here, there = in_cells(grid, points)
        is_along = (np.abs(spans) > 0.9 * np.linalg.norm(spans, axis=-1, keepdims=True)).any(axis=0)
        widths = cell_sizes(grid, points[:, :, -1].mean(axis=0))
        widest = FLATTEST * np.where(is_along, 0, widths).max(axis=1, initial=0)[:, None]
        return np.minimum(
            np.linalg.norm(here - there, axis=-1), np.linalg.norm(points[0] - points[1], axis=-1) / widest
        )

    def once_each(self, polylines: np.ndarray, is_faulty: np.ndarray) -> np.ndarray:
        """The first faulty item of each wire, given the items' polylines."""
        faulty = np.flatnonzero(is_faulty)
        return faulty[np.unique(self.owners[polylines[faulty]], return_index=True)[1]][:MOST_REPORTED]

    def _too_short(self, kept: np.ndarray) -> Iterator[str]:
        """Conductors that have none of the polylines `kept`."""
        is_lost = ~np.isin(self.members, self.members[kept])
        for polyline in self.once_each(np.arange(len(is_lost)), is_lost):
            where = self.label(polyline)
            yield f"{where}: it is shorter than a cell by far. Lengthen it, or use smaller cells there."

    def _too_thick(self, drawn: Segments, grid: Grid) -> Iterator[str]:
        segment, points, sizes, is_along = _in_each_cell(drawn, grid)
        polylines = drawn.polyline[segment]
        # Flat cells, as in soil, do no harm: a wire may cover any number of levels.
        sizes[:, 2] = np.maximum(sizes[:, 2], sizes[:, :2].min(axis=1))
        cells, radii = np.where(is_along, np.inf, sizes).min(axis=1), self.radii[polylines]
        for n in self.once_each(polylines, radii > THICKEST * cells * (1 + 1e-9)):
            yield (
                f"{self.label(polylines[n])}: the radius of {radii[n]:g} m is more than half the "
                f"cell of {cells[n]:.3g} m at {format_point(points[n])}. "
                "Use larger cells there, or model it as a building."
            )

    def _too_low(self, drawn: Segments) -> Iterator[str]:
        """Wires along terrain that lie within a cell of their image. The model knows only flat ground's."""
        if not self.scene.relief:
            return
        segment, points, sizes, is_along = _in_each_cell(drawn, self.grid)
        heights, polylines = points[:, 2] - self.scene.ground_height(*points.T[:2]), drawn.polyline[segment]
        cells = np.where(is_along, 0, sizes).max(axis=1)
        ends = np.stack(drawn[:2])
        is_clear = (ends[..., 2] - self.scene.ground_height(ends[..., 0], ends[..., 1]) > 1e-6).all(axis=0)
        is_low = is_clear & (np.bincount(segment, (heights <= 0) | (2 * heights >= cells)) == 0)
        spans = np.linalg.norm((drawn.heads - drawn.tails)[:, :2], axis=1) * is_low
        is_long = np.bincount(drawn.polyline, spans)[polylines] > 2 * (sizes * is_along).max(axis=1)
        for n in self.once_each(polylines, is_low[segment] & is_long):
            least = heights[is_low[segment] & (self.owners[polylines] == self.owners[polylines[n]])].min()
            yield (
                f"{self.label(polylines[n])}: {least:.3g} m above the terrain it is too near the ground for "
                f"cells of {cells[n]:.3g} m. Use cells no larger than that height, with [[domain.refine]]."
            )

    def _too_fine(self, drawn: Segments) -> Iterator[str]:
        """Meshes whose conductors would merge."""
        segment, points, sizes, is_along = _in_each_cell(drawn, self.grid)
        polylines = drawn.polyline[segment]
        meshes = np.array([getattr(wire, "mesh", np.inf) for wire in self.scenario.wires])
        meshes, cells = meshes[self.owners[polylines]], (sizes * is_along).max(axis=1)
        for n in self.once_each(polylines, meshes < cells * (1 - 1e-6)):
            yield (
                f"{self.label(polylines[n])}: the mesh of {meshes[n]:g} m is less than the cell of "
                f"{cells[n]:.3g} m at {format_point(points[n])}. Widen it, or use smaller cells there."
            )

    def _on_mur_walls(self, drawn: Segments) -> Iterator[str]:
        boundary, places = self.grid.boundary, in_cells(self.grid, np.r_[drawn.tails, drawn.heads])
        polylines = np.tile(drawn.polyline, 2)
        is_near = (np.c_[places[:, :2], self.grid.shape - places] < 1.5).any(axis=1)
        for n in self.once_each(polylines, is_near & boundary.startswith("mur")):
            yield (
                f'{self.label(polylines[n])}: it comes within two cells of the "{boundary}" wall. '
                "Move it inwards, or use the open boundary."
            )


def _in_each_cell(drawn: Segments, grid: Grid) -> tuple[np.ndarray, ...]:
    """For each piece of wire in a cell: its segment, its middle, the cell's sizes, and the nearest axis.

    On a plane of nodes the size is the mean of those on its two sides. The axis is a mask over the three.
    """
    segment, fractions = cut_at_planes(grid, drawn.tails, drawn.heads)
    tails, heads, _ = drawn.take(segment)
    middles = between(tails, heads, fractions.mean(axis=0))
    sizes = cell_sizes(grid, middles)
    sizes = (sizes + cell_sizes(grid, middles - 1e-4 * sizes)) / 2
    return segment, middles, sizes, np.eye(3, dtype=bool)[np.abs(heads - tails).argmax(axis=1)]


def _extended_through_cpml(polyline: Polyline, grid: Grid, half_size: np.ndarray) -> np.ndarray:
    """A polyline's points. An endless one continues through the CPML that it meets, normal to the side."""
    points = polyline.points
    for _ in range(2 * polyline.endless):
        points = points[::-1]
        ahead = points[-1] - points[np.flatnonzero((points != points[-1]).any(axis=1)).max(initial=0)]
        for axis in np.argsort(-np.abs(ahead), kind="stable")[: np.count_nonzero(ahead)]:
            line, outwards = grid.axes[axis], ahead[axis] > 0
            if axis < 2 and np.isclose(points[-1, axis], half_size[axis] * np.sign(ahead[axis]), rtol=1e-8):
                points = np.r_[points, points[-1:]]
                points[-1, axis] = line.nodes[-1 if outwards else 0]
                break
    return points
