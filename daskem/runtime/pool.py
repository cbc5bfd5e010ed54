"""The workers that runs share: those of the user's cluster, or of one started here."""

import logging
import math
import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import pairwise

import dask
from distributed import Client
from distributed.comm import CommClosedError

from daskem.errors import RunError, call_of
from daskem.options import RunOptions
from daskem.runtime.cluster import (
    STARTING,
    connected,
    keeping_workers,
    live_workers,
    spare_from_interrupts,
    start_local,
    stop_local,
)
from daskem.runtime.decomposition import CELLS_PER_THREAD_SECOND
from daskem.runtime.gpus import share_gpus
from daskem.runtime.resources import Resources, chosen_scheduler, cluster_resources, local_resources
from daskem.runtime.watchdog import restarting_frozen_workers

log = logging.getLogger("daskem")

QUEUE_SECONDS = 3600.0
SETTLE_SECONDS = 3.0
RESTART_SECONDS = 10.0
DASHBOARD_SECONDS = 20.0
"""A job whose steps take less has no dashboard, since loading that would add more than 2% to its time."""
LOCAL_CONFIG = {
    # daskem plans its workers' memory itself. Spilling or pausing one that holds blocks would only stall it.
    "distributed.worker.memory.target": False,
    "distributed.worker.memory.spill": False,
    "distributed.worker.memory.pause": False,
    "distributed.scheduler.work-stealing": False,
    # Dask would drop every worker of a job that was suspended for minutes. `watchdog` finds frozen ones.
    "distributed.scheduler.worker-ttl": None,
    # At their usual pace, these timers take 3% of a core from the workers.
    "distributed.admin.tick.interval": "500ms",
    "distributed.admin.tick.cycle": "5s",
    "distributed.admin.system-monitor.interval": "2s",
    "distributed.worker.memory.monitor-interval": "500ms",
    # glibc then reuses the memory of halos and chunks, where Dask's setting has it fault fresh pages in.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 2**26,
    "distributed.nanny.pre-spawn-environ.MALLOC_ARENA_MAX": 1,
    "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": 2**25,
}


@dataclass(frozen=True)
class Pool:
    """A client, and those of its workers that a run may use."""

    client: Client
    options: RunOptions
    resources: Resources
    is_ours: bool
    """Whether daskem started the cluster."""
    holds: ExitStack
    """Keeps an adaptive cluster from retiring the workers, until the pool is closed."""
    elsewhere: frozenset[str] = frozenset()
    """For a pool made by `split`, the addresses of the other pools' workers."""

    def after_loss(self) -> "Pool":
        """The pool as it is once a nanny or a job queue has had time to replace a lost worker."""
        with keeping_workers(self.client):
            with suppress(TimeoutError):
                self.client.wait_for_workers(
                    self.resources.workers + len(self.elsewhere), timeout=RESTART_SECONDS
                )
            if set(self.resources.addresses) <= set(live_workers(self.client)):
                return self
            found = cluster_resources(
                self.client, self.options, RESTART_SECONDS if self.is_ours else QUEUE_SECONDS
            )
            if own := tuple(each for each in found.addresses if each not in self.elsewhere):
                found = found.on(own)
            self.holds.enter_context(keeping_workers(self.client, found.addresses))
        found = replace(self.resources.on(found.addresses), gpus=found.gpus) if self.is_ours else found
        # The workers that are left may not have freed their blocks yet.
        return replace(self, resources=replace(found, gpu_memory=self.resources.gpu_memory))

    def split(self, workers: int) -> list["Pool"]:
        """Divide the workers into as many pools as possible, each with at least `workers` of them."""
        addresses, count = self.resources.addresses, max(self.resources.workers // workers, 1)
        bounds = [n * len(addresses) // count for n in range(count + 1)]
        shares, known = [addresses[a:b] for a, b in pairwise(bounds)], self.elsewhere | set(addresses)
        return [replace(self, resources=self.resources.on(own), elsewhere=known - set(own)) for own in shares]


@contextmanager
def open_pool(
    options: RunOptions, check: Callable[[Resources], object], cell_steps: float = math.inf
) -> Iterator[Pool]:
    """Connect to the chosen cluster or start one. `check` may refuse the resources before workers start.

    `cell_steps` is the size of the job, if that is known: its cells times their steps.
    """
    with ExitStack() as stack:
        if (scheduler := chosen_scheduler(options)) is not None:
            client = stack.enter_context(connected(scheduler))
            stack.enter_context(_reporting_loss(client))
            stack.enter_context(restarting_frozen_workers(client))
            spare_from_interrupts(client)
            with keeping_workers(client):
                check(resources := _settled_resources(client, options))
                stack.enter_context(keeping_workers(client, resources.addresses))
        else:
            check(resources := local_resources(options))
            seconds = cell_steps / (CELLS_PER_THREAD_SECOND * resources.workers * resources.strength)
            client = stack.enter_context(_local_client(options, resources, seconds >= DASHBOARD_SECONDS))
            stack.enter_context(restarting_frozen_workers(client))
            if options.device == "cuda":
                resources = replace(resources, gpus=share_gpus(client))
            resources = resources.on(tuple(sorted(client.nthreads())))
        yield Pool(client, options, resources, scheduler is None, stack.enter_context(ExitStack()))


def _settled_resources(client: Client, options: RunOptions) -> Resources:
    """If the cluster has no worker yet, wait for one and for any that start along with it."""
    if not live_workers(client):
        log.info("Waiting for the cluster's workers.")
        cluster_resources(client, options, QUEUE_SECONDS)
        time.sleep(SETTLE_SECONDS)
    return cluster_resources(client, options, QUEUE_SECONDS)


@contextmanager
def _reporting_loss(client: Client) -> Iterator[None]:
    """Raise `RunError` for a lost scheduler, which Dask reports by a different error in each call."""
    try:
        yield
    except Exception as error:
        if client.status == "running" and not isinstance(error, CommClosedError):
            raise
        raise RunError(
            "The connection to the Dask scheduler was lost. "
            f"Once it runs again, continue with {call_of('resume')}."
        ) from error


@contextmanager
def _local_client(options: RunOptions, resources: Resources, dashboard: bool) -> Iterator[Client]:
    """Start a cluster for stepping, and leave this process's environment and Dask settings as they were."""
    has_processes = options.workers or options.memory_limit or resources.workers > 1
    with ExitStack() as ending:
        with STARTING, dask.config.set(LOCAL_CONFIG):
            before = dict(os.environ)
            client = start_local(
                resources.workers if has_processes else None,
                # One thread for the blocks, which start their own, and one to write results meanwhile.
                max(resources.threads, 2),
                set_as_default=False,
                dashboard=dashboard,
                memory_limit=options.memory_limit_bytes or 0,
                silence_logs=logging.CRITICAL,
            )
            ending.callback(stop_local, client)
            # A nanny sets variables in its own process, ours, whenever it starts or restarts a worker.
            changed = dict(os.environ.items() - before.items())
            _restore_environment(before, changed)
            ending.callback(_restore_environment, before, changed)
        yield client


def _restore_environment(before: dict[str, str], changed: dict[str, str]) -> None:
    """Give back its earlier value to each variable that has the changed one."""
    for name, _ in changed.items() & os.environ.items():
        if name in before:
            os.environ[name] = before[name]
        else:
            del os.environ[name]
