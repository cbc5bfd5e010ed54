"""NumPy's index expressions, turned into selections from a value."""

import operator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from daskem.linalg.engine import selection
from daskem.linalg.engine.operands import capture
from daskem.linalg.engine.ops import Array
from daskem.linalg.engine.running import fetch
from daskem.linalg.engine.selection import Selector
from daskem.linalg.engine.value import Value, window


class Distributed(NamedTuple):
    """A handle used as an index."""

    value: Value
    ndim: int


@dataclass(frozen=True)
class Index:
    """A parsed index. A vector is a column, so its `cols` is `range(1)`."""

    rows: Selector
    cols: Selector
    axes: tuple[int | None, ...]
    """For each axis of the result, the axis that it runs along; None for a new one."""
    kind: str = "grid"
    """Or "mask", where `rows` has the value's shape, or "points", where `rows` and `cols` pair up."""

    @property
    def is_view(self) -> bool:
        return isinstance(self.rows, range) and isinstance(self.cols, range)

    def strides(self, base: tuple[int, ...]) -> list[int]:
        """Those of a view, given its base's."""
        spans: Any = self.rows, self.cols
        return [0 if axis is None else base[axis] * spans[axis].step for axis in self.axes]

    @property
    def _flipped(self) -> bool:
        """Whether the result's first axis runs along the columns, or its second along the rows."""
        return self.axes[:1] == (1,) or self.axes[1:] == (0,)

    def read(self, value: Value) -> Value:
        rows, cols = self.rows, self.cols
        if self.kind == "mask":
            picked = selection.take(value, rows)
        elif self.kind == "points":
            flat, inverse = np.unique(self._flat(value), return_inverse=True)
            picked = selection.take(selection.take(value, selection.point_mask(value, flat)), inverse)
        elif isinstance(cols, range):
            picked = selection.take(window(value, cols=cols), rows)
        else:
            picked = selection.take(selection.take(value, rows).T, cols).T
        return picked.T if self._flipped else picked

    def write(self, value: Value, new: Value) -> Value:
        """The value with `new` assigned. It has the value's type, and is laid out as `read` gives."""
        rows, cols = self.rows, self.cols
        new = new.T if self._flipped else new
        if self.kind == "mask":
            assert isinstance(rows, Value)
            return selection.put_masked(value, rows, new)
        if self.kind == "points":
            flat = self._flat(value)
            if new.shape[0] not in (1, len(flat)):
                raise ValueError(f"cannot assign {new.shape[0]} values to {len(flat)} places")
            unique, first = np.unique(flat[::-1], return_index=True)
            new = new if new.shape[0] == 1 else selection.take(new, len(flat) - 1 - first)
            return selection.put_masked(value, selection.point_mask(value, unique), new)
        if isinstance(cols, range):
            return selection.put(value, rows, cols, new)
        if isinstance(rows, range):
            return selection.put(value.T, cols, rows, new.T).T
        band = selection.take(value, rows)
        changed = selection.put(band.T, cols, range(band.shape[0]), new.T).T
        return selection.put(value, rows, range(value.shape[1]), changed)

    def _flat(self, value: Value) -> Array:
        return np.asarray(self.rows) * value.shape[1] + np.asarray(self.cols)


def _as_array(item: Any) -> Any:
    """Sequences and distributed integers as arrays; anything else unchanged."""
    if isinstance(item, Distributed) and item.value.dtype != bool:
        return fetch(item.value)[:, 0] if item.ndim == 1 else fetch(item.value)
    if isinstance(item, list | tuple | range) and not isinstance(item, Distributed):
        return np.asarray(item, None if len(item) else np.intp)
    return np.asarray(item) if hasattr(item, "__array__") and np.ndim(item) else item


def _mask(item: Any) -> Value | None:
    if isinstance(item, Distributed):
        return item.value
    if isinstance(item, np.ndarray) and item.dtype == bool and item.ndim in (1, 2):
        return capture(item)
    return None


def _selector(item: Any, length: int, axis: int) -> Selector:
    if isinstance(item, slice):
        return range(length)[item]
    if (mask := _mask(item)) is not None:
        if mask.shape != (length, 1):
            raise IndexError(
                f"boolean index did not match indexed array along axis {axis}; "
                f"size of axis is {length} but size of corresponding boolean axis is {mask.shape[0]}"
            )
        return mask
    numbers = np.asarray(item)
    if numbers.dtype.kind not in "iu":
        raise IndexError(
            "only integers, slices, ellipsis, None and integer or boolean arrays are valid indices"
        )
    for number in (numbers.min(), numbers.max()) if numbers.size else ():
        if not -length <= number < length:
            raise IndexError(f"index {number} is out of bounds for axis {axis} with size {length}")
    if not numbers.ndim:
        return range(start := operator.index(item) % length, start + 1)
    return numbers.astype(np.intp) % max(1, length)


def _paired(rows: Any, cols: Any, axes: tuple[int | None, ...]) -> Index:
    """Two index arrays: a grid if shaped as `np.ix_` gives them, and otherwise points."""
    rows, cols = (np.flatnonzero(fetch(s)) if isinstance(s, Value) else s for s in (rows, cols))
    if rows.shape[1:] == (1,) and cols.shape[:-1] in ((), (1,)):
        return Index(rows.ravel(), cols.ravel(), axes)
    if rows.ndim > 1 or cols.ndim > 1 or None in axes:
        raise IndexError("index arrays must be one-dimensional, or shaped as np.ix_ gives them")
    if len(rows) != len(cols) and 1 not in (len(rows), len(cols)):
        raise IndexError(
            f"shape mismatch: indexing arrays could not be broadcast together: {rows.shape} {cols.shape}"
        )
    rows, cols = np.broadcast_arrays(rows, cols)
    return Index(rows, cols, (0,), "points")


def parse(key: tuple[Any, ...], shape: tuple[int, ...]) -> Index:
    items = [_as_array(item) for item in key]
    if len(items) == 1 and getattr(items[0], "ndim", 0) == 2 and (mask := _mask(items[0])) is not None:
        if mask.shape != shape:
            raise IndexError(
                f"boolean index of shape {mask.shape} did not match indexed array of shape {shape}"
            )
        return Index(mask, range(1), (0,), "mask")
    given = sum(item is not None and item is not ... for item in items)
    gaps = [k for k, item in enumerate(items) if item is ...]
    if len(gaps) > 1:
        raise IndexError("an index can only have a single ellipsis ('...')")
    if given > len(shape):
        raise IndexError(
            f"too many indices for array: array is {len(shape)}-dimensional, but {given} were indexed"
        )
    gap = gaps[0] if gaps else len(items)
    items[gap : gap + 1] = [slice(None)] * (len(shape) - given)
    selectors: list[Selector] = []
    axes: list[int | None] = []
    for item in items:
        if item is None or isinstance(item, slice) or getattr(item, "ndim", 0) > 0:
            axes.append(None if item is None else len(selectors))
        if item is not None:
            selectors.append(_selector(item, shape[len(selectors)], len(selectors)))
    rows, cols = [*selectors, range(1)][:2]
    if not isinstance(rows, range) and not isinstance(cols, range):
        return _paired(rows, cols, tuple(axes))
    if len(axes) > 2 or any(isinstance(s, np.ndarray) and s.ndim > 1 for s in selectors):
        raise IndexError(
            "a distributed array has at most two dimensions, and takes one-dimensional index arrays"
        )
    return Index(rows, cols, tuple(axes))
