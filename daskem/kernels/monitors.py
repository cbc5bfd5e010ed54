"""Reading the fields as they are stepped: time series, running peaks and snapshots."""

from typing import Any

import numpy as np

from daskem.kernels.caching import cached_njit
from daskem.kernels.formulas import Value, interpolate, squared_length
from daskem.kernels.layout import LANES, KernelCall, Tables
from daskem.kernels.simd import column_at, fma, inline, load, load_unaligned, spread, store, where_greater


@inline
def sample_sum(state: np.ndarray, tables: Tables, call: KernelCall, t: int, index: int) -> None:
    """Σ weight · field over a sum's taps, in float64, before step t of the call.

    The taps lie in the sum's column and those north and east of it, which have yet to take this step too.
    """
    total, wanted = 0.0, tables.sums[index]
    for term in range(wanted.first_tap, wanted.stop_tap):
        tap = tables.taps[term]
        total = fma(tap.weight, np.float64(state[tap.field]), total)
    call.samples[t, index] = total


@cached_njit(nogil=True)
def sort_and_centre(samples: np.ndarray, slots: np.ndarray, is_magnetic: np.ndarray) -> None:
    """In place, put the sums in their order, and average H to the times of E: (Hⁿ⁻¹ᐟ² + Hⁿ⁺¹ᐟ²)/2."""
    for step in range(len(samples) - 1):
        now, later = samples[step].copy(), samples[step + 1]
        for index, slot in enumerate(slots):
            samples[step, index] = (now[slot] + later[slot]) / 2 if is_magnetic[index] else now[slot]


@inline
def interpolated_sum(state: np.ndarray, start: int, one: int, other: int, weight: Value) -> Value:
    """The sum of two columns' values, interpolated between the given level and the next."""
    below = load_unaligned(state, start, one, 0) + load_unaligned(state, start, other, 0)
    above = load_unaligned(state, start, one, 1) + load_unaligned(state, start, other, 1)
    return interpolate(below, above, weight)


@inline
def change(state: np.ndarray, start: int, previous: int, value: Value) -> Value:
    """A value less that of a step ago, which is kept at the offset `previous` from `start`."""
    before = load(state, start, previous, 0)
    store(state, start, previous, 0, value)
    return value - before


@inline
def track_peak(state: np.ndarray, peak: Any, lane: int, step: int) -> None:
    """Keep the greatest squared magnitude of E or Z₀H over the centre of a cell.

    With a `previous`, it is that of the field's change in one step. With a `when`, the number of steps taken
    by the peak is kept too. Both are offsets in the entry's auxiliary state.

    The cell's four columns have taken this step and not the next. The entry has the offsets of two x, two y
    and four z round the centre. Each is interpolated with the next level, x and y by `level_weight` and z by
    `upright_weight`. A call covers a vector of levels, from `lane` on.
    """
    own = peak.auxiliary + lane
    level, upright = spread(state, peak.level_weight), spread(state, peak.upright_weight)
    x = interpolated_sum(state, own, peak.x0, peak.x1, level) * spread(state, 0.5)
    y = interpolated_sum(state, own, peak.y0, peak.y1, level) * spread(state, 0.5)
    z = interpolated_sum(state, own, peak.z0, peak.z1, upright)
    z = (z + interpolated_sum(state, own, peak.z2, peak.z3, upright)) * spread(state, 0.25)
    if peak.previous != 0:
        x = change(state, own, peak.previous, x)
        y = change(state, own, peak.previous + LANES, y)
        z = change(state, own, peak.previous + 2 * LANES, z)
    now, greatest = squared_length(x, y, z), load(state, own, 0, 0)
    if peak.when != 0:
        taken, before = spread(state, np.float64(step + 1)), load(state, own, peak.when, 0)
        store(state, own, peak.when, 0, where_greater(now, greatest, taken, before))
    store(state, own, 0, 0, where_greater(now, greatest, now, greatest))


@inline
def vector_sum(state: np.ndarray, tables: Tables, entry: Any) -> tuple[Value, Value, Value]:
    """Σ (x, y, z) · field over an entry's taps."""
    real = state.dtype.type
    x = y = z = real(0)
    for index in range(entry.first_tap, entry.stop_tap):
        tap = tables.vector_taps[index]
        value = state[np.uint64(entry.auxiliary + tap.offset)]
        x, y, z = fma(real(tap.x), value, x), fma(real(tap.y), value, y), fma(real(tap.z), value, z)
    return x, y, z


@inline
def add_up_part(state: np.ndarray, tables: Tables, call: KernelCall, part: Any) -> None:
    """Leave a sum for `track_tapped_peak`, over columns that will have moved on by the time that it runs."""
    x, y, z = vector_sum(state, tables, part)
    call.partials[part.slot], call.partials[part.slot + 1], call.partials[part.slot + 2] = x, y, z


@inline
def track_tapped_peak(state: np.ndarray, tables: Tables, call: KernelCall, peak: Any, step: int) -> None:
    """As `track_peak`, for one point near a surface, whose field is its own taps and three partial sums."""
    x, y, z = vector_sum(state, tables, peak)
    for slot in range(peak.slot, peak.slot + 9, 3):
        x, y, z = x + call.partials[slot], y + call.partials[slot + 1], z + call.partials[slot + 2]
    own = peak.auxiliary
    if peak.previous != 0:
        at = own + peak.previous
        old_x, old_y, old_z = state[at], state[at + LANES], state[at + 2 * LANES]
        state[at], state[at + LANES], state[at + 2 * LANES] = x, y, z
        x, y, z = x - old_x, y - old_y, z - old_z
    now = squared_length(x, y, z)
    if now > state[own]:
        state[own] = now
        if peak.when != 0:
            state[own + peak.when] = state.dtype.type(step + 1)


@inline
def capture_levels(
    state: np.ndarray, tables: Tables, frames: np.ndarray, wanted: Any, i: int, j: int, k0: int, k1: int
) -> None:
    """Add `weight` times levels k0 to k1 of one component to a frame, which starts at `target`.

    The frame is over the `box` (i0, i1, j0, j1, k0, k1).
    """
    box = wanted.box
    source = column_at(tables, i, j).start + wanted.component * tables.height
    target = wanted.target + ((i - box[0]) * (box[3] - box[2]) + j - box[2]) * (box[5] - box[4]) - box[4]
    for k in range(k0, k1):
        frames[target + k] += wanted.weight * state[source + k]


@inline
def capture(state: np.ndarray, tables: Tables, call: KernelCall, moment: int, i: int, j: int) -> None:
    """Add one column to every frame that wants it at this moment."""
    for index in range(call.first_capture[moment], call.first_capture[moment + 1]):
        wanted = call.captures[index]
        box = wanted.box
        if box[0] <= i < box[1] and box[2] <= j < box[3]:
            capture_levels(state, tables, call.frames, wanted, i, j, box[4], box[5])
