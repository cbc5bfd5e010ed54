"""Advancing the whole grid: in the workers' memory with `map_overlap`, or streamed through the store."""

from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.task_spec import Alias, Task, TaskRef
from distributed import Future

from daskem.mesh.grid import FIELDS
from daskem.running import workspace
from daskem.running.checkpoint import Checkpoint
from daskem.running.crew import Crew


def parked_fields(crew: Crew, step: int) -> da.Array:
    """The fields before a step, over (i, j, component, k), chunked as the blocks are."""
    name, division = f"fields-{crew.run}{step:x}", crew.division
    places = np.ndindex(division.counts)
    graph = {
        (key := (name, *place, 0, 0)): Task(key, workspace.take, crew.run, block, step)
        for block, place in enumerate(places)
    }
    chunks = (
        *(tuple(np.diff(cuts).tolist()) for cuts in division.cuts),
        (len(FIELDS),),
        (len(crew.model.grid.z.nodes),),
    )
    return da.Array(graph, name, chunks, meta=np.empty((0,) * 4, crew.model.dtype))


def exchange_and_step(crew: Crew, fields: da.Array, start: int, stop: int) -> da.Array:
    """One round: each block gets its neighbours' edges, then takes several steps alone."""
    return fields.map_overlap(
        workspace.advance,
        depth={axis: crew.division.halo * (count > 1) for axis, count in enumerate(crew.division.counts)},
        boundary="none",
        trim=False,
        allow_rechunk=False,
        align_arrays=False,
        meta=fields._meta,
        name=f"advance-{crew.run}{start:x}",
        run=crew.run,
        start=start,
        stop=stop,
    )


def step_in_memory(crew: Crew, start: int, stop: int) -> list[Future]:
    """Submit the rounds from one step to another as one graph. Returns each block's `Outputs`."""
    fields, per_round = parked_fields(crew, start), crew.division.steps_per_exchange or stop - start
    for step in range(start, stop, per_round):
        fields = exchange_and_step(crew, fields, step, min(step + per_round, stop))
    graph: dict[Any, Any] = dict(dask.optimize(fields)[0].dask)
    keys = [(f"collect-{crew.run}{stop:x}", *place) for place in np.ndindex(crew.division.counts)]
    for block, key in enumerate(keys):
        graph[key] = Task(key, workspace.park, TaskRef((fields.name, *key[1:], 0, 0)), crew.run, block, stop)
    graph = _without_aliases(graph)
    # Dask names a halo by a fraction beside its block's index, so it is cut where that block is.
    along_y = crew.division.counts[1]
    return crew.compute(
        graph, keys, {key: [crew.homes[round(key[1]) * along_y + round(key[2])]] for key in graph}
    )


def _without_aliases(graph: dict[Any, Any]) -> dict[Any, Any]:
    """Every task between two rounds costs a trip to the scheduler, while the worker idles."""
    aliases = {key: task.target for key, task in graph.items() if isinstance(task, Alias)}

    def target(key: Any) -> Any:
        return target(aliases[key]) if key in aliases else key

    return {
        key: task.substitute({needed: target(needed) for needed in task.dependencies})
        for key, task in graph.items()
        if key not in aliases
    }


def save_blocks(crew: Crew, target: Checkpoint) -> list[Future]:
    return [
        crew.submit(workspace.save, crew.run, block, target, on=home) for block, home in enumerate(crew.homes)
    ]


def step_through_store(crew: Crew, source: Checkpoint | None, target: Checkpoint) -> list[Future]:
    """Submit one round, from one checkpoint to the next. Returns each block's `Outputs`."""
    return [
        crew.submit(workspace.stream, crew.run, block, source, target, on=home)
        for block, home in enumerate(crew.homes)
    ]
