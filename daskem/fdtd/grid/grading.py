"""Choosing the grid: graded cells in the air and the soil, with the CPML's cells round them."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import shapely

from daskem.constants import C0
from daskem.errors import ScenarioError
from daskem.fdtd.boundaries.cpml_profile import Cpml
from daskem.fdtd.geometry.domain_edge import building_bounds
from daskem.fdtd.geometry.reinforcement import sheet_planes
from daskem.fdtd.geometry.scene import Scene, has_distant_strike
from daskem.fdtd.grid.mesh import Fine, Mesh
from daskem.fdtd.grid.time_step import COURANT, cfl_limit, round_step, soil_cfl_limit
from daskem.fdtd.grid.yee import Axis, Grid
from daskem.fdtd.materials.surface_impedance import thinnest_cell
from daskem.fdtd.wires.polylines import Segments, lay_out
from daskem.fdtd.wires.snap_nodes import snap_nodes, wanted_nodes
from daskem.scenario import Domain, Scenario
from daskem.scenario.domain import MOST_CELLS_ON_AN_AXIS

GRADING, SOIL_GRADING = 1.2, 1.5
"""The ratio of neighbouring cells around a refined region, and down into the soil."""
TOP_GROWTH, SIDE_GROWTH = 1.4, 1.8
"""The CPML's g on top, and at the sides and under the soil."""
GENTLE_TOP_GROWTH = 1.2
"""For a downward wave or a current-generation model, whose static field comes mostly from high up."""
ENDLESS_REACH = 3e5
"""How far in m an endless wire runs on. Its end is felt after about 0.7 ms."""
CLEARANCE = 2
"""Cells between a solid's end and the CPML, which can amplify the evanescent field of a resonator.

They also hold the TF/SF surface of a distant strike.
"""
THIN = 0.2
"""The share of the domain's cell that wires near the surface of coarse ground get, at most."""


Extension = Callable[[list[np.ndarray], Scenario, Scene, bool], list[np.ndarray]]


def build_grid(
    scenario: Scenario,
    scene: Scene,
    mesh: Mesh | None = None,
    *,
    extend: Extension | None = None,
    levels: Sequence[Fine] = (),
    step_factor: float = 1,
) -> Grid:
    """A scenario's grid, on a chosen mesh or else in its stated cells.

    Beyond those it depends on the domain, ground, buildings, wires and channels, not on outputs or duration.
    To rebuild a stored grid, `extend` replaces the rule for the cells between the domain and the CPML,
    `levels` refines z, and `step_factor` shortens the time step.
    """
    domain = scenario.domain
    width, length, height = domain.size
    cell = mesh.cell if mesh else domain.stated_cell
    top = mesh.nodes[2][-1] if mesh else height + math.ceil(scene.relief / cell[2]) * cell[2]
    polylines, _ = lay_out(scenario, scene)
    segments = Segments.of([polyline.points for polyline in polylines])
    wanted = [np.r_[wanted_nodes(segments, axis), sheet_planes(scene.solids, axis)] for axis in range(3)]
    if mesh:
        (x, y, air), in_soil = map(np.array, mesh.nodes), list(mesh.soil)
    else:
        fine = [refined(domain, axis) for axis in range(3)]
        in_soil = fine[2] = [*fine[2], *levels, *over_shallow_wires(segments, scene, cell[2])]
        x, y, air = (
            snap_nodes(graded_nodes(low, high, cell[axis], fine[axis]), wanted[axis])
            for axis, (low, high) in enumerate([(-width / 2, width / 2), (-length / 2, length / 2), (0, top)])
        )
    across = np.diff(x).min() ** -2 + np.diff(y).min() ** -2
    limit = cfl_limit(across + np.diff(air).min() ** -2)

    soil = _Soil.of(scene)
    buried = -np.r_[segments.tails, segments.heads][:, 2].min(initial=0)
    thinnest = thinnest_cell(soil.eps_r, soil.sigma, limit, across)
    grading = mesh.soil_grading if mesh else SOIL_GRADING
    depths = snap_nodes(soil.depths(domain, cell[2], in_soil, thinnest, buried, grading), -wanted[2])
    if len(depths) > 1:
        limit = min(limit, soil_cfl_limit(soil.eps_r, soil.sigma, across + np.diff(depths).min() ** -2))
    z = np.r_[-depths[:0:-1], air]
    dt = round_step(COURANT * limit * step_factor)
    if domain.boundary != "open":
        return Grid(Axis(x), Axis(y), Axis(z), dt, domain.boundary, cell)

    x, y, z = (extend or partial(_with_room_for_solids, cell))([x, y, z], scenario, scene, not soil.has_floor)
    reach = max([20 * max(width, length, top), *(4 * each.corners[-1][2] for each in scenario.channels)])
    side = (max(reach, ENDLESS_REACH * any(polyline.endless for polyline in polylines)), SIDE_GROWTH)
    below = None if soil.has_floor else (4 * max(width, length), SIDE_GROWTH)
    is_plain = all(each.is_time_invariant and each.direction == "up" for each in scenario.channels)
    above = (reach, TOP_GROWTH if is_plain else GENTLE_TOP_GROWTH)
    ends = [(x, side, side), (y, side, side), (z, below, above)]
    x_axis, y_axis, z_axis = (_with_cpml(*end, domain.layers) for end in ends)
    return Grid(x_axis, y_axis, z_axis, dt, domain.boundary, cell)


def _with_room_for_solids(
    cells: Sequence[float], nodes: list[np.ndarray], scenario: Scenario, scene: Scene, below: bool
) -> list[np.ndarray]:
    """Each axis's nodes, extended over the buildings that a side cuts, and `CLEARANCE` cells past solids.

    `below` says whether there is a CPML under the soil.
    """
    half, is_distant = np.tile(scene.surface.half_size, 2), has_distant_strike(scenario)
    regions = shapely.bounds(scene.regions.outline).reshape(-1, 4).clip(-half, half)
    bounds = np.r_[building_bounds(scenario, scene), regions]
    if is_distant:
        bounds = np.r_[bounds, [half * [-1, -1, 1, 1]]]
    lows = [*bounds[:, :2].min(axis=0, initial=np.inf), nodes[2][0] if is_distant and below else np.inf]
    top = nodes[2][-1] if is_distant else scene.buildings.top.max(initial=-np.inf)
    highs = [*bounds[:, 2:].max(axis=0, initial=-np.inf), top]
    return [
        np.r_[-_beyond(-line[::-1], -low, cell)[::-1], line, _beyond(line, high, cell)]
        for line, low, high, cell in zip(nodes, lows, highs, cells, strict=True)
    ]


def _beyond(nodes: np.ndarray, solid: float, cell: float) -> np.ndarray:
    """Nodes after the last, so that `CLEARANCE` cells follow a solid's end. Small cells grow up to `cell`."""
    added, size = [nodes[-1]], nodes[-1] - nodes[-2]
    while added[-1] < solid + (CLEARANCE - 1e-6) * size:
        added.append(added[-1] + size)
        _check_count(len(added))
        size = max(size, min(size * GRADING, cell)) if added[-1] < solid else size
    return np.array(added[1:])


def least_permittivity(grid: Grid) -> np.ndarray:
    """The eps_r that keeps each z cell stable. It exceeds 1 only in thin cells of soil.

    The grid's highest mode is bounded by that of its stiffest cell, as long as every edge has at least the
    mean permittivity of the cells round it.
    """
    stiffness = grid.x.sizes.min() ** -2 + grid.y.sizes.min() ** -2 + grid.z.sizes**-2
    return (C0 * grid.dt / COURANT) ** 2 * stiffness * (1 - 1e-9)


def graded_nodes(
    low: float,
    high: float,
    cell: float,
    fine: Sequence[Fine],
    ratio: float = GRADING,
    *,
    on_ends: bool = True,
) -> np.ndarray:
    """Nodes from `low` to `high`, at most `cell` apart, and closer in and near the `fine` ranges.

    Cells grow from those by a `ratio`. With `on_ends` the ranges' ends get nodes, where whole cells fit.
    """
    fine = [part for part in fine if part.cell < cell]
    marks = np.unique(np.clip([low, high, *(end for part in fine for end in part[:2])], low, high))
    if not fine:
        _check_count((high - low) / cell - 1e-6)
        return np.linspace(low, high, math.ceil((high - low) / cell - 1e-6) + 1)

    # Samples crowd towards the marks, where the wanted size changes fastest.
    away = np.geomspace(min(part.cell for part in fine) / 8, high - low, 1000 if on_ends else 50)
    at = np.unique(np.clip(marks[:, None] + np.r_[-away, 0, away], low, high))
    sizes = np.minimum(cell, _wanted_size((at[1:] + at[:-1]) / 2, fine, ratio))
    cells = np.r_[0, np.cumsum(np.diff(at) / sizes)]
    _check_count(cells[-1])

    kept = [0.0]
    for mark in np.interp(marks[1:-1], at, cells):
        if on_ends and _fits(mark - kept[-1]) and _fits(cells[-1] - mark):
            kept.append(mark)
    steps = [np.linspace(a, b, math.ceil(b - a - 1e-6) + 1)[1:] for a, b in pairwise([*kept, cells[-1]])]
    return np.interp(np.r_[0, *steps], cells, at)


def _fits(cells: float) -> bool:
    """Whether a stretch holds a whole number of cells without squeezing them much."""
    return cells > 0.5 and math.ceil(cells - 1e-6) <= GRADING * cells


def _wanted_size(at: np.ndarray, fine: Sequence[Fine], ratio: float) -> np.ndarray:
    size = np.full(np.shape(at), np.inf)
    for low, high, cell in fine:
        size = np.minimum(size, cell + math.log(ratio) * np.abs(at - np.clip(at, low, high)))
    return size


def _check_count(cells: float) -> None:
    if cells > MOST_CELLS_ON_AN_AXIS:
        limit = f"more than the limit of {MOST_CELLS_ON_AN_AXIS:,} cells"
        raise ScenarioError(
            [f"domain.refine: an axis would have {limit}. Use larger cells or shorter ranges."]
        )


def refined(domain: Domain, axis: int) -> list[Fine]:
    """The ranges of an axis that `domain.refine` names."""
    spans = [((part.x, part.y, part.z)[axis], part.cell[axis]) for part in domain.refine]
    return [Fine(*span, cell) for span, cell in spans if span]


def over_shallow_wires(segments: Segments, scene: Scene, cell: float) -> list[Fine]:
    """The cell that terrain cuts conducts no current upwards, so a wire needs whole ones above it."""
    is_lying = (segments.tails != segments.heads)[:, :2].any(axis=1)
    x, y, z = np.r_[segments.tails[is_lying], segments.heads[is_lying]].T
    ground = scene.ground_height(x, y)
    is_shallow = (ground - cell < z) & (z < ground)
    if not (scene.relief and scene.needs_sibc and is_shallow.any()):
        return []
    return [Fine(z[is_shallow].min(), ground[is_shallow].max(), THIN * cell)]


class _Soil(NamedTuple):
    """The materials below z = 0 that fields can enter, and how deep they vary."""

    eps_r: np.ndarray
    sigma: np.ndarray
    depth: float
    has_floor: bool
    """Whether there is only perfect conductor below `depth`."""

    @classmethod
    def of(cls, scene: Scene) -> "_Soil":
        buried = scene.solids.take(scene.solids.bottom < 0)
        material = np.r_[scene.strata.material, buried.material]
        bottom = np.r_[scene.strata.depth[1:], np.inf, -buried.bottom]
        lossy = np.isfinite(scene.materials.sigma[material])
        deepest = bottom[lossy].max(initial=0)
        has_floor = bool(np.isfinite(deepest))
        depth = deepest if has_floor else bottom[np.isfinite(bottom)].max(initial=0)
        return cls(
            scene.materials.eps_r[material[lossy]], scene.materials.sigma[material[lossy]], depth, has_floor
        )

    def depths(
        self, domain: Domain, cell: float, refined: list[Fine], thinnest: float, buried: float, grading: float
    ) -> np.ndarray:
        """The depths of the soil's nodes, from 0 down. Wires reach the depth `buried`, in m."""
        if self.has_floor and self.depth == 0:
            return np.zeros(1)
        fine = [part for part in refined if part.low < 0]
        fine += [Fine(-buried - 2 * cell, 0, cell)] * int(buried > 0)
        depth = self.depth
        if not self.has_floor:
            # With no CPML to stand for the deep soil, cells must.
            deep = 2 * cell if domain.boundary == "open" else max(domain.size[:2])
            depth = max(depth * 1.1, deep, *(-part.low for part in fine))
        depths, size = [0.0], max(thinnest, cell / 1000) / grading
        while depths[-1] < depth * (1 - 1e-9):
            size = min(size * grading, float(_wanted_size(np.array(-depths[-1]), fine, GRADING)))
            depths.append(depths[-1] + size)
            _check_count(len(depths))
        if not self.has_floor:
            return np.array(depths)
        # The floor must lie on a node. Dropping a cell and stretching the rest keeps the time step.
        if len(depths) > 2 and depths[-1] > depth * (1 + 1e-9):
            depths.pop()
        return np.array(depths) * (depth / depths[-1])


def _with_cpml(
    nodes: np.ndarray, below: tuple[float, float] | None, above: tuple[float, float], cells: int | None
) -> Axis:
    """Add a CPML at each end that has a (reach in m, growth)."""
    first, last = nodes[1] - nodes[0], nodes[-1] - nodes[-2]
    low = Cpml.reaching(below[0] / first, below[1], cells) if below else Cpml()
    high = Cpml.reaching(above[0] / last, above[1], cells)
    return Axis(extended(nodes, low.cells, high.cells), low, high)


def extended(nodes: np.ndarray, before: int, after: int) -> np.ndarray:
    """With more cells at each end, of the size there."""
    first, last = nodes[1] - nodes[0], nodes[-1] - nodes[-2]
    return np.r_[nodes[0] + np.arange(-before, 0) * first, nodes, nodes[-1] + np.arange(1, after + 1) * last]
