"""Maps of peaks: the greatest magnitude of a field over every step, kept by the kernels as the run goes."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from daskem.constants import Z0
from daskem.fdtd.feature import Block, BlockFeature, ColumnList, Feature, StateSize
from daskem.fdtd.geometry.cut_cells import CutCells
from daskem.fdtd.grid.yee import Grid
from daskem.fdtd.monitors.lattice_share import LatticeShare
from daskem.fdtd.monitors.monitor import FieldMonitor, Variable
from daskem.fdtd.monitors.outputs import MapPatch, Outputs
from daskem.fdtd.monitors.sampler import Taps
from daskem.fdtd.monitors.sampling import Lattice, bracket
from daskem.fdtd.ragged import offsets
from daskem.kernels.layout import LANES, PARTIAL_SUM, PEAK, PEAK_VALUES, TAPPED_PEAK, VECTOR_TAP, KernelCall
from daskem.scenario import Scenario


class PeakField(NamedTuple):
    """A vector whose magnitude can be tracked."""

    symbol: str
    units: str
    is_magnetic: bool
    is_derivative: bool
    """A derivative is the difference of two successive values, over Δt."""

    @property
    def lag(self) -> float:
        """How many steps its samples lie behind the new E: H is half a step older, and so is a difference."""
        return (self.is_magnetic + self.is_derivative) / 2


PEAK_FIELDS = {
    "E": PeakField("|E|", "V/m", is_magnetic=False, is_derivative=False),
    "H": PeakField("|H|", "A/m", is_magnetic=True, is_derivative=False),
    "dEdt": PeakField("|dE/dt|", "V/m/s", is_magnetic=False, is_derivative=True),
    "dHdt": PeakField("|dH/dt|", "A/m/s", is_magnetic=True, is_derivative=True),
}
ROUND_THE_CENTRE = (
    [(0, 0, 0), (0, 0, 1), (1, 0, 0), (1, 1, 0), (2, 0, 0), (2, 1, 0), (2, 0, 1), (2, 1, 1)],
    [(0, 0, 0), (0, 1, 0), (1, 0, 0), (1, 0, 1), *[(2, 0, 0)] * 4],
)
"""The `PEAK_VALUES` of E and of H: each one's axis, and its columns east and north of the cell's."""


def shielding_name(field: str) -> str:
    return f"{field}_shielding"


@dataclass(frozen=True, eq=False)
class PeakMonitor(FieldMonitor):
    steps: int
    """The length of the run."""
    has_shielding: bool
    has_time: bool

    @property
    def variables(self) -> list[Variable]:
        found = []
        for name in self.fields:
            symbol, units, *_ = PEAK_FIELDS[name]
            found.append(Variable(name, units, f"peak {symbol}"))
            found.append(Variable(f"{name}_at_end", "1", f"peak {symbol} is the last sample", is_flag=True))
            if self.has_time:
                found.append(Variable(f"{name}_time", "s", f"time of peak {symbol}"))
            if self.has_shielding:
                found.append(Variable(shielding_name(name), "dB", f"shielding of {symbol}"))
        return found

    def times_before(self, step: int) -> int:
        return 0

    def is_due(self, start: int, stop: int) -> bool:
        return stop == self.steps

    def vectors(self, field: str) -> int:
        """The auxiliary state of an entry: the greatest square, a derivative's last x, y and z, the time."""
        return 1 + 3 * PEAK_FIELDS[field].is_derivative + self.has_time


class Peaks(Feature):
    monitors: list[PeakMonitor]

    def __init__(self, scenario: Scenario, cut_cells: CutCells, steps: int) -> None:
        self.cut_cells, self.grid = cut_cells, cut_cells.grid
        self.monitors = [
            PeakMonitor(
                f"peaks/{wanted.name}",
                # The kernel finds magnitudes on the vertical through a cell's centre.
                Lattice.over(scenario, cut_cells.scene, self.grid, wanted, centred=True),
                wanted.fields,
                None,
                steps,
                wanted.shielding,
                wanted.time,
            )
            for wanted in scenario.peaks
        ]

    def in_block(self, block: Block) -> "BlockPeaks":
        peaks, readings = [], []
        for monitor in self.monitors:
            share = LatticeShare(self.grid, monitor.lattice, block.owned)
            fields = sorted({PEAK_FIELDS[field].is_magnetic for field in monitor.fields})
            entry = _entries_of_a_column(self.grid, monitor.lattice)[1]
            near, taps = block.kept(
                monitor.group, share.near_surfaces, self.cut_cells, fields, entry, block.threads
            )
            peaks += [RunningPeak(monitor, field, block, near) for field in monitor.fields]
            readings += [taps[PEAK_FIELDS[field].is_magnetic] for field in monitor.fields]
        return BlockPeaks(peaks, readings)

    def state_sizes(self) -> Iterator[StateSize]:
        for monitor in self.monitors:
            share = LatticeShare(self.grid, monitor.lattice, self.grid.columns)
            entries = len(_entries_of_a_column(self.grid, monitor.lattice)[0])
            along = (
                np.bincount(cells, minlength=n)
                for cells, n in zip(share.cells, self.grid.columns.shape, strict=True)
            )
            yield StateSize(LANES * entries * sum(map(monitor.vectors, monitor.fields)), *along)


def _entries_of_a_column(grid: Grid, lattice: Lattice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Entries of `LANES` levels: each one's lowest height of a lattice, and each height's entry and lane."""
    nodes = bracket(grid, 0, 2, lattice.positions[2])[0]
    _, lowest, entry = np.unique((nodes - nodes[0]) // LANES, return_index=True, return_inverse=True)
    return lowest, entry, nodes - nodes[lowest][entry]


class RunningPeak:
    """One field of one map in a block.

    Cell (i, j) keeps its peak in the record of column (i, j). The kernels raise it at column (i + 1, j + 1),
    the last that it reads. An entry is interpolated as one vector, unless it is `near` a surface.
    """

    def __init__(self, monitor: PeakMonitor, field: str, block: Block, near: np.ndarray) -> None:
        self.monitor, self.field, self.block, self.near = monitor, field, block, near
        self.owned = LatticeShare(block.grid, monitor.lattice, block.owned)
        self.lowest, self.entry, self.lane = _entries_of_a_column(block.grid, monitor.lattice)
        padded = LatticeShare(block.grid, monitor.lattice, block.records.region)
        i, j, _ = np.meshgrid(*padded.cells, self.lowest, indexing="ij")
        offset = block.records.reserve_each(i.ravel(), j.ravel(), LANES * monitor.vectors(field))
        self.offset = offset.reshape(i.shape)[np.ix_(*map(np.searchsorted, padded.cells, self.owned.cells))]
        self.before_last_step = np.empty(0)

    def _first(self) -> np.ndarray:
        """Where the auxiliary state of each entry begins, over (x, y, entry)."""
        i, j = self.owned.cells
        return self.block.records.index(i[:, None, None], j[:, None], self.offset)

    def _entries(self, dtype: np.dtype, auxiliary: np.ndarray) -> np.ndarray:
        entries = np.zeros(auxiliary.shape, dtype)
        entries["auxiliary"], entries["previous"] = auxiliary, LANES * PEAK_FIELDS[self.field].is_derivative
        entries["when"] = LANES * (self.monitor.vectors(self.field) - 1) * self.monitor.has_time
        return entries

    def interpolated(self) -> ColumnList:
        """The `PEAK` entries."""
        is_far = np.ones((*self.owned.shape[:2], len(self.lowest)), bool)
        x, y, z = np.unravel_index(self.near, self.owned.shape)
        is_far[x, y, self.entry[z]] = False
        (x, y, _), records = np.nonzero(is_far), self.block.records
        i, j = self.owned.cells[0][x], self.owned.cells[1][y]
        entries = self._entries(PEAK, self._first()[is_far])
        first, levels = 3 * PEAK_FIELDS[self.field].is_magnetic, []
        for name, component in ("level_weight", first), ("upright_weight", first + 2):
            below, _, weight = self.owned.bracket(component, 2)
            level, entries[name] = (
                np.broadcast_to(each[..., self.lowest], is_far.shape)[is_far] for each in (below, weight)
            )
            levels.append(level)
        places = ROUND_THE_CENTRE[PEAK_FIELDS[self.field].is_magnetic]
        for name, (axis, east, north) in zip(PEAK_VALUES, places, strict=True):
            index = records.field_index(i + east, j + north, levels[axis == 2], first + axis)
            entries[name] = index - entries["auxiliary"]
        return ColumnList(entries, records.flat_column(i + 1, j + 1))

    def tapped(
        self, taps: Taps, first_point: int, first_tap: int
    ) -> tuple[ColumnList, ColumnList, np.ndarray]:
        """The `TAPPED_PEAK` entries, their `PARTIAL_SUM` entries and their taps, after so many of others.

        A column can read only itself and those south and west of it. So of a point's 3 × 3 columns, the west
        and south ones are first summed at (i, j), (i, j + 1) and (i + 1, j).
        """
        records, (x, y, z) = self.block.records, np.unravel_index(self.near, self.owned.shape)
        cells = np.column_stack([self.owned.cells[0][x], self.owned.cells[1][y]])
        step = taps.value[:, :2] - cells[taps.point]
        part = 4 * taps.point + np.where((step >= 0).all(axis=1), 3, step.clip(0) @ [2, 1])
        peaks = self._entries(TAPPED_PEAK, self._first()[x, y, self.entry[z]] + self.lane[z])
        order, table = np.argsort(part, kind="stable"), np.zeros(len(part), VECTOR_TAP)
        table["offset"] = (records.field_index(*taps.value.T) - peaks["auxiliary"][taps.point])[order]
        table["x"], table["y"], table["z"] = taps.weights[order].T

        ends = first_tap + offsets(part, 4 * len(peaks))
        sums = np.zeros((len(peaks), 4), PARTIAL_SUM)
        sums["first_tap"], sums["stop_tap"] = ends[:-1].reshape(-1, 4), ends[1:].reshape(-1, 4)
        sums["auxiliary"] = peaks["auxiliary"][:, None]
        sums["slot"] = 9 * (first_point + np.arange(len(peaks)))[:, None] + [0, 3, 6, 0]
        for name in "first_tap", "stop_tap", "slot":
            peaks[name] = sums[name][:, 3]
        columns = records.flat_column(cells[:, :1] + [0, 0, 1, 1], cells[:, 1:] + [0, 1, 0, 1])
        is_used = (sums["first_tap"] < sums["stop_tap"]) & (np.arange(4) < 3)
        return ColumnList(peaks, columns[:, 3]), ColumnList(sums[is_used], columns[is_used]), table

    def read(self, state: np.ndarray, vector: int = 0) -> np.ndarray:
        """One vector of the auxiliary state at the block's own points, over (x, y, z)."""
        return state[self._first()[..., self.entry] + self.lane + LANES * vector]

    def patches(self, state: np.ndarray) -> Iterator[MapPatch]:
        """The map in SI units, once the run has ended."""
        kind, squares = PEAK_FIELDS[self.field], self.read(state)
        scale = 1 / ((Z0 if kind.is_magnetic else 1) * (self.block.grid.dt if kind.is_derivative else 1))
        found = {
            self.field: np.sqrt(squares) * float(scale),
            f"{self.field}_at_end": squares > self.before_last_step,
        }
        if self.monitor.has_time:
            taken = self.read(state, self.monitor.vectors(self.field) - 1)
            found[f"{self.field}_time"] = np.maximum(taken - kind.lag, 0) * float(self.block.grid.dt)
        return (MapPatch(self.monitor.group, name, 0, self.owned.corner, found[name]) for name in found)


class BlockPeaks(BlockFeature):
    """The run's last step is a kernel call of its own, to see which peaks that step still raises."""

    def __init__(self, peaks: list[RunningPeak], taps: list[Taps]) -> None:
        self.recorded = [peak for peak in peaks if not peak.owned.is_empty]
        self.taps = [each for peak, each in zip(peaks, taps, strict=True) if not peak.owned.is_empty]

    def tables(self) -> dict[str, Any]:
        peaks, sums, taps = list[ColumnList](), list[ColumnList](), [np.zeros(0, VECTOR_TAP)]
        for peak in self.recorded:
            # Popped, since the table takes their place.
            found = peak.tapped(
                self.taps.pop(0), sum(len(each.entries) for each in peaks), sum(map(len, taps))
            )
            peaks, sums, taps = [*peaks, found[0]], [*sums, found[1]], [*taps, found[2]]
        return {
            "peaks": ColumnList.joined(PEAK, [peak.interpolated() for peak in self.recorded]),
            "tapped_peaks": ColumnList.joined(TAPPED_PEAK, peaks),
            "partial_sums": ColumnList.joined(PARTIAL_SUM, sums),
            "vector_taps": np.concatenate(taps, dtype=VECTOR_TAP),
        }

    def call_end(self, start: int, stop: int) -> int:
        return stop - 1 if stop - start > 1 and self._due(start, stop) else stop

    def before_call(self, state: np.ndarray, start: int, stop: int) -> dict[str, Any]:
        for peak in self._due(start, stop):
            peak.before_last_step = peak.read(state)
        return {"partials": np.zeros(9 * sum(len(peak.near) for peak in self.recorded), state.dtype)}

    def after_call(self, state: np.ndarray, call: KernelCall) -> Outputs:
        due = self._due(call.step, call.step + len(call.active))
        return Outputs(patches=[patch for peak in due for patch in peak.patches(state)])

    def _due(self, start: int, stop: int) -> list[RunningPeak]:
        return [peak for peak in self.recorded if peak.monitor.is_due(start, stop)]
