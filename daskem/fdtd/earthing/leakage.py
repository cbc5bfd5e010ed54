"""The potential to remote earth, as a sum over the currents that leak into the soil.

    φ(P) = Σ G(P, n) q(n),        q(n) = Σ ± σ Ã E over the six edges of the node n

q is the conduction current that enters the bare ground at a node, in A, and G is that ground's transfer
resistance at zero frequency, in Ω. q is taken round buried wires, under conducting buildings, in basements
and at the channel's foot. So φ is the scalar potential of the Coulomb gauge, as in circuit models of
earthing. It has no part that is induced along a path, and it does not wait for the current to diffuse to the
domain's boundary.

The channel's charge also draws a displacement current out of the surface. That lowers the whole site's
potential as a return electrode would, which is no part of the earthing, and it tilts the potential across the
site, which is. So the surface's nodes over the wires count with G less its mean over the wires.

The grid's G is not the true one, least of all within a cell of a wire. So each node's q is given back to the
wire's true path, and the exact G of level layers takes the place of the grid's.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import shapely
from scipy import sparse
from scipy.spatial import KDTree

from daskem.fdtd.earthing.lattice import SoilLattice
from daskem.fdtd.earthing.layers import Layers, LineSources
from daskem.fdtd.geometry.scene import Scene
from daskem.fdtd.geometry.voxelize import voxelize
from daskem.fdtd.grid.places import CORNERS, cell_sizes, in_cells
from daskem.fdtd.grid.yee import Grid, Region
from daskem.fdtd.monitors.circuits import terms_of
from daskem.fdtd.monitors.probes import TERM, SeriesMonitor
from daskem.fdtd.ragged import expand
from daskem.fdtd.wires.greens_function import RANGE
from daskem.fdtd.wires.holland import are_thick
from daskem.fdtd.wires.lattice import node_weights
from daskem.fdtd.wires.polylines import Segments, lay_out
from daskem.scenario import Scenario

ON_TERRAIN = 1.5
"""How many cells from a conductor its current may enter terrain, which is a staircase."""
NEAR = 8
"""Within this many cells of a path's ends, wires count with the exact G."""
UNDER_A_CHANNEL = 48
"""Within this many cells of a channel's foot, the current between the air and the surface counts."""
TOUCHING = 1e-6
"""In m."""
ON_A_WIRE = 0.05
"""A point that is this near a buried wire, in m, is taken to be on it."""
STRIP_RADIUS = np.exp(-1) / 2
"""The geometric mean distance of a strip from its own axis, over its width."""


class Leakage:
    """The nodes at which current enters the ground of a scenario, and the sums of E that follow from them."""

    def __init__(self, scenario: Scenario, scene: Scene, grid: Grid) -> None:
        self.scenario, self.scene, self.grid = scenario, scene, grid
        self.lattice, (tops, soils) = SoilLattice(scene, grid), scene.strata
        self.layers = Layers(tuple(tops.tolist()), tuple(scene.materials.sigma[soils].tolist()))
        self.pieces, touching = _buried_pieces(scenario, scene, grid)
        centre, _, radius = self.pieces
        is_thick = are_thick(grid, centre, radius)
        spread = centre[is_thick, None] + radius[is_thick, None, None] * (2 * CORNERS - 1)
        on_wires = self._keys_near(np.r_[centre, spread.reshape(-1, 3)])
        contacts = np.union1d(np.setdiff1d(self._keys_near(touching), on_wires), self._other_contacts())
        on_wires = np.setdiff1d(on_wires, contacts)
        surface = np.setdiff1d(self._surface_over(on_wires), np.r_[on_wires, contacts])
        self.nodes = np.column_stack(np.unravel_index(np.r_[on_wires, contacts, surface], self._shape))
        """Over (node, axis): the `wired` ones, round wires; other contacts; and the last `bare` ones."""
        self.wired, self.bare = len(on_wires), len(surface)

    def potential(self, point: np.ndarray, meshed: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The `TERM` records of the potential at a point in m, which the grid has as a mean over others.

        On a wire, that wire's own potential above the grid's is still to be added.
        """
        if not len(self.nodes):
            return np.zeros(0, TERM)
        ohms = weights @ np.array([self.lattice.resistances(each, self.nodes) for each in meshed])
        ohms[: self.wired] += self._exact_less_meshed(point, np.arange(self.wired))
        if self.bare:
            ohms[-self.bare :] -= self._mean_over_wires
        return self._terms(sparse.csr_array(ohms[None]))

    def subcell(self, ends: np.ndarray) -> np.ndarray:
        """The `TERM` records that correct the grid's voltage along a path between two points in m."""
        if not self.wired:
            return np.zeros(0, TERM)
        near = np.flatnonzero(np.minimum(*map(self._cells_from, ends)) <= NEAR)
        ohms = np.zeros(len(self.nodes))
        ohms[near] = self._exact_less_meshed(ends[1], near) - self._exact_less_meshed(ends[0], near)
        return self._terms(sparse.csr_array(ohms[None]))

    def is_in_soil(self, point: np.ndarray) -> bool:
        """Whether a point in m is on or in level layers, and clear of wires and buildings."""
        if not self._is_in_layers(point):
            return False
        centre, span, radius = self.pieces
        nearest = Segments(centre - span / 2, centre + span / 2, radius).nearest(point)
        return bool((np.linalg.norm(nearest - point, axis=1) > radius + ON_A_WIRE).all())

    def _is_in_layers(self, point: np.ndarray) -> bool:
        solids = self.scene.solids
        if self.scene.relief or point[2] > TOUCHING or not self.wired:
            return False
        return not shapely.intersects_xy(solids.outline[solids.bottom <= 0], *point[:2]).any()

    def _exact_less_meshed(self, point: np.ndarray, wired: np.ndarray) -> np.ndarray:
        """The error of the grid's G at a point in m, in Ω for some of the wired nodes.

        A wire's own potential already corrects that of the nodes close to it.
        """
        if not (len(wired) and self._is_in_layers(point)):
            return np.zeros(len(wired))
        [exact] = self.layers.resistances(point[:1], point[1:2], point[2], self.pieces)
        meshed = self.lattice.resistances(point, self.nodes[wired], layers_alone=True)
        is_left = self.is_in_soil(point) or self._cells_from(point)[wired] > RANGE
        return ((self._shares @ exact)[wired] - meshed) * is_left

    def _cells_from(self, point: np.ndarray) -> np.ndarray:
        """How far each wired node's wire is from a point in m, in the greatest side of the cell there."""
        apart = np.linalg.norm(self._shares @ self.pieces.centre - point, axis=1)
        return apart / cell_sizes(self.grid, point[None]).max()

    def monitor(self) -> SeriesMonitor:
        """The group "leakage": the current from each piece of wire, and into each of the other nodes."""
        contacts, axes = self.nodes[self.wired :], self.grid.axes
        width, length = (axes[n].duals[contacts[:, n]] for n in (0, 1))
        strips = LineSources(
            np.column_stack([line.nodes[index] for line, index in zip(axes, contacts.T, strict=True)]),
            np.outer(width, [1, 0, 0]),
            STRIP_RADIUS * length,
        )
        centre, span, radius = (np.concatenate(pair) for pair in zip(self.pieces, strips, strict=True))
        terms = self._terms(sparse.block_diag([self._shares.T, sparse.eye_array(len(contacts))], "csr"))
        places = dict(
            zip(("x", "y", "z", "dx", "dy", "dz", "radius"), (*centre.T, *span.T, radius), strict=True)
        )
        counts = {"wire": len(self.pieces.radius), "contact": len(contacts) - self.bare, "surface": self.bare}
        names = [f"{kind} {n}" for kind, count in counts.items() for n in range(count)]
        return SeriesMonitor("leakage", names, {"I": "A"}, terms, places)

    @property
    def _shape(self) -> tuple[int, ...]:
        return tuple(len(line.nodes) for line in self.grid.axes)

    def _keys(self, nodes: np.ndarray) -> np.ndarray:
        """The flat indices of those nodes that may be in the soil, and whose six edges can be read."""
        margin = 1 if self.grid.boundary == "open" else -1
        first = [max(line.inner.start - margin, 1) for line in self.grid.axes]
        last = [min(line.inner.stop + margin, line.cells - 1) for line in self.grid.axes[:2]]
        is_kept = ((first <= nodes) & (nodes <= [*last, self.lattice.top])).all(axis=1)
        return np.unique(np.ravel_multi_index(nodes[is_kept].T, self._shape))

    def _keys_near(self, points: np.ndarray) -> np.ndarray:
        """The nodes at which current that leaves a conductor at some points in m enters the grid."""
        places = in_cells(self.grid, points)[:, None]
        nodes = places.astype(int) + np.array(list(np.ndindex(4, 4, 4))) - 1
        reach = ON_TERRAIN if self.scene.relief else 1 - 1e-6
        return self._keys(nodes[(np.abs(nodes - places) < reach).all(axis=2)])

    def _surface_over(self, wired: np.ndarray) -> np.ndarray:
        """The flat indices of level ground's top nodes over and round some others, near a channel."""
        scenario, found = self.scenario, [np.zeros((0, 3), int)]
        if self.scene.relief or not len(wired):
            return np.zeros(0, int)
        plan = np.array(np.unravel_index(wired, self._shape)[:2])
        margin = np.ptp(plan, axis=1).max() // 4
        for channel in (each for each in scenario.channels if not each.is_distant(scenario.domain)):
            foot = in_cells(self.grid, np.array([[*channel.at, 0.0]]))[0, :2].astype(int)
            low = np.maximum(plan.min(axis=1) - margin, foot - UNDER_A_CHANNEL)
            high = np.minimum(plan.max(axis=1) + margin, foot + UNDER_A_CHANNEL)
            nodes = np.meshgrid(*map(np.arange, low, high + 1), self.lattice.top)
            found.append(np.stack(nodes, axis=-1).reshape(-1, 3))
        return self._keys(np.concatenate(found))

    @cached_property
    def _mean_over_wires(self) -> np.ndarray:
        """In Ω, for each bare node."""
        i, j, _ = self.nodes[-self.bare :].T
        return self.layers.mean_resistances(self.grid.x.nodes[i], self.grid.y.nodes[j], self.pieces)

    def _other_contacts(self) -> np.ndarray:
        """The flat indices of the nodes under conducting buildings, in basements, and at a channel's foot."""
        scene, grid = self.scene, self.grid
        buildings, plan = scene.buildings, [np.zeros((0, 2))]
        conducts = (scene.materials.sigma[buildings.material] > 0) | (buildings.reinforcement > 0)
        # A basement, or a level floor at its uphill side, diverts the soil's current even if it insulates.
        is_sunk = ~buildings.bottom_follows & (buildings.bottom < scene.relief)
        stands = is_sunk | conducts & (buildings.bottom <= scene.relief)
        for outline in buildings.outline[stands]:
            west, south, east, north = outline.bounds
            x, y = grid.x.nodes, grid.y.nodes
            x, y = np.meshgrid(x[(west < x) & (x < east)], y[(south < y) & (y < north)])
            rim = shapely.segmentize(outline, min(grid.x.sizes.min(), grid.y.sizes.min()) / 2)
            plan += [
                np.stack([x, y], axis=-1)[shapely.intersects_xy(outline, x, y)],
                shapely.get_coordinates(rim),
            ]
        for channel in self.scenario.channels:
            if channel.is_distant(self.scenario.domain) or not channel.touches_down:
                continue
            if not channel.strikes:
                plan.append(np.array([channel.at]))
            elif channel.strikes in buildings.name:
                plan.append(np.array([scene.building(channel.strikes).centre]))
        x, y = np.concatenate(plan).T
        points = np.column_stack([x, y, scene.ground_height(x, y)])
        sunk = np.flatnonzero(is_sunk)
        point, solid = shapely.STRtree(buildings.outline[sunk]).query(
            shapely.points(x, y), "dwithin", TOUCHING
        )
        lowest, highest = np.searchsorted(grid.z.nodes, [buildings.bottom[sunk[solid]], points[point, 2]])
        pair, k = expand(lowest, np.where(lowest <= highest, highest + 1, 0))
        below = np.c_[points[point[pair], :2], grid.z.nodes[k]]
        return self._keys_near(np.r_[points, below, below - np.outer(grid.z.sizes[k - 1], [0, 0, 1])])

    @cached_property
    def _shares(self) -> sparse.csr_array:
        """The share of each wired node's current that comes from each piece, over (node, piece).

        It goes as the piece's length, its soil's σ and the node's trilinear weight there. A node that has no
        weight anywhere takes the shares of the nearest that has.
        """
        (centre, span, _), wired = self.pieces, self.nodes[: self.wired]
        if not self.wired:
            return sparse.csr_array((0, len(centre)))
        weights = node_weights(self.grid, centre)
        piece, nodes, _, weight = weights.take(weights.value > 1e-6)
        amounts = weight * (np.linalg.norm(span, axis=1) * self.layers.sigma_at(centre[:, 2]))[piece]
        touched, row = np.unique(nodes, axis=0, return_inverse=True)
        shares = sparse.csr_array((amounts / np.bincount(row, amounts)[row], (row, piece)))
        return shares[KDTree(touched).query(wired)[1]]

    @cached_property
    def _outflow(self) -> tuple[np.ndarray, sparse.csr_array]:
        """The edges round the nodes, as (i, j, k, axis), and ± σ Ã in S m over (node, edge)."""
        grid, axis = self.grid, np.tile(np.arange(3), 2)
        starts = self.nodes[:, None] - np.eye(6, 3, -3, dtype=int)
        keys = 3 * np.ravel_multi_index(tuple(np.moveaxis(starts, -1, 0)), self._shape) + axis
        keys, column = np.unique(keys.ravel(), return_inverse=True)
        i, j, k, axis = np.unravel_index(keys, (*self._shape, 3))
        region = Region(i.min(), i.max() + 1, j.min(), j.max() + 1)
        media = voxelize(self.lattice.scene, grid, region)
        sigma = media.sigma[media.profile[i - region.i0, j - region.j0], axis, k]
        weight = np.where(np.isinf(sigma), 0, sigma)
        for n, (line, at) in enumerate(zip(grid.axes, (i, j, k), strict=True)):
            stretch = line.low.stretch(line.inner.start - at) * line.high.stretch(at - line.inner.stop)
            weight *= np.where(axis == n, 1, line.duals[at] * stretch)
        row, sign = np.arange(len(column)) // 6, np.tile(np.repeat([1, -1], 3), len(self.nodes))
        return np.column_stack([i, j, k, axis]), sparse.csr_array((sign * weight[column], (row, column)))

    def _terms(self, weights: sparse.csr_array) -> np.ndarray:
        """`TERM` records for sums of the nodes' currents, with weights over (series, node)."""
        if not len(self.nodes):
            return np.zeros(0, TERM)
        edges, outflow = self._outflow
        product = (weights @ outflow).tocoo()
        edges = edges[product.col]
        terms = terms_of(edges[:, :3], edges[:, 3], edges[:, :3], product.data)
        terms["series"] = product.row
        return terms[terms["weight"] != 0]


def _buried_pieces(scenario: Scenario, scene: Scene, grid: Grid) -> tuple[LineSources, np.ndarray]:
    """The wires on or in the ground, in pieces of at most half a cell, and their corners there."""
    polylines, _ = lay_out(scenario, scene)
    segments = Segments.of([polyline.points for polyline in polylines])

    def is_buried(points: np.ndarray) -> np.ndarray:
        return points[:, 2] <= scene.ground_height(points[:, 0], points[:, 1]) + TOUCHING

    def cut(tail: np.ndarray, span: np.ndarray) -> Iterator[np.ndarray]:
        for line, start, move in zip(grid.axes, tail, span, strict=True):
            if abs(move) > TOUCHING:
                yield (np.r_[line.nodes, line.centres] - start) / move
        if abs(span[2]) > TOUCHING:
            yield (-scene.strata.depth - tail[2]) / span[2]

    found = [LineSources(np.zeros((0, 3)), np.zeros((0, 3)), np.zeros(0))]
    for tail, head, polyline in zip(
        *segments.take(is_buried(segments.tails) | is_buried(segments.heads)), strict=True
    ):
        ends = np.unique(np.concatenate([[0, 1], *cut(tail, head - tail)]).clip(0, 1).round(9))
        centre, span = (
            tail + np.outer(ends[1:] + ends[:-1], head - tail) / 2,
            np.outer(np.diff(ends), head - tail),
        )
        pieces = LineSources(centre, span, np.full(len(span), polylines[polyline].radius))
        found.append(pieces.take(is_buried(centre) & (np.linalg.norm(span, axis=1) > 10 * TOUCHING)))
    corners = np.r_[segments.tails, segments.heads]
    return LineSources(*map(np.concatenate, zip(*found, strict=True))), corners[is_buried(corners)]
