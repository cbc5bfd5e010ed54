"""A pipeline of tasks that the workers run between themselves, with no trip to the scheduler at each step.

Nothing is kept unless every worker succeeds, so after any failure the caller can submit the same tasks.
"""

import asyncio
import pickle
from collections import defaultdict, deque
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from distributed import Client, Worker

from daskem.linalg.engine import scheduler
from daskem.linalg.engine.evaluate import Call
from daskem.linalg.engine.ops import Array, Key
from daskem.linalg.engine.scheduler import Outcome, Placed, Tile


@dataclass
class _Share:
    """One worker's part of a job."""

    calls: dict[Key, Call] = field(default_factory=dict)
    imports: dict[Key, str] = field(default_factory=dict)
    """Where each of its inputs from other workers is, in the order in which they are made."""
    shelved: set[Key] = field(default_factory=set)
    """What other workers or the client will ask it for."""


class _Shelf:
    """A job's state on a worker. A peer may ask for a result before the job itself has arrived."""

    def __init__(self) -> None:
        self.tasks: dict[Key, asyncio.Task[Any]] = {}
        self.started = asyncio.Event()


_shelves: dict[tuple[str, str], _Shelf] = defaultdict(_Shelf)
_closed: deque[str] = deque(maxlen=1024)
"""Jobs that have ended. After a failure, requests for their results may still be on the way."""


async def _hand_over(job: str, key: Key, dask_worker: Worker) -> Any:
    """A result as soon as it is ready, or None if it never will be."""
    if job in _closed:
        return None
    shelf = _shelves[job, dask_worker.address]
    await shelf.started.wait()
    if key not in shelf.tasks:
        return dask_worker.data.get(key)
    (result,) = await asyncio.gather(shelf.tasks[key], return_exceptions=True)
    return None if isinstance(result, BaseException) else result


async def _padded(job: str, key: Key, dask_worker: Worker) -> tuple[Array, Any]:
    """Dask reads a message's first array into its header's buffer, from which it would have to be copied."""
    return np.zeros(1), await _hand_over(job, key, dask_worker)


async def _pull(worker: Worker, job: str, key: Key, source: str, turn: asyncio.Lock) -> Any:
    async with turn:
        reply = await worker.rpc(source).run(function=pickle.dumps(_padded), args=pickle.dumps((job, key)))
    _, result = reply["result"]
    if result is None:
        raise LookupError(key)
    return scheduler.aligned(result)


async def _compute(worker: Worker, call: Call, pending: Mapping[Key, asyncio.Task[Any]]) -> Any:
    data = [await pending[key] if key in pending else worker.data[key] for key in call.dependencies]
    work = partial(scheduler.execute, call, *data, worker=worker)
    return await asyncio.get_running_loop().run_in_executor(worker.executor, work)


def _start(worker: Worker, job: str, share: _Share) -> dict[Key, asyncio.Task[Any]]:
    """The tasks of the shelved results. Each of the others is freed once the last that needs it has run."""
    turns: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
    tasks = {
        key: asyncio.create_task(_pull(worker, job, key, source, turns[source]))
        for key, source in share.imports.items()
    }
    for key, call in share.calls.items():
        pending = {other: tasks[other] for other in call.dependencies if other in tasks}
        tasks[key] = asyncio.create_task(_compute(worker, call, pending))
    for task in tasks.values():  # An error that is never looked at would be logged.
        task.add_done_callback(lambda done: done.cancelled() or done.exception())
    return {key: tasks[key] for key in share.shelved if key in tasks}


async def _work(job: str, share: _Share, dask_worker: Worker) -> bool:
    if job in _closed:
        return False
    shelf = _shelves[job, dask_worker.address]
    shelf.tasks = _start(dask_worker, job, share)
    shelf.started.set()
    results = await asyncio.gather(*shelf.tasks.values(), return_exceptions=True)
    return not any(isinstance(result, BaseException) for result in results)


async def _close(
    job: str, keep: Collection[Key], send: Collection[Key], dask_worker: Worker
) -> scheduler.Reply:
    _closed.append(job)
    shelf = _shelves.pop((job, dask_worker.address), _Shelf())
    shelf.started.set()
    tasks = shelf.tasks
    for task in tasks.values():
        task.cancel()
    kept = dask_worker.update_data({key: tasks[key].result() for key in keep if key in tasks})
    return kept["nbytes"], {key: tasks[key].result() for key in send if key in tasks}


def _shares(calls: Placed, inputs: Mapping[Key, Tile], wanted: Collection[Key]) -> dict[str, _Share]:
    makers = {key: tile.worker for key, tile in inputs.items()} | {key: on for key, (_, on) in calls.items()}
    readers: dict[Key, set[str]] = defaultdict(set)
    shares: dict[str, _Share] = defaultdict(_Share)
    for key, (call, worker) in calls.items():
        shares[worker].calls[key] = call
        for other in call.dependencies:
            readers[other].add(worker)
    for key, maker in makers.items():
        for reader in readers[key] - {maker}:
            shares[reader].imports[key] = maker
        if key in wanted or readers[key] - {maker}:
            shares[maker].shelved.add(key)
    return shares


async def _run(
    client: Client, shares: Mapping[str, _Share], keep: Collection[Key], send: Collection[Key]
) -> Outcome:
    job = scheduler.unique("relay")
    requests = {on: scheduler.call_on(client, on, _work, job, share) for on, share in shares.items()}
    answers = await scheduler.from_the_living(client, requests, all_or_none=True)
    if not all(map(answers.get, shares)):
        keep = send = ()
    return await scheduler.collect(client, _close, dict.fromkeys(shares, (job, keep, send)))


def run(calls: Placed, inputs: Mapping[Key, Tile], keep: Collection[Key], send: Collection[Key]) -> Outcome:
    """As `scheduler.run_directly`, for tasks that need results from other workers."""
    client = scheduler.client()
    return client.sync(_run, client, _shares(calls, inputs, {*keep, *send}), keep, send)
