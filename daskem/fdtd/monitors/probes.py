"""Point monitors: time series as weighted sums of the grid's own values."""

from dataclasses import dataclass

import numpy as np

from daskem.fdtd.geometry.cut_cells import CutCells
from daskem.fdtd.grid.yee import FIELDS, Region
from daskem.fdtd.monitors.monitor import Monitor, Variable, field_units
from daskem.fdtd.monitors.sampler import Sampler, patches
from daskem.fdtd.monitors.sampling import cell_of
from daskem.scenario import Scenario

# A term of a series. The block that owns column `anchor` reads it, so it must lie within one column of there.
TERM = np.dtype(
    [
        ("series", np.int32),
        ("i", np.int32),
        ("j", np.int32),
        ("k", np.int32),
        ("component", np.int32),
        ("anchor", np.int32, 2),
        ("weight", np.float64),
    ]
)


@dataclass(frozen=True, eq=False)
class SeriesMonitor(Monitor):
    """A stored group over (time, probe). Series ``v * len(names) + p`` is variable v at probe p."""

    names: list[str]
    units: dict[str, str]
    """Of each variable."""
    terms: np.ndarray
    """`TERM` records, each adding its `weight` times a component in SI units."""
    coordinates: dict[str, np.ndarray]
    """In m, for each probe."""
    has_derivatives: bool = False

    @property
    def count(self) -> int:
        """The series that the kernels sum. Derivatives are taken from those afterwards."""
        return len(self.units) * len(self.names)

    @property
    def variables(self) -> list[Variable]:
        found = [Variable(name, units, name) for name, units in self.units.items()]
        slopes = [Variable(derivative_name(name), f"{units}/s", f"d{name}/dt") for name, units, *_ in found]
        return found + slopes * self.has_derivatives

    def times_before(self, step: int) -> int:
        # After a single step there are no derivatives yet.
        return step if step > 1 else 0

    def values_per_time(self) -> int:
        return len(self.variables) * len(self.names)

    def terms_in(self, owned: Region) -> np.ndarray:
        """A copy of the terms that a block reads."""
        return self.terms[owned.holds(*self.terms["anchor"].T)]


@dataclass(frozen=True, eq=False, kw_only=True)
class ProbeMonitor(SeriesMonitor):
    """All six components at each probe. Each block finds the terms of its own probes, so `terms` is empty."""

    cut_cells: CutCells

    def terms_in(self, owned: Region) -> np.ndarray:
        points = np.column_stack([self.coordinates[axis] for axis in "xyz"])
        cells = np.column_stack([cell_of(self.cut_cells.grid, axis, points[:, axis]) for axis in (0, 1)])
        own, found = np.flatnonzero(owned.holds(*cells.T)), [self.terms]
        for probes in (own[patch] for patch in patches(cells[own])):
            sampler = Sampler(self.cut_cells, *cells[probes].T)
            kinds = sampler.readings(points[probes])
            for is_magnetic in False, True:
                taps = sampler.taps(points[probes], is_magnetic, kinds).of_points(probes)
                tap, axis = np.nonzero(taps.weights)
                terms = np.zeros(len(tap), TERM)
                terms["series"] = (axis + 3 * is_magnetic) * len(points) + taps.point[tap]
                terms["i"], terms["j"], terms["k"], terms["component"] = taps.value[tap].T
                terms["anchor"], terms["weight"] = cells[taps.point[tap]], taps.weights[tap, axis]
                found.append(terms)
        return np.concatenate(found)


def derivative_name(variable: str) -> str:
    return f"d{variable}dt"


def probe_monitor(scenario: Scenario, cut_cells: CutCells) -> ProbeMonitor:
    probes = scenario.all_probes
    x, y, height = np.array([(*probe.at, probe.z) for probe in probes], float).reshape(-1, 3).T
    return ProbeMonitor(
        "probes",
        [probe.name for probe in probes],
        {field: field_units(field) for field in FIELDS},
        np.zeros(0, TERM),
        {"x": x, "y": y, "z": cut_cells.scene.ground_height(x, y) + height},
        any(probe.derivatives for probe in probes),
        cut_cells=cut_cells,
    )
