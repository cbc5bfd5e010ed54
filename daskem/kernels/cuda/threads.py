"""What one GPU thread does in each launch. `n` numbers the threads, and no two of them write the same word.

Tables are as on the CPU, except that `columns` is flat. `clock[0]` counts the round's steps.
"""

import numpy as np

from daskem.kernels.curl import find_stencil, update_span
from daskem.kernels.entries import (
    absorb_first_order,
    absorb_second_order,
    capture_levels,
    charge,
    conduct,
    inject,
    record,
    track_peak,
)
from daskem.kernels.layout import ELECTRIC, LANES, MAGNETIC, Round, Tables
from daskem.kernels.simd import column_at, fma, has_nan, inline, load, spread

# A thread takes four levels, so that it loads 16 bytes at once and neighbouring threads adjoin in memory.
THREAD_LANES = 4


@inline
def split(n: int, size: int) -> tuple[int, int]:
    """`divmod`, without the corrections that negative numbers would need."""
    quotient = np.int64(np.uint64(n) // np.uint64(size))
    return quotient, n - quotient * size  # type: ignore[return-value]


@inline
def update_levels(n: int, words: np.ndarray, tables: Tables, half: int) -> None:
    flat, k = split(n * THREAD_LANES, tables.height)
    i, j = split(flat, tables.along_y.shape[0])
    s, column = find_stencil(tables, half, i, j), column_at(tables, i, j)
    in_z = k < tables.low_layer_end or k >= tables.high_layer_start
    meets = column.x_memory != 0, column.y_memory != 0, in_z, k < s.top
    update_span(words, tables, s, i, j, k, min(k + 1, tables.levels), meets)


def update_h(n: int, words: np.ndarray, tables: Tables) -> None:
    update_levels(n, words, tables, MAGNETIC)


def update_e(n: int, words: np.ndarray, tables: Tables) -> None:
    """Goes backwards, and so starts on what `update_h` has left in the cache, and ends where that starts."""
    last = len(tables.columns) * tables.height // THREAD_LANES - 1
    update_levels(last - n, words, tables, ELECTRIC)


def add_sources(
    n: int, words: np.ndarray, sources: np.ndarray, first: np.ndarray, round_: Round, clock: np.ndarray
) -> None:
    """One thread has all the sources of a word, and adds them in the CPU's order."""
    for index in range(first[n], first[n + 1]):
        inject(words, sources[index], round_.waves, round_.lead + clock[0])


def solve_branches(n: int, words: np.ndarray, tables: Tables, round_: Round, clock: np.ndarray) -> None:
    conduct(words, tables.branches[n], tables.curves, round_.waves, round_.lead + clock[0])


def charge_nodes(n: int, words: np.ndarray, tables: Tables) -> None:
    charge(words, tables.nodes[n])


def update_walls(n: int, words: np.ndarray, tables: Tables, round_: Round, clock: np.ndarray) -> None:
    if len(tables.wall_stencils) > 0:
        absorb_second_order(words, tables.walls[n], tables.wall_stencils[n], round_.step + clock[0])
    else:
        absorb_first_order(words, tables.walls[n])


def track_peaks(n: int, words: np.ndarray, tables: Tables, columns: np.ndarray) -> None:
    """`columns` has each peak entry's flat column."""
    entry, lane = split(n * THREAD_LANES, LANES)
    i, j = split(columns[entry], tables.along_y.shape[0])
    track_peak(words, tables, tables.peaks[entry], i, j, lane)


def record_sums(n: int, words: np.ndarray, tables: Tables, round_: Round, clock: np.ndarray) -> None:
    record(words, tables, round_, clock[0], n)


def tick(n: int, clock: np.ndarray) -> None:
    clock[n] += 1


def capture_box(n: int, words: np.ndarray, tables: Tables, round_: Round, index: int) -> None:
    wanted = round_.captures[index]
    box = wanted.box
    flat, k = split(n, box[5] - box[4])
    i, j = split(flat, box[3] - box[2])
    capture_levels(words, tables, round_.frames, wanted, box[0] + i, box[2] + j, box[4] + k, box[4] + k + 1)


def find_overflow(n: int, words: np.ndarray, tables: Tables, active: np.ndarray, found: np.ndarray) -> None:
    """The one launch whose threads share a word: all that write it write a one."""
    flat, k = split(n * THREAD_LANES, tables.height)
    i, j = split(flat, active[3] - active[2])
    at, zero = column_at(tables, active[0] + i, active[2] + j).start + k, spread(words, 0.0)
    total = zero
    for component in range(6):
        total = fma(load(words, at + component * tables.height), zero, total)
    if has_nan(total):
        found[0] = 1


def take(n: int, words: np.ndarray, indices: np.ndarray, taken: np.ndarray) -> None:
    taken[n] = words[indices[n]]
