"""Starting and resuming runs: the checks before the first step, and the store's status after the last."""

import logging
import os
import shutil
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from daskem.errors import DaskemError, RunError, StoreError
from daskem.fdtd.auxiliary_models import auxiliary_models, reference_model
from daskem.fdtd.diagnostics import diagnose
from daskem.fdtd.local_grids import local_models
from daskem.fdtd.meshing.estimates import companion_model
from daskem.fdtd.model import Model, build_model
from daskem.geodata.footprints import some
from daskem.io import Location
from daskem.options import RunOptions
from daskem.runtime import resuming
from daskem.runtime.auxiliary import keep_what_serves
from daskem.runtime.decomposition import decompose, gigabytes
from daskem.runtime.interrupts import Interrupts
from daskem.runtime.lanes import fastest_lanes, outcomes_on
from daskem.runtime.lines import drive_without_grid
from daskem.runtime.reach import model_within_reach
from daskem.runtime.refinement import verdict
from daskem.runtime.resources import Resources
from daskem.scenario import Scenario
from daskem.store.error_estimates import average_derivatives, write_errors
from daskem.store.field_layout import GROUP
from daskem.store.local_probes import LOCAL
from daskem.store.result_store import CHECKPOINTS, ResultStore, is_whole
from daskem.store.shielding import write_shielding
from daskem.store.successor import Successor

if TYPE_CHECKING:
    from daskem.runtime.pool import Pool

log = logging.getLogger("daskem")

# The time coordinate alone then takes 0.8 GB, and even a tiny grid takes hours.
MOST_STEPS = 100_000_000


def start_run(scenario: Scenario, location: Location, options: RunOptions) -> None:
    """Run a scenario from step 0. Nothing is written or replaced until it is known to fit."""
    store = ResultStore(location)
    store.check_replaceable(options.overwrite)
    model = model_within_reach(scenario, options)
    for note in model.notes:
        log.info("%s", note)
    for warning in diagnose(model):
        log.warning("%s", warning)
    with pool_for(model, location, options) as pool, store.lease:
        store.check_replaceable(options.overwrite)
        with Interrupts() as interrupts:
            store.clear()
            carry_out(model, store, pool, interrupts)
            refine(store, pool, interrupts)


def resume_run(
    location: Location, scenario: Scenario | None, duration: float | str | None, options: RunOptions
) -> None:
    """Continue a stored run, extend it, or take back an unfinished extension by its earlier duration."""
    store = ResultStore(location)
    store.attributes()  # refuses what is no run, before the lease writes anything there
    with store.lease:
        store.settle()
        model = resuming.continued_model(store, scenario, duration)
        is_extended = resuming.needs_successor(model, store)
        if not is_extended and "successor" in store.attributes():
            log.info("The unfinished extension is taken back.")
            Successor(store).abandon()
        if is_whole(store.attributes()):
            # An extension checks the fields as it loads them, and can do without.
            resuming.verify_complete(store, with_fields=not is_extended)
            if not is_extended:
                resuming.warn_of_damaged_checkpoints(model, store)
                if model.scenario.duration != store.attributes()["scenario"]["duration"]:
                    store.update(scenario=model.scenario.to_dict())
                log.info("%s is already complete.", location)
                return
        kept = (GROUP, CHECKPOINTS) if is_extended else ()
        with (
            pool_for(model, location, options, kept) as pool,
            Interrupts() as interrupts,
        ):
            if not is_extended:
                resuming.discard_late_checkpoints(model, store)
            carry_out(model, resuming.extension(model, store) if is_extended else store, pool, interrupts)
            refine(store, pool, interrupts)


def pool_for(
    model: Model, location: Location, options: RunOptions, kept: Collection[str] = ()
) -> AbstractContextManager["Pool | None"]:
    """A run with no grid needs no workers, nor Dask, which is slow to import."""
    if not model.needs_grid:
        check_steps([model])
        return nullcontext()
    from daskem.runtime.pool import open_pool

    cell_steps = sum(each.cells * each.steps for each in (model, *auxiliary_models(model)))
    return open_pool(options, partial(check_fits, model, location, options, kept=kept), cell_steps)


def check_steps(models: list[Model]) -> None:
    """Raise `RunError` if any has more than `MOST_STEPS`."""
    if (finest := max(models, key=lambda each: each.steps)).steps > MOST_STEPS:
        raise RunError(
            f"duration = {models[0].scenario.duration:g} s takes {finest.steps:,} steps of "
            f"{finest.grid.dt:.3g} s, over the limit of {MOST_STEPS:,}. "
            'Check its unit, as in "50 us", or use larger cells.'
        )


def check_fits(
    model: Model, location: Location, options: RunOptions, resources: Resources, *, kept: Collection[str] = ()
) -> None:
    """Raise `RunError` unless there is memory for the run, and room on the disk if that is local.

    What the store holds counts as room, since the run uses or replaces it, but for the folders that are
    `kept` until its end.
    """
    check_steps(models := [model, *auxiliary_models(model)])
    decomposition, *others = (decompose(each, resources, options) for each in models)
    if not location.is_local:
        return
    path = Path(location.url)
    folder = next(folder for folder in (path, *path.parents) if folder.exists())
    # A run in memory that ends before its first timed checkpoint writes only the final one.
    needed = sum(
        each.disk_bytes - (each.mode == "memory") * 2 * each.state_bytes for each in (decomposition, *others)
    )
    reusable = bytes_in(path) - sum(bytes_in(path / name) for name in kept)
    if (free := shutil.disk_usage(folder).free + reusable) < needed:
        in_memory = f", as it would need {gigabytes(2 * decomposition.state_bytes)} to stay in memory"
        raise RunError(
            f"The run needs {gigabytes(needed)} of disk for its results and its state"
            f"{in_memory if decomposition.mode == 'streamed' else ''}, "
            f"but {folder} has {gigabytes(free)} free. "
            "Use larger cells, a smaller domain, fewer snapshots, or another store."
        )


def bytes_in(folder: Path) -> int:
    """The lease is not yet ours, so another run may be deleting files."""
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):
                total += Path(parent, name).stat().st_size
    return total


def carry_out(model: Model, store: ResultStore, pool: "Pool | None", interrupts: Interrupts) -> None:
    """Take a store whose lease is held from whatever it has to a complete run."""
    try:
        store.begin(model)
    except MemoryError:
        raise RunError(
            f"There is not enough memory to lay out the results of {model.steps:,} steps. "
            f"Check the duration, {model.scenario.duration:g} s."
        ) from None
    with reporting_failure(store):
        if pool and model.needs_grid:
            from daskem.runtime.driver import drive  # It imports Dask.

            _run_local_grids(model, store, pool, interrupts)
            seconds = drive(model, store, pool, interrupts)
        else:
            seconds = drive_without_grid(model, store, interrupts)
        if reference := reference_model(model):
            log.info("Running the same strike with no buildings, for the shielding.")
            write_shielding(model, store, run_auxiliary("reference", reference, store, pool, interrupts))
        average_derivatives(model, store)
        outcome = {}
        if pool and (companion := companion_model(model)):
            log.info("Running the same strike in larger cells, to estimate the errors.")
            coarse = run_auxiliary("companion", companion, store, pool, interrupts)
            outcome = verdict(model, write_errors(model, store, coarse), store, pool)
        if not store.owner:
            store.drop_unlisted_auxiliary()
        if store.has_fields and model.needs_grid:
            store.show_fields(model)
    store.update(status="complete", stepping_seconds=seconds, **outcome)


@contextmanager
def reporting_failure(store: ResultStore) -> Iterator[None]:
    """Mark a store as stopped or failed if its work is."""
    try:
        yield
    except BaseException as error:
        # A store that has just failed would only hold up the error that says so.
        if type(error) is not StoreError or store.location.is_local:
            with suppress(StoreError):
                store.lease.check()
                store.commits.prune()  # on a full disk, a half-written checkpoint holds the last of the room
                if isinstance(error, KeyboardInterrupt | SystemExit):
                    store.update(status="stopped")
                else:
                    reason = str(error) if isinstance(error, DaskemError) else type(error).__name__
                    store.update(status="failed", error=reason)
        raise


def refine(store: ResultStore, pool: "Pool | None", interrupts: Interrupts) -> None:
    """Run a complete run again on finer meshes, for as long as it asks for one. Each replaces the last."""
    while pool and (mesh := store.next_mesh()):
        model = build_model(Scenario.from_dict(store.attributes()["scenario"]), store.scene(), mesh)
        check_fits(model, store.location, pool.options, pool.resources, kept=(GROUP, CHECKPOINTS))
        carry_out(model, resuming.extension(model, store), pool, interrupts)


def _run_local_grids(model: Model, store: ResultStore, pool: "Pool", interrupts: Interrupts) -> None:
    """Side by side if that is faster, and then the longest first, so that the lanes end together."""
    models = local_models(model)

    def run(number: int, lane: "Pool") -> None:
        interrupts.raise_if_any()
        names = some([f'"{probe.name}"' for probe in models[number].scenario.probes])
        log.info("Local grid %d of %d, for the probes %s.", number + 1, len(models), names)
        run_auxiliary(LOCAL, models[number], store, lane, interrupts)

    if len(lanes := fastest_lanes(models, pool)) == 1:
        for number in range(len(models)):
            run(number, pool)
        return
    models.sort(key=lambda each: -each.grid.cells * each.steps)
    with closing(outcomes_on(lanes, range(len(models)), run)) as outcomes:
        for _, error in outcomes:
            if error:
                raise error


def run_auxiliary(
    role: str, model: Model, owner: ResultStore, pool: "Pool | None", interrupts: Interrupts
) -> ResultStore:
    """Start, resume or extend an auxiliary run of a begun store, unless it is complete. Returns its store."""
    store = owner.auxiliary(role, model.scenario, model.mesh)
    if not keep_what_serves(model, store, may_be_longer=role == LOCAL):
        carry_out(model, store, pool, interrupts)
    owner.list_auxiliary(store)
    return store
