"""The workers that a run has or will have, known without starting any."""

import sys
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import psutil

from daskem.errors import RunError
from daskem.options import RunOptions

if TYPE_CHECKING:
    from distributed import Client

# Bytes that Python, Dask and the kernels take in a worker before any field exists.
PROCESS_BYTES = 300_000_000
# Dask starts to spill at 70% of a worker's limit. Where daskem starts the workers, it turns that off.
SHARE_OF_THEIR_LIMIT = 0.7
SHARE_OF_OUR_LIMIT = 0.9


@dataclass(frozen=True)
class Resources:
    workers: int
    threads: int
    """In each worker."""
    memory: int
    """Bytes that each worker may use, in all."""
    addresses: tuple[str, ...] = ()

    def on(self, addresses: tuple[str, ...]) -> "Resources":
        """The same threads and memory on these workers."""
        return replace(self, workers=len(addresses), addresses=addresses)


def chosen_scheduler(options: RunOptions) -> Any:
    """The scheduler to use, or None to start a local cluster."""
    if options.scheduler is not None or options.workers or options.memory_limit:
        return options.scheduler
    if "distributed" not in sys.modules:
        return None
    from daskem.cluster import current_client

    return current_client()


def local_resources(options: RunOptions) -> Resources:
    """What a cluster started on this machine would have, within the limits of its job or container."""
    from dask.system import CPU_COUNT

    workers = options.workers or 1
    limit = options.memory_limit_bytes or min(psutil.virtual_memory().available, _job_limit()) // workers
    return Resources(
        workers, options.threads or max(CPU_COUNT // workers, 1), int(SHARE_OF_OUR_LIMIT * limit)
    )


def _job_limit() -> float:
    # Importing distributed takes longer than all the rest of a plan, and only a run needs to be this exact.
    module = sys.modules.get("distributed.system")
    return module.MEMORY_LIMIT if module else float("inf")


def cluster_resources(client: "Client", options: RunOptions, patience: float | None) -> Resources:
    """What a cluster has now, after waiting up to `patience` seconds for its first worker."""
    try:
        client.wait_for_workers(1, timeout=patience)
    except TimeoutError:
        raise RunError(
            f"The cluster has had no worker for {patience:g} s. Start some, then run again."
        ) from None
    workers = client.scheduler_info(n_workers=-1)["workers"]
    threads = options.threads or min(worker["nthreads"] for worker in workers.values())
    limit = min(worker["memory_limit"] or float("inf") for worker in workers.values())
    if limit == float("inf"):
        hosts = [worker["host"] for worker in workers.values()]
        limit = min(client.run(_available_memory).values()) / max(map(hosts.count, hosts))
    return Resources(len(workers), threads, int(SHARE_OF_THEIR_LIMIT * limit), tuple(sorted(workers)))


def _available_memory() -> int:
    return psutil.virtual_memory().available


def expected_resources(options: RunOptions) -> Resources:
    """What a run with these options would have."""
    if (scheduler := chosen_scheduler(options)) is None:
        return local_resources(options)
    from daskem.cluster import CONNECT_SECONDS, connected

    with connected(scheduler) as client:
        return cluster_resources(client, options, CONNECT_SECONDS)
