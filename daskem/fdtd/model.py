"""A scenario made ready for the workers."""

import math
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from daskem.fdtd.boundaries.cpml import CpmlBoundary
from daskem.fdtd.boundaries.cpml_damping import damping_times, with_damping
from daskem.fdtd.boundaries.mur import MurBoundary
from daskem.fdtd.feature import Feature
from daskem.fdtd.geometry.cut_cells import CutCells
from daskem.fdtd.geometry.domain_edge import bounded_scene
from daskem.fdtd.geometry.scene import Scene, build_scene, fitted_to_mesh
from daskem.fdtd.geometry.voxelize import voxelize
from daskem.fdtd.grid.grading import build_grid
from daskem.fdtd.grid.mesh import Mesh
from daskem.fdtd.grid.yee import Grid, Region
from daskem.fdtd.growth_guard import GrowthGuard
from daskem.fdtd.influence import DomainOfInfluence
from daskem.fdtd.lines.choice import Choice, choose_models
from daskem.fdtd.lines.coupling import Lines, couple_lines, for_the_mesher, needs_grid, token_grid, token_mesh
from daskem.fdtd.materials.dispersion import DebyePoles
from daskem.fdtd.materials.inductive_sheets import with_reinforcement
from daskem.fdtd.materials.media import Media
from daskem.fdtd.meshing.choice import choose_mesh
from daskem.fdtd.monitors.monitor import FieldMonitor, Monitor
from daskem.fdtd.monitors.peaks import Peaks
from daskem.fdtd.monitors.placement import refuse_outputs_off_the_grid
from daskem.fdtd.monitors.probes import SeriesMonitor, probe_monitor
from daskem.fdtd.monitors.sampling import TIME_TOLERANCE, interior_cells
from daskem.fdtd.monitors.series import TimeSeries
from daskem.fdtd.monitors.snapshots import Snapshots
from daskem.fdtd.sources.antialiasing import antialiased
from daskem.fdtd.sources.channel import strike_sources, without_towers
from daskem.fdtd.sources.impressed_currents import SOURCE, Sources
from daskem.fdtd.sources.injection import Injection
from daskem.fdtd.sources.waveforms import ConcatenatedWaves
from daskem.fdtd.wires.lumped_elements import LumpedElements
from daskem.fdtd.wires.wiring import Wiring, build_wiring
from daskem.scenario import Scenario

if TYPE_CHECKING:
    from daskem.fdtd.lines.stepping import LineStepper


@dataclass(frozen=True, eq=False)
class Model:
    """Everything about a run but its fields. Its size goes with the scene and the outputs, not the grid."""

    scenario: Scenario
    scene: Scene
    grid: Grid
    sources: Sources
    wiring: Wiring = field(default_factory=Wiring)
    mesh: Mesh | None = None
    """What was chosen for the accuracy. None if the stated cell is used as it is."""
    choice: Choice | None = None
    """Which of the scenario's overhead lines are meshed."""
    lines: Lines | None = None
    """The others, if they record anything."""
    needs_grid: bool = True
    """If not, only `lines` are stepped, and `grid` is a token that carries their time step."""

    @property
    def cells(self) -> int:
        return self.grid.cells * self.needs_grid

    @property
    def on_grid(self) -> Scenario:
        """The scenario without the overhead lines that are not meshed."""
        return self.choice.on_grid if self.choice else self.scenario

    @property
    def notes(self) -> tuple[str, ...]:
        """What a user should know of how the scenario was read."""
        return (*self.scene.report.notes, *(self.choice.remarks if self.choice else ()))

    @property
    def for_mesher(self) -> Scenario:
        """The scenario as the mesher saw it."""
        return for_the_mesher(self.choice, self.scene) if self.choice else self.scenario

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(self.scenario.precision)

    @property
    def steps(self) -> int:
        return steps_for(self.scenario.duration, self.grid.dt)

    @property
    def reach(self) -> int:
        """How many columns a change can spread in one step."""
        return self.wiring.thin_wires.reach

    @cached_property
    def influence(self) -> DomainOfInfluence:
        """Wires count as sources, since they carry a change faster than the grid does."""
        places = self.sources.entries, self.wiring.thin_wires.currents, self.wiring.thin_wires.voltages
        i, j = (np.concatenate([each[index] for each in places]) for index in "ij")
        return DomainOfInfluence.of(i, j, self.sources.quiet_steps)

    def cell_updates(self, stop: int) -> int:
        """How many are made before a step. Cells that the field cannot yet have reached take none."""
        return self.cells * self.influence.column_steps(self.grid.columns, stop) // self.grid.columns.size

    @property
    def interior(self) -> tuple[slice, ...]:
        """The cells that results cover, along each axis."""
        return interior_cells(self.scenario, self.scene, self.grid)

    @cached_property
    def meshed_scene(self) -> Scene:
        """The scene as bounded by the domain, less the buildings for which the tower model stands."""
        return bounded_scene(self.scenario, without_towers(self.scenario, self.scene, self.wiring.struck))

    @cached_property
    def pole_times(self) -> np.ndarray:
        """The relaxation times in s of the poles in `media`: the materials', the CPML's, the steel's."""
        steel = [np.inf] * bool(self.scene.solids.reinforcement.any())
        return np.r_[self.scene.pole_times, damping_times(self.scene, self.grid), steel]

    @cached_property
    def cut_cells(self) -> CutCells:
        return CutCells(self.meshed_scene, self.grid)

    def media(self, region: Region) -> Media:
        """The materials of some columns. Wires are no part of them."""
        media = voxelize(self.meshed_scene, self.grid, region)
        is_finite = np.isfinite(self.pole_times)
        media = with_damping(media, is_finite.sum() - len(self.scene.pole_times), self.grid, region)
        return media if is_finite.all() else with_reinforcement(media, self.meshed_scene, self.grid, region)

    @cached_property
    def guard(self) -> GrowthGuard:
        return GrowthGuard.of(self.scenario, self.grid, self.steps)

    @cached_property
    def features(self) -> list[Feature]:
        """In the order in which they reserve state, which is part of the store's format."""
        scenario, scene, grid = self.scenario, self.scene, self.grid
        summed = self.summed_monitors
        return [
            CpmlBoundary(grid),
            DebyePoles(self.pole_times, scene, grid),
            MurBoundary(grid),
            self.wiring.thin_wires,
            LumpedElements(self.wiring.lumped_circuits, grid),
            Injection(self.sources, self.wiring.thin_wires),
            self.guard,
            TimeSeries(summed, self.lines.stored(summed[:-1]) if self.lines else summed),
            Snapshots(scenario, self.cut_cells),
            Peaks(scenario, self.cut_cells, self.steps),
        ]

    @cached_property
    def summed_monitors(self) -> list[SeriesMonitor]:
        """The series that the kernels sum. With `lines`, the last are those that excite them."""
        series = [probe_monitor(self.scenario, self.cut_cells), *self.wiring.monitors]
        return [monitor for monitor in series if monitor.names] + (
            [self.lines.excitation] if self.lines else []
        )

    def line_stepper(self) -> "LineStepper | None":
        """The `lines` at rest."""
        if not self.lines:
            return None
        from daskem.fdtd.lines.stepping import LineStepper  # It imports numba.

        return LineStepper(self.lines, self.grid.dt, self.summed_monitors, self.series_monitors)

    @property
    def monitors(self) -> list[Monitor]:
        return [monitor for feature in self.features for monitor in feature.monitors]

    @property
    def series_monitors(self) -> list[SeriesMonitor]:
        return [monitor for monitor in self.monitors if isinstance(monitor, SeriesMonitor)]

    @property
    def field_monitors(self) -> list[FieldMonitor]:
        return [monitor for monitor in self.monitors if isinstance(monitor, FieldMonitor)]

    def output_bytes(self, start: int, stop: int) -> int:
        """The size of the series, in float64, and of the maps' frames that steps start to stop yield."""
        series = sum(monitor.values_per_time() for monitor in self.series_monitors) * (stop - start)
        frames = sum(
            monitor.values_per_time() * (monitor.times_before(stop) - monitor.times_before(start))
            for monitor in self.field_monitors
        )
        return 8 * series + self.dtype.itemsize * frames

    def steps_within(self, size: int, start: int, stop: int) -> int:
        """The step, up to `stop`, by which the outputs from `start` on have just reached a size in bytes."""
        unstored = 8 * self.lines.excitation.count if self.lines else 0
        return bisect_left(
            range(stop),
            size,
            start + 1,
            key=lambda end: self.output_bytes(start, end) + unstored * (end - start),
        )


def steps_for(duration: float, dt: float) -> int:
    """Step n yields the samples at n dt, and the last of those is at or just after the duration."""
    return max(math.ceil(duration / dt - TIME_TOLERANCE), 1) + 1


_with_companion = partial(choose_mesh, with_companion=True)


def build_model(
    scenario: Scenario,
    scene: Scene | None = None,
    mesh: Mesh | None = None,
    *,
    choose: Callable[[Scenario, Scene], Mesh | None] = _with_companion,
) -> Model:
    """Mesh a scenario. A stored run brings its scene and mesh, so it needs neither files nor the mesher."""
    scene = scene or build_scene(scenario)
    choice = choose_models(scenario, scene)
    if not needs_grid(choice, scene):
        mesh, silence = mesh or token_mesh(choice), Sources(np.empty(0, SOURCE), ConcatenatedWaves([]))
        scene, grid = fitted_to_mesh(scenario, scene, mesh), token_grid(mesh)
        lines = couple_lines(scenario, choice, scene, grid, is_token=True)
        return Model(scenario, scene, grid, silence, Wiring(), mesh, choice, lines, needs_grid=False)
    mesh = mesh or choose(for_the_mesher(choice, scene), scene)
    scene = fitted_to_mesh(scenario, scene, mesh)
    grid = build_grid(choice.on_grid, scene, mesh)
    refuse_outputs_off_the_grid(scenario, scene, grid, mesh)
    sampled = antialiased(choice.on_grid, grid.dt)
    with choice.explaining():
        wiring = build_wiring(sampled, bounded_scene(scenario, scene), grid)
    sources = wiring.sources_with(strike_sources(sampled, scene, grid, wiring.struck))
    lines = couple_lines(scenario, choice, scene, grid)
    return Model(scenario, scene, grid, sources, wiring, mesh, choice, lines)
