"""Turns a scene into the materials at each field component of some columns.

The map is cut into pieces that each have one stack of materials, and every mean is a weighted sum of stacks.
Only columns that differ, and levels that differ, are worked out. A column's sums run in an order that is
fixed by its own surroundings, so its bits do not depend on the region asked for.
"""

from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import shapely

from daskem.mesh.averaging import Line, edge_medium, line_and_volume
from daskem.mesh.grid import Axis, Grid, Region
from daskem.mesh.media import Media
from daskem.mesh.meshing import least_permittivity
from daskem.mesh.pieces import Segments, Spans, cut
from daskem.mesh.ragged import distinct, expand, fingerprint, offsets
from daskem.mesh.scene import Scene
from daskem.mesh.solids import ON_A_NODE, Solids, shifts_to_nodes
from daskem.mesh.stacks import GRAIN, Stacks, paint

if TYPE_CHECKING:
    from scipy.sparse import csr_array

TERRAIN_STEPS = 64
"""Ground heights are rounded to this many steps a cell, so that columns can share stacks."""
TERRAIN_SAMPLES = 4
"""The ground's height is read this many times along a level edge."""


def voxelize(scene: Scene, grid: Grid, region: Region) -> Media:
    """The materials of the columns in `region`. They run on unchanged through the absorbing layers."""
    x, x_index = _window(grid.x, region.i0, region.i1)
    y, y_index = _window(grid.y, region.j0, region.j1)
    z, z_index = _window(grid.z, 0, grid.z.cells + 1)
    mixes, stacks = _mixes(scene, grid, x, y)

    keys = _column_keys(mixes, x, y)
    first, kind = distinct(keys.ravel())
    stencils = _Stencils(mixes, x, y, *np.unravel_index(first, keys.shape))
    levels, level_of = _levels(stacks, z)
    values = _average(scene, grid, stencils, stacks, z, levels)

    flat = values.reshape(len(values), -1)
    first, profile = distinct(fingerprint(flat, np.arange(flat.shape[1])).sum(axis=1))
    values, k = values[first], level_of[z_index]
    eps_r, sigma, mu_r = (values[:, n].take(k, axis=-1) for n in (0, 1, -1))
    np.maximum(eps_r, _stable_permittivity(grid), out=eps_r)
    profiles = profile[kind].reshape(keys.shape)[np.ix_(x_index, y_index)]
    return Media(profiles, eps_r, sigma, mu_r, values[:, 2:-1].take(k, axis=-1))


class _Window(NamedTuple):
    """A run of nodes of one axis, with one more at each end."""

    nodes: np.ndarray
    before: np.ndarray
    """For each node, the part of its dual cell that lies before it."""

    @property
    def halves(self) -> Spans:
        """Three to a node, of which the last is also the next node's first."""
        ends = np.c_[(self.nodes[:-1] + self.nodes[1:]) / 2, self.nodes[1:]].ravel()
        return Spans(ends[:-1], ends[1:])

    @property
    def duals(self) -> Spans:
        centres = (self.nodes[:-1] + self.nodes[1:]) / 2
        return Spans(centres[:-1], centres[1:])

    def cells(self, parts: int = 1) -> Spans:
        starts = self.nodes[1:-1, None] + np.diff(self.nodes[1:])[:, None] * np.arange(parts) / parts
        return Spans(starts.ravel(), np.r_[starts.ravel()[1:], self.nodes[-1]])

    @property
    def sides(self) -> Spans:
        """Thin spans just before and just after each node: a surface through a node touches one of them."""
        gaps, node = np.diff(self.nodes) * ON_A_NODE, self.nodes[1:-1]
        low = np.c_[node - 2 * gaps[:-1], node + gaps[1:]].ravel()
        return Spans(low, np.c_[node - gaps[:-1], node + 2 * gaps[1:]].ravel())


def _window(axis: Axis, start: int, stop: int) -> tuple[_Window, np.ndarray]:
    """The window that stands for nodes start <= n < stop, and each one's place in it.

    All the cells beyond an end of the domain are drawn as slivers just inside it.
    """
    inner = axis.nodes[axis.inner.start : axis.inner.stop + 1]
    sizes = np.diff(inner)[np.r_[0, 0, : len(inner) - 1, -1, -1]]
    slivers = 10 * ON_A_NODE * np.arange(1, 4)
    nodes = np.r_[inner[0] + slivers * sizes[0], inner[1:-1], inner[-1] - slivers[::-1] * sizes[-1]]
    before = np.rint(sizes[:-1] / (sizes[:-1] + sizes[1:]) / GRAIN) * GRAIN
    index = np.clip(np.arange(start, stop) - axis.inner.start + 1, 0, len(inner) + 1)
    first, last = index[0], index[-1]
    return _Window(nodes[first : last + 3], before[first : last + 1]), index - first


class _Shapes(NamedTuple):
    """A scene's solids as they lie on one grid."""

    solids: Solids
    bounds: np.ndarray
    segments: Segments
    first_segment: np.ndarray
    keys: np.ndarray
    """Equal for solids that differ only in outline."""

    def near(self, x: _Window, y: _Window) -> Segments:
        west, south, east, north = self.bounds
        solid = np.flatnonzero(
            (west < x.nodes[-1]) & (east > x.nodes[0]) & (south < y.nodes[-1]) & (north > y.nodes[0])
        )
        return self.segments.take(expand(self.first_segment[solid], self.first_segment[solid + 1])[1])


@lru_cache(maxsize=1)
def _shapes(scene: Scene, grid: Grid) -> _Shapes:
    """A conductor that touched no edge would carry no current, so such a one moves to the nearest."""
    solids = scene.solids
    shifts = shifts_to_nodes(solids, grid) * (scene.materials.sigma[solids.material] > 0)[:, None]
    solids = solids._replace(bottom=solids.bottom + shifts[:, 2], top=solids.top + shifts[:, 2])
    polygons, solid = shapely.get_parts(solids.outline, return_index=True)
    rings, polygon = shapely.get_rings(polygons, return_index=True)
    points, ring = shapely.get_coordinates(rings, return_index=True)
    solid = solid[polygon][ring]
    x, y = (points + shifts[solid, :2]).T

    start = np.flatnonzero(ring[1:] == ring[:-1])
    westward = x[start] > x[start + 1]
    left, right = start + westward, start + ~westward
    segments = Segments(solid[start], x[left], y[left], x[right], y[right])
    bounds = (shapely.bounds(solids.outline) + shifts[:, [0, 1, 0, 1]]).T.copy()
    follows = 2 * solids.bottom_follows.astype(np.int64) + solids.top_follows
    keys = fingerprint(solids.material, solids.bottom, solids.top, follows)
    return _Shapes(solids, bounds, segments, offsets(segments.solid, len(keys)), keys)


class _Mix(NamedTuple):
    """How much of each stack lies in each rectangle of a lattice."""

    shares: "csr_array"
    """Over (flat rectangle, stack)."""
    keys: np.ndarray
    """Over (x span, y span); equal for rectangles with the same shares."""


class _Mixes(NamedTuple):
    quarters: _Mix
    x_lines: _Mix
    y_lines: _Mix
    z_lines: _Mix


def _mixes(scene: Scene, grid: Grid, x: _Window, y: _Window) -> tuple[_Mixes, Stacks]:
    from scipy.sparse import csr_array

    shapes = _shapes(scene, grid)
    segments = shapes.near(x, y)
    parts = TERRAIN_SAMPLES if scene.relief else 1
    lattices = [
        (x.halves, y.halves),
        (x.cells(parts), y.sides),
        (x.sides, y.cells(parts)),
        (x.sides, y.sides),
    ]
    pieces = [cut(segments, *lattice) for lattice in lattices]
    starts = np.cumsum([0, *(len(part.share) for part in pieces)])

    ground = np.concatenate(
        [
            _ground(scene, grid, *lattice)[part.rectangle]
            for lattice, part in zip(lattices, pieces, strict=True)
        ]
    )
    covered = np.concatenate([part.covered + start for part, start in zip(pieces, starts, strict=False)])
    solid = np.concatenate([part.solid for part in pieces])
    first_cover = offsets(covered, len(ground))
    keys = fingerprint(ground) if scene.relief else np.zeros(len(ground), np.uint64)
    np.add.at(keys, covered, fingerprint(shapes.keys[solid], np.arange(len(solid)) - first_cover[covered]))
    example, stack_of = distinct(keys)
    stack, cover = expand(first_cover[example], first_cover[example + 1])
    stacks = paint(ground[example], scene.strata, stack, shapes.solids.take(solid[cover]))

    mixes, stack_keys = [], fingerprint(keys[example])
    for n, (px, py) in enumerate([(1, 1), (parts, 1), (1, parts), (1, 1)]):
        shape = len(lattices[n][0].low) // px, len(lattices[n][1].low) // py
        rectangle = pieces[n].rectangle
        if px * py > 1:
            i, j = np.divmod(rectangle, shape[1] * py)
            rectangle = i // px * shape[1] + j // py
        # Whole numbers add up exactly, in any order.
        grains = np.rint(pieces[n].share / GRAIN).astype(np.uint64)
        shares = csr_array(
            (grains, (rectangle, stack_of[starts[n] : starts[n + 1]])), (shape[0] * shape[1], stacks.total)
        )
        rectangle_keys = (shares @ stack_keys).reshape(shape)
        shares.data = shares.data / np.repeat(shares.sum(axis=1), np.diff(shares.indptr))
        mixes.append(_Mix(shares, rectangle_keys))
    return _Mixes(*mixes), stacks


def _ground(scene: Scene, grid: Grid, xs: Spans, ys: Spans) -> np.ndarray:
    """The ground's height at the centre of each rectangle, flat."""
    if not scene.relief:
        return np.zeros(len(xs.low) * len(ys.low))
    step = grid.z.sizes[grid.z.centres > 0].min() / TERRAIN_STEPS
    height = scene.ground_height((xs.low + xs.high)[:, None] / 2, (ys.low + ys.high) / 2)
    return np.rint(height.ravel() / step) * step


def _column_keys(mixes: _Mixes, x: _Window, y: _Window) -> np.ndarray:
    """Over (i, j), equal for columns that have the same rectangles round them."""
    nx, ny = len(x.before), len(y.before)
    keys = fingerprint(x.before[:, None], y.before)
    for mix, (wide, long) in zip(mixes, [(3, 3), (1, 2), (2, 1), (2, 2)], strict=True):
        sx, sy = min(wide, 2), min(long, 2)
        for a, b in np.ndindex(wide, long):
            keys = fingerprint(keys ^ mix.keys[a::sx, b::sy][:nx, :ny])
    return keys


def _levels(stacks: Stacks, z: _Window) -> tuple[np.ndarray, np.ndarray]:
    """The levels that may differ from the one below, and which of them stands for each level."""
    near = np.searchsorted(z.nodes[1:], np.r_[stacks.bottom, stacks.top])[:, None] + np.arange(-1, 3)
    fresh = np.zeros(len(z.before), bool)
    fresh[0] = fresh[np.clip(near, 0, len(fresh) - 1)] = True
    return np.flatnonzero(fresh), np.cumsum(fresh) - 1


class _Stencils(NamedTuple):
    """Takes means of tables over (stack, ...) round the columns (i, j) of a window."""

    mixes: _Mixes
    x: _Window
    y: _Window
    i: np.ndarray
    j: np.ndarray

    def over_area(self, table: np.ndarray, along_x: str, along_y: str) -> np.ndarray:
        """Over each axis's "dual" cell, the "cell" after the node, or the half just "before" or "after" it."""
        from scipy.sparse import csr_array

        mix = self.mixes.quarters
        terms = [
            (x_weight * y_weight, (2 * self.i + a) * mix.keys.shape[1] + 2 * self.j + b)
            for a, x_weight in _half_weights(along_x, self.x.before[self.i]).items()
            for b, y_weight in _half_weights(along_y, self.y.before[self.j]).items()
        ]
        weights, quarters = (np.stack(part, axis=1).ravel() for part in zip(*terms, strict=True))
        rows = np.arange(len(self.i) + 1) * len(terms)
        return _sum(csr_array((weights, quarters, rows), (len(self.i), mix.keys.size)) @ mix.shares, table)

    def along_edge(self, table: np.ndarray, axis: int) -> np.ndarray:
        """Along the edge, on whichever side of it conducts best: a wall's own face belongs to the wall."""
        mix = self.mixes[1 + axis]
        wide, long = 1 + (axis != 0), 1 + (axis != 1)
        rows = [
            (wide * self.i + a) * mix.keys.shape[1] + long * self.j + b for a, b in np.ndindex(wide, long)
        ]
        best = _sum(mix.shares[rows[0]], table)
        for row in rows[1:]:
            differ = np.flatnonzero(mix.keys.flat[row] != mix.keys.flat[rows[0]])
            if len(differ):
                old, new = best[:, differ], _sum(mix.shares[row[differ]], table)
                best[:, differ] = np.where(Line(*new).elastance < Line(*old).elastance, new, old)
        return best


def _half_weights(span: str, before: np.ndarray) -> dict[int, np.ndarray]:
    whole = np.ones_like(before)
    spans = {"dual": {0: before, 1: 1 - before}, "cell": {1: whole / 2, 2: whole / 2}}
    return (spans | {"before": {0: whole}, "after": {1: whole}})[span]


def _sum(shares: "csr_array", table: np.ndarray) -> np.ndarray:
    """Weighted sums over (property, row, level) of a table over (stack, property, level)."""
    shares.sort_indices()
    return (shares @ table.reshape(len(table), -1)).reshape(-1, *table.shape[1:]).swapaxes(0, 1)


def _average(
    scene: Scene, grid: Grid, stencils: _Stencils, stacks: Stacks, z: _Window, levels: np.ndarray
) -> np.ndarray:
    """eps_r, sigma, each pole's strength and mu_r, over (column, property, axis, level)."""
    line, volume = line_and_volume(scene.materials, grid.dt)
    lines = np.array(line)
    cells, duals = (Spans(spans.low[levels], spans.high[levels]) for spans in (z.cells(), z.duals))
    below, above = (stacks.material_at(z.sides.low[2 * levels + side]) for side in (0, 1))
    on_node = np.where(line.elastance[below] < line.elastance[above], below, above)
    level_edge = np.ascontiguousarray(lines[:, on_node].swapaxes(0, 1)), stacks.means(volume, duals)
    upright_edge = stacks.means(lines, cells), stacks.means(volume, cells)

    values = np.empty((len(stencils.i), len(volume), 3, len(levels)))
    for axis, (along, around) in enumerate([level_edge, level_edge, upright_edge]):
        area = stencils.over_area(around, *("cell" if n == axis else "dual" for n in range(2)))
        values[:, :-1, axis] = edge_medium(Line(*stencils.along_edge(along, axis)), area).swapaxes(0, 1)
    mu_r = scene.materials.mu_r[None]
    values[:, -1] = _permeability(stencils, stacks, mu_r, cells, duals) if (mu_r != 1).any() else 1
    return values


def _permeability(
    stencils: _Stencils, stacks: Stacks, mu_r: np.ndarray, cells: Spans, duals: Spans
) -> np.ndarray:
    """Over (column, axis, level): side by side across each H component, and in series along it."""
    excess = stacks.means(mu_r - 1, cells)

    def in_series(before: np.ndarray, first: tuple[str, str], second: tuple[str, str]) -> np.ndarray:
        one, other = (1 / (1 + stencils.over_area(excess, *half)[0]) for half in (first, second))
        return 1 / (other + before[:, None] * (one - other))

    mu_x = in_series(stencils.x.before[stencils.i], ("before", "cell"), ("after", "cell"))
    mu_y = in_series(stencils.y.before[stencils.j], ("cell", "before"), ("cell", "after"))
    mu_z = 1 + stencils.over_area(1 / (1 + stacks.means(1 / mu_r - 1, duals)) - 1, "cell", "cell")[0]
    return np.stack([mu_x, mu_y, mu_z], axis=1)


def _stable_permittivity(grid: Grid) -> np.ndarray:
    """The least eps_r over (axis, k)."""
    in_cell = np.pad(least_permittivity(grid), 1, mode="edge")
    sizes = np.pad(grid.z.sizes, 1, mode="edge")
    on_node = ((in_cell * sizes)[:-1] + (in_cell * sizes)[1:]) / (sizes[:-1] + sizes[1:])
    return np.maximum([on_node, on_node, in_cell[1:]], 1)
