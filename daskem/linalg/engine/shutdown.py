"""A quiet end for a script that stops with lazy work under way on a local cluster."""

import threading
import time
import weakref
from collections.abc import Callable

from distributed import Client, Future, LocalCluster, Worker

PATIENCE = 10
"""In seconds, for each thing that is waited for."""

futures: weakref.WeakSet[Future] = weakref.WeakSet()
"""Those of all tiles."""


def settle_at_exit(client: Client) -> None:
    if isinstance(client.cluster, LocalCluster):
        # `atexit` is too late: Python has by then stopped the thread on which the scheduler reads graphs.
        threading._register_atexit(_settle, weakref.ref(client))  # type: ignore[attr-defined]


def _until(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.005)


def _is_busy(dask_worker: Worker) -> bool:
    return bool(dask_worker.state.tasks)


def _settle(reference: weakref.ref[Client]) -> None:
    """Let the scheduler read the graphs on their way, which it does in order; then give up the tiles."""
    if (client := reference()) is None or client.status != "running" or not client.cluster.workers:
        return
    tasks, last = client.cluster.scheduler.tasks, client.submit(int, pure=False)
    _until(lambda: last.key in tasks)
    ours = [last, *(future for future in futures if future.client is client)]
    client.cancel(ours)
    _until(lambda: not any(future.key in tasks for future in ours))
    # Any tasks that are left on the scheduler are the user's own, and not ours to wait for.
    _until(lambda: bool(tasks) or not any(client.run(_is_busy, on_error="ignore").values()))
