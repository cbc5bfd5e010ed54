"""The voxeliser: from a scene to eps_r, sigma, mu_r and Debye strengths at each field component.

For each tile of columns (`tiles`) it

- cuts the plan into pieces that each have one stack of materials (`trapezoids`, `fill_fractions`),
- averages the materials round each edge and face (`materials.averaging`),
- makes thin walls watertight (`sheets`),
- corrects eps_r round salient edges (`materials.singularities`),
- corrects mu_r on faces that a conductor cuts (`materials.conformal`),
- gives the ground's top edges its surface impedance (`materials.ground_surface`), and
- raises eps_r wherever the CFL limit needs it.

A *column* is all nodes of one (i, j), and a *level* all nodes of one k. Only distinct columns and distinct
levels are computed. A column's sums run in an order that its own surroundings fix, so its bits do not depend
on the region asked for.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from daskem.constants import C0
from daskem.fdtd.geometry.edge_runs import EdgeRuns
from daskem.fdtd.geometry.fill_fractions import AxisWindow, CellSizes, axis_window, fill_fractions
from daskem.fdtd.geometry.scene import Scene
from daskem.fdtd.geometry.sheets import Sheets, find_sheets
from daskem.fdtd.geometry.stacks import Stacks, weighted_means
from daskem.fdtd.geometry.stencils import Stencils, column_keys
from daskem.fdtd.geometry.tiles import TILE_BYTES, tiles
from daskem.fdtd.geometry.trapezoids import Spans
from daskem.fdtd.grid.grading import least_permittivity
from daskem.fdtd.grid.time_step import COURANT
from daskem.fdtd.grid.yee import Grid, Region
from daskem.fdtd.materials.averaging import (
    averaged_quantities,
    classify_conductors,
    edge_medium,
    least_open_fraction,
)
from daskem.fdtd.materials.coefficients import stepped_permittivity
from daskem.fdtd.materials.conformal import CONFORMAL_HALO, FRACTION_TOLERANCE, conformal_faces
from daskem.fdtd.materials.ground_surface import apply_sibc, riser_factors
from daskem.fdtd.materials.media import Media
from daskem.fdtd.materials.singularities import edge_factors
from daskem.fdtd.ragged import changes, distinct, fingerprint

SLAB_NODES, FEWEST_LEVELS = 200_000, 24
"""Levels are taken in slabs of about this size, which bounds memory and skips the air over low buildings."""


class _Slab(NamedTuple):
    """The media of a region over a range of levels. Equal columns are of one kind, and stored once."""

    kind: np.ndarray
    """Over (i, j)."""
    values: np.ndarray
    """eps_r, sigma, each pole's strength and mu_r, over (kind, property, axis, level)."""
    added: np.ndarray
    """The eps_r that edges need to be stable, beyond what uncut cells do, over (kind, axis, level)."""


class _ThinWalls(NamedTuple):
    """The least values that thin walls give to edges and faces."""

    eps_r: EdgeRuns
    sigma: EdgeRuns
    covered: EdgeRuns

    @classmethod
    def of(cls, found: list[Sheets], scene: Scene, grid: Grid) -> "_ThinWalls":
        expelled = 1 - averaged_quantities(scene.materials, grid.dt)[0].elastance
        gaps = [
            each.covered_length._replace(value=1 / (1 - each.covered_length.value * expelled[each.material]))
            for each in found
        ]
        sigma, covered = [each.sigma for each in found], [each.covered_area for each in found]
        return cls(*map(EdgeRuns.joined, (gaps, sigma, covered)))

    def raised(
        self,
        kind: np.ndarray,
        values: np.ndarray,
        covered: np.ndarray,
        region: Region,
        level_of: np.ndarray,
        count: int,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The kinds and tables of `_average` with these. The other arguments are `EdgeRuns.tabulated`'s."""
        for n, runs in enumerate(self):
            if len(runs.axis):
                kind, old, (_, least) = runs.tabulated(kind, region, level_of, count, 0)
                values, covered = values[old], covered[old]
                table = (values[:, :1], values[:, 1:2], covered)[n]
                np.maximum(table, least[:, None], out=table)
        return kind, values, covered


def voxelize(scene: Scene, grid: Grid, region: Region) -> Media:
    """The media of the columns in `region`. A solid that reaches a side continues through the CPML."""
    parts = {tile: _voxelize_tile(scene, grid, tile) for tile in tiles(scene, grid, region)}
    profile, values = parts[region] if region in parts else _joined(parts, region)
    return Media(profile, values[:, 0], values[:, 1], values[:, -1], values[:, 2:-1])


def voxelizing_bytes(nodes: int, poles: int) -> int:
    """A bound on the memory of one call of `voxelize` on a region of so many nodes, its result included.

    The result has at most eps_r, sigma, mu_r and each pole's strength, in float64, on three axes at each
    node. It is held twice while tiles are joined.
    """
    return TILE_BYTES + 2 * nodes * (3 + poles) * 3 * 8


def _joined(
    parts: dict[Region, tuple[np.ndarray, np.ndarray]], region: Region
) -> tuple[np.ndarray, np.ndarray]:
    """The results of `_voxelize_tile` as one. A profile that occurs in several tiles is kept once."""
    tables = [values for _, values in parts.values()]
    first, kind = distinct(np.concatenate([_digest(table) for table in tables]))
    profile, values, start = np.empty(region.shape, np.intp), np.empty((len(first), *tables[0].shape[1:])), 0
    for tile, (tile_profile, table) in parts.items():
        renumbered, start = kind[start : start + len(table)], start + len(table)
        profile[tile.within(region)] = renumbered[tile_profile]
        values[renumbered] = table
    return profile, values


def _voxelize_tile(scene: Scene, grid: Grid, region: Region) -> tuple[np.ndarray, np.ndarray]:
    """Each column's profile over (i, j), and the profiles' values, ordered as in a `_Slab`."""
    walls = _ThinWalls.of(list(find_sheets(scene, grid, region.grown(CONFORMAL_HALO))), scene, grid)
    slabs, level_of = _slabs(scene, grid, region, walls)
    first, profile = distinct(fingerprint(*(slab.kind.ravel() for slab in slabs)))

    def whole(parts: Iterable[np.ndarray]) -> np.ndarray:
        """A table of each slab, joined into one over (profile, ..., k)."""
        tables = [part[slab.kind.flat[first]] for slab, part in zip(slabs, parts, strict=True)]
        return np.concatenate(tables, axis=-1).take(level_of, axis=-1)

    values, least_eps = whole(slab.values for slab in slabs), whole(slab.added for slab in slabs)
    least_eps += _stable_permittivity(grid)
    if scene.needs_sibc:
        old, profile, values = apply_sibc(values, profile, scene, grid, region)
        risers, levels = riser_factors(scene, grid, region), values.shape[-1]
        profile, split, (_, factor) = risers.tabulated(profile, region, np.arange(levels), levels, 1)
        values, least_eps = values[split], least_eps[old[split]]
        values[:, 1] *= factor
    np.maximum(values[:, 0], least_eps, out=values[:, 0])
    return profile.reshape(region.shape), values


def _slabs(scene: Scene, grid: Grid, region: Region, walls: _ThinWalls) -> tuple[list[_Slab], np.ndarray]:
    """The slabs of the distinct levels, from the bottom up, and each k's place among those levels."""
    i0, i1, j0, j1 = region.grown(CONFORMAL_HALO)
    x, x_index = axis_window(grid.x, i0, i1, extend_solids=True)
    y, y_index = axis_window(grid.y, j0, j1, extend_solids=True)
    z, z_index = axis_window(grid.z, 0, grid.z.cells + 1, extend_solids=False)
    fill, stacks = fill_fractions(scene, grid, x, y)
    factors = edge_factors(scene, grid, region.grown(CONFORMAL_HALO))
    runs = EdgeRuns.joined([factors, *walls])
    ends = z_index[np.r_[runs.node[:, 2], runs.node[:, 2] + runs.levels - 1]]
    all_levels, level_of = _levels(stacks, z, ends)
    level_of, stable, start, slabs = level_of[z_index], _stable_permittivity(grid), 0, []
    while start < len(all_levels):
        lowest = max(start - CONFORMAL_HALO, 0)
        if start:
            stacks, kept = stacks.reaching(z.nodes[all_levels[lowest]])
            fill = fill.of_stacks(kept)
        keys = column_keys(fill, x, y)
        first, kind = distinct(keys.ravel())
        rows = max(len(first), stacks.total * len(stacks.materials))
        stop = start + max(SLAB_NODES // rows, FEWEST_LEVELS)
        levels = all_levels[lowest : stop + CONFORMAL_HALO]

        stencils = Stencils(fill, x, y, *np.unravel_index(first, keys.shape))
        sizes = [
            CellSizes(*(part[n] for part in w.sizes)) for w, n in [(x, x_index), (y, y_index), (z, levels)]
        ]
        kind = kind.reshape(keys.shape)[np.ix_(x_index, y_index)]
        plain = stable[:, np.searchsorted(z_index, levels).clip(max=grid.z.cells)]
        values, covered = _average(scene, grid, stencils, stacks, z, levels)
        place = Region(i0, i1, j0, j1), level_of - lowest, len(levels)
        kind, values, covered = walls.raised(kind, values, covered, *place)
        kind, old, bounds = factors.tabulated(kind, *place, 1)
        factor = bounds.prod(axis=0)  # Where salient edges meet, the greatest fall and rise both count.
        slab = _conformed(grid, kind, values[old], covered[old], factor, plain, sizes)

        own = slice(start - lowest, stop - lowest)
        slabs.append(_Slab(slab.kind, slab.values[..., own], slab.added[..., own]))
        start = stop
    return slabs, level_of


def _conformed(
    grid: Grid,
    kind: np.ndarray,
    values: np.ndarray,
    covered: np.ndarray,
    factor: np.ndarray,
    plain: np.ndarray,
    sizes: list[CellSizes],
) -> _Slab:
    """The slab of some averaged values, less its halo and with conformal mu_r.

    `plain` is the eps_r that uncut cells need, over (axis, level). `factor` is the singularity correction.
    """
    conducts = values[:, 1] > 0
    if not (_is_cut(covered[:, 0]).any() or (factor != 1).any()):
        first, same = distinct(_digest(values))
        inner, values = slice(CONFORMAL_HALO, -CONFORMAL_HALO), values[first]
        return _Slab(same[kind[inner, inner]], values, np.zeros_like(values[:, 0]))
    gap, factor = ~conducts / values[:, 0], np.where(conducts | (plain > 1), 1, factor)
    spare = np.maximum(stepped_permittivity(values[:, 0], values[:, 1], grid.dt), plain) * factor - plain
    values[:, 0] *= factor
    kind, old, mu_r, added = conformal_faces(
        kind, spare, gap, values[:, -1], covered, sizes, C0 * grid.dt / COURANT
    )
    first, same = distinct(fingerprint(_digest(values[:, :-1])[old], _digest(mu_r), _digest(added)))
    values = values[old[first]]
    values[:, -1] = mu_r[first]
    return _Slab(same[kind], values, added[first])


def _is_cut(covered: np.ndarray) -> np.ndarray:
    return (covered > FRACTION_TOLERANCE) & (covered < 1 - FRACTION_TOLERANCE)


def _digest(values: np.ndarray) -> np.ndarray:
    """A hash of each row."""
    flat = values.reshape(len(values), -1).view(np.uint64)
    return (flat ^ (flat >> np.uint64(32))) @ (fingerprint(np.arange(flat.shape[1])) | np.uint64(1))


def _levels(stacks: Stacks, z: AxisWindow, marked: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The levels that may differ from the one below, and the index of each level's equal among them.

    Besides the surfaces and the cells' sizes, something changes at the levels that are `marked`.
    """
    surfaces = np.searchsorted(z.nodes[1:], np.unique(np.r_[stacks.bottom, stacks.top]))
    near = np.add.outer(
        np.r_[surfaces, np.unique(marked), np.flatnonzero(changes(*z.sizes))],
        np.arange(-1 - CONFORMAL_HALO, 3 + CONFORMAL_HALO),
    )
    fresh = np.zeros(len(z.before), bool)
    fresh[near.clip(0, len(fresh) - 1)] = True
    return np.flatnonzero(fresh), np.cumsum(fresh) - 1


def _average(
    scene: Scene, grid: Grid, stencils: Stencils, stacks: Stacks, z: AxisWindow, levels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The averaged values of a `_Slab`, and the covered area of faces, over (column, 2, axis, level).

    The two covered areas are the fractions of a face in any good conductor, and in metal. Where terrain
    covers the fraction f of a face, f is limited to 1 − `least_open_fraction`.
    """
    line, volume = averaged_quantities(scene.materials, grid.dt)
    present = stacks.materials
    lines, volume = np.array(line)[:, present], volume[:, present]
    cells, duals = (
        stacks.fractions(Spans(spans.low[levels], spans.high[levels])) for spans in (z.cells(), z.duals)
    )
    below, above = (stacks.material_at(z.sides.low[2 * levels + side]) for side in (0, 1))
    on_node = np.where(line.elastance[below] < line.elastance[above], below, above)
    nodes = (on_node[:, None] == present[:, None]).astype(float)

    values = np.empty((len(stencils.i), len(volume), 3, len(levels)))
    for axis, (along, around) in enumerate([(nodes, duals), (nodes, duals), (cells, cells)]):
        area = weighted_means(
            volume, stencils.over_area(around, *("cell" if n == axis else "dual" for n in range(2)))
        )
        values[:, :-1, axis] = edge_medium(stencils.along_edge(along, lines, axis), area).swapaxes(0, 1)
    mu_r = scene.materials.mu_r
    values[:, -1] = _permeability(stencils, mu_r[None, present], cells, duals) if (mu_r != 1).any() else 1

    terrain = scene.soils if scene.relief else scene.soils[:0]
    covered = classify_conductors(scene.materials, grid, terrain)[:, present].astype(float)
    if len(terrain):
        covered = np.r_[covered, covered[:1] * least_open_fraction(scene.materials, grid, terrain)[present]]
    faces = [
        stencils.on_face(cells, covered, 0),
        stencils.on_face(cells, covered, 1),
        weighted_means(covered, stencils.over_area(nodes, "cell", "cell")),
    ]
    covered = np.stack(faces, axis=2)
    if len(terrain):
        is_cut = _is_cut(covered[0])
        covered[0, is_cut] = np.minimum(covered[0, is_cut], 1 - covered[2, is_cut] / covered[0, is_cut])
    return values, covered[:2].swapaxes(0, 1)


def _permeability(stencils: Stencils, mu_r: np.ndarray, cells: np.ndarray, duals: np.ndarray) -> np.ndarray:
    """mu_r at each H component, over (column, axis, level): in parallel across it, and in series along it.

    For Hx and Hy, 1/μ = b/⟨μ⟩₁ + (1 − b)/⟨μ⟩₂, where ⟨ ⟩ is the mean over the half cell before or after the
    node, and b the first one's fraction of the dual cell. For Hz, μ = ⟨1 / ⟨1/μ⟩_z⟩_xy.
    """
    excess, reluctance = (
        weighted_means(values, fractions.swapaxes(0, 1)).swapaxes(0, 1)
        for values, fractions in [(mu_r - 1, cells), (1 / mu_r - 1, duals)]
    )

    def in_series(before: np.ndarray, first: tuple[str, str], second: tuple[str, str]) -> np.ndarray:
        one, other = (1 / (1 + stencils.over_area(excess, *half)[0]) for half in (first, second))
        return 1 / (other + before[:, None] * (one - other))

    mu_x = in_series(stencils.x.before[stencils.i], ("before", "cell"), ("after", "cell"))
    mu_y = in_series(stencils.y.before[stencils.j], ("cell", "before"), ("cell", "after"))
    mu_z = 1 + stencils.over_area(1 / (1 + reluctance) - 1, "cell", "cell")[0]
    return np.stack([mu_x, mu_y, mu_z], axis=1)


def _stable_permittivity(grid: Grid) -> np.ndarray:
    """The least eps_r within the CFL limit, over (axis, k). Ex and Ey take the mean of their two cells'."""
    in_cell = np.pad(least_permittivity(grid), 1, mode="edge")
    sizes = np.pad(grid.z.sizes, 1, mode="edge")
    on_node = ((in_cell * sizes)[:-1] + (in_cell * sizes)[1:]) / (sizes[:-1] + sizes[1:])
    return np.maximum([on_node, on_node, in_cell[1:]], 1)
