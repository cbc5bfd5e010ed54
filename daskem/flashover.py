"""How often lightning flashes a line over, by the Monte Carlo method of IEEE 1410."""

import logging
import math
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from numbers import Integral
from typing import Any

import numpy as np
import xarray as xr
from dask import delayed
from distributed import as_completed

from daskem.errors import DaskemError, ScenarioError
from daskem.fdtd.geometry.scene import build_scene
from daskem.kernels.poles import THRESHOLD_FACTOR
from daskem.lines.stresses import Stresses, sampled_routes
from daskem.lines.strokes import FARTHEST, INDIRECT, REPEATS, Sample, Strokes
from daskem.options import RunOptions
from daskem.progress import printing_log, stroke_progress
from daskem.runtime.main_guard import refuse_unguarded_script
from daskem.runtime.pool import Pool, open_pool
from daskem.scenario import Channel, OverheadLine, Rachidi, Scenario
from daskem.scenario.scenario import ScenarioOrFile, as_scenario
from daskem.scenario.units import show, to_si

log = logging.getLogger("daskem")

FEWEST_STROKES, MOST_STROKES = 100, 1_000_000
STROKES_A_TASK, MOST_TASKS = 50, 2000
USUAL_CFO = tuple(1e3 * kilovolts for kilovolts in range(50, 301, 25))
UNITS = "1/(100 km year)"


def flashover_rate(
    scenario: ScenarioOrFile,
    cfo: float | str | Sequence[float | str] = USUAL_CFO,
    strokes: int = 20_000,
    seed: int = 0,
    **options: Any,
) -> xr.Dataset:
    """Flashovers of a scenario's line per 100 km a year, at one flash per km² a year, over flat ground.

    Returns ``indirect`` and ``direct`` over ``cfo``, the critical flashover voltages in V, with their
    standard errors ``indirect_error`` and ``direct_error``. A stroke counts if it puts 1.5 CFO across an
    insulator.

    The channel gives the model and speed; the currents and places are drawn from the `seed`. The strokes are
    shared among the workers that `daskem.run` would use, and `options` are its own.
    """
    refuse_unguarded_script()
    scenario, chosen, levels = as_scenario(scenario), RunOptions.from_keywords(options), _levels(cfo)
    for name, value, least, most in (
        ("strokes", strokes, FEWEST_STROKES, MOST_STROKES),
        ("seed", seed, 0, 2**63 - 1),
    ):
        if not (isinstance(value, Integral) and least <= int(value) <= most):
            raise DaskemError(f"{name} = {value!r:.60}: give a whole number from {least:,} to {most:,}.")
    if problems := list(_problems(scenario)):
        raise ScenarioError(problems)
    [line] = (wire for wire in scenario.wires if isinstance(wire, OverheadLine))
    [channel] = scenario.channels or [Channel(model="tl", speed=1.2e8, current=Rachidi(stroke="first"))]
    own, whole = sampled_routes(line)
    sample = Sample(own, whole, strokes, seed)
    stresses = Stresses(whole, channel, build_scene(scenario).soil_layers, sample.possible)
    with printing_log() if chosen.progress else nullcontext(), open_pool(chosen, lambda _: None) as pool:
        drawn = sample.chosen(_peaks(stresses, sample.pilots, pool, progress=False))
        rates = _rates(drawn, _peaks(stresses, drawn, pool, progress=chosen.progress), levels)
    return rates.assign_attrs(line=line.name, strokes=int(strokes), seed=int(seed))


def _levels(cfo: Any) -> np.ndarray:
    try:
        levels = np.array([to_si(level, "V") for level in np.atleast_1d(np.array(cfo, object))], float)
    except (ValueError, TypeError):
        levels = np.zeros(1)
    if not (levels.ndim == 1 and len(levels) and ((levels >= 1e3) & (levels < math.inf)).all()):
        raise DaskemError(f'cfo = {cfo!r:.60}: give voltages of 1 kV or more, as in 100e3 or "100 kV".')
    return levels


def _problems(scenario: Scenario) -> Iterator[str]:
    if [wire.kind for wire in scenario.wires] != ["line"]:
        yield 'wires: a flashover rate is that of one line. Give just one entry, with kind = "line".'
    others = {
        "buildings": scenario.buildings,
        "ground.terrain": scenario.ground.terrain,
        "ground.regions": scenario.ground.regions,
        "parts": scenario.parts,
    }
    for key in filter(others.get, others):
        yield f"{key}: a flashover rate is that of a line alone over flat, layered ground. Remove this key."
    if len(scenario.channels) > 1:
        yield "channel: one channel gives the model and speed of every stroke. Keep just one."
    for key, channel in scenario.keyed_channels.items():
        if not channel.is_time_invariant:
            yield f'{key}.model: "{channel.model}" is not time-invariant. Use "tl", "mtll" or "mtle".'
        if channel.path or not channel.touches_down or channel.direction == "down":
            yield f"{key}: the strokes rise straight from the ground. Remove path, start and direction."


def _peaks(stresses: Stresses, strokes: Strokes, pool: Pool, *, progress: bool) -> np.ndarray:
    """Dask repeats the tasks of a worker that is lost, and the results do not depend on where they run."""
    size, shared = max(STROKES_A_TASK, len(strokes.peak) // MOST_TASKS), delayed(stresses)
    batches = (strokes.take(slice(start, start + size)) for start in range(0, len(strokes.peak), size))
    tasks = [delayed(Stresses.peaks)(shared, delayed(batch, traverse=False)) for batch in batches]
    futures, done = pool.client.compute(tasks), 0
    try:
        with stroke_progress(len(strokes.peak), pool.client.dashboard_link, show=progress) as report:
            for _, peaks in as_completed(futures, loop=pool.client.loop, with_results=True):
                report(done := done + len(peaks))
        return np.concatenate(pool.client.gather(futures))
    finally:
        pool.client.cancel(futures)


def _rates(strokes: Strokes, peaks: np.ndarray, levels: np.ndarray) -> xr.Dataset:
    rates, is_indirect = {}, strokes.conductor == INDIRECT
    for name, kind in ("indirect", is_indirect), ("direct", ~is_indirect):
        flashes = (kind & (peaks >= THRESHOLD_FACTOR * level) for level in levels)
        repeats = np.array(
            [np.bincount(strokes.repeat[one], strokes.weight[one], REPEATS) for one in flashes]
        )
        errors = repeats.std(axis=1, ddof=1) / math.sqrt(REPEATS)
        rates[name] = (
            "cfo",
            repeats.mean(axis=1),
            {"units": UNITS, "long_name": f"flashovers by {name} strokes"},
        )
        rates[f"{name}_error"] = "cfo", errors, {"units": UNITS, "long_name": f"standard error of {name}"}
    if (
        farthest := peaks[strokes.distance > 0.9 * FARTHEST].max(initial=0) / THRESHOLD_FACTOR
    ) > levels.min():
        log.warning(
            "Strokes over %s away are left out, and some would flash over below a CFO of %s.",
            show(FARTHEST, "m"),
            show(farthest, "V", 2),
        )
    return xr.Dataset(
        rates, {"cfo": ("cfo", levels, {"units": "V", "long_name": "critical flashover voltage"})}
    )
