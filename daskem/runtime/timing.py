"""The wall time to expect of a run.

The costs are those of one machine, where `python -m benchmarks.plan_times` checks them. They are scaled to
this one by the time that both take over a little arithmetic.
"""

import math
import time
from functools import cache
from typing import NamedTuple

import numpy as np
import shapely

from daskem.constants import C0
from daskem.fdtd.memory import MemoryEstimate
from daskem.fdtd.model import Model
from daskem.fdtd.sources.incident_field import MOST_SAMPLES
from daskem.fdtd.sources.waveforms import LONGEST_WINDOW, windows
from daskem.runtime.decomposition import COPY_IN_STEPS, EXCHANGE_SECONDS, STORE_IN_STEPS, Decomposition

REFERENCE_SECONDS = 3.57e-4
"""What `slowness` measures on that machine."""
START_SECONDS = 1.2
"""Imports, compiled kernels from the cache, and the cluster."""
GRID_SECONDS = 0.3
"""Laying out a store, and the first and the last batch."""
STATE_BYTE_SECONDS = 5e-9
"""Allocating a grid's state and writing its last checkpoint."""
CELL_SECONDS, CUT_CELL_SECONDS = 1e-7, 3e-6
"""Voxelising a scene with solids: for any cell, and more for one at a wall or on terrain."""
INCIDENT_SAMPLE_SECONDS = (3e-5, 3.8e-4)
"""The theory of a distant strike's field, for each sample of its transforms: over perfect and lossy soil."""
BYTE_STEP_SECONDS, SOURCE_STEP_SECONDS = 5.2e-11, 5e-9
"""One step on one thread: for each byte of state and tables, and each edge with an impressed current."""
LINE_INPUT_SECONDS, LINE_TABLE_SECONDS = 3e-8, (0.4, 0.9)
"""One step of one segment of a line's conductor; and theory's field, over perfect and lossy ground."""
THREAD_POWER = 0.93
"""Stepping speeds up as the threads to this power."""


class Times(NamedTuple):
    """One grid's, in s."""

    setting_up: float
    stepping: float


@cache
def slowness() -> float:
    """This machine's time for some arithmetic in cache, over the reference machine's."""
    values, best = np.ones((3, 20_000), np.float32), math.inf
    for _ in range(20):
        began = time.perf_counter()
        for _ in range(50):
            np.multiply(values[0], values[1], out=values[2])
            np.subtract(values[2], values[1], out=values[2])
        best = min(best, time.perf_counter() - began)
    return best / REFERENCE_SECONDS


def grid_times(model: Model, decomposition: Decomposition) -> Times:
    """What one grid of a run takes, without its auxiliary runs."""
    from dask.system import CPU_COUNT

    resources, grid, sources = decomposition.resources, model.grid, model.sources
    workers, steps = (
        min(resources.workers, len(decomposition.blocks)),
        max(model.steps - sources.quiet_steps, 0),
    )
    stepped_share = model.cell_updates(model.steps) / (grid.cells * max(steps, 1))
    is_local = not resources.addresses and resources.gpu_memory is None
    threads = min(resources.strength, CPU_COUNT / workers) if is_local else resources.strength
    step = (
        stepped_share
        * BYTE_STEP_SECONDS
        * decomposition.state_bytes
        * (1 + MemoryEstimate(model).table_share)
    )
    step = (step + SOURCE_STEP_SECONDS * len(sources.entries)) / (workers * threads**THREAD_POWER)
    if per_round := decomposition.steps_per_exchange:
        halos = math.prod(
            1 + per_round * (count - 1) / columns
            for count, columns in zip(decomposition.counts, grid.columns.shape, strict=True)
        )
        moving = (2 * STORE_IN_STEPS if decomposition.mode == "streamed" else COPY_IN_STEPS) * threads
        step = step * (halos + moving / per_round) + EXCHANGE_SECONDS / per_round
    building = STATE_BYTE_SECONDS * decomposition.state_bytes + CUT_CELL_SECONDS * _cut_cells(model)
    building += CELL_SECONDS * grid.cells * bool(len(model.scene.solids.name))
    return Times(
        slowness() * (GRID_SECONDS + building / workers),
        slowness() * (steps * step + _incident_seconds(model, steps)),
    )


def line_seconds(model: Model) -> float:
    """What the overhead lines take in a run with no grid. Beside a grid they are stepped meanwhile."""
    if not (lines := model.lines):
        return 0
    stepping = LINE_INPUT_SECONDS * model.steps * lines.substeps * sum(line.inputs for line in lines.coupled)
    tables = len(lines.channels) * sum(len(line.from_theory.targets) > 0 for line in lines.coupled)
    return slowness() * (stepping + tables * LINE_TABLE_SECONDS[bool(lines.soil)])


def _incident_seconds(model: Model, steps: int) -> float:
    """Each window of steps transforms the whole time so far, and at least half the strike's travel time."""
    ends = np.array([end for _, end in windows(0, steps, LONGEST_WINDOW)], int)
    distant = (each for each in model.scenario.channels if each.is_distant(model.scenario.domain))
    travel = max((math.hypot(*channel.at) for channel in distant), default=0) / C0 / model.grid.dt
    samples = (np.maximum(ends, travel / 2) / np.maximum(ends // MOST_SAMPLES, 1)).sum()
    return float(samples) * INCIDENT_SAMPLE_SECONDS[bool(model.scene.soil_layers)] if travel else 0


def _cut_cells(model: Model) -> float:
    """About how many cells lie in columns that a wall or terrain cuts, up to the roof or the summit."""
    grid, scene = model.grid, model.scene
    bounds, levels = shapely.bounds(scene.solids.outline).reshape(-1, 4), grid.z.nodes
    across = sum(np.diff(np.searchsorted(grid.axes[n].nodes, bounds[:, n::2]))[:, 0] + 1 for n in (0, 1))
    on_terrain = grid.columns.size * np.searchsorted(levels, scene.relief) * (scene.relief > 0)
    return float(2 * across @ np.searchsorted(levels, scene.solids.top) + on_terrain)


def in_words(seconds: float) -> str:
    """A time to two figures, such as "3.5 minutes"."""
    units = {"year": 31_557_600, "day": 86_400, "hour": 3600, "minute": 60}
    unit = next((unit for unit, size in units.items() if seconds >= 2 * size), "second")
    count = float(f"{seconds / units.get(unit, 1):.2g}")
    return f"{count:,.10g} {unit}{'s' * (count != 1)}"
