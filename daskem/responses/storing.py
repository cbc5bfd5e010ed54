"""Making and continuing a response's store.

Its root holds the scenario's own waveforms, as a run's does, and the attribute ``response``. The step run is
an ordinary run inside it, whose checkpoint stays so that it can be lengthened.
"""

import logging
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from daskem.errors import DaskemError, ScenarioError, call_of
from daskem.fdtd.diagnostics import diagnose
from daskem.fdtd.model import Model
from daskem.io import Location
from daskem.options import RunOptions
from daskem.responses.continuing import continues
from daskem.responses.linearity import input_current, problems_of_response
from daskem.responses.step_run import WITHOUT_MAPS, StepRun, is_begun, step_model
from daskem.runtime import resuming
from daskem.runtime.interrupts import Interrupts
from daskem.runtime.launch import pool_for
from daskem.runtime.pool import Pool, open_pool
from daskem.runtime.reach import model_within_reach
from daskem.scenario import Scenario
from daskem.store.groups import write_group
from daskem.store.layout import consolidate
from daskem.store.result_store import CASES, SCENE, ResultStore

log = logging.getLogger("daskem")

PROGRESS = ("steps", "checkpoint_step", "stepping_seconds")


class StepStore(ResultStore):
    """A response's step run. It shows its progress in the outer root, where users and batch scripts look."""

    def __init__(self, outer: ResultStore) -> None:
        super().__init__(outer.location / CASES / "step", outer.lease, has_fields=False)
        self.outer = outer

    def show_progress(self) -> None:
        own = self.attributes()
        own |= {"steps": own.get("successor", own)["steps"]}
        self.outer.reload()
        shown = {key: own[key] for key in PROGRESS}
        if self.outer.attributes()["status"] != "complete" and own["status"] != "complete":
            shown |= {"status": own["status"], "error": own.get("error")}
        self.outer.update(**shown)

    def _write_root(self, changes: dict[str, Any]) -> None:
        super()._write_root(changes)
        if changes.keys() & {"status", "checkpoint_step"} and "scenario" in self._root["attributes"]:
            self.show_progress()


def run_response(scenario: Scenario, location: Location, options: RunOptions) -> StepRun | None:
    """Start a response, or continue it if the store holds it. None if it was complete."""
    if problems := list(problems_of_response(scenario)):
        raise ScenarioError(problems)
    store = ResultStore(location, has_fields=False)
    if continues(scenario, store, options.overwrite, _is_response):
        return resume_response(location, scenario, None, options)
    model = model_within_reach(scenario, options)
    for note in model.notes:
        log.info("%s", note)
    for warning in diagnose(model):
        log.warning("%s", warning)
    if scenario.snapshots or scenario.peaks:
        log.warning("A response keeps no snapshots or peaks. Use %s for those.", call_of("run"))
    first = step_model(model)
    with pool_for(first, location, options) as pool, store.lease:
        store.check_replaceable(options.overwrite)
        with Interrupts() as interrupts:
            store.clear()
            store.describe(status="running", **_attributes(scenario, first))
            return _finish(scenario, store, pool, interrupts, model)


def resume_response(
    location: Location, scenario: Scenario | None, duration: float | str | None, options: RunOptions
) -> StepRun | None:
    """Continue the stored response. A `scenario` must be its own. None if it was complete."""
    store = ResultStore(location, has_fields=False)
    found, run = store.attributes(), StepStore(store)
    stored = Scenario.from_dict(found["scenario"])
    if duration is not None:
        raise DaskemError(f"duration: {location} holds a response. Ask its waveforms for that duration.")
    if scenario:
        resuming.refuse_changes(scenario, stored, run if is_begun(run) else store)
    if found["status"] == "complete":
        return None
    model = None if is_begun(run) else model_within_reach(scenario or stored, options)
    with workers_for(store, options) as pool, store.lease, Interrupts() as interrupts:
        store.settle()
        if store.attributes()["scenario"] != found["scenario"]:
            raise DaskemError(f"{location} was replaced while this waited for its workers. Start again.")
        return _finish(stored, store, pool, interrupts, model)


def workers_for(store: ResultStore, options: RunOptions) -> AbstractContextManager[Pool | None]:
    """Those of a stored response. One of overhead lines alone has no cells, and needs none."""
    return open_pool(options, lambda resources: None) if store.attributes()["cells"] else nullcontext()


def _is_response(attributes: dict[str, Any]) -> bool:
    return "response" in attributes


def _attributes(scenario: Scenario, model: Model) -> dict[str, Any]:
    return {
        "scenario": scenario.to_dict(),
        "response": {"cell": max(model.grid.cell)},
        "cells": model.cells,
        "dt": model.grid.dt,
        "steps": model.steps,
        "checkpoint_step": 0,
        "stepping_seconds": 0.0,
    }


def _finish(
    scenario: Scenario, store: ResultStore, pool: Pool | None, interrupts: Interrupts, model: Model | None
) -> StepRun:
    """Start the step run on the model, or with none resume it. Then store the scenario's own waveforms."""
    run = StepRun(StepStore(store), pool, interrupts)
    if model:
        run.start(model)
    else:
        run.resume()
    outcome = run.refine([case := scenario.changed(WITHOUT_MAPS)])
    waveforms = run.answer(lambda step: step.waveforms(input_current(case), case.duration), case.duration)
    if run.estimator:
        run.estimator.add_to(waveforms, case)
    attributes, results = store.attributes(), store.next
    results.clear()
    for path, group in waveforms.children.items():
        write_group(group.to_dataset(), results, path)
    consolidate(results.location.zarr_store())
    (results.location / SCENE).write((run.store.location / SCENE).read())
    results.reload()
    shown = {key: run.step.attributes.get(key) for key in (*PROGRESS, "cells", "dt", "mesh")}
    results.update(**attributes | shown | outcome | {"status": "complete", "error": None})
    store.replace_with_next()
    return run
