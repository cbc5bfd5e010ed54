"""What one GPU thread does in each launch. `n` numbers the threads, and no two of them write the same value.

Tables are as on the CPU, except that `columns` is flat. `clock[0]` counts the call's steps.
"""

import numpy as np

from daskem.kernels.bounds import nan_if_unbounded
from daskem.kernels.delayed_sums import add_to_delayed_sum
from daskem.kernels.layout import ELECTRIC, LANES, MAGNETIC, KernelCall, Tables
from daskem.kernels.lumped_elements import update_lumped
from daskem.kernels.monitors import add_up_part, capture_levels, sample_sum, track_peak, track_tapped_peak
from daskem.kernels.mur import mur_first_order, mur_second_order
from daskem.kernels.simd import has_nan, inline
from daskem.kernels.sources import add_impressed_current
from daskem.kernels.thin_wires import update_wire
from daskem.kernels.yee import (
    active_columns,
    differences,
    find_stencil,
    load_beside_z,
    load_three,
    update_field,
)

# A thread takes four levels, so that it loads 16 bytes at once and neighbouring threads adjoin in memory.
THREAD_LANES = 4


@inline
def split(n: int, size: int) -> tuple[int, int]:
    """`divmod`, without the corrections that negative numbers would need."""
    quotient = np.int64(np.uint64(n) // np.uint64(size))
    return quotient, n - quotient * size  # type: ignore[return-value]


@inline
def update_levels(n: int, state: np.ndarray, tables: Tables, call: KernelCall, t: int, half: int) -> None:
    flat, k = split(n * THREAD_LANES, tables.height)
    i, j = split(flat, tables.along_y.shape[0])
    j0, j1 = active_columns(call, t, i)
    if j0 <= j < j1 and k < tables.levels:
        s = find_stencil(tables, half, i, j)
        # Loads cannot pass a store, so these come before the CPML's, and the thread waits for all at once.
        field = load_three(state, s.start, k, tables.height, half)
        other = load_three(state, s.start, k, tables.height, 1 - half)
        signed = differences(state, tables, s, k, other, load_beside_z(state, tables, s, k))
        update_field(state, tables, s, k, field, signed)


def update_h(n: int, state: np.ndarray, tables: Tables, call: KernelCall, clock: np.ndarray) -> None:
    update_levels(n, state, tables, call, clock[0], MAGNETIC)


def update_e(n: int, state: np.ndarray, tables: Tables, call: KernelCall, clock: np.ndarray) -> None:
    """Goes backwards, and so starts on what `update_h` has left in the cache, and ends where that starts."""
    last = len(tables.columns) * tables.height // THREAD_LANES - 1
    update_levels(last - n, state, tables, call, clock[0], ELECTRIC)


def add_sources(
    n: int, state: np.ndarray, sources: np.ndarray, first: np.ndarray, call: KernelCall, clock: np.ndarray
) -> None:
    """One thread has all the sources of a field value, and adds them in the CPU's order."""
    for index in range(first[n], first[n + 1]):
        add_impressed_current(state, sources[index], call.waves, call.lead + clock[0])


def update_lumped_elements(
    n: int, state: np.ndarray, tables: Tables, call: KernelCall, clock: np.ndarray
) -> None:
    update_lumped(state, tables.lumped_elements[n], tables.curves, call.waves, call.lead + clock[0])


def update_wires(n: int, state: np.ndarray, tables: Tables, unknowns: np.ndarray) -> None:
    update_wire(state, tables, unknowns[n])


def update_mur(n: int, state: np.ndarray, tables: Tables, call: KernelCall, clock: np.ndarray) -> None:
    if len(tables.mur_stencils) > 0:
        mur_second_order(state, tables.mur[n], tables.mur_stencils[n], call.step + clock[0])
    else:
        mur_first_order(state, tables.mur[n])


def track_peaks(n: int, state: np.ndarray, tables: Tables, call: KernelCall, clock: np.ndarray) -> None:
    entry, lane = split(n * THREAD_LANES, LANES)
    track_peak(state, tables.peaks[entry], lane, call.step + clock[0])


def add_up_parts(n: int, state: np.ndarray, tables: Tables, call: KernelCall) -> None:
    add_up_part(state, tables, call, tables.partial_sums[n])


def track_tapped_peaks(
    n: int, state: np.ndarray, tables: Tables, call: KernelCall, clock: np.ndarray
) -> None:
    track_tapped_peak(state, tables, call, tables.tapped_peaks[n], call.step + clock[0])


def add_to_delayed_sums(
    n: int, state: np.ndarray, tables: Tables, call: KernelCall, clock: np.ndarray
) -> None:
    add_to_delayed_sum(state, tables, tables.delayed_sums[n], call.step + clock[0])


def record_sums(n: int, state: np.ndarray, tables: Tables, call: KernelCall, clock: np.ndarray) -> None:
    sample_sum(state, tables, call, clock[0], n)


def tick(n: int, clock: np.ndarray) -> None:
    clock[n] += 1


def capture_box(n: int, state: np.ndarray, tables: Tables, call: KernelCall, index: int) -> None:
    wanted = call.captures[index]
    box = wanted.box
    flat, k = split(n, box[5] - box[4])
    i, j = split(flat, box[3] - box[2])
    capture_levels(state, tables, call.frames, wanted, box[0] + i, box[2] + j, box[4] + k, box[4] + k + 1)


def find_unbounded(n: int, state: np.ndarray, tables: Tables, active: np.ndarray, found: np.ndarray) -> None:
    """The one launch whose threads share a value: all that write it write a one."""
    flat, k = split(n * THREAD_LANES, tables.height)
    i, j = split(flat, active[3] - active[2])
    if has_nan(nan_if_unbounded(state, tables, active[0] + i, active[2] + j, k)):
        found[0] = 1


def take(n: int, state: np.ndarray, indices: np.ndarray, taken: np.ndarray) -> None:
    taken[n] = state[indices[n]]
