"""A chunk of the Dask array of fields."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from daskem.fdtd.grid.yee import FIELDS, Region
from daskem.fdtd.monitors.outputs import Outputs
from daskem.fdtd.state import BlockState


@dataclass(frozen=True, eq=False, repr=False)
class Chunk:
    """The fields over (i, j, component, k), with the rest of each column's record behind them.

    Slicing and joining, which is how `map_overlap` adds halos, only rearrange views. With no pieces, the
    fields are at rest.
    """

    region: Region
    levels: int
    dtype: np.dtype
    pieces: tuple[BlockState, ...] = ()
    outputs: Outputs = field(default_factory=Outputs)
    """What this block has recorded since the client last collected. Halos leave it behind."""

    ndim = 4

    @property
    def shape(self) -> tuple[int, ...]:
        return *self.region.shape, len(FIELDS), self.levels

    def __getitem__(self, index: tuple[slice, ...]) -> "Chunk":
        for part, length in zip(index[2:], self.shape[2:], strict=False):
            if range(length)[part] != range(length):
                raise IndexError("A chunk holds whole records, so it can be sliced along i and j only.")
        i, j = range(*self.region[:2])[index[0]], range(*self.region[2:])[index[1]]
        region = Region(i.start, i.stop, j.start, j.stop)
        return Chunk(region, self.levels, self.dtype, tuple(piece.crop(region) for piece in self.pieces))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        fields = np.zeros(self.shape, dtype or self.dtype)
        for piece in self.pieces:
            fields[piece.region.within(self.region)] = piece.values[piece.field_indices(self.levels)]
        return fields

    def __sizeof__(self) -> int:
        # Values on a GPU take none of the worker's memory, and must not be spilled to free it.
        return sum(piece.nbytes for piece in self.pieces if isinstance(piece.values, np.ndarray))


def join(chunks: list[Chunk], axis: int) -> Chunk:
    first, last = chunks[0], chunks[-1]
    region = first.region._replace(i1=last.region.i1, j1=last.region.j1)
    pieces = tuple(piece for chunk in chunks for piece in chunk.pieces)
    return Chunk(
        region, first.levels, first.dtype, pieces, sum((chunk.outputs for chunk in chunks), Outputs())
    )


def register_join() -> None:
    """Let Dask join chunks in this process. Only halos need that, and `dask.array` is slow to import."""
    from dask.array.dispatch import concatenate_lookup

    concatenate_lookup.register(Chunk, join)
