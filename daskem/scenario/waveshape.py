"""The figures by which an impulse is known, measured on the waveform itself."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class WaveShape(NamedTuple):
    """An impulse's figures, in A and s."""

    peak: float
    """The value farthest from zero, with its sign."""
    peak_time: float
    front_time: float
    """1.25 times the rise from 10% to 90% of the peak."""
    half_time: float
    """From the front's virtual origin to half the peak on the tail; infinite if it never falls so far."""
    steepness: float
    """The greatest |di/dt|, in A/s."""


def measure(wave: Callable[[np.ndarray], np.ndarray], knots: np.ndarray) -> WaveShape:
    """Measure a waveform between 0 and 1 s. `knots` are times at which it has corners."""
    spread = np.geomspace(1e-12, 1, 60_000)
    t = np.unique(np.r_[0, spread, knots[knots > 0]])
    values = wave(t)
    top = int(np.argmax(np.abs(values)))
    if values[top] == 0:
        return WaveShape(0.0, 0.0, np.inf, np.inf, 0.0)
    level = values / values[top]

    def crossing(after: int, value: float) -> float:
        if after == 0:
            return 0.0
        part = (value - level[after - 1]) / (level[after] - level[after - 1])
        return float(t[after - 1] + part * (t[after] - t[after - 1]))

    t10, t90 = (crossing(int(np.argmax(level >= value)), value) for value in (0.1, 0.9))
    front = 1.25 * (t90 - t10)
    fallen = top + np.flatnonzero(level[top:] <= 0.5)
    half = crossing(fallen[0], 0.5) - (t10 - 0.1 * front) if len(fallen) else np.inf
    steepness = np.abs(np.diff(wave(spread)) / np.diff(spread)).max()
    return WaveShape(float(values[top]), float(t[top]), front, half, float(steepness))
