"""Numerical dispersion: what cells of a size do to a source's waveform along a path.

Along an axis with cells h, and for a short time step, the Yee grid carries the wavenumber k = ω/c as

    k̃ = (2/h) arcsin(kh/2)

and nothing above kh = 2. Interpolating between cells weakens a wave by up to cos(k̃h/2). H, and the radiated
part of E, have the current's shape, so the error after a path L is that of the current under the filter

    F(ω) = cos(k̃h/2) exp(−j (k̃ − k) L)

Along a direction n the phase error is that of the cell h² = Σ h_i² n_i⁴ − (cΔt)².
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from daskem.constants import C0
from daskem.scenario.currents import Record, Sum, Waveform

SAMPLES, SAMPLES_IN_A_CELL = 4096, 2
"""The stretch of a waveform that is filtered, round its steepest point."""
NEAR_PATH = 10
"""In cells: the path that stands for waves from any direction, such as those that buildings scatter."""
SMALLEST, LARGEST = 1e-4, 1e4
"""The cells in m between which one is looked for."""
WORTH_AVERAGING = 1.1
"""The gain in cell size for which a derivative is averaged more."""
FEWEST_NOISY_SAMPLES = 100
NOISE_PEAK = 5.5
"""In standard deviations: what a million samples of noise seldom pass."""
_ALONG = np.array([0.25, 0.5, 1])
_WINDOW = np.sin(np.pi / 2 * np.minimum(10 - np.abs(np.linspace(-10, 10, SAMPLES)), 1)) ** 2


class Errors(NamedTuple):
    """Each as a share of its own peak."""

    waveform: float
    """The greatest difference at any time."""
    steepness: float
    """That of the derivative's peak, with its sign."""


def denoised(wave: Waveform) -> Waveform:
    """With each measured record under the widest running mean that changes it by no more than its noise.

    The cells are to follow the current, and no cell could follow an oscilloscope's noise.
    """
    if isinstance(wave, Sum):
        return wave.model_copy(update={"terms": tuple(map(denoised, wave.terms))})
    if not isinstance(wave, Record) or len(wave.values) < FEWEST_NOISY_SAMPLES:
        return wave
    values = smooth = np.array(wave.values)
    # White noise's second differences have a mean magnitude of sqrt(12/π) times its standard deviation.
    noise = np.abs(np.diff(values, 2)).mean() / np.sqrt(12 / np.pi)
    for half in 2 ** np.arange(int(np.log2(len(values))) - 3):
        sums = np.r_[0, np.cumsum(np.pad(values, half, "reflect", reflect_type="odd"))]
        means = (sums[2 * half + 1 :] - sums[: -2 * half - 1]) / (2 * half + 1)
        if np.abs(means - values).max() > NOISE_PEAK * noise:
            break
        smooth = means
    return wave.model_copy(update={"values": tuple(smooth.tolist())})


class Pulse:
    """A source's waveform up to the time `end` in s."""

    def __init__(self, wave: Waveform, end: float) -> None:
        wave = denoised(wave)
        after_onsets = wave.onsets()[:, None] + np.geomspace(1e-7 * min(end, 1e-4), end, 2000)
        times = np.unique(np.r_[np.linspace(0, end, 20_000), after_onsets[after_onsets < end]])
        times = times[np.r_[True, np.diff(times) > 1e-12 * end]]
        values = wave(times)
        slopes = np.abs(np.diff(values) / np.diff(times))
        self.wave, self.end, self.peak = wave, end, float(np.abs(values).max())
        self.steepness, self.steepest_time = float(slopes.max()), float(times[slopes.argmax()])

    @property
    def jump(self) -> float:
        """The greatest step with which a part of it starts, as a share of the peak."""
        onsets = self.wave.onsets()[self.wave.onsets() < self.end]
        steps = self.wave(onsets) - self.wave(onsets - 1e-12 * self.end)
        return float(np.abs(steps).max(initial=0)) / (self.peak or 1)

    @property
    def rise_time(self) -> float:
        """The peak over the greatest slope, in s."""
        return self.peak / self.steepness if self.steepness else np.inf

    def errors(
        self, cell: float, paths: ArrayLike, averaging: float = 0, phase_cell: float | None = None
    ) -> Errors:
        """The worst errors in cells of a size in m, after any of some paths in m.

        The derivative is averaged by a Gaussian whose standard deviation is `averaging`, in s. `phase_cell`
        is the cell that has the path's phase error, if that is not `cell`.
        """
        if not self.steepness:
            return Errors(0, 0)
        step = cell / (SAMPLES_IN_A_CELL * C0)
        times = self.steepest_time + step * (np.arange(SAMPLES + 1) - 0.4 * SAMPLES)
        slope, is_seen = np.diff(self.wave(times)) / step * _WINDOW, times[:-1] <= self.end
        k = 2 * np.pi * np.fft.rfftfreq(SAMPLES, step) / C0
        across = cell if phase_cell is None else max(phase_cell, 1e-3 * cell)
        lag = 2 / across * np.arcsin(np.minimum(k * across / 2, 1)) - k
        spectra = (
            np.fft.rfft(slope)
            * np.sqrt(np.maximum(1 - (k * cell / 2) ** 2, 0))
            * np.exp(-1j * np.outer(np.asarray(paths), lag))
        )
        waveform = np.abs(np.cumsum(np.fft.irfft(spectra) - slope, axis=1)[:, is_seen]).max() * step
        averaged = np.fft.irfft(spectra * np.exp(-((k * C0 * averaging) ** 2) / 2))
        steepness = np.abs(averaged[:, is_seen]).max(axis=1) / self.steepness - 1
        return Errors(float(waveform / self.peak), float(max(steepness, key=abs)))

    def largest_cell(self, error: float, path: float, averaging: float | None = None) -> float:
        """The cell in m that keeps the waveform within an error and, given an `averaging`, the steepness."""

        def is_within(cell: float) -> bool:
            # The steepness's error changes sign, so one cell alone could pass by chance.
            sizes = (cell,) if averaging is None else (cell, 0.8 * cell, 0.6 * cell)
            found = (
                self.errors(size, max(path, NEAR_PATH * size) * _ALONG, averaging or 0) for size in sizes
            )
            return all(
                max(each.waveform, abs(each.steepness) * (averaging is not None)) <= error for each in found
            )

        low, high = SMALLEST, min(max(C0 * self.rise_time, SMALLEST), LARGEST)
        while high > 1.02 * low:
            middle = (low * high) ** 0.5
            low, high = (middle, high) if is_within(middle) else (low, middle)
        return low

    def best_averaging(self, error: float, path: float) -> float:
        """The least averaging in s that allows nearly the largest cells.

        A jump in the slope rings in cells of any size, by a quarter of its height. Averaging over several
        cells' time removes that, at the price of some of the peak.
        """
        choices = [0.0, *(error * min(self.rise_time, self.end) * 2.0 ** np.arange(-2.5, 2.5, 0.5))]
        # The averaging alone must leave some of the error to the cells.
        choices = [
            a for a in choices if not a or abs(self.errors(C0 * a / 4, [0], a).steepness) < 0.9 * error
        ]
        cells = np.array([self.largest_cell(error, path, averaging) for averaging in choices])
        return float(choices[np.argmax(cells >= cells.max() / WORTH_AVERAGING)])
