"""A line's poles: bonds, arresters and insulators to a down lead, and that lead's earth.

With j the currents from the conductors into a pole, J their sum and v the voltages across their branches,

    u = v(j) + M dj/dt + R(J) J

The line's charge takes j by the trapezoidal rule. M takes it by the backward difference of second order
(BDF2), which does not ring when an arrester stops conducting.
"""

import math
from typing import NamedTuple

import numpy as np

from daskem.kernels.caching import cached_njit

OPEN, SHORT = 0, 1
"""The first two curves."""
REFERENCE = 100.0
"""Z0 in Ω. Any curve, with level or upright parts too, is a function of w = v + Z0 j."""
VOLTAGE, CURRENT, ARC_CURRENT, ENERGY, FLASHED = range(BRANCH_READINGS := 5)
"""The readings of each branch. One more row has the voltage and current of the pole's earth."""

NONE, THRESHOLD, DISRUPTIVE_EFFECT, LEADER_PROGRESSION = range(4)
THRESHOLD_FACTOR = 1.5
"""IEEE 1410's flashover voltage, over the CFO."""
# OpenETran's constants.
DISRUPTIVE_EXPONENT = 5.42434
DISRUPTIVE_TIME = 8.4265e21 / 100e3**DISRUPTIVE_EXPONENT
LEADER_RATE, LEADER_FIELD, GAP_FIELD = 7.785e-7, 535e3, 560e3
"""K in m²/(V² s) and E0 in V/m of `progressed`, and the CFO over the gap's length x0, in V/m."""


class Poles(NamedTuple):
    """The poles of one line, for one time step."""

    dt: float
    nodes: np.ndarray
    taps: np.ndarray
    """The index of each pole's node among the line's taps."""
    impedance: np.ndarray
    """What the line adds to the branches: half its `shunt`, over (pole, conductor, conductor), in Ω."""
    inductance: np.ndarray
    """M in H, over (conductor, conductor)."""
    resistance: float
    ionising_current: float
    curves: np.ndarray
    """The curve of each branch, over (pole, conductor)."""
    corners: np.ndarray
    """The w at which each piece of a curve begins, over (curve, piece + 1), from −∞ to ∞."""
    pieces: np.ndarray
    """a and b of j = a + b w, over (curve, piece, 2)."""
    insulators: np.ndarray
    """Each conductor's model of flashover."""
    cfo: np.ndarray


class PoleState(NamedTuple):
    """Each over (pole, conductor)."""

    w: np.ndarray
    current: np.ndarray
    earlier_current: np.ndarray
    energy: np.ndarray
    positive: np.ndarray
    """An insulator's progress under positive voltage. It has flashed over from 1 on."""
    negative: np.ndarray


@cached_njit(error_model="numpy")
def progressed(model: int, progress: float, volts: float, cfo: float, dt: float) -> float:
    """An insulator's progress to flashover, from 0 to 1, after a step at a voltage of one polarity.

    Disruptive effect:     ∫ (v / CFO)^k dt / 6.37 µs
    Leader progression:    1 − (x / x0)², where the gap x closes as dx/dt = −K v (v/x − E0) from x0
    """
    if model == THRESHOLD:
        return max(progress, volts / (THRESHOLD_FACTOR * cfo))
    if model == DISRUPTIVE_EFFECT:
        return progress + (volts / cfo) ** DISRUPTIVE_EXPONENT * dt / DISRUPTIVE_TIME
    gap = cfo / GAP_FIELD
    excess = max(volts - LEADER_FIELD * gap * math.sqrt(1 - progress), 0.0)
    return progress + 2 * LEADER_RATE * volts * excess * dt / gap**2


@cached_njit(error_model="numpy")
def update_poles(
    poles: Poles,
    state: PoleState,
    voltage: np.ndarray,
    exciting: np.ndarray,
    readings: np.ndarray,
    first: int,
    last: int,
) -> None:
    """Solve each pole on the nodes `first` to `last`, and take its currents' charge from the line's uˢ."""
    w, current, earlier, energy, positive, negative = state
    count, dt, impedance, inductance = len(voltage), poles.dt, poles.impedance, poles.inductance
    total, system = np.empty((count, count)), np.empty((count, count + 1))
    source, solved = np.empty(count), np.empty(count)
    curve, piece = np.empty(count, np.int64), np.empty(count, np.int64)
    for p, node in enumerate(poles.nodes):
        if not first <= node <= last:
            continue
        to_earth = 0.0
        for c in range(count):
            to_earth += current[p, c]
        resistance = poles.resistance / math.sqrt(1 + abs(to_earth) / poles.ionising_current)
        for c in range(count):
            curve[c] = SHORT if max(positive[p, c], negative[p, c]) >= 1 else poles.curves[p, c]
            source[c] = voltage[c, node] + exciting[poles.taps[p], c]
            for d in range(count):
                total[c, d] = impedance[p, c, d] + 1.5 * inductance[c, d] / dt + resistance
                source[c] += inductance[c, d] * (2 * current[p, d] - earlier[p, d] / 2) / dt
                source[c] -= impedance[p, c, d] * current[p, d]
        _solve_branches(poles.corners, poles.pieces, curve, total, source, w[p], solved, piece, system)

        to_earth = 0.0
        for c in range(count):
            earlier[p, c], current[p, c] = current[p, c], solved[c]
            to_earth += solved[c]
            volts, has_flashed = w[p, c] - REFERENCE * solved[c], max(positive[p, c], negative[p, c]) >= 1
            if not has_flashed:
                energy[p, c] += volts * solved[c] * dt
                if poles.insulators[c] and volts > 0:
                    positive[p, c] = progressed(poles.insulators[c], positive[p, c], volts, poles.cfo[c], dt)
                elif poles.insulators[c]:
                    negative[p, c] = progressed(poles.insulators[c], negative[p, c], -volts, poles.cfo[c], dt)
            readings[p, c, VOLTAGE], readings[p, c, ENERGY] = volts, energy[p, c]
            readings[p, c, CURRENT] = 0.0 if has_flashed else solved[c]
            readings[p, c, ARC_CURRENT] = solved[c] if has_flashed else 0.0
            readings[p, c, FLASHED] = max(positive[p, c], negative[p, c]) >= 1
        readings[p, count, VOLTAGE], readings[p, count, CURRENT] = resistance * to_earth, to_earth
        for c in range(count):
            for d in range(count):
                voltage[c, node] -= impedance[p, c, d] * (current[p, d] + earlier[p, d])


@cached_njit(error_model="numpy", inline="always")
def _solve_branches(
    corners: np.ndarray,
    pieces: np.ndarray,
    curve: np.ndarray,
    impedance: np.ndarray,
    source: np.ndarray,
    w: np.ndarray,
    current: np.ndarray,
    piece: np.ndarray,
    system: np.ndarray,
) -> None:
    """Solve v(j) + Z j = e exactly by Katzenelson's method, starting from the last `w`.

    Newton's step is followed as far as the first corner of any curve, and taken anew from there. That ends
    for rising curves and a positive definite Z, which also make pivoting needless.
    """
    count = len(w)
    for c in range(count):
        piece[c] = 0
        while w[c] >= corners[curve[c], piece[c] + 1] and corners[curve[c], piece[c] + 1] < np.inf:
            piece[c] += 1
    # The limit only guards against rounding that turns back and forth at one corner.
    for _ in range(4 * count * corners.shape[1]):
        for c in range(count):
            system[c, count] = source[c]
            for d in range(count):
                coupling = impedance[c, d] - REFERENCE * (c == d)
                system[c, d] = (c == d) + coupling * pieces[curve[d], piece[d], 1]
                system[c, count] -= coupling * pieces[curve[d], piece[d], 0]
        for c in range(count):
            for row in range(count):
                if row != c and system[row, c]:
                    factor = system[row, c] / system[c, c]
                    for d in range(c + 1, count + 1):
                        system[row, d] -= factor * system[c, d]
        share, turning, direction = 1.0, -1, 0
        for c in range(count):
            system[c, count] = target = system[c, count] / system[c, c]
            low, high = corners[curve[c], piece[c]], corners[curve[c], piece[c] + 1]
            if target < low or target > high:
                reach = (min(max(target, low), high) - w[c]) / (target - w[c])
                if reach < share:
                    share, turning, direction = reach, c, 1 if target > high else -1
        for c in range(count):
            w[c] += share * (system[c, count] - w[c])
        if turning < 0:
            break
        piece[turning] += direction
    for c in range(count):
        current[c] = pieces[curve[c], piece[c], 0] + pieces[curve[c], piece[c], 1] * w[c]
