"""From a graph of wires to the unknowns that are stepped."""

import numpy as np

from daskem.constants import EPS0, MU0
from daskem.fdtd.geometry.cut_cells import CutCells
from daskem.fdtd.grid.places import in_cells, onto_planes
from daskem.fdtd.grid.yee import WIRE_CURRENT, WIRE_VOLTAGE, Grid
from daskem.fdtd.materials.coefficients import electric_rows, pole_rates
from daskem.fdtd.materials.media import Media
from daskem.fdtd.wires.holland import HollandWires
from daskem.fdtd.wires.subdivision import WireGraph
from daskem.fdtd.wires.thin_wires import COUPLING, UNKNOWN, ThinWires


def assemble(graph: WireGraph, wires: HollandWires, parts: np.ndarray, cut_cells: CutCells) -> ThinWires:
    """`parts` gives the segment of each lumped part. Their voltages are numbered after the nodes'."""
    grid, weights, count = cut_cells.grid, wires.weights, len(graph.radius)
    places = onto_planes(in_cells(grid, graph.points))
    nodes = _unknowns(places.astype(int), WIRE_VOLTAGE)
    _set_cpml(nodes, places, False, grid)

    corner = places[graph.ends].min(axis=0).astype(int)
    np.minimum.at(corner, weights.item, weights.node)
    currents = _unknowns(corner, WIRE_CURRENT)
    currents["k"], currents["cb"] = np.arange(count), MU0 / wires.stabilised.inductance
    _set_cpml(currents, places[graph.ends].mean(axis=0), True, grid)

    own = np.r_[nodes, _unknowns(corner[parts], WIRE_VOLTAGE)]
    medium = np.pad(wires.medium, ((0, len(parts)), (0, 0)))
    medium[len(nodes) :, 0] = wires.stabilised.stray[parts] / EPS0
    rows = _update_coefficients(medium, cut_cells)
    own["k"], own["cb"], own["decay"] = np.arange(len(own)), rows[:, 0], rows[:, 1]

    _, first, edge = np.unique(weights.keys(grid), return_index=True, return_inverse=True)
    edges = _unknowns(weights.node[first], weights.axis[first])
    length, area = grid.edge_sizes(weights.node[first], weights.axis[first])
    edges["volume"] = length * area
    edges["added"] = np.bincount(edge, wires.stabilised.on_edges) * length / (EPS0 * area)

    groups = [
        (np.arange(count), graph.ends[0], 1, True),
        (np.arange(count), graph.ends[1], -1, True),
        (parts, len(nodes) + np.arange(len(parts)), -1, False),
        (weights.item, len(own) + edge, weights.value * length[edge], False),
    ]
    couplings = np.concatenate([np.rec.fromarrays(np.broadcast_arrays(*each), COUPLING) for each in groups])
    poles = rows[:, 2:] if rows[:, 2:].any() else rows[:, :0]
    return ThinWires(currents, np.r_[own, edges], poles, np.array(couplings, COUPLING), grid.columns.size)


def _unknowns(nodes: np.ndarray, component: np.ndarray | int) -> np.ndarray:
    unknowns = np.zeros(len(nodes), UNKNOWN)
    unknowns["i"], unknowns["j"], unknowns["k"] = nodes.T
    unknowns["component"], unknowns["volume"] = component, 1
    return unknowns


def _update_coefficients(medium: np.ndarray, cut_cells: CutCells) -> np.ndarray:
    """Cb, Ca − 1 and each pole's w, over (voltage, coefficient). A node is stepped as an edge is."""
    dt, on_an_edge = cut_cells.grid.dt, medium[..., None, None]
    eps_r, sigma, delta_eps = on_an_edge[:, 0], on_an_edge[:, 1], on_an_edge[:, 2:]
    media = Media(np.zeros(0, int), eps_r, sigma, np.ones_like(eps_r), delta_eps)
    with np.errstate(invalid="ignore"):
        return electric_rows(media, pole_rates(cut_cells.scene.pole_times, dt), dt)[..., 0]


def _set_cpml(unknowns: np.ndarray, places: np.ndarray, half: bool, grid: Grid) -> None:
    """Set a and b for nodes, or with `half` for segments, at places in cells over (unknown, axis)."""
    for axis, at in zip(grid.axes[:2], places.T, strict=False):
        a, b = (each.take(at.astype(int), mode="clip") for each in axis.cpml_coefficients(half, grid.dt))
        inside = (at < axis.inner.start) | (at > axis.inner.stop)
        unknowns["a"][inside], unknowns["b"][inside] = a[inside], b[inside]
