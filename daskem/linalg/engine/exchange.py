"""Values to and from Dask arrays, with no data passing through the client."""

from typing import TYPE_CHECKING, Any

import numpy as np

from daskem.linalg.engine import ops, scheduler
from daskem.linalg.engine.job import Job, compact
from daskem.linalg.engine.layout import spans
from daskem.linalg.engine.ops import Array
from daskem.linalg.engine.value import Value

if TYPE_CHECKING:
    import dask.array


def _chunk(block: Array, ndim: int) -> Array:
    return compact(block if ndim == 2 else block[:, 0])


def to_dask(value: Value, ndim: int) -> "dask.array.Array":
    import dask.array

    job, name = Job(), scheduler.unique("matrix")
    for i, j, part in value.grid():
        key: Any = (name, i, j)[: 1 + ndim]
        job.add(key, _chunk, part, ndim)
    graph = scheduler.as_graph(job.calls) | {key: tile.future for key, tile in job.inputs.items()}
    chunks = [tuple(map(len, spans(edges))) for edges in value.cuts[:ndim]]
    return dask.array.Array(graph, name, chunks, meta=np.empty((0,) * ndim, value.dtype))


def from_dask(array: "dask.array.Array") -> Value:
    """Start computing a two-dimensional Dask array, and hold its chunks as tiles."""
    array = array.compute_chunk_sizes() if np.isnan(array.size) else array
    array = array.rechunk(tuple(tuple(n for n in lengths if n) or (0,) for lengths in array.chunks))
    down, across = ((0, *np.cumsum(lengths).tolist()) for lengths in array.chunks)
    op = ops.Stored(scheduler.unique("from-dask"), (down, across))
    value = Value(op, [], array.dtype, op.cuts)
    chunks = array.to_delayed()
    value.tiles = scheduler.compute({op.key(i, j): chunks[i, j] for i, j, _ in value.grid()})
    value.age = 1
    return value
