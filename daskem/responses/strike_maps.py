"""Making and continuing a strike map: a reciprocal run for each quantity, one after another.

Each run has a store of its own inside the map's, and is checkpointed as any run is. Once the workers have
turned its frames into waveforms, the root's count of quantities done goes up, and that store is deleted.
"""

import logging
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from daskem.errors import DaskemError, RunError, ScenarioError, call_of
from daskem.fdtd.diagnostics import diagnose
from daskem.fdtd.geometry.scene import Scene
from daskem.fdtd.grid.mesh import Mesh
from daskem.fdtd.grid.yee import FIELDS
from daskem.fdtd.meshing.choice import mesh_of
from daskem.fdtd.meshing.demands import MAP_POINTS, Demands
from daskem.fdtd.model import Model, build_model
from daskem.fdtd.reciprocity.above_domain import CpmlFilters
from daskem.fdtd.reciprocity.adjoint import Quantity, ReciprocalModel, column_sums, quantities
from daskem.fdtd.reciprocity.column_sums import ColumnSums
from daskem.io import Location
from daskem.options import RunOptions
from daskem.responses.continuing import continues
from daskem.responses.linearity import independent_sources, nonlinear_parts
from daskem.responses.strike_waveforms import write_waveforms
from daskem.runtime import resuming
from daskem.runtime.auxiliary import keep_what_serves
from daskem.runtime.decomposition import gigabytes
from daskem.runtime.driver import drive
from daskem.runtime.interrupts import Interrupts
from daskem.runtime.launch import bytes_in, check_fits, reporting_failure
from daskem.runtime.pool import Pool, open_pool
from daskem.runtime.resources import Resources
from daskem.scenario import Scenario
from daskem.scenario.messages import place, suggest
from daskem.store.layout import strike_map_files
from daskem.store.result_store import ResultStore

log = logging.getLogger("daskem")

MOST_RUNS = 1000


def problems(scenario: Scenario) -> Iterator[str]:
    """All that keeps reciprocity from giving a scenario's waveforms, as `ScenarioError` lists them."""
    instead = "or use a sweep of channel.at"
    yield from nonlinear_parts(scenario)
    yield from independent_sources(scenario)
    if len(scenario.channels) != 1:
        yield "channel: a strike map moves one channel over the domain. Give exactly one."
    for key, channel in scenario.keyed_channels.items():
        if not channel.is_time_invariant:
            yield f'{key}.model: "{channel.model}" has no transfer function. Use "mtle", {instead}.'
        given = {
            "strikes": channel.strikes,
            "path": channel.path,
            "start": not channel.touches_down,
            "direction": channel.direction != "up",
        }
        for name in filter(given.get, given):
            yield f"{key}.{name}: a mapped channel rises straight from each point. Remove it, {instead}."
        if channel.is_distant(scenario.domain):
            yield f"{key}.at: a strike map covers the domain, and this is outside it. Remove it, {instead}."
    if scenario.domain.boundary != "open":
        yield f'domain.boundary: "{scenario.domain.boundary}" walls cannot carry a strike map. Use "open".'
    for n, voltage in enumerate(scenario.voltages):
        if voltage.at:
            where = place(scenario, ("voltages", n), "at")
            yield f"{where}: what is summed for this potential moves with the strike. Give a path, {instead}."


def chosen_fields(fields: Sequence[str] | str | None) -> list[str]:
    """The probes' components, in their usual order. None stands for all six."""
    given = FIELDS if fields is None else [fields] if isinstance(fields, str) else fields
    try:
        unknown = [name for name in given if name not in FIELDS]
    except TypeError:
        raise DaskemError(f'fields = {fields!r}: give a list of components, as in ["Hy"].') from None
    for name in unknown:
        raise DaskemError(f'fields: "{name}" is no component. {suggest(name, FIELDS)}')
    return [name for name in FIELDS if name in given]


def map_mesh(scenario: Scenario, scene: Scene) -> Mesh | None:
    """For an accuracy: one mesh for all the probes, with as many points as any other map has."""
    domain = scenario.domain
    if domain.wanted_accuracy is None:
        return None
    cell = tuple(min(side, max(domain.size) / MAP_POINTS) for side in domain.cell or domain.size)
    domain = domain.model_copy(update={"cell": cell, "accuracy": domain.wanted_accuracy})
    scenario = scenario.model_copy(update={"domain": domain, "snapshots": (), "peaks": ()})
    demands = Demands(scenario, scene, has_strike_points=False)
    return mesh_of(demands, list(demands.probes), is_base=True)


def map_model(scenario: Scenario, scene: Scene | None = None, mesh: Mesh | None = None) -> Model:
    """The scenario's model, with a channel that starts just off its foot.

    So a wire above the unused strike point is no mistake, and overhead lines take the grid's field, as they
    do for any channel that theory does not cover.
    """
    [channel] = scenario.channels
    detached = channel.model_copy(update={"start": (1e-9, 0.0, min(1e-3, channel.height / 2))})
    model = build_model(scenario.model_copy(update={"channel": detached}), scene, mesh, choose=map_mesh)
    if found := list(_problems_of_lines(scenario, model)):
        raise ScenarioError(found)
    return replace(model, scenario=scenario)


def _problems_of_lines(scenario: Scenario, model: Model) -> Iterator[str]:
    """As `problems`, for the lines that the model solves by Agrawal's equations."""
    instead = "or use a sweep of channel.at"
    for line in model.lines.coupled if model.lines else ():
        if len(line.from_theory.targets):
            wire = line.segmented.route.line
            key, remedy = ("endless", "Give terminations") if wire.endless else ("route", "Keep it inside")
            where = place(scenario, ("wires", scenario.wires.index(wire)), key)
            yield f"{where}: a strike map has no field beyond the domain. {remedy}, {instead}."
        for group, _, name, *_ in line.outputs:
            for n, probe in enumerate(getattr(scenario, group)):
                if probe.name == name and probe.part:
                    where = place(scenario, (group, n), "part")
                    yield f"{where}: a pole's parts cannot be mapped. Give its line meshed = true, {instead}."


def run_strike_map(
    scenario: Scenario, fields: Sequence[str] | str | None, location: Location, options: RunOptions
) -> None:
    """Start a strike map, or continue it if the store holds it."""
    fields, store = chosen_fields(fields), ResultStore(location, has_fields=False)
    if found := list(problems(scenario)):
        raise ScenarioError(found)
    if continues(scenario, store, options.overwrite, partial(_is_map_of, fields)):
        resume_strike_map(location, scenario, None, options)
        return
    model = map_model(scenario)
    job = _Job(model, fields)
    _report(job)
    with open_pool(options, partial(job.check_fits, location, options)) as pool, store.lease:
        store.check_replaceable(options.overwrite)
        with Interrupts() as interrupts:
            store.clear()
            job.carry_out(store, pool, interrupts)


def resume_strike_map(
    location: Location, scenario: Scenario | None, duration: float | str | None, options: RunOptions
) -> None:
    """Continue the stored strike map. A `scenario` must be its own."""
    store = ResultStore(location, has_fields=False)
    if duration is not None:
        raise DaskemError(
            f"duration: {location} holds a strike map, which cannot be extended. Make a new one."
        )
    with store.lease:
        store.settle()
        found = store.attributes()
        stored = Scenario.from_dict(found["scenario"])
        if scenario:
            resuming.refuse_changes(scenario, stored, store)
        if found["status"] == "complete":
            resuming.verify_complete(store)
            log.info("%s is already complete.", location)
            return
        job = _Job(map_model(stored, store.scene(), store.mesh()), found["strike_map"]["fields"])
        with (
            open_pool(options, partial(job.check_fits, location, options)) as pool,
            Interrupts() as interrupts,
        ):
            job.carry_out(store, pool, interrupts)


def map_strikes(
    model: Model, fields: Sequence[str], store: ResultStore, pool: Pool, interrupts: Interrupts
) -> None:
    """Take a store whose lease is held from whatever it has to a complete strike map.

    The model's scenario must have no `problems`, and its mesh no companion.
    """
    job = _Job(model, chosen_fields(fields))
    job.check_fits(store.location, pool.options, pool.resources)
    job.carry_out(store, pool, interrupts)


def _is_map_of(fields: list[str], attributes: dict[str, Any]) -> bool:
    return attributes.get("strike_map", {}).get("fields") == fields


def _report(job: "_Job") -> None:
    model, scenario = job.model, job.model.scenario
    for note in model.notes:
        log.info("%s", note)
    for warning in diagnose(model, of_strike_points=False):
        log.warning("%s", warning)
    if scenario.snapshots or scenario.peaks:
        log.warning("A strike map keeps no snapshots or peaks. Use %s for those.", call_of("run"))
    if missing := int((job.sums.points.site < 0).sum()):
        log.info("%s strike point(s) under wires, or on a conductor's rim, are left as NaN.", f"{missing:,}")


class _RunStore(ResultStore):
    """One reciprocal run. It shows its progress in the map's root, where users and batch scripts look."""

    def __init__(self, outer: ResultStore, number: int) -> None:
        super().__init__(
            outer.auxiliary_folder / f"reciprocal-{number}", outer.lease, has_fields=False, owner=outer
        )
        self.outer, self.number = outer, number

    def update(self, **attributes: Any) -> None:
        super().update(**attributes)
        if "checkpoint_step" in attributes:
            step = self.number * self._root["attributes"]["steps"] + attributes["checkpoint_step"]
            self.outer.update(checkpoint_step=step)


class _Job:
    def __init__(self, model: Model, fields: list[str]) -> None:
        self.model, self.fields, self.quantities = model, fields, list(quantities(model, fields))
        if not self.quantities:
            raise ScenarioError(
                ["probes: nothing is measured. Add a probe with fields, a voltage or a current."]
            )
        if (count := len(self.quantities)) > MOST_RUNS:
            problem = f"{count:,} quantities need a run each, over the limit of {MOST_RUNS:,}."
            raise ScenarioError([f"probes: {problem} Choose fewer probes or fields."])
        self.sums: ColumnSums = column_sums(model)

    def reciprocal(self, quantity: Quantity) -> ReciprocalModel:
        return ReciprocalModel.of(self.model, self.sums, quantity)

    def check_fits(self, location: Location, options: RunOptions, resources: Resources) -> None:
        """Raise `RunError` unless one reciprocal run fits, and a local disk has room for the waveforms."""
        check_fits(run := self.reciprocal(self.quantities[0]), location, options, resources)
        if not location.is_local:
            return
        path, model = Path(location.url), self.model
        series = sum(1 + quantity.monitor.has_derivatives for quantity in self.quantities)
        needed = series * model.steps * self.sums.points.site.size * model.dtype.itemsize
        needed += run.output_bytes(0, run.steps)
        folder = next(folder for folder in (path, *path.parents) if folder.exists())
        if (free := shutil.disk_usage(folder).free + bytes_in(path)) < needed:
            raise RunError(
                f"The strike map needs {gigabytes(needed)} of disk, but {folder} has {gigabytes(free)} free. "
                "Choose fewer probes or fields, a shorter duration, or another store."
            )

    def carry_out(self, store: ResultStore, pool: Pool, interrupts: Interrupts) -> None:
        store.settle()
        found, count = store.own_attributes() or {}, len(self.quantities)
        if "strike_map" not in found:
            self._lay_out(store)
        elif (found["cells"], found["dt"]) != (self.model.grid.cells, self.model.grid.dt):
            log.warning("This version of daskem meshes the scene differently, so the map starts again.")
            store.clear()
            self._lay_out(store)
        store.update(status="running", error=None)
        with reporting_failure(store):
            filters = CpmlFilters.of(self.sums)
            for number in range(store.attributes()["strike_map"]["done"], count):
                quantity, run = self.quantities[number], _RunStore(store, number)
                log.info("Reciprocal run %d of %d, for %s.", number + 1, count, quantity)
                if not keep_what_serves(model := self.reciprocal(quantity), run, may_be_longer=False):
                    run.begin(model)
                    run.update(stepping_seconds=drive(model, run, pool, interrupts), status="complete")
                pool = write_waveforms(self.model, model, quantity, filters, run, store, pool, interrupts)
                seconds = store.attributes()["stepping_seconds"] + run.attributes()["stepping_seconds"]
                store.update(strike_map=self._progress(number + 1), stepping_seconds=seconds)
                run.location.remove()
            store.drop_checkpoints()
        store.update(status="complete")

    def _progress(self, done: int) -> dict[str, Any]:
        return {"fields": self.fields, "runs": len(self.quantities), "done": done}

    def _lay_out(self, store: ResultStore) -> None:
        model, run = self.model, self.reciprocal(self.quantities[0])
        store.lay_out(
            strike_map_files(model, self.sums, self.quantities),
            model.scene,
            status="running",
            scenario=model.scenario.to_dict(),
            strike_map=self._progress(0),
            cells=model.grid.cells,
            steps=run.steps * len(self.quantities),
            dt=model.grid.dt,
            mesh=model.mesh and model.mesh.to_dict(),
            checkpoint_step=0,
            stepping_seconds=0.0,
        )
