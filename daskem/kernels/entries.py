"""Work that only some columns have: probes, sources, lumped parts, Mur walls, peaks and snapshots."""

from typing import Any

import numpy as np

from daskem.kernels.formulas import Value, mix, squared_length
from daskem.kernels.layout import LANES, Round, Tables
from daskem.kernels.simd import column_at, fma, inline, larger, load, load_unaligned, spread, store


@inline
def record(words: np.ndarray, tables: Tables, round_: Round, t: int, index: int) -> None:
    """A sum spans its column and those to the north and east, which have yet to take this step too."""
    total = 0.0
    for term in range(tables.sums[index], tables.sums[index + 1]):
        tap = tables.taps[term]
        total = fma(tap.weight, np.float64(words[tap.word]), total)
    round_.samples[t, index] = total


@inline
def inject(words: np.ndarray, source: Any, waves: np.ndarray, sample: int) -> None:
    at = sample - source.delay
    words[source.word] += source.amplitude * mix(
        waves[source.wave, at], waves[source.wave, at - 1], source.fraction
    )


@inline
def conduct(words: np.ndarray, branch: Any, curves: np.ndarray, waves: np.ndarray, sample: int) -> None:
    """Solve for a lumped part's current. Memory holds the old E, and the inductor's and capacitor's volts."""
    field, memory = words[branch.word], branch.memory
    drive = branch.new_weight * field + branch.old_weight * words[memory]
    drive = drive + words[memory + 1] - words[memory + 2] + words[branch.tail] - words[branch.head]
    if branch.emf != 0:
        drive += branch.emf * waves[branch.wave, sample]
    current = drive / branch.impedance
    # An arrester's curve is straight between points, so the stretch that holds the drive solves it exactly.
    low = 0.0
    for point in range(branch.curve_start + 1, branch.curve_stop):
        high = branch.impedance * curves[point, 0] + curves[point, 1]
        if abs(drive) >= low:
            amperes = mix(curves[point - 1, 0], curves[point, 0], (abs(drive) - low) / (high - low))
            current = amperes if drive >= 0 else -amperes
        low = high
    words[branch.word] = field - branch.recoil * current
    words[memory] = words[branch.word]
    words[memory + 1] = 2 * branch.inductor * current - words[memory + 1]
    words[memory + 2] += branch.capacitor * current


@inline
def charge(words: np.ndarray, node: Any) -> None:
    """Nodes are to branches as E is to H: they read the new currents here and to the west and south."""
    rise = 0.0
    for side in range(6):
        rise += node.weights[side] * words[node.inductors[side]]
    words[node.word] += rise


@inline
def absorb_first_order(words: np.ndarray, wall: Any) -> None:
    """Mur's ``W' = I + m (I' - W)`` for a wall node W and the node I inside it. Memory holds ``I - m W``."""
    word, inner, memory, factor = wall.word, wall.inner, wall.memory, words.dtype.type(wall.factor)
    for k in range(np.uint64(wall.levels)):
        inside = words[inner + k]
        words[word + k] = outside = words[memory + k] + factor * inside
        words[memory + k] = inside - factor * outside


@inline
def absorb_second_order(words: np.ndarray, wall: Any, stencil: Any, step: int) -> None:
    """Memory holds ``I - m W`` now and a step ago, then ``W + I`` at even and at odd steps.

    Alternating keeps the old sum there for neighbours that have yet to take this step.
    """
    memory, now, later = np.int64(wall.memory), 2 + step % 2, 3 - step % 2
    earlier, words[memory + 1] = words[memory + 1], words[memory]
    if stencil.is_second_order:
        total, bend = words[memory + now], 0.0
        for side in range(4):
            bend += stencil.weights[side] * (words[stencil.neighbours[side] + now] - total)
        words[memory] = (1 - wall.factor) * (total + bend / 4) - earlier
    absorb_first_order(words, wall)
    words[memory + later] = words[wall.word] + words[wall.inner]


@inline
def pair(words: np.ndarray, one: int, other: int, weight: Value) -> Value:
    """The mean of two columns, between the given level and the next."""
    below = load_unaligned(words, one) + load_unaligned(words, other)
    above = load_unaligned(words, one + 1) + load_unaligned(words, other + 1)
    return mix(below, above, weight) * spread(words, 0.5)


@inline
def track_peak(words: np.ndarray, tables: Tables, peak: Any, i: int, j: int, lane: int) -> None:
    """Keep the largest squared magnitude at the cell's centre south-west of column (i, j).

    The columns on that side have taken this step and not the next, in whatever order the sweep goes.
    One call covers a vector of the entry's levels, from `lane` on.
    """
    n, memory, west, south = tables.height, peak.memory + lane, max(i - 1, 0), max(j - 1, 0)
    sw, se = column_at(tables, west, south).start + lane, column_at(tables, i, south).start + lane
    nw, ne = column_at(tables, west, j).start + lane, column_at(tables, i, j).start + lane
    whole, half = spread(words, peak.whole_weight), spread(words, peak.half_weight)
    if peak.field == 0:
        x = pair(words, sw + peak.whole, nw + peak.whole, whole)
        y = pair(words, sw + n + peak.whole, se + n + peak.whole, whole)
        k = 2 * n + peak.half
        z = (pair(words, sw + k, se + k, half) + pair(words, nw + k, ne + k, half)) * spread(words, 0.5)
    else:
        x = pair(words, sw + 3 * n + peak.half, se + 3 * n + peak.half, half)
        y = pair(words, sw + 4 * n + peak.half, nw + 4 * n + peak.half, half)
        z = pair(words, sw + 5 * n + peak.whole, sw + 5 * n + peak.whole, whole)
    if peak.field == 2:
        x = change(words, memory + LANES, x)
        y = change(words, memory + 2 * LANES, y)
        z = change(words, memory + 3 * LANES, z)
    store(words, memory, larger(load(words, memory), squared_length(x, y, z)))


@inline
def change(words: np.ndarray, memory: int, value: Value) -> Value:
    previous = load(words, memory)
    store(words, memory, value)
    return value - previous


@inline
def capture_levels(
    words: np.ndarray, tables: Tables, frames: np.ndarray, wanted: Any, i: int, j: int, k0: int, k1: int
) -> None:
    box = wanted.box
    source = column_at(tables, i, j).start + wanted.component * tables.height
    target = wanted.target + ((i - box[0]) * (box[3] - box[2]) + j - box[2]) * (box[5] - box[4]) - box[4]
    for k in range(k0, k1):
        frames[target + k] += wanted.weight * words[source + k]


@inline
def capture(words: np.ndarray, tables: Tables, round_: Round, moment: int, i: int, j: int) -> None:
    for index in range(round_.first_capture[moment], round_.first_capture[moment + 1]):
        wanted = round_.captures[index]
        box = wanted.box
        if box[0] <= i < box[1] and box[2] <= j < box[3]:
            capture_levels(words, tables, round_.frames, wanted, i, j, box[4], box[5])
