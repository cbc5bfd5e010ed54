"""Gives wires their radius, by scaling the medium in a sleeve round their edges.

A row of perfectly conducting edges acts as a wire of radius a0, about a fifth of a cell. The field between a0
and the true radius is put back as an *excess*: edges that leave the wire have their permittivity and
conductivity divided by 1 + excess, and faces their permeability multiplied by it, as Noda and Yokoyama did.

No face is given less excess than any edge round it. The scaled grid's energies are then sums, with positive
weights, of those of the plain grid with some edges removed. So it is stable at the plain grid's time step,
whatever the radii, bends, junctions and neighbours.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from daskem.mesh.grid import Grid, Region
from daskem.mesh.media import Media
from daskem.mesh.ragged import changes, distinct, expand, fingerprint
from daskem.mesh.scene import Scene
from daskem.mesh.wires.routing import STEPS, node_keys, positions

OWN_RADIUS = np.exp(-np.euler_gamma) / 4
"""a0 over the diagonal of the cells' cross-section."""
LEAST_EXCESS = -0.8

# Factors for one component of E and the H of the same index. Infinite `sigma` makes a perfect conductor, and
# zero opens the edge for a lumped part.
EDIT = np.dtype(
    [("k", np.int32), ("axis", np.int32), ("eps", np.float32), ("sigma", np.float32), ("mu", np.float32)]
)


class WireEdges(NamedTuple):
    node: np.ndarray
    """The lower end, over (edge, 3)."""
    axis: np.ndarray
    radius: np.ndarray
    fill: np.ndarray
    """The wire's true length over that of its staircase."""
    has_part: np.ndarray


@dataclass(frozen=True, eq=False)
class Sleeves:
    """Changes to the media, by column. Columns with the same changes share a pattern."""

    columns: np.ndarray
    """(i, j) over (column, 2), in rising order."""
    pattern: np.ndarray
    spans: np.ndarray
    """Where each pattern starts and stops in `edits`."""
    edits: np.ndarray

    def applied(self, media: Media, region: Region) -> Media:
        """The media of a region with its wires."""
        strip = slice(*np.searchsorted(self.columns[:, 0], region[:2]))
        inside = region.holds(*self.columns[strip].T)
        if not inside.any():
            return media
        place = tuple((self.columns[strip][inside] - region[::2]).T)
        count, pattern = len(media.eps_r), self.pattern[strip][inside]
        first, kind = distinct(pattern * count + media.profile[place])
        profile, copied = media.profile.copy(), np.r_[np.arange(count), media.profile[place][first]]
        profile[place] = count + kind
        wired = Media(
            profile, media.eps_r[copied], media.sigma[copied], media.mu_r[copied], media.delta_eps[copied]
        )

        row, index = expand(*self.spans[pattern[first]].T)
        edits, row = self.edits[index], count + row
        at, is_wire = (row, edits["axis"], edits["k"]), np.isinf(edits["sigma"])
        factor = np.where(is_wire, 0, edits["sigma"])
        wired.eps_r[at] *= edits["eps"]
        wired.mu_r[at] *= edits["mu"]
        wired.sigma[at] = np.where(is_wire, np.inf, np.where(factor > 0, wired.sigma[at], 0) * factor)
        wired.delta_eps[row, :, edits["axis"], edits["k"]] *= factor[:, None]
        return wired


def build_sleeves(wires: WireEdges, scene: Scene, grid: Grid) -> Sleeves:
    """Wires that share an edge count once, as the thickest."""
    order = np.lexsort((-wires.radius, _keys(grid, wires.node, wires.axis)))
    first = order[changes(_keys(grid, wires.node, wires.axis)[order])]
    wires = WireEdges(*(field[first] for field in wires))
    cells = _Neighbourhood(wires, grid)
    logs, excess = _own_excess(wires, grid)
    electric, conductive = _edge_excess(wires, cells, logs, excess, scene)

    magnetic = np.full(len(cells.axis), -np.inf)
    for turn in (1, 2):
        # Wires on opposite sides of a face each add their share; those that meet at a corner share one.
        radial, normal = (wires.axis + turn) % 3, (wires.axis - turn) % 3
        faces = np.r_[cells.find(wires.node, normal), cells.find(wires.node - STEPS[radial], normal)]
        faces, which = np.unique(faces, return_inverse=True)
        sums = np.bincount(which, np.tile(excess[np.arange(len(radial)), radial], 2))
        magnetic[faces] = np.maximum(magnetic[faces], sums)
    magnetic = np.where(np.isinf(magnetic), 0, magnetic.clip(LEAST_EXCESS))

    borders, is_wire = cells.borders(), np.zeros(len(cells.axis), bool)
    is_wire[cells.find(wires.node, wires.axis)] = True
    # Round a thick wire, permittivity makes up for the lower permeability on edges that have no excess yet.
    thick, spare = np.flatnonzero(magnetic < 0), electric == 0
    lowest = np.zeros(len(cells.axis))
    np.minimum.at(lowest, borders[:, thick].ravel(), np.tile(magnetic[thick], 4))
    electric = np.where(spare, lowest, electric)
    electric[cells.find(wires.node, wires.axis)] = np.where(wires.has_part, excess.min(axis=1), LEAST_EXCESS)
    magnetic = np.maximum(magnetic, electric[borders].max(axis=0))

    edits = np.zeros(len(cells.axis), EDIT)
    edits["k"], edits["axis"] = cells.node[:, 2], cells.axis
    edits["eps"], edits["mu"] = np.where(is_wire, 1, 1 / (1 + electric)), 1 + magnetic
    edits["sigma"] = np.where(is_wire, np.inf, 1 / (1 + conductive))
    parts = cells.find(wires.node, wires.axis)[wires.has_part]
    edits["eps"][parts], edits["sigma"][parts] = 1 / (1 + electric[parts]), 0
    kept = (edits["eps"] != 1) | (edits["sigma"] != 1) | (edits["mu"] != 1)
    kept &= ((cells.node >= 0) & (cells.node <= grid.shape)).all(axis=1)
    return _by_column(cells.node[kept, :2], edits[kept])


def _keys(grid: Grid, nodes: np.ndarray, axes: np.ndarray) -> np.ndarray:
    return 3 * node_keys(grid, nodes) + axes


class _Neighbourhood:
    """The indices (node, axis) of all edges and faces near wires. A last, spare one stands for any other."""

    def __init__(self, wires: WireEdges, grid: Grid) -> None:
        self.grid = grid
        nodes = np.r_[wires.node, wires.node + STEPS[wires.axis]]
        for step in STEPS:
            nodes = np.r_[nodes, nodes - step, nodes + step]
            nodes = nodes[np.unique(node_keys(grid, nodes), return_index=True)[1]]
        self.keys = node_keys(grid, nodes)
        self.node = np.r_[nodes.repeat(3, axis=0), [(-1, -1, -1)]]
        self.axis = np.arange(len(self.node)) % 3

    def find(self, nodes: np.ndarray, axes: np.ndarray) -> np.ndarray:
        keys = node_keys(self.grid, np.minimum(nodes, np.add(self.grid.shape, 1)))
        index = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        return np.where(self.keys[index] == keys, 3 * index + axes, len(self.axis) - 1)

    def borders(self) -> np.ndarray:
        """The edges round each face, over (4, face)."""
        one, other = (self.axis + 1) % 3, (self.axis + 2) % 3
        sides = [(0, one), (STEPS[other], one), (0, other), (STEPS[one], other)]
        return np.array([self.find(self.node + move, axes) for move, axes in sides])


def _widths(grid: Grid, nodes: np.ndarray) -> np.ndarray:
    """The size of the cells round nodes, over (node, axis)."""
    widths = [np.r_[line.sizes[0], line.duals[1:-1], line.sizes[-1]] for line in grid.axes]
    return np.stack([along[nodes[:, n]] for n, along in enumerate(widths)], axis=1)


def _own_excess(wires: WireEdges, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """Each wire edge's ln(a0 / radius), and over (edge, axis) the excess of a straight wire's radial edges.

    It adds the same drop in potential to each radial edge, so the field beyond them stays as it was. Along
    the wire it is the lesser of the other two.
    """
    widths, rows = _widths(grid, wires.node), np.arange(len(wires.axis))
    one, other = (wires.axis + 1) % 3, (wires.axis + 2) % 3
    logs = np.log(OWN_RADIUS * np.hypot(widths[rows, one], widths[rows, other]) / wires.radius)
    excess = np.full(widths.shape, np.inf)
    for radial, beside in ((one, other), (other, one)):
        aspect = widths[rows, beside] / widths[rows, radial]
        excess[rows, radial] = logs * aspect / (2 * np.arctan(aspect))
    excess[rows, wires.axis] = excess.min(axis=1)
    return logs, excess


def _edge_excess(
    wires: WireEdges, cells: _Neighbourhood, logs: np.ndarray, excess: np.ndarray, scene: Scene
) -> tuple[np.ndarray, np.ndarray]:
    """The excess of each edge that leaves a wire, for permittivity and for conduction.

    At tips, junctions and steps it is scaled so that a node leaks as much as its true length of wire would.
    Permittivity is never scaled below a straight wire's, since that would add inductance too.
    """
    grid = cells.grid
    ends = np.r_[wires.node, wires.node + STEPS[wires.axis]]
    _, first, end = np.unique(node_keys(grid, ends), return_index=True, return_inverse=True)
    nodes, straight, thinnest = ends[first], np.full((len(first), 3), np.inf), np.full(len(first), np.inf)
    np.minimum.at(straight, end, np.tile(excess, (2, 1)))
    np.minimum.at(thinnest, end, np.tile(logs, 2))

    node, axis, is_behind = np.indices((len(nodes), 3, 2)).reshape(3, -1)
    low = nodes[node] - STEPS[axis] * is_behind[:, None]
    free = ((low >= 0) & (low + STEPS[axis] <= grid.shape)).all(axis=1)
    free &= ~np.isin(_keys(grid, low, axis), _keys(grid, wires.node, wires.axis))
    node, axis, low = node[free], axis[free], low[free]
    own, is_thin = straight[node, axis], thinnest[node] > 0.01

    def surplus(wire_weights: np.ndarray | float, free_weights: np.ndarray | float) -> np.ndarray:
        length, area = grid.edge_sizes(*low.T, axis)
        offered = np.bincount(node, free_weights * area / length / own.clip(1e-3), len(nodes))
        halves = wire_weights * grid.edge_sizes(*wires.node.T, wires.axis)[0] * np.pi / logs.clip(1e-3)
        return np.where(is_thin, (offered / np.bincount(end, np.tile(halves, 2)))[node], 1)

    in_soil = [_soil_share(scene, grid, *edges) + 1e-9 for edges in ((wires.node, wires.axis), (low, axis))]
    scales = np.minimum(surplus(1, 1), 1), surplus(wires.fill * in_soil[0], in_soil[1]).clip(max=100)
    electric, conductive = (
        np.bincount(cells.find(low, axis), own * scale, len(cells.axis)).clip(LEAST_EXCESS)
        for scale in scales
    )
    return electric, conductive


def _soil_share(scene: Scene, grid: Grid, nodes: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """The share of the volume round each edge that lies under the ground."""
    x, y, z = positions(grid, nodes).T
    k, line, is_upright = nodes[:, 2], grid.z, axes == 2
    bottom = np.where(is_upright, z, np.r_[line.nodes[0], line.centres][k])
    height = np.where(is_upright, line.sizes.take(k, mode="clip"), line.duals[k])
    return ((scene.ground_height(x, y) - bottom) / height).clip(0, 1)


def _by_column(columns: np.ndarray, edits: np.ndarray) -> Sleeves:
    starts = np.flatnonzero(changes(*columns.T))
    hashes = fingerprint(*(edits[name].astype(np.float64) for name in EDIT.names or ()))
    first, pattern = distinct(np.add.reduceat(hashes, starts))
    stops = np.r_[starts[1:], len(edits)]
    lengths = (stops - starts)[first]
    spans = np.column_stack([np.cumsum(lengths) - lengths, np.cumsum(lengths)])
    return Sleeves(columns[starts], pattern, spans, edits[expand(starts[first], stops[first])[1]])
