"""Low-pass filtering a measured current to the time step, before any source samples it.

A record's noise reaches past the Nyquist frequency. Sampled as it is, that noise would alias, and in
another way for each kind of source. So its means round the steps, a[n], are filtered and joined by cubic
B-splines:

    i(t) = Σ_n (h ∗ a)[n] B(t/Δt − n)

h is zero at the Nyquist frequency, and undoes the blur of the means and the splines to fourth order in Δt.
"""

from typing import Any

import numpy as np

from daskem.scenario import Record, Scenario
from daskem.scenario.base import Part
from daskem.scenario.currents import Waveform

FEWEST_STEPS_PER_SAMPLE = 4
"""A record whose samples lie this many steps apart, or more, is used as it is."""
MEAN_POINTS = 8
TAPS = np.array([-11, 24, 70, 24, -11]) / 96


class FilteredRecord(Waveform):
    """A record as a run with the step `dt` sees it. No value depends on which others are asked for."""

    record: Record
    dt: float

    def _at(self, t: np.ndarray) -> np.ndarray:
        whole, after = np.divmod((t + self.delay) / self.dt, 1)
        steps = np.unique(np.unique(whole)[:, None] + np.arange(-3, 5))
        samples = self.record((steps - 0.5 + (np.arange(MEAN_POINTS)[:, None] + 0.5) / MEAN_POINTS) * self.dt)
        means = sum(samples) / MEAN_POINTS
        filtered = sum(tap * np.roll(means, 2 - n) for n, tap in enumerate(TAPS))
        at, before = np.searchsorted(steps, whole), 1 - after
        total = 0 * after
        for near, far, x in ((at, at + 2, after), (at + 1, at - 1, before)):
            total += (4 - x * x * (6 - 3 * x)) * np.take(filtered, near) + x * x * x * np.take(filtered, far)
        return total / 6


def antialiased(part: Any, dt: float) -> Any:
    """A current, or a part of a scenario that holds some, with its densely sampled records filtered."""
    if isinstance(part, Record):
        is_dense = part.times[-1] - part.times[0] < FEWEST_STEPS_PER_SAMPLE * dt * (len(part.times) - 1)
        return FilteredRecord(record=part, dt=dt, delay=part.onset) if is_dense else part
    if isinstance(part, tuple):
        return tuple(antialiased(each, dt) for each in part)
    if not isinstance(part, Part):
        return part
    keys = ("channel", "parts") if isinstance(part, Scenario) else ("current", "voltage", "terms")
    return part.model_copy(
        update={key: antialiased(vars(part)[key], dt) for key in keys if key in vars(part)}
    )
