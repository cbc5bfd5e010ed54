"""Time series as weighted sums of the grid's own values."""

from dataclasses import dataclass
from itertools import product

import numpy as np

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
    """One stored group of series over (time, probe). Series ``v * len(names) + p`` is variable v at probe p."""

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
    surface = scene.ground_height(x, y)
    at = x, y, surface + height
    terms = np.zeros((len(FIELDS), len(probes), 8), TERM)
    terms["series"] = np.arange(len(FIELDS) * len(probes)).reshape(len(FIELDS), -1, 1)
    terms["anchor"] = np.stack([cell_of(grid, 0, x), cell_of(grid, 1, y)], axis=1)[:, None]
    terms["weight"] = terms["share"] = 1
    for component in range(len(FIELDS)):
        brackets = [
            bracket(grid, component, axis, at[axis], surface if axis == 2 else None) for axis in range(3)
        ]
        for corner, sides in enumerate(product((0, 1), repeat=3)):
            term = terms[component, :, corner]
            term["component"] = component
            for axis, (side, (below, above, weight)) in enumerate(zip(sides, brackets, strict=True)):
                term["ijk"[axis]] = above if side else below
                is_own_direction = component < 3 and is_half(component, axis)
                term["share" if is_own_direction else "weight"] *= weight if side else 1 - weight
                if is_own_direction:
                    term["across"] = (above - below) * (-1 if side else 1)
    return Readings(
        "probes",
        [probe.name for probe in probes],
        {field: field_units(field) for field in FIELDS},
        terms[terms["share"] * terms["weight"] != 0],
        {"x": x, "y": y, "z": at[2]},
        any(probe.derivatives for probe in probes),
    )
