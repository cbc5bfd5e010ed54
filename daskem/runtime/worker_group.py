"""The client's side of a run's workers: submitting pinned tasks, and waiting for them."""

import secrets
import time
from collections.abc import Callable
from concurrent.futures import CancelledError
from concurrent.futures import wait as wait_for
from contextlib import suppress
from typing import Any, Self
from weakref import WeakSet

import dask
from distributed import Client, Future, KilledWorker

from daskem.errors import StoreError
from daskem.fdtd.model import Model
from daskem.io import Location
from daskem.runtime import workspace
from daskem.runtime.decomposition import Decomposition
from daskem.runtime.watchdog import in_background
from daskem.runtime.workspace import Assignment, WorkerLostError, Workspace
from daskem.store.checkpoint import Checkpoint

LIVENESS_SECONDS = 0.5


class WorkerGroup:
    """The workers of one attempt at a run. `placement` has the address of each block's worker.

    Every task is pinned to a worker, so Dask would wait for ever for a lost one. Waiting here raises
    `WorkerLostError` instead.
    """

    def __init__(self, client: Client, model: Model, decomposition: Decomposition) -> None:
        self.client, self.model, self.decomposition = client, model, decomposition
        self.run = secrets.token_hex(8)
        self.blocks = decomposition.blocks
        self.placement = [
            decomposition.resources.addresses[decomposition.worker_of(n)] for n in range(len(self.blocks))
        ]
        self._futures: WeakSet[Future] = WeakSet()
        self._workspaces: list[Future] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        # A traceback may hold this object for long, as in a notebook, but must not hold the fields.
        # `Client.cancel` can break the connection to a scheduler of distributed 2025.12.
        while self._futures:
            with suppress(KeyError):  # the last one may have just been collected
                self._futures.pop().release()

    def prepare(self, scratch: Location, checkpoint: Checkpoint | None) -> None:
        """Check that every worker sees the store, and have each get its blocks ready."""
        handshake, used = (scratch / self.run).syncing_later(), list(dict.fromkeys(self.placement))
        (handshake / "client").write(b"")
        data = Assignment(self.run, self.model, self.decomposition, handshake, checkpoint)
        [assignment] = self._watch(lambda: self.client.scatter([data], workers=used[:1], hash=False))
        self._futures.add(assignment)
        index = self.decomposition.resources.addresses.index
        self._workspaces = [
            self.submit(Workspace, assignment, index(worker), on=worker, actor=True) for worker in used
        ]
        self.wait(self._workspaces)
        scratch.remove()
        owned = {worker: [n for n, other in enumerate(self.placement) if other == worker] for worker in used}
        self.wait([self.submit(workspace.prepare, self.run, owned[worker], on=worker) for worker in used])

    def submit(self, task: Callable[..., Any], *args: Any, on: str, **settings: Any) -> Future:
        """Submit a task that may run only on the worker at the address `on`."""
        future = self.client.submit(task, *args, workers=[on], pure=False, **settings)
        self._futures.add(future)
        return future

    def compute(self, graph: dict[Any, Any], keys: list[Any], placement: dict[Any, str]) -> list[Future]:
        """Submit a graph with each task pinned to its worker in `placement`. Returns the keys' futures."""
        with dask.annotate(workers={key: [worker] for key, worker in placement.items()}.get):
            futures = self.client.get(graph, keys, sync=False)
        self._futures.update(futures)
        return futures

    def wait(self, futures: list[Future]) -> None:
        """Wait for tasks. If some fail, raise the error of the earliest step."""
        if errors := self._watch(lambda: _errors(futures)):
            error = min(errors, key=lambda error: getattr(error, "step", -1))
            raise WorkerLostError(f"A worker was lost: {error}") if isinstance(error, KilledWorker) else error

    def gather(self, futures: list[Future]) -> list[Any]:
        self.wait(futures)
        return self._watch(lambda: self.client.gather(futures))

    def _watch(self, call: Callable[[], Any]) -> Any:
        """Make a call that would block for ever if a worker were lost, with liveness checks meanwhile."""
        answer = in_background(call)
        while not wait_for([answer], LIVENESS_SECONDS).done:
            self._check_liveness()
        try:
            return answer.result()
        except (KilledWorker, CancelledError) as error:
            raise WorkerLostError(f"A worker was lost: {error}") from None
        except OSError:
            # A connection to a worker may break a moment before the scheduler misses it.
            time.sleep(LIVENESS_SECONDS)
            self._check_liveness()
            raise

    def _check_liveness(self) -> None:
        if missing := set(self.placement) - set(self.client.nthreads()):
            raise WorkerLostError(f"The worker at {min(missing)} was lost.")


def _errors(futures: list[Future]) -> list[BaseException]:
    errors = []
    for error in filter(None, (future.exception() for future in futures)):
        if type(error) is StoreError:  # every task still to come would wait for the store in its turn
            return [error]
        errors.append(error)
    return errors
