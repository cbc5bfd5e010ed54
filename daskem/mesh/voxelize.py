"""Turns a scene into the materials at each field component of some columns.

The map is cut into pieces that each have one stack of materials, and every mean is a weighted sum of stacks.
Only columns that differ, and levels that differ, are worked out. A column's sums run in an order that is
fixed by its own surroundings, so its bits do not depend on the region asked for.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from daskem.mesh.averaging import Line, conductors, edge_medium, line_and_volume
from daskem.constants import C0
from daskem.mesh.conformal import REACH, WHOLE, conform
from daskem.mesh.grid import Grid, Region
from daskem.mesh.media import Media
from daskem.mesh.meshing import COURANT, least_permittivity
from daskem.mesh.mixes import Mixes, Sizes, Window, mix_stacks, window
from daskem.mesh.pieces import Spans
from daskem.mesh.ragged import changes, distinct, fingerprint
from daskem.mesh.scene import Scene
from daskem.mesh.stacks import Stacks

if TYPE_CHECKING:
    from scipy.sparse import csr_array


def voxelize(scene: Scene, grid: Grid, region: Region) -> Media:
    """The materials of the columns in `region`. What reaches a side runs on through its layer."""
    i0, i1, j0, j1 = region.grown(REACH)
    x, x_index = window(grid.x, i0, i1, runs_on=True)
    y, y_index = window(grid.y, j0, j1, runs_on=True)
    z, z_index = window(grid.z, 0, grid.z.cells + 1, runs_on=False)
    mixes, stacks = mix_stacks(scene, grid, x, y)

    keys = _column_keys(mixes, x, y)
    first, kind = distinct(keys.ravel())
    kind = kind.reshape(keys.shape)[np.ix_(x_index, y_index)]
    stencils = Stencils(mixes, x, y, *np.unravel_index(first, keys.shape))
    levels, level_of = _levels(stacks, z)
    values, shut = _average(scene, grid, stencils, stacks, z, levels)

    if ((shut[:, 0] > WHOLE) & (shut[:, 0] < 1 - WHOLE)).any():
        sizes = [Sizes(*(part[n] for part in w.sizes)) for w, n in [(x, x_index), (y, y_index), (z, levels)]]
        kind, old_kind, mu_r, added = conform(
            kind, values[:, 1], values[:, -1], shut, sizes, C0 * grid.dt / COURANT
        )
        values = values[old_kind]
        values[:, -1] = mu_r
    else:
        kind, added = kind[REACH:-REACH, REACH:-REACH], np.zeros_like(values[:, 0])

    first, profile = distinct(fingerprint(_digest(values), _digest(added)))
    values, k = values[first], level_of[z_index]
    eps_r, sigma, mu_r = (values[:, n].take(k, axis=-1) for n in (0, 1, -1))
    np.maximum(eps_r, _stable_permittivity(grid) + added[first].take(k, axis=-1), out=eps_r)
    return Media(profile[kind], eps_r, sigma, mu_r, values[:, 2:-1].take(k, axis=-1))


def _digest(values: np.ndarray) -> np.ndarray:
    """A hash of each row."""
    flat = values.reshape(len(values), -1).view(np.uint64)
    return ((flat ^ (flat >> np.uint64(32))) * (fingerprint(np.arange(flat.shape[1])) | np.uint64(1))).sum(
        axis=1
    )


def _column_keys(mixes: Mixes, x: Window, y: Window) -> np.ndarray:
    """Over (i, j), equal for columns that have the same rectangles round them."""
    nx, ny = len(x.before), len(y.before)
    keys = fingerprint(x.before[:, None], y.before)
    for mix, (wide, long) in zip(mixes, [(3, 3), (1, 2), (2, 1), (2, 2)], strict=True):
        sx, sy = min(wide, 2), min(long, 2)
        for a, b in np.ndindex(wide, long):
            keys = fingerprint(keys ^ mix.keys[a::sx, b::sy][:nx, :ny])
    return keys


def _levels(stacks: Stacks, z: Window) -> tuple[np.ndarray, np.ndarray]:
    """The levels that may differ from the one below, and which of them stands for each level."""
    surfaces = np.searchsorted(z.nodes[1:], np.unique(np.r_[stacks.bottom, stacks.top]))
    near = np.add.outer(np.r_[surfaces, np.flatnonzero(changes(*z.sizes))], np.arange(-1 - REACH, 3 + REACH))
    fresh = np.zeros(len(z.before), bool)
    fresh[near.clip(0, len(fresh) - 1)] = True
    return np.flatnonzero(fresh), np.cumsum(fresh) - 1


class Stencils(NamedTuple):
    """Takes means of tables over (stack, ...) round the columns (i, j) of a window."""

    mixes: Mixes
    x: Window
    y: Window
    i: np.ndarray
    j: np.ndarray

    def over_area(self, table: np.ndarray, along_x: str, along_y: str) -> np.ndarray:
        """Over each axis's "dual" cell, the "cell" after the node, or the half "before" or "after" it."""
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

    def on_face(self, table: np.ndarray, axis: int) -> np.ndarray:
        """Over the upright face of Hx or Hy: the larger of the means just before and just after it."""
        mix = self.mixes[2 - axis]
        i, j = self.i * (2 - axis), self.j * (1 + axis)
        rows = [(i + side * (1 - axis)) * mix.keys.shape[1] + j + side * axis for side in (0, 1)]
        return np.maximum(*(_sum(mix.shares[row], table) for row in rows))


def _half_weights(span: str, before: np.ndarray) -> dict[int, np.ndarray]:
    whole = np.ones_like(before)
    spans = {"dual": {0: before, 1: 1 - before}, "cell": {1: whole / 2, 2: whole / 2}}
    return (spans | {"before": {0: whole}, "after": {1: whole}})[span]


def _sum(shares: "csr_array", table: np.ndarray) -> np.ndarray:
    """Weighted sums over (property, row, level) of a table over (stack, property, level)."""
    shares.sort_indices()
    return (shares @ table.reshape(len(table), -1)).reshape(-1, *table.shape[1:]).swapaxes(0, 1)


def _average(
    scene: Scene, grid: Grid, stencils: Stencils, stacks: Stacks, z: Window, levels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Over (column, property, axis, level): eps_r, sigma, poles' strengths and mu_r; and `conductors` on faces."""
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

    shut = conductors(scene.materials, grid.dt)
    upright, level = stacks.means(shut, cells), np.ascontiguousarray(shut[:, on_node].swapaxes(0, 1))
    faces = [
        stencils.on_face(upright, 0),
        stencils.on_face(upright, 1),
        stencils.over_area(level, "cell", "cell"),
    ]
    return values, np.stack(faces, axis=2).swapaxes(0, 1)


def _permeability(
    stencils: Stencils, stacks: Stacks, mu_r: np.ndarray, cells: Spans, duals: Spans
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
