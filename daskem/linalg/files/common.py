"""What the formats share: a lazy matrix over a file, and one file joined from the workers' parts."""

import gzip
import io
import math
import re
import secrets
import zlib
from bisect import bisect_left
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
from numpy.typing import DTypeLike

from daskem.errors import StoreError
from daskem.io import Location
from daskem.io.range_reader import RangeReader
from daskem.linalg.engine import ops, running
from daskem.linalg.engine.job import Job
from daskem.linalg.engine.layout import (
    Edges,
    Tiles,
    edges_at,
    largest_tile,
    local,
    overlap,
    spans,
    touched,
)
from daskem.linalg.engine.ops import Array
from daskem.linalg.engine.value import Value, plan
from daskem.linalg.matrix import Matrix, numeric

Read = Callable[[range, range], Array]


def opened(location: Location) -> Any:
    """What a library can open: the local path, or a file object with the store's retries."""
    return location.path if location.is_local else io.BufferedReader(RangeReader(location), 2**16)


def is_gzipped(location: Location) -> bool:
    return location.name.lower().endswith(".gz")


def unzipped(location: Location, length: int = -1) -> bytes:
    """The contents of a gzipped file, or their first bytes."""
    try:
        with gzip.open(opened(location) if length >= 0 else io.BytesIO(location.read())) as file:
            return file.read(length)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise StoreError(f"Cannot read {location} as gzip: {error}") from None


def part_files(location: Location) -> dict[Location, dict[str, str]]:
    """A file, or a folder's files in numerical order, each with the `key=value` of the folders it is in."""
    if not location.is_folder():
        return {location: {}}
    names = location.names()
    if "_delta_log" in names:
        raise StoreError(f"{location} is a Delta table, which keeps deleted rows. Export it as Parquet.")
    files = {}
    for name in sorted(names, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)):
        key, is_partition, value = map(unquote, name.partition("="))
        if is_partition or not name.startswith(("_", ".")):
            for file, keys in part_files(location / name).items():
                files[file] = {key: value} | keys if is_partition and file != location / name else keys
    if not files:
        raise StoreError(f"{location} holds no file.")
    return files


@dataclass(frozen=True)
class Unchanged:
    """Reads, and refuses the result if the file is no longer the one that was opened."""

    read: Read
    location: Location
    version: Hashable

    def __call__(self, rows: range, cols: range) -> Array:
        try:
            return self.read(rows, cols)
        finally:
            if not self.location.exists() or self.location.version() != self.version:
                raise StoreError(
                    f"{self.location} has changed since this matrix was opened from it. Read it again."
                )


def _snapped(edges: Edges, natural: Edges) -> Edges:
    def nearest(edge: int) -> int:
        k = bisect_left(natural, edge)
        return min(natural[max(0, k - 1) : k + 1], key=lambda other: abs(other - edge))

    return edges_at(edges[-1], *map(nearest, edges))


def flattened(shape: Sequence[int]) -> tuple[int, int]:
    if not shape:
        raise ValueError("The file holds a single number, not a vector or a matrix.")
    return shape[0], math.prod(shape[1:])


def lazy_matrix(
    read: Read,
    watched: Location,
    shape: Sequence[int],
    dtype: DTypeLike,
    tiles: Tiles,
    natural: tuple[Edges | None, Edges | None],
) -> Matrix:
    """A matrix over a file. Automatic tiles end at its `natural` edges, so that nothing is read twice."""
    flat, dtype = flattened(shape), numeric(dtype)
    cuts = plan(flat, dtype, tiles)
    for layout in (None, "rows") if tiles is None else ():
        wanted = plan(flat, dtype, layout)
        down, across = (e if n is None else _snapped(e, n) for e, n in zip(wanted, natural, strict=True))
        cuts = down, across
        if largest_tile(cuts) <= 2 * largest_tile(wanted):
            break
    source = ops.Source(Unchanged(read, watched, watched.version()))
    return Matrix(Value(source, [], dtype, cuts), min(2, len(shape)))


def _unpack(read: Read, packing: Mapping[str, Any], rows: range, cols: range) -> Array:
    return _unpacked(read(rows, cols), packing)


def _unpacked(block: Array, packing: Mapping[str, Any]) -> Array:
    """By the CF conventions: stored value × scale_factor + add_offset, and NaN for a fill value."""
    import xarray as xr

    return xr.decode_cf(xr.Dataset({"block": (("row", "column"), block, packing)})).block.values


def chunked_matrix(
    read: Read, watched: Location, array: Any, attrs: Mapping[str, Any], tiles: Tiles
) -> Matrix:
    """A matrix over a Zarr or HDF5 array, unpacked as its attributes say."""
    keys = "scale_factor", "add_offset", "_FillValue", "missing_value", "_Unsigned"
    stated = {key: np.squeeze(attrs[key])[()] for key in keys if attrs.get(key) is not None}
    packing = {key: v.decode() if isinstance(v, bytes) else v for key, v in stated.items() if np.all(v == v)}
    dtype = array.dtype
    if packing:
        read, dtype = partial(_unpack, read, packing), _unpacked(np.zeros((1, 1), dtype), packing).dtype
    rows, cols = flattened(array.shape)
    natural: tuple[Edges | None, Edges | None] = None, (0, cols)
    if array.chunks:
        width = math.prod(array.chunks[1:2] + array.shape[2:])
        natural = (
            edges_at(rows, *range(0, rows, array.chunks[0])),
            edges_at(cols, *range(0, cols, max(1, width))),
        )
    return lazy_matrix(read, watched, array.shape, dtype, tiles, natural)


def rectangle(array: Any, rows: range, cols: range) -> Array:
    """Part of a Zarr or HDF5 array whose later axes are flattened."""
    if array.ndim == 1:
        return array[local(rows)][:, None]
    inner = math.prod(array.shape[2:])
    outer = range(cols.start // inner, -(-cols.stop // inner))
    return array[local(rows), local(outer)].reshape(len(rows), -1)[:, local(cols, outer.start * inner)]


def _from_pieces(pieces: Sequence[Read], edges: Edges, rows: range, cols: range) -> Array:
    parts = []
    for k in touched(edges, rows):
        shared = overlap(rows, range(*edges[k : k + 2]))
        parts.append(pieces[k](range(shared.start - edges[k], shared.stop - edges[k]), cols))
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def stacked_matrix(
    pieces: Sequence[tuple[Read, int]],
    location: Location,
    width: int,
    dtype: DTypeLike,
    tiles: Tiles,
    *,
    whole_rows: bool = False,
) -> Matrix:
    """A matrix over pieces of files, one below the other. Each is a reader and its number of rows."""
    lengths = [length for _, length in pieces if length]
    edges = edges_at(sum(lengths), *accumulate(lengths))
    read = partial(_from_pieces, tuple(piece for piece, length in pieces if length), edges)
    natural = edges, (0, width) if whole_rows else None
    return lazy_matrix(read, location, (edges[-1], width), dtype, tiles, natural)


def only_array(names: Sequence[str], name: str | None, location: Location) -> str:
    """The array that was asked for, or the only one."""
    if name is None and len(names) == 1:
        return names[0]
    if name is None or name.strip("/") not in names:
        problem = "does not hold exactly one array" if name is None else f"has no array {name!r}"
        raise ValueError(f"{location} {problem}. Give name= as one of: {', '.join(sorted(names)[:30])}.")
    return name


def column_names(matrix: Matrix, columns: Sequence[str] | None, location: Location) -> list[str]:
    """The names for a table's columns."""
    if matrix.dtype.kind == "c":
        raise TypeError(f"Cannot write {location}: a table has no complex type. Use .zarr, .h5 or .npy.")
    width = matrix.value.shape[1]
    names = [f"c{k}" for k in range(width)] if columns is None else [str(name) for name in columns]
    if len(set(names)) != width or len(names) != width:
        raise ValueError(f"columns= must give {width} different names, one for each column, not {names}.")
    return names


def _write_part(part: Location, encode: Callable[[Array], Any], block: Array) -> None:
    part.write(encode(block))


def raw_bytes(block: Array) -> memoryview:
    return np.ascontiguousarray(block).reshape(-1).view(np.uint8).data


def decoded(parts: Iterator[bytes], dtype: np.dtype, width: int) -> Iterator[Array]:
    """The blocks whose `raw_bytes` those parts are."""
    return (np.frombuffer(part, dtype).reshape(-1, width) for part in parts if part)


def concatenate(header: bytes, path: Path, parts: Iterator[bytes]) -> None:
    with path.open("wb") as file:
        file.write(header)
        file.writelines(parts)


def _join(
    join: Callable[[Path, Iterator[bytes]], None], location: Location, folder: Location, done: Iterator[None]
) -> None:
    with location.writing() as path:
        join(path, ((folder / str(k)).read() for k, _ in enumerate(done)))


def write_in_parts(
    matrix: Matrix,
    location: Location,
    join: Callable[[Path, Iterator[bytes]], None],
    encode: Callable[[Array], Any] = raw_bytes,
) -> None:
    """All workers encode bands of rows beside the file; then one joins them, and renames the result."""
    folder = location.sibling(f"{location.name}.{secrets.token_hex(4)}.parts")
    value = running.whole_rows(matrix.value)
    job = Job(value)
    done = [
        job.add(
            "write", _write_part, folder / str(i), encode, value.part(rows), near=job.home(value.cuts, i, 0)
        )
        for i, rows in enumerate(spans(value.cuts[0]))
    ]
    try:
        job.finish(hold=done)
        job.finish(job.add("write-join", _join, join, location, folder, done))
    finally:
        with suppress(StoreError):
            folder.remove()
