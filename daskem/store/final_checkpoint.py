"""A run's last checkpoint, whose components are the plain arrays of the group ``fields``.

The solver keeps Z₀H, and ``(Z₀H / Z₀) Z₀`` may differ from it in the last bit. So each tile also has a
*remainder*: its records, with every word that ``fields`` holds replaced by the exclusive or of that word and
the one that ``fields`` gives back. Those values are nearly all zero and compress away, which leaves the CPML,
the ADE currents and the monitors. The two together give the records exactly.

A block writes the tiles that lie wholly within it. Of a tile that several blocks share, each writes its piece
to a temporary file, and `finish` then joins the pieces. So no chunk has two writers, and no worker holds more
than its block and a few tiles.
"""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numcodecs import Blosc, Zstd
from numpy.lib.stride_tricks import sliding_window_view

from daskem.constants import Z0
from daskem.errors import DamagedStoreError
from daskem.fdtd.geometry.mask import AIR, solid_mask
from daskem.fdtd.grid.yee import FIELDS, Region
from daskem.fdtd.model import Model
from daskem.fdtd.state import BlockState
from daskem.io import Commit, Location
from daskem.kernels.layout import whole_vectors
from daskem.store.checkpoint import Checkpoint
from daskem.store.checksums import verified, with_checksum
from daskem.store.field_layout import GROUP, FieldLayout
from daskem.store.layout import MASK
from daskem.threads import for_each

PIECES = "pieces"
# Shuffling gathers the words' last bytes, the only ones in which the exclusive ors are not zero.
_REMAINDER_CODEC = Blosc("lz4", clevel=1, shuffle=Blosc.SHUFFLE)
_MASK_CODEC = Zstd(level=1)


def read_checkpoint(commit: Commit, store: Location) -> Checkpoint:
    """The checkpoint that a commit of this store describes."""
    body = commit.body
    if GROUP in body:
        return FinalCheckpoint.over(FieldLayout(**body[GROUP]), commit.step, commit.data, store, body["z0"])
    return Checkpoint(commit.step, commit.data, [Region(*block) for block in body["blocks"]], body["halo"])


@dataclass(frozen=True)
class FinalCheckpoint(Checkpoint):
    """Its `blocks` are the tiles, whatever the blocks were that wrote it."""

    layout: FieldLayout
    group: Location
    z0: float
    """In Ω. Stored, because the remainders depend on its every bit."""
    tiles_at_once: int = 1
    """How many a block's writer works on side by side. Each takes about 40 MB."""

    @classmethod
    def over(
        cls, layout: FieldLayout, step: int, folder: Location, store: Location, z0: float = Z0
    ) -> "FinalCheckpoint":
        return cls(step, folder, layout.tiles, 0, layout, (store / GROUP).syncing_later(), float(z0))

    @property
    def manifest(self) -> dict[str, Any]:
        return {GROUP: asdict(self.layout), "z0": self.z0}

    def save(self, block: int, state: BlockState) -> None:
        def save_part(number: int) -> None:
            part = state.crop(self.blocks[number])
            if part.region == self.blocks[number]:
                self._save_tile(number, _serialised(part))
            else:
                self._piece(part.region).write(with_checksum(_serialised(part)))

        met = [number for number, tile in enumerate(self.blocks) if tile.overlap(state.region).size]
        for_each(save_part, met, self.tiles_at_once)

    def finish(self, model: Model, blocks: list[Region], block: int) -> None:
        """Once all `blocks` are saved, complete the tiles that begin in one of them, with their masks."""

        def finish_tile(number: int) -> None:
            tile = self.blocks[number]
            parts = [part for other in blocks if (part := tile.overlap(other)).size]
            if len(parts) > 1:
                self._save_tile(number, self._joined(tile, parts))
            self._save_mask(model, tile)

        i0, i1, j0, j1 = blocks[block]
        begun = [number for number, at in enumerate(self.blocks) if i0 <= at.i0 < i1 and j0 <= at.j0 < j1]
        for_each(finish_tile, begun, self.tiles_at_once)

    def close(self) -> None:
        """Once every block has called `finish`, delete the pieces and wait until the fields are on disk."""
        (self.folder / PIECES).remove()
        self.group.sync()

    def _save_tile(self, number: int, serialised: np.ndarray) -> None:
        """Write a tile's chunk of each component, and its remainder, which is made in place."""

        def save_component(found: tuple[int, Location, np.ndarray, np.ndarray]) -> None:
            component, chunk, columns, where = found
            scaled = columns[where]
            values = scaled if component < 3 else scaled / self.z0
            chunk.write(with_checksum(self._padded(values, np.nan)))
            columns[where] = 0 if component < 3 else _exclusive_or(scaled, self._scaled(component, values))

        for_each(save_component, self._components(self.blocks[number], serialised))
        (self.folder / str(number)).write(with_checksum(_REMAINDER_CODEC.encode(serialised)))

    def _load_block(self, block: int, region: Region, wanted: Region) -> Iterator[BlockState]:
        remainder = _REMAINDER_CODEC.decode(_read(self.folder / str(block)))
        serialised = np.frombuffer(remainder, self.layout.dtype).copy()
        for component, chunk, columns, where in self._components(region, serialised):
            stored = _read(chunk).view(self.layout.dtype).reshape(*self.layout.chunk, columns.shape[1])
            values = stored[: where.shape[0], : where.shape[1]]
            columns[where] = _exclusive_or(columns[where], self._scaled(component, values))
        yield _deserialised(region, serialised).crop(wanted)

    def _components(
        self, tile: Region, serialised: np.ndarray
    ) -> Iterator[tuple[int, Location, np.ndarray, np.ndarray]]:
        """(component, its chunk, `columns`, `where`), whose values over (i, j, k) are ``columns[where]``."""
        state, height = _deserialised(tile, serialised), int(whole_vectors(self.layout.nodes[2]))
        for component, name in enumerate(FIELDS):
            x, y, z = self.layout.spans(component)
            if (part := tile.overlap(Region(x.start, x.stop, y.start, y.stop))).size:
                columns = sliding_window_view(state.values, z.stop - z.start, writeable=True)
                where = state.crop(part).starts[:, :-1] + component * height + z.start
                yield component, self.group / self.layout.chunk_key(name, part), columns, where

    def _scaled(self, component: int, values: np.ndarray) -> np.ndarray:
        """SI values in the solver's units. Subnormal H counts as zero, since some processors flush it."""
        if component < 3:
            return values
        scaled = values * self.z0
        scaled[np.abs(values) < np.finfo(values.dtype).tiny] = 0
        return scaled

    def _save_mask(self, model: Model, tile: Region) -> None:
        x, y, z = (self.layout.span(axis, True) for axis in range(3))
        if (part := tile.overlap(Region(x.start, x.stop, y.start, y.stop))).size:
            spans = slice(*part[:2]), slice(*part[2:]), z
            at_x, at_y, at_z = (axis.centres[span] for axis, span in zip(model.grid.axes, spans, strict=True))
            mask = self._padded(solid_mask(model.scene, at_x, at_y, at_z), AIR)
            (self.group / self.layout.chunk_key(MASK, part)).write(with_checksum(_MASK_CODEC.encode(mask)))

    def _padded(self, values: np.ndarray, fill: float) -> np.ndarray:
        """Zarr stores a chunk at the edge of an array whole."""
        missing = [(0, length - has) for length, has in zip(self.layout.chunk, values.shape, strict=False)]
        padded = np.pad(values, [*missing, (0, 0)], constant_values=fill) if np.any(missing) else values
        return np.ascontiguousarray(padded)

    def _piece(self, columns: Region) -> Location:
        return self.folder / f"{PIECES}/{columns.i0}-{columns.j0}"

    def _joined(self, tile: Region, parts: list[Region]) -> np.ndarray:
        try:
            pieces = [_deserialised(part, _read(self._piece(part)).view(self.layout.dtype)) for part in parts]
        except (FileNotFoundError, ValueError) as error:
            raise DamagedStoreError(f"The store lost what was just written to it: {error}") from None
        sizes = np.zeros(tile.shape, _integers(np.dtype(self.layout.dtype)))
        for piece in pieces:
            sizes[piece.region.within(tile)] = piece.sizes
        serialised = np.empty(tile.size + sizes.sum(), self.layout.dtype)
        serialised[: tile.size] = sizes.ravel().view(self.layout.dtype)
        state = _deserialised(tile, serialised)
        for piece in pieces:
            state.copy_from(piece)
        return serialised


def _serialised(state: BlockState) -> np.ndarray:
    """A copy on the host: the length of each record, as integers of a word's width, and then the records."""
    dtype = state.values.dtype
    return np.concatenate([state.sizes.astype(_integers(dtype)).ravel().view(dtype), *state.runs()])


def _deserialised(region: Region, serialised: np.ndarray) -> BlockState:
    """The inverse of `_serialised`, as a view."""
    sizes, records = np.split(serialised, [region.size])
    return BlockState.packed(region, records, sizes.view(_integers(records.dtype)).reshape(region.shape))


def _integers(dtype: np.dtype) -> np.dtype:
    return np.dtype(f"i{dtype.itemsize}")


def _exclusive_or(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    bits = _integers(first.dtype)
    return (first.view(bits) ^ second.view(bits)).view(first.dtype)


def _read(file: Location) -> np.ndarray:
    return verified(file.read(), file)
