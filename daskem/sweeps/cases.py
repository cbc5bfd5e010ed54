"""Running a sweep: each case into a store of its own, side by side, and then all of them into one."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from typing import Any

import xarray as xr
from distributed.comm import CommClosedError

from daskem.errors import (
    DamagedStoreError,
    DaskemError,
    RunError,
    ScenarioError,
    StoreError,
    call_of,
    option_of,
    worded,
)
from daskem.fdtd.diagnostics import diagnose
from daskem.fdtd.model import Model, build_model
from daskem.io import Location
from daskem.options import RunOptions
from daskem.progress import sweep_progress
from daskem.responses.accuracy import with_current_of
from daskem.runtime.decomposition import decompose
from daskem.runtime.interrupts import Interrupts
from daskem.runtime.lanes import outcomes_on
from daskem.runtime.launch import carry_out, check_fits, refine
from daskem.runtime.pool import Pool, open_pool
from daskem.runtime.reach import model_within_reach
from daskem.runtime.resuming import verify_complete
from daskem.scenario import Scenario
from daskem.store.result_store import CASES, FORMAT, ResultStore, is_whole
from daskem.store.successor import Successor
from daskem.sweeps.definition import Sweep
from daskem.sweeps.mapping import MappedRun, mapped_runs
from daskem.sweeps.merging import check_mergeable, merge_cases
from daskem.sweeps.sharing import SharedRun, shared_runs

log = logging.getLogger("daskem")

Shared = SharedRun | MappedRun

MOST_FAILURES_NAMED = 10
_UNCHANGING = "which cannot be changed or extended. Put it back, or start a new sweep."


def run_sweep(
    scenario: Scenario, vary: Mapping[str, Sequence[Any]], location: Location, options: RunOptions
) -> None:
    """Start a sweep, or continue it if the store holds it unfinished."""
    sweep, store = Sweep(scenario, vary), ResultStore(location, has_fields=False)
    is_continued = _continues(sweep, store, options.overwrite)
    shared = _shared(sweep)
    # Every run is meshed now, so that a mistake in the last does not wait for the others to end.
    largest = check_mergeable(
        _checked_models(sweep, shared, store if is_continued and not options.overwrite else None, options)
    )
    with (
        open_pool(
            options,
            lambda resources: check_fits(largest, location / CASES, options, resources),
            len(sweep.cases) * largest.cells * largest.steps,
        ) as pool,
        store.lease,
        Interrupts() as interrupts,
    ):
        # Asked again, because another run may have used the store while this one waited for workers.
        is_continued = _continues(sweep, store, options.overwrite)
        run = _SweepRun(sweep, shared, store, interrupts, is_continued=is_continued)
        run.finish(pool, _lanes(pool, largest, len(run.jobs)))


def resume_sweep(
    location: Location, scenario: Scenario | None, duration: float | str | None, options: RunOptions
) -> None:
    """Continue the stored sweep. A `scenario` must be its own, and supplies the files' URLs."""
    store = ResultStore(location, has_fields=False)
    found = store.attributes()
    stored = Scenario.from_dict(found["scenario"])
    wanted = scenario or stored
    if changed := stored.differences(wanted if duration is None else wanted.changed({"duration": duration})):
        raise ScenarioError(
            [f"{key}: differs from the stored sweep, {_UNCHANGING}" for key in changed],
            f"resuming {location}",
        )
    if found["status"] == "complete":
        with store.lease:
            store.settle()
            verify_complete(store, with_fields=False)
        log.info("%s is already complete.", location)
        return
    run_sweep(wanted, dict(found["sweep"]), location, replace(options, overwrite=False))


def _continues(sweep: Sweep, store: ResultStore, overwrite: bool) -> bool:
    """Whether the store holds this sweep, unfinished. Refuses one that may not be replaced either.

    `overwrite` does not restart such a sweep, since a batch job repeats its command as it stands.
    """
    found = store.own_attributes() or {}
    is_continued = sweep.is_described_by(found) and found["status"] != "complete"
    store.check_replaceable(overwrite or is_continued)
    return is_continued


def _shared(sweep: Sweep) -> dict[int, Shared]:
    """The runs that give several cases, by the number of the first."""
    mapped = mapped_runs(sweep)
    stepped = shared_runs(sweep, {number for run in mapped for number in run.cases})
    runs: list[Shared] = [*mapped, *stepped]
    return {next(iter(run.cases)): run for run in runs}


def _jobs(sweep: Sweep, shared: Mapping[int, Shared]) -> dict[int, list[int]]:
    """The numbers of the cases that each run gives, by that of the case that it is meshed for."""
    jobs = {number: [number] for number in range(len(sweep.cases))}
    for first, run in shared.items():
        jobs[first] += [jobs.pop(number)[0] for number in run.cases if number != first]
    return jobs


def _checked_models(
    sweep: Sweep, shared: Mapping[int, Shared], continued: ResultStore | None, options: RunOptions
) -> Iterator[Model]:
    """Log each of the plans' warnings once, and refuse to mix cases from two versions of a map."""
    given: set[str] = set()
    for number, numbers in _jobs(sweep, shared).items():
        scenario = sweep.cases[number]
        model = (continued and _begun_model(continued.case(number), scenario)) or model_within_reach(
            scenario, options
        )
        for n in numbers:
            for warning in diagnose(model if n == number else with_current_of(sweep.cases[n], model)):
                if warning not in given:
                    given.add(warning)
                    log.warning("Case %d: %s", n + 1, warning)
        if continued and _has_scenario(case := continued.case(number), scenario):
            if not _has_scene(case, model):
                raise DaskemError(
                    f"{sweep.name_of(number)}: the building or terrain files have changed since this sweep "
                    "began, or this version of daskem reads them differently. Put them back, or run such "
                    f"cases again by repeating {call_of('sweep')} with {option_of('overwrite')}."
                )
            if not case.has_mesh_of(model):
                log.warning(
                    "%s is now meshed differently, and starts again from step 0.", sweep.name_of(number)
                )
        yield model


def _begun_model(case: ResultStore, scenario: Scenario) -> Model | None:
    """The model on the mesh that a case was begun with, if one was chosen for it."""
    mesh = case.mesh() if _has_scenario(case, scenario) else None
    return build_model(scenario, mesh=mesh) if mesh else None


def _has_scenario(case: ResultStore, scenario: Scenario) -> bool:
    stored = (case.own_attributes() or {}).get("scenario")
    return stored is not None and not Scenario.from_dict(stored).differences(scenario)


def _has_scene(case: ResultStore, model: Model) -> bool:
    """Whether a case that was begun has the model's geometry."""
    try:
        scene = case.scene()
    except DamagedStoreError:
        return False
    return scene is None or scene.to_bytes() == model.scene.to_bytes()


def _lanes(pool: Pool, largest: Model, cases: int) -> list[Pool]:
    """The smallest groups of workers that hold a case in memory: cases need no halos between them."""
    quiet = replace(pool, options=replace(pool.options, progress=False))
    for workers in range(max(pool.resources.workers // cases, 1), pool.resources.workers):
        lanes = quiet.split(workers)
        try:
            if decompose(largest, lanes[0].resources, pool.options).mode == (pool.options.mode or "memory"):
                return lanes
        except RunError:
            continue
    return [quiet]


class _SweepRun:
    """One go at finishing a sweep, in a store whose lease is held."""

    def __init__(
        self,
        sweep: Sweep,
        shared: Mapping[int, Shared],
        store: ResultStore,
        interrupts: Interrupts,
        *,
        is_continued: bool,
    ) -> None:
        self.sweep, self.store, self.interrupts = sweep, store, interrupts
        self.shared, self.jobs = shared, _jobs(sweep, shared)
        self.derived: dict[int, xr.DataTree] = {}
        """The results of the cases that share a run."""
        self.owns_root = is_continued
        """Whether the store's root describes this sweep, and not what it is to replace."""
        self.complete: set[int] = set()
        self.failures: dict[int, Exception] = {}

    def finish(self, pool: Pool, lanes: list[Pool]) -> None:
        """Run the cases and merge them. Only then is anything that the store held replaced."""
        self.store.settle()
        if self.owns_root:
            self.store.update(format=FORMAT, status="running", error=None)
        elif "scenario" not in (self.store.own_attributes() or {}):
            self.store.clear()
            self.store.describe(status="running", **self.sweep.attributes)
            self.owns_root = True
        try:
            self._run_cases(pool, lanes)
            if self.complete:
                if "successor" in (self.store.own_attributes() or {}):
                    Successor(self.store).abandon()
                merge_cases(self.store, self.sweep, self.failures.keys(), self.derived, **self._outcome())
        except BaseException as error:
            self._record_early_end(error)
            raise
        if self.complete:
            self.store.replace_with_next()
        elif self.owns_root:
            self.store.update(**self._outcome())
        if self.failures:
            self._raise_failures()
        (self.store.location / CASES).remove()

    def _run_cases(self, pool: Pool, lanes: list[Pool]) -> None:
        count, link = len(self.sweep.cases), pool.client.dashboard_link
        with (
            sweep_progress(count, link, show=pool.options.progress) as report,
            closing(outcomes_on(lanes, self.jobs, self._run_job)) as outcomes,
        ):
            for number, error in ((case, error) for job, error in outcomes for case in self.jobs[job]):
                if isinstance(error, Exception) and not _affects_all_cases(error, pool):
                    self.failures[number] = error
                    log.warning("%s failed: %s", self.sweep.name_of(number), _cause(error))
                elif error is not None:
                    raise error
                report(number, error is None)

    def _run_job(self, number: int, lane: Pool) -> None:
        self.interrupts.raise_if_any()
        (self._run_shared if number in self.shared else self._run_case)(number, lane)

    def _run_shared(self, number: int, lane: Pool) -> None:
        run = self.shared[number]
        self.derived.update(run.results(build_model(run.cases[number]), self.store, lane, self.interrupts))
        self.complete.update(run.cases)

    def _run_case(self, number: int, lane: Pool) -> None:
        case, scenario = self.store.case(number), self.sweep.cases[number]
        model = _begun_model(case, scenario) or build_model(scenario)
        # What is there may be left from another sweep.
        if case.own_attributes() and not (
            _has_scenario(case, scenario) and _has_scene(case, model) and case.has_mesh_of(model)
        ):
            case.clear()
        case.settle()
        if not ((found := case.own_attributes()) and is_whole(found)):
            carry_out(model, case, lane, self.interrupts)
        refine(case, lane, self.interrupts)
        case.drop_checkpoints()
        self.complete.add(number)

    def _record_early_end(self, error: BaseException) -> None:
        # A store that has just failed would only hold up the error that says so.
        if type(error) is StoreError and not self.store.location.is_local:
            return
        is_interrupt = not isinstance(error, Exception)
        if is_interrupt and not self.owns_root:
            error.add_note(
                f"Stopped, with {len(self.complete):,} of {len(self.sweep.cases):,} cases saved. "
                f"{self.store.location} still holds what it held before. "
                f"To continue, and replace that, repeat {call_of('sweep')} as it was."
            )
        with suppress(StoreError):
            self.store.settle()  # on a full disk, half-merged results hold the last of the room
            if self.owns_root and is_interrupt:
                # Cases that an earlier go completed may not have been reached yet.
                saved = max(len(self.complete), self.store.attributes().get("complete_cases", 0))
                self.store.update(status="stopped", complete_cases=saved)
            elif self.owns_root:
                self.store.update(status="failed", error=_cause(error))

    def _outcome(self) -> dict[str, Any]:
        """The root attributes once every case has been tried."""
        if not self.failures:
            return {"status": "complete"}
        causes = {n: _cause(self.failures[n]) for n in sorted(self.failures)}
        lines = [f"{self.sweep.name_of(n)}: {causes[n]}" for n in list(causes)[:MOST_FAILURES_NAMED]]
        return {
            "status": "failed",
            "error": "\n  ".join([f"{len(causes):,} of {len(self.sweep.cases):,} cases failed:", *lines]),
            "complete_cases": len(self.complete),
            "failed_cases": {str(n + 1): cause for n, cause in causes.items()},
        }

    def _raise_failures(self) -> None:
        location, report = self.store.location, self._outcome()["error"]
        if self.complete:
            where = worded(
                shell=f"are in {location}", python=f"open with {call_of('open_results', location)}"
            )
            report += (
                f"\nThey read as NaN, and the others {where}. {call_of('resume', location)} tries them again."
            )
        elif not self.owns_root:
            report += f"\n{location} still holds what it held before."
        unexpected = (error for error in self.failures.values() if not isinstance(error, DaskemError))
        raise RunError(report) from next(unexpected, None)


def _affects_all_cases(error: Exception, pool: Pool) -> bool:
    """Whether the store or the scheduler has failed, rather than the case."""
    return type(error) is StoreError or isinstance(error, CommClosedError) or pool.client.status != "running"


def _cause(error: BaseException) -> str:
    """Another library's message may quote credentials."""
    return str(error) if isinstance(error, DaskemError) else type(error).__name__
