"""Starting and resuming runs: the checks before the first step, and the store's status after the last."""

import logging
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import dask
from distributed import Client

from daskem.cluster import connected, start_local
from daskem.errors import DaskemError, RunError, ScenarioError, StoreError
from daskem.mesh.scene import build_scene
from daskem.options import RunOptions
from daskem.progress import progress
from daskem.running.division import Division, divide, gigabytes
from daskem.running.driver import drive
from daskem.running.resources import chosen_scheduler, cluster_resources, local_resources
from daskem.running.result_store import ResultStore
from daskem.scenario import Scenario
from daskem.solver.model import Model, build_model
from daskem.storage import Location

log = logging.getLogger("daskem")

WORKER_PATIENCE_SECONDS = 3600.0
SETTLE_SECONDS = 3.0
# daskem plans its workers' memory itself. Spilling or pausing a worker that holds blocks would only stall it.
LOCAL_CONFIG = {
    "distributed.worker.memory.target": False,
    "distributed.worker.memory.spill": False,
    "distributed.worker.memory.pause": False,
    "distributed.worker.profile.enabled": False,
    "distributed.scheduler.work-stealing": False,
    # glibc then reuses the memory of halos and chunks, where Dask's setting has it fault fresh pages in.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 2**27,
    "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": 2**25,
}


def start_run(scenario: Scenario, location: Location, options: RunOptions) -> None:
    store = ResultStore(location)
    store.check_replaceable(options.overwrite)
    model = build_model(scenario)
    with _workers(model, location, options) as (client, division), store.lease:
        store.check_replaceable(options.overwrite)
        store.clear()
        _carry_out(model, store, client, division, options)


def resume_run(
    location: Location, scenario: Scenario | None, duration: float | str | None, options: RunOptions
) -> None:
    store = ResultStore(location)
    store.attributes()
    with store.lease:
        attributes = store.attributes()
        stored = Scenario.from_dict(attributes["scenario"])
        model = _continued(stored, scenario, duration, store)
        if attributes["status"] == "complete" and model.scenario.duration == stored.duration:
            log.info("%s is already complete.", location)
            return
        with _workers(model, location, options) as (client, division):
            _carry_out(model, store, client, division, options)


def _continued(
    stored: Scenario, given: Scenario | None, duration: float | str | None, store: ResultStore
) -> Model:
    """The stored run's model, with the duration that is asked for now."""
    scene = store.scene()
    if given is not None:
        changed = stored.differences(given)
        if not changed and scene and scene.to_bytes() != build_scene(given).to_bytes():
            changed = ["the contents of the building or terrain files"]
        if changed:
            raise ScenarioError(
                [f"{key}: differs from the stored run. Put it back, or start a new run." for key in changed],
                f"resuming {store.location}",
            )
    wanted = given or stored
    wanted = Scenario.from_dict(
        stored.to_dict() | {"duration": wanted.duration if duration is None else duration}
    )
    if wanted.duration < stored.duration:
        raise DaskemError(
            f"duration = {wanted.duration:g} s is under the run's {stored.duration:g} s. It can only grow."
        )
    return build_model(wanted, scene)


@contextmanager
def _workers(model: Model, location: Location, options: RunOptions) -> Iterator[tuple[Client, Division]]:
    """The cluster, and the run's division over it. One that cannot fit is refused before workers start."""
    if options.device != "cpu":
        raise RunError("This version of daskem has no CUDA back end.")
    if (scheduler := chosen_scheduler(options)) is not None:
        with connected(scheduler) as client:
            division = _divide_cluster(model, client, options)
            _check_disk(location, division)
            yield client, division
        return
    resources = local_resources(options)
    division = divide(model, resources, options)
    _check_disk(location, division)
    processes = options.workers or (1 if options.memory_limit else None)
    with dask.config.set(LOCAL_CONFIG):
        client = start_local(
            processes,
            max(resources.threads, 2),
            set_as_default=False,
            memory_limit=options.memory_limit_bytes or 0,
            silence_logs=logging.CRITICAL,
        )
        try:
            yield (
                client,
                replace(division, resources=replace(resources, addresses=tuple(sorted(client.nthreads())))),
            )
        finally:
            client.shutdown()


def _divide_cluster(model: Model, client: Client, options: RunOptions) -> Division:
    """Divide the run over the workers there are, once the first and those behind it have come."""
    if not client.nthreads():
        log.info("Waiting for the cluster's workers.")
        cluster_resources(client, options, WORKER_PATIENCE_SECONDS)
        time.sleep(SETTLE_SECONDS)
    return divide(model, cluster_resources(client, options, WORKER_PATIENCE_SECONDS), options)


def _check_disk(location: Location, division: Division) -> None:
    if not location.is_local:
        return
    folder = next(path for path in (Path(location.url), *Path(location.url).parents) if path.exists())
    held = sum(file.stat().st_size for file in Path(location.url).rglob("*") if file.is_file())
    # A run in memory that ends before its first timed checkpoint writes only the final one.
    needed = division.disk_bytes - (division.mode == "memory") * 2 * division.state_bytes
    if (free := shutil.disk_usage(folder).free + held) < needed:
        in_memory = f", as it would need {gigabytes(2 * division.state_bytes)} to stay in memory"
        raise RunError(
            f"The run needs {gigabytes(needed)} of disk for its results and its state"
            f"{in_memory if division.mode == 'streamed' else ''}, but {folder} has {gigabytes(free)} free. "
            "Use larger cells, a smaller domain, fewer snapshots, or another store."
        )


def _carry_out(
    model: Model, store: ResultStore, client: Client, division: Division, options: RunOptions
) -> None:
    def redivide() -> Division:
        # A nanny or a job queue is probably starting a new worker.
        with suppress(TimeoutError):
            client.wait_for_workers(division.resources.workers, timeout=10)
        if chosen_scheduler(options) is not None:
            return _divide_cluster(model, client, options)
        client.wait_for_workers(1, timeout=60)
        addresses = tuple(sorted(client.nthreads()))
        return divide(
            model, replace(division.resources, workers=len(addresses), addresses=addresses), options
        )

    store.begin(model)
    log.info("%s", division)
    try:
        with progress(model.steps, model.grid.cells, client.dashboard_link, show=options.progress) as report:
            seconds = drive(model, store, client, division, redivide, options, report)
    except BaseException as error:
        # A store that has just failed would only hold up the error that says so.
        if type(error) is not StoreError or store.location.is_local:
            with suppress(StoreError):
                store.update(
                    status="failed",
                    error=str(error) if isinstance(error, DaskemError) else type(error).__name__,
                )
        raise
    store.update(status="complete", stepping_seconds=seconds)
