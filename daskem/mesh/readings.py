"""Time series as weighted sums of the grid's own values."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from daskem.mesh.gaps import across_gaps, as_meshed, in_a_conductor, near_a_building
from daskem.mesh.grid import FIELDS, Grid, is_half
from daskem.mesh.sampling import bracket, cell_of
from daskem.mesh.scene import Scene
from daskem.scenario import Scenario

# A term of a series. The block that owns column `anchor` reads it, so it must lie within one column of there.
# `across` is +1 or -1 where a probe interpolates E along its own direction: the way to the other term.
TERM = np.dtype(
    [
        ("series", np.int32),
        ("i", np.int32),
        ("j", np.int32),
        ("k", np.int32),
        ("component", np.int32),
        ("anchor", np.int32, 2),
        ("across", np.int32),
        ("share", np.float64),
        ("weight", np.float64),
    ]
)


@dataclass(frozen=True, eq=False)
class Readings:
    """A stored group over (time, probe). Series ``v * len(names) + p`` is variable v at probe p."""

    group: str
    names: list[str]
    units: dict[str, str]
    """Of each variable."""
    terms: np.ndarray
    """`TERM` records, each adding ``share * weight`` times a component in SI units."""
    coordinates: dict[str, np.ndarray]
    """In m, for each probe."""
    has_derivatives: bool = False

    @property
    def count(self) -> int:
        return len(self.units) * len(self.names)


def field_units(field: str) -> str:
    return {"E": "V/m", "H": "A/m"}[field[0]]


def probe_readings(scenario: Scenario, scene: Scene, grid: Grid) -> Readings:
    """All six components at each probe, interpolated linearly."""
    probes = scenario.all_probes
    x, y, height = np.array([(*probe.at, probe.z) for probe in probes], float).reshape(-1, 3).T
    terms = np.zeros((len(FIELDS), len(probes), 8), TERM)
    terms["series"] = np.arange(len(FIELDS) * len(probes)).reshape(len(FIELDS), -1, 1)
    terms["anchor"] = np.stack([cell_of(grid, 0, x), cell_of(grid, 1, y)], axis=1)[:, None]
    terms["weight"] = terms["share"] = 1
    by_walls, inside = near_a_building(scene, grid, x, y), in_a_conductor(scene, x, y, height)
    near = np.flatnonzero(by_walls | (scene.relief > 0))
    meshed = _as_meshed(scene, grid, np.array([x, y, height]), by_walls, inside)
    for component in range(len(FIELDS)):
        places = [
            (x, y, height)[n] if n == component else meshed[n][int(is_half(component, n))] for n in range(3)
        ]
        at = _interpolate(terms[component], scene, grid, component, *places)
        if component < 3 and len(near):
            terms[component, near] = _outside_conductors(
                terms[component, near], scene, grid, at[component, near], inside[near]
            )
    return Readings(
        "probes",
        [probe.name for probe in probes],
        {field: field_units(field) for field in FIELDS},
        terms[terms["share"] * terms["weight"] != 0],
        {"x": x, "y": y, "z": scene.ground_height(x, y) + height},
        any(probe.derivatives for probe in probes),
    )


def _as_meshed(
    scene: Scene, grid: Grid, probes: np.ndarray, by_walls: np.ndarray, inside: np.ndarray
) -> np.ndarray:
    """Where to read probes given as rows of x, y and height, over (axis, on nodes or in cells, probe)."""
    meshed = probes[:, None].repeat(2, axis=1)
    if scene.relief:  # Closer to the ground, the surface that cuts a cell may be the terrain's.
        by_walls = by_walls & (probes[2] > grid.z.sizes[grid.z.centres > 0].max())
    points = probes[:, by_walls]
    ground = scene.ground_height(*points[:2])
    points[2] += ground
    for axis in range(3):
        meshed[axis][:, by_walls] = (
            as_meshed(scene, grid, axis, points, inside[by_walls]) - (axis == 2) * ground
        )
    return meshed


def _interpolate(
    terms: np.ndarray,
    scene: Scene,
    grid: Grid,
    component: int,
    x: np.ndarray,
    y: np.ndarray,
    height: np.ndarray,
) -> np.ndarray:
    """Fill in terms over (probe, corner), and give the points they read, in m over (axis, probe, corner).

    Each column is read at the probe's height above that column's own ground.
    """
    terms["component"] = component
    at = np.empty((3, *terms.shape))
    at[0], at[1] = x[:, None], y[:, None]
    surface = None
    for axis, side in enumerate(np.array(list(product((0, 1), repeat=3))).T):
        if axis == 2:
            column = (grid.axes[n].positions(is_half(component, n))[terms["ij"[n]]] for n in range(2))
            surface = scene.ground_height(*column).ravel()
            at[2] = surface.reshape(terms.shape) + height[:, None]
        found = bracket(grid, component, axis, at[axis].ravel(), surface)
        below, above, weight = (part.reshape(terms.shape) for part in found)
        terms["ijk"[axis]] = np.where(side, above, below)
        is_own_direction = component < 3 and is_half(component, axis)
        terms["share" if is_own_direction else "weight"] *= np.where(side, weight, 1 - weight)
        if is_own_direction:
            terms["across"] = (above - below) * (1 - 2 * side)
    return at


def _outside_conductors(
    terms: np.ndarray, scene: Scene, grid: Grid, at: np.ndarray, inside: np.ndarray
) -> np.ndarray:
    """The terms of one E component, changed where a conductor's surface cuts the probe's own edge."""
    flat, axis = terms.ravel(), int(terms["component"][0, 0])
    index = np.column_stack([flat[name] for name in "ijk"])
    index[:, axis] = cell_of(grid, axis, at.ravel())
    index, factor = across_gaps(scene, grid, axis, index, inside.repeat(terms.shape[1]))
    cut = ~np.isnan(factor)
    for name, values in zip("ijk", index.T, strict=True):
        flat[name][cut] = values[cut]
    flat["weight"][cut] *= factor[cut]
    flat["across"][cut] = 0
    return flat.reshape(terms.shape)
