"""Advancing blocks in the workers' memory, with `map_overlap` for their halos."""

from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.task_spec import Task, TaskRef
from distributed import Future

from daskem.fdtd.grid.yee import FIELDS
from daskem.runtime import workspace
from daskem.runtime.placement import pinned
from daskem.runtime.worker_group import WorkerGroup


def parked_fields(workers: WorkerGroup, step: int) -> da.Array:
    """The fields before a step, over (i, j, component, k), chunked as the blocks are."""
    name, decomposition = f"fields-{workers.run}{step:x}", workers.decomposition
    places = np.ndindex(decomposition.counts)
    graph = {
        (key := (name, *place, 0, 0)): Task(key, workspace.take, workers.run, block, step)
        for block, place in enumerate(places)
    }
    chunks = (
        *(tuple(np.diff(cuts).tolist()) for cuts in decomposition.cuts),
        (len(FIELDS),),
        (len(workers.model.grid.z.nodes),),
    )
    return da.Array(graph, name, chunks, meta=np.empty((0,) * 4, workers.model.dtype))


def exchange_and_step(workers: WorkerGroup, fields: da.Array, start: int, stop: int) -> da.Array:
    """One round: each block gets a halo from its neighbours, then takes steps `start` to `stop` alone."""
    return fields.map_overlap(
        workspace.advance,
        depth={
            axis: workers.decomposition.halo * (count > 1)
            for axis, count in enumerate(workers.decomposition.counts)
        },
        boundary="none",
        trim=False,
        allow_rechunk=False,
        align_arrays=False,
        meta=np.empty((0,) * fields.ndim, fields.dtype),
        name=f"advance-{workers.run}{start:x}",
        run=workers.run,
        start=start,
        stop=stop,
    )


def step_in_rounds(workers: WorkerGroup, start: int, stop: int) -> list[Future]:
    """Submit the rounds from one step to another as one graph. Returns each block's `Outputs`."""
    per_round = workers.decomposition.steps_per_exchange or stop - start
    rounds = [parked_fields(workers, start)]
    for step in range(start, stop, per_round):
        rounds.append(exchange_and_step(workers, rounds[-1], step, min(step + per_round, stop)))
    graph: dict[Any, Any] = dict(dask.optimize(rounds[-1])[0].__dask_graph__())
    known: dict[Any, str] = {}
    keys = []
    for block, place in enumerate(np.ndindex(workers.decomposition.counts)):
        chunks = [(fields.name, *place, 0, 0) for fields in rounds]
        keys.append(key := (f"collect-{workers.run}{stop:x}", *place))
        graph[key] = Task(key, workspace.park, TaskRef(chunks[-1]), workers.run, block, stop)
        known |= dict.fromkeys([*chunks, key], workers.placement[block])
    graph, placement = pinned(graph, known)
    return workers.compute(graph, keys, placement)
