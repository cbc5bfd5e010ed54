"""The reciprocal run of one measured quantity.

A quantity is a weighted sum of the grid's values, y = Σ w_e E_e + Σ w_h H_h. Multiplied by the cells' volumes
V, the Yee scheme is symmetric in any linear, isotropic scene. So drive the grid with

    J_e = w_e i0(t) / V_e,    M_h = −w_h i0(t) / V_h

and call the field E'. A channel that puts the current moment m_k i0(t − d_k) on each edge k then gives

    y(t) = Σ_k m_k E'_k(t − d_k)

wherever it stands. `column_sums` takes that sum in the domain, and `above_domain` and `far_top` beyond it.
"""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from daskem.constants import MU0
from daskem.fdtd.feature import Feature
from daskem.fdtd.grid.yee import Grid, is_half
from daskem.fdtd.growth_guard import HEADROOM, MOST_SAMPLES, GrowthGuard
from daskem.fdtd.model import Model
from daskem.fdtd.monitors.probes import SeriesMonitor
from daskem.fdtd.monitors.snapshots import Snapshots
from daskem.fdtd.reciprocity.column_sums import FRAME_STEPS, STEPS_PER_SAMPLE, ColumnSums
from daskem.fdtd.reciprocity.far_top import feels_top
from daskem.fdtd.reciprocity.strike_points import StrikePoints
from daskem.fdtd.sources.antialiasing import antialiased
from daskem.fdtd.sources.impressed_currents import SOURCE, Sources
from daskem.fdtd.sources.waveforms import RunningMeans, Sampler

GROUPS = ("probes", "voltages", "currents")
SPARE_STEPS = 16
"""Taken after the last time, for interpolation."""


class Quantity(NamedTuple):
    """One series of a run."""

    monitor: SeriesMonitor
    variable: str
    probe: int

    @property
    def position(self) -> np.ndarray:
        return np.array([self.monitor.coordinates[axis][self.probe] for axis in "xyz"])

    def __str__(self) -> str:
        return f'{self.variable} of "{self.monitor.names[self.probe]}"'


def quantities(model: Model, components: Collection[str]) -> Iterator[Quantity]:
    """The chosen components of each probe, and every voltage and current."""
    for monitor in model.series_monitors:
        if monitor.group in GROUPS:
            wanted = [name for name in monitor.units if monitor.group != "probes" or name in components]
            yield from (Quantity(monitor, name, n) for n in range(len(monitor.names)) for name in wanted)


def lag(model: Model) -> int:
    """The samples by which the reciprocal run trails the forward one.

    Its drive is the mean of i0 over twice that time. That is about the front's time to cross the finest cell,
    over which a forward run takes the mean too.
    """
    grid, [channel] = model.grid, model.scenario.channels
    crossing = grid.z.sizes[grid.z.centres > 0].min() / channel.speed
    return max(round(crossing / (2 * STEPS_PER_SAMPLE * grid.dt)), 1)


def column_sums(model: Model) -> ColumnSums:
    """The monitor that all of a model's reciprocal runs share."""
    grid, [channel], points = model.grid, model.scenario.channels, StrikePoints.of(model)
    frames = math.ceil((model.steps + STEPS_PER_SAMPLE * lag(model) + SPARE_STEPS) / FRAME_STEPS)
    region = points.region
    if feels_top(grid, channel, points, frames * FRAME_STEPS * grid.dt):
        region = region._replace(i0=1, i1=grid.x.cells, j0=1, j1=grid.y.cells)
    return ColumnSums(grid, channel, points, region, frames)


@dataclass(frozen=True, eq=False, kw_only=True)
class ReciprocalModel(Model):
    """A model whose source is one of its quantities, and whose one output is the frames of `sums`."""

    sums: ColumnSums
    greatest_h: float

    @classmethod
    def of(cls, model: Model, sums: ColumnSums, quantity: Quantity) -> "ReciprocalModel":
        grid = model.grid
        current = antialiased(model.on_grid, grid.dt).channels[0].current
        width = 2 * STEPS_PER_SAMPLE * lag(model) * grid.dt
        terms, waves = _drive(model, quantity, RunningMeans(current, (width,), grid.dt))
        outputs = ("probes", "probe_lines", "voltages", "currents", "snapshots", "peaks")
        changes = {
            "scenario": model.scenario.model_copy(update=dict.fromkeys(outputs, ())),
            "sources": Sources(as_sources(terms, grid), waves),
            "lines": None,
            "wiring": replace(model.wiring, monitors=()),
        }
        # A generous bound, for an electric or a magnetic source: an instability passes any bound soon.
        times, interval = np.linspace(0, sums.frames * FRAME_STEPS * grid.dt, MOST_SAMPLES, retstep=True)
        amperes, cell = current(times), min(axis.sizes.min() for axis in grid.axes)
        drive = np.abs(np.diff(amperes, prepend=0)).sum() + np.abs(amperes).sum() * interval / MU0
        greatest_h = HEADROOM * np.abs(terms["weight"]).sum() * drive / min(cell, cell**3)
        kept = {field.name: getattr(model, field.name) for field in fields(model)}
        kept.update(changes)
        return cls(**kept, sums=sums, greatest_h=float(greatest_h) or math.inf)

    @property
    def steps(self) -> int:
        return self.sums.frames * FRAME_STEPS

    @cached_property
    def guard(self) -> GrowthGuard:
        return GrowthGuard(self.greatest_h)

    @cached_property
    def features(self) -> list[Feature]:
        """The sums take the place of the snapshots, whose captures they use."""
        cpml, *others = super().features
        return [cpml, self.sums, *(each for each in others if not isinstance(each, Snapshots))]


def _drive(model: Model, quantity: Quantity, i0: Sampler) -> tuple[np.ndarray, Sampler]:
    """The `TERM` records that a quantity reads, and the waves to drive them with, which `series` numbers."""
    group, name = quantity.monitor.group, quantity.monitor.names[quantity.probe]
    for monitor in model.summed_monitors:
        if monitor.group == group and name in monitor.names:
            terms, variable = (
                monitor.terms_in(model.grid.columns),
                list(monitor.units).index(quantity.variable),
            )
            terms = terms[terms["series"] == variable * len(monitor.names) + monitor.names.index(name)]
            terms["series"] = 0
            return terms, i0
    from daskem.fdtd.reciprocity.line_currents import line_drive  # It imports the lines' kernels.

    assert model.lines
    return line_drive(model.lines, (group, quantity.variable, name), i0, model.grid.dt)


def as_sources(terms: np.ndarray, grid: Grid) -> np.ndarray:
    """`TERM` records as the `SOURCE` records that are reciprocal to them.

    A series has H as the mean of two half steps, and so M is the mean of two samples of the wave.
    """
    sources, is_magnetic, volume = np.zeros(len(terms), SOURCE), terms["component"] >= 3, np.ones(len(terms))
    for name in ("i", "j", "k", "component"):
        sources[name] = terms[name]
    for component in range(6):
        chosen = terms["component"] == component
        for n, axis in enumerate(grid.axes):
            half, index = is_half(component, n), terms["ijk"[n]][chosen]
            # A probe on the domain's edge reads half a cell into the CPML, where cells are a little longer.
            stretch = axis.static_stretch(index + half / 2)
            volume[chosen] *= (axis.sizes if half else axis.duals)[index] * stretch
    sources["amplitude"] = np.where(is_magnetic, -1, 1) * terms["weight"] / volume
    sources["wave"], sources["delay"] = terms["series"], is_magnetic / 2
    return sources
