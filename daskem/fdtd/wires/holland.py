"""Holland's thin-wire model on the wire's true path: its in-cell inductances and admittances.

The grid holds a wire's field only down to about a fifth of a cell. The rest, from there to its surface, is
a transmission line in series with it. Each segment has a current I, and each node a potential φ above the
grid's:

    L dI/dt = Σ_edges w Δ E + φ_tail − φ_head − u        L = μ0 Λ ℓ / (2π)
    (σ + ε d/dt) g φ = Σ I arriving − Σ I leaving         g = 2π ℓ / Λ

ℓ is the length of wire that each stands for, u the voltage across a lumped part, and σ and ε are those round
the wire. An edge of length Δ carries the current w I, with the same weights w, so the model is reciprocal and
conserves charge. For a straight wire of radius a along a row of nodes, Λ = ln(0.2 Δ / a). Everywhere it comes
from `greens_function`, such that an even current or charge has its exact energy. `along_walls` adds the image
in a wall or roof.
"""

from typing import NamedTuple

import numpy as np

from daskem.constants import EPS0, MU0
from daskem.fdtd.geometry.cut_cells import CutCells
from daskem.fdtd.grid.places import CORNERS, STEPS, cell_sizes, in_cells, in_metres, onto_planes
from daskem.fdtd.grid.yee import Grid
from daskem.fdtd.materials.averaging import GOOD
from daskem.fdtd.wires.along_walls import AlongWalls
from daskem.fdtd.wires.clouds import Clouds, beside_walls, path_weights, segment_weights
from daskem.fdtd.wires.contact import (
    into_conductors,
    materials_round,
    onto_reinforcement,
    touched_conductivity,
)
from daskem.fdtd.wires.greens_function import Distributions, Mirror, excess_energy
from daskem.fdtd.wires.lattice import NODE, Weights, node_weights
from daskem.fdtd.wires.stability import Stabilised, stabilised
from daskem.fdtd.wires.subdivision import WireGraph, connected

THICK = 0.04
"""Above this radius, in cells, a wire is spread over its cross-section, which keeps Λ positive."""
LEAST_LOG = 0.1
"""The least Λ. It is reached only where a wire all but touches a conductor, or where a thick one ends."""


class HollandWires(NamedTuple):
    """The model's constants for a `WireGraph`."""

    clouds: Clouds
    """Of the nodes' charges."""
    weights: Weights
    """w of each segment. Edges in the outer faces have no field, and are left out."""
    stabilised: Stabilised
    """L, and the capacitances that keep the time step."""
    medium: np.ndarray
    """Each node's g ε_r in m, its g σ in S, and g Δε in m for each Debye pole, over (node, property)."""


def are_thick(grid: Grid, points: np.ndarray, radius: np.ndarray) -> np.ndarray:
    """Which radii in m are above `THICK`, in the median side of the cell at each point."""
    return radius > THICK * np.median(cell_sizes(grid, points), axis=1)


def holland_wires(
    graph: WireGraph, walls: AlongWalls, struck: np.ndarray, parts: np.ndarray, cut_cells: CutCells
) -> HollandWires:
    """`struck` are the nodes at which channels start, and `parts` counts each segment's lumped parts."""
    grid, embedded = cut_cells.grid, _EmbeddedGraph(graph, walls, struck, cut_cells)
    charge_clouds, current_clouds = beside_walls(graph, walls, embedded.clouds, embedded.touched == 0, struck)
    weights = segment_weights(graph, walls, charge_clouds, current_clouds, grid)
    is_outer = (weights.node == 0) | (weights.node == grid.shape)
    weights = weights.take(~(is_outer & (STEPS[weights.axis] == 0)).any(axis=1))
    inductance, moves = embedded.inductance(), (charge_clouds.outer - embedded.clouds)[:, 0]
    charges = embedded.charges(moves)
    moved = embedded.charge_energy(charges)
    in_place = embedded.charge_energy(embedded.charges(0 * moves)) if moves.any() else moved

    def constants(lost: np.ndarray | float) -> HollandWires:
        medium = embedded.medium(in_place + lost, moved + lost, inductance)
        found = stabilised(inductance, EPS0 * medium[:, 0], graph.ends, weights, parts, grid)
        return HollandWires(charge_clouds, weights, found, medium)

    return constants(embedded.energy_lost_to(constants(0), charges))


class _EmbeddedGraph:
    """A graph among the materials. *Halves* are the segments' halves: those at the tails, then the heads."""

    def __init__(self, graph: WireGraph, walls: AlongWalls, struck: np.ndarray, cut_cells: CutCells) -> None:
        self.graph, self.walls, self.scene, self.grid = graph, walls, cut_cells.scene, cut_cells.grid
        materials, count, segments = self.scene.materials, len(graph.points), graph.segments
        self.spans, self.middles = segments.heads - segments.tails, (segments.tails + segments.heads) / 2
        self.group = connected(graph.ends, count)
        """Which conductor each node belongs to."""
        self.node, self.half_length = graph.ends.ravel(), np.tile(graph.lengths / 2, 2)
        self.halves = np.stack([graph.points[self.node], np.tile(self.middles, (2, 1))], axis=1)
        self.radius = np.zeros(count)
        np.maximum.at(self.radius, self.node, np.tile(graph.radius, 2))

        table = np.c_[materials.eps_r, materials.sigma, materials.delta_eps]
        self.properties = table[materials_round(cut_cells, self.halves.mean(axis=1))].mean(axis=1)
        """ε_r, σ and each Δε round each half."""
        self.touched = touched_conductivity(cut_cells, graph.points)
        np.maximum.at(self.touched, self.node, self.properties[:, 1])
        self.free_clouds = self._clouds(struck)
        self.clouds, self.conducts = self.free_clouds.copy(), self.touched > 0
        moved, is_found = into_conductors(cut_cells, self.clouds[self.conducts].reshape(-1, 3))
        self.clouds[self.conducts] = moved.reshape(-1, *self.clouds.shape[1:])
        self.conducts[self.conducts] = is_found.reshape(-1, self.clouds.shape[1]).all(axis=1)
        on_sheet, is_bonded = onto_reinforcement(cut_cells, graph.points)
        self.clouds[is_bonded] = self.free_clouds[is_bonded] = on_sheet[is_bonded, None]
        self.conducts[is_bonded], self.touched[is_bonded] = True, np.inf
        self.places = onto_planes(in_cells(self.grid, graph.points))
        self.is_shorted = self.conducts & np.isinf(self.touched)
        self.is_shorted |= ((self.places == 0) | (self.places == self.grid.shape)).any(axis=1)
        is_charged = ((self.properties[:, 1] > 0) == self.conducts[self.node]) & ~self.is_shorted[self.node]
        self.charge = self.half_length * is_charged
        """On each half, for 1 C/m. At a conductor's surface only the half inside it counts."""
        self.is_under = (graph.points[:, 2] < 1e-6 * self.grid.air_cell) & (self.scene.relief == 0)

    def _clouds(self, struck: np.ndarray) -> np.ndarray:
        """A thin wire's nodes are points. A thick one's are the corners of a cube as wide as the wire."""
        grid, points = self.grid, self.graph.points
        is_thick = are_thick(grid, points, self.radius)
        # A channel starts at a point, and the wire must take its charge at that same point.
        is_thick[struck] = False
        clouds = points[:, None]
        if is_thick.any():
            low, high = np.array([axis.nodes[[axis.inner.start, axis.inner.stop]] for axis in grid.axes]).T
            room = np.minimum(points - low, high - points).clip(0)
            room[:, 2] = np.minimum(
                room[:, 2], np.abs(points[:, 2] - self.scene.ground_height(*points.T[:2]))
            )
            clouds = clouds + np.minimum(room, (self.radius * is_thick)[:, None])[:, None] * (2 * CORNERS - 1)
        return in_metres(grid, onto_planes(in_cells(grid, clouds)))

    def inductance(self) -> np.ndarray:
        """Each segment's L in H. The other polylines of its conductor count as far as they run its way."""
        graph, grid, walls, lengths = self.graph, self.grid, self.walls, self.graph.lengths
        # The way on into a good conductor, to the grid's nodes there, holds no field.
        is_good = self.touched * grid.dt / EPS0 > GOOD
        clouds = np.where(is_good[:, None, None], self.free_clouds, self.clouds)
        moves = (walls.with_wall + walls.to_outer * walls.is_metal[:, None])[:, None]
        (tails, heads), every = clouds[graph.ends] + moves, np.arange(len(lengths))
        weights = path_weights([(every, tails, heads, np.ones(len(every)))], grid)
        moments = weights._replace(value=weights.value * grid.edge_sizes(weights.node, weights.axis)[0])
        pieces = np.stack(graph.points[graph.ends], axis=1) + moves
        currents = Distributions(self.middles + moves[:, 0], every, pieces, graph.radius, self.spans, moments)
        directions, group = self.spans / lengths[:, None], self.group[graph.ends[0]]

        def share_a_current(one: np.ndarray, other: np.ndarray) -> np.ndarray:
            alike = np.vecdot(directions[one], directions[other]) * (group[one] == group[other])
            return np.where(graph.polyline[one] == graph.polyline[other], 1, alike)

        energy = excess_energy(currents, currents, share_a_current, self._conducting_faces(), grid)
        energy = np.where(
            walls.is_metal, walls.share**2 * energy + walls.of_current * lengths / (2 * np.pi), energy
        )
        return MU0 * np.maximum(energy, LEAST_LOG * lengths / (2 * np.pi))

    def charges(self, moves: np.ndarray) -> Distributions:
        """The nodes' charges, for 1 C/m along every wire, each moved by a vector in m from its true place."""
        order, points = np.argsort(self.node, kind="stable"), self.clouds.shape[1]
        weights = node_weights(self.grid, (self.clouds + moves[:, None]).reshape(-1, 3))
        item, amounts = weights.item // points, np.bincount(self.node, self.charge) / points
        weights = Weights.summed(
            [weights._replace(item=item, value=weights.value * amounts[item])], self.grid
        )
        # A junction's charge is centred on it, as on the grid. Otherwise the rim of a mesh would be a row of
        # dipoles, whose field raised the wires' potential but not that of the space between them.
        moments = self.charge[:, None] * (self.halves.mean(axis=1) - self.halves[:, 0])
        offset = np.column_stack([np.bincount(self.node, each) for each in moments.T])
        offset *= ((np.bincount(self.node) > 2) / np.bincount(self.node, self.charge).clip(1e-30))[:, None]
        halves = (
            self.node,
            self.halves + (moves - offset)[self.node, None],
            np.tile(self.graph.radius, 2),
            self.charge[:, None],
        )
        node, pieces, radius, strength = (each[order] for each in halves)
        return Distributions(self.graph.points + moves, node, pieces, radius, strength, weights)

    def charge_energy(self, charges: Distributions) -> np.ndarray:
        """Each node's excess energy, which is Λ ℓ / (2π)."""
        return excess_energy(charges, charges, self.share_a_charge, self.charge_mirrors(), self.grid)

    def share_a_charge(self, one: np.ndarray, other: np.ndarray) -> np.ndarray:
        """Nodes of one conductor are charged alike if they lie in the same medium."""
        kind = 4 * self.group + 2 * self.conducts + self.is_under
        return kind[one] == kind[other]

    def _conducting_faces(self) -> list[Mirror]:
        """Flat perfect ground, and the outer faces on which a wire ends."""
        scene, shape = self.scene, self.grid.shape
        faces = [(n, node) for n in range(3) for node in (0, shape[n]) if (self.places[:, n] == node).any()]
        if not scene.relief and np.isinf(scene.materials.sigma[scene.strata.material[0]]):
            faces.append((2, int(np.searchsorted(self.grid.z.nodes, 0))))
        return [Mirror(axis, node, -1.0) for axis, node in sorted(set(faces))]

    def charge_mirrors(self) -> list[Mirror]:
        """Flat soil repels the image of a charge in it, and attracts that of one above it."""
        scene, mirrors = self.scene, self._conducting_faces()
        eps_r, sigma = (each[scene.strata.material[0]] for each in scene.materials[:2])
        if scene.relief or np.isinf(sigma):
            return mirrors
        factor = np.where(self.is_under, 1, -1) * (1 if sigma else (eps_r - 1) / (eps_r + 1))
        return [*mirrors, Mirror(2, int(np.searchsorted(self.grid.z.nodes, 0)), factor)]

    def medium(self, in_place: np.ndarray, moved: np.ndarray, inductance: np.ndarray) -> np.ndarray:
        """`HollandWires.medium`, from the `charge_energy` at the nodes' true and outer points."""
        walls, length = self.walls, np.bincount(self.node, self.charge)[self.node]
        energy = np.where(walls.is_near, walls.share**2 * moved[self.graph.ends], in_place[self.graph.ends])
        # A node with no charge of its own, where a wire ends on a conductor, takes its segment's Λ.
        log_ratio = np.tile(2 * np.pi * inductance / (MU0 * self.graph.lengths), 2)
        has_charge = length > 0
        log_ratio[has_charge] = (
            2 * np.pi * energy.ravel() / length.clip(1e-30) + np.tile(walls.of_charge, 2)
        )[has_charge]
        per_half = (2 * np.pi * self.half_length / log_ratio.clip(LEAST_LOG))[:, None] * self.properties
        medium = np.column_stack([np.bincount(self.node, each) for each in per_half.T])
        # A wire that only ends on a conductor meets it in a hemisphere.
        sigma = np.where(medium[:, 1] > 0, medium[:, 1], 2 * np.pi * self.radius * self.touched)
        medium[:, 1] = np.where(self.is_shorted, np.inf, np.where(self.conducts, sigma, 0))
        # Conduction hides this much permittivity, which delays it by only half a step.
        medium[:, 0] = np.maximum(medium[:, 0], medium[:, 1] * self.grid.dt / (2 * EPS0))
        return medium

    def energy_lost_to(self, wires: HollandWires, charges: Distributions) -> np.ndarray:
        """For each node, what the capacitances added to its segments' edges take from the grid's energy.

        A capacitance c across an edge that had the voltage v takes c v² / (1 + c / c₀), where c₀ is the
        grid's own capacitance between the edge's ends: about that of three edges, one along each axis.
        """
        grid, weights, added = self.grid, wires.weights, wires.stabilised.on_edges / EPS0
        _, first, edge = np.unique(weights.keys(grid), return_index=True, return_inverse=True)
        count, node = len(first), self.graph.ends[0, weights.item[first]]
        ends = np.stack([weights.node[first], weights.node[first] + STEPS[weights.axis[first]]], axis=1)
        dipoles = Weights(
            np.arange(count).repeat(2),
            ends.reshape(-1, 3),
            np.full(2 * count, NODE),
            np.tile([1.0, -1], count),
        )
        centres = in_metres(grid, ends.mean(axis=1))
        # With no pieces of wire, their excess is minus the grid's own voltage.
        edges = charges._replace(centres=centres, item=charges.item[:0], weights=dipoles)
        mirrors = [
            mirror._replace(factor=np.broadcast_to(mirror.factor, len(self.group))[node])
            for mirror in self.charge_mirrors()
        ]
        volts = excess_energy(
            edges, charges, lambda one, other: self.share_a_charge(node[one], other), mirrors, grid
        )
        sizes = cell_sizes(grid, centres)
        own = (sizes.prod(axis=1, keepdims=True) / sizes**2).sum(axis=1)
        # Only the field across the wire counts: its charge moves until there is hardly any along it.
        volts, segment = volts[edge], weights.item
        along = np.bincount(segment, weights.value * volts, len(self.spans)) / self.graph.lengths**2
        volts -= along[segment] * self.spans[segment, weights.axis] * sizes[edge, weights.axis]
        screened = 1 + np.bincount(edge, added) / own
        lost = np.bincount(segment, added * volts**2 / screened[edge], len(self.spans))
        in_dielectric = np.tile(lost / 2, 2) / self.properties[:, 0]
        return np.bincount(self.node, in_dielectric) * ~self.conducts
