"""The client's arrays and functions, taken as they are now, for work that may run much later."""

import weakref
from collections.abc import Callable, Sequence
from typing import Any

import cloudpickle
import numpy as np

from daskem.linalg.engine import layout, ops, scheduler
from daskem.linalg.engine.layout import Cuts, is_small, local
from daskem.linalg.engine.ops import Array
from daskem.linalg.engine.value import Value, ancestry, bounded, inline, plan, shared_edges

ALWAYS_INLINE = 2**17


def _as_columns(array: Array) -> Array:
    return array if array.ndim == 2 else array.reshape(-1, 1)


def upload(array: Array, cuts: Cuts) -> Value:
    """A copy of a vector or matrix on the workers."""
    cluster, array = scheduler.resources(fresh=True), _as_columns(array)
    op = ops.Stored(scheduler.unique("array"), cuts)
    value = Value(op, [], array.dtype.newbyteorder("="), cuts)
    value.tiles = scheduler.upload_all(
        (
            op.key(i, j),
            array[local(rows), local(cols)].astype(value.dtype, "C"),
            layout.home(cuts, i, j, cluster),
        )
        for i, j, (_, rows, cols) in value.grid()
    )
    return value


def _same_bits(a: Array, b: Array) -> bool:
    bits = f"u{a.itemsize}" if a.itemsize <= 8 else f"V{a.itemsize}"
    return a.dtype == b.dtype and np.array_equal(a.view(bits), b.view(bits))


def _upload_once(array: Array, cuts: Cuts, host: Value) -> Value:
    """An upload that `host` remembers while it and the array live, as a loop's labels meet its data."""
    name, weak_host = id(array), weakref.ref(host)
    if name in host.companions:
        _, seen, value = host.companions[name]
        if _same_bits(array, seen) and not any(tile.is_lost for tile in value.tiles.values()):
            return value

    def forget(_: Any) -> None:
        if alive := weak_host():
            alive.companions.pop(name, None)

    value = upload(array, cuts)
    host.companions[name] = weakref.ref(array, forget), array.copy(), value
    return value


def capture(array: Array, beside: Sequence[Value] = ()) -> Value:
    """A NumPy operand, a vector as a column: inline if small, and otherwise tiled like the values `beside`
    it.
    """
    rows, cols = _as_columns(array).shape
    cuts = shared_edges(beside, 0, rows), shared_edges(beside, 1, cols)
    is_split = len(cuts[0]) > 2 or len(cuts[1]) > 2
    if array.nbytes <= ALWAYS_INLINE or (is_small(array.nbytes) and not is_split):
        return inline(_as_columns(array).astype(array.dtype.newbyteorder("=")))
    cuts = bounded(cuts, array.dtype) if is_split else plan((rows, cols), array.dtype)
    if not beside:
        return upload(array, cuts)
    roots = (value for value in ancestry(beside) if not value.inputs)
    return _upload_once(array, cuts, max(roots, key=lambda value: (bool(value.holders), value.nbytes)))


def frozen(function: Callable[..., Any]) -> Callable[..., Any]:
    """A user's function, with copies of the variables that it refers to."""
    return cloudpickle.loads(cloudpickle.dumps(function))
