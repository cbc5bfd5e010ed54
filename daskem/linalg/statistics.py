"""Medians, covariance and correlation."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from daskem.linalg.engine import running
from daskem.linalg.engine.ops import Array
from daskem.linalg.engine.value import Value, by_row
from daskem.linalg.matrix import Matrix, deliver, implements, store_in
from daskem.linalg.reductions import Axis, shaped, single_axis

_SAMPLE = 2**16


def _survey(low: Any, high: Any, stride: int, rows: range, cols: range, strip: Array) -> tuple[Array, Array]:
    """How many elements are NaN, at most `low`, and strictly between the bounds; and some of the last."""
    above = np.ones(strip.shape, bool) if low is None else strip > low
    inside = strip[above if high is None else above & (strip < high)]
    counts = np.count_nonzero(strip != strip), strip.size - np.count_nonzero(above), len(inside)
    return np.array(counts), inside[::stride].copy()


def _join_surveys(a: tuple[Array, Array], b: tuple[Array, Array]) -> tuple[Array, Array]:
    return a[0] + b[0], np.concatenate([a[1], b[1]])


def _ranked(
    value: Value, ranks: list[int], low: Any = None, high: Any = None, expected: int | None = None
) -> list[Any]:
    """The elements at those neighbouring places in sorted order, by narrowing a bracket around them.

    `low` and `high` are elements, or None for no bound; the answers are known to lie in [low, high].
    """
    stride = max(1, (value.size if expected is None else expected) // _SAMPLE)
    items = [(None, [part]) for _, _, part in value.grid()]
    (nans, below, inside), sample = running.fold(
        "median", partial(_survey, low, high, stride), _join_surveys, items
    )[None]
    if nans:
        return [np.nan]
    sample.sort()
    wanted = [rank - below for rank in ranks if 0 <= rank - below < inside]
    at_low, at_high = (
        [low for rank in ranks if rank < below],
        [high for rank in ranks if rank >= below + inside],
    )
    if stride == 1 or not wanted:
        return [*at_low, *sample[wanted], *at_high]
    return [
        *at_low,
        *_narrowed(value, [rank + below for rank in wanted], sample, wanted[0] / inside, low, high, inside),
        *at_high,
    ]


def _narrowed(
    value: Value, ranks: list[int], sample: Array, share: float, low: Any, high: Any, inside: int
) -> list[Any]:
    """Try a bracket that the sample suggests, and keep the side that it proves to hold each rank."""
    margin = 3 * int(len(sample) ** 0.5)
    first, last = (
        sample[np.clip(int(share * len(sample)) + m, 0, len(sample) - 1)] for m in (-margin, margin)
    )
    handle = Matrix(value)
    start, stop = np.count_nonzero(handle < first), np.count_nonzero(handle <= last)
    sides: list[tuple[list[int], Any, Any, int]] = [
        ([rank for rank in ranks if rank < start], low, first, inside),
        ([rank for rank in ranks if start <= rank < stop], first, last, int(stop - start)),
        ([rank for rank in ranks if stop <= rank], last, high, inside),
    ]
    return [x for held, *bracket in sides if held for x in _ranked(value, held, *bracket)]


@implements(np.median)
def _median(
    a: Matrix, axis: Axis = None, out: Any = None, overwrite_input: bool = False, keepdims: bool = False
) -> Any:
    """Along an axis, each row or column is handled whole by one worker."""
    axis = single_axis(a, axis)
    if axis is None:
        middle = _ranked(a.value, sorted({(a.size - 1) // 2, a.size // 2})) if a.size else []
        result = np.median(np.array(middle, a.dtype))
    else:
        dtype = np.median(np.zeros(1, a.dtype)).dtype
        lines = running.whole_rows(a.value if axis else a.value.T)
        medians = by_row(partial(np.median, axis=1), lines, dtype)
        result = deliver(medians, 1)
    return store_in(out, shaped(result, a, axis, keepdims), "unsafe")


@implements(np.cov)
def _cov(
    m: Any,
    y: Any = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    *,
    dtype: DTypeLike | None = None,
) -> Any:
    if ddof is not None and ddof != int(ddof):
        raise ValueError("ddof must be integer")
    columns = [np.atleast_2d(x).T if rowvar or np.ndim(x) < 2 else x for x in ([m] if y is None else [m, y])]
    data = np.hstack(columns) if len(columns) > 1 else columns[0]
    data = data.astype(dtype or np.result_type(data.dtype, np.float64))
    centred = data - data.mean(axis=0)
    freedom = max(0, len(data) - (int(not bias) if ddof is None else ddof))
    return np.squeeze(np.conj(centred.conj().T @ centred) / freedom)


@implements(np.corrcoef)
def _corrcoef(x: Any, y: Any = None, rowvar: bool = True, *, dtype: DTypeLike | None = None) -> Any:
    covariance = _cov(x, y, rowvar, dtype=dtype)
    if not covariance.ndim:
        return covariance / covariance
    deviation = np.sqrt(np.diag(covariance).real)
    correlation = covariance / deviation[:, None] / deviation
    if correlation.dtype.kind == "c":
        return correlation.real.clip(-1, 1) + 1j * correlation.imag.clip(-1, 1)
    return correlation.clip(-1, 1)
