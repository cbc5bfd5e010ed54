"""What a run will take, and what it will get wrong, without running it."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from daskem.fdtd.auxiliary_models import auxiliary_roles
from daskem.fdtd.diagnostics import count_small_buildings, diagnose
from daskem.fdtd.local_grids import local_meshes
from daskem.fdtd.meshing.report import cost_drivers, expected_dispersion
from daskem.fdtd.model import Model
from daskem.options import RunOptions
from daskem.presenting import Rows, as_html, as_text
from daskem.runtime.decomposition import Decomposition, decompose, gigabytes
from daskem.runtime.lanes import seconds_on_lanes
from daskem.runtime.reach import model_within_reach
from daskem.runtime.resources import expected_resources
from daskem.runtime.timing import START_SECONDS, grid_times, in_words, line_seconds, slowness
from daskem.scenario.overview import overview
from daskem.scenario.scenario import ScenarioOrFile, as_scenario
from daskem.scenario.units import show


@dataclass(frozen=True, repr=False)
class Plan:
    shape: tuple[int, int, int]
    """Cells along x, y and z, with soil and absorbing layers."""
    cells: int
    steps: int
    dt: float
    """In s."""
    mode: str
    """Where the state lives: "memory" or "streamed"."""
    memory: int
    """Bytes in all the workers together."""
    disk: int
    """Bytes of results and checkpoints, at their largest."""
    seconds: float
    """The wall time to expect on the workers at hand, for all the run's grids, unless it has to refine."""
    warnings: list[str]
    rows: Rows = field(compare=False)

    def __repr__(self) -> str:
        return as_text(self.rows)

    def _repr_html_(self) -> str:
        return as_html("Plan", self.rows)


class _Run(NamedTuple):
    """One of the grids that a run steps."""

    role: str
    model: Model
    decomposition: Decomposition
    lanes: int = 1
    """How many grids are stepped side by side with it, itself included."""
    overlap: float = 1.0
    """The sum of the times of the grids on those lanes, over their wall time."""

    @property
    def memory(self) -> int:
        workers = min(self.decomposition.resources.workers, len(self.decomposition.blocks))
        return self.decomposition.worker_bytes * workers * self.lanes

    @property
    def seconds(self) -> float:
        return sum(grid_times(self.model, self.decomposition)) / self.overlap


def plan(scenario: ScenarioOrFile, **options: Any) -> Plan:
    """Mesh a scenario, or its file, and divide it over the workers that `daskem.run` would use.

    Raises `DaskemError`, with the size needed, if it cannot fit, or if its accuracy is out of reach.
    """
    scenario, chosen = as_scenario(scenario), RunOptions.from_keywords(options)
    model = model_within_reach(scenario, chosen)
    if not model.needs_grid:
        return _without_grid(model)
    decomposition, grid, warnings = (
        decompose(model, expected_resources(chosen), chosen),
        model.grid,
        diagnose(model),
    )
    runs = [_Run("the main grid", model, decomposition)] + [
        _Run(role, other, decompose(other, decomposition.resources, chosen))
        for role, other in auxiliary_roles(model)
    ]
    runs = _side_by_side(runs, chosen)
    memory, disk = max(run.memory for run in runs), sum(run.decomposition.disk_bytes for run in runs)
    seconds = slowness() * START_SECONDS + sum(run.seconds for run in runs)
    where = "on the GPUs" if decomposition.resources.gpu_memory else "in the workers"
    checkpoint = f"a checkpoint takes {gigabytes(decomposition.state_bytes)}"
    rows = [
        *overview(scenario),
        *_buildings(model),
        *_lines(model),
        (
            "Grid",
            f"{' × '.join(map(str, grid.shape))} = {grid.cells:,} cells, with soil and absorbing layers",
        ),
        ("Steps", f"{model.steps:,} of {show(grid.dt, 's')}, in {scenario.precision}"),
        *_cells(model),
        ("Time", f"about {in_words(seconds)}{_parts_of(runs)}"),
        ("Cost", _cost(model, runs)),
        ("Blocks", str(decomposition)),
        (
            "Memory",
            f"{gigabytes(memory)} {where}",
        ),
        ("Disk", f"up to {gigabytes(disk)}; {checkpoint}"),
        *(("Note", note) for note in model.notes),
        *(("Warning", warning) for warning in warnings),
    ]
    return Plan(
        grid.shape,
        grid.cells,
        model.steps,
        grid.dt,
        decomposition.mode,
        memory,
        disk,
        seconds,
        warnings,
        rows,
    )


def _side_by_side(runs: list[_Run], options: RunOptions) -> list[_Run]:
    """With each model's local grids on the lanes that they will have."""
    resources, moved = runs[0].decomposition.resources, dict[Model, _Run]()
    for owner in runs if resources.workers > 1 else ():
        if meshes := [local.mesh for local in local_meshes(owner.model)]:
            own = [run for run in runs if run.model.mesh in meshes]
            seconds = seconds_on_lanes([run.model for run in own], resources, options)
            lane = replace(resources, workers=min(seconds, key=seconds.__getitem__))
            own = [run._replace(decomposition=decompose(run.model, lane, options)) for run in own]
            lanes = min(resources.workers // lane.workers, len(own))
            overlap = sum(run.seconds for run in own) / seconds[lane.workers]
            moved |= {run.model: run._replace(lanes=lanes, overlap=overlap) for run in own}
    return [moved.get(run.model, run) for run in runs]


def _cells(model: Model) -> Rows:
    """What stated cells will get wrong, or how chosen ones are spread over grids."""
    if not model.mesh:
        return [("Dispersion", "; ".join(map(str, found)))] if (found := expected_dispersion(model)) else []
    rows = (
        [("Derivatives", f"averaged over {show(width, 's', 2)}")] if (width := model.mesh.averaging) else []
    )
    if local := local_meshes(model):
        probes = sum(len(each.probes) for each in local)
        rows.append(("Local grids", f"{len(local)}, for {probes:,} of the probes"))
    return rows


def _parts_of(runs: list[_Run]) -> str:
    if len(runs) == 1:
        return ""
    roles = dict.fromkeys(run.role for run in runs)
    parts = [f"{in_words(sum(run.seconds for run in runs if run.role == role))} for {role}" for role in roles]
    again = ". If an estimate misses the accuracy, a finer run follows" * bool(runs[0].model.mesh)
    return f": {', '.join(parts)}{again}"


def _cost(model: Model, runs: list[_Run]) -> str:
    """The work, and the choices that made it so much."""
    work = sum(run.model.cell_updates(run.model.steps) for run in runs)
    grid = model.grid
    inner = math.prod(axis.inner.stop - axis.inner.start for axis in grid.axes)
    parts = cost_drivers(model) if model.mesh else ["halving the cells takes up to 16 times as long"]
    parts += [f"{1 - inner / grid.cells:.0%} of the main grid is absorbing layers"] * (2 * inner < grid.cells)
    return "; ".join([f"{work:.2g} cell-steps", *parts])


def _without_grid(model: Model) -> Plan:
    warnings, dt, disk = diagnose(model), model.grid.dt, model.output_bytes(0, model.steps)
    seconds = slowness() * START_SECONDS + line_seconds(model)
    rows = [
        *overview(model.scenario),
        *_lines(model),
        ("Grid", "none: only overhead lines are recorded, and no building or wire shapes their field"),
        ("Steps", f"{model.steps:,} of {show(dt, 's')}"),
        ("Time", f"about {in_words(seconds)}"),
        ("Disk", gigabytes(disk)),
        *(("Note", note) for note in model.notes),
        *(("Warning", warning) for warning in warnings),
    ]
    return Plan((0, 0, 0), 0, model.steps, dt, "memory", 0, disk, seconds, warnings, rows)


def _lines(model: Model) -> Rows:
    return [("Line", text) for text in model.lines.descriptions()] if model.lines else []


def _buildings(model: Model) -> Rows:
    report = model.scene.report
    counts = (
        {
            "read": report.read,
            "with a guessed height": report.guessed,
            "repaired": report.repaired,
            "outside the domain": report.outside,
        }
        | ({} if model.mesh else {"too small for a cell": count_small_buildings(model)})
        | ({"with no area": report.without_area} if report.without_area else {})
    )
    return (
        [("Buildings", ", ".join(f"{count:,} {what}" for what, count in counts.items()))]
        if report.read
        else []
    )
