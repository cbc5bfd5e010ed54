"""Several steps of a block on several threads, skewed in time so that each column is reused from cache.

Column (i, j) takes step t at (u, v) = (i + t, j + t). All that it needs then lies at no greater t, u or v, so
boxes in (t, u, v) are tiles that can run as soon as the three before them have. Threads draw tiles in an
order that rarely makes them wait, and nothing is copied or computed twice.
"""

import hashlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from numba import njit

from daskem.kernels.curl import update_half
from daskem.kernels.entries import (
    absorb_first_order,
    absorb_second_order,
    capture,
    charge,
    conduct,
    inject,
    record,
    track_peak,
)
from daskem.kernels.layout import (
    BRANCHES,
    E_SOURCES,
    ELECTRIC,
    H_SOURCES,
    LANES,
    MAGNETIC,
    NODES,
    PEAKS,
    SUMS,
    WALLS,
    Round,
    Tables,
)
from daskem.kernels.processor import (
    CACHE_LINE,
    FLUSH_SUBNORMALS,
    float_mode,
    increment,
    let_others_run,
    peek,
    prefetch_far,
    set_float_mode,
)
from daskem.kernels.simd import column_at, fma, has_nan, inline, load, spread
from daskem.kernels.tiling import tile_block

NEXT_TILE, TILES_DONE, NON_FINITE = -1, -2, -3


@inline
def step_column(words: np.ndarray, tables: Tables, round_: Round, t: int, i: int, j: int) -> None:
    has_entries, first = column_at(tables, i, j).has_entries, tables.first
    flat = i * tables.columns.shape[1] + j
    if has_entries:
        for index in range(first[flat, SUMS], first[flat + 1, SUMS]):
            record(words, tables, round_, t, index)
    update_half(words, tables, MAGNETIC, i, j)
    if has_entries:
        for index in range(first[flat, H_SOURCES], first[flat + 1, H_SOURCES]):
            inject(words, tables.h_sources[index], round_.waves, round_.lead + t)
    update_half(words, tables, ELECTRIC, i, j)
    if has_entries:
        for index in range(first[flat, E_SOURCES], first[flat + 1, E_SOURCES]):
            inject(words, tables.e_sources[index], round_.waves, round_.lead + t)
        for index in range(first[flat, BRANCHES], first[flat + 1, BRANCHES]):
            conduct(words, tables.branches[index], tables.curves, round_.waves, round_.lead + t)
        for index in range(first[flat, NODES], first[flat + 1, NODES]):
            charge(words, tables.nodes[index])
        for index in range(first[flat, WALLS], first[flat + 1, WALLS]):
            if len(tables.wall_stencils):
                absorb_second_order(words, tables.walls[index], tables.wall_stencils[index], round_.step + t)
            else:
                absorb_first_order(words, tables.walls[index])
        for index in range(first[flat, PEAKS], first[flat + 1, PEAKS]):
            track_peak(words, tables, tables.peaks[index], i, j, 0)


@inline
def is_finite(words: np.ndarray, start: int, stop: int) -> bool:
    zero = total = spread(words, 0.0)
    for at in range(start, stop, LANES):
        total = fma(load(words, at), zero, total)
    return not has_nan(total)


@inline
def step_tile(
    words: np.ndarray, tables: Tables, round_: Round, tile: np.ndarray, counters: np.ndarray
) -> None:
    t0, t1, u0, u1, v0, v1 = tile[0], tile[1], tile[2], tile[3], tile[4], tile[5]
    (nx, ny), line = tables.columns.shape, CACHE_LINE // words.itemsize
    lines = len(words) // (nx * ny * line * (t1 - t0)) + 1
    for u in range(u0, u1):
        # Each u brings in one new row from memory. The one before asks for it, a few lines with each column.
        ahead = column_at(tables, min(max(u + 2 - t0, 0), nx - 1), min(max(v0 - t0, 0), ny - 1)).start
        for t in range(t0, t1):
            i, active = u - t, round_.active[t]
            if not active[0] <= i < active[1]:
                continue
            j0, j1 = max(v0 - t, active[2]), min(v1 - t, active[3])
            for moment in range(2 * t, 2 * t + 2):
                if moment > 2 * t:
                    for j in range(j0, j1):
                        for _ in range(lines):
                            prefetch_far(words, ahead)
                            ahead += line
                        step_column(words, tables, round_, t, i, j)
                if round_.first_capture[moment] < round_.first_capture[moment + 1]:
                    for j in range(j0, j1):
                        capture(words, tables, round_, moment, i, j)
            # A value that is not finite never becomes so again, so a look after the last step finds it.
            if t == len(round_.active) - 1:
                for j in range(j0, j1):
                    start = tables.columns[i, j].start
                    if not is_finite(words, start, start + 6 * tables.height):
                        counters[NON_FINITE] = 1


def _compile(fingerprint: int) -> Callable[..., int]:
    """numba's cache watches only this file, but its key includes a closure: here, a hash of every kernel."""

    @njit(nogil=True, cache=True, _nrt=False, error_model="numpy", no_cfunc_wrapper=True)
    def draw_tiles(
        words: np.ndarray, tables: Tables, round_: Round, tiles: np.ndarray, counters: np.ndarray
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
            step_tile(words, tables, round_, tiles[index], counters)
            increment(counters, index)
            if increment(counters, len(counters) + TILES_DONE) == len(tiles) - 1:
                for index in range(len(tables.sums) - 1):
                    record(words, tables, round_, len(round_.active), index)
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


def sweep(words: np.ndarray, tables: Tables, round_: Round, threads: int) -> bool:
    """Take a round's steps in place, and say whether the fields are still finite."""
    column_bytes = words.nbytes // tables.columns.size
    tiles = tile_block(tables.columns.shape, column_bytes, len(round_.active), threads)
    counters = np.zeros(len(tiles) + 3, np.int64)
    in_threads(threads, lambda _: draw_tiles(words, tables, round_, tiles, counters))
    return not counters[NON_FINITE]
