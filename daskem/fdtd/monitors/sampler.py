"""The one sampler of probes, snapshots and peaks: E or H at any point, as weights on the grid's values.

| The point is                                | The reading                                            |
|---------------------------------------------|--------------------------------------------------------|
| Among nodes that are all air, or all solid  | Linear interpolation of each component                 |
| In air, by a surface or a roof's corner     | A least-squares fit to the air's side, `surface_fit`   |
| In a solid, by a surface                    | Linear interpolation of the values in the solid        |
| In a gap between solids that holds no node  | Its own cell's values, with E across the gap's width   |
| Indoors, but outside the wall as meshed     | The nearest values indoors, `room_sides`               |

The plane z = 0 cuts no cell, so `bracket` keeps to the point's side of it and flat ground needs no fit.
A point reads only its own cell's column and the eight round it, and its weights do not depend on the region.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import product
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import shapely

from daskem.fdtd.geometry.cut_cells import CutCells, Cuts
from daskem.fdtd.geometry.solids import ON_A_NODE
from daskem.fdtd.grid.places import CORNERS, STEPS, in_cells
from daskem.fdtd.grid.yee import Region, is_half
from daskem.fdtd.materials.averaging import (
    NO_GAP,
    averaged_quantities,
    classify_conductors,
    least_open_fraction,
)
from daskem.fdtd.monitors.room_sides import RoomSides
from daskem.fdtd.monitors.sampling import bracket, cell_of, has_surfaces, readable_nodes

if TYPE_CHECKING:
    from daskem.fdtd.monitors.surface_equations import Geometry

PATCH = 128
"""Points are sampled in patches of this many columns a side, which bounds the memory of their cut cells."""
FITS_AT_ONCE = 2048
INTERPOLATED, FITTED, IN_GAP, BY_CORNER, BY_OUTER_WALL, IN_SOLID = range(6)
"""The kinds of reading. H is interpolated by a corner. In a solid, the material's index is added."""


class Taps(NamedTuple):
    """A vector field at some points, as a sum of the grid's values times weights."""

    point: np.ndarray
    """The point that each tap belongs to."""
    value: np.ndarray
    """The (i, j, k, component) that it reads."""
    weights: np.ndarray
    """Its weights in the field's x, y and z components."""

    @classmethod
    def joined(cls, parts: Sequence["Taps"]) -> "Taps":
        empty = cls(np.zeros(0, int), np.zeros((0, 4), np.int32), np.zeros((0, 3), np.float32))
        return cls(*map(np.concatenate, zip(empty, *parts, strict=True)))

    def of_points(self, numbers: np.ndarray) -> "Taps":
        """With point n renumbered as ``numbers[n]``."""
        return self._replace(point=numbers[self.point])

    def without_zeros(self) -> "Taps":
        x, y, z = self.weights.T
        kept = np.flatnonzero((x != 0) | (y != 0) | (z != 0))
        return Taps(*(part.take(kept, axis=0) for part in self))


def patches(cells: np.ndarray) -> Iterator[np.ndarray]:
    """The indices of the items in each patch, given their cells over (item, axis)."""
    patch = np.unique(cells // PATCH, axis=0, return_inverse=True)[1]
    order = np.argsort(patch, kind="stable")
    return (part for part in np.split(order, np.flatnonzero(np.diff(patch[order])) + 1) if len(part))


class Sampler:
    """Samples points over the cells i and j. Points are in m over (point, axis), with absolute z."""

    def __init__(self, cut_cells: CutCells, i: np.ndarray, j: np.ndarray) -> None:
        self.cut_cells, self.scene, self.grid = cut_cells, cut_cells.scene, cut_cells.grid
        self.region = Region(i.min() - 1, i.max() + 3, j.min() - 1, j.max() + 3).overlap(self.grid.columns)
        self._origin = np.array([self.region.i0, self.region.j0, 0])
        self._rooms = RoomSides(cut_cells, self._is_solid)

    def readings(self, points: np.ndarray) -> np.ndarray:
        """The kind of reading that each point needs."""
        kinds = np.full(len(points), INTERPOLATED)
        if not has_surfaces(self.scene):
            return kinds
        cells, (has_air, has_solid) = self._cells_of(points), self._round_about(points)
        kinds[has_air & has_solid] = FITTED
        if len(self.scene.buildings.top):
            # Imported here, so that a plan does not wait for numba.
            from daskem.fdtd.monitors.nearest_edges import is_by_a_corner

            free = np.flatnonzero(has_air & ~has_solid)
            kinds[free[is_by_a_corner(self.scene, self.grid, points[free], cells[free])]] = BY_CORNER
        kinds[np.flatnonzero(has_solid)[self._is_between_solids(points[has_solid], cells[has_solid])]] = (
            IN_GAP
        )
        near = np.flatnonzero(kinds != INTERPOLATED)
        kinds[near[self._rooms.is_outside_meshed_wall(points[near], cells[near])]] = BY_OUTER_WALL
        material = self._material_at(points[near])
        kinds[near[material > 0]] = IN_SOLID + material[material > 0]
        return kinds

    def taps(self, points: np.ndarray, is_magnetic: bool, kinds: np.ndarray | None = None) -> Taps:
        """The taps of E or of H, at points whose `readings` may be known."""
        kinds = self.readings(points) if kinds is None else kinds
        kinds = np.where(kinds == BY_CORNER, INTERPOLATED if is_magnetic else FITTED, kinds)
        parts = []
        if len(some := np.flatnonzero(kinds == INTERPOLATED)):
            parts.append(self._interpolated(points[some], is_magnetic).of_points(some))
        if len(some := np.flatnonzero(kinds == IN_GAP)):
            parts.append(self._across_gap(points[some], is_magnetic).of_points(some))
        if len(some := np.flatnonzero(kinds == BY_OUTER_WALL)):
            parts.append(self._from_indoors(points[some], is_magnetic).of_points(some))
        if len(some := np.flatnonzero(kinds > IN_SOLID)):
            parts.append(self._inside(points[some], kinds[some] - IN_SOLID, is_magnetic).of_points(some))
        fitted = np.flatnonzero(kinds == FITTED)
        for start in range(0, len(fitted), FITS_AT_ONCE):
            some = fitted[start : start + FITS_AT_ONCE]
            parts.append(self._fitted(points[some], is_magnetic).of_points(some))
        return Taps.joined([part.without_zeros() for part in parts])

    def _round_about(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Whether the nodes that interpolation would draw on have any in air, and any in a solid."""
        first, last = [], []
        for axis in range(3):
            below, above, _ = bracket(self.grid, axis, axis, points[:, axis])
            first.append(below - self._origin[axis])
            last.append(above + 1 - self._origin[axis])
        in_air, nodes = np.zeros((2, len(points)), int)
        for a, b in np.ndindex(*((last[axis] - first[axis]).max(initial=0) + 1 for axis in (0, 1))):
            profile = self._cuts.profile[np.minimum(first[0] + a, last[0]), np.minimum(first[1] + b, last[1])]
            in_air += self._air_below[profile, last[2] + 1] - self._air_below[profile, first[2]]
            nodes += last[2] + 1 - first[2]
        return (in_air > 0) & (self.grid.z.centres[first[2]] > 0), in_air < nodes

    @cached_property
    def _cuts(self) -> Cuts:
        return self.cut_cells.in_region(self.region)

    @cached_property
    def _air_below(self) -> np.ndarray:
        """The nodes in air under each level, over (profile, k). Bare ground at z = 0 counts as air."""
        in_air, floor = self._cuts.material == 0, np.searchsorted(self.grid.z.centres, 0)
        in_air[:, floor] = self._cuts.air_length[:, 2, floor] > 1 - NO_GAP
        return np.pad(np.cumsum(in_air, axis=1, dtype=np.int32), ((0, 0), (1, 0)))

    @cached_property
    def _geometry(self) -> "Geometry":
        from daskem.fdtd.monitors.surface_equations import Geometry

        grid, materials, (i0, i1, j0, j1) = self.grid, self.scene.materials, self.region
        first, last = np.transpose([readable_nodes(grid, axis) for axis in range(3)])
        x, y = grid.x.nodes[i0:i1], grid.y.nodes[j0:j1]
        return Geometry(
            x,
            y,
            grid.z.nodes,
            np.ascontiguousarray(self._cuts.profile, np.int64),
            np.array([self.scene.ground_height(x[:, None], y), self.cut_cells.surface(x[:, None], y)]),
            np.ascontiguousarray(self._cuts.material, np.int64),
            np.ascontiguousarray(self._cuts.air_length, float),
            1 - averaged_quantities(materials, grid.dt)[0].elastance,
            least_open_fraction(materials, grid, self.scene.soils),
            np.isinf(materials.sigma),
            classify_conductors(materials, grid, self.scene.soils)[1],
            np.array([first, last]) - self._origin,
        )

    def _material_at(self, points: np.ndarray) -> np.ndarray:
        """0 in air and on a surface. The ground's height is rounded, which moves no point through it."""
        x, y, z = points.T
        ground, meshed = self.scene.ground_height(x, y), self.cut_cells.surface(x, y)
        slack = ON_A_NODE * self.grid.z.sizes.min()
        z = np.where(z > ground - slack, np.maximum(z, meshed), np.minimum(z, meshed - 4 * slack))
        moved = np.column_stack([x, y, z])
        material = self.cut_cells.material_at(moved)
        material[material > 0] *= self.cut_cells.in_solid(moved[material > 0])
        return material

    def _interpolated(self, points: np.ndarray, is_magnetic: bool) -> Taps:
        """Trilinear interpolation, in the order (point, component, corner)."""
        value = np.empty((len(points), 3, len(CORNERS), 4), np.int32)
        weights = np.zeros((len(points), 3, len(CORNERS), 3))
        for along in range(3):
            component = value[:, along, :, 3] = along + 3 * is_magnetic
            weights[:, along, :, along] = 1
            for axis, side in enumerate(CORNERS.T):
                below, above, weight = (
                    n[:, None] for n in bracket(self.grid, component, axis, points[:, axis])
                )
                value[:, along, :, axis] = np.where(side, above, below)
                weights[:, along, :, along] *= np.where(side, weight, 1 - weight)
        return Taps(
            np.arange(len(points)).repeat(3 * len(CORNERS)), value.reshape(-1, 4), weights.reshape(-1, 3)
        )

    def _cells_of(self, points: np.ndarray) -> np.ndarray:
        return np.column_stack([cell_of(self.grid, axis, points[:, axis]) for axis in range(3)])

    def _is_solid(self, nodes: np.ndarray) -> np.ndarray:
        """Which nodes, over (node, axis), are in a solid."""
        i, j, k = (nodes - self._origin).T
        return self._cuts.material[self._cuts.profile[i, j], k] > 0

    def _gaps(self, nodes: np.ndarray, axis: int) -> np.ndarray:
        """The fraction in air of the edge from each node, if both its ends are in solids, or else 0."""
        last = np.array([self.region.i1 - 1, self.region.j1 - 1, self.grid.z.cells]) - STEPS[axis]
        inside = nodes.clip(self._origin, last)
        i, j, k = (inside - self._origin).T
        is_spanned = (
            self._is_solid(inside) & self._is_solid(inside + STEPS[axis]) & (inside == nodes).all(axis=1)
        )
        return self._cuts.air_length[self._cuts.profile[i, j], axis, k] * is_spanned

    def _is_between_solids(self, points: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """Which points lie in a cell that a gap crosses, and would be in the gap if they are in air.

        Either the cell has no corner in air, or it holds the mouth of a slot whose sides hide the point.
        Edges also cross the tip of a re-entrant corner or a valley, but in a row, and a slot's fill a plane.
        """
        found, (i, j, k) = np.zeros(len(points), bool), (cells - self._origin).T
        is_solid, has_air = self._cuts.material > 0, self._cuts.air_length > 0
        sideways = is_solid & has_air[:, :2].any(axis=1)
        may_cross = (
            sideways[:, :-1] | sideways[:, 1:] | (is_solid[:, :-1] & has_air[:, 2, :-1] & is_solid[:, 1:])
        )
        some = np.flatnonzero(
            np.any([may_cross[self._cuts.profile[i + a, j + b], k] for a, b in np.ndindex(2, 2)], 0)
        )
        for axis, corner in product(range(3), CORNERS):
            if corner[axis] or not len(crossed := some[self._gaps(cells[some] + corner, axis) > 0]):
                continue
            found[crossed] |= np.all([self._is_solid(cells[crossed] + each) for each in CORNERS], axis=0)
            for unit in np.delete(STEPS, axis, axis=0):
                nodes = cells[crossed] + corner
                crossed = crossed[self._gaps(nodes - unit, axis) + self._gaps(nodes + unit, axis) > 0]
            sides = np.array([points[crossed]] * 2)
            sides[..., axis] = self.grid.axes[axis].nodes[cells[crossed, axis] + [[0], [1]]]
            found[crossed] |= self.cut_cells.in_solid(sides, surface=True).all(axis=0)
        return found

    def _across_gap(self, points: np.ndarray, is_magnetic: bool) -> Taps:
        """Interpolation between the faces of the point's own cell, or its edges that have no end in air.

        An edge that crosses a gap has its voltage across the air, but for the share that the solid admits.
        """
        cells, geometry, parts = self._cells_of(points), self._geometry, []
        fraction, totals = in_cells(self.grid, points) - cells, np.zeros(points.shape)
        for along, corner in product(range(3), CORNERS):
            component, weights = along + 3 * is_magnetic, np.zeros(points.shape)
            spans, nodes = np.array([is_half(component, axis) for axis in range(3)]), cells + corner
            if corner[spans].any():
                continue
            weights[:, along] = np.where(corner, fraction, 1 - fraction)[:, ~spans].prod(axis=1)
            if not is_magnetic:
                weights[:, along] *= self._is_solid(nodes) & self._is_solid(nodes + STEPS[along])
            totals += weights
            if not is_magnetic:
                i, j, k = (nodes - self._origin).T
                air, expelled = (
                    self._gaps(nodes, along),
                    geometry.expelled[geometry.material[geometry.profile[i, j], k]],
                )
                weights[:, along] /= np.where(air > 0, 1 - (1 - air) * expelled, 1)
            value = np.c_[nodes, np.full(len(points), component)].astype(np.int32)
            parts.append(Taps(np.arange(len(points)), value, weights))
        taps = Taps.joined(parts)
        return taps._replace(weights=taps.weights / np.where(totals > 0, totals, 1)[taps.point])

    def _from_indoors(self, points: np.ndarray, is_magnetic: bool) -> Taps:
        parts = []
        for along in range(3):
            component = along + 3 * is_magnetic
            nodes, weights = self._rooms.values_indoors(points, self._cells_of(points), component)
            value = np.insert(nodes.reshape(-1, 3), 3, component, axis=1).astype(np.int32)
            parts.append(Taps(np.indices(weights.shape)[0].ravel(), value, np.outer(weights, STEPS[along])))
        return Taps.joined(parts)

    def _inside(self, points: np.ndarray, material: np.ndarray, is_magnetic: bool) -> Taps:
        """Interpolation between the edges or faces that have no corner in air.

        Where the solid is too thin to hold one, the field round it is taken, less what the solid keeps out.
        """
        taps, materials = self._interpolated(points, is_magnetic), self.scene.materials
        spans = np.array([[is_half(component, axis) for axis in range(3)] for component in range(6)])
        is_inside = np.ones(len(taps.point), bool)
        for corner in CORNERS:
            i, j, k = (taps.value[:, :3] - self._origin + corner * spans[taps.value[:, 3]]).T
            is_inside &= self._cuts.material[self._cuts.profile[i, j], k] > 0
        admitted = ~self._geometry.is_metal if is_magnetic else 1 - self._geometry.expelled
        shape = len(points), 3 * len(CORNERS), 3
        plain, within = taps.weights.reshape(shape), (taps.weights * is_inside[:, None]).reshape(shape)
        total = within.sum(axis=1, keepdims=True)
        weights = np.divide(within, total, out=plain * admitted[material, None, None], where=total > 0)
        weights[np.isinf(materials.sigma[material])] = 0
        return taps._replace(weights=weights.reshape(-1, 3))

    def _fitted(self, points: np.ndarray, is_magnetic: bool) -> Taps:
        from daskem.fdtd.monitors.nearest_edges import WEDGE, nearest_wedges
        from daskem.fdtd.monitors.surface_equations import ZERO, equations
        from daskem.fdtd.monitors.surface_fit import fit_weights

        cells = self._cells_of(points)
        is_raised, points = self._is_on_a_raised_roof(points, cells), points.copy()
        cells[is_raised, 2] += 1
        # Continued under the meshed roof, the field would have a part along it.
        points[is_raised, 2] = self.grid.z.nodes[cells[is_raised, 2]]
        # H has no singular terms, since slow H passes through a building that screens E.
        wedges = np.zeros((len(points), 2), WEDGE)
        if not is_magnetic and len(self.scene.buildings.top):
            wedges = nearest_wedges(self.scene, self.grid, points, cells)
        steps, is_singular = self._rooms.steps_outdoors(points, cells), wedges["order"][:, 0] > 0
        found = equations(self._geometry, points, cells - self._origin, steps, is_singular, is_magnetic)
        value, weights = found.rows["value"], fit_weights(found, wedges, is_magnetic)
        weights[value[:, 3] == ZERO] = 0
        point = np.arange(len(points)).repeat(np.diff(found.first[:, 0]))
        return Taps(point, value + np.array([*self._origin, 0], np.int32), weights)

    def _is_on_a_raised_roof(self, points: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """Which points are on or over a thin roof that is meshed above them, at their cell's top."""
        (i, j, k), cuts, found = (cells - self._origin).T, self._cuts, np.zeros(len(points), bool)
        ceiling = [cuts.material[cuts.profile[i + a, j + b], k + 1] > 0 for a, b in np.ndindex(2, 2)]
        if len(under := np.flatnonzero(np.all(ceiling, axis=0) & (k + 1 < self.grid.z.cells))):
            buildings = self.scene.buildings
            tree = shapely.STRtree(shapely.points(points[under, :2]))
            building, point = tree.query(buildings.outline, "intersects")
            below, above, beyond = (self.grid.z.nodes[k[under] + n] for n in range(3))
            # A roof farther up, such as an overhang's, is not the one that is meshed here.
            top, highest = buildings.top[building], np.full(len(under), -np.inf)
            np.maximum.at(highest, point, np.where(top < beyond[point], top, -np.inf))
            slack = ON_A_NODE * self.grid.z.sizes.min()
            is_open = self.cut_cells.material_at(np.c_[points[under, :2], above + slack]) == 0
            found[under] = is_open & (below < highest) & (highest < points[under, 2] + slack)
        return found
