"""Thin walls: each becomes a watertight staircase of conducting edges, with the wall's conductance.

Walls are found in the stacks, after later solids have cut earlier ones, so it does not matter how they were
drawn. Those between a room and outdoors are meshed by `outer_walls`. Any other lies on the nearest faces of
the grid, which `sheet_faces` finds.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import shapely

from daskem.fdtd.geometry.edge_runs import EdgeRuns
from daskem.fdtd.geometry.fill_fractions import GriddedSolids, axis_window
from daskem.fdtd.geometry.outer_walls import outer_walls
from daskem.fdtd.geometry.rooms import CONTRAST, find_rooms
from daskem.fdtd.geometry.scene import Scene
from daskem.fdtd.geometry.tiles import box_sums
from daskem.fdtd.geometry.trapezoids import Spans
from daskem.fdtd.geometry.wall_samples import Fillings, WallSamples, shifted
from daskem.fdtd.grid.yee import Grid, Region
from daskem.fdtd.materials.averaging import classify_conductors
from daskem.threads import last_result

SHEET_HALO = 7
"""How many nodes away a wall can change a sheet."""
PERFECT = 1e30
"""Stands for an infinite σ in sums, in S/m."""


class Sheets(NamedTuple):
    """What one search finds in a region. It finds the walls of better conductors too."""

    material: int
    """The poorest conductor among the buildings that it takes in."""
    sigma: EdgeRuns
    """The edges that stand for thin walls, with their σ in S/m."""
    covered_length: EdgeRuns
    covered_area: EdgeRuns
    """Both as in `OuterWalls`. A face has the node and axis of its H."""


class _Search(NamedTuple):
    """The conductors whose σ is at least some `least`, in S/m."""

    least: float
    material: int
    solids: GriddedSolids
    fillings: Fillings


def find_sheets(scene: Scene, grid: Grid, region: Region) -> Iterator[Sheets]:
    """The sheets of each search that has any, from the poorest conductors to the best."""
    for search in _searches(scene, grid):
        yield from _sheets_of(scene, grid, region, search)


@last_result
def _searches(scene: Scene, grid: Grid) -> list[_Search]:
    (solids, wall_sigma, _), sigma = find_rooms(scene, grid), scene.materials.sigma.clip(max=PERFECT)
    built, least, searches = np.unique(solids.material[~solids.top_follows]), 0.0, []
    is_room, is_built = (
        np.arange(2 * len(sigma) + 1) == 2 * len(sigma),
        np.arange(2 * len(sigma) + 1) >= len(sigma),
    )
    of_filling = np.r_[sigma, sigma, 0]
    for each in np.unique(sigma[sigma <= sigma[built].max(initial=0)]):
        if each > CONTRAST * least:
            least, taken = float(each), built[sigma[built] >= each]
            filling = solids.material + len(sigma) * ~solids.top_follows
            filling[(sigma[solids.material] < least) & (least <= wall_sigma)] = 2 * len(sigma)
            own = of_filling * (of_filling >= least)
            searches.append(
                _Search(
                    least,
                    int(taken[sigma[taken].argmin()]),
                    GriddedSolids.of(solids._replace(material=filling)),
                    Fillings(own, own * is_built, of_filling - own, is_room),
                )
            )
    return searches


@last_result
def _may_be_thin(scene: Scene, grid: Grid) -> np.ndarray:
    """Which solids are buildings that touch another, or have a part into which a cell does not fit."""
    solids = find_rooms(scene, grid).solids
    outline, is_building = solids.outline, ~solids.top_follows
    radius, area = np.hypot(grid.x.sizes.max(), grid.y.sizes.max()) / 2, shapely.area(outline)
    height = solids.top - np.where(solids.bottom_follows, scene.relief, solids.bottom)
    thick = np.flatnonzero(is_building & (area > (2 * radius) ** 2) & (height > 2 * grid.air_cell))
    one, _ = shapely.STRtree(outline[is_building]).query(outline[thick], "intersects")
    thick = thick[np.bincount(one, minlength=len(thick)) == 1]
    core = shapely.buffer(outline[thick], -radius, join_style="mitre")
    is_building[thick] = (
        area[thick] - shapely.area(shapely.buffer(core, radius, join_style="mitre")) > 1e-6 * radius**2
    )
    return is_building


def _sheets_of(scene: Scene, grid: Grid, region: Region, search: _Search) -> Iterator[Sheets]:
    i0, i1, j0, j1 = region.grown(SHEET_HALO)
    x, x_index = axis_window(grid.x, i0, i1, extend_solids=True)
    y, y_index = axis_window(grid.y, j0, j1, extend_solids=True)
    gridded, fillings = search.solids, search.fillings
    present = np.unique(gridded.near(x, y).solid)
    filling = gridded.solids.material[present]
    walls = present[(fillings.sigma[filling] > 0) & _may_be_thin(scene, grid)[present]]
    if not len(walls):
        return

    # The ground makes no sheets of its own, but takes part under and beside the walls.
    west, south, east, north = gridded.bounds[:, walls]
    around = (Spans(w.nodes[:-2], np.r_[w.nodes[3:], np.inf]) for w in (x, y))
    spans = [each.met_by(*ends) for each, ends in zip(around, [(west, east), (south, north)], strict=True)]
    near = box_sums(spans[0], spans[1], np.ones(len(walls)), (len(x.before), len(y.before))) > 0.5
    top = int(np.searchsorted(grid.z.nodes, gridded.solids.top[walls].max())) + SHEET_HALO
    top = min(max(top, int(np.searchsorted(grid.z.nodes, scene.relief)) + SHEET_HALO), grid.z.cells + 1)
    z, z_index = axis_window(grid.z, -1, top + 1, extend_solids=False)
    samples = WallSamples(scene, grid, gridded, x, y, z)

    def runs(values: np.ndarray) -> EdgeRuns:
        inner = slice(SHEET_HALO, -SHEET_HALO)
        return _runs(values[:, x_index[inner]][:, :, y_index[inner]][..., z_index[1:-1]], region)

    if not fillings.is_room[filling].any():
        [sigma] = _on_nearest_faces(samples, near, search.least, [fillings.sigma])
        yield Sheets(search.material, runs(sigma), EdgeRuns.joined([]), EdgeRuns.joined([]))
        return
    # Outdoors, other walls meet a hollow building as they would meet its solid.
    solid = fillings.sigma + search.least / PERFECT**0.25 * fillings.is_room
    indoors, outdoors = _on_nearest_faces(samples, near, search.least, [fillings.sigma, solid])
    outer = outer_walls(
        samples, fillings, classify_conductors(scene.materials, grid, scene.soils)[1, search.material]
    )
    sigma = np.maximum(np.maximum(outer.sigma, outdoors), indoors * outer.is_indoors)
    yield Sheets(search.material, *map(runs, (sigma, outer.covered_length, outer.covered_area)))


def _runs(values: np.ndarray, region: Region) -> EdgeRuns:
    """The positive values of an array over (axis, i, j, k)."""
    steps = np.diff(values, prepend=np.float32(0), append=np.float32(0)) != 0
    axis, i, j, k = np.nonzero(steps[..., :-1] & (values > 0))
    levels = np.nonzero(steps[..., 1:] & (values > 0))[3] + 1 - k
    value = values[axis, i, j, k].astype(float)
    value[value > PERFECT**0.5] = np.inf
    return EdgeRuns(np.c_[i + region.i0, j + region.j0, k], axis, levels, value)


def _on_nearest_faces(
    samples: WallSamples, near: np.ndarray, least: float, sigmas: list[np.ndarray]
) -> Iterator[np.ndarray]:
    """For each table of the fillings' σ, that of the sheets' edges over (axis, i, j, k)."""
    from daskem.fdtd.geometry.sheet_faces import sheet_conductivities  # Most plans do without numba.

    at_centres, along_x, along_y, at_nodes = samples.plans(
        ("centres", "centres"), ("duals", "centres"), ("centres", "duals"), ("on_nodes", "on_nodes")
    )
    z, duals = samples.z, np.ones((3, max(at_nodes.shape)))
    for row, sizes in zip(duals, samples.duals, strict=True):
        row[: sizes.size] = sizes.ravel()
    for sigma in sigmas:
        filled, inside = at_centres.mean(sigma, z.centres) > 0, at_nodes.mean(sigma, z.on_nodes) > 0
        chords = [
            along_x.mean(sigma, z.centres),
            along_y.mean(sigma, z.centres),
            at_centres.mean(sigma, z.duals),
        ]
        sheets = sheet_conductivities(filled, np.array(chords), inside, near, duals, least)
        if sheets[2].any():
            [around] = samples.plans(("duals", "duals"))
            area = (samples.duals[0] * samples.duals[1]).astype(np.float32)
            sheets[2] = _upright(sheets[2], around.mean(sigma, z.cells()), area, filled, inside)
        yield sheets


def _upright(
    marked: np.ndarray, volume: np.ndarray, area: np.ndarray, filled: np.ndarray, inside: np.ndarray
) -> np.ndarray:
    """σ of the `marked` Ez edges: the mean round each, and a share of what its neighbours cannot carry.

    Upright currents meet no staircase, so the wall's cross-section alone must be kept. A wall reaches a
    neighbour's volume only by passing a cell's centre.
    """

    def beside(values: np.ndarray) -> np.ndarray:
        return sum(
            (shifted(values, {axis: way}) for axis in (0, 1) for way in (-1, 1)), np.zeros_like(volume)
        )

    carries = (marked > 0) | (inside & shifted(inside, {2: 1}))
    is_passed = filled | shifted(filled, {0: -1})
    is_passed |= shifted(is_passed, {1: -1})
    lost = volume * area * (is_passed & ~carries) / np.maximum(beside(carries), 1)
    return np.where(volume > 0, volume + beside(lost) / area, marked) * (marked > 0)
