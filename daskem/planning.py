"""What a run will take, and what it will get wrong, without running it."""

from dataclasses import dataclass, field
from typing import Any

from daskem.options import RunOptions
from daskem.presenting import Rows, as_html, as_text
from daskem.running.division import divide, gigabytes
from daskem.running.resources import expected_resources
from daskem.scenario import Scenario
from daskem.scenario.overview import overview
from daskem.scenario.units import show
from daskem.solver.cautions import cautions, count_small_buildings
from daskem.solver.model import Model, build_model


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
    warnings: list[str]
    rows: Rows = field(compare=False)

    def __repr__(self) -> str:
        return as_text(self.rows)

    def _repr_html_(self) -> str:
        return as_html("Plan", self.rows)


def plan(scenario: Scenario, **options: Any) -> Plan:
    """Mesh a scenario and divide it over the workers that `daskem.run` would use with the same options.

    Raises `DaskemError`, with the size needed, if it cannot fit.
    """
    chosen, model = RunOptions(**options), build_model(scenario)
    division, grid, warnings = divide(model, expected_resources(chosen), chosen), model.grid, cautions(model)
    memory = division.worker_bytes * min(division.resources.workers, len(division.blocks))
    checkpoint = f"a checkpoint takes {gigabytes(division.state_bytes)}"
    rows = [
        *overview(scenario),
        *_buildings(model),
        (
            "Grid",
            f"{' × '.join(map(str, grid.shape))} = {grid.cells:,} cells, with soil and absorbing layers",
        ),
        ("Steps", f"{model.steps:,} of {show(grid.dt, 's')}, in {scenario.precision}"),
        ("Blocks", str(division)),
        (
            "Memory",
            f"{gigabytes(memory)} {'on the GPUs' if division.resources.gpu_memory else 'in the workers'}",
        ),
        ("Disk", f"up to {gigabytes(division.disk_bytes)}; {checkpoint}"),
        *(("Note", note) for note in model.scene.report.notes),
        *(("Warning", warning) for warning in warnings),
    ]
    return Plan(
        grid.shape,
        grid.cells,
        model.steps,
        grid.dt,
        division.mode,
        memory,
        division.disk_bytes,
        warnings,
        rows,
    )


def _buildings(model: Model) -> Rows:
    report = model.scene.report
    counts = {
        "read": report.read,
        "with a guessed height": report.guessed,
        "repaired": report.repaired,
        "outside the domain": report.outside,
        "too small for a cell": count_small_buildings(model),
    } | ({"with no area": report.without_area} if report.without_area else {})
    return (
        [("Buildings", ", ".join(f"{count:,} {what}" for what, count in counts.items()))]
        if report.read
        else []
    )
