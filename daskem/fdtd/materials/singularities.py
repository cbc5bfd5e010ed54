"""The singularity correction: gives the grid the true static field of each salient edge of a conductor.

Round an edge whose faces lie at the angles ±β from its outward bisector, the potential is led by

    S = r^ν cos(νθ),    ν = π / 2β

so E is infinite at the edge. Plain differences miss this, and a building then acts too large or too small by
a part of a cell that depends on where the edge lies in its cell. So at each node near the edge, the
permittivity of the grid edges that lead to lower S is scaled until the flux of S out of the node equals the
flux into it. S then solves the grid's equations there. No constant is fitted. Where eps_r falls under 1,
`cell_stability` raises mu_r as far as the CFL limit needs.
"""

import numpy as np

from daskem.fdtd.geometry.edge_runs import EdgeRuns
from daskem.fdtd.geometry.salient_edges import Wedges, salient_edges
from daskem.fdtd.geometry.scene import Scene
from daskem.fdtd.grid.places import STEPS, cell_sizes
from daskem.fdtd.grid.yee import Grid, Region
from daskem.fdtd.materials.averaging import NO_GAP, averaged_quantities

SWEEPS = 3
"""A node's inflow depends on the factors of the nodes above it, of which there are this many in a row."""
LEAST_FACTOR, GREATEST_FACTOR, FACTOR_STEP = 0.5, 4, 1 / 128
"""Factors are kept within bounds, and rounded so that like columns share a profile."""
LEAST_SHARE = 0.05
"""An edge that carries less than this share of a node's flux is left alone."""
WAYS = np.r_[STEPS, -STEPS]
"""From a node to its six neighbours, in the order of `wedge_fluxes`."""


def edge_factors(scene: Scene, grid: Grid, region: Region) -> EdgeRuns:
    """The factors on eps_r from all the salient edges near a region. Each is worked out whole."""
    wedges = salient_edges(scene, grid)
    low, high = _bounds(wedges, grid)
    is_near = (low[:, :2] < np.add(region[1::2], 2)) & (high[:, :2] > np.add(region[::2], -2))
    wedges = wedges.take(is_near[:, 0] & is_near[:, 1])
    if not len(wedges.material):
        return EdgeRuns.joined([])
    nodes, flux = _fluxes(wedges, grid)
    is_down, factor = _balanced(nodes, flux, grid)

    # A poor conductor screens the field only in part.
    line, _ = averaged_quantities(scene.materials, grid.dt)
    screening = np.where(np.isinf(scene.materials.sigma), 1, line.loss * line.inverse_total)[wedges.material]
    factor = 1 + np.rint((factor - 1) * screening[nodes[:, 0]] / FACTOR_STEP) * FACTOR_STEP

    way, item = np.nonzero(is_down & (factor != 1))
    wedge, node = nodes[item, 0], nodes[item, 1:] + np.minimum(WAYS, 0)[way]
    return _beside(wedges, wedge, EdgeRuns(node, way % 3, np.ones_like(way), factor[item]), grid)


def _bounds(wedges: Wedges, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """The range of nodes, over (wedge, 3), within two of each wedge and clear of the grid's ends."""
    ends = np.minimum(wedges.start, wedges.end), np.maximum(wedges.start, wedges.end)
    low, high = (
        np.column_stack(
            [
                (np.searchsorted(axis.nodes, at) + margin).clip(axis.inner.start + 1, axis.inner.stop)
                for axis, at in zip(grid.axes, points.T, strict=True)
            ]
        )
        for points, margin in zip(ends, (-2, 2), strict=True)
    )
    return low, high


def _fluxes(wedges: Wedges, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """The nodes round each wedge as sorted (wedge, i, j, k), and the flux of S out of them over (way, node).

    One level stands for an upright wedge.
    """
    from daskem.fdtd.materials.wedge_fluxes import edge_fluxes, nodes_near  # Most plans do without numba.

    (low, high), along = _bounds(wedges, grid), wedges.along
    high[:, 2] = np.where(along[:, 2] > 0, low[:, 2] + 1, high[:, 2])
    frames = np.stack([wedges.start, along, wedges.outwards, np.cross(along, wedges.outwards)], axis=1)
    lines = np.array([axis.nodes.take(np.arange(max(grid.shape) + 1), mode="clip") for axis in grid.axes])
    nodes = np.empty((nodes_near(frames, low, high, lines, np.empty((0, 4), np.intp)), 4), np.intp)
    nodes_near(frames, low, high, lines, nodes)
    flux = np.zeros((len(WAYS), len(nodes)))
    edge_fluxes(frames, wedges.half_angle, nodes, lines, flux)
    return nodes, flux


def _balanced(nodes: np.ndarray, flux: np.ndarray, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """Which edges lead to lower S, over (way, node), and each node's factor on those."""
    is_down = flux > LEAST_SHARE * np.abs(flux).sum(axis=0) / 2
    outflow, inflow = (flux * is_down).sum(axis=0), -(flux * ~is_down).sum(axis=0)

    # An edge that comes from another node of the same wedge has that node's factor.
    strides = np.cumprod([1, *np.add(grid.shape[::-1], 1)])[::-1]
    keys, (way, node) = nodes @ strides, np.nonzero(flux < 0)
    wanted = keys[node] + (WAYS @ strides[1:])[way]
    source = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
    linked, factor = -flux[way, node] * (keys[source] == wanted), np.ones(len(keys))
    for _ in range(SWEEPS):
        arriving = inflow + np.bincount(node, linked * (factor - 1)[source], len(keys))
        factor = np.divide(arriving, outflow, out=np.ones(len(keys)), where=outflow > 0)
        factor = factor.clip(LEAST_FACTOR, GREATEST_FACTOR)
    return is_down, factor


def _beside(wedges: Wedges, wedge: np.ndarray, edges: EdgeRuns, grid: Grid) -> EdgeRuns:
    """The edges whose middles lie abreast of their wedges. Those of an upright one run up its height."""
    along, slack = wedges.along, NO_GAP * cell_sizes(grid, wedges.start).min(axis=1)
    abreast = np.zeros(len(wedge))
    for n, axis in enumerate(grid.axes[:2]):
        middle = axis.nodes[edges.node[:, n]] + axis.sizes[edges.node[:, n]] / 2 * (edges.axis == n)
        abreast += (middle - wedges.start[wedge, n]) * along[wedge, n]
    length = np.vecdot(wedges.end - wedges.start, along)
    is_beside = (-slack[wedge] < abreast) & (abreast < (length + slack)[wedge])
    first, stop = np.searchsorted(grid.z.nodes, [wedges.start[:, 2] + slack, wedges.end[:, 2] + slack])
    upright = np.flatnonzero(along[wedge, 2] > 0)
    edges.node[upright, 2], edges.levels[upright] = first[wedge[upright]], (stop - first)[wedge[upright]]
    kept = np.flatnonzero(is_beside & (edges.levels > 0))
    return EdgeRuns(*(part[kept] for part in edges))
