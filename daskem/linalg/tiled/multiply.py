"""Matrix products. The shapes decide which operand stays where it is."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from daskem.linalg.engine import connection, layout, ops, running
from daskem.linalg.engine.job import Job
from daskem.linalg.engine.layout import Shape, is_small, local, overlap, spans
from daskem.linalg.engine.ops import Array
from daskem.linalg.engine.value import Value, ValueRectangle, ancestry, bounded, conjugate, mapped, plan
from daskem.linalg.tiled import blas


def multiply(a: Value, b: Value) -> Value | Array:
    """The product: lazy if it keeps a long operand's rows, an array if small, and otherwise stored."""
    if b.cost_to_move > a.cost_to_move:
        return multiply(b.T, a.T).T
    (m, k), n = a.shape, b.shape[1]
    dtype = np.result_type(a.dtype, b.dtype)
    nbytes = m * n * dtype.itemsize
    if 0 in (m, k, n):
        return mapped(np.asarray, dtype.type(0), cuts=plan((m, n), dtype))
    if k == 1:
        return mapped(np.multiply, a, b)
    in_rows = len(a.cuts[1]) == 2 or (m >= 16 * k and len(a.cuts[0]) > 2)
    if is_small(b.nbytes) and in_rows and (m > k or not is_small(nbytes)):
        return Value(ops.Product(), [a, stored_if_costly(b)], dtype, bounded((a.cuts[0], (0, n)), dtype))
    if is_small(nbytes) and dtype.char in "FD" and len(b.cuts[1]) == 2 and _is_gram(a, b):
        return _small_complex_gram(b)
    if is_small(nbytes):
        return _assemble(
            running.fold("matmul", _multiply_strip, np.add, _inner_items(a, b), 1024), (m, n), dtype
        )
    cluster = connection.cluster_size()
    if nbytes <= cluster.tile_bytes and 2 * nbytes * len(cluster.slots) <= a.nbytes:
        return _sum_on_workers(a, b, dtype)
    if dtype.char in blas.PREFIXES and _is_gram(a, b):
        return _gram(stored_if_costly(a), dtype)
    return _by_output_tile(stored_if_costly(a), stored_if_costly(b), dtype)


def stored_if_costly(value: Value) -> Value:
    """An operand that is read many times, stored first if that saves work and it fits."""
    costly = any(earlier.op.cost for earlier in ancestry([value]))
    return running.store(value) if costly and connection.cluster_size().holds(value.nbytes) else value


def _unwrap(value: Value) -> tuple[Value, bool, bool]:
    """What a value is a view of, and whether it is transposed and conjugated."""
    inputs, op = value.inputs, value.op
    if isinstance(op, ops.Transpose):
        base, transposed, conjugated = _unwrap(inputs[0])
        return base, not transposed, conjugated
    if isinstance(op, ops.Elementwise) and op.function is np.conjugate:
        base, transposed, conjugated = _unwrap(inputs[0])
        return base, transposed, not conjugated
    return value, False, False


def _is_gram(a: Value, b: Value) -> bool:
    left, right = _unwrap(a), _unwrap(b)
    return left[0] is right[0] and left[1] != right[1] and (a.dtype.kind != "c" or left[2] != right[2])


def _inner_items(a: Value, b: Value) -> running.Items:
    """Each tile of `a`, transposed, with the rows of `b` that it meets, under the rows that it adds to."""
    return [(part.cols, [part, b.part(part.rows)]) for _, _, part in a.T.grid()]


def _multiply_strip(inner: range, rows: range, a_transposed: Array, b: Array) -> Array:
    return a_transposed.T @ b


def _gram_strip(rows: range, cols: range, strip: Array) -> Array:
    lower = np.zeros((len(cols), len(cols)), strip.dtype)
    blas.add_gram(lower, strip.T)
    return lower


def _small_complex_gram(b: Value) -> Array:
    """b.conj().T @ b in half the work, which NumPy itself finds only for real matrices."""
    lower = running.fold("gram", _gram_strip, np.add, [(None, [part]) for _, _, part in b.grid()], 1024)[None]
    return np.tril(lower, -1).conj() + lower.T


def _assemble(bands: dict[Any, Array], shape: Shape, dtype: np.dtype) -> Array:
    out = np.zeros(shape, dtype)
    for rows, band in bands.items():
        out[local(rows)] = band
    return out


def _sum_on_workers(a: Value, b: Value, dtype: np.dtype) -> Value:
    """For a long inner dimension: only the partial products travel."""
    job, shape = Job(a, b), (a.shape[0], b.shape[1])
    partials = running.add_folds(job, "matmul", _multiply_strip, np.add, _inner_items(a, b), 4096)
    total = job.add(
        "matmul-sum", _assemble, running.merge_down(job, "matmul-sum", partials, np.add), shape, dtype
    )
    (result,) = running.unpack(job, "matmul", total, [(shape, dtype)])
    job.finish()
    return result


def _accumulate(
    so_far: Array | None, shape: Shape, dtype: np.dtype, terms: Iterable[tuple[slice, Array, Array | None]]
) -> Array:
    """Add products to rows of a tile. A term with no right factor is a Gram matrix, on the diagonal."""
    c = np.zeros(shape, dtype) if so_far is None else so_far.copy()
    for rows, a, b in terms:
        if b is None:
            blas.add_gram(c[rows], a)
        else:
            blas.add_product(c[rows], a, b)
    return c


def _add_tile(job: Job, key: ops.Key, worker: str, shape: Shape, dtype: np.dtype, terms: list[Any]) -> None:
    """Tasks that sum the terms, as many to a task as memory allows."""

    def size(term: tuple[slice, ValueRectangle, ValueRectangle | None]) -> int:
        return sum(part.nbytes for part in term[1:] if part)

    groups = list(running.batches(terms, size, job.cluster.task_bytes))
    so_far = None
    for group in groups:
        so_far = job.add(
            key if group is groups[-1] else "matmul-part", _accumulate, so_far, shape, dtype, group, on=worker
        )


def _by_output_tile(a: Value, b: Value, dtype: np.dtype) -> Value:
    job, shape = Job(a, b), (a.shape[0], b.shape[1])
    inherited = (a.cuts[0], b.cuts[1])
    count = (len(inherited[0]) - 1) * (len(inherited[1]) - 1)
    most = max(len(value.cuts[0]) * len(value.cuts[1]) for value in (a, b))
    cuts = bounded(inherited, dtype) if len(job.cluster.slots) <= count <= most else plan(shape, dtype)
    result, key = job.new("matmul", dtype, cuts)
    for i, j, (_, rows, cols) in result.grid():
        terms = [
            (local(band, rows.start), a.part(band, inner), b.part(inner, cols))
            for inner in spans(a.cuts[1])
            for band in _bands(a, rows)
        ]
        _add_tile(job, key(i, j), job.home(cuts, i, j), (len(rows), len(cols)), dtype, terms)
    job.finish()
    return result


def _bands(a: Value, rows: range) -> list[range]:
    return [band for tile in spans(a.cuts[0]) if (band := overlap(tile, rows))]


def _mirrored(above: Array, below: Array) -> Array:
    """A whole panel of a Hermitian matrix, from the transpose of what is above its diagonal, and the rest."""
    panel, top, width = (
        np.empty((len(above) + len(below), below.shape[1]), below.dtype),
        len(above),
        below.shape[1],
    )
    ops.copy_into(panel[:top], above.conj() if above.dtype.kind == "c" else above)
    panel[top:] = below
    panel[top : top + width] += np.tril(below[:width], -1).conj().T
    return panel


def _gram(a: Value, dtype: np.dtype) -> Value:
    """a @ a.conj().T in half the work: the lower triangle by panels, and then its mirror image."""
    job, n = Job(a), a.shape[0]
    cuts = layout.in_panels((n, n), dtype.itemsize, job.cluster)
    adjoint = conjugate(a).T
    lower, key = job.new("gram", dtype, cuts, keep=False)
    slots = job.cluster.slots + job.cluster.slots[::-1]  # Panels shrink, so they are dealt back and forth.
    for j, cols in enumerate(spans(cuts[1])):
        terms: list[Any] = []
        for inner in spans(a.cuts[1]):
            terms.append((slice(len(cols)), a.part(cols, inner), None))
            terms += [
                (local(band, cols.start), a.part(band, inner), adjoint.part(inner, cols))
                for band in _bands(a, range(cols.stop, n))
            ]
        _add_tile(job, key(0, j), slots[j % len(slots)], (n - cols.start, len(cols)), dtype, terms)
    result, key = job.new("gram-mirror", dtype, cuts)
    for j, cols in enumerate(spans(cuts[1])):
        above, below = lower.T.part(range(cols.start), cols), lower.part(range(cols.start, n), cols)
        job.add(key(0, j), _mirrored, above, below, on=job.home(cuts, 0, j))
    job.finish()
    return result
