"""Polylines as a graph of nodes and straight segments, each about a cell long, on their true paths."""

from typing import NamedTuple

import numpy as np

from daskem.constants import C0
from daskem.fdtd.geometry.cut_cells import CutCells
from daskem.fdtd.grid.grading import least_permittivity
from daskem.fdtd.grid.places import cell_sizes, cells_of, in_cells, onto_planes
from daskem.fdtd.grid.yee import Grid
from daskem.fdtd.ragged import expand
from daskem.fdtd.wires.contact import surface_crossings
from daskem.fdtd.wires.junctions import Approaches
from daskem.fdtd.wires.lattice import between, cut_at_planes
from daskem.fdtd.wires.polylines import Segments

STEPS_TO_CROSS = 1.15
"""A wave takes at least this many time steps to cross a segment, unless its ends are fixed closer."""
SAME_NODE = 0.02
"""Places that are closer than this fraction of the shortest segment are one node."""
BEND = np.cos(np.radians(15))
"""A corner that turns by more is a node. Segments cut across gentler ones."""


class WireGraph(NamedTuple):
    """Nodes and the segments between them. Where polylines overlap they share their segments."""

    points: np.ndarray
    """In m, over (node, axis)."""
    ends: np.ndarray
    """The nodes at each segment's tail and head, over (2, segment)."""
    radius: np.ndarray
    """Of each segment, in m."""
    polyline: np.ndarray
    """Of each segment: the thickest that runs along it, and whose direction it has."""

    @property
    def segments(self) -> Segments:
        return Segments(self.points[self.ends[0]], self.points[self.ends[1]], self.polyline)

    @property
    def lengths(self) -> np.ndarray:
        return np.linalg.norm(np.subtract(*self.points[self.ends]), axis=1)


class Routes(NamedTuple):
    """The segments that each polyline runs along, one polyline after another, from its first point."""

    polyline: np.ndarray
    segment: np.ndarray
    sign: np.ndarray
    """+1 where the polyline runs from the segment's tail to its head, and −1 the other way."""


class _Path:
    """Segments end to end. A *station* is a distance in m along them, with a gap after each polyline."""

    def __init__(self, segments: Segments) -> None:
        self.segments, self.lengths = segments, np.linalg.norm(segments.heads - segments.tails, axis=1)
        self.is_last = np.diff(segments.polyline, append=-1) != 0
        spaces = self.lengths + self.is_last * self.lengths.max()
        self.starts = np.cumsum(spaces) - spaces

    def stations(self, segment: np.ndarray, fraction: np.ndarray | float) -> np.ndarray:
        return self.starts[segment] + fraction * self.lengths[segment]

    def segment_at(self, stations: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.starts, stations, "right") - 1

    def points(self, stations: np.ndarray) -> np.ndarray:
        segment = self.segment_at(stations)
        fraction = (stations - self.starts[segment]) / self.lengths[segment]
        return between(self.segments.tails[segment], self.segments.heads[segment], fraction)


def shortest_segment(grid: Grid, points: np.ndarray) -> np.ndarray:
    """In m, at each point. It is less in thin cells of soil, where waves are slow."""
    slowness = np.sqrt(least_permittivity(grid).clip(1))[cells_of(grid, points)[:, 2]]
    return STEPS_TO_CROSS * C0 * grid.dt / slowness


def subdivide(
    drawn: Segments, radii: np.ndarray, near: Approaches, cut_cells: CutCells
) -> tuple[WireGraph, Routes]:
    """The graph of some polylines, given as their straight segments and their radii in m.

    There is a node at each end, junction, bend and surface of a conductor, and at each plane of the CPML.
    Between those the segments are evenly spread, at most a cell long and at least `shortest_segment`.
    """
    grid, path = cut_cells.grid, _Path(drawn)
    links = _links(path, radii, near)
    crossings = path.stations(*surface_crossings(cut_cells, drawn))
    fixed = _without_repeats(path, grid, [*_ends_and_bends(path, grid), links.ravel(), crossings])
    fixed = _without_repeats(path, grid, [fixed, _in_cpml(path, grid)])
    stations = _filled_in(path, grid, fixed)
    points, polyline = path.points(stations), drawn.polyline[path.segment_at(stations)]

    after = np.searchsorted(stations, links).clip(1, len(stations) - 1)
    linked = after - (links - stations[after - 1] < stations[after] - links)
    node, points = _joined(points, radii[polyline], linked, grid)
    is_segment = (np.diff(polyline) == 0) & (np.diff(node) != 0)
    ends, polyline = np.stack([node[:-1], node[1:]])[:, is_segment], polyline[:-1][is_segment]

    keys = ends.min(axis=0) * len(points) + ends.max(axis=0)
    thickest = np.lexsort((-radii[polyline], keys))
    kept = np.sort(thickest[np.unique(keys[thickest], return_index=True)[1]])
    by_key = np.argsort(keys[kept])
    segment = by_key[np.searchsorted(keys[kept], keys, sorter=by_key)]
    used, renumbered = np.unique(ends[:, kept], return_inverse=True)
    graph = WireGraph(points[used], renumbered.reshape(2, -1), radii[polyline[kept]], polyline[kept])
    return graph, Routes(polyline, segment, np.where(ends[0] == ends[0, kept][segment], 1, -1))


def connected(ends: np.ndarray, count: int) -> np.ndarray:
    """Numbers the connected groups of `count` nodes, given pairs of them over (2, pair)."""
    from scipy.sparse import coo_array, csgraph

    return csgraph.connected_components(coo_array((np.ones(ends.shape[1]), ends), (count, count)), False)[1]


def _links(path: _Path, radii: np.ndarray, near: Approaches) -> np.ndarray:
    """The stations at which wires touch, over (2, link)."""
    reach = radii[path.segments.polyline[near.segments]].sum(axis=0)
    pair, candidate = np.nonzero(near.distances <= reach[:, None])
    segment = near.segments[:, pair]
    along = np.linalg.norm(near.points[:, pair, candidate] - path.segments.tails[segment], axis=-1)
    stations = path.starts[segment] + np.minimum(along, path.lengths[segment])
    # Every wire touches itself within a few radii.
    is_itself = np.equal(*path.segments.polyline[segment]) & (np.ptp(stations, axis=0) < 2 * reach[pair])
    return stations[:, ~is_itself]


def _ends_and_bends(path: _Path, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    tails, heads, _ = path.segments
    directions = (heads - tails) / path.lengths[:, None]
    is_bend = ~path.is_last[:-1] & (np.vecdot(directions[:-1], directions[1:]) < BEND)
    # The corners of a finely drawn curve are not resolved.
    is_bend &= np.maximum(path.lengths[:-1], path.lengths[1:]) > shortest_segment(grid, tails[1:]) / 2
    ends = np.r_[path.starts[np.roll(path.is_last, 1)], path.stations(np.flatnonzero(path.is_last), 1.0)]
    return ends, path.starts[1:][is_bend]


def _in_cpml(path: _Path, grid: Grid) -> np.ndarray:
    """The planes of the CPML that an endless wire crosses. Each of its cells is stretched differently."""
    segment, (fraction, _) = cut_at_planes(grid, path.segments.tails, path.segments.heads)
    stations = path.stations(segment, fraction)
    places = onto_planes(in_cells(grid, path.points(stations)))
    is_within = np.zeros(len(stations), bool)
    for n, axis in enumerate(grid.axes[:2]):
        is_across = np.abs(path.segments.heads - path.segments.tails)[segment, n] > 1e-9
        is_within |= is_across & ((places[:, n] <= axis.inner.start) | (places[:, n] >= axis.inner.stop))
    return stations[is_within]


def _without_repeats(path: _Path, grid: Grid, groups: list[np.ndarray]) -> np.ndarray:
    """Stations in rising order. Of those that make one node, that of the earliest group is kept."""
    stations = np.concatenate(groups)
    order = np.argsort(stations, kind="stable")
    rising = stations[order]
    is_new = np.diff(rising, prepend=-np.inf) > SAME_NODE * shortest_segment(grid, path.points(rising))
    is_new[1:] |= np.diff(path.segments.polyline[path.segment_at(rising)]) != 0
    return stations[np.minimum.reduceat(order, np.flatnonzero(is_new))]


def _filled_in(path: _Path, grid: Grid, fixed: np.ndarray) -> np.ndarray:
    """The fixed stations, and between each two of a polyline others at equal counts of cells."""
    segment, fractions = cut_at_planes(grid, path.segments.tails, path.segments.heads)
    bounds = path.stations(segment, fractions)
    middles, lengths = path.points(bounds.mean(axis=0)), bounds[1] - bounds[0]
    directions = np.abs(path.segments.heads - path.segments.tails) / path.lengths[:, None]
    most = lengths / shortest_segment(grid, middles)
    wanted = np.minimum(lengths * (directions[segment] / cell_sizes(grid, middles)).max(axis=1), most)
    along, counts, limits = bounds.T.ravel(), _running(wanted), _running(most)
    start, limit = np.interp(fixed, along, counts), np.interp(fixed, along, limits)
    parts = np.minimum(np.ceil(np.diff(start) - 1e-4), np.floor(np.diff(limit) + 1e-4)).clip(1).astype(int)
    stretch, part = expand(np.ones_like(parts), parts)
    added = np.interp(start[stretch] + np.diff(start)[stretch] * part / parts[stretch], counts, along)
    return np.sort(np.r_[fixed, added])


def _running(amounts: np.ndarray) -> np.ndarray:
    """The running total before and after each amount."""
    return np.r_[0, np.cumsum(amounts)].repeat(2)[1:-1]


def _joined(
    points: np.ndarray, radii: np.ndarray, linked: np.ndarray, grid: Grid
) -> tuple[np.ndarray, np.ndarray]:
    """Each point's node, and the nodes' places. Points that are linked or coincide go to the thickest."""
    from scipy.spatial import KDTree

    tolerance = SAME_NODE / 2 * shortest_segment(grid, points).min()
    coincident = KDTree(points).query_pairs(tolerance, output_type="ndarray").T
    node = connected(np.c_[linked, coincident], len(points))
    order = np.lexsort((-radii, node))
    return node, points[order[np.unique(node[order], return_index=True)[1]]]
