"""Fine meshes of wires, whose edges are given an inductance in place of a sleeve.

Sleeves a few cells apart would seal a mesh against the magnetic field. An inductance on each edge lets the
true field through. It leaves the capacitance that of thicker wires, which a mesh hardly depends on.
"""

import numpy as np

from daskem.constants import C0, Z0
from daskem.mesh.grid import Grid
from daskem.mesh.wires.routing import STEPS, node_keys
from daskem.mesh.wires.straight import WireEdges, plain_logs

WIDEST_MESH = 16
"""In cells from junction to junction."""
FEWEST_LOOPS = 4
STAIR_INDUCTANCE = 0.67
"""What the steps of a staircase add to ln(a0 / radius), per unit of 1 - fill."""


def mesh_inductances(wires: WireEdges, is_given: np.ndarray, may_be: np.ndarray, grid: Grid) -> np.ndarray:
    """The inductance in H of each edge, and 0 outside fine meshes.

    Short stretches form a mesh if they are `is_given` as one, or if they `may_be` and close more loops than
    a ladder would.
    """
    _, end = np.unique(
        node_keys(grid, np.r_[wires.node, wires.node + STEPS[wires.axis]]), return_inverse=True
    )
    ends, edges = end.reshape(2, -1), np.arange(len(wires.axis))
    is_junction = np.bincount(end) > 2
    logs = plain_logs(wires, grid) - STAIR_INDUCTANCE * (1 - wires.fill)
    is_meshed = np.zeros(len(edges), bool)
    if is_junction.any():
        stretch = _groups(np.where(is_junction[ends], len(is_junction) + edges, ends))
        is_short = np.bincount(stretch, wires.fill) <= WIDEST_MESH
        is_short = may_be & (is_short & (np.bincount(stretch, wires.has_part) == 0))[stretch]
        short = ends[:, is_short]
        net = _groups(short)
        nodes, first = np.unique(short, return_index=True)
        nets = np.tile(net, 2)[first]
        loops = np.bincount(net) - np.bincount(nets) + 1
        is_mesh = (loops >= FEWEST_LOOPS) & (2 * loops > np.bincount(nets, is_junction[nodes]))
        is_meshed[is_short] = is_given[is_short] | is_mesh[net]
    length, _ = grid.edge_sizes(wires.node, wires.axis)
    return is_meshed * logs.clip(0) * length * wires.fill * Z0 / (2 * np.pi * C0)


def _groups(ends: np.ndarray) -> np.ndarray:
    """Numbers the connected groups of edges, given their ends over (2, edge)."""
    from scipy.sparse import coo_array, csgraph

    size = ends.max(initial=0) + 1
    _, group = csgraph.connected_components(coo_array((np.ones(ends.shape[1]), ends), (size, size)), False)
    return np.unique(group[ends[0]], return_inverse=True)[1]
