"""Several steps of a block on several threads, by wavefront temporal blocking (time skewing).

That reuses each column from the cache for several steps.
Column (i, j) takes step t at (u, v) = (i + r t, j + r t), where r is `Tables.reach`. All that it needs then
lies at no greater t, u or v, so boxes in (t, u, v) are tiles that can run as soon as the three before them
have. Threads draw tiles in an order that rarely makes them wait, and nothing is copied or computed twice.
"""

import hashlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from daskem.kernels.bounds import nan_if_unbounded
from daskem.kernels.caching import cached_njit
from daskem.kernels.delayed_sums import add_to_delayed_sum
from daskem.kernels.layout import (
    DELAYED_SUMS,
    E_SOURCES,
    H_SOURCES,
    LANES,
    LUMPED_ELEMENTS,
    MUR,
    PARTIAL_SUMS,
    PEAKS,
    SUMS,
    TAPPED_PEAKS,
    WIRE_CURRENTS,
    WIRE_VOLTAGES,
    KernelCall,
    Tables,
)
from daskem.kernels.lumped_elements import update_lumped
from daskem.kernels.monitors import add_up_part, capture, sample_sum, track_peak, track_tapped_peak
from daskem.kernels.mur import mur_first_order, mur_second_order
from daskem.kernels.processor import (
    CACHE_LINE,
    FLUSH_SUBNORMALS,
    float_mode,
    increment,
    let_others_run,
    peek,
    prefetch,
    prefetch_far,
    set_float_mode,
)
from daskem.kernels.simd import column_at, has_nan, inline, lanes_of, spread
from daskem.kernels.sources import add_impressed_current
from daskem.kernels.thin_wires import update_wire
from daskem.kernels.tiling import tile_block
from daskem.kernels.yee import active_columns, step_column

NEXT_TILE, TILES_DONE, UNBOUNDED = -1, -2, -3
COLUMNS_AHEAD = 4


@inline
def entries(tables: Tables, which: int, i: int, j0: int, j1: int) -> range:
    """Those of one of `COLUMN_LISTS` that belong to the columns j0 to j1 of row i."""
    row = i * tables.columns.shape[1]
    first, stop = tables.first[np.uint64(row + j0), which], tables.first[np.uint64(row + j1), which]
    return range(np.uint64(first), np.uint64(stop))


@inline
def fetch_next_tables(tables: Tables, i: int, j: int) -> None:
    """Ask for the tables that the columns north of (i, j) will need."""
    ny, rows = tables.columns.shape[1], tables.coefficients
    for row in range(i - 1, i + 2):
        prefetch(tables.columns, row * ny + COLUMNS_AHEAD, j)
    north = column_at(tables, i, min(j + 1, ny - 1))
    if north.e_rows != column_at(tables, i, j).e_rows:
        at, stop = north.h_rows, north.e_rows + 6 * north.e_top + 3 * len(tables.pole_rates) * north.pole_top
        while at < stop:
            prefetch(rows, at, 0)
            at += CACHE_LINE // rows.itemsize


@inline
def fetch_lines(state: np.ndarray, at: int, lines: int) -> int:
    """Ask for some lines of the state from memory, and return the index after them."""
    for _ in range(lines):
        prefetch_far(state, at, 0)
        at += CACHE_LINE // state.itemsize
    return at


@inline
def step_row(
    state: np.ndarray,
    tables: Tables,
    call: KernelCall,
    t: int,
    i: int,
    j0: int,
    j1: int,
    ahead: int,
    lines: int,
) -> int:
    """Step t of some columns of a row, with each feature's update in its place.

    What adds to H comes before the columns, since E needs it. With each column, it asks for so many `lines`
    of the state from the index `ahead`, and returns how far it has come.
    """
    step, sample = call.step + t, call.lead + t
    for index in entries(tables, SUMS, i, j0, j1):
        sample_sum(state, tables, call, t, index)
    for index in entries(tables, WIRE_CURRENTS, i, j0, j1):
        update_wire(state, tables, tables.wire_currents[index])
    for index in entries(tables, H_SOURCES, i, j0, j1):
        add_impressed_current(state, tables.h_sources[index], call.waves, sample)
    # The next row will read one column south of the tile, which has left the cache since its last step.
    south = column_at(tables, min(i + 1, tables.columns.shape[0] - 1), max(j0 - 1, 0)).start
    for j in range(j0, j1):
        ahead, south = fetch_lines(state, ahead, lines), fetch_lines(state, south, 2)
        fetch_next_tables(tables, i, j)
        step_column(state, tables, i, j)
    for index in entries(tables, E_SOURCES, i, j0, j1):
        add_impressed_current(state, tables.e_sources[index], call.waves, sample)
    for index in entries(tables, WIRE_VOLTAGES, i, j0, j1):
        update_wire(state, tables, tables.wire_voltages[index])
    for index in entries(tables, LUMPED_ELEMENTS, i, j0, j1):
        update_lumped(state, tables.lumped_elements[index], tables.curves, call.waves, sample)
    for index in entries(tables, MUR, i, j0, j1):
        if len(tables.mur_stencils):
            mur_second_order(state, tables.mur[index], tables.mur_stencils[index], step)
        else:
            mur_first_order(state, tables.mur[index])
    for index in entries(tables, PEAKS, i, j0, j1):
        for lane in range(0, LANES, lanes_of(state)):
            track_peak(state, tables.peaks[index], lane, step)
    for index in entries(tables, PARTIAL_SUMS, i, j0, j1):
        add_up_part(state, tables, call, tables.partial_sums[index])
    for index in entries(tables, TAPPED_PEAKS, i, j0, j1):
        track_tapped_peak(state, tables, call, tables.tapped_peaks[index], step)
    for index in entries(tables, DELAYED_SUMS, i, j0, j1):
        add_to_delayed_sum(state, tables, tables.delayed_sums[index], step)
    return ahead


@inline
def is_bounded(state: np.ndarray, tables: Tables, i: int, j: int) -> bool:
    """Whether a column's fields are finite, and within what the sources can drive."""
    total = spread(state, 0.0)
    for k in range(0, tables.height, lanes_of(state)):
        total = total + nan_if_unbounded(state, tables, i, j, k)
    return not has_nan(total)


@inline
def step_tile(
    state: np.ndarray, tables: Tables, call: KernelCall, tile: np.ndarray, counters: np.ndarray
) -> None:
    """Take the steps of the columns in one box of (t, u, v), with their snapshots."""
    t0, t1, u0, u1, v0, v1 = tile[0], tile[1], tile[2], tile[3], tile[4], tile[5]
    (nx, ny), line = tables.columns.shape, CACHE_LINE // state.itemsize
    lines = len(state) // (nx * ny * line * (t1 - t0)) + 1
    skew = tables.reach * t0
    for u in range(u0, u1):
        # Each u brings in one new row from memory. The one before asks for it, a few lines with each column.
        ahead = column_at(tables, min(max(u + 2 - skew, 0), nx - 1), min(max(v0 - skew, 0), ny - 1)).start
        for t in range(t0, t1):
            shift = tables.reach * t
            i = u - shift
            j0, j1 = active_columns(call, t, i)
            j0, j1 = max(j0, v0 - shift), min(j1, v1 - shift)
            if j0 >= j1:
                continue
            for moment in range(2 * t, 2 * t + 2):
                if moment > 2 * t:
                    ahead = step_row(state, tables, call, t, i, j0, j1, ahead, lines)
                if call.first_capture[moment] < call.first_capture[moment + 1]:
                    for j in range(j0, j1):
                        capture(state, tables, call, moment, i, j)
            # Fields that overflow or grow never come back, so a look after the last step finds it.
            if t == len(call.active) - 1:
                for j in range(j0, j1):
                    if not is_bounded(state, tables, i, j):
                        counters[UNBOUNDED] = 1


def _compile(fingerprint: int) -> Callable[..., int]:
    """numba's cache watches only this file, but its key includes a closure: here, a hash of every kernel."""

    @cached_njit(nogil=True, _nrt=False, error_model="numpy")
    def draw_tiles(
        state: np.ndarray, tables: Tables, call: KernelCall, tiles: np.ndarray, counters: np.ndarray
    ) -> int:
        mode = float_mode()
        set_float_mode(mode | FLUSH_SUBNORMALS)
        while True:
            index = increment(counters, len(counters) + NEXT_TILE)
            if index >= len(tiles):
                break
            for earlier in range(6, 9):
                while tiles[index, earlier] >= 0 and not peek(counters, tiles[index, earlier]):
                    let_others_run()
            step_tile(state, tables, call, tiles[index], counters)
            increment(counters, index)
            if increment(counters, len(counters) + TILES_DONE) == len(tiles) - 1:
                for index in range(len(tables.sums)):
                    sample_sum(state, tables, call, len(call.active), index)
        set_float_mode(mode)
        return fingerprint

    return draw_tiles


_sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
draw_tiles = _compile(int(hashlib.sha256(_sources).hexdigest()[:15], 16))


def in_threads(threads: int, work: Callable[[int], object]) -> None:
    """Call `work` with each number below `threads`, all at once."""
    with ThreadPoolExecutor(threads) as pool:
        others = [pool.submit(work, thread) for thread in range(1, threads)]
        work(0)
        for other in others:
            other.result()


def take_steps(state: np.ndarray, tables: Tables, call: KernelCall, threads: int) -> bool:
    """Take a call's steps in place, and say whether the fields are still bounded."""
    column_bytes = state.nbytes // tables.columns.size
    tiles = tile_block(tables.columns.shape, column_bytes, len(call.active), threads, tables.reach)
    counters = np.zeros(len(tiles) + 3, np.int64)
    in_threads(threads, lambda _: draw_tiles(state, tables, call, tiles, counters))
    return not counters[UNBOUNDED]
